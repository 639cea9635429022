"""The normal prior, of ridge regression."""

import math
from typing import Any, NamedTuple

from numpy.random import Generator

from bayesreg.priors.base import Prior


class UnitMixing(NamedTuple):
    """Every local variance is 1."""

    def draw(self, rng: Generator) -> float:
        return 1.0

    def draw_given(self, standardised: float, rng: Generator) -> float:
        return 1.0

    def log_density(self, standardised: float) -> float:
        return -0.5 * (standardised * standardised + math.log(2.0 * math.pi))


class Normal(Prior):
    """``theta[j] ~ Normal(0, tau**2)``."""

    def pymc_coefficients(self, scale: Any, dims: Any) -> Any:
        import pymc as pm

        return pm.Normal("theta", 0.0, scale, dims=dims)


NORMAL = Normal(name="normal", scale_name="tau", unit_variance=1.0, mixing=UnitMixing())
