"""What every estimator shares: keywords become a ``Model``, and a ``Fit`` gives the results."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.metrics import r2_score
from sklearn.utils import ClassifierTags, Tags, estimator_html_repr
from sklearn.utils.metaestimators import available_if

from bayesreg.estimators.report import coefficient_frame, leading, to_html
from bayesreg.inference import Fit
from bayesreg.inputs import (
    FROM_FORMULA,
    Data,
    finite,
    is_dask,
    is_for_standardized,
    one_of,
    positive,
    read_by_column,
    read_data,
    read_new,
    read_prior_groups,
    warn_if_two_valued,
)
from bayesreg.model import FAMILIES, Model, Prior, Sampling, make_terms, read_family
from bayesreg.runtime import Array, warn
from bayesreg.storage.codec import encode
from bayesreg.storage.files import Saved, write_file


@dataclass(eq=False, repr=False, kw_only=True)
class Estimator[F: Fit](RegressorMixin, BaseEstimator, ABC):
    """A ``family`` around the linear predictor ``intercept_ + X @ coef_``."""

    _prior: ClassVar[type[Prior]]

    family: Any = "normal"
    formula: str | None = None
    missing: str = "raise"
    clip: float | None = None
    sigma: float | None = None
    standardize: bool | str = "auto"
    fit_intercept: bool = True
    penalty_factor: Any = None
    prior_mean: Any = None

    fit_: F = field(init=False)
    coef_: Array = field(init=False)

    def read(self, X: Any, y: Any, sample_weight: Any = None, **vectors: Any) -> Data:
        """Validate training data."""
        name, family = type(self).__name__, read_family(self.family)
        if is_dask(X) and not family.is_normal:
            raise ValueError(
                f"family={family.name!r} needs all the rows in memory, and X is a Dask collection. "
                "Call X.compute() first."
            )
        options: dict[str, Any] = {
            "formula": self.formula,
            "missing": self.missing,
            "has_classes": family.is_binary,
        }
        data = read_data(X, y, sample_weight, owner=name, **options, **vectors)
        if not family.is_normal:
            data.targets.require_one(f"family={family.name!r}")
            family.check(data.rows.y)
        if not self._prior.is_normal:
            remedy = "Wrap it in sklearn's MultiOutputRegressor, or use Ridge or BayesianRidge."
            data.targets.require_one(name, remedy)
        if not (self._prior.is_normal and family.is_normal) and getattr(y, "ndim", 1) == 2:
            message = "A column-vector y was passed when a 1d array was expected."  # scikit-learn's
            warn(f"{message} It is read as 1-D.", DataConversionWarning)
        if data.rows.in_memory and not family.is_discrete:
            warn_if_two_valued(data.rows.y, data.targets, family.name)
        return data

    @abstractmethod
    def to_model(self, data: Data) -> Model:
        """What the keywords mean for the columns of ``data``. It reads none of their rows."""

    def _model(self, data: Data, prior: Prior, method: Any, given: Any) -> Model:
        """``given`` is the penalty or scale that the user gave, or None where it is learned."""
        standardized = one_of("standardize", self.standardize, "auto", True, False)
        if standardized == "auto":
            standardized = given is None or is_for_standardized(given)
        schema = data.schema
        groups = read_prior_groups(getattr(self, "prior_groups", None), data.schema)
        fit_intercept = bool(one_of("fit_intercept", self.fit_intercept, True, False))
        fit_intercept &= schema.formula is None or schema.formula.has_intercept
        if groups and given is not None:
            raise ValueError(
                "prior_groups learns a scale for each group, so it cannot go with a given penalty "
                "or prior scale. Leave that out, or use penalty_factor."
            )
        terms = make_terms(schema, bool(standardized), fit_intercept, groups)
        has_terms = len(terms) > 1 or terms[0].is_factor
        return Model(
            terms=terms,
            prior=prior,
            family=read_family(self.family),
            sigma=self._sigma(),
            has_offset=data.rows.offset is not None,
            fit_intercept=fit_intercept,
            penalty_factor=read_by_column(self.penalty_factor, schema),
            prior_mean=read_by_column(self.prior_mean, schema, "prior_mean", 0.0, finite),
            method=method,
            numeric=schema.numeric,
            standardized=bool(standardized),
            imputes=schema.imputes,
            clip=self._given("clip"),
            is_hierarchical=has_terms and given is None and isinstance(method, Sampling),
        )

    def _sigma(self) -> float | None:
        """A family that has none behaves as if it were 1."""
        if not (family := read_family(self.family)).is_discrete:
            return self._given("sigma")
        if self.sigma is not None:
            raise ValueError(f"family={family.name!r} has no sigma. Leave sigma out.")
        return 1.0

    def _given(self, keyword: str) -> float | None:
        """A positive number, unless the keyword is None or is not one of this class's."""
        value = getattr(self, keyword, None)
        return None if value is None else positive(keyword, value)

    def adopt(self, fit: F) -> Self:
        """Become fitted in one step, so that an interrupted fit changes nothing."""
        kept = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        self.__dict__ = kept | self._attributes(fit)
        return self

    def _attributes(self, fit: F) -> dict[str, Any]:
        schema, targets = fit.data.schema, fit.data.targets
        attributes = {
            "fit_": fit,
            "coef_": targets.squeezed(fit.reported[0], 0),
            "intercept_": targets.squeezed(fit.reported[1], 0),
            "scale_": fit.design.scaling.scale.copy(),
            "targets_": targets.labels,
            "n_features_in_": schema.width if schema.formula is None else len(schema.inputs),
        }
        if schema.has_text_names:
            attributes["feature_names_in_"] = schema.inputs.to_numpy(dtype=object)
        if targets.classes is not None:
            attributes["classes_"] = targets.classes.copy()
        if prior := fit.model.family.shape_prior:
            attributes[f"{prior.name}_"] = cast(Any, fit).shape
        return attributes

    @property
    def features_(self) -> pd.Index:
        """The label of each coefficient. A factor has one for each level."""
        return fit_of(self).data.schema.features

    @property
    def feature_importances_(self) -> Array:
        """For each column of X, the standard deviation of its part in the fitted values.

        A factor counts once. With a formula, the columns are ``feature_names_in_``, and each counts
        all the terms that use it.
        """
        return fit_of(self).importances()

    def __sklearn_is_fitted__(self) -> bool:
        return "fit_" in vars(self)

    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """Predict the mean of y, or for ``"bernoulli"`` the likelier class.

        Parameters
        ----------
        X : table
            Labelled columns are matched by label.
        offset : vector, number or the name of a column, optional
            It is needed if ``fit`` had one, unless that named a column.

        Returns
        -------
        ndarray
            A value for each row, and a column for each target of a 2-D y.
        """
        means, classes = self._means(X, offset), fit_of(self).data.targets.classes
        return means if classes is None else classes[(means > 0.5).astype(int)]

    def _classifies(self) -> bool:
        family = FAMILIES.get(self.family) if isinstance(self.family, str) else self.family
        return getattr(family, "is_binary", False)

    @available_if(_classifies)
    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """For ``"bernoulli"``, rows x 2: the probability of each of ``classes_``.

        A Bayesian model averages it over the posterior.
        """
        means = self._means(X, offset)
        return np.column_stack([1 - means, means])

    @available_if(_classifies)
    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """For ``"bernoulli"``, the log odds of the second class."""
        return self._by_row(lambda fit, new: fit.log_odds(new.rows), X, offset=offset)[0]

    def _means(self, X: Any, offset: Any) -> Any:
        return self._by_row(lambda fit, new: fit.mean(new.rows), X, offset=offset)[0]

    def _by_row(
        self,
        describe: Callable[[F, Data], Array],
        X: Any,
        y: Any = None,
        weights: Any = None,
        offset: Any = None,
    ) -> tuple[Any, pd.Index | None]:
        """What ``describe`` gives for new rows, lazily for Dask, and the labels of those rows."""
        fit, name = fit_of(self), type(self).__name__
        if not is_dask(X):
            new = read_for(fit, X, y, weights, name, offset)
            return fit.data.targets.squeezed(describe(fit, new), 1), new.labels
        from bayesreg.inputs.dask_chunks import map_chunks

        chunks = map_chunks(_on_chunk(describe, fit, name, offset), X, y, weights)
        return fit.data.targets.squeezed(chunks, 1), None

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> float:
        """scikit-learn's R^2 of the predictions, or for ``"bernoulli"`` their accuracy.

        With a formula, y comes from the table.
        """
        fit, name, y = fit_of(self), type(self).__name__, FROM_FORMULA if y is None else y

        def paired(fit: Fit, new: Data) -> tuple[Array, Array, Array]:
            return new.rows.y, fit.mean(new.rows), new.rows.precisions

        if is_dask(X):
            from bayesreg.inputs.dask_chunks import join_chunks

            found: Any = join_chunks(_on_chunk(paired, fit, name, offset), X, y, sample_weight)
        else:
            found = paired(fit, read_for(fit, X, y, sample_weight, name, offset))
        observed, predicted, weights = found
        if fit.model.family.is_binary:
            return float(np.average((observed == (predicted > 0.5))[:, 0], weights=weights))
        return float(r2_score(observed, predicted, sample_weight=weights))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to one netCDF file, which ``bayesreg.load`` and ArviZ open.

        The file holds the training data, or for a point estimate a summary that can reveal them.
        An existing file is replaced only once the new one is whole.
        """
        fit = fit_of(self)
        ours: Any = next(
            kind for kind in type(self).__mro__ if kind.__module__.startswith("bayesreg.")
        )
        keywords = {name: getattr(self, name) for name in ours().get_params()}
        if hasattr(keywords.get("random_state"), "bytes"):
            keywords["random_state"] = fit.model.method.seed
        try:
            encode(keywords.get("cv"), [])
        except TypeError:  # the fit needs it no longer, and a refit will say what is missing
            keywords["cv"] = f"unsaved {keywords['cv']!r}"
        write_file(Saved(ours.__name__, keywords, fit), path)

    def _overview(self) -> pd.DataFrame:
        """The table that a notebook shows for the fitted model."""
        return coefficient_frame(self.fit_)

    def _repr_html_(self) -> str:
        table = (
            to_html(leading(self._overview(), self.fit_)) if self.__sklearn_is_fitted__() else ""
        )
        return estimator_html_repr(self) + table

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        shows_diagram = get_config()["display"] == "diagram"
        html = {"text/html": self._repr_html_()} if shows_diagram else {}
        return {"text/plain": repr(self), **html}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        is_normal = self.family == "normal" or getattr(self.family, "is_normal", False)
        tags.target_tags.multi_output = self._prior.is_normal and is_normal
        if self._classifies():
            tags.estimator_type, tags.regressor_tags = "classifier", None
            tags.classifier_tags = ClassifierTags(multi_class=False)
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing == "impute"
        return tags


def fit_of[F: Fit](estimator: Estimator[F], caller: str = "This") -> F:
    """The fit of one of this package's estimators. Anything else is refused."""
    if not isinstance(estimator, Estimator):
        raise TypeError(f"{caller} takes a fitted bayesreg model, not {type(estimator).__name__}.")
    if not estimator.__sklearn_is_fitted__():
        raise NotFittedError(f"This {type(estimator).__name__} is not fitted yet. Call fit first.")
    return estimator.fit_


def read_for(fit: Fit, X: Any, y: Any, weights: Any, name: str, offset: Any = None) -> Data:
    new = read_new(fit.data, X, y, weights, name, offset)
    if fit.model.has_offset and new.rows.offset is None:
        raise ValueError(
            f"{name} was fitted with an offset, so new rows need theirs. Pass offset, which may be "
            "0 for a rate at unit exposure."
        )
    if y is not None:
        fit.model.family.check(new.rows.y)
    return new


def _on_chunk(
    describe: Callable[[Any, Data], Any], fit: Fit, name: str, offset: Any
) -> Callable[..., Any]:
    """``describe`` as a function of X, y and weights, which travels without the training rows."""
    if offset is not None or not fit.model.family.is_normal:
        raise ValueError(
            "With Dask, family must be 'normal', with no offset. Call X.compute() first."
        )
    light = replace(fit, data=fit.data.without_rows())
    return lambda X, y, weights: describe(light, read_for(light, X, y, weights, name))
