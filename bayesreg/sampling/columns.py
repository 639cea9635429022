"""Compiled arithmetic on the columns of a matrix."""

from typing import NamedTuple

import numpy as np

from bayesreg.linalg.vectors import assign, dot, subtract_four, subtract_multiple
from bayesreg.runtime import Array, Indices
from bayesreg.runtime.compilation import compiled, standalone


class Columns(NamedTuple):
    """``values`` is the transposed matrix, in C order, so that each column is contiguous.

    Column ``j`` is zero from row ``heights[j]`` on, which halves the work on a triangular matrix.
    The heights never decrease. ``overlaps`` has each column's inner products with the next three.
    """

    values: Array
    heights: Indices
    squared_norms: Array
    overlaps: Array

    @classmethod
    def of(cls, matrix: Array, heights: Indices) -> "Columns":
        values = np.ascontiguousarray(matrix.T)
        overlaps = np.zeros((len(values), 3))
        for lag in 1, 2, 3:
            overlaps[:-lag, lag - 1] = np.vecdot(values[:-lag], values[lag:])
        return cls(values, heights, np.vecdot(values, values), overlaps)


class Pairs(NamedTuple):
    """Correlated columns, and the squared length of ``first - sign * second``."""

    first: Indices
    second: Indices
    sign: Array
    distance: Array


class Reduced(NamedTuple):
    """A ``Problem`` in the form that the compiled updates read."""

    columns: Columns
    pairs: Pairs
    response: Array
    outside: float
    dof: float


@compiled
def correlate(columns: Columns, j: int, vector: Array) -> float:
    """Column j's inner product with ``vector``."""
    return dot(columns.values[j, : columns.heights[j]], vector)


@compiled
def subtract_column(target: Array, multiple: float, columns: Columns, j: int) -> None:
    subtract_multiple(target[: columns.heights[j]], multiple, columns.values[j])


@standalone
def fill_residual(columns: Columns, response: Array, theta: Array, residual: Array) -> None:
    assign(residual, response)
    values, grouped = columns.values, theta.size - theta.size % 4
    for j in range(0, grouped, 4):
        four = values[j], values[j + 1], values[j + 2], values[j + 3]
        subtract_four(residual[: columns.heights[j + 3]], theta[j:], four)
    for j in range(grouped, theta.size):
        subtract_column(residual, theta[j], columns, j)
