"""Fitting one fold and predicting its test rows, with one of this package's models."""

from abc import ABC, abstractmethod
from functools import partial
from typing import NamedTuple

import pandas as pd
from sklearn.base import clone

from bayesreg.estimators.base import Estimator
from bayesreg.estimators.point import PointEstimator
from bayesreg.evaluation.inner import InnerLoop
from bayesreg.evaluation.sample import Sample
from bayesreg.inference import (
    BayesianFit,
    Fit,
    candidates,
    fit_model,
    fit_tuned,
    fold_validator,
    widened,
)
from bayesreg.inputs import Fold
from bayesreg.linalg import Rows
from bayesreg.runtime import Array
from bayesreg.solvers import path_losses, pooled_curve


class Outcome(NamedTuple):
    """What one fold gives. ``mean`` and ``log_densities`` are test rows x targets.

    ``path`` is the test loss at every candidate penalty, with the weight of the test rows.
    """

    mean: Array
    log_densities: Array | None = None
    intervals: Array | None = None
    lams: Array | None = None
    coef: Array | None = None
    features: pd.Index | None = None
    columns_note: str = ""
    path: tuple[Array, float] | None = None


class Learner(ABC):
    """A way to fit and test any fold of a sample. It is sent whole to parallel workers."""

    sample: Sample
    width: int  # the columns that it fits
    selects: bool  # whether it tunes a lasso

    @abstractmethod
    def __call__(self, fold: Fold) -> Outcome: ...

    def hindsight_mse(self, folds: list[Fold], outcomes: list[Outcome]) -> Array | None:
        """Each target's error at the one penalty that does best on the test rows themselves."""
        return None


def describe(fit: Fit, test: Rows, prob: float) -> Outcome:
    """What a fit says about test rows, and about itself."""
    features, note = fit.data.schema.features, fit.model.columns_note
    outcome = Outcome(
        fit.mean(test), lams=fit.lams, coef=fit.reported[0], features=features, columns_note=note
    )
    if not isinstance(fit, BayesianFit):
        return outcome
    return outcome._replace(
        log_densities=fit.log_densities(test), intervals=fit.intervals(test, prob)
    )


class OwnLearner(Learner):
    """Fits on validated rows, which are neither copied nor checked again."""

    def __init__(self, estimator: Estimator, sample: Sample, inner: InnerLoop, prob: float):
        self.sample, self.inner, self.prob = sample, inner, prob
        self.width = sample.data.schema.n_features
        self.candidates: Array | None = None
        if is_tuned := isinstance(estimator, PointEstimator) and estimator.is_tuned:
            inner.setting(estimator.cv)
        self.model = model = clone(estimator).to_model(sample.data)
        self.selects = is_tuned and not model.prior.is_normal
        if is_tuned:
            # This grid is chosen with the test rows, so only naive_r2 uses it.
            summarise = partial(model.prepared(sample.data)[0].rows.summarise, model.fit_intercept)
            self.candidates = candidates(model, lambda: model.design(summarise()))

    def __call__(self, fold: Fold) -> Outcome:
        model, train, test = self.model, self.sample.part(fold[0]), self.sample.data.rows[fold[1]]
        if self.candidates is None:
            return describe(fit_model(model, train), test, self.prob)
        fit = fit_tuned(model, train, self.inner.folds(model.method.cv, train))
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
