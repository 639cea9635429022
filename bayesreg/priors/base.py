"""What a prior must state: its mixing law for the samplers, and its density for PyMC."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.random import Generator

from bayesreg.numerics.problem import Array


class Mixing(Protocol):
    """The law of ``local``, where ``standardised = theta / scale ~ Normal(0, local)``.

    Write it as a ``NamedTuple`` at the top level of a module. numba then compiles the samplers
    once for each such class, with these methods inlined, and can cache them on disk. So each
    method must be self-contained scalar code that numba can compile.
    """

    def draw(self, rng: Generator) -> float:
        """A local variance from the prior."""

    def draw_given(self, standardised: float, rng: Generator) -> float:
        """An exact draw of the local variance, given the coefficient."""

    def log_density(self, standardised: float) -> float:
        """Log density of the coefficient with ``local`` integrated out, constant included."""


@dataclass(frozen=True)
class Prior(ABC):
    """``theta[j] ~ Normal(0, scale**2 * local[j])``, with ``local[j]`` drawn from ``mixing``."""

    name: str
    scale_name: str
    unit_variance: float  # Var(theta[j]) / scale**2; nominal where the variance is infinite
    mixing: Mixing
    log_concave: bool = True  # otherwise the posterior may have modes that take longer to explore

    def draw_local(self, standardised: Array, rng: Generator) -> Array:
        """Exact, independent local variances given ``theta / scale``, of any shape."""
        from bayesreg.priors.compiled import fill_local

        flat = np.array(standardised, dtype=np.float64, order="C").reshape(-1)
        local = np.empty_like(flat)
        fill_local(self.mixing, flat, 1.0, rng, local)
        return local.reshape(np.shape(standardised))

    @abstractmethod
    def pymc_coefficients(self, scale: Any, dims: Any) -> Any:
        """Declare the free variables in the current ``pm.Model``, and return theta."""

    def point_values(self, theta: Array, local: Array, scale: Any) -> dict[str, Array]:
        """The unconstrained values of those free variables, by value-variable name."""
        return {"theta": theta}

    def theta_from(self, values: Mapping[str, Array], scale: Any) -> Array:
        """The inverse of ``point_values``. ``scale`` must broadcast against theta."""
        return values["theta"]
