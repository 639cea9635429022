"""What ridge and lasso point estimates share: a given or tuned penalty."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayesreg.estimators.base import Estimator, fit_of
from bayesreg.inference import PointFit, fit_given, fit_tuned, require_mode
from bayesreg.inputs import (
    Data,
    Targets,
    fitted_penalty,
    non_negative,
    one_of,
    read_signs,
    require_agreement,
    write_by_column,
)
from bayesreg.model import GivenPenalty, Model, Tuning, lam_at, read_family

if TYPE_CHECKING:
    import xarray as xr


@dataclass(eq=False, repr=False, kw_only=True)
class PointEstimator(Estimator[PointFit]):
    """The minimiser of ``RSS + lam * penalty(beta)``."""

    _bridge: ClassVar[str]

    lam: Any = field(default=None, kw_only=False)
    cv: Any = None
    rule: str = "min"
    signs: Any = None

    # With scikit-learn's metadata routing, the groups of an outer loop reach the tuning too.
    __metadata_request__fit: ClassVar = {"groups": True}

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        times: Any = None,
        units: Any = None,
        groups: Any = None,
        offset: Any = None,
    ) -> Self:
        """Fit at the given penalty, or tune it first.

        Parameters
        ----------
        X : table
        y : vector, or for ridge a table with a column for each target
            With a formula, it comes from the table.
        sample_weight : vector, optional
            Precisions, or for classes and counts multiples of the log likelihood. A zero deletes
            the row.
        times : vector or the name of a column, optional
            Dates or numbers, by default the dates in the index. Tuning then goes forward in time.
        units : vector or the name of a column, optional
            A panel's units. A column that this or ``times`` names is not used as a predictor.
        groups : vector, optional
            Tuning keeps each group on one side of every split.
        offset : vector or the name of a column, optional
            A known part of the linear predictor, such as the log of a count's exposure.
        """
        data = self.read(
            X, y, sample_weight, times=times, units=units, groups=groups, offset=offset
        )
        model = self.to_model(data)
        return self.adopt(fit_tuned(model, data) if self.is_tuned else fit_given(model, data))

    @property
    def is_tuned(self) -> bool:
        """Whether the keywords leave the penalty to cross-validation."""
        if self.lam is None:
            return self.sigma is None and getattr(self, self._prior.scale_name) is None
        return np.ndim(self.lam) > 0 and not _is_by_target(self.lam)

    def to_model(self, data: Data) -> Model:
        require_mode(read_family(self.family))
        given = getattr(self, self._prior.scale_name) if self.lam is None else self.lam
        model = self._model(data, self._prior(), self._method(data.targets), given)
        if self.signs is None:
            return model
        data.rows.require_in_memory()
        return replace(model, signs=read_signs(self.signs, data.schema, model.prior_mean))

    def _method(self, targets: Targets) -> GivenPenalty | Tuning:
        lam, name, rule = self.lam, self._prior.scale_name, one_of("rule", self.rule, "min", "1se")
        sigma, scale = self._sigma(), self._given(name)
        lacks_one = self.sigma is not None if scale is None else sigma is None
        if lacks_one and (lam is None or np.ndim(lam)):
            raise ValueError(
                f"sigma and {name} set the penalty only together, as {self._bridge}. "
                "Give both, or lam, or neither to tune it."
            )
        if sigma is not None and scale is not None:
            implied = lam_at(sigma, scale, self._prior.exponent)
            for given in [] if lam is None else non_negative("lam", lam):
                require_agreement("lam", given, implied, self._bridge)
            lam = implied
        elif self.is_tuned:
            lams = None if lam is None else np.unique(non_negative("lam", lam))[::-1]
            return Tuning(lams, self.cv, rule)
        if not _is_by_target(lam):
            return GivenPenalty(non_negative("lam", lam).repeat(len(targets)))
        if len(targets) == 1 or set(lam.keys()) != set(targets.names):
            raise ValueError("lam is given by target, but its labels are not the columns of y.")
        return GivenPenalty(non_negative("lam", [lam[target] for target in targets.names]))

    def _attributes(self, fit: PointFit) -> dict[str, Any]:
        lams = fit.data.targets.labelled(fit.lams.copy())
        return super()._attributes(fit) | {"lam_": fitted_penalty(lams, fit.model.standardized)}

    @property
    def cv_curve_(self) -> "xr.Dataset":
        """After tuning, the pooled held-out ``mse`` and its ``se`` by ``lam``, largest first.

        For classes and counts, ``log_loss`` takes the place of ``mse``.
        """
        from bayesreg.estimators.by_penalty import penalty_dataset

        if (fit := fit_of(self)).curve is None:
            raise AttributeError("The penalty was given, not tuned, so there is no CV curve.")
        lams, mse, se = fit.curve
        name = "log_loss" if fit.model.family.is_discrete else "mse"
        return penalty_dataset({name: mse, "se": se}, lams, fit.data.targets, fit.model)


def keywords_of(fit: PointFit) -> dict[str, Any]:
    """The keywords with which an estimator makes this fit again."""
    model, schema = fit.model, fit.data.schema
    squares = write_by_column(model.squared_penalty, schema, 0.0)
    return {
        "lam": fit.data.targets.labelled(fit.lams.copy()),
        "family": model.family
        if model.family.shape_prior and model.family.shape
        else model.family.name,
        "formula": schema.formula and schema.formula.text,
        "missing": "impute" if model.imputes else "raise",
        "clip": model.clip,
        "standardize": model.standardized,
        "fit_intercept": model.fit_intercept,
        "penalty_factor": write_by_column(model.penalty_factor, schema),
        "signs": write_by_column(model.signs, schema, 0.0),
        "prior_mean": write_by_column(model.prior_mean, schema, 0.0),
        **({} if squares is None else {"squared_penalty": squares}),
    }


def _is_by_target(lam: Any) -> bool:
    """A Series is a grid only if its labels are mere positions."""
    if isinstance(lam, pd.Series):
        return lam.index.name == "target" or lam.index.inferred_type != "integer"
    return isinstance(lam, Mapping)
