"""The normal prior, of ridge regression."""

import math
from typing import Any, NamedTuple

from numpy.random import Generator

from bayesreg.model.priors.base import Prior
from bayesreg.solvers import RidgePenalty


class UnitMixing(NamedTuple):
    """Every local variance is 1."""

    def draw(self, rng: Generator) -> float:
        return 1.0

    def draw_given(self, standardised: float, rng: Generator) -> float:
        return 1.0

    def log_density(self, standardised: float) -> float:
        return -0.5 * (standardised * standardised + math.log(2.0 * math.pi))


class NormalPrior(Prior):
    """``theta[j] ~ Normal(0, tau**2)``."""

    name, mixing, penalty, is_normal = "normal", UnitMixing(), RidgePenalty(), True

    def pymc_coefficients(self, scale: Any, dims: Any) -> Any:
        import pymc as pm

        return pm.Normal("theta", 0.0, scale, dims=dims)
