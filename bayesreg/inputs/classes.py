"""A y of two labels, as zeros and ones."""

from typing import Any

import numpy as np
import pandas as pd

from bayesreg.inputs.containers import Unpacked, unpack
from bayesreg.inputs.targets import Targets
from bayesreg.runtime import Array, listed, warn

_FEWEST_ROWS_TO_SUSPECT = 8


def as_indicator(y: Any, classes: np.ndarray | None = None) -> tuple[Unpacked, np.ndarray]:
    """y as 0, 1 or NaN, and the sorted ``classes`` that these stand for, unless those are known."""
    table = unpack(y, "y")
    cells = np.asarray(table.values)
    if cells.ndim not in (1, 2) or cells.size != len(cells):
        raise ValueError(
            f"family='bernoulli' takes one target, but y has the shape {cells.shape}. Pass one "
            "column of y at a time."
        )
    is_known = ~pd.isna(cells)
    if cells.dtype.kind == "c" or (cells.dtype.kind == "f" and np.isinf(cells).any()):
        raise ValueError("y has infinite (inf) or complex values. Complex data not supported.")
    classes = _two_classes(cells[is_known]) if classes is None else classes
    codes = pd.Series(cells[is_known], dtype=object).map(dict(zip(classes, (0, 1), strict=True)))
    if codes.isna().any():
        raise ValueError(
            f"y has the label(s) {listed(pd.unique(cells[is_known][codes.isna()]))}, but the "
            f"model's classes are {listed(classes)}."
        )
    values = np.full(cells.shape, np.nan)
    values[is_known] = codes
    if cells.ndim == 2:
        return table._replace(values=values), classes
    series = pd.Series(values, name=getattr(table.values, "name", None))
    return table._replace(values=series), classes


def _two_classes(labels: np.ndarray) -> np.ndarray:
    classes = pd.unique(labels)
    if classes.dtype == object and pd.api.types.infer_dtype(classes) != "string":
        classes = pd.Series(classes).infer_objects().to_numpy()
    if len(classes) == 2 and pd.api.types.infer_dtype(classes) not in ("mixed", "mixed-integer"):
        return np.sort(classes)
    if len(classes) < 2:
        raise ValueError(f"y has only one class or none: {listed(classes)}. A fit needs both.")
    is_continuous = classes.dtype.kind == "f" and np.any(classes % 1)
    remedy = (
        "It looks continuous. For shares, give each row once with y = 1 and once with y = 0, and "
        "pass the counts of the two as sample_weight."
        if is_continuous
        else "Recode it to two labels of one type, as in y == label."
    )
    raise ValueError(
        f"Only binary classification is supported, and y has the {len(classes)} values "
        f"{listed(classes)}. {remedy}"
    )


def warn_if_two_valued(y: Array, targets: Targets, family: str) -> None:
    if len(y) < _FEWEST_ROWS_TO_SUSPECT:
        return
    for target, first in enumerate(y[:_FEWEST_ROWS_TO_SUSPECT].T.tolist()):
        if len({value for value in first if value == value}) > 2:  # which clears nearly every y
            continue
        if len(values := np.unique(y[~np.isnan(y[:, target]), target])) == 2:
            warn(
                f"{targets.names[target]!r} has only the values {listed(values)}, but "
                f"family={family!r} treats it as continuous. For a yes/no outcome, pass "
                'family="bernoulli".'
            )
            return
