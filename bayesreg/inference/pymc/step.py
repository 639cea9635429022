"""Our kernels as step methods: what every one owes to PyMC, and the estimators' own."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from pymc.step_methods.compound import BlockedStep

from bayesreg.inference.free_variables import to_point
from bayesreg.inference.spec import Spec
from bayesreg.runtime import Array

type Point = Mapping[str, Array]

_BATCH_SECONDS = 0.05  # long enough to hide Python's overhead, short enough for Ctrl-C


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


class WholeModelStep(KernelStep):
    """Updates every variable of a ``Spec``'s model, with a kernel for each target.

    Nothing else moves the point, so the kernels can run ahead in batches. The spec states the
    regression, so nothing is read from the model's graph, or compiled.
    """

    def __init__(self, vars: Any, *, spec: Spec, kernels: Sequence[Any], **_: Any) -> None:
        super().__init__(vars)
        self.spec, self.kernels = spec, kernels

    def start_chain(self, length: int) -> None:
        self._points = self._run(length)

    def update(self, point: Point) -> Point:
        return next(self._points)

    def step(self, point: Any) -> tuple[Any, list[dict[str, Any]]]:
        return self.update(point), [{}]  # it is the whole point, and our trace reads it by name

    def _run(self, total: int) -> Iterator[Point]:
        states = [kernel.start(self.rng) for kernel in self.kernels]
        size = max(1, int(_BATCH_SECONDS / max(kernel.seconds_per_draw for kernel in self.kernels)))
        for done in range(0, total, size):
            count, points = min(size, total - done), []
            for target, kernel in enumerate(self.kernels):
                batch = kernel.advance(states[target], self.rng, count)
                states[target] = batch.at(-1)
                points.append(to_point(self.spec, batch, self.rng, target))
            stacked = self.spec.targets.stacked
            values = [stacked([one[name] for one in points], 1) for name in self.var_names]
            yield from (
                dict(zip(self.var_names, row, strict=True)) for row in zip(*values, strict=True)
            )
