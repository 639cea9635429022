"""Counts whose variance is their mean, with a log link."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import special

from bayesreg.model.families.base import DiscreteFamily, Noise
from bayesreg.runtime import Array
from bayesreg.statistics import exp, log_gamma

LARGEST_COUNT = 1e18  # that NumPy can draw


@dataclass(frozen=True)
class Poisson(DiscreteFamily):
    """Counts whose variance equals their mean. The linear predictor is the log of that mean."""

    name = "poisson"

    @staticmethod
    def terms(eta: Any, y: Any, weight: Any, sigma: Any, shape: Any) -> tuple[Any, Any, Any]:
        mean = exp(eta)
        return weight * (y * eta - mean), weight * (y - mean), weight * mean

    @staticmethod
    def constant(y: Any, sigma: Any, shape: Any) -> Any:
        return -log_gamma(y + 1.0)

    def cdf(self, y: Any, eta: Any, noise: Noise) -> Array:
        return special.gammaincc(y + 1, exp(eta))

    def draw(self, eta: Array, noise: Noise, rng: Generator) -> Array:
        return 1.0 * rng.poisson(np.minimum(exp(eta), LARGEST_COUNT))

    def variance(self, eta: Any, noise: Noise) -> Any:
        return exp(eta)

    def pymc_distribution(self, eta: Any, noise: Noise) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Poisson, {"mu": pm.math.exp(eta)}
