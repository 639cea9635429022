"""Training data, from a table in memory or in Dask."""

from typing import Any

import numpy as np
import pandas as pd

from bayesreg.inputs.columns import Schema, as_frame
from bayesreg.inputs.containers import Unpacked, is_dask, is_xarray, rows_first, unpack
from bayesreg.inputs.data import Data
from bayesreg.inputs.missing_codes import warn_of_codes
from bayesreg.inputs.reading import missing_codes, read_rows, require_rows, response_of
from bayesreg.inputs.settings import one_of


def read_data(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    times: Any = None,
    groups: Any = None,
    formula: str | None = None,
    missing: str = "raise",
    owner: str = "The model",
) -> Data:
    """Read training data."""
    imputes = one_of("missing", missing, "raise", "impute") == "impute"
    if is_dask(X):
        if formula is not None or imputes:
            raise ValueError(
                "formula and missing='impute' need all the rows in memory. Call X.compute(), or "
                "prepare the columns in Dask."
            )
        from bayesreg.inputs.dask_rows import read_chunked

        return read_chunked(X, y, sample_weight, times, groups, owner)
    X, y = rows_first(X, y)
    table = unpack(X, "X")
    schema, groups = Schema.of(table, formula, imputes), _named(table, groups)
    data = read_rows(
        table, schema, response_of(schema, table, y, owner), sample_weight, times, groups, owner
    )
    require_rows(len(data), data.given)
    warn_of_codes(missing_codes(data))
    return data


def _named(table: Unpacked, vector: Any) -> Any:
    """The column that ``vector`` names, if it is the name of one."""
    is_name = isinstance(vector, str) and table.columns is not None and vector in table.columns
    return Unpacked(as_frame(table)[vector]) if is_name else vector


def count_rows(X: Any) -> int:
    # A Dask collection of unknown length is refused by unpack.
    if is_xarray(X) or (is_dask(X) and not isinstance(X.shape[0], int)):
        return len(unpack(X, "X").values)
    return X.shape[0] if hasattr(X, "shape") else len(X)


def read_labels(X: Any, y: Any = None, weights: Any = None, **vectors: Any) -> Data:
    """Read and align everything but the values of X, for which a column of zeros stands in."""
    if isinstance(vectors.get("groups"), str):
        vectors["groups"] = _named(unpack(X, "X"), vectors["groups"])
    blank = np.zeros((count_rows(X), 1))
    labels = (
        unpack(X, "X").rows if isinstance(X, pd.DataFrame | pd.Series) or is_xarray(X) else None
    )
    X = blank if labels is None else pd.DataFrame(blank, labels)
    return read_data(X, blank if y is None else y, weights, **vectors)
