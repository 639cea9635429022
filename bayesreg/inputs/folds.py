"""Splits of the rows into training and test sets."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator, GroupKFold, KFold, PredefinedSplit

from bayesreg.inputs.containers import unpack
from bayesreg.inputs.data import Data, read_data
from bayesreg.inputs.settings import whole
from bayesreg.inputs.timeline import Timeline

type Selection = slice | np.ndarray
type Fold = tuple[Selection, Selection]

_SEED = 0


class WalkForward(BaseCrossValidator):
    """A scikit-learn splitter that trains on the past and tests on what follows.

    Splits go by time, not by position, so the rows may be unsorted and may share dates. All sizes
    count distinct times.

    Parameters
    ----------
    min_train : int
        The size of the first training window.
    times : array-like, optional
        A date or number for each row. By default, the dates in the index of X, else row order.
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
        timeline = self._timeline(X)
        positions = np.arange(len(timeline.ranks))
        return ((positions[train], positions[test]) for train, test in self.folds(timeline))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of steps."""
        if X is None and self.times is None:
            raise ValueError("The number of splits depends on the rows. Pass X.")
        return len(self._test_starts(len(self._timeline(self.times if X is None else X))))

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

    def _timeline(self, X: Any) -> Timeline:
        table = unpack(X, "X")
        blank = np.zeros((len(table.values), 1))
        labelled = blank if table.rows is None else pd.DataFrame(blank, table.rows)
        return timeline_or_order(read_data(labelled, blank, times=self.times))


def timeline_or_order(data: Data) -> Timeline:
    return Timeline(np.arange(len(data)), True) if data.timeline is None else data.timeline


def make_folds(cv: Any, data: Data, name: str = "cv", gap: int = 0) -> list[Fold]:
    """Folds from a number, a splitter or an iterable of splits, which is read once.

    A number gives forward-only folds on dated rows, and otherwise shuffled ones from a fixed seed.
    Either way no group is on both sides.
    """
    if isinstance(cv, Integral):
        count = whole(name, cv, 2)
        if data.timeline is None:
            return _shuffled(count, data, name)
        folds = _forward(count, data.timeline, name, gap)
        return folds if data.groups is None else [_apart(data.groups, *fold) for fold in folds]
    if isinstance(cv, WalkForward) and (cv.times is None or data.is_dated):
        return list(cv.folds(timeline_or_order(data)))
    if isinstance(cv, str) or not (hasattr(cv, "split") or hasattr(cv, "__iter__")):
        raise ValueError(f"{name} must be a number of folds, a splitter or splits, not {cv!r}.")
    if not hasattr(cv, "split"):
        return _of_kept_rows(cv, data, name)
    if isinstance(cv, PredefinedSplit | WalkForward):  # these hold something for each given row
        return _of_kept_rows(cv.split(np.zeros((data.given, 1))), data, name)
    X = data.rows.X if data.labels is None else pd.DataFrame(data.rows.X, data.index, copy=False)
    y = data.rows.y[:, 0] if data.targets is None else data.rows.y
    return _checked(list(cv.split(X, y, data.groups)), name)


def _shuffled(count: int, data: Data, name: str) -> list[Fold]:
    units = len(data) if data.groups is None else len(np.unique(data.groups))
    if count > units:
        unit = "sample(s)" if data.groups is None else "group(s)"
        raise ValueError(f"{name} asks for {count} folds of only {units} {unit}. Use fewer folds.")
    splitter = (KFold if data.groups is None else GroupKFold)(
        count, shuffle=True, random_state=_SEED
    )
    return list(splitter.split(data.rows.y, groups=data.groups))


def _forward(count: int, timeline: Timeline, name: str, gap: int) -> list[Fold]:
    size = len(timeline) // (count + 1)
    first = len(timeline) - count * size - gap
    if not size or first < 1:
        raise ValueError(
            f"{name} asks for {count} forward folds with gap={gap}, but {len(timeline)} distinct "
            "times leave nothing to train on. Use fewer folds, a smaller gap or a longer window."
        )
    return list(WalkForward(first, gap=gap, step=size).folds(timeline))


def _apart(groups: np.ndarray, train: Selection, test: Selection) -> Fold:
    positions = np.arange(len(groups))[train]
    positions = positions[~np.isin(groups[train], groups[test])]
    if not len(positions):
        raise ValueError(
            "The rows are dated, so folds go forward in time, and every earlier row shares a "
            "group with the test rows. Leave out groups, or pass a splitter such as GroupKFold."
        )
    return positions, test


def _of_kept_rows(splits: Any, data: Data, name: str) -> list[Fold]:
    """Renumber splits of the given rows, where some had zero weight."""
    position = np.full(data.given, -1)
    position[slice(None) if data.kept is None else data.kept] = np.arange(len(data))
    try:
        pairs = [(position[train], position[test]) for train, test in splits]
    except (IndexError, TypeError, ValueError):
        raise ValueError(
            f"{name} must hold (train, test) pairs of positions below {data.given}."
        ) from None
    folds: list[Fold] = [(train[train >= 0], test[test >= 0]) for train, test in pairs]
    return _checked([fold for fold in folds if np.size(fold[1])], name)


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
