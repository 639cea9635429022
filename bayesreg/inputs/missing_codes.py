"""Numbers that data vendors write for a missing value, and CSV readers take at face value."""

from collections import Counter

import numpy as np
import pandas as pd

from bayesreg.runtime import Array, listed, warn

_CODES = (-99.99, -999.0, -9999.0)

type CodeCounts = Counter[tuple[str, float]]


def may_hold_codes(matrix: Array) -> bool:
    return bool(np.fmin.reduce(matrix, axis=None, initial=0) <= max(_CODES))


def count_codes(matrix: Array, names: pd.Index, what: str) -> CodeCounts:
    """The rows that hold a code, by column and code, where it is that column's minimum."""
    lowest = np.fmin.reduce(matrix, axis=0)
    return Counter(
        {
            (f"{listed(names[[at]])} of {what}", lowest[at]): np.sum(matrix[:, at] == lowest[at])
            for at in np.flatnonzero(np.isin(lowest, _CODES))
        }
    )


def warn_of_codes(counts: CodeCounts) -> None:
    for (column, code), count in counts.most_common(1):
        if count > 1:
            warn(
                f"Column {column} holds {code:g} in {count} rows, which often stands for a "
                f"missing value. If so, use .replace({code:g}, np.nan).dropna() first."
            )
