"""The rows under evaluation, in the order that folds use, and the way back to the user's."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.inputs import Data, index_times, timeline_or_order
from bayesreg.linalg import WindowRows
from bayesreg.runtime import Array, Selection


@dataclass(frozen=True, eq=False)
class Sample:
    """``data`` is what the folds split. ``positions`` finds its rows among the user's ``labels``.

    ``times`` are those of ``data``'s rows as the user gave them, if any.
    """

    data: Data
    positions: np.ndarray
    labels: pd.Index
    times: pd.Index | None

    @classmethod
    def of(cls, data: Data, *, order_is_time: bool) -> "Sample":
        """Keep the user's order. Undated rows may be taken to be in time order."""
        times = index_times(data.index) if data.times is None else data.times
        labels = pd.RangeIndex(data.given) if data.labels is None else data.labels
        if order_is_time:
            data = replace(data, times=timeline_or_order(data))
        return cls(data, data.positions, labels, times)

    def in_time_order(self) -> "Sample":
        """Sort the rows once, so that every forward fold is a slice with a cached summary."""
        timeline = timeline_or_order(self.data)
        order: Selection = slice(None) if timeline.is_sorted else timeline.order
        data = self.part(order)
        data = replace(data, rows=WindowRows.of(data.rows), times=timeline.in_order)
        times = None if self.times is None else self.times[order]
        return Sample(data, self.positions[order], self.labels, times)

    def part(self, rows: Selection) -> Data:
        """Some of the rows, with their labels, so that an error can name them."""
        return replace(self.data[rows], labels=self.data.index[rows])

    def mean_of(self, rows: Selection) -> Array:
        """The weighted mean of each target over ``rows``."""
        if isinstance(rows, slice) and not rows.start:
            return self._running_means[rows.stop - 1]
        y, weights = self.data.rows.y[rows], self._weights[rows]
        return y[0] + weights @ (y - y[0]) / weights.sum()

    @cached_property
    def _weights(self) -> Array:
        return self.data.rows.precisions

    @cached_property
    def _running_means(self) -> Array:
        y, weights = self.data.rows.y, self._weights[:, None]
        return y[0] + np.cumsum(weights * (y - y[0]), axis=0) / np.cumsum(weights, axis=0)

    def scatter(self, values: Array, rows: np.ndarray) -> Array:
        """Put the ``values`` of some rows in the user's order, with NaN for the others."""
        spread = np.full((len(self.labels), *values.shape[1:]), np.nan)
        spread[self.positions[rows]] = values
        return spread

    def by_row(self, values: Array, rows: np.ndarray) -> Any:
        """``scatter`` rows x targets, and label them like y."""
        return self.data.targets.labelled(self.scatter(values, rows), self.labels)

    def times_by_row(self) -> pd.Series | None:
        if self.times is None:
            return None
        times = pd.Series(self.times, self.positions, name="time")
        return times.reindex(range(len(self.labels))).set_axis(self.labels)
