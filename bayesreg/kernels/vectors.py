"""Compiled arithmetic on the columns of a matrix."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesreg.numerics.compilation import compiled, vectorised
from bayesreg.numerics.problem import Array


class Columns(NamedTuple):
    """``values`` is the transposed matrix, in C order, so that each column is contiguous.

    Column ``j`` is zero from row ``heights[j]`` on, which halves the work on a triangular matrix.
    """

    values: Array
    heights: NDArray[np.intp]
    squared_norms: Array

    @classmethod
    def of(cls, matrix: Array, heights: NDArray[np.intp]) -> "Columns":
        values = np.ascontiguousarray(matrix.T)
        return cls(values, heights, np.vecdot(values, values))


@vectorised
def dot(left: Array, right: Array, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += left[i] * right[i]
    return total


@vectorised
def subtract(target: Array, factor: float, source: Array, size: int) -> None:
    for i in range(size):
        target[i] -= factor * source[i]


@compiled
def fill_residual(columns: Columns, response: Array, theta: Array, residual: Array) -> None:
    for i in range(response.size):
        residual[i] = response[i]
    for j in range(theta.size):
        subtract(residual, theta[j], columns.values[j], columns.heights[j])
