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
    regression, so nothing is read from the model's graph, or compiled. A point holds ``stride``
    draws, since PyMC can take longer to handle one than a kernel takes to make it.
    """

    def __init__(
        self, vars: Any, *, spec: Spec, kernels: Sequence[Any], stride: int, **_: Any
    ) -> None:
        super().__init__(vars)
        self.spec, self.kernels, self.stride = spec, kernels, stride

    def start_chain(self, length: int) -> None:
        self._points = self._run(length * self.stride)

    def update(self, point: Point) -> Point:
        return next(self._points)

    def step(self, point: Any) -> tuple[Any, list[dict[str, Any]]]:
        return next(self._points), [{}]  # it is the whole point, and our trace reads it by name

    def _run(self, total: int) -> Iterator[Point]:
        states = [kernel.start(self.rng) for kernel in self.kernels]
        size = batch_size(self.spec, self.kernels)

        def advance(length: int) -> Iterator[list[Any]]:
            for done in range(0, length, size):
                count = min(size, length - done)
                pairs = zip(self.kernels, states, strict=True)
                batches = [kernel.advance(state, self.rng, count) for kernel, state in pairs]
                states[:] = [batch.at(-1) for batch in batches]
                yield batches

        for _ in advance(max(kernel.tune for kernel in self.kernels)):
            pass
        for batches in advance(total):
            beta, rest = _packed(
                [self.spec.draws(batch, self.rng, at) for at, batch in enumerate(batches)]
            )
            for at in range(0, len(beta), self.stride):
                yield {"beta": beta[at : at + self.stride], "rest": rest[at : at + self.stride]}


def batch_size(spec: Spec, kernels: Sequence[Any]) -> int:
    """An even number of draws, and a round one where it can be."""
    seconds = max(kernel.seconds_per_draw for kernel in kernels)
    size = int(min(_BATCH_SECONDS / seconds, _BATCH_CELLS / spec.design.width))
    return max(2, size - size % (50 if size >= 50 else 2))


def point_shapes(spec: Spec, stride: int) -> tuple[tuple[str, tuple[int, ...]], ...]:
    """A point of ``WholeModelStep`` has only two variables, since PyMC charges for each."""
    targets, terms = len(spec.targets), len(spec.hierarchy.terms) if spec.hierarchy else 0
    widths = {"beta": spec.design.width, "rest": 3 + terms + spec.reads_rows}
    return tuple((name, (stride, targets, width)) for name, width in widths.items())


def _packed(by_target: list[Draws]) -> tuple[Array, Array]:
    betas = [one.beta for one in by_target]
    return (
        np.stack(betas, axis=1) if len(betas) > 1 else betas[0][:, None],
        np.stack([np.column_stack(one[1:]) for one in by_target], axis=1),
    )


def unpacked(spec: Spec, points: Point, target: int) -> Draws:
    """One target's draws, from chains x steps of the points."""
    beta, rest = (
        values.reshape(len(values), -1, *values.shape[3:])[:, :, target]
        for values in (points["beta"], points["rest"])
    )
    end = rest.shape[-1] - spec.reads_rows
    parts = beta, rest[..., 0], rest[..., 1], rest[..., 2], rest[..., 3:end], rest[..., end:]
    return Draws(*map(np.ascontiguousarray, parts))
