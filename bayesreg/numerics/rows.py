"""Training rows as validated arrays."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesreg.numerics.memory import blocks
from bayesreg.numerics.problem import Array
from bayesreg.numerics.summary import Summary, summarise


@dataclass(frozen=True, eq=False)
class Rows:
    """Finite float64 rows. ``y`` has a column for each target; weights are positive, or None."""

    X: Array
    y: Array
    weights: Array | None = None

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: slice | np.ndarray) -> "Rows":
        weights = None if self.weights is None else self.weights[rows]
        return Rows(self.X[rows], self.y[rows], weights)

    @property
    def precisions(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.weights

    def copy(self) -> "Rows":
        weights = None if self.weights is None else self.weights.copy()
        return Rows(self.X.copy(order="K"), self.y.copy(), weights)

    def summarise(self, centred: bool) -> Summary:
        return summarise(self.X, self.y, self.weights, centred)

    def without(self, row: int) -> "Rows":
        return self[np.arange(len(self)) != row]

    def map_blocks[T](self, function: Callable[["Rows"], T]) -> list[T]:
        """What ``function`` gives for each block of rows, in order."""
        return [function(self[piece]) for piece in blocks(len(self), self.X.shape[1], least=512)]
