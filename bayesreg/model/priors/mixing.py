"""The law of a prior's local variances, as the samplers need it."""

from typing import Protocol

from numpy.random import Generator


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
