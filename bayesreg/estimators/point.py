"""What ridge and lasso point estimates share: a given or tuned penalty, and paths."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayesreg.estimators.base import LinearModel
from bayesreg.inputs.data import Data
from bayesreg.inputs.folds import Fold, make_folds
from bayesreg.inputs.settings import non_negative, one_of, positive, require_agreement
from bayesreg.numerics.design import Design, Options
from bayesreg.numerics.memory import require_memory
from bayesreg.numerics.problem import Array
from bayesreg.numerics.scales import lam_at
from bayesreg.numerics.summary import Summary
from bayesreg.numerics.tuning import (
    Curve,
    extend,
    fold_curve,
    fold_summaries,
    path_coefficients,
    with_null_model,
)

if TYPE_CHECKING:
    import xarray as xr

_MOST_CACHED_CELLS = 3e7


class PointModel(LinearModel):
    """The minimiser of ``RSS + lam * penalty(beta)``."""

    _scale_name: ClassVar[str]
    _bridge: ClassVar[str]

    lam: Any
    sigma: Any
    cv: Any
    rule: Any

    lam_: Any
    _summary: Summary
    _curve: Curve | None

    @staticmethod
    @abstractmethod
    def _solve(design: Design, lams: Array, target: int) -> Array:
        """``theta`` for each penalty."""

    @staticmethod
    @abstractmethod
    def _solve_once(design: Design, lams: Array, target: int) -> Array:
        """The same, for a design that is not used again."""

    @staticmethod
    @abstractmethod
    def _grid(design: Design) -> Array:
        """Falling penalties over which the fit goes from nearly null to nearly unpenalised."""

    @staticmethod
    @abstractmethod
    def _penalised_df(design: Design, lams: Array, coef: Array) -> Array:
        """The degrees of freedom that the penalised columns use at each penalty."""

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, times: Any = None, groups: Any = None
    ) -> Self:
        """Fit at the given penalty, or tune it first.

        Parameters
        ----------
        X : table
        y : vector, or for ridge a table with a column for each target
        sample_weight : vector, optional
            Precisions. A zero deletes the row.
        times : vector, optional
            Dates or numbers, by default the dates in the index. Tuning then goes forward in time.
        groups : vector, optional
            Tuning keeps each group on one side of every split.
        """
        self._fit(self._read(X, y, sample_weight, times=times, groups=groups))
        return self

    def _fit(self, data: Data, folds: list[Fold] | None = None) -> None:
        """Any tuning is on ``folds``, if they are given, and not by ``cv``."""
        options, lams = self._options(data.schema), self._given_lams(data)
        rule = one_of("rule", self.rule, "min", "1se")
        summary = self._summarise(data, options, lams)
        design, curve = options.design(summary), None
        if lams is None:
            if folds is None:
                evaluate = self._validator(data, options, design)
            else:
                evaluate = self._fold_validator(data, options, folds)
            curve = self._widened(evaluate, evaluate(self._candidates(lambda: design)))
            if rule == "1se" and np.isnan(curve.se[0]).any():
                raise ValueError(
                    "rule='1se' needs a standard error, so cv needs at least 2 splits."
                )
            lams = curve.lams[curve.best(rule)]
        self._fit_at(data, summary, design, lams, curve)

    def _summarise(self, data: Data, options: Options, lams: Array | None) -> Summary:
        return data.rows.summarise(options.fit_intercept)

    def _fit_at(
        self,
        data: Data,
        summary: Summary,
        design: Design,
        lams: Array,
        curve: Curve | None = None,
        coef: Array | None = None,
    ) -> None:
        """Fit each target at its penalty. ``data`` gives only the labels."""
        if coef is None:
            solve = partial(path_coefficients, self._solve_once, design)
            coef = np.concatenate([solve(lams[[target]], target) for target in range(len(lams))])
        state = {"lam_": data.by_target(lams), "_summary": summary, "_curve": curve}
        self._adopt(data, design, coef, np.zeros(len(lams)), **state)

    def _is_tuned(self) -> bool:
        if self.lam is None:
            return self.sigma is None and getattr(self, self._scale_name) is None
        return np.ndim(self.lam) > 0 and not _is_by_target(self.lam)

    def _given_lams(self, data: Data) -> Array | None:
        """Each target's penalty, or None where it is to be tuned."""
        lam, sigma, scale = self.lam, self.sigma, getattr(self, self._scale_name)
        if (sigma is None) != (scale is None) and (lam is None or np.ndim(lam)):
            raise ValueError(
                f"sigma and {self._scale_name} set the penalty only together, as {self._bridge}. "
                "Give both, or lam, or neither to tune it."
            )
        if sigma is not None and scale is not None:
            sigma, scale = positive("sigma", sigma), positive(self._scale_name, scale)
            implied = lam_at(sigma, scale, self._exponent)
            for given in [] if lam is None else non_negative("lam", lam):
                require_agreement("lam", given, implied, self._bridge)
            lam = implied
        elif self._is_tuned():
            return None
        if not _is_by_target(lam):
            return non_negative("lam", lam).repeat(data.n_targets)
        if data.targets is None or set(lam.keys()) != set(data.targets):
            raise ValueError("lam is given by target, but its labels are not the columns of y.")
        return non_negative("lam", [lam[target] for target in data.targets])

    def _candidates(self, design: Callable[[], Design]) -> Array:
        """The falling penalties that tuning starts with."""
        if self.lam is None:
            return with_null_model(self._grid(design()))
        return np.unique(non_negative("lam", self.lam))[::-1]

    def _widened(self, evaluate: Callable[[Array], Curve], curve: Curve) -> Curve:
        """Only a grid that was made from the data is extended."""
        return extend(evaluate, curve) if self.lam is None else curve

    def _validator(self, data: Data, options: Options, design: Design) -> Callable[[Array], Curve]:
        """A function from penalties to their cross-validated errors."""
        return self._fold_validator(data, options, make_folds(self.cv, data))

    def _fold_validator(
        self, data: Data, options: Options, folds: list[Fold]
    ) -> Callable[[Array], Curve]:
        width, solve = data.schema.n_features, self._solve_once

        def prepared() -> Iterator[tuple[Design, Summary]]:
            summaries = fold_summaries(data.rows, folds, width, options.fit_intercept)
            return ((options.design(train), test) for train, test in summaries)

        if len(folds) * min(len(data), width) * width > _MOST_CACHED_CELLS:
            return lambda lams: fold_curve(solve, prepared(), lams)
        cached = cache(lambda: list(prepared()))
        return lambda lams: fold_curve(solve, cached(), lams)

    @property
    def cv_curve_(self) -> "xr.Dataset":
        """After tuning, the pooled held-out ``mse`` and its ``se`` by ``lam``, largest first."""
        from bayesreg.estimators.by_penalty import penalty_dataset

        self._require_fitted()
        if self._curve is None:
            raise AttributeError("The penalty was given, not tuned, so there is no CV curve.")
        lams, mse, se = self._curve
        standardized = self._design.scaling.standardized
        return penalty_dataset({"mse": mse, "se": se}, lams, self.targets_, standardized)

    def _path_dataset(self, X: Any, y: Any, lams: Any, sample_weight: Any) -> "xr.Dataset":
        from bayesreg.estimators.by_penalty import penalty_dataset

        data = self._read(X, y, sample_weight)
        options = self._options(data.schema)
        design = options.design(data.rows.summarise(options.fit_intercept))
        lams = self._grid(design) if lams is None else non_negative("lams", lams)
        targets, totals = range(data.n_targets), design.totals
        require_memory(3.0 * len(lams) * len(targets) * design.width, "The path", "Use fewer lams.")
        coef = np.stack(
            [path_coefficients(self._solve, design, lams, target) for target in targets], axis=1
        )
        intercept = totals.y_centre.mean - coef @ totals.x_centre.mean
        unpenalised = design.unpenalised_rank
        df = self._penalised_df(design, lams, coef[:, 0]) + unpenalised
        variables = {"coef": coef, "intercept": intercept, "df": df}
        features = data.schema.feature_labels
        return penalty_dataset(variables, lams, data.targets, options.standardize, features)


def _is_by_target(lam: Any) -> bool:
    """A Series is a grid only if its labels are mere positions."""
    if isinstance(lam, pd.Series):
        return lam.index.name == "target" or lam.index.inferred_type != "integer"
    return isinstance(lam, Mapping)
