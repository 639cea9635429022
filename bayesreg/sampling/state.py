"""The state of a sampler."""

from typing import Any, NamedTuple

import numpy as np

from bayesreg.runtime import Array


class State(NamedTuple):
    """One draw, or a stack of them. The prior is ``theta[j] ~ Normal(0, scale**2 * local[j])``.

    Where each term has a scale of its own, that is ``scale`` times its entry of ``multipliers``,
    whose square is then part of ``local``.
    """

    theta: Array
    local: Array
    sigma: Any
    scale: Any
    multipliers: Array = np.empty(0)

    def at(self, draw: int | slice) -> "State":
        multipliers = self.multipliers[draw] if self.multipliers.ndim > 1 else self.multipliers
        return State(
            self.theta[draw], self.local[draw], self.sigma[draw], self.scale[draw], multipliers
        )


def empty_record(state: State, count: int) -> State:
    """Room for so many draws that are shaped like ``state``."""
    return State(*(np.empty((count, *np.shape(part))) for part in state))


class FamilyState(NamedTuple):
    """A ``State``, with what a normal likelihood lets the sampler integrate out or do without."""

    theta: Array
    local: Array
    sigma: Any
    scale: Any
    multipliers: Array
    flat: Array
    shape: Any

    def at(self, draw: int | slice) -> "FamilyState":
        return FamilyState(*(part[draw] for part in self))
