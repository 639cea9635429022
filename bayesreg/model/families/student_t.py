"""Student-t noise, for a y with outliers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import special

from bayesreg.model.families.base import Family, Noise, ShapePrior
from bayesreg.runtime import Array
from bayesreg.statistics import log1p, log_beta

_SDS_IN_A_MEDIAN_ERROR = 1.4826
_NODES = 48


@dataclass(frozen=True)
class StudentT(Family):
    """Row i has Student-t noise with the scale ``sigma / sqrt(weight[i])``.

    Parameters
    ----------
    nu : float, optional
        The degrees of freedom. By default they are learned, and exceed 2.
    """

    nu: float | None = None

    name, log_concave, shape_prior = "student_t", False, ShapePrior("nu", 2.0, 8.0, 1.25)

    @staticmethod
    def terms(eta: Any, y: Any, weight: Any, sigma: Any, shape: Any) -> tuple[Any, Any, Any]:
        error, unit = y - eta, weight * (1.0 / (shape * sigma * sigma))
        square = unit * error * error
        precision = (shape + 1.0) * unit / (1.0 + square)
        # The true curvature is negative at an outlier. This one has the same mean.
        curvature = precision * ((shape + 1.0) / (shape + 3.0))
        return -0.5 * (shape + 1.0) * log1p(square), precision * error, curvature

    @staticmethod
    def constant(y: Any, sigma: Any, shape: Any) -> Any:
        return -log_beta(0.5 * shape, 0.5) - np.log(sigma * np.sqrt(shape))

    def cdf(self, y: Any, eta: Any, noise: Noise) -> Array:
        return special.stdtr(noise.shape, (y - eta) / noise.sigma)

    def draw(self, eta: Array, noise: Noise, rng: Generator) -> Array:
        return eta + noise.sigma * rng.standard_t(noise.shape, eta.shape)

    def variance(self, eta: Any, noise: Noise) -> Any:
        with np.errstate(divide="ignore"):
            return noise.sigma**2 * noise.shape / np.maximum(noise.shape - 2, 0)

    def pymc_distribution(self, eta: Any, noise: Noise) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.StudentT, {"nu": noise.shape, "mu": eta, "sigma": noise.sigma}

    def fitted_noise(self, y: Array, eta: Array, weights: Array) -> Noise:
        errors = np.abs(y - eta) * np.sqrt(weights)
        sigma = _SDS_IN_A_MEDIAN_ERROR * np.median(errors) or errors.mean()
        return Noise(float(sigma) or 1.0, self.nu or 5.0)

    def log_convolved(self, y: Any, eta: Array, sd: Array, weights: Any, noise: Noise) -> Array:
        # Given its precision, which is gamma, the noise is normal.
        (sigma, nu), squares = self.weighted(noise, weights), (y - eta) ** 2
        reach, half = np.sqrt(2 / nu), nu / 2
        low = np.log((nu + 1) / (nu + 1 + squares / sigma**2)) - 9 * reach
        step, total = (np.log1p(9 * reach) - low) / _NODES, -np.inf
        for node in range(_NODES + 1):
            precision = np.exp(position := low + node * step)
            variance = sd**2 + sigma**2 / precision
            own = half * (position - precision) - (squares / variance + np.log(variance)) / 2
            total = np.logaddexp(total, own)
        return (
            total + half * np.log(half) - special.gammaln(half) + np.log(step / np.sqrt(2 * np.pi))
        )

    def draw_precisions(self, squares: Array, nu: float, power: float, rng: Generator) -> Array:
        """Factors on the weights, given which the noise is normal. ``squares`` are standardised."""
        return 2 * rng.standard_gamma(power * (nu + 1) / 2, len(squares)) / (nu + squares)
