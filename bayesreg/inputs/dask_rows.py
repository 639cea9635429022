"""Training rows in Dask: each chunk takes the same input path as a table in memory."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import batched, chain
from typing import Any, NamedTuple

import dask
import dask.bag as db
import numpy as np
import pandas as pd

from bayesreg.inputs.columns import Schema
from bayesreg.inputs.containers import unpack
from bayesreg.inputs.dask_chunks import empty, per_chunk, share
from bayesreg.inputs.data import Data
from bayesreg.inputs.dates import date_levels
from bayesreg.inputs.missing_codes import CodeCounts, warn_of_codes
from bayesreg.inputs.reading import missing_codes, read_rows, require_rows, response_of
from bayesreg.inputs.timeline import Timeline
from bayesreg.linalg import AbsentRows, Rows, Summary, merge
from bayesreg.runtime import Selection

_UNKNOWN_CATEGORIES = "__UNKNOWN_CATEGORIES__"
_LABELS_READ, _LABELS_SAMPLED = 10_000, 100
_CHUNKS_A_MERGE = 8  # a partition for each chunk would double the number of tasks


class _Tally(NamedTuple):
    """What one pass learns from a run of chunks. ``counts`` are their rows of non-zero weight."""

    summary: Summary | None
    counts: list[int]
    fingerprints: list[list[float]]
    given: int
    labels: pd.Index | None  # enough of them to tell dates from row numbers
    codes: CodeCounts


class ChunkedRows(AbsentRows):
    """Rows as a list of delayed ``Data``. Every method that reads them is one pass."""

    def __init__(self, chunks: list[Any]) -> None:
        super().__init__("X is a Dask collection: call X.compute() first, or use a sample of it.")
        self.chunks = chunks
        self._tally: _Tally | None = None
        self._outline: Data | None = None

    @property
    def tally(self) -> _Tally:
        if self._tally is None:
            self.summarise(True)
        assert self._tally is not None
        return self._tally

    @property
    def outline(self) -> Data:
        if self._outline is None:
            self.map_blocks(len)
        assert self._outline is not None
        return self._outline

    def __len__(self) -> int:
        return sum(self.tally.counts)

    def __getitem__(self, rows: Selection) -> "ChunkedRows":
        chosen = np.zeros(len(self), dtype=bool)
        chosen[rows] = True
        masks = np.split(chosen, np.cumsum(self.tally.counts)[:-1])
        return ChunkedRows(
            [
                chunk if mask.all() else dask.delayed(_select)(chunk, np.packbits(mask))
                for chunk, mask in zip(self.chunks, masks, strict=True)
                if mask.any()
            ]
        )

    def load(self) -> Rows:
        return _stack([data.rows for data in dask.compute(*self.chunks)])

    def summarise(self, centred: bool) -> Summary:
        self._tally = self.delayed_tally(centred).compute()
        warn_of_codes(self._tally.codes)
        return _summary_of(self.tally)

    def summarise_each(self, selections: Iterable[Selection], centred: bool) -> Iterator[Summary]:
        reductions = [self[rows].delayed_tally(centred) for rows in selections]
        return map(_summary_of, dask.compute(*reductions))

    def delayed_tally(self, centred: bool) -> Any:
        counts = (dask.delayed(_count)(chunk, centred) for chunk in self.chunks)
        tallies = db.from_delayed([dask.delayed(run) for run in batched(counts, _CHUNKS_A_MERGE)])
        # As a bag it would default to processes, and not to threads as arrays and frames do.
        # A bag's optimiser breaks shuffles, and would have each selection read the source anew.
        return tallies.reduction(_combine, _combine).to_delayed(optimize_graph=False)

    def map_blocks[T](self, function: Callable[[Rows], T]) -> list[T]:
        shared = share(function)
        visits = dask.compute(*(dask.delayed(_visit)(shared, chunk) for chunk in self.chunks))
        results, outlines, fingerprints = zip(*visits, strict=True)
        if not np.allclose(fingerprints, self.tally.fingerprints, rtol=1e-9, atol=0):
            raise ValueError(
                "The Dask collection's rows changed between two passes. If its files changed, fit "
                "again. A shuffle (set_index, merge) orders the rows anew in each pass: call "
                ".persist() on it first, or write it to Parquet."
            )
        self._outline = _join(list(outlines))
        return list(chain(*results))


class ChunkedData(Data):
    rows: ChunkedRows

    @property
    def is_dated(self) -> bool:
        return bool(date_levels(self.rows.tally.labels))

    @property
    def timeline(self) -> Timeline | None:
        return self.outline.timeline if self.is_dated else None

    @property
    def outline(self) -> Data:
        return self.rows.outline


def read_chunked(X: Any, y: Any, weights: Any, times: Any, groups: Any, owner: str) -> Data:
    """Describe the data from their metadata. Nothing is computed yet."""
    if times is not None or groups is not None:
        raise ValueError(
            "times, units and groups need all the rows in memory. With Dask, put the dates "
            "in the index, or pass the splits as cv."
        )
    table = unpack(empty(X), "X")
    for name, dtype in getattr(X, "dtypes", {}).items():
        if pd.api.types.is_string_dtype(dtype):
            raise ValueError(
                f"Column {name!r} holds text, whose levels Dask does not know. Call .categorize() "
                "on the DataFrame first, or convert numbers with dd.to_numeric."
            )
    schema = Schema.of(table)
    y = response_of(schema, table, y, owner)
    for position, levels in schema.levels.items():
        if _UNKNOWN_CATEGORIES in levels:
            raise ValueError(
                f"Column {schema.names[position]!r} is categorical, but Dask does not know its "
                "levels. Call .categorize() on the DataFrame first."
            )
    blank = read_rows(table, schema, empty(y), None, owner)
    rows = ChunkedRows(per_chunk(partial(_read_chunk, schema, owner), X, y, weights))
    return ChunkedData(rows, schema, targets=blank.targets)


def _read_chunk(schema: Schema, owner: str, X: Any, y: Any, weights: Any) -> Data:
    table = unpack(X, "X")
    for position in schema.levels:
        if pd.isna(X.iloc[:, position]).any():
            raise ValueError(
                f"Column {schema.names[position]!r} has missing values, which Dask cannot treat as "
                "a level. Name them first, with .cat.add_categories('none').fillna('none')."
            )
    return read_rows(table, schema, y, weights, owner)


def _select(data: Data, packed: np.ndarray) -> Data:
    rows = data.rows[np.unpackbits(packed, count=len(data)).astype(bool)]
    return Data(rows, data.schema, given=len(rows))


def _count(data: Data, centred: bool) -> _Tally:
    summary = data.rows.summarise(centred) if len(data) else None
    labels = None if data.labels is None else data.labels[:: 1 + data.given // _LABELS_READ]
    return _Tally(
        summary, [len(data)], [_fingerprint(data.rows)], data.given, labels, missing_codes(data)
    )


def _fingerprint(rows: Rows) -> list[float]:
    return [len(rows), np.abs(rows.y).sum(), rows.y[:3].sum(), np.sum(np.asarray(rows.X[:3]))]


def _combine(tallies: Iterable[_Tally]) -> _Tally:
    summaries, counts, prints, given, labels, codes = zip(*tallies, strict=True)
    parts = [summary for summary in summaries if summary is not None]
    labelled = [index for index in labels if index is not None]
    return _Tally(
        merge(parts) if parts else None,
        list(chain(*counts)),
        list(chain(*prints)),
        sum(given),
        labelled[0].append(labelled[1:]).unique()[:_LABELS_SAMPLED] if labelled else None,
        sum(codes, Counter()),
    )


def _summary_of(tally: _Tally) -> Summary:
    require_rows(sum(tally.counts), tally.given)
    assert tally.summary is not None
    return tally.summary._replace(totals=tally.summary.totals._replace(reflected=False))


def _visit[T](function: Callable[[Rows], T], data: Data) -> tuple[list[T], Data, list[float]]:
    rows = data.rows
    outline = replace(data, rows=Rows(np.empty((len(rows), 0)), rows.y, rows.weights))
    return rows.map_blocks(function) if len(rows) else [], outline, _fingerprint(rows)


def _stack(parts: list[Rows]) -> Rows:
    X, y, weights = ([getattr(part, name) for part in parts] for name in ("X", "y", "weights"))
    stacked = None if weights[0] is None else np.concatenate(weights)
    return Rows(np.concatenate(X), np.concatenate(y), stacked)


def _join(parts: list[Data]) -> Data:
    starts = np.cumsum([0, *(part.given for part in parts)])
    kept = None
    if any(part.kept is not None for part in parts):
        kept = np.concatenate(
            [part.positions + at for part, at in zip(parts, starts, strict=False)]
        )
    labels: pd.Index | None = parts[0].labels
    if labels is not None:
        labels = labels.append([part.labels for part in parts[1:]])
    rows = _stack([part.rows for part in parts])
    return replace(parts[0], rows=rows, labels=labels, given=int(starts[-1]), kept=kept)
