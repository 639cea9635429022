"""The columns of y. Arrays always have an axis for them, which results for a 1-D y then lose."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.runtime import Array, listed


@dataclass(frozen=True, eq=False)
class Targets:
    """The ``labels`` of a 2-D y, or else the ``name`` of a 1-D one."""

    labels: pd.Index | None = None
    name: Hashable = None
    classes: np.ndarray | None = None  # the labels for which a yes/no y holds 0 and 1

    def __len__(self) -> int:
        return 1 if self.labels is None else len(self.labels)

    @property
    def names(self) -> pd.Index:
        if self.labels is None:
            return pd.Index(["y" if self.name is None else self.name], tupleize_cols=False)
        return self.labels

    @property
    def coords(self) -> dict[str, np.ndarray]:
        """The dimension that results gain in xarray and PyMC, if any, with its labels."""
        return {} if self.labels is None else {"target": self.labels.to_numpy()}

    def squeezed(self, values: Any, axis: int) -> Any:
        """``values`` without their ``axis`` of targets, for a 1-D y."""
        if self.labels is not None:
            return values
        return values.item() if values.ndim == 1 else values.squeeze(axis)

    def stacked(self, parts: Sequence[Array], axis: int) -> Array:
        """Each target's array on a new axis, or the only one as it is."""
        return parts[0] if self.labels is None else np.stack(parts, axis)

    def part(self, values: Array, axis: int, target: int) -> Any:
        """The inverse of ``stacked``."""
        return values if self.labels is None else values.take(target, axis)

    def labelled(self, values: Array, index: pd.Index | None = None) -> Any:
        """A number, Series or DataFrame, from an array whose last axis is the target."""
        if self.labels is None:
            return (
                values.item()
                if values.ndim == 1
                else pd.Series(values[:, 0], index, name=self.name)
            )
        if values.ndim == 1:
            return pd.Series(values, self.labels)
        return pd.DataFrame(values, index, self.labels)

    def crossed(self, inner: Any) -> pd.Index:
        """The labels ``inner``, within each target."""
        inner = pd.Index(inner)
        return inner if self.labels is None else pd.MultiIndex.from_product([self.labels, inner])

    def position(self, target: Hashable) -> int:
        """Of the target that a user asked for."""
        if self.labels is None:
            if target is not None:
                raise ValueError(f"target={target!r} was given, but y had only one column.")
            return 0
        if target not in self.labels:
            raise ValueError(
                f"y had several columns. Pass target= as one of {listed(self.labels)}."
            )
        return self.labels.get_loc(target)

    def require_one(self, caller: str, remedy: str = "Pass one column of y at a time.") -> None:
        if len(self) > 1:
            raise ValueError(f"{caller} takes one target, but y has {len(self)} columns. {remedy}")
