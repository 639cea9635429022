"""What the estimators ask of a posterior."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from bayesreg.numerics.design import Design
from bayesreg.numerics.memory import blocks
from bayesreg.numerics.mixture import Mixture
from bayesreg.numerics.problem import Array
from bayesreg.numerics.rows import Rows
from bayesreg.numerics.scales import Scales


class Draws(NamedTuple):
    """Draws for one target. ``level`` is the fit at the centre of X, less the centre of y."""

    beta: Array
    level: Array
    sigma: Array
    scale: Array

    @property
    def log_ratio(self) -> Array:
        return 2 * np.log(self.sigma / self.scale)

    def standardised(self, design: Design) -> Array:
        """``theta / scale``, from which a prior can redraw its local variances."""
        theta = self.beta[..., design.scaling.penalised] * design.scaling.divisor
        return theta / self.scale[..., None]

    def pooled(self) -> "Draws":
        """The chains end to end."""
        return Draws(*(values.reshape(-1, *values.shape[2:]) for values in self))

    def thinned(self, most: int) -> "Draws":
        """Evenly spaced draws from each chain, about ``most`` in all."""
        stride = max(-(-self.sigma.size // most), 1)
        return Draws(*(values[:, ::stride] for values in self))


class Posterior(ABC):
    """The posterior for one target. Predictions are of y less its centre."""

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
    def coef_bounds(self, prob: float) -> Array:
        """Features x 3: the equal-tailed interval, and the probability of a positive slope."""

    @abstractmethod
    def predictive(self, X: Array, weights: Array) -> Mixture:
        """The distribution of new rows. An infinite weight leaves the noise out."""

    @abstractmethod
    def log_ratio_quantile(self, probabilities: Array) -> Array: ...

    @abstractmethod
    def sigma_quantile(self, probabilities: Array) -> Array: ...

    @abstractmethod
    def predictive_sd(self, X: Array, weights: Array) -> Array: ...

    @abstractmethod
    def _average(self, log_components: Array) -> tuple[Array, np.ndarray]:
        """Each row's log density under the mixture, and whether the components fail to reach it."""

    @abstractmethod
    def _log_predictive_of_outliers(self, rows: Rows) -> Array:
        """An outlier's density comes from parameters that the posterior all but rules out."""

    def log_predictive(self, rows: Rows) -> Array:
        def average(new: Rows) -> tuple[Array, np.ndarray]:
            mixture = self.predictive(new.X, new.precisions)
            return self._average(mixture.log_components(self.observed(new)))

        parts = (average(rows[piece]) for piece in blocks(len(rows), self.components, least=64))
        densities, missed = map(np.concatenate, zip(*parts, strict=True))
        if missed.any():
            densities[missed] = self._log_predictive_of_outliers(rows[missed])
        return densities

    def observed(self, rows: Rows) -> Array:
        """This target's y, less its centre."""
        origin, shift = self.design.totals.y_centre
        return (rows.y[:, self.target] - origin[self.target]) - shift[self.target]

    def score_rows(self, rows: Rows) -> Array:
        """Rows x 3: each new row's log density, error (y less its mean) and PIT."""
        predictive, y = self.predictive(rows.X, rows.precisions), self.observed(rows)
        return np.column_stack(
            [self.log_predictive(rows), y - predictive.mean(), predictive.cdf(y)]
        )
