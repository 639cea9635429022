"""Checks of the numbers and options that users set."""

from collections.abc import Callable, Mapping
from copy import copy
from numbers import Integral, Real
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from bayesreg.inputs.columns import Schema
from bayesreg.runtime import Array, Indices, listed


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


def finite(name: str, values: Any) -> Array:
    """The same, for numbers of either sign."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or array.ndim > 1 or not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite numbers, not {values!r}.")
    return array.astype(float).reshape(-1)


def require_agreement(name: str, given: float, implied: float, formula: str) -> None:
    if not np.isclose(given, implied, rtol=1e-9, atol=0):
        raise ValueError(
            f"{name}={given:g} disagrees with {formula} = {implied:g}. Give only two of the three."
        )


def read_by_column(
    factors: Any,
    schema: Schema,
    name: str = "penalty_factor",
    default: float = 1.0,
    check: Callable[[str, Any], Array] = non_negative,
) -> Array | None:
    """One factor for each feature, from one for each column or feature, in order or by label."""
    if factors is None:
        return None
    if isinstance(factors, Mapping | pd.Series):
        return _by_label(factors, schema, name, default, check)
    factors = check(name, factors)
    if len(factors) == schema.width:
        return factors.repeat(schema.spans)
    if len(factors) != schema.spans.sum():
        raise ValueError(
            f"{name} has {len(factors)} values, but X has {schema.width} columns. Give "
            "one for each, or a dict by column name."
        )
    return factors


def read_signs(signs: Any, schema: Schema, prior_mean: Array | None) -> Array | None:
    """1, -1 or 0 for each feature, or None if all are 0. One number serves for every column."""
    given = np.full(schema.width, signs) if np.isscalar(signs) else signs
    found = cast(Array, read_by_column(given, schema, "signs", 0.0, finite))
    if len(wrong := np.setdiff1d(found, [-1, 0, 1])):
        raise ValueError(f"signs must be 1, -1, or 0 for no constraint, not {listed(wrong)}.")
    is_level = np.isin(np.arange(schema.width), list(schema.levels)).repeat(schema.spans)
    if found[is_level].any():
        raise ValueError(
            f"signs constrains {listed(schema.features[is_level & (found != 0)])}, but a factor's "
            "levels are relative to their mean. Make the indicator a numeric column."
        )
    found[np.delete(np.arange(len(found)), schema.numeric)] = 0  # the marks of gaps are free
    if prior_mean is not None and (both := found * prior_mean != 0).any():
        raise ValueError(
            f"{listed(schema.features[both])} has both a sign and a prior_mean. Give only one."
        )
    return found if found.any() else None


def write_by_column(factors: Array | None, schema: Schema, default: float = 1.0) -> Any:
    """A keyword that gives these factors, by label where the columns have labels."""
    if factors is None or schema.columns is None:
        return copy(factors)
    keyword: dict[Any, float] = {}
    for position in np.unique(np.arange(schema.width).repeat(schema.spans)[factors != default]):
        own = factors[features := schema.features_of(position)].tolist()
        is_one = len(set(own)) == 1
        keyword |= (
            {schema.names[position]: own[0]}
            if is_one
            else dict(zip(schema.features[features], own, strict=True))
        )
    return keyword


def read_prior_groups(groups: Any, schema: Schema) -> dict[str, Indices]:
    """The positions of each group's columns, which are numeric and in no other group."""
    if groups is None:
        return {}
    if not isinstance(groups, Mapping):
        raise ValueError(f"prior_groups must be a dict of lists of columns, not {groups!r}.")
    found, taken = {}, set(schema.levels)
    for name, labels in groups.items():
        labels = list(labels) if pd.api.types.is_list_like(labels) else [labels]
        by_number = schema.columns is None and all(isinstance(label, Integral) for label in labels)
        positions = (pd.RangeIndex(schema.width) if by_number else schema.names).get_indexer(
            pd.Index(labels, tupleize_cols=False).unique()
        )
        if not labels or (positions < 0).any():
            absent = listed([label for label in labels if label not in schema.names]) or "nothing"
            raise ValueError(
                f"The prior group {name!r} names {absent}. The columns are {listed(schema.names)}."
            )
        if shared := sorted(taken & set(positions)):
            raise ValueError(
                f"The prior group {name!r} holds {listed(schema.names[shared])}, which has a scale "
                "already, as a factor or in another group. Leave it out."
            )
        found[str(name)], taken = np.sort(positions), taken | set(positions)
    return found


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


def _by_label(
    factors: Mapping | pd.Series,
    schema: Schema,
    name: str,
    default: float,
    check: Callable[[str, Any], Array],
) -> Array:
    result = np.full(len(schema.features), default)
    sources = np.arange(schema.width).repeat(schema.spans)
    for label, factor in factors.items():
        (factor,) = check(name, factor)
        if label in schema.names:
            result[sources == schema.names.get_loc(label)] = factor
        elif label in schema.features:
            result[schema.features.get_loc(label)] = factor
        elif schema.columns is None and isinstance(label, Integral) and label in sources:
            result[int(label)] = factor
        else:
            raise ValueError(
                f"{name} names {label!r}, which is not a column of X. The columns are "
                f"{listed(schema.names)}."
            )
    return result


def read_seed(random_state: Any) -> int:
    """A seed for all of a fit's or a call's randomness. None takes it from ``np.random``."""
    if random_state is not None and not hasattr(random_state, "bytes"):
        return whole("random_state", random_state, 0)
    return int.from_bytes((random_state or check_random_state(None)).bytes(4))


def read_contrasts(weights: Any, features: pd.Index) -> tuple[Array, pd.Index]:
    """A row of weights on the features for each combination, and the combinations' labels."""
    if isinstance(weights, Mapping | pd.Series):
        weights = pd.DataFrame([pd.Series(weights)], ["contrast"])
    if not isinstance(weights, pd.DataFrame):
        raise ValueError(
            f"weights must be a dict by feature, or a DataFrame of them, not {weights!r}."
        )
    positions = features.get_indexer(weights.columns)
    if (positions < 0).any() or not weights.columns.is_unique:
        raise ValueError(
            f"weights must name distinct features, and {listed(weights.columns[positions < 0])} is "
            f"not one. features_ lists them: {listed(features, 8)}."
        )
    matrix = np.zeros((len(weights), len(features)))
    matrix[:, positions] = weights.astype(float).fillna(0)
    if not (np.isfinite(matrix).all() and matrix.any(axis=1).all()):
        raise ValueError("Each combination's weights must be finite, and not all zero.")
    return matrix, weights.index
