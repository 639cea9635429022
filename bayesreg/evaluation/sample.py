"""The rows under evaluation, in the order that folds use, and the way back to the user's."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.inputs import Aligner, Data, Fold, index_times, timeline_or_order, to_floats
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
            data = replace(data, times=timeline_or_order(data), units=data.panel_units)
        return cls(data, data.positions, labels, times)

    def in_time_order(self) -> "Sample":
        """Sort the rows once, so that every forward fold is a slice with a cached summary."""
        timeline = timeline_or_order(self.data)
        order = timeline.order_or_all
        data = self.part(order)
        data = replace(data, rows=WindowRows.of(data.rows), times=timeline.in_order)
        times = None if self.times is None else self.times[order]
        return Sample(data, self.positions[order], self.labels, times)

    def part(self, rows: Selection) -> Data:
        """Some of the rows, with their labels, so that an error can name them."""
        return replace(self.data[rows], labels=self.data.index[rows])

    def mean_of(self, rows: Selection) -> Array:
        """The weighted mean of each target over ``rows``."""
        y, weights = self.data.rows.y[rows], self._weights[rows]
        return y[0] + weights @ (y - y[0]) / weights.sum()

    @cached_property
    def _weights(self) -> Array:
        return self.data.rows.precisions

    def earlier_means(self, folds: list[Fold]) -> Array:
        """For the test rows of forward runs, the mean of every known y up to the training's end."""
        y = self.data.rows.y
        weights = self._weights[:, None] * ~np.isnan(y)
        origin = y[np.isnan(y).argmin(axis=0), range(y.shape[1])]
        with np.errstate(invalid="ignore"):
            running = origin + np.nancumsum(weights * (y - origin), axis=0) / weights.cumsum(axis=0)
        means = np.full(y.shape, np.nan)
        for train, test in folds:
            means[test] = running[train][-1]
        return means

    def aligned(self, values: Any, name: str) -> Array:
        """The user's value, or one for each target, for each row."""
        found = Aligner(len(self.labels), self.labels if self.is_labelled else None).align(
            values, name
        )
        frame = pd.DataFrame(found.values)
        if found.columns is not None and set(found.columns) == set(self.data.targets.names):
            frame = frame.set_axis(found.columns, axis=1)[self.data.targets.names]
        if frame.shape[1] not in (1, len(self.data.targets)):
            raise ValueError(
                f"{name} has {frame.shape[1]} columns, but y has {len(self.data.targets)}."
            )
        return to_floats(frame, name, frame.columns)[self.positions]

    @property
    def is_labelled(self) -> bool:
        return not self.labels.equals(pd.RangeIndex(len(self.labels)))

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
