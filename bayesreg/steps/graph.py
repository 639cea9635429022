"""Questions about PyTensor graphs."""

from collections.abc import Iterable, Sequence
from typing import Any

from pymc.pytensorf import compile as compile_graph
from pytensor import scalar
from pytensor.graph.traversal import ancestors, walk
from pytensor.tensor.basic import Join, MakeVector
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.shape import Shape, Shape_i

from bayesreg.inference.pymc.step import Point

INTERPRETED = {"mode": "FAST_COMPILE"}  # for what is called too rarely to repay a compilation
_SUMS = (scalar.Add, scalar.Sub, Join, MakeVector)
_SCALINGS = (scalar.Mul, scalar.TrueDiv, scalar.Neg, scalar.Identity)


class UnsupportedModelError(ValueError):
    """The model is not of the form that the step samples correctly."""


class PointFunction:
    """Evaluates graphs at a point, passing only the values that they need."""

    def __init__(self, outputs: Sequence[Any], values: Sequence[Any], options: dict) -> None:
        needed = set(ancestors(outputs))
        inputs = [value for value in values if value in needed]
        self._names = [value.name for value in inputs]
        self._function = compile_graph(inputs, list(outputs), **options)
        self._function.trust_input = True

    def __call__(self, point: Point) -> list[Any]:
        return self._function(*[point[name] for name in self._names])


def sources(graphs: Iterable[Any]) -> set[Any]:
    """Every variable whose entries reach the graphs. Lending a shape does not count."""

    def parents(variable: Any) -> list[Any]:
        node = variable.owner
        return [] if node is None or isinstance(node.op, Shape | Shape_i) else node.inputs

    return set(walk(list(graphs), parents))


def multipliers(graph: Any, variable: Any) -> list[Any] | None:
    """What multiplies or indexes ``variable`` on its way to ``graph``; None if that is not linear.

    Elementwise operations are judged here, as their kinks and jumps can lie anywhere. Others, such
    as products of matrices, pass if only one operand varies, and are left to numerical checks.
    """
    found = []
    for node in {step.owner for step in sources([graph]) if step.owner is not None}:
        varies = [variable in sources([operand]) for operand in node.inputs]
        operation = node.op.scalar_op if isinstance(node.op, Elemwise) else node.op
        if not any(varies) or isinstance(operation, (*_SUMS, Shape, Shape_i)):
            continue
        if sum(varies) > 1 or (isinstance(operation, scalar.TrueDiv) and varies[1]):
            return None
        if isinstance(node.op, Elemwise) and not isinstance(operation, _SCALINGS):
            return None
        found += [operand for operand, moves in zip(node.inputs, varies, strict=True) if not moves]
    return found
