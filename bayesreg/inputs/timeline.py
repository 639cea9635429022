"""The order of rows in time."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesreg.inputs.containers import listed

_DATE_KINDS = ("datetime64", "datetime", "date", "period")
_DATE_NAMES = ("date", "year", "yyyy", "yyyymm")
_NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "timedelta64", "decimal")
_DATE_TEXT = re.compile(
    r"""( (19|20)\d\d-[01]\d | \d{1,4}([-/.])\d\d?\3\d{2,4}
    | (\d\d?[-\ ])? (jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)
      (r?uary|ch|il|e|y|ust|o?ber|ember)? [-\ .]+ (\d\d?,?\ )? \d{2,4}
    ) ([\ T].*)? | \d{4}Q[1-4]""",
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Timeline:
    """``ranks`` numbers each row's time. Sizes count the distinct times that are present.

    Sorted ranks skip no number, so that a window of them is found without reading every row.
    """

    ranks: np.ndarray
    is_sorted: bool

    @classmethod
    def of(cls, times: pd.Index) -> "Timeline":
        if isinstance(times, pd.CategoricalIndex):
            times = times.astype(times.categories.dtype) if not times.hasnans else times
        if times.hasnans:
            raise ValueError(
                f"{times.isna().sum()} of the rows' times are missing (NaT). Drop those rows, or "
                "date them."
            )
        if times.inferred_type == "string":
            times = _parse_iso(times)
        elif times.inferred_type not in _DATE_KINDS + _NUMBER_KINDS and times.dtype.kind != "M":
            raise ValueError(f"times must be dates or numbers, not {listed(times[:1])}.")
        return cls(times.factorize(sort=True)[0], times.is_monotonic_increasing)

    def __getitem__(self, rows: slice | np.ndarray) -> "Timeline":
        is_run = isinstance(rows, slice) and rows.step in (None, 1)
        return Timeline(self.ranks[rows], self.is_sorted and is_run)

    def __len__(self) -> int:
        ranks = self.in_order.ranks
        return int(ranks[-1] - ranks[0]) + 1

    @cached_property
    def order(self) -> np.ndarray:
        return np.argsort(self.ranks, kind="stable")

    @property
    def in_order(self) -> "Timeline":
        """The timeline of the rows once they are put in ``order``."""
        return self if self.is_sorted else self._renumbered

    @cached_property
    def _renumbered(self) -> "Timeline":
        ranks = self.ranks[self.order]
        return Timeline(np.cumsum(np.diff(ranks, prepend=ranks[0]) > 0), True)

    def rows(self, first: int, stop: int) -> slice | np.ndarray:
        """The rows at the ``first`` distinct time and up to, but not at, ``stop``."""
        ranks = self.in_order.ranks
        span = slice(*ranks.searchsorted([ranks[0] + first, ranks[0] + stop]).tolist())
        return span if self.is_sorted else np.sort(self.order[span])


def date_levels(labels: pd.Index | None) -> list[pd.Index]:
    """The levels of an index that hold dates, whether parsed or still text."""
    if labels is None or (isinstance(labels, pd.RangeIndex) and labels.name is None):
        return []
    levels = labels.levels if isinstance(labels, pd.MultiIndex) else [labels]
    return [labels.get_level_values(at) for at, level in enumerate(levels) if _holds_dates(level)]


def index_times(labels: pd.Index | None) -> pd.Index | None:
    levels = date_levels(labels)
    if len(levels) > 1:
        raise ValueError(
            f"The index has {len(levels)} levels of dates. Say which orders the rows, with "
            "times=X.index.get_level_values(...)."
        )
    return levels[0] if levels else None


def _holds_dates(level: pd.Index) -> bool:
    if isinstance(level, pd.CategoricalIndex):
        level = level.categories
    if level.inferred_type == "string":
        return bool(len(level)) and _is_date_text(level[len(level) // 2])
    if level.inferred_type in ("integer", "floating") and str(level.name).lower() in _DATE_NAMES:
        return True
    if level.inferred_type == "integer":
        return _are_date_numbers(level)
    return level.dtype.kind == "M" or level.inferred_type in _DATE_KINDS


def _is_date_text(label: object) -> bool:
    return isinstance(label, str) and _DATE_TEXT.fullmatch(label.strip()) is not None


def _are_date_numbers(level: pd.Index) -> bool:
    """yyyymm or yyyymmdd, over more values than row numbers could fake."""
    if not len(level) or level.hasnans or not 1500_00 < level[0] < 2300_00_00:
        return False
    numbers = level.to_numpy(dtype=np.int64)
    longest_run = 12
    if numbers[0] >= 1500_00_00:
        if np.any((numbers - 1) % 100 >= 31):
            return False
        longest_run = 31
    months = numbers if longest_run == 12 else numbers // 100
    are_months = np.all((months > 1500_00) & (months < 2300_00) & ((months - 1) % 100 < 12))
    return bool(are_months) and len(np.unique(numbers)) > longest_run


def require_no_stray_rows(labels: pd.Index | None) -> None:
    """Files often have a row of codes, units or totals above or below their dated rows."""
    for level in date_levels(labels):
        ends = level[[0, -1]] if level.inferred_type == "string" else []
        if strays := [label for label in ends if not _is_date_text(label)]:
            raise ValueError(
                f"The rows are labelled by dates, but {strays[0]!r} is not one, so that row is "
                f"probably not data. Drop it, with .drop({strays[0]!r})."
            )


def _parse_iso(times: pd.Index) -> pd.Index:
    quarters = {"Q1": "-01", "Q2": "-04", "Q3": "-07", "Q4": "-10"}
    text = times.str.strip().str.replace(r"Q[1-4]$", lambda found: quarters[found[0]], regex=True)
    parsed = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
    if parsed.hasnans:
        raise ValueError(
            f"The rows' times are text, such as {listed(times[parsed.isna()][:1])}, whose order "
            "is ambiguous. Convert them with pd.to_datetime(..., format=...)."
        )
    return parsed
