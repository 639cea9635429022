"""Finding the dates in an index, in the forms that downloaded tables have."""

import re

import numpy as np
import pandas as pd

from bayesreg.runtime import Array, listed

_DATE_KINDS = ("datetime64", "datetime", "date", "period")
_NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "timedelta64", "decimal")
_DATE_NAMES = ("date", "year", "yyyy", "yyyymm")
_FINER_NAMES = ("quarter", "month", "week", "day")
_DATE_TEXT = re.compile(
    r"""( (19|20)\d\d[-/M][01]\d | \d{1,4}([-/.])\d\d?\3\d{2,4}
    | (\d\d?[-\ ])? (jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)
      (r?uary|ch|il|e|y|ust|o?ber|ember)? [-\ .]+ (\d\d?,?\ )? \d{2,4}
    ) ([\ T].*)? | \d{4}-?Q[1-4]""",
    re.VERBOSE | re.IGNORECASE,
)


def date_levels(labels: pd.Index | None) -> list[pd.Index]:
    """The levels of an index that hold dates, whether parsed or not."""
    if labels is None or (isinstance(labels, pd.RangeIndex) and labels.name is None):
        return []
    levels = labels.levels if isinstance(labels, pd.MultiIndex) else [labels]
    found = [labels.get_level_values(at) for at, level in enumerate(levels) if _holds_dates(level)]
    # One date for all rows orders none of them, unless another level counts its months.
    has_finer = _has_finer_level(labels)
    return [at for at in found if _varies(at) or (has_finer and _is_year(at))]


def _varies(level: pd.Index) -> bool:
    return len(level) > 1 and (not level[:1].equals(level[-1:]) or level.nunique(dropna=False) > 1)


def _is_year(level: pd.Index) -> bool:
    return str(level.name).lower() in ("year", "yyyy")


def _has_finer_level(labels: pd.Index) -> bool:
    return labels.nlevels > 1 and any(str(name).lower() in _FINER_NAMES for name in labels.names)


def index_times(labels: pd.Index | None) -> pd.Index | None:
    levels = date_levels(labels)
    if labels is None or not levels:
        return None
    if len(levels) > 1 or (_is_year(levels[0]) and _has_finer_level(labels)):
        raise ValueError(
            f"More than one of the index's levels {listed(labels.names)} holds dates. Pass one "
            "date or number for each row as times, or make it the index."
        )
    return levels[0]


def require_no_stray_rows(labels: pd.Index | None) -> None:
    """Files often have a row of codes, units or totals above or below their dated rows."""
    for level in date_levels(labels):
        ends = level[[0, -1]] if level.inferred_type == "string" and len(level) else []
        if strays := [label for label in ends if not (is_date_text(label) or _is_digits(label))]:
            raise ValueError(
                f"The rows are labelled by dates, but {strays[0]!r} is not one, so that row is "
                f"probably not data. Drop it, with .drop({strays[0]!r}). If the labels are not "
                "dates, use reset_index(drop=True)."
            )


def parse_times(times: pd.Index) -> pd.Index:
    """Dates, periods or plain numbers, in the order of ``times``."""
    if times.hasnans:
        raise ValueError(
            f"{times.isna().sum()} of the rows' times are missing (NaT). Drop those rows, or date "
            "them."
        )
    if isinstance(times, pd.CategoricalIndex):
        is_text = times.categories.inferred_type == "string"
        times = pd.Index(times.codes) if times.ordered and is_text else pd.Index(times.to_numpy())
    if times.inferred_type == "string":
        times = (
            times.astype(np.int64) if all(map(_is_digits, times.unique())) else _parse_iso(times)
        )
    if times.inferred_type in ("integer", "floating") and (form := _number_format(times)):
        dates = pd.to_datetime(times.astype(np.int64).astype(str), format=form, errors="coerce")
        return times if dates.hasnans else dates
    if times.inferred_type not in _DATE_KINDS + _NUMBER_KINDS and times.dtype.kind not in "mM":
        raise ValueError(f"times must be dates or numbers, not {listed(times[:1])}.")
    return times


def _holds_dates(level: pd.Index) -> bool:
    is_named = str(level.name).lower() in _DATE_NAMES
    if isinstance(level, pd.CategoricalIndex):
        level = level.categories
    if level.inferred_type == "string":
        typical = level[len(level) // 2] if len(level) else None
        if not _is_digits(typical):
            return is_date_text(typical)
        level = pd.to_numeric(level, errors="coerce").dropna()
    if level.inferred_type in ("integer", "floating"):
        return is_named or _number_format(level) is not None
    return level.dtype.kind in "mM" or level.inferred_type in _DATE_KINDS


def is_date_text(label: object) -> bool:
    return isinstance(label, str) and _DATE_TEXT.fullmatch(label.strip()) is not None


def _is_digits(label: object) -> bool:
    return isinstance(label, str) and re.fullmatch(r" *[0-9]{1,18} *", label) is not None


def _number_format(level: pd.Index) -> str | None:
    """Numbers are dates if there are several and all look like them, as row numbers do not."""
    if not len(level) or level.hasnans or not 1500_00 < level[0] < 2300_00_00:
        return None
    numbers = level.unique().to_numpy(dtype=float)
    has_days = numbers[0] >= 1500_00_00
    if len(numbers) < 3 or not np.isfinite(numbers).all():
        return None
    months, days = np.divmod(numbers, 100) if has_days else (numbers, np.ones(1))
    are_dates = np.isin(months % 100, range(1, 13)) & np.isin(days, range(1, 32))
    if not np.all(are_dates & (months > 1500_00) & (months < 2300_00)):
        return None
    return "%Y%m%d" if has_days else "%Y%m"


def _parse_iso(times: pd.Index) -> pd.Index:
    text = times.str.strip().str.replace(r"^(\d{4})[M/](\d\d)$", r"\1-\2", regex=True)
    for quarter in range(4):
        text = text.str.replace(rf"-?Q{quarter + 1}$", f"-{3 * quarter + 1:02}", regex=True)
    parsed = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
    if parsed.hasnans:
        raise ValueError(
            f"The rows' times are text, such as {listed(times[parsed.isna()][:1])}, whose order "
            "is ambiguous. Convert them with pd.to_datetime(..., format=...), or if they are not "
            "dates, drop them with reset_index(drop=True)."
        )
    return parsed


def index_units(labels: pd.Index, times: pd.Index | None) -> pd.Categorical | None:
    """What the levels that do not tell the time say about each row, if anything."""
    others = [
        at
        for at, level in enumerate(labels.levels)
        if not _holds_dates(level)
        and not (times is not None and labels.get_level_values(at).equals(times))
    ]
    if not others or len(others) == labels.nlevels:
        return None
    if len(others) == 1:
        codes, units = labels.codes[others[0]], labels.levels[others[0]]
        return (
            None
            if codes.min(initial=0) < 0
            else pd.Categorical.from_codes(codes, pd.Index(list(units), tupleize_cols=False))
        )
    return pd.Categorical(
        labels.droplevel([at for at in range(labels.nlevels) if at not in others]).to_flat_index()
    )


def as_instants(labels: pd.Index, times: pd.Index | None) -> tuple[Array, bool] | None:
    """``times``, or else any dates in the labels, as numbers, and whether they count seconds."""
    if times is None:
        levels = [labels.get_level_values(at) for at in range(labels.nlevels)]
        if len(dated := list(filter(_holds_dates, levels))) != 1:
            return None
        times = dated[0]
    codes, distinct = parse_times(times).factorize()
    if isinstance(distinct, pd.PeriodIndex):
        distinct = distinct.to_timestamp()
    if distinct.inferred_type in _DATE_KINDS:
        distinct = pd.to_datetime(distinct, utc=True) - pd.Timestamp(0, tz="UTC").as_unit("s")
    if distinct.dtype.kind == "m":
        return distinct.total_seconds().to_numpy()[codes], True
    return distinct.to_numpy(dtype=float)[codes], False


def rising_dates(levels: list[pd.Index]) -> pd.Index | None:
    """Ambiguous text as dates, if it is in order with either the month or the day first."""
    if len(levels) != 1 or levels[0].inferred_type != "string":
        return None
    for day_first in False, True:
        dates = pd.to_datetime(
            levels[0], format="mixed", dayfirst=day_first, errors="coerce", utc=True
        )
        if dates.is_monotonic_increasing and not dates.hasnans:
            return dates
    return None
