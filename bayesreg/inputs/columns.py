"""What a table's columns are, and which features each becomes."""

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
from bayesreg.runtime import Indices, listed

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
        values, columns = two_dimensional(table), table.columns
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
            require_unique(flat)
        if imputes and sparse.issparse(values):
            values = to_matrix(values, lambda: schema.names, imputes)
        if imputes or not is_numeric(values):
            schema = schema._with_levels(pd.DataFrame(values))
        if flat is not None:
            require_unique(schema.features)
        return schema

    def _with_levels(self, frame: pd.DataFrame) -> "Schema":
        levels, has_gaps = {}, frame.isna().any().to_numpy()
        for position, dtype in enumerate(frame.dtypes):
            if dtype.kind not in "OUS":
                continue
            if is_factor(column := frame.iloc[:, position], self.names[position]):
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
            own = own if position in self.levels else [text]
            own += [f"{text}[{MISSING}]"] * (position in self.gaps)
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


@lru_cache(maxsize=4)
def _default_names(width: int) -> np.ndarray:
    names = np.array([f"x{position}" for position in range(width)], dtype=object)
    names.flags.writeable = False
    return names


def two_dimensional(table: Unpacked) -> Any:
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
    require_unique(table.columns)
    return pd.DataFrame(table.values).set_axis(table.columns, axis=1)


def require_unique(labels: pd.Index) -> None:
    if not labels.is_unique:
        repeated = listed(labels[labels.duplicated()].unique())
        raise ValueError(f"X has duplicate column names: {repeated}. Rename or drop them.")
