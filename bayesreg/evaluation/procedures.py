"""Nested cross-validation and walk-forward tests: two ways to make folds for one engine."""

from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import TimeSeriesSplit

from bayesreg.estimators.base import Estimator
from bayesreg.evaluation.engine import run
from bayesreg.evaluation.foreign import ForeignLearner, read_foreign
from bayesreg.evaluation.inner import DEFAULT_INNER, InnerLoop
from bayesreg.evaluation.learners import Learner, OwnLearner
from bayesreg.evaluation.pending import KnownRowsLearner, require_no_holes
from bayesreg.evaluation.pooling import pool
from bayesreg.evaluation.result import Evaluation
from bayesreg.evaluation.sample import Sample
from bayesreg.inputs import (
    Data,
    Fold,
    WalkForward,
    is_dask,
    is_forward,
    make_folds,
    one_of,
    parse_times,
    probability,
    require_order_in_time,
    shares_groups,
    whole,
)
from bayesreg.runtime import Array

_WINDOWS_IN_A_BLOCK = 8


def nested_cv(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    outer: Any = 5,
    inner: Any = DEFAULT_INNER,
    groups: Any = None,
    times: Any = None,
    gap: int = 0,
    sample_weight: Any = None,
    offset: Any = None,
    prob: float = 0.95,
    n_jobs: int | None = None,
) -> Evaluation:
    """Score a model on rows that neither its fit nor its tuning has seen.

    Parameters
    ----------
    estimator : regressor or classifier
        One of this package's, or any scikit-learn model, pipeline or search. A classifier must
        have two classes and ``predict_proba``. It is not changed.
    X, y : table, and vector or table
        With a formula, y comes from the table.
    outer : int, splitter or iterable of splits, default 5
        The folds that score. A number gives shuffled folds from a fixed seed, or forward-only
        ones on dated rows. A splitter is used as given.
    inner : int, splitter or None, default 5
        The folds that tune a `Ridge` or `Lasso` without a ``cv`` of its own. None is the
        estimator's default, which for ridge on independent rows is closed-form leave-one-out.
    groups : vector or the name of a column, optional
        Numbered folds keep each group on one side, in both loops.
    times : vector or the name of a column, optional
        Dates or numbers, by default the dates in the index.
    gap : int, default 0
        Distinct times left out between training and test rows, in both loops.
    sample_weight : vector, optional
        Precisions, for fitting and for scoring. A zero deletes the row.
    offset : vector or the name of a column, optional
        As for ``fit``.
    prob : float, default 0.95
        The probability of a Bayesian model's predictive intervals.
    n_jobs : int, optional
        Workers for the outer folds, through joblib.

    Returns
    -------
    Evaluation
    """
    gap, forward = whole("gap", gap, 0), isinstance(outer, WalkForward | TimeSeriesSplit)
    times = _given_times(times, outer, inner, getattr(estimator, "cv", None))
    X, data = _read(estimator, X, y, sample_weight, times=times, groups=groups, offset=offset)
    if gap and not (data.is_dated or forward):
        raise ValueError(
            f"gap={gap} counts times, but the rows are not dated. Pass times, which may be "
            "np.arange(len(X)) for rows in time order, or put dates in the index."
        )
    if isinstance(outer, WalkForward):
        require_order_in_time(data)
    sample = Sample.of(data, order_is_time=forward)
    if isinstance(outer, WalkForward) and outer.times is times:
        outer = outer.without_times(gap)
    by_time = isinstance(outer, WalkForward) and outer.times is None
    if by_time or (data.is_dated and isinstance(outer, Integral | None)):
        sample = sample.in_time_order()
    folds = make_folds(outer, sample.data, "outer", gap)
    gap = max(gap, outer.gap) if forward else gap
    learner = _learner(estimator, X, sample, InnerLoop(inner, gap), prob)
    return pool(
        learner,
        folds,
        run(learner, folds, n_jobs, "Cross-validating"),
        fold_labels=pd.RangeIndex(len(folds), name="fold"),
        gap=gap,
        forward=sample.data.timeline is not None and is_forward(folds, sample.data.timeline),
        prob=prob,
        method=f"Cross-validation of {type(estimator).__name__} in {len(folds):,} folds",
        cautions=_cautions(folds, sample.data),
    )


def walk_forward(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    min_train: Any,
    times: Any = None,
    units: Any = None,
    window: int | None = None,
    gap: int = 0,
    step: int = 1,
    baseline: Any = "mean",
    score_weight: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    prob: float = 0.95,
    n_jobs: int | None = None,
) -> Evaluation:
    """Refit on the past and predict what follows, step by step.

    Tuning inside a window goes forward too, with the same gap. All sizes count distinct times, so
    the rows may be unsorted and may share dates. The last rows are forecast even where y is still
    NaN, and each target may start at its own date.

    Parameters
    ----------
    estimator, X, y, sample_weight, offset, prob, n_jobs
        As for `nested_cv`.
    min_train : int or date
        The number of times that the first fit sees, or the last of them. A shorter ``window``
        trains on the latest of those.
    times : vector or the name of a column, optional
        Dates or numbers. By default the dates in the index, or else the order of the rows.
    units : vector or the name of a column, optional
        A panel's units, by default the index's other level. Named columns are not used as
        predictors.
    window : int, optional
        The size of a rolling window. By default the window expands.
    gap : int, default 0
        Times left out between training and test: ``h - 1`` for overlapping ``h``-period returns.
    step : int, default 1
        Times tested after each fit.
    baseline : "mean", "zero" or vector, default "mean"
        The forecast that R^2 is measured against. The mean is of all earlier rows, whatever the
        window.
    score_weight : vector, optional
        Weights for R^2 and the mean squared error alone, in place of ``sample_weight``.

    Returns
    -------
    Evaluation
        ``lams`` and ``coefs`` are labelled by each fit's first test time.
    """
    times = _given_times(times, getattr(estimator, "cv", None))
    X, data = _read(
        estimator, X, y, sample_weight, times=times, units=units, offset=offset, gaps_in_y=True
    )
    require_order_in_time(data)
    sample = Sample.of(data, order_is_time=True).in_time_order()
    min_train = _count_of_times(min_train, sample)
    folds = make_folds(WalkForward(min_train, window=window, gap=gap, step=step), sample.data)
    make = partial(_learner, estimator, X, inner=InnerLoop(None, gap), prob=prob)
    if has_gaps := np.isnan(sample.data.rows.y).any():
        require_no_holes(sample.data)
    learner = KnownRowsLearner(sample, make, min_train) if has_gaps else make(sample)
    baseline, weights = _baseline(baseline, sample, folds), _score_weights(score_weight, sample)
    starts = [test.start for _, test in folds if isinstance(test, slice)]
    order = "" if data.is_dated else ", in the order of the rows"
    labels = sample.data.index if sample.times is None else sample.times
    return pool(
        learner,
        folds,
        run(learner, folds, n_jobs, "Walking forward", _WINDOWS_IN_A_BLOCK),
        fold_labels=labels[starts].to_flat_index().rename("time"),
        gap=gap,
        forward=True,
        prob=prob,
        method=f"Walk-forward of {type(estimator).__name__} in {len(folds):,} steps{order}",
        baseline=baseline,
        weights=weights,
    )


def _count_of_times(min_train: Any, sample: Sample) -> Any:
    """A date stands for the times up to and including it."""
    if isinstance(min_train, Real):
        return min_train
    times = pd.Index([]) if sample.times is None else parse_times(sample.times.unique())
    if times.inferred_type in ("date", "datetime"):
        times = pd.to_datetime(times)
    if not isinstance(times, pd.DatetimeIndex | pd.PeriodIndex):
        raise ValueError(f"min_train is {min_train!r}, but the rows have no dates. Give a number.")
    if not (count := times.slice_locs(end=str(min_train))[1]):
        raise ValueError(f"min_train is {min_train!r}, which is before the first date, {times[0]}.")
    return int(count)


def _baseline(baseline: Any, sample: Sample, folds: list[Fold]) -> Array:
    if not isinstance(baseline, str):
        return np.broadcast_to(sample.aligned(baseline, "baseline"), sample.data.rows.y.shape)
    is_mean = one_of("baseline", baseline, "mean", "zero") == "mean"
    return sample.earlier_means(folds) if is_mean else np.zeros(sample.data.rows.y.shape)


def _score_weights(weights: Any, sample: Sample) -> Array | None:
    if weights is None:
        return None
    weights = sample.aligned(weights, "score_weight")
    are_usable = np.isfinite(weights).all() and weights.min() >= 0 < weights.max()
    if weights.shape[1] > 1 or not are_usable:
        raise ValueError("score_weight must be one finite, non-negative number for each row.")
    return weights[:, 0]


def _given_times(times: Any, *splitters: Any) -> Any:
    """``times``, or else those that a splitter holds."""
    held = (cv.times for cv in splitters if isinstance(cv, WalkForward))
    return next((given for given in (times, *held) if given is not None), None)


def _cautions(folds: list[Fold], data: Data) -> tuple[str, ...]:
    """A splitter is used as given, but the result says what it lets through."""
    cautions = []
    if data.timeline is not None and not is_forward(folds, data.timeline):
        cautions.append("These folds train on the future of dated rows, which flatters a forecast.")
    if data.groups is not None and shares_groups(folds, data.groups):
        cautions.append("These folds put a group on both sides, so they do not test new groups.")
    return tuple(cautions)


def _is_own(estimator: Any) -> bool:
    """A user's subclass may override ``fit``, so it is refitted like any other regressor."""
    return isinstance(estimator, Estimator) and type(estimator).__module__.startswith("bayesreg.")


def _read(estimator: Any, X: Any, y: Any, weights: Any, **vectors: Any) -> tuple[Any, Data]:
    for name, values in {"X": X, "y": y, "sample_weight": weights}.items():
        if is_dask(values):
            raise ValueError(
                f"{name} is a Dask collection, but evaluation needs all the rows in memory. Call "
                f"{name}.compute() first. To spread the folds over a cluster, use n_jobs under "
                "joblib.parallel_config('dask')."
            )
    if _is_own(estimator):
        return X, estimator.read(X, y, weights, **vectors)
    if vectors["offset"] is not None:
        raise ValueError(
            f"offset is for bayesreg's own models, and not a {type(estimator).__name__}."
        )
    return read_foreign(estimator, X, y, weights, **vectors)


def _learner(estimator: Any, X: Any, sample: Sample, inner: InnerLoop, prob: float) -> Learner:
    if _is_own(estimator):
        return OwnLearner(estimator, sample, inner, probability(prob))
    return ForeignLearner(estimator, X, sample, inner, probability(prob))
