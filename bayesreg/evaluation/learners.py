"""Fitting one fold and predicting its test rows, with one of this package's models."""

from abc import ABC, abstractmethod
from copy import copy
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from bayesreg.estimators.base import LinearModel
from bayesreg.estimators.point import PointModel
from bayesreg.estimators.posterior_model import PosteriorModel
from bayesreg.evaluation.inner import InnerLoop
from bayesreg.evaluation.sample import Sample
from bayesreg.inputs.folds import Fold
from bayesreg.inputs.settings import read_seed
from bayesreg.numerics.problem import Array
from bayesreg.numerics.rows import Rows
from bayesreg.numerics.tuning import path_losses, pooled_curve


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
    standardized: bool | None = None
    path: tuple[Array, float] | None = None


class Learner(ABC):
    """A way to fit and test any fold of a sample. It is sent whole to parallel workers."""

    sample: Sample

    @abstractmethod
    def __call__(self, fold: Fold) -> Outcome: ...

    def hindsight_mse(self, folds: list[Fold], outcomes: list[Outcome]) -> Array | None:
        """Each target's error at the one penalty that does best on the test rows themselves."""
        return None


def describe(model: LinearModel, test: Rows, prob: float) -> Outcome:
    """What a fitted model says about test rows, and about itself."""
    outcome = Outcome(
        model._mean(test.X).reshape(len(test), -1),
        coef=model.coef_.reshape(-1, len(model.features_)),
        features=model.features_,
        standardized=model._design.scaling.standardized,
    )
    if isinstance(model, PointModel):
        return outcome._replace(lams=np.atleast_1d(model.lam_))
    assert isinstance(model, PosteriorModel)
    return outcome._replace(
        log_densities=model._log_densities(test),
        intervals=model._intervals(test, prob),
        lams=model._median_lams(),
    )


class OwnLearner(Learner):
    """Fits on validated rows, which are neither copied nor checked again."""

    def __init__(self, estimator: LinearModel, sample: Sample, inner: InnerLoop, prob: float):
        self.sample, self.inner, self.prob = sample, inner, prob
        self.candidates: Array | None = None
        if isinstance(estimator, PointModel) and estimator._is_tuned():
            inner.setting(estimator.cv)
            # A default grid sees every row here, so it serves only the score that is meant to leak.
            options, rows = estimator._options(sample.data.schema), sample.data.rows
            self.candidates = estimator._candidates(
                lambda: options.design(rows.summarise(options.fit_intercept))
            )
        self.prototype: Any = clone(estimator)
        if isinstance(self.prototype, PosteriorModel):
            self.prototype.random_state = read_seed(self.prototype.random_state)

    def __call__(self, fold: Fold) -> Outcome:
        model, train = copy(self.prototype), self.sample.part(fold[0])
        test = self.sample.data.rows[fold[1]]
        if self.candidates is None:
            model._fit(train)
            return describe(model, test, self.prob)
        model._fit(train, self.inner.folds(model.cv, train))
        summary = test.summarise(model._design.totals.centred)
        losses = path_losses(model._solve_once, model._design, self.candidates, summary)
        return describe(model, test, self.prob)._replace(path=(losses, summary.totals.weight))

    def hindsight_mse(self, folds: list[Fold], outcomes: list[Outcome]) -> Array | None:
        if self.candidates is None:
            return None
        model, data = self.prototype, self.sample.data
        curve = pooled_curve(self.candidates, (one.path for one in outcomes if one.path))
        evaluate = model._fold_validator(data, model._options(data.schema), folds)
        return model._widened(evaluate, curve).lowest()
