"""The one path from the user's X, y, weights, times and groups to aligned, validated rows."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.inputs.alignment import Aligner
from bayesreg.inputs.cells import to_floats
from bayesreg.inputs.classes import as_indicator
from bayesreg.inputs.columns import Schema, as_frame
from bayesreg.inputs.containers import Unpacked, rows_first, unpack
from bayesreg.inputs.data import Data
from bayesreg.inputs.dates import require_no_stray_rows
from bayesreg.inputs.encoding import encode, require_finite
from bayesreg.inputs.missing_codes import CodeCounts, count_codes, may_hold_codes
from bayesreg.inputs.targets import Targets
from bayesreg.linalg import Rows, dense_part
from bayesreg.runtime import Array, Indices, listed, warn

FROM_FORMULA: Any = ...  # as y, where the rows need one and none was passed


def response_of(schema: Schema, table: Unpacked, y: Any, owner: str) -> Any:
    """y as it was passed, or from the table where a formula names it."""
    formula = schema.formula
    if formula is None or formula.response is None:
        if y is None:
            raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
        return y
    own = formula.y(as_frame(table))
    if y is not None and not pd.Series(np.ravel(y), dtype=object).equals(
        pd.Series(np.asarray(own), dtype=object)
    ):
        raise ValueError(
            f"The formula takes y from {formula.response.text!r}, but another y was passed. Leave "
            "y out, or leave the formula's left side empty."
        )
    return Unpacked(own)


def column_named(table: Unpacked, vector: Any) -> Any:
    """The column that ``vector`` names, if it is the name of one."""
    is_name = isinstance(vector, str) and table.columns is not None and vector in table.columns
    return Unpacked(as_frame(table)[vector]) if is_name else vector


def missing_codes(data: Data) -> CodeCounts:
    """In y, and in an X that has labelled columns, as one from a file does."""
    counts: CodeCounts = Counter()
    X, features = dense_part(data.rows.X)
    if data.schema.columns is not None and may_hold_codes(X):
        counts += count_codes(X, data.schema.names.repeat(data.schema.spans)[features], "X")
    if may_hold_codes(data.rows.y):
        counts += count_codes(data.rows.y, data.targets.names, "y")
    return counts


def require_rows(kept: int, given: int) -> None:
    if not given:
        raise ValueError("X has 0 samples (rows), and a fit needs at least 1.")
    if not kept:
        raise ValueError("Every sample_weight is zero. Give at least one row a weight.")


def read_rows(
    table: Unpacked,
    schema: Schema,
    y: Any,
    weights: Any,
    owner: str,
    gaps_in_y: bool = False,
    **vectors: Any,
) -> Data:
    """Read any number of training rows, and drop those of zero weight."""
    require_no_stray_rows(table.rows)
    data = _read(table, schema, y, weights, owner, **vectors)
    if data.rows.weights is not None and not data.rows.weights.all():
        data = data.only(np.flatnonzero(data.rows.weights))
    _require_groups(data.groups)
    known = (
        replace(data, rows=replace(data.rows, y=np.where(np.isnan(data.rows.y), 0, data.rows.y)))
        if gaps_in_y
        else data
    )
    _finite(known)
    return data


def read_new(
    fitted: Data, X: Any, y: Any, sample_weight: Any, owner: str, offset: Any = None
) -> Data:
    """Read rows to predict or score, with the columns of a fit. ``y`` may be None."""
    table, schema = unpack(X, "X"), fitted.schema
    if table.dims:
        X, y = rows_first(X.T if schema.is_transposed(table) else X, y)
        table = unpack(X, "X")
    if y is FROM_FORMULA:
        y = response_of(schema, table, None, owner)
    named = {role: column_named(table, name) for role, name in schema.roles.items()}
    vectors = {role: values for role, values in named.items() if isinstance(values, Unpacked)}
    if offset is not None:
        vectors["offset"] = column_named(table, offset)
    if y is not None and fitted.targets.classes is not None:
        y = as_indicator(y, fitted.targets.classes)[0]
    data = _finite(_read(table, schema, y, sample_weight, owner, **vectors))
    if (table.columns is None) != (schema.columns is None):
        _warn_of_names(schema, table, owner)
    if y is not None:
        data = _match_targets(data, fitted.targets, unpack(y, "y").columns is not None)
    if data.labels is None and table.columns is not None:
        return replace(data, labels=pd.RangeIndex(len(data)))
    return data


def _warn_of_names(schema: Schema, table: Unpacked, owner: str) -> None:
    """Columns that only one side names are matched by position. The words are scikit-learn's."""
    if schema.has_text_names:
        warn(f"X does not have valid feature names, but {owner} was fitted with feature names")
    elif table.columns is not None and table.columns.inferred_type == "string":
        warn(f"X has feature names, but {owner} was fitted without feature names")


def _match_targets(data: Data, targets: Targets, by_label: bool) -> Data:
    if (found := len(data.targets)) != len(targets):
        raise ValueError(f"y has {found} column(s), but the model was fitted to {len(targets)}.")
    if found == 1:
        return data
    names, positions = targets.names, data.targets.names.get_indexer(targets.names)
    if by_label and not (isinstance(names, pd.RangeIndex) and (positions < 0).all()):
        if (positions < 0).any():
            raise ValueError(f"y is missing the target(s) {listed(names[positions < 0])}.")
        data = replace(data, rows=replace(data.rows, y=data.rows.y[:, positions]))
    return replace(data, targets=targets)


def _read(
    table: Unpacked,
    schema: Schema,
    y: Any,
    weights: Any,
    owner: str,
    times: Any = None,
    groups: Any = None,
    units: Any = None,
    offset: Any = None,
) -> Data:
    matrix, unseen = encode(schema, table, owner)
    aligner = Aligner(len(matrix), table.rows)
    response, targets = np.empty((len(matrix), 0)), Targets()
    if y is not None:
        response, targets = _read_response(aligner.align(y, "y"))
    if weights is not None:
        weights = _read_weights(weights, aligner)
    if times is not None:
        times = pd.Index(aligner.vector(times, "times"))
    if groups is not None:
        groups = pd.factorize(aligner.vector(groups, "groups"), sort=True)[0]
    if units is not None and (units := pd.Categorical(aligner.vector(units, "units"))).isna().any():
        raise ValueError(f"units has {units.isna().sum()} missing values. Give every row a unit.")
    if offset is not None:
        offset = _read_numbers(offset, aligner, "offset")
    rows = Rows(matrix, response, weights, unseen, offset=offset)
    return Data(rows, schema, aligner.labels, targets, len(matrix), None, times, groups, units)


def _finite(data: Data) -> Data:
    require_finite(data.schema, data.rows.X, "X")
    if not np.abs(data.rows.y).max(initial=0) < 1e70:
        require_finite(_target_schema(data.targets), data.rows.y, "y")
    return data


def _target_schema(targets: Targets) -> Schema:
    return Schema(len(targets), targets.names)


def _read_response(y: Unpacked) -> tuple[Array, Targets]:
    values, targets = y.values, Targets(name=getattr(y.values, "name", None))
    if values.ndim == 1:
        values = values[:, None] if isinstance(values, np.ndarray) else values.to_frame()
    elif values.ndim > 2 or not values.shape[1]:
        raise ValueError(f"y must be a vector or a table, but has the shape {values.shape}.")
    elif values.shape[1] == 1:
        targets = Targets(name=None if y.columns is None else y.columns[0])
    else:
        columns = pd.RangeIndex(values.shape[1]) if y.columns is None else y.columns
        labels = Schema(len(columns), columns.to_flat_index()).features.rename("target")
        if not labels.is_unique:
            raise ValueError(f"y repeats the column(s) {listed(labels[labels.duplicated()])}.")
        targets = Targets(labels)
    if isinstance(values, np.ndarray) and values.dtype == float:
        return values, targets
    try:
        return to_floats(values, "y", targets.names), targets
    except ValueError as error:
        if pd.DataFrame(values).iloc[:, 0].nunique() != 2:
            raise
        raise ValueError(f'{error} For a yes/no outcome, pass family="bernoulli".') from None


def _read_numbers(values: Any, aligner: Aligner, name: str) -> Array:
    """One finite column, from a vector or from one number for all the rows."""
    if np.isscalar(values) and not isinstance(values, str):
        values = np.full(aligner.count, values)
    schema = Schema(1, pd.Index([name]))
    matrix = to_floats(aligner.vector(values, name).to_frame(), name, schema.names)
    require_finite(schema, matrix, name)
    return matrix


def _read_weights(weights: Any, aligner: Aligner) -> Array:
    matrix = _read_numbers(weights, aligner, "sample_weight")
    if negative := np.sum(matrix < 0):
        raise ValueError(f"sample_weight has {negative} negative values. Each must be 0 or more.")
    return matrix[:, 0]


def read_groups(data: Data, groups: Any) -> Indices:
    """The number of each training row's group, from a vector or from a factor's name."""
    data.rows.require_in_memory()
    schema = data.schema
    if isinstance(groups, str):
        named = [
            at
            for at in schema.levels
            if not schema.has_slopes(at) and schema.names[at] in (groups, f"1|{groups}")
        ]
        if not named:
            raise ValueError(
                f"groups={groups!r} is not a factor of the model. Pass its values, such as "
                f"X[{groups!r}]."
            )
        numbers = np.zeros(schema.n_features)
        numbers[schema.features_of(named[0])] = np.arange(schema.spans[named[0]])
        values = data.rows.X @ numbers
    else:
        values = Aligner(data.given, data.labels).vector(groups, "groups").iloc[data.positions]
    codes = pd.factorize(values, sort=True)[0]
    _require_groups(codes)
    return codes


def _require_groups(codes: Indices | None) -> None:
    if codes is not None and (missing := np.sum(codes < 0)):
        raise ValueError(f"groups has {missing} missing values. Give every row a group.")
