"""Pairing the rows of y, weights, times and groups with those of X."""

from typing import Any

import numpy as np
import pandas as pd

from bayesreg.inputs.containers import Unpacked, unpack
from bayesreg.runtime import listed


class Aligner:
    """Puts vectors in the row order of X: by label if they have labels, else by position."""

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
        values, labels, _ = unpacked
        if not values.ndim or len(values) != self.count:
            raise ValueError(
                f"{what} has the shape {values.shape}, but X has {self.count} rows. Give one "
                "value for each row, and drop the same rows from both."
            )
        if labels is None:
            return unpacked
        if self.labels is None:
            self.labels, self._source = labels, what
        if labels.equals(self.labels):
            return unpacked
        return unpacked.part(self._positions(labels, what))

    def _positions(self, labels: pd.Index, what: str) -> np.ndarray:
        assert self.labels is not None
        if not (labels.is_unique and self.labels.is_unique):
            cause = "repeats labels, so the rows cannot be matched"
        else:
            positions = labels.to_flat_index().get_indexer(self.labels.to_flat_index())
            if (positions >= 0).all():
                return positions
            cause = f"lacks the label(s) {listed(self.labels[positions < 0], 3)}"
        raise ValueError(
            f"The index of {what} differs from that of {self._source}, and {cause}. Align them, or "
            f"pass {what}.to_numpy() to pair the rows by position."
        )
