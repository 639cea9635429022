"""Training rows as validated arrays."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NoReturn

import numpy as np

from bayesreg.linalg.split_matrix import Matrix, SplitMatrix
from bayesreg.linalg.split_summary import summarise_split
from bayesreg.linalg.summary import Summary, summarise
from bayesreg.runtime import Array, Selection, blocks


@dataclass(frozen=True, eq=False)
class Rows:
    """Finite float64 rows. ``y`` has a column for each target; weights are positive, or None.

    New rows may have levels that X has no column for. ``unseen`` then has a column for each factor,
    which holds what would multiply such a level's effect. If they are dated, ``variances`` has
    a column for each target, which multiplies their noise variance. The ``offset`` is one column,
    which is added to the linear predictor. So is the ``anchor``, the fit at the prior's mean.
    """

    X: Matrix
    y: Array
    weights: Array | None = None
    unseen: Array | None = None
    variances: Array | None = None
    offset: Array | None = None
    anchor: Array | None = None

    in_memory: ClassVar[bool] = True

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: Selection) -> "Rows":
        optional = self.weights, self.unseen, self.variances, self.offset, self.anchor
        return Rows(
            self.X[rows], self.y[rows], *(None if one is None else one[rows] for one in optional)
        )

    @property
    def precisions(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def offsets(self) -> Array:
        """All of the linear predictor that is known beforehand."""
        known = (one[:, 0] for one in (self.offset, self.anchor) if one is not None)
        return sum(known, np.zeros(len(self)))

    @property
    def net(self) -> Array:
        """y less the ``offsets``, which is what a model without a link fits."""
        return self.y if self.offset is self.anchor is None else self.y - self.offsets[:, None]

    def but(self, **changes: Any) -> "Rows":
        """With some fields changed, and no cache."""
        return Rows(**{one.name: getattr(self, one.name) for one in fields(Rows)} | changes)

    def require_in_memory(self) -> None:
        """Raise unless the rows are in memory."""

    def load(self) -> "Rows":
        """The same rows, in memory."""
        return self

    def copy(self) -> "Rows":
        weights, offset = (
            None if one is None else one.copy() for one in (self.weights, self.offset)
        )
        return Rows(
            self.X.copy(order="K"), self.y.copy(), weights, offset=offset, anchor=self.anchor
        )

    def summarise(self, centred: bool) -> Summary:
        method: Any = summarise_split if isinstance(self.X, SplitMatrix) else summarise
        return method(self.X, self.net, self.weights, centred)

    def summarise_each(self, selections: Iterable[Selection], centred: bool) -> Iterator[Summary]:
        return (self[rows].summarise(centred) for rows in selections)

    def without(self, row: int) -> "Rows":
        return self[np.arange(len(self)) != row]

    def map_blocks[T](self, function: Callable[["Rows"], T]) -> list[T]:
        """What ``function`` gives for each block of rows, in order."""
        return [function(self[piece]) for piece in blocks(len(self), self.X.shape[1], least=512)]


class AbsentRows(Rows):
    """Stands for rows that are not in memory, and says so to whatever reads them."""

    in_memory = False

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def require_in_memory(self) -> NoReturn:
        raise ValueError(f"This needs all the rows in memory. {self.reason}")

    X = y = weights = property(require_in_memory)  # type: ignore[assignment]

    def copy(self) -> Rows:
        return self
