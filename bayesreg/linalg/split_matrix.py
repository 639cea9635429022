"""A matrix with a few dense columns and many sparse ones, as factors and sparse tables give."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from bayesreg.linalg.summary import Centre
from bayesreg.runtime import Array, Indices, Selection, require_memory

_MOST_FILLED = 0.5


@dataclass(frozen=True, eq=False)
class SplitMatrix:
    """``rest`` has the full width, and is empty in the ``positions`` of the ``dense`` columns.

    NumPy converts it to an array where it must, so code that works on blocks of rows needs no
    change. Code that reads all the rows at once uses its products.
    """

    dense: Array
    positions: Indices
    rest: sparse.csr_array
    has_numbers: bool = False  # otherwise each row of ``rest`` has one entry for each factor

    @classmethod
    def of(cls, matrix: Any) -> "SplitMatrix":
        """From SciPy's. A mostly filled column is stored densely, where centring is exact."""
        rest = sparse.csr_array(matrix, dtype=float)
        if not rest.has_canonical_format:
            (rest := rest.copy()).sum_duplicates()
        is_dense = np.bincount(rest.indices, minlength=rest.shape[1]) > _MOST_FILLED * rest.shape[0]
        if not len(positions := np.flatnonzero(is_dense)):
            return cls(np.empty((rest.shape[0], 0)), positions, rest, True)
        kept = sparse.diags_array(1.0 * ~is_dense)
        return cls(rest[:, positions].toarray(), positions, (rest @ kept).tocsr(), True)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rest.shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: Selection) -> "SplitMatrix":
        return replace(self, dense=self.dense[rows], rest=self.rest[rows])

    def __matmul__(self, right: Array) -> Array:
        if self.rest.nnz < self.shape[1]:  # a block of rows has few of the columns
            product = self.rest[:, used := np.unique(self.rest.indices)] @ right[used]
        else:
            product = self.rest @ right
        product += self.dense @ right[self.positions]
        return product

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.columns(np.arange(self.shape[1]))

    def copy(self, order: str = "K") -> "SplitMatrix":
        return replace(self, dense=self.dense.copy(), rest=self.rest.copy())

    def columns(self, chosen: Indices) -> Array:
        require_memory(
            2.0 * len(self) * len(chosen),
            f"Writing out {len(self):,} rows of {len(chosen):,} features",
            "Merge rare levels, or use fewer rows or columns.",
        )
        matrix = self.rest[:, chosen].toarray()
        _, here, there = np.intersect1d(chosen, self.positions, return_indices=True)
        matrix[:, here] = self.dense[:, there]
        return matrix


type Matrix = Any  # an array of floats, or a SplitMatrix


def dense_part(X: Matrix) -> tuple[Array, Selection]:
    """The columns that are stored densely, and where they are."""
    return (X.dense, X.positions) if isinstance(X, SplitMatrix) else (X, slice(None))


def is_sparse(X: Matrix) -> bool:
    """Whether it has sparse columns of numbers."""
    return isinstance(X, SplitMatrix) and X.has_numbers


def take_columns(X: Matrix, chosen: Indices) -> Array:
    return X.columns(chosen) if isinstance(X, SplitMatrix) else X[:, chosen]


def sparse_columns(X: Matrix, chosen: Indices) -> sparse.csc_array:
    if not isinstance(X, SplitMatrix):
        return sparse.csc_array(X[:, chosen])
    _, here, there = np.intersect1d(chosen, X.positions, return_indices=True)
    if not len(here):
        whole = X.rest.tocsc()
        return whole if len(chosen) == X.shape[1] else whole[:, chosen]
    placing = sparse.csr_array(
        (np.ones(len(here)), (np.arange(len(here)), here)), (len(here), len(chosen))
    )
    return (X.rest[:, chosen] + sparse.csr_array(X.dense[:, there]) @ placing).tocsc()


def with_columns(X: Matrix, chosen: Indices, values: Array) -> Matrix:
    """A copy in which these dense columns have other values."""
    if isinstance(X, SplitMatrix):
        return replace(X, dense=with_columns(X.dense, X.positions.searchsorted(chosen), values))
    X = X.copy()
    X[:, chosen] = values
    return X


def centred_product(X: Matrix, centre: Centre, right: Array) -> Array:
    """``(X - centre) @ right``, with no digits lost to large offsets."""
    if not isinstance(X, SplitMatrix):
        return centre.deviations(X) @ right
    dense, sparse_mean = centre.at(X.positions).deviations(X.dense), centre.mean
    sparse_mean[X.positions] = 0
    product = replace(X, dense=dense) @ right
    product -= sparse_mean @ right
    return product
