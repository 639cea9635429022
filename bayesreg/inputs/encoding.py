"""From a table to a matrix of floats, the same way in fitting and predicting."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesreg.inputs.cells import as_factor, to_matrix
from bayesreg.inputs.columns import MISSING, Schema, as_frame, require_unique, two_dimensional
from bayesreg.inputs.containers import Unpacked
from bayesreg.linalg import MANY_LEVELS, Matrix, SplitMatrix, dense_part, is_sparse
from bayesreg.runtime import Array, Indices, listed, warn

_LARGEST = 1e75  # fourth powers of the data must stay finite
# Past this size, or with many levels, the indicators of factors are kept sparse.
_MOST_DENSE_CELLS = 3e7


def encode(schema: Schema, table: Unpacked, owner: str) -> tuple[Matrix, Array | None]:
    """X, and ``Rows.unseen``. Columns are matched by label where both tables have labels."""
    if schema.formula is None:
        values, slopes = _select(schema, table, owner), dict[int, Array]()
    else:
        values, slopes = schema.formula.evaluate(as_frame(table))
    if schema.is_plain:
        return to_matrix(values, lambda: schema.names, schema.imputes), None
    frame = pd.DataFrame(values.toarray() if sparse.issparse(values) else values)
    plain = np.delete(np.arange(schema.width), list(schema.levels))
    numbers = to_matrix(frame.iloc[:, plain], lambda: schema.names[plain], schema.imputes)
    rest, unseen = _indicators(schema, frame, slopes, owner)
    if isinstance(numbers, SplitMatrix):
        own = numbers.rest
        placed = sparse.csr_array((own.data, schema.numeric[own.indices], own.indptr), rest.shape)
        positions = schema.numeric[numbers.positions]
        return SplitMatrix(numbers.dense, positions, rest + placed, True), unseen
    marked = np.isin(plain, schema.gaps)
    dense = np.hstack([numbers, np.isnan(numbers[:, marked])])
    positions = np.concatenate([schema.numeric, schema.numeric[marked] + 1])
    matrix = SplitMatrix(dense[:, positions.argsort()], np.sort(positions), rest)
    count = schema.n_features - len(positions)
    is_large = count > MANY_LEVELS or count * len(frame) > _MOST_DENSE_CELLS
    return matrix if is_large else np.asarray(matrix), unseen


def level_numbers(schema: Schema, table: Unpacked, owner: str) -> Indices:
    """Rows x factors: a number for each distinct level, seen or not."""
    values = (
        schema.formula.evaluate(as_frame(table))[0]
        if schema.formula
        else _select(schema, table, owner)
    )
    frame = pd.DataFrame(values)
    return np.column_stack([as_factor(frame.iloc[:, at]).cat.codes + 1 for at in schema.levels])


def _indicators(
    schema: Schema, frame: pd.DataFrame, slopes: dict[int, Array], owner: str
) -> tuple[Any, Array | None]:
    shape = len(frame), len(schema.levels)
    features = np.empty(shape, np.intp)
    values = np.ones(shape)
    is_unseen = np.empty(shape, bool)
    strangers = []
    for at, (position, levels) in enumerate(schema.levels.items()):
        column, name = as_factor(frame.iloc[:, position]).cat, schema.names[position]
        known = np.append(
            levels.get_indexer(column.categories), len(levels) if position in schema.gaps else -1
        )
        codes = known[column.codes.to_numpy()]
        features[:, at] = schema.starts[position] + np.maximum(codes, 0)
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
    matrix = sparse.csr_array(cells, (len(frame), schema.n_features))
    return matrix, values * is_unseen if strangers else None


def _select(schema: Schema, table: Unpacked, owner: str) -> Any:
    values = two_dimensional(table)
    if schema.columns is None or table.columns is None:
        if values.shape[1] != schema.width:
            raise ValueError(
                f"X has {values.shape[1]} features, but {owner} is expecting {schema.width} "
                "features as input."
            )
        return values
    if table.columns is schema.columns or table.columns.equals(schema.columns):
        return values
    require_unique(given := table.columns.to_flat_index())
    positions = given.get_indexer(schema.columns)
    if (positions < 0).any():
        raise ValueError(
            f"X is missing the column(s) {listed(schema.columns[positions < 0])}, which {owner} "
            "was fitted on. Columns are matched by label: add or rename them."
        )
    return values[:, positions] if isinstance(values, np.ndarray) else values.iloc[:, positions]


def require_finite(schema: Schema, matrix: Matrix, what: str) -> None:
    """Raise, naming the columns, unless every value is a number of a workable size."""
    if is_sparse(matrix) and not (is_fine := np.abs(matrix.rest.data) < _LARGEST).all():
        faulty = np.union1d(matrix.rest.indices[~is_fine], matrix.positions)
        matrix = SplitMatrix(matrix.columns(faulty), faulty, matrix.rest)
    matrix, features = dense_part(matrix)
    flat = matrix.ravel(order="K")
    with np.errstate(all="ignore"):
        if flat @ flat < _LARGEST**2:
            return
    names = schema.names.repeat(schema.spans)[features]
    remedy = "Drop those rows" + ", or pass missing='impute'" * (what == "X")
    faults = [
        (np.isnan(matrix) & (not schema.imputes), "missing values (NaN)", f"{remedy}."),
        (np.isinf(matrix), "infinite values (inf)", "Drop those rows, or replace the values."),
        (np.abs(matrix) > _LARGEST, f"values beyond {_LARGEST:g}", "Rescale them."),
    ]
    for found, fault, remedy in faults:
        counts = found.sum(axis=0)
        if len(columns := np.flatnonzero(counts)):
            where = ", ".join(f"{listed(names[[at]])} ({counts[at]})" for at in columns[:20])
            more = f" and {len(columns) - 20} more" if len(columns) > 20 else ""
            raise ValueError(f"{what} has {fault}, by column: {where}{more}. {remedy}")
