"""The step method of the estimators, whose whole model the kernels sample."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from bayesreg.inference.spec import Spec
from bayesreg.numerics.problem import Array, State
from bayesreg.steps.base import KernelStep, Point

_BATCH_SECONDS = 0.05  # long enough to hide Python's overhead, short enough for Ctrl-C


class Kernel(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def tune(self) -> int: ...

    @property
    def seconds_per_draw(self) -> float: ...

    def start(self, rng: np.random.Generator) -> State: ...

    def advance(self, state: State, rng: np.random.Generator, count: int) -> State: ...


class WholeModelStep(KernelStep):
    """Updates every variable of a ``Spec``'s model, with a kernel for each target.

    Nothing else moves the point, so the kernels can run ahead in batches. The spec states the
    regression, so nothing is read from the model's graph, or compiled.
    """

    def __init__(self, vars: Any, *, spec: Spec, kernels: Sequence[Kernel], **_: Any) -> None:
        super().__init__(vars)
        self.spec, self.kernels = spec, kernels

    def start_chain(self, length: int) -> None:
        self._points = self._run(length)

    def update(self, point: Point) -> Point:
        batch, row = next(self._points)
        return {name: batch[name][row, ...] for name in point}

    def _run(self, total: int) -> Iterator[tuple[dict[str, Array], int]]:
        states = [kernel.start(self.rng) for kernel in self.kernels]
        size = max(1, int(_BATCH_SECONDS / max(kernel.seconds_per_draw for kernel in self.kernels)))
        for done in range(0, total, size):
            count, points = min(size, total - done), []
            for target, kernel in enumerate(self.kernels):
                batch = kernel.advance(states[target], self.rng, count)
                states[target] = State(*(field[-1] for field in batch))
                points.append(self.spec.to_point(batch, self.rng, target))
            values = points[0]
            if self.spec.targets is not None:
                values = {name: np.stack([one[name] for one in points], 1) for name in values}
            yield from ((values, row) for row in range(count))
