"""Training data, from a table in memory or in Dask."""

from typing import Any

import numpy as np
import pandas as pd

from bayesreg.inputs.columns import Schema
from bayesreg.inputs.containers import is_dask, is_xarray, rows_first, unpack
from bayesreg.inputs.data import Data
from bayesreg.inputs.missing_codes import warn_of_codes
from bayesreg.inputs.reading import missing_codes, read_rows, require_rows


def read_data(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    times: Any = None,
    groups: Any = None,
    owner: str = "The model",
) -> Data:
    """Read training data."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    if is_dask(X):
        from bayesreg.inputs.dask_rows import read_chunked

        return read_chunked(X, y, sample_weight, times, groups, owner)
    X, y = rows_first(X, y)
    table = unpack(X, "X")
    data = read_rows(table, Schema.of(table), y, sample_weight, times, groups, owner)
    require_rows(len(data), data.given)
    warn_of_codes(missing_codes(data))
    return data


def count_rows(X: Any) -> int:
    # A Dask collection of unknown length is refused by unpack.
    if is_xarray(X) or (is_dask(X) and not isinstance(X.shape[0], int)):
        return len(unpack(X, "X").values)
    return X.shape[0] if hasattr(X, "shape") else len(X)


def read_labels(X: Any, y: Any = None, weights: Any = None, **vectors: Any) -> Data:
    """Read and align everything but the values of X, for which a column of zeros stands in."""
    blank = np.zeros((count_rows(X), 1))
    labels = (
        unpack(X, "X").rows if isinstance(X, pd.DataFrame | pd.Series) or is_xarray(X) else None
    )
    X = blank if labels is None else pd.DataFrame(blank, labels)
    return read_data(X, blank if y is None else y, weights, **vectors)
