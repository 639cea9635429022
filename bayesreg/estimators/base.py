"""What every estimator shares: keywords become a ``Model``, and a ``Fit`` gives the results."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any, ClassVar, Self

import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.metrics import r2_score
from sklearn.utils import Tags, estimator_html_repr

from bayesreg.estimators.report import coefficient_frame, to_html
from bayesreg.inference import Fit
from bayesreg.inputs import (
    FROM_FORMULA,
    Data,
    is_dask,
    is_for_standardized,
    one_of,
    positive,
    read_data,
    read_new,
    read_penalty_factor,
    read_prior_groups,
)
from bayesreg.model import Model, Normal, Prior, Sampling, make_terms
from bayesreg.runtime import Array, warn
from bayesreg.storage.codec import encode
from bayesreg.storage.files import Saved, write_file


@dataclass(eq=False, repr=False, kw_only=True)
class Estimator[F: Fit](RegressorMixin, BaseEstimator, ABC):
    """``y = intercept_ + X @ coef_ + noise``."""

    _prior: ClassVar[type[Prior]]

    formula: str | None = None
    missing: str = "raise"
    clip: float | None = None
    sigma: float | None = None
    standardize: bool | str = "auto"
    fit_intercept: bool = True
    penalty_factor: Any = None

    fit_: F = field(init=False)
    coef_: Array = field(init=False)

    def read(self, X: Any, y: Any, sample_weight: Any = None, **vectors: Any) -> Data:
        """Validate training data."""
        name = type(self).__name__
        data = read_data(
            X, y, sample_weight, formula=self.formula, missing=self.missing, owner=name, **vectors
        )
        if not self._prior.is_normal:
            remedy = "Wrap it in sklearn's MultiOutputRegressor, or use Ridge or BayesianRidge."
            data.targets.require_one(name, remedy)
            if getattr(y, "ndim", 1) == 2:  # scikit-learn's contract, in its words
                message = "A column-vector y was passed when a 1d array was expected."
                warn(f"{message} It is read as 1-D.", DataConversionWarning)
        return data

    @abstractmethod
    def to_model(self, data: Data) -> Model:
        """What the keywords mean for the columns of ``data``. It reads none of their rows."""

    def _model(self, data: Data, prior: Prior, method: Any, given: Any) -> Model:
        """``given`` is the penalty or scale that the user gave, or None where it is learned."""
        standardized = one_of("standardize", self.standardize, "auto", True, False)
        if standardized == "auto":
            standardized = given is None or is_for_standardized(given)
        schema, groups = (
            data.schema,
            read_prior_groups(getattr(self, "prior_groups", None), data.schema),
        )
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
            family=Normal(self._given("sigma")),
            fit_intercept=fit_intercept,
            penalty_factor=read_penalty_factor(self.penalty_factor, schema),
            method=method,
            numeric=schema.numeric,
            standardized=bool(standardized),
            imputes=schema.imputes,
            clip=self._given("clip"),
            is_hierarchical=has_terms and given is None and isinstance(method, Sampling),
        )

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

    def predict(self, X: Any) -> Any:
        """Predict y.

        Parameters
        ----------
        X : table
            Labelled columns are matched by label.

        Returns
        -------
        ndarray
            A value for each row, and a column for each target of a 2-D y.
        """
        return self._by_row(lambda fit, new: fit.mean(new.rows), X)[0]

    def _by_row(
        self, describe: Callable[[F, Data], Array], X: Any, y: Any = None, weights: Any = None
    ) -> tuple[Any, pd.Index | None]:
        """What ``describe`` gives for new rows, lazily for Dask, and the labels of those rows."""
        fit, name = fit_of(self), type(self).__name__
        if not is_dask(X):
            new = read_new(fit.data, X, y, weights, name)
            return fit.data.targets.squeezed(describe(fit, new), 1), new.labels
        from bayesreg.inputs.dask_chunks import map_chunks

        return fit.data.targets.squeezed(
            map_chunks(_on_chunk(describe, fit, name), X, y, weights), 1
        ), None

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """scikit-learn's R^2 of the predictions. With a formula, y comes from the table."""
        y = FROM_FORMULA if y is None else y
        paired = _on_chunk(
            lambda fit, new: (new.rows.y, fit.mean(new.rows), new.rows.precisions),
            fit_of(self),
            type(self).__name__,
        )
        if is_dask(X):
            from bayesreg.inputs.dask_chunks import join_chunks

            observed, predicted, weights = join_chunks(paired, X, y, sample_weight)
        else:
            observed, predicted, weights = paired(X, y, sample_weight)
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
        table = to_html(self._overview()) if self.__sklearn_is_fitted__() else ""
        return estimator_html_repr(self) + table

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        shows_diagram = get_config()["display"] == "diagram"
        return {"text/plain": repr(self)} | (
            {"text/html": self._repr_html_()} if shows_diagram else {}
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._prior.is_normal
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


def _on_chunk(describe: Callable[[Any, Data], Any], fit: Fit, name: str) -> Callable[..., Any]:
    """``describe`` as a function of X, y and weights, which travels without the training rows."""
    light = replace(fit, data=fit.data.without_rows())
    return lambda X, y, weights: describe(light, read_new(light.data, X, y, weights, name))
