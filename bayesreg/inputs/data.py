"""The one path from the user's X, y, weights, times and groups to aligned, validated rows."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.inputs.alignment import Aligner
from bayesreg.inputs.columns import Schema, to_floats
from bayesreg.inputs.containers import Unpacked, is_dask, listed, rows_first, unpack
from bayesreg.inputs.dates import date_levels, index_times, require_no_stray_rows
from bayesreg.inputs.missing_codes import CodeCounts, count_codes, may_hold_codes, warn_of_codes
from bayesreg.inputs.timeline import Timeline
from bayesreg.numerics.problem import Array
from bayesreg.numerics.rows import Rows


@dataclass(frozen=True, eq=False)
class Data:
    """Rows with their labels. Rows of zero weight are gone, unless they were read for predicting.

    ``targets`` labels the columns of a 2-D y. ``kept`` gives each row's position among the
    ``given`` ones, where some were dropped. ``labels`` are those of the given rows.
    """

    rows: Rows
    schema: Schema
    labels: pd.Index | None = None
    targets: pd.Index | None = None
    y_name: Hashable = None
    given: int = 0
    kept: np.ndarray | None = None
    times: pd.Index | Timeline | None = None
    groups: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice | np.ndarray) -> "Data":
        """A fold: the rows keep their times and groups, but no labels."""
        chosen = self.rows[rows]
        return Data(
            chosen,
            self.schema,
            targets=self.targets,
            given=len(chosen),
            times=None if self.timeline is None else self.timeline[rows],
            groups=None if self.groups is None else self.groups[rows],
        )

    @cached_property
    def index(self) -> pd.Index:
        """The labels of the rows that are kept, or their positions."""
        labels = pd.RangeIndex(self.given) if self.labels is None else self.labels
        return labels if self.kept is None else labels[self.kept]

    @property
    def n_targets(self) -> int:
        return 1 if self.targets is None else len(self.targets)

    @property
    def outline(self) -> "Data":
        """The data with everything but X certain to be in memory."""
        return self

    @property
    def is_dated(self) -> bool:
        return self.times is not None or bool(date_levels(self.labels))

    @cached_property
    def timeline(self) -> Timeline | None:
        if isinstance(self.times, Timeline) or not self.is_dated:
            return self.times
        return Timeline.of(index_times(self.index) if self.times is None else self.times)

    def by_target(self, values: Array, index: pd.Index | None = None) -> Any:
        """Label an array whose last axis is the target, and drop that axis for a 1-D y."""
        if self.targets is None:
            one = values[..., 0]
            return one.item() if one.ndim == 0 else pd.Series(one, index, name=self.y_name)
        if values.ndim == 1:
            return pd.Series(values, self.targets)
        return pd.DataFrame(values, index, self.targets)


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
        from bayesreg.inputs.chunked import read_chunked

        return read_chunked(X, y, sample_weight, times, groups, owner)
    table = unpack(rows_first(X, y), "X")
    data = read_rows(table, Schema.of(table), y, sample_weight, times, groups, owner)
    require_rows(len(data), data.given)
    warn_of_codes(missing_codes(data))
    return data


def missing_codes(data: Data) -> CodeCounts:
    """In y, and in an X that has labelled columns, as one from a file does."""
    counts: CodeCounts = Counter()
    if data.schema.columns is not None and may_hold_codes(data.rows.X):
        counts += count_codes(data.rows.X, data.schema, "X")
    if may_hold_codes(data.rows.y):
        counts += count_codes(data.rows.y, _target_schema(data.targets, data.y_name), "y")
    return counts


def require_rows(kept: int, given: int) -> None:
    if not given:
        raise ValueError("X has 0 samples (rows), and a fit needs at least 1.")
    if not kept:
        raise ValueError("Every sample_weight is zero. Give at least one row a weight.")


def read_rows(
    table: Unpacked, schema: Schema, y: Any, weights: Any, times: Any, groups: Any, owner: str
) -> Data:
    """Read any number of training rows, and drop those of zero weight."""
    require_no_stray_rows(table.rows)
    data = _read(table, schema, y, weights, times, groups, owner)
    if data.rows.weights is not None and not data.rows.weights.all():
        kept = np.flatnonzero(data.rows.weights)
        data = replace(
            data,
            rows=data.rows[kept],
            kept=kept,
            times=None if data.times is None else data.times[kept],
            groups=None if data.groups is None else data.groups[kept],
        )
    if data.groups is not None and (missing := np.sum(data.groups < 0)):
        raise ValueError(f"groups has {missing} missing values. Give every row a group.")
    return _finite(data)


def read_new(
    schema: Schema, targets: pd.Index | None, X: Any, y: Any, sample_weight: Any, owner: str
) -> Data:
    """Read rows to predict or score, with the columns of a fit. ``y`` may be None."""
    table = unpack(X, "X")
    data = _finite(_read(table, schema, y, sample_weight, None, None, owner))
    if y is not None:
        data = _match_targets(data, targets, unpack(y, "y").columns is not None)
    if data.labels is None and table.columns is not None:
        return replace(data, labels=pd.RangeIndex(len(data)))
    return data


def _match_targets(data: Data, targets: pd.Index | None, by_label: bool) -> Data:
    count, found = 1 if targets is None else len(targets), data.rows.y.shape[1]
    if found != count:
        raise ValueError(f"y has {found} column(s), but the model was fitted to {count}.")
    if targets is None or data.targets is None:
        return data
    positions = data.targets.get_indexer(targets)
    if not by_label or (isinstance(targets, pd.RangeIndex) and (positions < 0).all()):
        return data
    if (positions < 0).any():
        raise ValueError(f"y is missing the target(s) {listed(targets[positions < 0])}.")
    return replace(data, rows=replace(data.rows, y=data.rows.y[:, positions]))


def _read(
    table: Unpacked, schema: Schema, y: Any, weights: Any, times: Any, groups: Any, owner: str
) -> Data:
    matrix = schema.encode(table, owner)
    aligner = Aligner(len(matrix), table.rows)
    response, targets, y_name = np.empty((len(matrix), 0)), None, None
    if y is not None:
        response, targets, y_name = _read_response(aligner.align(y, "y"))
    if weights is not None:
        weights = _read_weights(weights, aligner)
    if times is not None:
        times = pd.Index(aligner.vector(times, "times"))
    if groups is not None:
        groups = pd.factorize(aligner.vector(groups, "groups"), sort=True)[0]
    rows = Rows(matrix, response, weights)
    return Data(rows, schema, aligner.labels, targets, y_name, len(matrix), None, times, groups)


def _finite(data: Data) -> Data:
    data.schema.require_finite(data.rows.X, "X")
    if not np.abs(data.rows.y).max(initial=0) < 1e70:
        _target_schema(data.targets, data.y_name).require_finite(data.rows.y, "y")
    return data


def _target_schema(targets: pd.Index | None, name: Hashable) -> Schema:
    names = pd.Index(["y" if name is None else name]) if targets is None else targets
    return Schema(len(names), names.to_flat_index())


def _read_response(y: Unpacked) -> tuple[Array, pd.Index | None, Hashable]:
    values, targets, name = y.values, None, getattr(y.values, "name", None)
    if values.ndim == 1:
        values = values[:, None] if isinstance(values, np.ndarray) else values.to_frame()
    elif values.ndim > 2 or not values.shape[1]:
        raise ValueError(f"y must be a vector or a table, but has the shape {values.shape}.")
    elif values.shape[1] == 1:
        name = None if y.columns is None else y.columns[0]
    else:
        columns = pd.RangeIndex(values.shape[1]) if y.columns is None else y.columns
        targets, name = (
            Schema(len(columns), columns.to_flat_index()).features.rename("target"),
            None,
        )
        if not targets.is_unique:
            raise ValueError(f"y repeats the column(s) {listed(targets[targets.duplicated()])}.")
    if isinstance(values, np.ndarray) and values.dtype == float:
        return values, targets, name
    return to_floats(values, "y", _target_schema(targets, name)), targets, name


def _read_weights(weights: Any, aligner: Aligner) -> Array:
    if np.isscalar(weights):
        weights = np.full(aligner.count, weights)
    schema = Schema(1, pd.Index(["sample_weight"]))
    matrix = to_floats(aligner.vector(weights, "sample_weight").to_frame(), "the weights", schema)
    schema.require_finite(matrix, "sample_weight")
    if negative := np.sum(matrix < 0):
        raise ValueError(f"sample_weight has {negative} negative values. Weights are precisions.")
    return matrix[:, 0]
