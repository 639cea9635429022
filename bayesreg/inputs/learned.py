"""A fitted ``lam_``, which remembers which columns it is for when it is passed back."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, Self

import pandas as pd


def columns_note(standardized: bool) -> str:
    """A penalty means nothing without its scaling, so whatever shows one says this."""
    return "columns of unit variance" if standardized else "the columns as given"


class FittedPenalty(float):
    """A float. Its multiples are for the same columns, and ``float(lam)`` forgets them."""

    standardized: bool

    def __new__(cls, value: float, standardized: bool = False) -> Self:
        penalty = super().__new__(cls, value)
        penalty.standardized = standardized
        return penalty

    def __repr__(self) -> str:
        return f"{self} (for {columns_note(self.standardized)})"

    def __str__(self) -> str:
        return repr(float(self))

    def __mul__(self, factor: Any) -> Any:
        return self._alike(float(self) * factor, factor)

    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> Any:
        return self._alike(float(self) / divisor, divisor)

    def _alike(self, result: Any, factor: Any) -> Any:
        is_multiple = isinstance(factor, Real) and not isinstance(factor, FittedPenalty)
        return FittedPenalty(result, self.standardized) if is_multiple else result


class FittedPenalties(pd.Series):
    """The same for a Series by target."""

    @property
    def _constructor(self) -> type["FittedPenalties"]:
        return FittedPenalties

    @property
    def standardized(self) -> bool:
        return self.attrs.get("standardized", False)

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return FittedPenalty(found, self.standardized) if isinstance(found, float) else found

    def __repr__(self) -> str:
        return f"{super().__repr__()}, for {columns_note(self.standardized)}"


def fitted_penalty(lam: float | pd.Series, standardized: bool) -> FittedPenalty | FittedPenalties:
    if not isinstance(lam, pd.Series):
        return FittedPenalty(lam, standardized)
    penalties = FittedPenalties(lam)
    penalties.attrs["standardized"] = standardized
    return penalties


def is_for_standardized(lam: Any) -> bool:
    """Whether a penalty, or each of several, came from a fit to standardised columns."""
    if isinstance(lam, Mapping | list | tuple):
        found = set(map(is_for_standardized, lam.values() if isinstance(lam, Mapping) else lam))
        if len(found) > 1:
            raise ValueError(
                "Some of these penalties are a fit's lam_, for columns of unit variance, and "
                "others are plain numbers. Say which all are for, with standardize=True or False."
            )
        return any(found)
    return isinstance(lam, FittedPenalty | FittedPenalties) and lam.standardized
