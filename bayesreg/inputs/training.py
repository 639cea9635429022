"""Training data, from a table in memory or in Dask."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.inputs.classes import as_indicator
from bayesreg.inputs.columns import Schema, as_frame
from bayesreg.inputs.containers import Unpacked, is_dask, is_xarray, rows_first, unpack
from bayesreg.inputs.data import Data
from bayesreg.inputs.missing_codes import warn_of_codes
from bayesreg.inputs.reading import (
    column_named,
    missing_codes,
    read_rows,
    require_rows,
    response_of,
)
from bayesreg.inputs.settings import one_of


def read_data(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    times: Any = None,
    groups: Any = None,
    units: Any = None,
    offset: Any = None,
    gaps_in_y: bool = False,
    has_classes: bool = False,
    formula: str | None = None,
    missing: str = "raise",
    owner: str = "The model",
) -> Data:
    """Read training data."""
    imputes = one_of("missing", missing, "raise", "impute") == "impute"
    if is_dask(X):
        if formula is not None or imputes or offset is not None:
            raise ValueError(
                "formula, offset and missing='impute' need all the rows in memory. Call "
                "X.compute(), or prepare the columns in Dask."
            )
        from bayesreg.inputs.dask_rows import read_chunked

        return read_chunked(X, y, sample_weight, times, units if groups is None else groups, owner)
    X, y = rows_first(X, y)
    table = unpack(X, "X")
    vectors = {"times": times, "units": units, "groups": groups, "offset": offset}
    roles = {
        role: name
        for role in ("times", "units", "offset")
        if isinstance(name := vectors[role], str)
    }
    vectors = {role: column_named(table, given) for role, given in vectors.items()}
    # A formula may still name such a column.
    unused = [
        name
        for name in roles.values()
        if not re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", str(formula or ""))
    ]
    table = _without(table, unused)
    schema = replace(Schema.of(table, formula, imputes), roles=roles)
    y = response_of(schema, table, y, owner)
    y, classes = as_indicator(y) if has_classes else (y, None)
    data = read_rows(table, schema, y, sample_weight, owner, gaps_in_y, **vectors)
    if has_classes:
        data = replace(data, targets=replace(data.targets, classes=classes))
    require_rows(len(data), data.given)
    warn_of_codes(missing_codes(data))
    return data


def _without(table: Unpacked, names: list[str]) -> Unpacked:
    if not names or table.columns is None:
        return table
    frame = as_frame(table).drop(columns=names, errors="ignore")
    return table._replace(values=frame, columns=frame.columns)


def count_rows(X: Any) -> int:
    # A Dask collection of unknown length is refused by unpack.
    if is_xarray(X) or (is_dask(X) and not isinstance(X.shape[0], int)):
        return len(unpack(X, "X").values)
    return X.shape[0] if hasattr(X, "shape") else len(X)


def read_labels(X: Any, y: Any = None, weights: Any = None, **vectors: Any) -> Data:
    """Read and align everything but the values of X, for which a column of zeros stands in."""
    for role in [role for role, given in vectors.items() if isinstance(given, str)]:
        vectors[role] = column_named(unpack(X, "X"), vectors[role])
    blank = np.zeros((count_rows(X), 1))
    labels = (
        unpack(X, "X").rows if isinstance(X, pd.DataFrame | pd.Series) or is_xarray(X) else None
    )
    X = blank if labels is None else pd.DataFrame(blank, labels)
    return read_data(X, blank if y is None else y, weights, **vectors)
