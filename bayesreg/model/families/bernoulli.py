"""Yes/no outcomes, with a logit link."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import special

from bayesreg.model.families.base import DiscreteFamily, Noise
from bayesreg.runtime import Array
from bayesreg.statistics import exp, logit_terms


@dataclass(frozen=True)
class Bernoulli(DiscreteFamily):
    """Logistic regression. The linear predictor is the log odds of the later of y's two labels."""

    name, is_binary, reach = "bernoulli", True, (5.0, 5.0)

    @staticmethod
    def terms(eta: Any, y: Any, weight: Any, sigma: Any, shape: Any) -> tuple[Any, Any, Any]:
        return logit_terms(eta, weight * y, weight * (1.0 - y))

    @staticmethod
    def constant(y: Any, sigma: Any, shape: Any) -> Any:
        return 0.0

    def cdf(self, y: Any, eta: Any, noise: Noise) -> Array:
        return np.where(y < 0, 0.0, np.where(y < 1, special.expit(-eta), 1.0))

    def draw(self, eta: Array, noise: Noise, rng: Generator) -> Array:
        return (rng.logistic(size=eta.shape) < eta).astype(float)

    def variance(self, eta: Any, noise: Noise) -> Any:
        return special.expit(eta) * special.expit(-eta)

    def pymc_distribution(self, eta: Any, noise: Noise) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.Bernoulli, {"logit_p": eta}

    def mean(self, eta: Any) -> Any:
        return 1 / (1 + exp(-eta))

    def link(self, mean: Any) -> Any:
        return special.logit(mean)
