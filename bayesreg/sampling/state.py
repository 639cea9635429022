"""The state of a sampler."""

from typing import Any, NamedTuple

from bayesreg.runtime import Array


class State(NamedTuple):
    """One draw, or a stack of them. The prior is ``theta[j] ~ Normal(0, scale**2 * local[j])``."""

    theta: Array
    local: Array
    sigma: Any
    scale: Any

    def at(self, draw: int | slice) -> "State":
        return State(self.theta[draw], self.local[draw], self.sigma[draw], self.scale[draw])
