"""Normal noise. Most of its fits read only sums of squares, and call none of these functions."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import special

from bayesreg.model.families.base import Family, Noise
from bayesreg.runtime import Array


@dataclass(frozen=True)
class Normal(Family):
    """Row i has normal noise of variance ``sigma**2 / weight[i]``."""

    name, is_normal = "normal", True

    @staticmethod
    def terms(eta: Any, y: Any, weight: Any, sigma: Any, shape: Any) -> tuple[Any, Any, Any]:
        precision = weight / (sigma * sigma)
        return -0.5 * precision * (y - eta) ** 2, precision * (y - eta), precision + 0.0 * eta

    @staticmethod
    def constant(y: Any, sigma: Any, shape: Any) -> Any:
        return -0.5 * np.log(2.0 * np.pi * sigma * sigma)

    def cdf(self, y: Any, eta: Any, noise: Noise) -> Array:
        return special.ndtr((y - eta) / noise.sigma)

    def draw(self, eta: Array, noise: Noise, rng: Generator) -> Array:
        return eta + noise.sigma * rng.standard_normal(np.broadcast(eta, noise.sigma).shape)

    def variance(self, eta: Any, noise: Noise) -> Any:
        return noise.sigma**2

    def fitted_noise(self, y: Array, eta: Array, weights: Array) -> Noise:
        return Noise(math.sqrt(np.mean(weights * (y - eta) ** 2)) or 1.0)

    def draw_precisions(self, squares: Array, shape: float, power: float, rng: Generator) -> Array:
        return np.full(len(squares), power)

    def pymc_distribution(self, eta: Any, noise: Noise) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Normal, {"mu": eta, "sigma": noise.sigma}
