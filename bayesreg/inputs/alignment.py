"""Pairing the rows of y, weights, times and groups with those of X."""

from typing import Any

import pandas as pd

from bayesreg.inputs.containers import Unpacked, unpack
from bayesreg.inputs.dates import date_levels
from bayesreg.runtime import listed


class Aligner:
    """Checks that vectors have the rows of X. Any that have labels must agree on them."""

    def __init__(self, count: int, labels: pd.Index | None) -> None:
        self.count, self.labels, self._source = count, labels, "X"

    def vector(self, container: Any, what: str) -> pd.Series:
        values = self.align(container, what).values
        if values.ndim != 1:
            raise ValueError(f"{what} must have one value a row, but has the shape {values.shape}.")
        return pd.Series(values, copy=False)

    def align(self, container: Any, what: str) -> Unpacked:
        if isinstance(container, str):
            raise ValueError(f"{what} takes a value for each row, such as X[{container!r}].")
        unpacked = unpack(container, what)
        values, labels, *_ = unpacked
        if not values.ndim or len(values) != self.count:
            raise ValueError(
                f"{what} has the shape {values.shape}, but X has {self.count} rows. Give one "
                "value for each row, and drop the same rows from both."
            )
        if labels is None:
            return unpacked
        if self.labels is None or _has_lost_dates(self.labels, labels):
            self.labels, self._source = labels, what
        if not labels.equals(self.labels):
            raise ValueError(self._mismatch(self.labels, labels, what))
        return unpacked

    def _mismatch(self, own: pd.Index, labels: pd.Index, what: str) -> str:
        source, by_position = self._source, f"{what}.to_numpy() to pair the rows by position"
        absent = ~own.to_flat_index().isin(labels.to_flat_index())
        if absent.any():
            cause = f"lacks the label(s) {listed(own[absent], 3)}"
        elif not (labels.is_unique and own.is_unique):
            cause = "repeats labels, so the rows cannot be matched"
        else:
            return (
                f"{source} and {what} have the same index labels in different orders. That is "
                "ambiguous, since pandas pairs rows by label and scikit-learn by position. Pass "
                f"{what}.loc[{source}.index] to pair them by label, or {by_position}."
            )
        return (
            f"The index of {what} differs from that of {source}, and {cause}. Align "
            f"them, or pass {by_position}."
        )


def _has_lost_dates(own: pd.Index, other: pd.Index) -> bool:
    """Whether one table has mere row numbers, as after a pipeline step, and the other dates."""
    is_numbered = not other.equals(own) and own.name is None and own.equals(pd.RangeIndex(len(own)))
    return is_numbered and bool(date_levels(other)) and not other.to_flat_index().isin(own).any()
