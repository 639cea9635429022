"""Checks of the arguments that the analyses and the plots share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.estimators.bayesian_model import BayesianModel
from bayesreg.estimators.point import PointModel
from bayesreg.inputs.containers import listed
from bayesreg.numerics.problem import Array


def require_model(model: Any, caller: str) -> None:
    """Refuse anything but a fitted model of this package."""
    if not isinstance(model, PointModel | BayesianModel):
        raise TypeError(f"{caller} takes a fitted bayesreg model, not {type(model).__name__}.")
    model._require_fitted()


def by_feature(name: str, given: Any, features: pd.Index) -> Array:
    """A finite number for each feature, by label from a Series or dict, and else by position."""
    if isinstance(given, Mapping | pd.Series):
        given = pd.Series(given)
        if len(given) != len(features) or not features.isin(given.index).all():
            raise ValueError(
                f"{name} is labelled {listed(given.index)}, but the features are "
                f"{listed(features)}. Give one value for each, or an array to go by position."
            )
        given = given.reindex(features)
    values = np.asarray(given)
    is_numeric = values.dtype.kind in "biuf" and not np.ma.is_masked(given)
    if not (is_numeric and values.shape == features.shape and np.isfinite(values).all()):
        raise ValueError(f"{name} must be {len(features)} finite numbers, one for each feature.")
    return values.astype(float)
