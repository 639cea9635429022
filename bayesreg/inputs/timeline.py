"""The order of rows in time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesreg.inputs.dates import parse_times
from bayesreg.runtime import Selection


@dataclass(frozen=True, eq=False)
class Timeline:
    """``ranks`` numbers each row's time. Sizes count the distinct times that are present.

    Sorted ranks skip no number, so that a window of them is found without reading every row.
    """

    ranks: np.ndarray
    is_sorted: bool

    @classmethod
    def of(cls, times: pd.Index) -> "Timeline":
        times = parse_times(times)
        return cls(times.factorize(sort=True)[0], times.is_monotonic_increasing)

    def __getitem__(self, rows: Selection) -> "Timeline":
        is_run = isinstance(rows, slice) and rows.step in (None, 1)
        return Timeline(self.ranks[rows], self.is_sorted and is_run)

    def __len__(self) -> int:
        ranks = self.in_order.ranks
        return int(ranks[-1] - ranks[0]) + 1

    @cached_property
    def order(self) -> np.ndarray:
        return np.argsort(self.ranks, kind="stable")

    @property
    def order_or_all(self) -> Selection:
        return slice(None) if self.is_sorted else self.order

    @property
    def in_order(self) -> "Timeline":
        """The timeline of the rows once they are put in ``order``."""
        return self if self.is_sorted else self._renumbered

    @cached_property
    def _renumbered(self) -> "Timeline":
        ranks = self.ranks[self.order]
        return Timeline(np.cumsum(np.diff(ranks, prepend=ranks[0]) > 0), True)

    def rows(self, first: int, stop: int) -> Selection:
        """The rows at the ``first`` distinct time and up to, but not at, ``stop``."""
        ranks = self.in_order.ranks
        span = slice(*ranks.searchsorted([ranks[0] + first, ranks[0] + stop]).tolist())
        return span if self.is_sorted else np.sort(self.order[span])
