"""What every step that runs our kernels owes to PyMC."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pymc.step_methods.compound import BlockedStep

from bayesreg.numerics.problem import Array

type Point = Mapping[str, Array]


class KernelStep(BlockedStep):
    """The base of `ShrinkageStep` and of the estimators' step, which run the same kernels.

    A subclass translates between PyMC's point and the kernels' state. All its randomness must
    come from ``self.rng``, which ``pm.sample`` seeds for each chain.

    Parameters
    ----------
    vars : sequence of value variables
        PyMC assigns no other step to these.
    """

    name = "bayesreg"

    def __init__(self, vars: Sequence[Any]) -> None:
        self.vars = list(vars)
        self.var_names = [variable.name for variable in vars]
        self.rng = np.random.default_rng(0)  # replaced by each chain's own

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        """Take the chain's generator, and forget any earlier chain."""
        super().setup_chain(rng, tune, draws)
        self.start_chain(tune + draws)

    def step(self, point: dict[str, Array]) -> tuple[dict[str, Array], list[dict[str, Any]]]:
        """Return the next point, and no statistics."""
        moved = self.update(point)
        # PyMC reads the values by position, so the keys keep the order they came in.
        return {name: moved.get(name, value) for name, value in point.items()}, [{}]

    @abstractmethod
    def start_chain(self, length: int) -> None:
        """Prepare for ``length`` updates."""

    @abstractmethod
    def update(self, point: Point) -> Point:
        """Return new unconstrained values, by name, leaving ``point`` as it is."""
