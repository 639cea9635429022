"""Numbers that data vendors write for a missing value, and CSV readers take at face value."""

from collections import Counter

import numpy as np

from bayesreg.inputs.columns import Schema
from bayesreg.runtime import Array, listed, warn

_CODES = (-99.99, -999.0, -9999.0)

type CodeCounts = Counter[tuple[str, float]]


def may_hold_codes(matrix: Array) -> bool:
    return bool(matrix.min(initial=0) <= max(_CODES))


def count_codes(matrix: Array, schema: Schema, what: str) -> CodeCounts:
    """The rows that hold a code, by column and code, where it is that column's minimum."""
    lowest, names = matrix.min(axis=0), schema.names.repeat(schema.spans)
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
