"""Forecasting where y is not known yet, or where some targets have not started."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace

import numpy as np

from bayesreg.evaluation.learners import Learner, Outcome
from bayesreg.evaluation.sample import Sample
from bayesreg.inputs import Data, Fold, Targets
from bayesreg.linalg import WindowRows
from bayesreg.runtime import Indices, Selection, listed

_BY_ROW = ("mean", "log_densities", "forecasts")
_SHARED = ("features", "columns_note", "is_discrete")


def require_no_holes(data: Data) -> None:
    """y may be missing before its first value and after its last, in each unit of a panel.

    A target may start late only beside others, since rows with no y at all are then of no use.
    """
    is_empty = np.isnan(data.rows.y).all(axis=1)
    dates, units = data.date_numbers, data.panel_units
    codes = np.zeros(len(data), np.intp) if units is None else units.codes.astype(np.intp)
    for name, is_missing in zip(data.targets.names, np.isnan(data.rows.y).T, strict=True):
        first, last = np.full((2, codes.max() + 1), [[len(data)], [-1]])
        np.minimum.at(first, codes[~is_missing], dates[~is_missing])
        np.maximum.at(last, codes[~is_missing], dates[~is_missing])
        holes = is_missing & ((first[codes] < dates) | is_empty) & (dates < last[codes])
        if holes.any() or is_missing.all():
            where = listed(data.index[holes | is_missing.all()])
            raise ValueError(
                f"y has missing values (NaN) in {name!r} ({is_missing.sum()}), such as at {where}. "
                "Drop those rows. y may be missing only after its last value, or before one of "
                "several targets starts."
            )


class KnownRowsLearner(Learner):
    """Trains each target on the rows where it is known, once it has ``min_train`` dates of them."""

    def __init__(self, sample: Sample, make: Callable[[Sample], Learner], min_train: int) -> None:
        self.sample, self.min_train = sample, min_train
        patterns, which = np.unique(~np.isnan(sample.data.rows.y.T), axis=0, return_inverse=True)
        targets = [np.flatnonzero(which == at) for at in range(len(patterns))]
        self.parts = [
            (own, known, make(_of_targets(sample, own)))
            for own, known in zip(targets, patterns, strict=True)
        ]
        self.width, self.selects = self.parts[0][2].width, self.parts[0][2].selects

    def for_block(self) -> Learner:
        learner = copy(self)
        learner.parts = [(own, known, part.for_block()) for own, known, part in self.parts]
        return learner

    def __call__(self, fold: Fold) -> Outcome:
        ranks, count = self.sample.data.date_numbers, len(self.sample.data.targets)
        merged = Outcome(np.full((len(ranks[fold[1]]), count), np.nan))
        for targets, known, learner in self.parts:
            train = np.arange(len(known))[fold[0]][known[fold[0]]]
            if not len(train) or ranks[fold[0]][-1] - ranks[known.argmax()] + 1 < self.min_train:
                continue
            outcome = learner((_as_run(train), fold[1]))
            merged = merged._replace(**{name: getattr(outcome, name) for name in _SHARED})
            for name in (*_BY_ROW, "lams", "coef"):
                if (values := getattr(outcome, name)) is None:
                    continue
                axis = int(name in _BY_ROW)
                if (whole := getattr(merged, name)) is None:
                    whole = np.full(
                        (*values.shape[:axis], count, *values.shape[axis + 1 :]), np.nan
                    )
                whole[(slice(None),) * axis + (targets,)] = values
                merged = merged._replace(**{name: whole})
        return merged


def _as_run(rows: Indices) -> Selection:
    """A slice where it can be, since those have cached summaries."""
    return slice(int(rows[0]), int(rows[-1]) + 1) if rows[-1] - rows[0] < len(rows) else rows


def _of_targets(sample: Sample, targets: Indices) -> Sample:
    data, names = sample.data, sample.data.targets.names[targets]
    if len(targets) == len(data.targets):
        return sample
    rows = WindowRows.of(data.rows.but(y=data.rows.y[:, targets]))
    own = Targets(names) if len(names) > 1 else Targets(name=names[0])
    return replace(sample, data=replace(data, rows=rows, targets=own))
