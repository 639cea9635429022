"""The design of a model whose factors have too many levels for a dense matrix.

The other columns form a small ordinary design. Each large factor is known by its cross-products
with itself, with that design and with the other large factors, which is all that a sampler needs.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesreg.linalg.design import Design, Scaling
from bayesreg.linalg.rows import Rows
from bayesreg.linalg.split_matrix import SplitMatrix
from bayesreg.linalg.summary import Totals, summarise
from bayesreg.runtime import Array, Indices

MANY_LEVELS = 400
_FEW_LEVELS, _LARGE_FACTOR, _MOST_DENSE_LEVELS = 5, 40, 150


class Levels(NamedTuple):
    """One large factor's scaled columns Z, which are orthogonal since no row has two levels."""

    columns: Indices  # among the penalised ones
    information: Array  # the diagonal of Z'Z
    response: Array  # Z'y, with a column for each target
    flat: Array  # Z' times the flat part's orthonormal columns
    reduced: Array  # Z' times the small design's columns
    crossed: list[Any]  # Z' times each large factor's columns, as sparse matrices


class LevelDesign(Design):
    """It has no ``matrix``, and so no decomposition. ``small`` has those of the other columns."""

    def __init__(self, rows: Rows, totals: Totals, scaling: Scaling, large: list[Indices]) -> None:
        self.totals, self.scaling, self.width = totals, scaling, len(scaling.scale)
        self.norms = np.sqrt(totals.x_squares[scaling.penalised]) / scaling.divisor
        kept = np.setdiff1d(np.arange(self.width), np.concatenate(large))
        self.small_columns = np.flatnonzero(np.isin(scaling.penalised, kept))
        X = rows.X.columns(kept)
        self.small = small = Design(
            summarise(X, rows.net, rows.weights, totals.centred),
            Scaling(
                scaling.scale[kept],
                kept.searchsorted(scaling.penalised[self.small_columns]),
                scaling.divisor[self.small_columns],
                kept.searchsorted(scaling.unpenalised),
                scaling.standardized[kept],
            ),
        )
        self.dof = small.dof
        self.n_targets = small.n_targets
        self.unpenalised_rank = small.unpenalised_rank
        self.flat_fit = small.flat_fit
        self.flat_slopes = small.flat_slopes
        self.flat_level = small.flat_level
        self.coupling = np.zeros((len(small.coupling), len(scaling.penalised)))
        self.coupling[:, self.small_columns] = small.coupling
        located, y = small.locate(X), totals.y_centre.deviations(rows.net)
        positions = [scaling.penalised.searchsorted(features) for features in large]
        scaled = [
            rows.X.rest[:, features] @ sparse.diags_array(1 / scaling.divisor[at])
            for features, at in zip(large, positions, strict=True)
        ]
        self.factors = []
        for at, Z in zip(positions, scaled, strict=True):
            weighted = (sparse.diags_array(rows.precisions) @ Z).T.tocsr()
            crossed = [(weighted @ one).sorted_indices() for one in scaled]
            flat = weighted @ located.flat
            information = (weighted @ Z).diagonal()
            self.factors.append(
                Levels(at, information, weighted @ y, flat, weighted @ located.reduced, crossed)
            )
            # The columns are centred in the design's terms, so the intercept has no part in them.
            self.coupling[int(totals.centred) :, at] = flat.T[int(totals.centred) :]

    @property
    def has_signal(self) -> bool:
        return True


def large_factors(X: SplitMatrix, factors: list[Indices]) -> list[Indices]:
    """The largest of these sets of levels, until few are left, and any that they are nested in.

    The smallest comes first.
    """
    ordered = sorted(factors, key=len) if sum(map(len, factors)) > MANY_LEVELS else []
    is_left = np.cumsum([len(features) for features in ordered]) <= _MOST_DENSE_LEVELS
    large: list[Indices] = []
    for features, left in reversed(list(zip(ordered, is_left, strict=True))):
        tables = (X.rest[:, one].T @ X.rest[:, features] for one in large)
        is_parent = len(features) > _FEW_LEVELS and any(map(rows_are_nested, tables))
        if is_parent or (not left and len(features) > _LARGE_FACTOR):
            large.insert(0, features)
    return large


def rows_are_nested(table: Any) -> bool:
    """Whether each row of a sparse cross-table meets at most one of its columns."""
    return bool(np.diff(table.tocsr().indptr).max() <= 1)
