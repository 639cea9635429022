"""The singular value decomposition of a design, by the cheapest route that keeps its digits."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from bayesreg.linalg.summary import EPS, column_squares, row_squares
from bayesreg.runtime import Array, blocks

# Past this condition number of the Gram matrix, its eigenvalues cannot tell the rank.
_WORST_GRAM_CONDITION = 1e11
# An ordinary SVD is accurate relative to the largest column only.
_WIDEST_COLUMN_RATIO = 1e4


@dataclass(frozen=True, eq=False)
class Spectrum:
    """``matrix = left @ diag(values) @ V.T`` over the non-zero singular values, largest first.

    ``null`` completes ``left`` to a square matrix. ``right`` is V where the route gave it; a
    decomposition of the Gram matrix does not, and V is then applied through ``matrix``.
    """

    matrix: Array
    values: Array
    left: Array
    null: Array
    right: Array | None

    @cached_property
    def squares(self) -> Array:
        return self.values**2

    @property
    def rank(self) -> int:
        return len(self.values)

    @property
    def has_null_space(self) -> bool:
        return self.rank < self.matrix.shape[1]

    def rounding_error(self, lam: Array | float) -> Array | float:
        """The relative error that the route adds to a ridge solution at ``lam``."""
        if self.right is not None or not self.rank:
            return 0.0
        return EPS * self.squares[0] / (self.squares[-1] + lam)

    def expand(self, coordinates: Array) -> Array:
        """``coordinates @ V.T``: from directions to coefficients."""
        if self.right is None and self._is_quicker_in_two(coordinates):
            return (coordinates / self.values) @ self.left.T @ self.matrix
        return coordinates @ self._right.T

    def project(self, rows: Array) -> Array:
        """``rows @ V``."""
        if self.right is None and self._is_quicker_in_two(rows):
            return rows @ self.matrix.T @ self.left / self.values
        return rows @ self._right

    def _is_quicker_in_two(self, rows: Array) -> bool:
        """Whether two products with these rows beat forming V."""
        height, width = self.matrix.shape
        return width > 2 * height or math.prod(rows.shape[:-1]) < height

    @cached_property
    def null_directions(self) -> Array:
        """Orthonormal rows that complete those of ``V.T``."""
        width = self.matrix.shape[1]
        rows = np.random.default_rng(0).standard_normal((width - self.rank, width))
        for _ in range(2):  # the second pass removes the rounding of the first
            rows = np.linalg.qr((rows - self.expand(self.project(rows))).T)[0].T
        return rows

    def split(self, rows: Array) -> tuple[Array, Array]:
        """``rows @ V``, and the squared length of what each row has in the null space."""
        coordinates = self.project(rows)
        if not self.has_null_space:
            return coordinates, np.zeros(len(rows))
        lengths = row_squares(rows)
        rest = lengths - row_squares(coordinates)
        if (cancelled := rest < 1e-6 * lengths).any():
            rest[cancelled] = row_squares(rows[cancelled] - self.expand(coordinates[cancelled]))
        return coordinates, rest

    def split_axes(self, columns: slice) -> tuple[Array, Array]:
        """``split`` of some rows of the identity matrix, without forming them."""
        coordinates = self._right_rows(columns)
        if not self.has_null_space:
            return coordinates, np.zeros(len(coordinates))
        rest = 1 - row_squares(coordinates)
        cancelled = np.flatnonzero(rest < 1e-6)
        for part in blocks(len(cancelled), self.matrix.shape[1], least=16):
            chosen = cancelled[part]
            residual = self.expand(coordinates[chosen])
            residual[np.arange(len(chosen)), columns.start + chosen] -= 1
            rest[chosen] = row_squares(residual)
        return coordinates, rest

    def _right_rows(self, columns: slice) -> Array:
        if self.right is not None:
            return self.right[columns]
        return self.matrix[:, columns].T @ self.left / self.values

    @cached_property
    def _right(self) -> Array:
        return self._right_rows(slice(None))


def decomposition_flops(height: int, width: int) -> int:
    """About what ``gram_spectrum`` costs, and at least 1."""
    return max(height**2 * (width + 4 * height), 1)


def gram_spectrum(matrix: Array) -> Spectrum | None:
    """The spectrum from the eigenvalues of ``matrix @ matrix.T``, if they show full row rank."""
    height, width = matrix.shape
    if not 0 < height <= width:
        return None
    diagonal = matrix.diagonal() ** 2
    looks_singular = height == width and diagonal.min() * _WORST_GRAM_CONDITION <= diagonal.max()
    if looks_singular and not np.tril(matrix, -1).any():  # a triangle's diagonal proves it
        return None
    squares, left = np.linalg.eigh(matrix @ matrix.T)
    if squares[0] * _WORST_GRAM_CONDITION <= squares[-1]:
        return None
    return Spectrum(matrix, np.sqrt(squares[::-1]), left[:, ::-1].copy(), left[:, :0], None)


def sparse_spectrum(matrix: Any) -> Spectrum:
    """The same, where there is no other route. What is lost in rounding counts as null."""
    squares, left = np.linalg.eigh(matrix @ matrix.T)
    rank = int(np.sum(squares * _WORST_GRAM_CONDITION > squares.max(initial=0)))
    left = left[:, ::-1]
    return Spectrum(
        matrix, np.sqrt(squares[::-1][:rank]), left[:, :rank].copy(), left[:, rank:].copy(), None
    )


def exact_spectrum(matrix: Array, norms: Array) -> Spectrum:
    """The spectrum by SVD. The rank is judged against ``norms``, whatever the columns' units."""
    (height, width), used = matrix.shape, column_squares(matrix) > 0
    if not used.any():
        return Spectrum(
            matrix, np.zeros(0), np.zeros((height, 0)), np.eye(height), np.zeros((width, 0))
        )
    columns, norms = matrix if used.all() else matrix[:, used], norms[used]
    graded = norms.max() > _WIDEST_COLUMN_RATIO * norms.min()
    balanced = columns / norms if graded else columns
    right, values, left = np.linalg.svd(balanced.T, full_matrices=height > len(norms))
    rank = int(np.sum(values > values[0] * max(1e-13, EPS * np.sqrt(width))))
    values, right, left, null = values[:rank], right[:, :rank], left[:rank].T, left[rank:].T
    if graded:
        right, values, rotation = _jacobi_svd(right * values * norms[:, None])
        left = left @ rotation
    if not used.all():
        right, compact = np.zeros((width, rank)), right
        right[used] = compact
    return Spectrum(matrix, values, left, null, right)


def _jacobi_svd(tall: Array) -> tuple[Array, Array, Array]:
    """An SVD with small relative errors under any scaling (Drmac and Veselic, 2008)."""
    values, left, right, scaling, _, failed = lapack.dgejsv(tall, joba=2, jobr=0, jobp=1)
    if failed:
        raise np.linalg.LinAlgError("The SVD did not converge. Try standardize=True.")
    return left, values * (scaling[0] / scaling[1]), right
