"""What every model shares: reading data, holding coefficients, predicting and scoring."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from os import PathLike
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.metrics import r2_score
from sklearn.utils import Tags, estimator_html_repr

from bayesreg.estimators.report import SummaryFrame
from bayesreg.inputs.columns import Schema
from bayesreg.inputs.containers import PACKAGE, is_dask
from bayesreg.inputs.data import Data, read_data, read_new
from bayesreg.inputs.settings import one_of, read_penalty_factor
from bayesreg.numerics.design import Design, Options
from bayesreg.numerics.memory import blocks
from bayesreg.numerics.problem import Array
from bayesreg.numerics.rows import Rows

_FAR_OFFSET = 1e4  # in standard deviations


class LinearModel(RegressorMixin, BaseEstimator, ABC):
    """``y = intercept_ + X @ coef_ + noise``."""

    # The penalty is lam * sum(|beta| ** exponent).
    _exponent: ClassVar[int] = 2
    _takes_many_targets: ClassVar[bool] = False

    standardize: Any
    fit_intercept: Any
    penalty_factor: Any

    coef_: Array
    intercept_: Any
    scale_: Array
    targets_: pd.Index | None
    n_features_in_: int
    _schema: Schema
    _design: Design
    _levels: Array
    _is_far: bool
    _fitted_params: dict[str, Any]

    @abstractmethod
    def _fit(self, data: Data) -> None:
        """Fit to validated data. The model may keep a reference to them."""

    def _standardizes(self) -> bool:
        return bool(one_of("standardize", self.standardize, True, False))

    def _options(self, schema: Schema) -> Options:
        return Options(
            self._standardizes(),
            bool(one_of("fit_intercept", self.fit_intercept, True, False)),
            read_penalty_factor(self.penalty_factor, schema),
            1 / self._exponent,
        )

    def _read(self, X: Any, y: Any, sample_weight: Any, **vectors: Any) -> Data:
        name = type(self).__name__
        data = read_data(X, y, sample_weight, owner=name, **vectors)
        if self._takes_many_targets:
            return data
        if data.targets is not None:
            raise ValueError(
                f"{name} takes one target, but y has {len(data.targets)} columns. Wrap it in "
                "sklearn.multioutput.MultiOutputRegressor, or use Ridge or BayesianRidge."
            )
        if getattr(y, "ndim", 1) == 2:
            warnings.warn(  # scikit-learn's contract, in its words
                "A column-vector y was passed when a 1d array was expected. It is read as 1-D.",
                DataConversionWarning,
                skip_file_prefixes=PACKAGE,
            )
        return data

    def _adopt(self, data: Data, design: Design, coef: Array, levels: Array, **more: Any) -> None:
        """Become the fitted model in one step, so that an interrupted fit changes nothing.

        ``coef`` is targets x features, and ``levels`` the fit at the centre of X less y's centre.
        """
        totals, schema = design.totals, data.schema
        x_mean = totals.x_centre.mean
        intercept = totals.y_centre.mean + levels - coef @ x_mean
        far = totals.weight * x_mean**2 > _FAR_OFFSET**2 * totals.x_squares
        state = {
            "coef_": coef[0] if data.targets is None else coef,
            "intercept_": float(intercept[0]) if data.targets is None else intercept,
            "scale_": design.scaling.scale.copy(),
            "targets_": data.targets,
            "n_features_in_": schema.width,
            "_schema": schema,
            "_design": design,
            "_levels": levels,
            "_is_far": bool(np.any(far & (totals.x_squares > 0))),
            "_fitted_params": {name: _snapshot(getattr(self, name)) for name in self._keywords()},
            **more,
        }
        if schema.columns is not None and schema.columns.inferred_type == "string":
            state["feature_names_in_"] = schema.columns.to_numpy(dtype=object)
        kept = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        self.__dict__ = kept | state

    @classmethod
    def _keywords(cls) -> tuple[str, ...]:
        code = cls.__init__.__code__
        return code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]

    @property
    def features_(self) -> pd.Index:
        """The label of each coefficient. A categorical column has one for each level."""
        self._require_fitted()
        return self._schema.features

    def __sklearn_is_fitted__(self) -> bool:
        return "coef_" in vars(self)

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _read_new(self, X: Any, y: Any = None, sample_weight: Any = None) -> Data:
        self._require_fitted()
        return read_new(self._schema, self.targets_, X, y, sample_weight, type(self).__name__)

    def _mean(self, X: Array) -> Array:
        """Predictions for validated rows, shaped like y."""
        if not self._is_far:
            return X @ self.coef_.T + self.intercept_
        # Centre first, since the intercept and the offsets would cancel each other's digits.
        totals, slopes = self._design.totals, np.atleast_2d(self.coef_).T
        parts = [totals.x_centre.deviations(X[rows]) @ slopes for rows in blocks(*X.shape)]
        mean = np.concatenate(parts) + (self._levels + totals.y_centre.shift)
        return self._like_y(mean + totals.y_centre.origin)

    def _like_y(self, values: Array) -> Array:
        """Drop axis 1, of targets, where y was 1-D."""
        return values[:, 0] if self.targets_ is None else values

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
        if is_dask(X):
            return self._lazily(lambda model, new: model._mean(new.X), X)
        return self._mean(self._read_new(X).rows.X)

    def _lazily(
        self, describe: Callable[[Any, Rows], Array], X: Any, y: Any = None, weights: Any = None
    ) -> Any:
        """A Dask array of what ``describe`` gives for this model and each chunk of rows."""
        from bayesreg.inputs.chunking import map_chunks

        def on_chunk(model: LinearModel, *chunk: Any) -> Array:
            return describe(model, model._read_new(*chunk).rows)

        self._require_fitted()
        light = copy(self)  # a later fit must not change the result, and the rows need not travel
        light.__dict__.pop("_data", None)
        return map_chunks(on_chunk, light, X, y, weights)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """scikit-learn's R^2 of the predictions, with labelled rows matched by label."""

        def paired(model: LinearModel, new: Rows) -> Array:
            return np.column_stack([new.y, model._mean(new.X), new.precisions])

        if is_dask(X):
            table = self._lazily(paired, X, y, sample_weight).compute()
        else:
            table = paired(self, self._read_new(X, y, sample_weight).rows)
        return float(r2_score(*np.hsplit(table[:, :-1], 2), sample_weight=table[:, -1]))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to one netCDF file, which ``bayesreg.load`` and ArviZ open.

        The file holds the training data, or for a point estimate a summary that can reveal them.
        An existing file is replaced only once the new one is whole.
        """
        from bayesreg.estimators.storage import save

        self._require_fitted()
        save(self, path)

    def _overview(self) -> pd.DataFrame:
        """The table that a notebook shows for the fitted model."""
        columns = ["coef"] if self.targets_ is None else self.targets_
        frame = SummaryFrame(self.coef_.T, self.features_, columns)
        if self.targets_ is None:
            frame.attrs["notes"] = [f"intercept {self.intercept_:.4g}"]
        return frame

    def _html_repr(self) -> str:
        table = self._overview()._repr_html_() if self.__sklearn_is_fitted__() else None
        return estimator_html_repr(self) + (table or "")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._takes_many_targets
        tags.input_tags.sparse = True
        return tags


def _snapshot(setting: Any) -> Any:
    return setting.copy() if isinstance(setting, np.ndarray | list | dict | pd.Series) else setting
