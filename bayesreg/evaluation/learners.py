"""Fitting one fold and predicting its test rows, with one of this package's models."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from sklearn.base import clone

from bayesreg.estimators.base import Estimator
from bayesreg.estimators.point import PointEstimator
from bayesreg.evaluation.inner import InnerLoop
from bayesreg.evaluation.sample import Sample
from bayesreg.inference import (
    BayesianFit,
    Fit,
    Later,
    candidates,
    fit_model,
    fit_tuned,
    fold_validator,
    widened,
)
from bayesreg.inputs import Fold, timeline_or_order
from bayesreg.linalg import Rows, is_sparse
from bayesreg.model import Tuning
from bayesreg.runtime import Array
from bayesreg.solvers import path_losses, pooled_curve


class Outcome(NamedTuple):
    """What one fold gives. ``mean`` and ``log_densities`` are test rows x targets.

    ``path`` is the test loss at every candidate penalty, with the weight of the test rows.
    """

    mean: Array
    log_densities: Array | None = None
    forecasts: Array | None = None  # as from ``BayesianFit.forecasts``
    lams: Array | None = None
    coef: Array | None = None
    features: pd.Index | None = None
    columns_note: str = ""
    path: tuple[Array, float] | None = None
    is_discrete: bool = False  # whether the densities are probabilities


class Learner(ABC):
    """A way to fit and test any fold of a sample. It is sent whole to parallel workers."""

    sample: Sample
    width: int  # the columns that it fits
    selects: bool  # whether it tunes a lasso

    @abstractmethod
    def __call__(self, fold: Fold) -> Outcome: ...

    def for_block(self) -> "Learner":
        """One for successive windows, in which a sampler may start where it last stopped."""
        return self

    def hindsight_mse(self, folds: list[Fold], outcomes: list[Outcome]) -> Array | None:
        """Each target's error at the one penalty that does best on the test rows themselves."""
        return None


def describe(fit: Fit, test: Rows, prob: float) -> Outcome:
    """What a fit says about test rows, and about itself."""
    features, note = fit.data.schema.features, fit.model.columns_note
    outcome = Outcome(
        fit.mean(test), lams=fit.lams, coef=fit.reported[0], features=features, columns_note=note
    )
    if not (isinstance(fit, BayesianFit) or fit.model.family.is_discrete):
        return outcome
    is_pending = np.isnan(test.y)
    test = replace(test, y=np.where(is_pending, outcome.mean, test.y))
    densities = np.where(is_pending, np.nan, cast(Any, fit).log_densities(test))
    outcome = outcome._replace(log_densities=densities, is_discrete=fit.model.family.is_discrete)
    if not isinstance(fit, BayesianFit):
        return outcome
    forecasts = fit.forecasts(test, prob)
    forecasts[is_pending, 2:] = np.nan
    return outcome._replace(forecasts=forecasts)


def with_variances(fit: Fit, test: Rows, sample: Sample, fold: Fold, gap: int | None) -> Rows:
    """The test rows of a dated fold. With a ``gap``, each sees the errors known by its date."""
    if not isinstance(fit, BayesianFit) or fit.outlook is None:
        return test
    data, units, later = sample.data, sample.data.panel_units, None
    dates = data.date_numbers
    horizons = dates[fold[1]] - (last := int(dates[fold[0]].max()))
    varies = any(one.floor < 1 for one in fit.outlook.volatility)
    if gap is not None and varies and (known := np.maximum(horizons - gap - 1, 0)).any():
        between = timeline_or_order(data).rows(last + 1, last + 1 + int(known.max()))
        squares = fit.squared_errors(data.rows[between])
        later = Later(
            squares, dates[between] - last - 1, None if units is None else units[between], known
        )
    variances = fit.outlook.variances(
        horizons, None if units is None else units[fold[1]], fit.sigma, later
    )
    return test.but(variances=variances)


class OwnLearner(Learner):
    """Fits on validated rows, which are neither copied nor checked again."""

    def __init__(self, estimator: Estimator, sample: Sample, inner: InnerLoop, prob: float):
        self.sample, self.inner, self.prob = sample, inner, prob
        self.width = sample.data.schema.n_features
        self.resumes = False
        self.candidates: Array | None = None
        if is_tuned := isinstance(estimator, PointEstimator) and estimator.is_tuned:
            inner.setting(estimator.cv)
        self.model = model = replace(clone(estimator).to_model(sample.data), gap=inner.gap)
        self.selects = is_tuned and not model.prior.is_normal
        has_sparse_rows = sample.data.rows.in_memory and is_sparse(sample.data.rows.X)
        if is_tuned and not (model.reads_rows() or has_sparse_rows):
            # This grid is chosen with the test rows, so only naive_r2 uses it.
            is_known = ~np.isnan(sample.data.rows.y).any(axis=1)
            known = sample.data if is_known.all() else sample.data[np.flatnonzero(is_known)]
            summarise = partial(model.prepared(known)[0].rows.summarise, model.fit_intercept)
            self.candidates = candidates(model, lambda: model.design(summarise()))

    def for_block(self) -> Learner:
        learner = copy(self)
        learner.resumes = True
        return learner

    def __call__(self, fold: Fold) -> Outcome:
        model, train, test = self.model, self.sample.part(fold[0]), self.sample.data.rows[fold[1]]
        if not isinstance(model.method, Tuning):
            fit = fit_model(model, train)
            if self.resumes and isinstance(fit, BayesianFit) and fit.run:
                self.model = replace(model, recipes=fit.run.recipes, starts=fit.run.draws)
            return describe(fit, with_variances(fit, test, self.sample, fold, model.gap), self.prob)
        fit = fit_tuned(model, train, self.inner.folds(model.method.cv, train))
        if self.candidates is None or np.isnan(test.y).any():
            return describe(fit, test, self.prob)
        summary = fit.prepared(test).summarise(model.fit_intercept)
        losses = path_losses(model.penalty.solve_once, fit.design, self.candidates, summary)
        return describe(fit, test, self.prob)._replace(path=(losses, summary.totals.weight))

    def hindsight_mse(self, folds: list[Fold], outcomes: list[Outcome]) -> Array | None:
        if self.candidates is None:
            return None
        curve = pooled_curve(self.candidates, (one.path for one in outcomes if one.path))
        return widened(
            self.model, fold_validator(self.model, self.sample.data, folds), curve
        ).lowest()
