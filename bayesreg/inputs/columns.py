"""From a table's columns to a matrix of floats, the same way in fitting and predicting."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.inputs.containers import Unpacked
from bayesreg.runtime import Array, listed, require_memory

_LARGEST = 1e75  # fourth powers of the data must stay finite
_TEMPORAL_KINDS = {"date", "datetime", "datetime64", "period", "time", "timedelta", "timedelta64"}


@dataclass(frozen=True, eq=False)
class Schema:
    """The columns of X at fitting: their labels, and the levels of categorical ones by position."""

    width: int
    columns: pd.Index | None = None
    levels: Mapping[int, pd.Index] = field(default_factory=dict)
    dims: tuple[Hashable, ...] = ()  # of a DataArray, rows first

    @classmethod
    def of(cls, table: Unpacked) -> "Schema":
        values, columns = _two_dimensional(table), table.columns
        if not values.shape[1]:
            raise ValueError(
                f"X has 0 feature(s) (shape={values.shape}) while a minimum of 1 is required."
            )
        if columns is None:
            return cls(values.shape[1], dims=table.dims)
        levels = {}
        if isinstance(values, pd.DataFrame):
            for position, dtype in enumerate(values.dtypes.to_numpy()):
                if isinstance(dtype, pd.CategoricalDtype):
                    levels[position] = dtype.categories
        schema = cls(len(columns), columns.to_flat_index(), levels, table.dims)
        _require_unique(schema.names)
        _require_unique(schema.features)
        return schema

    @cached_property
    def names(self) -> pd.Index:
        if self.columns is None:
            return pd.Index(_default_names(self.width))
        return self.columns

    @cached_property
    def spans(self) -> np.ndarray:
        """How many features each column becomes."""
        spans = np.ones(self.width, dtype=int)
        spans[list(self.levels)] = [max(len(levels), 1) for levels in self.levels.values()]
        return spans

    @cached_property
    def features(self) -> pd.Index:
        """A label for each coefficient: text, unless all are integers."""
        if not self.levels and self.names.inferred_type in ("string", "integer"):
            return self.names.rename("feature")
        labels = []
        for position, name in enumerate(self.names):
            text = "_".join(map(str, name)) if isinstance(name, tuple) else str(name)
            labels += [f"{text}[{level}]" for level in self.levels.get(position, [])] or [text]
        return pd.Index(labels, name="feature")

    @property
    def n_features(self) -> int:
        return int(self.spans.sum()) if self.levels else self.width

    @property
    def feature_labels(self) -> np.ndarray:
        """``features`` as xarray takes them."""
        return _default_names(self.width) if self.columns is None else self.features.to_numpy()

    @property
    def has_text_names(self) -> bool:
        return self.columns is not None and self.columns.inferred_type == "string"

    def is_transposed(self, table: Unpacked) -> bool:
        """Whether a ``DataArray`` has its features first, by their dimension's name or labels."""
        if len(table.dims) != 2:
            return False
        if set(table.dims) & set(self.dims):
            return table.dims[0] == self.dims[1] or table.dims[1] == self.dims[0]
        first, second = (
            self.columns is not None and labels is not None and self.columns.isin(labels).all()
            for labels in (table.rows, table.columns)
        )
        return bool(first and not second)

    def encode(self, table: Unpacked, owner: str) -> Array:
        """Columns are matched by label where both tables have labels. Others are ignored."""
        values = self._select(table, owner)
        if not self.levels:
            return to_floats(values, "X", self)
        frame = pd.DataFrame(values)
        require_memory(
            2.0 * len(frame) * len(self.features),
            f"Encoding X as {len(self.features):,} features",
            f"Merge rare levels of {self.names[self.spans.argmax()]!r}, or drop that column.",
        )
        matrix = np.zeros((len(frame), len(self.features)))
        starts = np.cumsum(self.spans) - self.spans
        plain = [position for position in range(self.width) if position not in self.levels]
        numbers = frame.iloc[:, plain]
        matrix[:, starts[plain]] = to_floats(numbers, "X", Schema(len(plain), self.names[plain]))
        for position, levels in self.levels.items():
            codes = _level_codes(frame.iloc[:, position], levels, self.names[position])
            cells = np.arange(len(frame)), starts[position] + np.maximum(codes, 0)
            matrix[cells] = np.where(codes < 0, np.nan, 1.0)
        return matrix

    def _select(self, table: Unpacked, owner: str) -> Any:
        values = _two_dimensional(table)
        if self.columns is None or table.columns is None:
            if values.shape[1] != self.width:
                raise ValueError(
                    f"X has {values.shape[1]} features, but {owner} is expecting {self.width} "
                    "features as input."
                )
            return values
        if table.columns is self.columns or table.columns.equals(self.columns):
            return values
        _require_unique(given := table.columns.to_flat_index())
        positions = given.get_indexer(self.columns)
        if (positions < 0).any():
            raise ValueError(
                f"X is missing the column(s) {listed(self.columns[positions < 0])}, which {owner} "
                "was fitted on. Columns are matched by label: add or rename them."
            )
        return values[:, positions] if isinstance(values, np.ndarray) else values.iloc[:, positions]

    def require_finite(self, matrix: Array, what: str) -> None:
        """Raise, naming the columns, unless every value is a number of a workable size."""
        flat = matrix.ravel(order="K")
        with np.errstate(all="ignore"):
            if flat @ flat < _LARGEST**2:
                return
        names = self.names.repeat(self.spans)
        faults = [
            (np.isnan(matrix), "missing values (NaN)", "Drop those rows, or impute the values."),
            (np.isinf(matrix), "infinite values (inf)", "Drop those rows, or replace the values."),
            (np.abs(matrix) > _LARGEST, f"values beyond {_LARGEST:g}", "Rescale them."),
        ]
        for found, fault, remedy in faults:
            counts = found.sum(axis=0)
            if len(columns := np.flatnonzero(counts)):
                where = ", ".join(f"{listed(names[[at]])} ({counts[at]})" for at in columns[:20])
                more = f" and {len(columns) - 20} more" if len(columns) > 20 else ""
                raise ValueError(f"{what} has {fault}, by column: {where}{more}. {remedy}")


@lru_cache(maxsize=4)
def _default_names(width: int) -> np.ndarray:
    names = np.array([f"x{position}" for position in range(width)], dtype=object)
    names.flags.writeable = False
    return names


def _two_dimensional(table: Unpacked) -> Any:
    if table.values.ndim != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but has the shape {table.values.shape}. "
            "Reshape your data: X.reshape(-1, 1) or X.to_frame() for one column, and "
            "X.reshape(1, -1) or X.iloc[[i]] for one row."
        )
    return table.values


def _require_unique(labels: pd.Index) -> None:
    if not labels.is_unique:
        repeated = listed(labels[labels.duplicated()].unique())
        raise ValueError(f"X has duplicate column names: {repeated}. Rename or drop them.")


def _level_codes(column: pd.Series, levels: pd.Index, name: Hashable) -> np.ndarray:
    codes = levels.get_indexer(pd.Index(column))
    if (unseen := (codes < 0) & column.notna().to_numpy()).any():
        raise ValueError(
            f"Column {name!r} has the unseen level(s) {listed(list(column[unseen].unique()))}. "
            "Drop those rows, or add the level to the column's categories before fitting."
        )
    return codes


def to_floats(values: Any, what: str, schema: Schema) -> Array:
    """A 2-D array or frame as float64, with NaN where missing. It is copied only if it must be."""
    is_array = isinstance(values, np.ndarray)
    dtypes = {values.dtype} if is_array else set(values.dtypes.to_numpy())
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return values.astype(float, copy=False) if is_array else values.to_numpy(dtype=float)
    matrix = np.empty(values.shape, order="F")
    for position, name in enumerate(schema.names):
        column = pd.Series(values[:, position]) if is_array else values.iloc[:, position]
        matrix[:, position] = _column_floats(column, f"Column {name!r} of {what}")
    return matrix


def _column_floats(column: pd.Series, where: str) -> Array:
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=float, na_value=np.nan)
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if kind == "complex":
        raise ValueError(f"Complex data not supported. {where} is complex: take its real part.")
    if kind == "categorical":
        raise ValueError(
            f"{where} is categorical, where numbers are expected. If its levels are numbers, "
            "convert it with .astype(float)."
        )
    if kind in _TEMPORAL_KINDS or column.dtype.kind in "mM":
        raise ValueError(
            f"{where} holds dates or durations. If it dates the rows, move it to the index with "
            ".set_index(...). To use it as a predictor, convert it to a number, such as "
            "(dates - dates.min()).dt.days."
        )
    cells = column.to_numpy(dtype=object, na_value=np.nan)
    if texts := [cell for cell in cells if isinstance(cell, str | bytes)]:
        example = texts[pd.to_numeric(pd.Series(texts), errors="coerce").isna().argmax()]
        raise ValueError(
            f"{where} holds text, such as {example!r}. Convert numbers with pd.to_numeric "
            "(or read them with pd.read_csv(..., thousands=',')), dates with pd.to_datetime, and "
            "labels with .astype('category')."
        )
    try:
        return cells.astype(float)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{where} is not numeric: {error}. Convert or drop it.") from None
