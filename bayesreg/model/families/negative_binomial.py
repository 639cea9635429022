"""Overdispersed counts, with a log link."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import optimize, special

from bayesreg.model.families.base import DiscreteFamily, Noise, ShapePrior
from bayesreg.model.families.poisson import LARGEST_COUNT
from bayesreg.runtime import Array
from bayesreg.statistics import exp, log_beta, logit_terms

# A profiled shape stops at this multiple of the mean count, where the family is all but Poisson.
_LARGEST_SHAPE, _SMALLEST_SHAPE = 1e4, 1e-8


@dataclass(frozen=True)
class NegativeBinomial(DiscreteFamily):
    """Counts of mean ``mu`` and variance ``mu + mu**2 / alpha``. The linear predictor is log(mu).

    Parameters
    ----------
    alpha : float, optional
        The shape, which R calls theta. By default it is learned.
    """

    alpha: float | None = None

    name, shape_prior = "negative_binomial", ShapePrior("alpha", 0.0, 3.0, 2.0)

    @staticmethod
    def terms(eta: Any, y: Any, weight: Any, sigma: Any, shape: Any) -> tuple[Any, Any, Any]:
        return logit_terms(eta - np.log(shape), weight * y, weight * shape)

    @staticmethod
    def constant(y: Any, sigma: Any, shape: Any) -> Any:
        return -log_beta(shape, y + 1.0) - np.log(y + shape)

    def cdf(self, y: Any, eta: Any, noise: Noise) -> Array:
        return special.betainc(noise.shape, y + 1, noise.shape / (noise.shape + exp(eta)))

    def draw(self, eta: Array, noise: Noise, rng: Generator) -> Array:
        means = rng.gamma(noise.shape, exp(eta) / noise.shape)
        return 1.0 * rng.poisson(np.minimum(means, LARGEST_COUNT))

    def variance(self, eta: Any, noise: Noise) -> Any:
        return exp(eta) * (1 + exp(eta) / noise.shape)

    def pymc_distribution(self, eta: Any, noise: Noise) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.NegativeBinomial, {"mu": pm.math.exp(eta), "alpha": noise.shape}

    def fitted_noise(self, y: Array, eta: Array, weights: Array) -> Noise:
        if self.alpha is not None:
            return Noise(shape=self.alpha)
        mean, (values, counts) = exp(eta), self.tally(y, weights)

        def slope(log_shape: float) -> float:
            shape = math.exp(log_shape)
            gain = counts @ (special.digamma(values + shape) - special.digamma(shape))
            return shape * (gain + weights @ ((mean - y) / (mean + shape) - np.log1p(mean / shape)))

        low, high = np.log([_SMALLEST_SHAPE, _LARGEST_SHAPE * max(y.mean(), 1.0)])
        if slope(high) >= 0 or slope(low) <= 0:
            return Noise(shape=math.exp(high))
        return Noise(shape=math.exp(optimize.brentq(slope, low, high, xtol=1e-12)))
