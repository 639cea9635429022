"""The PyMC step method that runs our kernels."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from pymc.step_methods.compound import BlockedStep

from bayesreg.inference.spec import Spec
from bayesreg.numerics.problem import Array, State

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


class KernelStep(BlockedStep):
    """Updates every variable of a ``Spec``'s model, with a kernel for each target.

    Nothing else moves the point, so the kernels can run ahead in batches.
    """

    name = "bayesreg"

    def __init__(self, vars: Any, *, spec: Spec, kernels: Sequence[Kernel], **_: Any) -> None:
        self.vars, self.spec, self.kernels = vars, spec, kernels
        self.var_names = [variable.name for variable in vars]
        self.rng = np.random.default_rng(0)  # replaced by each chain's own

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self._points = self._run(tune + draws)

    def step(self, point: dict[str, Array]) -> tuple[dict[str, Array], list[dict[str, Any]]]:
        batch, row = next(self._points)
        # PyMC reads the values by position, so the keys keep the order they came in.
        return {name: batch[name][row, ...] for name in point}, [{}]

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
