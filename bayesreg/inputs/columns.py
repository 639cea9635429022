"""From a table's columns to a matrix of floats, the same way in fitting and predicting."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesreg.inputs.cells import as_factor, is_factor, is_numeric, to_matrix
from bayesreg.inputs.containers import Unpacked
from bayesreg.inputs.formula import Formula
from bayesreg.linalg import MANY_LEVELS, Matrix, SplitMatrix, dense_part, is_sparse
from bayesreg.runtime import Array, Indices, listed, warn

_LARGEST = 1e75  # fourth powers of the data must stay finite
# Past this size, or with many levels, the indicators of factors are kept sparse.
_MOST_DENSE_CELLS = 3e7
MISSING = "<NA>"


@dataclass(frozen=True, eq=False)
class Schema:
    """How a table becomes features. With a ``formula``, its terms stand for the table's columns.

    Factors have ``levels``, by position. A position in ``gaps`` had missing values in training, so
    it has one more feature that marks them.
    """

    width: int
    columns: pd.Index | None = None
    levels: Mapping[int, pd.Index] = field(default_factory=dict)
    dims: tuple[Hashable, ...] = ()  # of a DataArray, rows first
    gaps: tuple[int, ...] = ()
    imputes: bool = False
    formula: Formula | None = None
    roles: Mapping[str, str] = field(default_factory=dict)  # the columns of times and units

    @classmethod
    def of(cls, table: Unpacked, formula: Any = None, imputes: bool = False) -> "Schema":
        values, columns = _two_dimensional(table), table.columns
        if not values.shape[1]:
            raise ValueError(
                f"X has 0 feature(s) (shape={values.shape}) while a minimum of 1 is required."
            )
        if formula is not None:
            formula = Formula.parse(formula, as_frame(table))
            values = formula.evaluate(as_frame(table))[0]
            columns = values.columns
        flat = None if columns is None else columns.to_flat_index()
        schema = cls(values.shape[1], flat, {}, table.dims, (), imputes, formula)
        if flat is not None:
            _require_unique(flat)
        if imputes and sparse.issparse(values):
            values = to_matrix(values, lambda: schema.names, imputes)
        if imputes or not is_numeric(values):
            schema = schema._with_levels(pd.DataFrame(values))
        if flat is not None:
            _require_unique(schema.features)
        return schema

    def _with_levels(self, frame: pd.DataFrame) -> "Schema":
        levels, has_gaps = {}, frame.isna().any().to_numpy()
        for position, dtype in enumerate(frame.dtypes):
            if dtype.kind in "OUS" and is_factor(
                column := frame.iloc[:, position], self.names[position]
            ):
                levels[position] = as_factor(column).cat.categories
        gaps = [at for at in np.flatnonzero(has_gaps).tolist() if self.imputes or at in levels]
        return replace(self, levels=levels, gaps=tuple(gaps))

    @property
    def inputs(self) -> pd.Index:
        """The columns of the table that are read."""
        return self.names if self.formula is None else pd.Index(self.formula.inputs)

    @property
    def is_plain(self) -> bool:
        """Whether each column is one feature."""
        return not (self.levels or self.gaps)

    @cached_property
    def names(self) -> pd.Index:
        if self.columns is None:
            return pd.Index(_default_names(self.width))
        return self.columns

    @cached_property
    def spans(self) -> Indices:
        """How many features each column becomes."""
        spans = np.ones(self.width, dtype=np.intp)
        spans[list(self.levels)] = [len(levels) for levels in self.levels.values()]
        spans[list(self.gaps)] += 1
        return np.maximum(spans, 1)

    @cached_property
    def starts(self) -> Indices:
        return np.cumsum(self.spans) - self.spans

    @cached_property
    def numeric(self) -> Indices:
        """The features that are columns of numbers, and neither levels nor marks of a gap."""
        return np.arange(self.width) if self.is_plain else np.delete(self.starts, list(self.levels))

    def features_of(self, position: int) -> Indices:
        return self.starts[position] + np.arange(self.spans[position])

    def features_by_input(self) -> list[Indices]:
        """For each of ``inputs``, the features that it goes into."""
        if self.formula is None:
            return [self.features_of(position) for position in range(self.width)]
        uses = [{name for one in term for name in one.inputs} for term in self.formula.terms]
        return [
            np.flatnonzero(np.repeat([name in used for used in uses], self.spans))
            for name in self.inputs
        ]

    def has_slopes(self, position: int) -> bool:
        """Whether a factor's levels multiply a number."""
        return self.formula is not None and not self.formula.terms[position][0].is_factor

    @cached_property
    def features(self) -> pd.Index:
        """A label for each coefficient: text, unless all are integers."""
        if self.is_plain and self.names.inferred_type in ("string", "integer"):
            return self.names.rename("feature")
        labels = []
        for position, name in enumerate(self.names):
            text = "_".join(map(str, name)) if isinstance(name, tuple) else str(name)
            own = [f"{text}[{level}]" for level in self.levels.get(position, [])]
            own = (own if position in self.levels else [text]) + [f"{text}[{MISSING}]"] * (
                position in self.gaps
            )
            labels += own or [text]
        return pd.Index(labels, name="feature")

    @property
    def n_features(self) -> int:
        return self.width if self.is_plain else int(self.spans.sum())

    @property
    def feature_labels(self) -> np.ndarray:
        """``features`` as xarray takes them."""
        return (
            _default_names(self.width)
            if self.columns is None and self.is_plain
            else self.features.to_numpy()
        )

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

    def encode(self, table: Unpacked, owner: str) -> tuple[Matrix, Array | None]:
        """X, and ``Rows.unseen``. Columns are matched by label where both tables have labels."""
        if self.formula is None:
            values, slopes = self._select(table, owner), dict[int, Array]()
        else:
            values, slopes = self.formula.evaluate(as_frame(table))
        if self.is_plain:
            return to_matrix(values, lambda: self.names, self.imputes), None
        frame = pd.DataFrame(values.toarray() if sparse.issparse(values) else values)
        plain = np.delete(np.arange(self.width), list(self.levels))
        numbers = to_matrix(frame.iloc[:, plain], lambda: self.names[plain], self.imputes)
        rest, unseen = self._indicators(frame, slopes, owner)
        if isinstance(numbers, SplitMatrix):
            own = numbers.rest
            placed = sparse.csr_array((own.data, self.numeric[own.indices], own.indptr), rest.shape)
            return SplitMatrix(
                numbers.dense, self.numeric[numbers.positions], rest + placed, True
            ), unseen
        marked = np.isin(plain, self.gaps)
        dense = np.hstack([numbers, np.isnan(numbers[:, marked])])
        positions = np.concatenate([self.numeric, self.numeric[marked] + 1])
        matrix = SplitMatrix(dense[:, positions.argsort()], np.sort(positions), rest)
        count = self.n_features - len(positions)
        is_large = count > MANY_LEVELS or count * len(frame) > _MOST_DENSE_CELLS
        return matrix if is_large else np.asarray(matrix), unseen

    def level_numbers(self, table: Unpacked, owner: str) -> Indices:
        """Rows x factors: a number for each distinct level, seen or not."""
        values = (
            self.formula.evaluate(as_frame(table))[0]
            if self.formula
            else self._select(table, owner)
        )
        frame = pd.DataFrame(values)
        return np.column_stack([as_factor(frame.iloc[:, at]).cat.codes + 1 for at in self.levels])

    def _indicators(
        self, frame: pd.DataFrame, slopes: dict[int, Array], owner: str
    ) -> tuple[Any, Array | None]:
        shape = len(frame), len(self.levels)
        features = np.empty(shape, np.intp)
        values = np.ones(shape)
        is_unseen = np.empty(shape, bool)
        strangers = []
        for at, (position, levels) in enumerate(self.levels.items()):
            column, name = as_factor(frame.iloc[:, position]).cat, self.names[position]
            known = np.append(
                levels.get_indexer(column.categories), len(levels) if position in self.gaps else -1
            )
            codes = known[column.codes.to_numpy()]
            features[:, at] = self.starts[position] + np.maximum(codes, 0)
            is_unseen[:, at] = codes < 0
            values[:, at] = slopes.get(position, 1.0)
            if not np.abs(values[:, at]).max(initial=0) < _LARGEST:
                raise ValueError(
                    f"The numbers that multiply the levels in {name!r} have missing or infinite "
                    "values. Drop those rows, or fill the values in."
                )
            if len(new := np.unique(column.codes.to_numpy()[codes < 0])):
                labels = [MISSING if code < 0 else column.categories[code] for code in new]
                strangers.append(f"{listed(labels)} in {name!r}")
        if strangers:
            warn(
                f"{owner} has not seen the level(s) {'; '.join(strangers)}. Such a level's effect "
                "comes from the prior, whose mean is 0."
            )
        starts = np.arange(len(frame) + 1) * shape[1]
        cells = np.where(is_unseen, 0.0, values).ravel(), features.ravel(), starts
        return sparse.csr_array(
            cells, (len(frame), self.n_features)
        ), values * is_unseen if strangers else None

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

    def require_finite(self, matrix: Matrix, what: str) -> None:
        """Raise, naming the columns, unless every value is a number of a workable size."""
        if is_sparse(matrix) and not (is_fine := np.abs(matrix.rest.data) < _LARGEST).all():
            faulty = np.union1d(matrix.rest.indices[~is_fine], matrix.positions)
            matrix = SplitMatrix(matrix.columns(faulty), faulty, matrix.rest)
        matrix, features = dense_part(matrix)
        flat = matrix.ravel(order="K")
        with np.errstate(all="ignore"):
            if flat @ flat < _LARGEST**2:
                return
        names = self.names.repeat(self.spans)[features]
        remedy = "Drop those rows" + ", or pass missing='impute'" * (what == "X")
        faults = [
            (np.isnan(matrix) & (not self.imputes), "missing values (NaN)", f"{remedy}."),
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


def as_frame(table: Unpacked) -> pd.DataFrame:
    if table.columns is None:
        raise ValueError("A formula needs a table with named columns, such as a DataFrame.")
    _require_unique(table.columns)
    return pd.DataFrame(table.values).set_axis(table.columns, axis=1)


def _require_unique(labels: pd.Index) -> None:
    if not labels.is_unique:
        repeated = listed(labels[labels.duplicated()].unique())
        raise ValueError(f"X has duplicate column names: {repeated}. Rename or drop them.")
