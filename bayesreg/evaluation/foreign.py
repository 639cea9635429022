"""Any scikit-learn regressor, pipeline or search, refitted on the user's own container."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import indexable
from sklearn.utils.validation import has_fit_parameter

from bayesreg.estimators.base import Estimator
from bayesreg.estimators.bayesian import BayesianEstimator
from bayesreg.estimators.lasso import Lasso
from bayesreg.estimators.point import PointEstimator
from bayesreg.evaluation.inner import InnerLoop, is_structured
from bayesreg.evaluation.learners import Learner, Outcome, describe, with_variances
from bayesreg.evaluation.sample import Sample
from bayesreg.inputs import (
    Data,
    FixedFolds,
    Fold,
    is_xarray,
    read_labels,
    read_new,
    rows_first,
    unpack,
)
from bayesreg.linalg import EPS
from bayesreg.runtime import Indices


def read_foreign(estimator: Any, X: Any, y: Any, weights: Any, **vectors: Any) -> tuple[Any, Data]:
    """X in a form whose rows can be taken, and the rest aligned to it. X's values are not read."""
    is_model = all(hasattr(estimator, name) for name in ("fit", "predict", "get_params"))
    if (
        isinstance(estimator, type)
        or not is_model
        or (_is_classifier(estimator) and not hasattr(estimator, "predict_proba"))
    ):
        raise TypeError(
            "estimator must be an instance of a scikit-learn regressor, or of a classifier with "
            f"predict_proba, such as bayesreg.BayesianRidge(), not {estimator!r}."
        )
    if y is None:
        raise ValueError("Evaluation needs the y of each row, but y is None.")
    vectors["has_classes"] = _is_classifier(estimator)
    if is_xarray(X):
        X, y = rows_first(X, y)
        return unpack(X, "X").values, read_labels(X, y, weights, **vectors)
    if isinstance(frame := nw.from_native(X, pass_through=True), nw.LazyFrame):
        X = frame.collect().to_native()
    data = read_labels(X, y, weights, **vectors)
    if named := [name for role in ("times", "units") if isinstance(name := vectors.get(role), str)]:
        X = nw.from_native(X).drop(named).to_native()
    return indexable(X)[0], data


class ForeignLearner(Learner):
    """Plain refits. Models inside that tune themselves are given the inner folds."""

    def __init__(self, estimator: Any, X: Any, sample: Sample, inner: InnerLoop, prob: float):
        self.X, self.sample, self.inner, self.prob = X, sample, inner, prob
        self.width = int(np.prod(X.shape[1:] if hasattr(X, "shape") else np.shape(X[0])))
        # On independent rows a search's own folds cannot leak, so it is left as it is.
        steers_searches = is_structured(sample.data) or inner.is_chosen
        parts = _parts(estimator)
        self.tuners = [
            path
            for path, part in parts.items()
            if _is_tuned(part) or (steers_searches and _is_search(part))
        ]
        self.selects = any(isinstance(part, Lasso) and part.is_tuned for part in parts.values())
        for path in self.tuners:
            inner.setting(parts[path].cv)
        if inner.is_chosen and not self.tuners:
            raise ValueError(
                f"inner={inner.inner!r} has nothing to tune in this {type(estimator).__name__}. "
                "Leave inner out, and set any cv on the estimator itself."
            )
        self.prototype = clone(estimator)
        weighted = sample.data.rows.weights is not None
        self.weight_keywords = [_weight_keyword(estimator)] if weighted else []

    def __call__(self, fold: Fold) -> Outcome:
        train, test = self.sample.part(fold[0]), self.sample.data.rows[fold[1]]
        X_train, X_test = (_take(self.X, self.sample.positions[rows]) for rows in fold)
        model = self._prepared(train)
        y, classes = train.targets.squeezed(train.rows.y, 1), train.targets.classes
        y = y if classes is None else classes[y.astype(int)]
        weights: dict[str, Any] = {
            keyword: train.rows.precisions.copy() for keyword in self.weight_keywords
        }
        prefix, end = _end_of_pipeline(model)
        if isinstance(end, BayesianEstimator) and train.is_dated:
            weights |= {f"{prefix}times": train.date_numbers, f"{prefix}units": train.units}
        model.fit(X_train, y.copy(), **weights)
        predicted = model.predict(X_test) if classes is None else model.predict_proba(X_test)[:, 1]
        mean = np.asarray(predicted, dtype=float)
        if mean.size != test.y.size or not np.isfinite(mean).all():
            raise ValueError(
                f"{type(model).__name__}.predict must give a finite number for each row and "
                "target. Check it on these rows, and impute any missing values in its pipeline."
            )
        mean = mean.reshape(test.y.shape)
        last, X_last = _last_step(model, X_test)
        if last is None and classes is not None:
            chances = np.maximum(test.y * mean + (1 - test.y) * (1 - mean), EPS)
            return Outcome(mean, test.precisions[:, None] * np.log(chances), is_discrete=True)
        if last is None:
            return Outcome(mean)
        new = read_new(last.fit_.data, X_last, None, None, type(last).__name__).rows
        new = replace(new, y=test.y, weights=test.weights)
        if self.sample.data.is_dated:
            new = with_variances(last.fit_, new, self.sample, fold, None)
        return describe(last.fit_, new, self.prob)._replace(mean=mean)

    def _prepared(self, train: Data) -> Any:
        model = clone(self.prototype)
        parts = _parts(model)
        for tuner in (parts[path] for path in self.tuners):
            if is_structured(train) or _is_search(tuner):
                tuner.cv = FixedFolds(self.inner.folds(tuner.cv, train) or [], len(train))
            else:
                tuner.cv = deepcopy(self.inner.setting(tuner.cv))
        return model


def _take(X: Any, rows: Indices) -> Any:
    if isinstance(X, pd.DataFrame | pd.Series):
        return X.take(rows)
    if isinstance(
        frame := nw.from_native(X, pass_through=True, allow_series=True), nw.DataFrame | nw.Series
    ):
        return frame[rows].to_native()
    return X[rows] if hasattr(X, "shape") else [X[row] for row in rows]


def _is_tuned(estimator: Any) -> bool:
    return isinstance(estimator, PointEstimator) and estimator.is_tuned


def _is_classifier(estimator: Any) -> bool:
    return hasattr(estimator, "__sklearn_tags__") and is_classifier(estimator)


def _is_search(estimator: Any) -> bool:
    has_grid = hasattr(estimator, "param_grid") or hasattr(estimator, "param_distributions")
    return has_grid and hasattr(estimator, "cv")


def _parts(estimator: Any) -> dict[str, Any]:
    """The estimator and every setting inside it, at any depth."""
    return {"": estimator} | estimator.get_params(deep=True)


def _end_of_pipeline(estimator: Any) -> tuple[str, Any]:
    """The last step, and the prefix that takes a keyword of ``fit`` to it."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return "" if get_config()["enable_metadata_routing"] else prefix, estimator


def _weight_keyword(estimator: Any) -> str:
    prefix, last = _end_of_pipeline(estimator)
    if has_fit_parameter(last, "sample_weight") or hasattr(last, "estimators"):  # voters pass it on
        return f"{prefix}sample_weight"
    wrapped = getattr(last, "estimator", getattr(last, "regressor", None))
    if wrapped is not None:
        return prefix + _weight_keyword(wrapped)
    raise ValueError(
        f"{type(last).__name__}.fit takes no sample_weight. Leave the weights out, or use an "
        "estimator that takes them."
    )


def _last_step(model: Any, X: Any) -> tuple[Estimator | None, Any]:
    """The model of ours that makes the predictions, if one does, and X as it reaches that model."""
    last = getattr(model, "best_estimator_", model)
    if isinstance(last, Estimator):
        return last, X
    end = _end_of_pipeline(last)[1]
    if end is last or not isinstance(getattr(end, "best_estimator_", end), Estimator):
        return None, X
    return _last_step(last[-1], last[:-1].transform(X) if len(last) > 1 else X)
