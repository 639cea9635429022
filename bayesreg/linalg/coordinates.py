"""The rows themselves, in the coordinates that a likelihood other than the normal is fitted in.

The penalised columns come first, in blocks, and the design's flat columns last. Dense columns are
made orthogonal to the flat ones under the working weights, so that each can move on its own.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bayesreg.linalg.design import Design
from bayesreg.linalg.predictors import Predictors
from bayesreg.linalg.sparse_root import scaled_columns
from bayesreg.linalg.spectrum import exact_spectrum, gram_spectrum
from bayesreg.linalg.split_matrix import Matrix, sparse_columns, take_columns
from bayesreg.linalg.summary import column_squares, summarise
from bayesreg.runtime import Array, Indices, require_memory

_LEAST_WEIGHT = 1e-10  # as a share of the largest, so that no direction passes for null


class ColumnBlock(NamedTuple):
    """Some penalised columns. Under a normal prior they may be rotated to orthogonal ones."""

    columns: Indices
    is_sparse: bool = False
    is_rotated: bool = False
    is_orthogonal: bool = False  # as a factor's levels are, under any weights


class Coordinates:
    """``spans`` says where each of the blocks is among the ``predictors``."""

    def __init__(
        self, design: Design, X: Matrix, weights: Array, blocks: Sequence[ColumnBlock]
    ) -> None:
        self.design, self.blocks = design, blocks
        self.weights = weights = np.maximum(weights, _LEAST_WEIGHT * weights.max())
        scaling, centre = design.scaling, design.totals.x_centre
        require_memory(
            3.0 * len(X) * sum(len(one.columns) for one in blocks if not one.is_sparse),
            f"Fitting this family to {len(X):,} rows of {design.width:,} features",
            "Use fewer rows or columns.",
        )
        flat = design.flat_columns(X)
        projector = np.linalg.pinv((flat.T * weights) @ flat, hermitian=True) @ (flat.T * weights)
        self._coupling = np.zeros((flat.shape[1], len(scaling.penalised)))
        self._directions: list[Array | None] = []
        parts = []
        for columns, is_sparse, is_rotated, _ in blocks:
            features = scaling.penalised[columns]
            factors = (design.totals.x_squares[features] > 0) / scaling.divisor[columns]
            if is_sparse:
                part = scaled_columns(sparse_columns(X, features), factors)
                if design.totals.centred:
                    level = design.flat_level[0]
                    self._coupling[0, columns] = -centre.mean[features] * factors / level
            else:
                part = centre.at(features).deviations(take_columns(X, features))
                part *= factors
                self._coupling[:, columns] = projector @ part
                part -= flat @ self._coupling[:, columns]
            self._directions.append(
                _directions(part, weights, design.totals.centred) if is_rotated else None
            )
            parts.append(part if self._directions[-1] is None else part @ self._directions[-1])
        self.starts = np.cumsum([0, *(part.shape[1] for part in parts)])
        self.spans = [slice(*ends) for ends in itertools.pairwise(self.starts)]
        self.predictors = Predictors.of([*parts, flat])
        self.size, self.penalised = len(self.predictors.slots), int(self.starts[-1])

    def spread(self, values: np.ndarray) -> np.ndarray:
        """From a value for each penalised column. A rotated block's must all be the same."""
        parts = [
            values[block.columns[: span.stop - span.start]]
            for block, span in zip(self.blocks, self.spans, strict=True)
        ]
        return np.concatenate([*parts, np.zeros(self.size - self.penalised, values.dtype)])

    def inward(self, theta: Array, flat: Array) -> Array:
        """From the design's coordinates, on the last axis."""
        parts = [
            theta[..., block.columns] if turn is None else theta[..., block.columns] @ turn
            for block, turn in zip(self.blocks, self._directions, strict=True)
        ]
        return np.concatenate([*parts, flat + theta @ self._coupling.T], axis=-1)

    def outward(
        self, values: Array, unseen: Callable[[int, tuple[int, ...]], Array] | None = None
    ) -> tuple[Array, Array]:
        """``theta`` and ``flat``. Along directions that no row informs, theta is 0.

        Or else it is that of ``unseen``, which draws a block of a given shape from its prior.
        """
        theta = np.zeros((*values.shape[:-1], self._coupling.shape[1]))
        for at, (block, span) in enumerate(zip(self.blocks, self.spans, strict=True)):
            own, turn = values[..., span], self._directions[at]
            if turn is not None and unseen is not None and turn.shape[1] < len(turn):
                free = unseen(at, (*own.shape[:-1], len(turn)))
                own = free + (own - free @ turn) @ turn.T
            elif turn is not None:
                own = own @ turn.T
            theta[..., block.columns] = own
        return theta, values[..., self.penalised :] - theta @ self._coupling.T


def _directions(columns: Array, weights: Array, centred: bool) -> Array:
    """Columns x the right singular vectors of the weighted matrix that are not null."""
    root = summarise(columns, np.zeros((len(columns), 1)), weights, centred).root
    spectrum = gram_spectrum(root)
    if spectrum is None or spectrum.rounding_error(0.0) > 1e-10:
        spectrum = exact_spectrum(root, np.sqrt(column_squares(root)))
    return spectrum.expand(np.eye(spectrum.rank)).T
