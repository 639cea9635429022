"""The Laplace prior, of the lasso, as a normal scale mixture (Park and Casella 2008)."""

import math
from typing import Any, NamedTuple

from numpy.random import Generator

from bayesreg.model.priors.base import Prior
from bayesreg.solvers import LassoPenalty


class ExponentialMixing(NamedTuple):
    """Local variances are exponential with mean 2."""

    def draw(self, rng: Generator) -> float:
        return 2.0 * rng.standard_exponential()

    def draw_given(self, standardised: float, rng: Generator) -> float:
        # 1 / local is inverse Gaussian with mean 1 / size (Michael, Schucany and Haas 1976).
        # Solving for local itself leaves no subtraction, and no division by a size of 0.
        size = abs(standardised)
        normal = rng.standard_normal()
        half_square = 0.5 * normal * normal
        root = size + half_square + math.sqrt(half_square * (2.0 * size + half_square))
        return root if rng.random() * (root + size) <= root else size * (size / root)

    def log_density(self, standardised: float) -> float:
        return -abs(standardised) - math.log(2.0)


class LaplacePrior(Prior):
    """``theta[j] ~ Laplace(0, b)``."""

    name, mixing, penalty = "laplace", ExponentialMixing(), LassoPenalty()
    scale_name, unit_variance, exponent = "b", 2.0, 1

    def pymc_coefficients(self, scale: Any, dims: Any) -> Any:
        import pymc as pm

        return pm.Laplace("theta", 0.0, scale, dims=dims)
