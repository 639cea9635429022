"""Every kind of table or vector, as either a pandas object or a NumPy array.

A large, sparse X stays as it is.
"""

import math
import sys
from collections.abc import Hashable
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from bayesreg.runtime import Selection

MOST_DENSIFIED = 2**18  # cells, up to which sparse X is quicker to use as an array
_PANDAS = (pd.DataFrame, pd.Series)


class Unpacked(NamedTuple):
    """``rows`` and ``columns`` are the container's labels, and ``dims`` a ``DataArray``'s names."""

    values: Any
    rows: pd.Index | None = None
    columns: pd.Index | None = None
    dims: tuple[Hashable, ...] = ()

    def part(self, rows: Selection) -> "Unpacked":
        values = (
            self.values[rows] if isinstance(self.values, np.ndarray) else self.values.iloc[rows]
        )
        return self._replace(values=values, rows=None if self.rows is None else self.rows[rows])


def unpack(container: Any, what: str) -> Unpacked:
    if type(container) is np.ndarray and container.dtype.names is None:
        return Unpacked(container)
    if isinstance(container, Unpacked):
        return container
    if isinstance(container, _PANDAS):
        columns = container.columns if container.ndim == 2 else None
        return Unpacked(container, container.index, columns)
    if isinstance(container, pd.Index | pd.api.extensions.ExtensionArray):
        flat = container.to_flat_index() if isinstance(container, pd.MultiIndex) else container
        return Unpacked(pd.Series(flat))
    if is_dask(container):
        raise ValueError(
            f"{what} is a Dask collection, but this needs all its rows in memory. Call "
            f"{what}.compute() first."
        )
    if is_xarray(container):
        return _from_xarray(container, what)
    if sparse.issparse(container):
        is_large = (
            what == "X" and container.ndim == 2 and math.prod(container.shape) > MOST_DENSIFIED
        )
        return Unpacked(
            container if is_large and container.dtype.kind in "biuf" else container.toarray()
        )
    native = nw.from_native(container, pass_through=True, allow_series=True)
    if isinstance(native, nw.Series):
        return Unpacked(_to_series(native))
    if isinstance(native, nw.DataFrame | nw.LazyFrame):
        return _from_frame(native.collect() if isinstance(native, nw.LazyFrame) else native)
    return _from_array_like(container, what)


def is_dask(container: Any) -> bool:
    return type(container).__module__.partition(".")[0] == "dask"


def is_xarray(container: Any) -> bool:
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(container, xarray.DataArray | xarray.Dataset)


def rows_first(X: Any, y: Any) -> tuple[Any, Any]:
    """Transpose any ``DataArray`` whose second dimension is the one that X and y share."""
    if not (is_xarray(X) and is_xarray(y)) or len(shared := set(X.dims) & set(y.dims)) != 1:
        return X, y
    return X.transpose(*shared, ...), y.transpose(*shared, ...)


def _from_xarray(array: Any, what: str) -> Unpacked:
    is_dataset = hasattr(array, "data_vars")
    if not 1 <= len(array.dims) <= (1 if is_dataset else 2):
        raise ValueError(
            f"{what} has the dimensions {tuple(array.dims)}. Combine those that count rows into "
            "one, with .stack(row=[...]), and put it first."
        )
    labels = [array.indexes.get(dim) for dim in array.dims]
    if is_dataset:
        frame = array.to_dataframe()[list(array.data_vars)]
        return Unpacked(frame, labels[0], frame.columns)
    return Unpacked(array.to_pandas(), *labels)._replace(dims=array.dims)


def _from_frame(frame: Any) -> Unpacked:
    columns = pd.Index(frame.columns)
    if all(dtype.is_float() or dtype.is_integer() for dtype in frame.schema.dtypes()):
        return Unpacked(frame.to_numpy(), None, columns)
    series = {name: _to_series(frame[name]) for name in frame.columns}
    return Unpacked(pd.DataFrame(series), None, columns)


def _to_series(series: Any) -> pd.Series:
    if series.dtype == nw.Enum:
        levels = list(series.dtype.categories)
        return pd.Series(pd.Categorical(series.to_list(), levels), name=series.name)
    if series.dtype == nw.Categorical and series.implementation.is_pyarrow():
        return series.to_native().to_pandas().rename(series.name)  # with its whole dictionary
    if series.dtype == nw.Categorical:
        return pd.Series(series.to_list(), dtype="category", name=series.name)
    return pd.Series(series.to_numpy(), name=series.name)


def _from_array_like(container: Any, what: str) -> Unpacked:
    try:
        array = np.asarray(container)
    except ValueError:
        raise ValueError(f"The rows of {what} differ in length. Give each the same.") from None
    if array.dtype.names is not None:
        return unpack(pd.DataFrame(container), what)._replace(rows=None)
    if array.dtype.kind in "US" and not isinstance(container, np.ndarray):
        array = np.asarray(container, dtype=object)  # so that numbers beside text stay numbers
    if np.ma.is_masked(container):
        array = array.astype(float if array.dtype.kind in "biuf" else object)
        array[container.mask] = np.nan
    return Unpacked(array)
