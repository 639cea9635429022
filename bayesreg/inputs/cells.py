"""What a column holds: numbers, levels, or something that could be either."""

import re
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesreg.inputs.containers import MOST_DENSIFIED
from bayesreg.inputs.dates import is_date_text
from bayesreg.linalg import Matrix, SplitMatrix
from bayesreg.runtime import Array, listed

_UNNAMED = pd.Index([])
_TEMPORAL_KINDS = {"date", "datetime", "datetime64", "period", "time", "timedelta", "timedelta64"}
_NUMBER_TEXT = re.compile(
    r"[-+\u2212(]?[$€£¥]? ?[-+]?(\d[\d,.' \u00a0\u202f]*|[.,]\d+)([eE][-+]?\d+)? ?[%$€£)]?"
)
_LEVELS_JUDGED = 1000


def is_factor(column: pd.Series, name: Hashable, *, judge: bool = True) -> bool:
    """Whether a column is categorical or text. Text that may mean something else raises."""
    if _is_categorical(column.dtype):
        return True
    if column.dtype.kind not in "OUS":
        return False
    values = column.dropna()
    if not any(isinstance(cell, str | bytes) for cell in values.tolist()):
        return False
    if judge:
        _require_labels(values, name)
    return True


def _require_labels(values: pd.Series, name: Hashable) -> None:
    distinct = values.unique()
    texts = [
        (cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)).strip()
        for cell in distinct[:_LEVELS_JUDGED]
    ]
    as_levels = "If they are labels, use .astype('category')."
    for kind, matches, conversion in (
        ("dates", is_date_text, "pd.to_datetime, and move them to the index"),
        (
            "numbers",
            _NUMBER_TEXT.fullmatch,
            "pd.to_numeric (or read them with thousands=',' and na_values)",
        ),
    ):
        if 2 * len(found := list(filter(matches, texts))) > len(texts):
            example = found[pd.to_numeric(pd.Series(found), errors="coerce").isna().argmax()]
            strays = [text for text in texts if not matches(text)]
            beside = f", beside {listed(strays, 3)}" if strays else ""
            raise ValueError(
                f"Column {name!r} holds text that looks like {kind}, such as {example!r}{beside}. "
                f"If they are {kind}, convert them with {conversion}. {as_levels}"
            )
    if len(distinct) == len(values):
        raise ValueError(
            f"Column {name!r} holds text in which no value repeats, such as {texts[0]!r}. If it "
            f"names the rows, move it to the index with .set_index({name!r}). If it holds numbers, "
            f"convert them with pd.to_numeric. {as_levels}"
        )


def _is_categorical(dtype: Any) -> bool:
    return isinstance(dtype, pd.CategoricalDtype) or str(dtype).startswith("dictionary<")


def as_factor(column: pd.Series) -> pd.Series:
    """The column as a pandas categorical, with any levels that it declares."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    if _is_categorical(column.dtype):
        import pyarrow as pa

        return pd.Series(pa.array(column).to_pandas().array, column.index)
    return column.astype("category")


def is_numeric(values: Any) -> bool:
    """Whether a 2-D array or frame holds nothing but NumPy's own numbers."""
    dtypes = (
        {values.dtype} if not isinstance(values, pd.DataFrame) else set(values.dtypes.to_numpy())
    )
    return all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)


def to_floats(values: Any, what: str, names: pd.Index) -> Array:
    """A 2-D array or frame as float64, with NaN where missing. It is copied only if it must be."""
    is_array = isinstance(values, np.ndarray)
    if is_numeric(values):
        return values.astype(float, copy=False) if is_array else values.to_numpy(dtype=float)
    matrix = np.empty(values.shape, order="F")
    for position, name in enumerate(names):
        column = pd.Series(values[:, position]) if is_array else values.iloc[:, position]
        matrix[:, position] = column_floats(column, f"Column {name!r} of {what}")
    return matrix


def to_matrix(values: Any, names: Callable[[], pd.Index], imputes: bool) -> Matrix:
    """X as float64, where sparse columns stay sparse. Only an error calls for the ``names``."""
    if sparse.issparse(values):
        return np.asarray(SplitMatrix.of(values)) if imputes else SplitMatrix.of(values)
    if is_numeric(values):
        return to_floats(values, "X", _UNNAMED)
    if isinstance(values, np.ndarray) or values.size <= MOST_DENSIFIED or imputes:
        return to_floats(values, "X", names())
    is_kept = np.array(
        [
            isinstance(kind, pd.SparseDtype) and kind.kind in "biuf" and kind.fill_value == 0
            for kind in values.dtypes
        ]
    )
    if not is_kept.any():
        return to_floats(values, "X", names())
    others = sparse.csc_array(to_floats(values.iloc[:, ~is_kept], "X", names()[~is_kept]))
    both = sparse.hstack([values.iloc[:, is_kept].sparse.to_coo(), others], format="csc")
    return SplitMatrix.of(both[:, np.argsort(np.argsort(~is_kept, kind="stable"))])


def column_floats(column: pd.Series, where: str) -> Array:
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
            "(or read them with pd.read_csv(..., thousands=','))."
        )
    try:
        return cells.astype(float)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{where} is not numeric: {error}. Convert or drop it.") from None
