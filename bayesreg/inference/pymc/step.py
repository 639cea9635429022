"""Our kernels as step methods: what every one owes to PyMC, and the estimators' own."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from pymc.step_methods.compound import BlockedStep

from bayesreg.inference.draws import Draws
from bayesreg.inference.spec import Spec
from bayesreg.runtime import Array

type Point = Mapping[str, Array]

_BATCH_SECONDS = 0.05  # long enough to hide Python's overhead, short enough for Ctrl-C
_BATCH_CELLS = 2**18  # so that a batch stays in the cache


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
    """Makes whole draws of a ``Spec``'s model, with a kernel for each target.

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
        return next(self._points), [{}]  # it is the whole point, and our trace reads it by name

    def _run(self, total: int) -> Iterator[Point]:
        states = [kernel.start(self.rng) for kernel in self.kernels]
        seconds = max(kernel.seconds_per_draw for kernel in self.kernels)
        size = max(1, int(min(_BATCH_SECONDS / seconds, _BATCH_CELLS / self.spec.design.width)))
        for done in range(0, total, size):
            count, made = min(size, total - done), []
            for target, kernel in enumerate(self.kernels):
                batch = kernel.advance(states[target], self.rng, count)
                states[target] = batch.at(-1)
                made.append(self.spec.draws(batch, self.rng, target))
            for beta, rest in zip(*_packed(made), strict=True):
                yield {"beta": beta, "rest": rest}


def point_shapes(spec: Spec) -> tuple[tuple[str, tuple[int, ...]], ...]:
    """A point of ``WholeModelStep`` has only two variables, since PyMC charges for each."""
    targets, terms = len(spec.targets), len(spec.hierarchy.terms) if spec.hierarchy else 0
    return ("beta", (targets, spec.design.width)), ("rest", (targets, 3 + terms + spec.reads_rows))


def _packed(by_target: list[Draws]) -> tuple[Array, Array]:
    betas = [one.beta for one in by_target]
    return (
        np.stack(betas, axis=1) if len(betas) > 1 else betas[0][:, None],
        np.stack([np.column_stack(one[1:]) for one in by_target], axis=1),
    )


def unpacked(spec: Spec, points: Point, target: int) -> Draws:
    """One target's draws, from chains x draws of the points."""
    beta, rest = points["beta"][:, :, target], points["rest"][:, :, target]
    end = rest.shape[-1] - spec.reads_rows
    parts = beta, rest[..., 0], rest[..., 1], rest[..., 2], rest[..., 3:end], rest[..., end:]
    return Draws(*map(np.ascontiguousarray, parts))
