"""What the estimators ask of a posterior, and the posterior that draws describe."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesreg.numerics.design import Design
from bayesreg.numerics.memory import blocks
from bayesreg.numerics.mixture import Mixture
from bayesreg.numerics.problem import Array
from bayesreg.numerics.rows import Rows
from bayesreg.numerics.scales import Scales
from bayesreg.numerics.summary import column_squares, row_squares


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

    def log_predictive(self, rows: Rows) -> Array:
        return self.predictive(rows.X, rows.precisions).logpdf(self.observed(rows))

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


class SampledPosterior(Posterior):
    """Summaries and predictions from chains of draws."""

    def __init__(self, design: Design, scales: Scales, target: int, draws: Draws) -> None:
        super().__init__(design, scales, target)
        self.draws, self.components = draws, draws.sigma.size
        # A constant column keeps its prior, whose mean is known without Monte Carlo error.
        self.coef = np.where(design.totals.x_squares > 0, draws.beta.mean(axis=(0, 1)), 0.0)
        self.level, self.sigma = float(draws.level.mean()), float(draws.sigma.mean())

    @cached_property
    def coef_sd(self) -> Array:
        beta = self.draws.pooled().beta
        pieces = blocks(beta.shape[1], len(beta), least=64)
        squares = [column_squares(beta[:, piece] - self.coef[piece]) for piece in pieces]
        return np.sqrt(np.concatenate(squares) / len(beta))

    def coef_bounds(self, prob: float) -> Array:
        beta = self.draws.pooled().beta
        bounds = np.empty((beta.shape[1], 3))
        for piece in blocks(beta.shape[1], len(beta), least=64):
            ordered = np.ascontiguousarray(beta[:, piece].T)
            ordered.sort(axis=1)
            for column, tail in enumerate([(1 - prob) / 2, (1 + prob) / 2]):
                below, share = divmod(tail * (len(beta) - 1), 1)
                pair = ordered[:, [int(below), min(int(below) + 1, len(beta) - 1)]]
                bounds[piece, column] = pair @ [1 - share, share]
            bounds[piece, 2] = np.mean(ordered > 0, axis=1)
        return bounds

    def predictive(self, X: Array, weights: Array) -> Mixture:
        return given_draws(self.design, self.draws.pooled(), X, weights)

    def predictive_sd(self, X: Array, weights: Array) -> Array:
        deviations = self.design.totals.x_centre.deviations(X)
        slopes, level = self._covariance_root
        noise = np.mean(self.draws.sigma**2) / weights
        return np.sqrt(row_squares(deviations @ slopes.T + level) + noise)

    @cached_property
    def _covariance_root(self) -> tuple[Array, Array]:
        draws = self.draws.pooled()
        root = np.column_stack([draws.beta - self.coef, draws.level - self.level])
        root /= np.sqrt(len(root))
        if len(root) > 4 * root.shape[1]:
            root = np.linalg.qr(root, mode="r")
        return root[:, :-1], root[:, -1]

    def log_ratio_quantile(self, probabilities: Array) -> Array:
        return np.quantile(self.draws.log_ratio, probabilities)

    def sigma_quantile(self, probabilities: Array) -> Array:
        return np.quantile(self.draws.sigma, probabilities)


def given_draws(design: Design, draws: Draws, X: Array, weights: Array) -> Mixture:
    """The rows' normal densities under each of the pooled draws."""
    loc = design.totals.x_centre.deviations(X) @ draws.beta.T
    loc += draws.level
    alike = len(weights) and np.all(weights == weights[0])
    scale = draws.sigma / np.sqrt(weights[: 1 if alike else None, None])
    return Mixture(loc, scale, np.full(len(draws.sigma), 1 / len(draws.sigma)), np.inf)
