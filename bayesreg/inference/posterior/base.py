"""What the estimators ask of a posterior."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from bayesreg.linalg import Design, Rows
from bayesreg.model import Scales
from bayesreg.runtime import Array, blocks
from bayesreg.statistics import Mixture


class Bounds(NamedTuple):
    """For each feature, an equal-tailed interval and the probability of a positive slope."""

    lower: Array
    upper: Array
    p_positive: Array


class Posterior(ABC):
    """The posterior for one target. Predictions are of y less its ``origin``.

    ``coef`` has the raw slopes, and ``coef_sd`` and ``coef_bounds`` describe the reported ones.
    """

    coef: Array
    level: float
    sigma: float
    components: int  # of a predictive mixture

    def __init__(self, design: Design, scales: Scales, target: int) -> None:
        self.design, self.scales, self.target = design, scales, target

    @property
    @abstractmethod
    def coef_sd(self) -> Array: ...

    @abstractmethod
    def coef_bounds(self, prob: float) -> Bounds: ...

    @abstractmethod
    def combine(self, weights: Array, prob: float) -> tuple[Array, Bounds]:
        """The sd and bounds of each row of ``weights`` times the raw slopes."""

    @abstractmethod
    def predictive(self, rows: Rows) -> Any:
        """The distribution of new rows. An infinite weight leaves the noise out.

        Their ``unseen`` is as from ``Spec.unseen_loads``.
        """

    @abstractmethod
    def scale_quantile(self, probabilities: Array) -> Array:
        """Probabilities x the prior's scales, which are one unless each term has its own."""

    @abstractmethod
    def log_lam_quantile(self, probabilities: Array) -> Array: ...

    @abstractmethod
    def sigma_quantile(self, probabilities: Array) -> Array: ...

    @abstractmethod
    def predictive_sd(self, rows: Rows) -> Array: ...

    @abstractmethod
    def _average(self, log_components: Array) -> tuple[Array, np.ndarray]:
        """Each row's log density under the mixture, and whether the components fail to reach it."""

    @abstractmethod
    def _log_predictive_of_outliers(self, rows: Rows) -> Array:
        """An outlier's density comes from parameters that the posterior all but rules out."""

    def log_predictive(self, rows: Rows) -> Array:
        def average(new: Rows) -> tuple[Array, np.ndarray]:
            mixture = self.predictive(new)
            return self._average(mixture.log_components(self.observed(new)))

        parts = (average(rows[piece]) for piece in blocks(len(rows), self.components, least=64))
        densities, missed = map(np.concatenate, zip(*parts, strict=True))
        if missed.any():
            densities[missed] = self._log_predictive_of_outliers(rows[missed])
        return densities

    def of_mean(self, rows: Rows) -> Any:
        """The distribution of the mean of new rows."""
        return self.linear(rows)

    def linear(self, rows: Rows) -> Mixture:
        """That of their linear predictor."""
        return self.predictive(rows.but(weights=np.full(len(rows), np.inf)))

    def origin(self, rows: Rows) -> Array:
        """Rows x 1: what predictions leave out."""
        return self.design.totals.y_centre.mean[self.target] + rows.offsets[:, None]

    def observed(self, rows: Rows) -> Array:
        """This target's y, less its ``origin``."""
        return self.design.totals.y_centre.at(self.target).deviations(rows.net[:, self.target])
