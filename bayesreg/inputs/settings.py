"""Checks of the numbers and options that users set."""

from collections.abc import Mapping
from copy import copy
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from bayesreg.inputs.columns import Schema
from bayesreg.runtime import Array, listed


def positive(name: str, value: Any) -> float:
    if not (isinstance(value, Real) and 1e-150 < float(value) < 1e150):
        raise ValueError(f"{name} must be a positive, finite number, not {value!r}.")
    return float(value)


def whole(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def probability(prob: Any) -> float:
    if not (isinstance(prob, Real) and 0 < float(prob) < 1):
        raise ValueError(f"prob must lie between 0 and 1, such as 0.95, not {prob!r}.")
    return float(prob)


def one_of(name: str, value: Any, *choices: Any) -> Any:
    if not isinstance(value, str | bool | np.bool_) or value not in choices:
        raise ValueError(f"{name} must be one of {listed(choices)}, not {value!r}.")
    return value


def non_negative(name: str, values: Any) -> Array:
    """A number or a list of them, each from 0 to infinity, as a 1-D array."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or array.ndim > 1 or not array.size or not (array >= 0).all():
        raise ValueError(f"{name} must be non-negative numbers (not NaN), not {values!r}.")
    return array.astype(float).reshape(-1)


def require_agreement(name: str, given: float, implied: float, formula: str) -> None:
    if not np.isclose(given, implied, rtol=1e-9, atol=0):
        raise ValueError(
            f"{name}={given:g} disagrees with {formula} = {implied:g}. Give only two of the three."
        )


def read_penalty_factor(factors: Any, schema: Schema) -> Array | None:
    """One factor for each feature, from one for each column or feature, in order or by label."""
    if factors is None:
        return None
    if isinstance(factors, Mapping | pd.Series):
        return _by_label(factors, schema)
    factors = non_negative("penalty_factor", factors)
    if len(factors) == schema.width:
        return factors.repeat(schema.spans)
    if len(factors) != schema.spans.sum():
        raise ValueError(
            f"penalty_factor has {len(factors)} values, but X has {schema.width} columns. Give "
            "one for each, or a dict by column name."
        )
    return factors


def write_penalty_factor(factors: Array | None, schema: Schema) -> Any:
    """A keyword that gives these factors, by label where the columns have labels."""
    if factors is None or schema.columns is None:
        return copy(factors)
    return dict(zip(schema.features[factors != 1], factors[factors != 1].tolist(), strict=True))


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


def _by_label(factors: Mapping | pd.Series, schema: Schema) -> Array:
    result, sources = np.ones(len(schema.features)), np.arange(schema.width).repeat(schema.spans)
    for label, factor in factors.items():
        (factor,) = non_negative("penalty_factor", factor)
        if label in schema.names:
            result[sources == schema.names.get_loc(label)] = factor
        elif label in schema.features:
            result[schema.features.get_loc(label)] = factor
        elif schema.columns is None and isinstance(label, Integral) and label in sources:
            result[int(label)] = factor
        else:
            raise ValueError(
                f"penalty_factor names {label!r}, which is not a column of X. The columns are "
                f"{listed(schema.names)}."
            )
    return result


def read_seed(random_state: Any) -> int:
    """A seed for all of a fit's or a call's randomness. None takes it from ``np.random``."""
    if random_state is not None and not hasattr(random_state, "bytes"):
        return whole("random_state", random_state, 0)
    return int.from_bytes((random_state or check_random_state(None)).bytes(4))
