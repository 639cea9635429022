"""Splits of the rows into training and test sets."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import (
    BaseCrossValidator,
    GroupKFold,
    KFold,
    PredefinedSplit,
    TimeSeriesSplit,
)

from bayesreg.inputs.data import Data
from bayesreg.inputs.settings import whole
from bayesreg.inputs.timeline import Timeline
from bayesreg.inputs.training import count_rows, read_labels
from bayesreg.linalg import dense_part
from bayesreg.runtime import Selection

type Fold = tuple[Selection, Selection]

_SEED = 0
_DEFAULT_FOLDS = 5


class WalkForward(BaseCrossValidator):
    """A scikit-learn splitter that trains on the past and tests on what follows.

    Splits go by time, not by position, so the rows may be unsorted and may share dates. All sizes
    count distinct times.

    Parameters
    ----------
    min_train : int
        The times before the first fit. A shorter ``window`` trains on the last of them.
    times : array-like, optional
        A date or number for each row. By default, the dates in the index of X or y, else row
        order. Pass them wherever X and y reach the splitter as arrays, as in ``LassoCV``.
    window : int, optional
        The size of a rolling window. By default the window expands.
    gap : int, default 0
        Times left out between training and test: ``h - 1`` for overlapping ``h``-period returns.
    step : int, default 1
        Times tested after each fit.
    """

    def __init__(
        self,
        min_train: int,
        *,
        times: Any = None,
        window: int | None = None,
        gap: int = 0,
        step: int = 1,
    ) -> None:
        self.min_train, self.times, self.window = min_train, times, window
        self.gap, self.step = gap, step

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Fold]:
        """Yield the positions of the training and test rows of each step."""
        timeline = self._timeline(X, y)
        positions = np.arange(len(timeline.ranks))
        return ((positions[train], positions[test]) for train, test in self.folds(timeline))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of steps."""
        if X is None and self.times is None:
            raise ValueError("The number of splits depends on the rows. Pass X.")
        return len(self._test_starts(len(self._timeline(self.times if X is None else X, y))))

    def without_times(self, gap: int = 0) -> "WalkForward":
        """The same splitter for rows that carry their own times, with a gap of at least ``gap``."""
        gap = max(whole("gap", self.gap, 0), gap)
        return WalkForward(self.min_train, window=self.window, gap=gap, step=self.step)

    def folds(self, timeline: Timeline) -> Iterator[Fold]:
        for start in self._test_starts(len(timeline)):
            stop = start - self.gap
            first = 0 if self.window is None else max(stop - self.window, 0)
            last = min(start + self.step, len(timeline))
            yield timeline.rows(first, stop), timeline.rows(start, last)

    def _test_starts(self, count: int) -> range:
        first = whole("min_train", self.min_train, 1) + whole("gap", self.gap, 0)
        if self.window is not None:
            whole("window", self.window, 1)
        if first >= count:
            raise ValueError(
                f"min_train={self.min_train} and gap={self.gap} leave none of the {count} distinct "
                "times to test on. Lower min_train or gap."
            )
        return range(first, count, whole("step", self.step, 1))

    def _timeline(self, X: Any, y: Any) -> Timeline:
        data = read_labels(X, times=self.times)
        if not data.is_dated and y is not None and (of_y := read_labels(y)).is_dated:
            data = of_y
        require_order_in_time(data)
        return timeline_or_order(data)


@dataclass(frozen=True, eq=False)
class FixedFolds:
    """Splits of ``count`` rows, for a model inside a pipeline, which sees no times or groups."""

    folds: list[Fold]
    count: int

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Fold]:
        if count_rows(X) != self.count:
            raise ValueError(
                "A model that tunes itself is fitted on part of the training rows, where their "
                "times and groups cannot follow. Give it lam, or put lam in the search's grid."
            )
        rows = np.arange(self.count)
        return ((rows[train], rows[test]) for train, test in self.folds)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return len(self.folds)


def require_order_in_time(data: Data) -> None:
    """Row order can stand for time, but not in a panel or in tables that were stacked."""
    labels = data.labels
    if data.is_dated or labels is None:
        return
    if labels.nlevels > 1 or not labels.is_unique:
        raise ValueError(
            "The index has several levels or repeats its labels, but holds no dates, so the order "
            "of the rows may not be time. Pass times: a date or number for each row, or "
            "np.arange(len(X)) if the rows are in time order."
        )


def timeline_or_order(data: Data) -> Timeline:
    return Timeline(np.arange(len(data)), True) if data.timeline is None else data.timeline


def make_folds(cv: Any, data: Data, name: str = "cv", gap: int = 0) -> list[Fold]:
    """Folds from a number, a splitter or an iterable of splits, which is read once.

    A number gives forward-only folds on dated rows, and otherwise shuffled ones from a fixed seed.
    Either way no group is on both sides. None gives five, or as many as the times or groups allow.
    With a ``gap``, no fold trains on a time within that many of one that it tests on.
    """
    data = data.outline
    if cv is None or isinstance(cv, Integral):
        count = _default_count(data, gap) if cv is None else whole(name, cv, 2)
        if data.timeline is None:
            return _shuffled(count, data, name)
        return _groups_apart(_forward(count, data.timeline, name, gap), data, name)
    if isinstance(cv, WalkForward):
        folds = _groups_apart(list(cv.folds(_timeline_for(cv, data, name))), data, name)
        return folds if gap <= cv.gap else purge(folds, timeline_or_order(data), gap, name)
    folds = _as_given(cv, data, name)
    if isinstance(cv, TimeSeriesSplit) and data.timeline and not is_forward(folds, data.timeline):
        raise ValueError(
            f"{name} is a TimeSeriesSplit, which goes by position, but the rows are not in time "
            "order or share dates. Use a number of folds, or bayesreg.WalkForward."
        )
    return purge(folds, timeline_or_order(data), gap, name) if gap else folds


def is_forward(folds: list[Fold], timeline: Timeline) -> bool:
    return all(timeline.ranks[train].max() < timeline.ranks[test].min() for train, test in folds)


def shares_groups(folds: list[Fold], groups: np.ndarray) -> bool:
    return any(np.isin(groups[train], groups[test]).any() for train, test in folds)


def purge(folds: list[Fold], timeline: Timeline, gap: int, name: str) -> list[Fold]:
    """Drop the training rows that are within ``gap`` times of a test row, on either side."""
    ranks, purged = timeline.ranks, []
    for train, test in folds:
        tested = np.unique(ranks[test])
        first_near = tested.searchsorted(ranks[train] - gap)
        is_clear = first_near == tested.searchsorted(ranks[train] + gap, side="right")
        if not is_clear.any():
            raise ValueError(
                f"gap={gap} leaves a split of {name} nothing to train on. Use a smaller gap, or "
                "a number of folds, which go forward in time."
            )
        purged.append((np.arange(len(ranks))[train][is_clear], test))
    return list(purged)


def _default_count(data: Data, gap: int) -> int:
    if data.timeline is not None:
        return max(min(_DEFAULT_FOLDS, len(data.timeline) - gap - 1), 1)
    groups = _DEFAULT_FOLDS if data.groups is None else len(np.unique(data.groups))
    return max(min(_DEFAULT_FOLDS, groups), 2)


def _shuffled(count: int, data: Data, name: str) -> list[Fold]:
    units = len(data) if data.groups is None else len(np.unique(data.groups))
    if count > units:
        unit = "sample(s)" if data.groups is None else "group(s)"
        raise ValueError(f"{name} asks for {count} folds of only {units} {unit}. Use fewer folds.")
    if data.groups is None and data.targets.classes is not None:
        # Deal each class out in turn, so that a rare one is in as many folds as it can be.
        order = np.random.default_rng(_SEED).permutation(len(data))
        fold = order[np.argsort(data.rows.y[order, 0], kind="stable")].argsort() % count
        return [(np.flatnonzero(fold != at), np.flatnonzero(fold == at)) for at in range(count)]
    kind = KFold if data.groups is None else GroupKFold
    return list(
        kind(count, shuffle=True, random_state=_SEED).split(data.rows.y, groups=data.groups)
    )


def _forward(count: int, timeline: Timeline, name: str, gap: int) -> list[Fold]:
    size = (len(timeline) - gap) // (count + 1)
    if size < 1:
        raise ValueError(
            f"{name} needs {count + gap + 1} distinct times for {count} forward fold(s) with "
            f"gap={gap}, but there are {len(timeline)}. Use fewer folds, a smaller gap or a longer "
            "training window."
        )
    first = len(timeline) - gap - count * size
    return list(WalkForward(first, gap=gap, step=size).folds(timeline))


def _given_rows(data: Data) -> Any:
    """A table of no columns, with a row for each given one."""
    return np.empty((data.given, 0)) if data.labels is None else pd.DataFrame(index=data.labels)


def _timeline_for(cv: WalkForward, data: Data, name: str) -> Timeline:
    if cv.times is None:
        require_order_in_time(data)
        return timeline_or_order(data)
    if len(cv.times) == data.given:
        times = read_labels(_given_rows(data), times=cv.times).times
        assert isinstance(times, pd.Index)
        return Timeline.of(times[data.positions])
    if data.timeline is None:
        raise ValueError(
            f"{name} holds {len(cv.times)} times, but there are {data.given} rows to split. Put "
            "the dates in the index of X, or pass them as times, and leave them out of WalkForward."
        )
    return data.timeline  # a fold of the rows that cv was made for


def _groups_apart(folds: list[Fold], data: Data, name: str) -> list[Fold]:
    if data.groups is None:
        return folds
    groups, positions = data.groups, np.arange(len(data))
    apart = [(positions[a][~np.isin(groups[a], groups[b])], b) for a, b in folds]
    if not all(len(train) for train, _ in apart):
        raise ValueError(
            "The rows are dated, so folds go forward in time, and every earlier row shares a "
            f"group with the test rows. Leave out groups, or pass {name}=GroupKFold()."
        )
    return list(apart)


def _as_given(cv: Any, data: Data, name: str) -> list[Fold]:
    if isinstance(cv, str) or not (hasattr(cv, "split") or hasattr(cv, "__iter__")):
        raise ValueError(f"{name} must be a number of folds, a splitter or splits, not {cv!r}.")
    if not hasattr(cv, "split"):
        return _of_kept_rows(cv, data, name)
    if isinstance(cv, PredefinedSplit | FixedFolds):  # these count the rows of zero weight too
        return _of_kept_rows(list(cv.split(_given_rows(data))), data, name)
    X = dense_part(data.rows.X)[0]
    X = X if data.labels is None else pd.DataFrame(X, data.index, copy=False)
    y = data.targets.squeezed(data.rows.y, 1)
    rows = np.arange(len(data))  # a splitter may give masks or lists
    return _checked([(rows[a], rows[b]) for a, b in cv.split(X, y, data.groups)], name)


def _of_kept_rows(splits: Any, data: Data, name: str) -> list[Fold]:
    """Renumber splits of the given rows, where some had zero weight."""
    position = np.full(data.given, -1)
    position[data.positions] = np.arange(len(data))
    try:
        pairs = [(position[train], position[test]) for train, test in splits]
    except (IndexError, TypeError, ValueError):
        raise ValueError(
            f"{name} must hold (train, test) pairs of positions below {data.given}."
        ) from None
    folds = [(train[train >= 0], test[test >= 0]) for train, test in pairs]
    return _checked([(train, test) for train, test in folds if len(test)], name)


def _checked(folds: list[Any], name: str) -> list[Fold]:
    if not folds:
        raise ValueError(f"{name} gave no splits. A generator can be read only once: use a list.")
    for train, test in folds:
        if not len(train) or not len(test) or np.isin(test, train).any():
            raise ValueError(
                f"A split of {name} is empty, or tests on rows that it trains on. Give each split "
                "separate, non-empty training and test rows."
            )
    return folds
