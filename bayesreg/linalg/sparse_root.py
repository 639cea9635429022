"""A root of the centred Gram matrix of sparse rows, which is never written out."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from bayesreg.linalg.projection import Projection
from bayesreg.linalg.summary import Totals, reflect
from bayesreg.runtime import Array, Selection, require_memory


class Reflection(NamedTuple):
    """Weights the rows, and centres them as ``summarise`` does."""

    totals: Totals
    weights: Array | None

    def forward(self, values: Array) -> Array:
        return reflect(values, self.weights, self.totals.weight, self.totals.centred)[1]

    def backward(self, vectors: Array) -> Array:
        lifted = self.totals.lift(vectors, self.weights)
        return lifted if self.weights is None else lifted * np.sqrt(self.weights)[:, None]


class Outside(NamedTuple):
    """Keeps the part of the rows that lies outside some columns."""

    projection: Projection

    def forward(self, values: Array) -> Array:
        return self.projection.split(values)[1]

    def backward(self, vectors: Array) -> Array:
        return self.projection.lift(vectors)


@dataclass(frozen=True, eq=False)
class SparseRoot:
    """Sparse ``columns``, whose rows then go through linear ``maps``.

    It has the products that a design takes of its matrix. Anything else writes it out.
    """

    columns: Any  # compressed by row or by column
    maps: tuple[Reflection | Outside, ...]
    is_transposed: bool = False

    __array_ufunc__ = None  # so that NumPy leaves its products to this class
    ndim = 2

    @cached_property
    def shape(self) -> tuple[int, int]:
        shape = len(self._forward(np.zeros((self.columns.shape[0], 1)))), self.columns.shape[1]
        return shape[::-1] if self.is_transposed else shape

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def T(self) -> "SparseRoot":
        return replace(self, is_transposed=not self.is_transposed)

    def __matmul__(self, right: Any) -> Array:
        if isinstance(right, SparseRoot):  # its own transpose
            require_memory(
                5.0 * len(self) ** 2, f"The Gram matrix of {len(self):,} rows", "Use fewer rows."
            )
            return self._forward(self._forward((self.columns @ right.columns.T).toarray()).T)
        matrix = right[:, None] if right.ndim == 1 else right
        if not self.is_transposed:
            return self._forward(self.columns @ matrix).reshape(len(self), *right.shape[1:])
        return (self.columns.T @ self._backward(matrix)).reshape(len(self), *right.shape[1:])

    def row_gram(self) -> Callable[[Array], Array]:
        """The product of ``self @ self.T`` with a vector, in one pass over the values."""
        product = _gram(self.columns.T, None)
        return lambda vector: self._forward(
            product(self._backward(vector[:, None])[:, 0])[:, None]
        )[:, 0]

    def column_gram(self, coupling: Array) -> Callable[[Array], Array]:
        """Likewise for ``self.T @ self``. ``coupling`` is what any projection took from it."""
        totals, weights = cast(Reflection, self.maps[0])
        product = _gram(self.columns, weights)
        sums = (np.ones(totals.n_rows) if weights is None else weights) @ self.columns
        removed = np.vstack([sums * (totals.centred / math.sqrt(totals.weight)), coupling])
        return lambda vector: product(vector) - (removed @ vector) @ removed

    def __rmatmul__(self, left: Array) -> Array:
        return (self.T @ left.T).T

    def __mul__(self, factors: Array) -> "SparseRoot":
        return replace(self, columns=scaled_columns(self.columns, factors))

    def __truediv__(self, divisors: Array) -> "SparseRoot":
        return self * (1 / divisors)

    def __getitem__(self, key: tuple[slice, Selection]) -> "SparseRoot":
        """Some of the columns."""
        return replace(self, columns=self.columns[:, key[1]])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        require_memory(
            3.0 * math.prod(self.shape), "Writing out the sparse X", "Use fewer rows or columns."
        )
        whole = self._forward(self.columns.toarray())
        return whole.T if self.is_transposed else whole

    def any(self) -> bool:
        return bool(self.columns.data.any())

    def outside(self, projection: Projection) -> "SparseRoot":
        return replace(self, maps=(*self.maps, Outside(projection)))

    def _forward(self, values: Array) -> Array:
        for one in self.maps:
            values = one.forward(values)
        return values

    def _backward(self, vectors: Array) -> Array:
        for one in reversed(self.maps):
            vectors = one.backward(vectors)
        return vectors


def scaled_columns(columns: Any, factors: Array) -> Any:
    is_by_row = columns.format == "csr"
    values = factors[columns.indices] if is_by_row else np.repeat(factors, np.diff(columns.indptr))
    values *= columns.data
    return type(columns)((values, columns.indices, columns.indptr), columns.shape)


def _gram(matrix: Any, weights: Array | None) -> Callable[[Array], Array]:
    from bayesreg.linalg.predictors import Predictors, outer_sum  # numba is slow to import

    rows = Predictors.of([matrix.tocsr().T, np.empty((matrix.shape[1], 0))])
    weights = np.ones(matrix.shape[0]) if weights is None else np.array(weights)
    return lambda vector: outer_sum(rows, weights, np.array(vector))
