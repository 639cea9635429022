"""Applying a function to matching chunks of Dask arrays and DataFrames."""

import pickle
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import cloudpickle
import dask
import dask.array as da
import numpy as np

from bayesreg.inputs.alignment import Aligner
from bayesreg.inputs.containers import is_dask, unpack
from bayesreg.runtime import Array


def empty(table: Any) -> Any:
    """No rows, with the columns of ``table``."""
    if isinstance(table, da.Array):
        return np.empty((0, *table.shape[1:]), table.dtype)
    if is_dask(table):
        from dask.dataframe.utils import make_meta

        table = make_meta(table)
    return unpack(table, "y").part(slice(0))._replace(rows=None)


def map_chunks(function: Callable[..., Array], X: Any, y: Any, weights: Any) -> Any:
    """The lazy array of ``function(X, y, weights)`` over the chunks."""
    blank = function(empty(X), y if y is None or y is ... else empty(y), None)
    results = per_chunk(function, X, y, weights)
    sizes = _sizes(X) or [np.nan] * len(results)
    parts = [
        da.from_delayed(result, (size, *blank.shape[1:]), meta=blank)
        for result, size in zip(results, sizes, strict=True)
    ]
    return da.concatenate(parts)


def join_chunks(function: Callable[..., Any], X: Any, y: Any, weights: Any) -> list[Array]:
    """Each of the arrays that ``function(X, y, weights)`` gives, over all the chunks."""
    parts = dask.compute(*per_chunk(function, X, y, weights))
    return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]


def per_chunk(function: Callable[..., Any], X: Any, y: Any, weights: Any) -> list[Any]:
    """``function(X, y, weights)``, delayed, for each chunk of the rows."""
    sizes, aligner = _sizes(X), Aligner(sum(_sizes(X) or ()), None)
    given = {"X": X, "y": y, "sample_weight": weights}
    tables = {what: _by_rows(table, sizes, aligner, what) for what, table in given.items()}
    count = tables["X"].npartitions
    for what, table in tables.items():
        if is_dask(table) and table.npartitions != count:
            raise ValueError(
                f"X has {count} chunks of rows, but {what} has {table.npartitions}. Take both from "
                "one DataFrame, or give them the same chunks."
            )
    shared = share(function)
    if all(isinstance(table, da.Array) or _is_one(table) for table in tables.values()):
        # Dask then fuses the making of a chunk with its use, which more than halves the tasks.
        pairs = [
            (table, None if _is_one(table) else "ij"[: table.ndim]) for table in tables.values()
        ]
        arguments = [part for pair in pairs for part in pair]
        results = da.blockwise(
            _call, "ij", shared, None, *arguments, align_arrays=False, meta=np.empty((0, 0))
        )
        return list(results.to_delayed().ravel())
    columns = [_delayed_chunks(table, count) for table in tables.values()]
    return [dask.delayed(_call)(shared, *chunk) for chunk in zip(*columns, strict=True)]


def share(function: Callable[..., Any]) -> Any:
    """``function`` as one task, so that it is sent once, and not with every chunk."""
    return dask.delayed(_PickledOnce(function), traverse=False)


class _PickledOnce:
    """A function that a worker passes on as the bytes that it received.

    A call fills the fit's caches. If another thread pickles it just then, Dask waits for ever.
    """

    def __init__(self, function: Callable[..., Any], pickled: bytes | None = None) -> None:
        self.function, self.pickled = function, pickled

    def __call__(self, *chunk: Any) -> Any:
        return self.function(*chunk)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.pickled or cloudpickle.dumps(self.function),)


def _unpickle(pickled: bytes) -> _PickledOnce:
    return _PickledOnce(pickle.loads(pickled), pickled)


def _call(function: Callable[..., Any], *chunk: Any) -> Any:
    return function(*chunk)


def _is_one(value: Any) -> bool:
    return value is None or value is ... or np.isscalar(value)


def _sizes(X: Any) -> tuple[int, ...] | None:
    return X.chunks[0] if isinstance(X, da.Array) and not np.isnan(X.shape[0]) else None


def _by_rows(table: Any, sizes: tuple[int, ...] | None, aligner: Aligner, what: str) -> Any:
    """A collection that is chunked like X, a list of such chunks, or one value for all rows."""
    if isinstance(table, da.Array):
        layout: dict[int, Any] = dict.fromkeys(range(1, table.ndim), -1)
        if sizes is not None and not np.isnan(table.shape[0]) and table.chunks[0] != sizes:
            if len(table) != sum(sizes):
                raise ValueError(f"{what} has {len(table)} rows, but X has {sum(sizes)}.")
            layout[0] = sizes
        return table.rechunk(layout)
    if is_dask(table) or _is_one(table):
        return table
    if sizes is None:
        raise ValueError(
            f"{what} is in memory, but the sizes of X's chunks are unknown. Make {what} a Dask "
            "collection with the same chunks, such as a column of the same DataFrame."
        )
    whole = aligner.align(table, what)
    return [whole.part(np.arange(*span)) for span in pairwise(np.cumsum([0, *sizes]))]


def _delayed_chunks(table: Any, count: int) -> list[Any]:
    if is_dask(table):
        # Left unoptimised, X and y keep the tasks that they share, so their source is read once.
        chunks = table.to_delayed(optimize_graph=False)
        return list(chunks.ravel()) if isinstance(table, da.Array) else chunks
    return [table] * count if _is_one(table) else [dask.delayed(p, traverse=False) for p in table]
