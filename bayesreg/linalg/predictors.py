"""Compiled arithmetic on a matrix whose columns are each dense or sparse."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayesreg.linalg.vectors import dot, dot_four, fill, subtract_four, subtract_multiple
from bayesreg.runtime import Array, Indices
from bayesreg.runtime.compilation import compiled, jit, vectorised, vectorised_jit

_CELLS_AT_ONCE = 2**16


class Predictors(NamedTuple):
    """Column j is the row ``slots[j]`` of ``dense``. If that is -1, it is compressed as in CSC."""

    dense: Array
    slots: Indices
    starts: Indices
    rows: NDArray[np.uint32]  # unsigned, which spares numba a test for negative ones
    values: Array

    @classmethod
    def of(cls, parts: Sequence[Any]) -> "Predictors":
        """From arrays and sparse matrices, side by side. At least one is an array."""
        is_dense = [isinstance(part, np.ndarray) for part in parts]
        dense = np.ascontiguousarray(np.concatenate([part.T for part in compress(parts, is_dense)]))
        kept = np.repeat(is_dense, [part.shape[1] for part in parts])
        slots = np.where(kept, kept.cumsum() - 1, -1)
        if all(is_dense):
            return cls(
                dense, slots, np.zeros(len(slots) + 1, np.intp), np.empty(0, np.uint32), np.empty(0)
            )
        blocks = [part for part, own in zip(parts, is_dense, strict=True) if not own]
        rest = blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, format="csc")
        starts = np.zeros(len(slots) + 1, np.intp)
        starts[1:][~kept] = np.diff(rest.indptr)
        return cls(
            dense,
            slots,
            starts.cumsum(),
            rest.indices.astype(np.int32, copy=False).view(np.uint32),
            rest.data,
        )

    @property
    def cells(self) -> Indices:
        """The number of stored values in each column."""
        return np.where(self.slots < 0, np.diff(self.starts), self.dense.shape[1])

    @property
    def compressed(self) -> Any:
        """The sparse columns, with zeros in place of the dense ones."""
        return sparse.csc_array(
            (self.values, self.rows.view(np.int32), self.starts.astype(np.int32)),
            (self.dense.shape[1], len(self.slots)),
        )

    def times(self, coefficients: Array) -> Array:
        """The fitted values, on the last axis."""
        fitted = coefficients[..., self.slots >= 0] @ self.dense
        return fitted + (self.compressed @ coefficients.T).T if len(self.values) else fitted

    def squares(self, weights: Array) -> Array:
        """The weighted sum of squares of each column."""
        squares = np.empty(len(self.slots))
        _fill_squares(self, np.ascontiguousarray(weights), squares)
        return squares

    def without_flat(self, size: int) -> tuple[Any, Array]:
        """The first so many columns, as an array unless some are sparse, and the others."""
        flat = self.dense[self.slots[size:]].T
        if not len(self.values) and (self.slots >= 0).all():
            return self.dense[:size].T, flat
        (kept,) = np.nonzero(self.slots[:size] >= 0)
        placing = sparse.csr_array(
            (np.ones(len(kept)), (np.arange(len(kept)), kept)), (len(kept), size)
        )
        return (
            self.compressed[:, :size] + sparse.csr_array(self.dense[: len(kept)].T) @ placing
        ).tocsc(), flat


@vectorised
def column_dot(X: Predictors, j: int, vector: Array) -> float:
    if X.slots[j] >= 0:
        return dot(X.dense[X.slots[j]], vector)
    return _sparse_dot(X.values[X.starts[j] : X.starts[j + 1]], X.rows[X.starts[j] :], vector)


@compiled
def _sparse_dot(values: Array, rows: NDArray[np.uint32], vector: Array) -> float:
    """Four scalar sums are quicker than the processor's own gathering."""
    a = b = c = d = 0.0
    for at in range(0, len(values) - 3, 4):
        a, b = a + values[at] * vector[rows[at]], b + values[at + 1] * vector[rows[at + 1]]
        c, d = c + values[at + 2] * vector[rows[at + 2]], d + values[at + 3] * vector[rows[at + 3]]
    for at in range(len(values) - len(values) % 4, len(values)):
        a += values[at] * vector[rows[at]]
    return (a + b) + (c + d)


@vectorised
def weighted_square(X: Predictors, j: int, weights: Array) -> float:
    total = 0.0
    if X.slots[j] >= 0:
        column = X.dense[X.slots[j]]
        for i in range(len(column)):
            total += column[i] * column[i] * weights[i]
    for at in range(X.starts[j], X.starts[j + 1]):
        total += X.values[at] ** 2 * weights[X.rows[at]]
    return total


@vectorised_jit
def _fill_squares(X: Predictors, weights: Array, squares: Array) -> None:
    for j in range(len(squares)):
        squares[j] = weighted_square(X, j, weights)


@vectorised
def add_column(target: Array, multiple: float, X: Predictors, j: int) -> None:
    if X.slots[j] >= 0:
        subtract_multiple(target, -multiple, X.dense[X.slots[j]])
    values, rows = X.values[X.starts[j] : X.starts[j + 1]], X.rows[X.starts[j] :]
    for at in range(len(values)):
        target[rows[at]] += multiple * values[at]


@vectorised
def column_dots(X: Predictors, columns: Indices, vector: Array, products: Array) -> None:
    """``column_dot`` of each, with dense ones taken four at a time."""
    at, (_, slots, starts, rows, values) = 0, X
    while at < len(columns):
        j = columns[at]
        if slots[j] < 0:
            products[at] = _sparse_dot(values[starts[j] : starts[j + 1]], rows[starts[j] :], vector)
            at += 1
            continue
        if not _are_four_dense(X, columns, at):
            products[at] = column_dot(X, j, vector)
            at += 1
            continue
        a, b, c, d = dot_four(vector, _four(X, columns, at))
        products[at], products[at + 1], products[at + 2], products[at + 3] = a, b, c, d
        at += 4


@vectorised
def subtract_columns(target: Array, multiples: Array, X: Predictors, columns: Indices) -> None:
    at, (_, slots, starts, rows, values) = 0, X
    while at < len(columns):
        j, multiple = columns[at], multiples[at]
        if slots[j] < 0:
            for entry in range(np.uintp(starts[j]), np.uintp(starts[j + (multiple != 0.0)])):
                target[rows[entry]] -= multiple * values[entry]
            at += 1
        elif _are_four_dense(X, columns, at):
            subtract_four(target, multiples[at:], _four(X, columns, at))
            at += 4
        else:
            add_column(target, -multiples[at], X, columns[at])
            at += 1


@vectorised
def _are_four_dense(X: Predictors, columns: Indices, at: int) -> bool:
    if at + 4 > len(columns):
        return False
    a, b, c, d = columns[at], columns[at + 1], columns[at + 2], columns[at + 3]
    return min(X.slots[a], X.slots[b], X.slots[c], X.slots[d]) >= 0


@vectorised
def _four(X: Predictors, columns: Indices, at: int) -> tuple[Array, Array, Array, Array]:
    a, b, c, d = columns[at], columns[at + 1], columns[at + 2], columns[at + 3]
    return X.dense[X.slots[a]], X.dense[X.slots[b]], X.dense[X.slots[c]], X.dense[X.slots[d]]


@vectorised
def weighted_dots(
    X: Predictors, j: int, weights: Array, columns: Indices, zeros: Array, products: Array
) -> None:
    """Column j's weighted inner products with the ``columns``. ``zeros`` is scratch space."""
    add_column(zeros, 1.0, X, j)
    for i in range(len(zeros)):
        zeros[i] *= weights[i]
    column_dots(X, columns, zeros, products)
    fill(zeros, 0.0)


@jit
def outer_sum(X: Predictors, weights: Array, vector: Array) -> Array:
    """``X @ diag(weights) @ X.T @ vector``, for sparse columns, each of which is read once."""
    product, (_, _, starts, rows, values) = np.zeros(len(vector)), X
    for j in range(len(weights)):
        first, end, multiple = np.uintp(starts[j]), np.uintp(starts[j + 1]), 0.0
        for at in range(first, end):
            multiple += values[at] * vector[rows[at]]
        multiple *= weights[j]
        for at in range(first, end):
            product[rows[at]] += multiple * values[at]
    return product


@jit
def cross_products(X: Predictors, weights: Array, left: Indices, right: Indices) -> Array:
    """The weighted inner products of the ``left`` columns with the ``right`` ones."""
    count, products = len(weights), np.zeros((len(left), len(right)))
    are_dense = len(left) == len(right) > 0
    for at in range(len(left) * are_dense):
        are_dense &= left[at] == right[at] and X.slots[left[at]] >= 0
    if not are_dense:
        zeros = np.zeros(count)
        for at in range(len(left)):
            weighted_dots(X, left[at], weights, right, zeros, products[at])
        return products
    step, roots = max(_CELLS_AT_ONCE // len(left), 512), np.sqrt(weights)
    for start in range(0, count, step):
        block = np.empty((len(left), min(step, count - start)))
        for at in range(len(left)):
            column, own, row = X.dense[X.slots[left[at]], start:], roots[start:], block[at]
            for i in range(len(row)):
                row[i] = column[i] * own[i]
        part = np.dot(block, block.T)
        for at in range(len(left)):
            subtract_multiple(products[at], -1.0, part[at])
    return products


@jit
def damped_root(matrix: Array) -> Array:
    """The upper Cholesky factor, after the least addition to the diagonal that allows one."""
    damping = 1e-13
    while damping < 1e3:
        for i in range(len(matrix)):
            matrix[i, i] += damping * abs(matrix[i, i]) + 1e-300
        try:
            return np.linalg.cholesky(matrix).T.copy()
        except Exception:
            damping *= 100.0
    raise ArithmeticError("The curvature of the likelihood is not finite. Rescale X and y.")
