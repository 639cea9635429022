"""Labels and settings as JSON plus plain arrays. Decoding builds only the types named here."""

import datetime
import inspect
import re
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from sklearn import model_selection

from bayesreg.inputs import FittedPenalties, FittedPenalty, WalkForward, fitted_penalty
from bayesreg.model import FAMILIES, Family

_SPLITTERS = {
    name: splitter
    for name in model_selection.__all__
    if not name.startswith(("Base", "Halving"))
    and hasattr(splitter := getattr(model_selection, name), "split")
} | {"WalkForward": WalkForward}


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """JSON for ``value``. Arrays of numbers go to the end of ``arrays``."""

    def tagged(tag: str, *parts: Any) -> dict[str, Any]:
        return {tag: [encode(part, arrays) for part in parts]}

    match value:
        case FittedPenalty() | FittedPenalties():
            plain = (
                float(value) if isinstance(value, float) else pd.Series(value.array, value.index)
            )
            return tagged("penalty", plain, value.standardized)
        case np.datetime64() | np.timedelta64():
            return encode(pd.Index([value])[0], arrays)
        case np.generic():
            return encode(value.item(), arrays)
        case float() if not np.isfinite(value):
            return {"float": [str(value)]}
        case None | bool() | int() | float() | str():
            return value
        case np.ndarray() if value.dtype.kind in "biufmM":
            arrays.append(
                value.ravel().view(np.int64) if value.dtype.kind in "mM" else value.ravel()
            )
            return {"array": [len(arrays) - 1, str(value.dtype), list(value.shape)]}
        case np.ndarray() | range():
            return encode(np.asarray(value).tolist(), arrays)
        case list():
            return [encode(item, arrays) for item in value]
        case tuple():
            return tagged("tuple", *value)
        case Mapping():
            return tagged("dict", *value.items())
        case Family():
            return tagged("family", value.name, vars(value))
        case pd.Series():
            return tagged("series", pd.Index(value), value.index)
        case pd.Index():
            return tagged("index", _index_parts(value), list(value.names))
        case _Parts():
            return tagged(value.tag, *value.parts)
        case pd.Interval():
            return tagged("interval", value.left, value.right, value.closed)
        case Decimal():
            return tagged("decimal", str(value))
        case _ if value is pd.NA or value is pd.NaT:
            return None
        case datetime.datetime() | datetime.timedelta() | pd.Period():
            return tagged("item", pd.Index([value]))
        case datetime.date():
            return tagged("date", value.isoformat())
        case datetime.time():
            return tagged("time", value.isoformat())
    if _SPLITTERS.get(name := type(value).__name__) is type(value):
        held = vars(value) | getattr(value, "cvargs", {})
        keywords = inspect.signature(type(value)).parameters
        return tagged("splitter", name, {key: held[key] for key in keywords if key in held})
    if hasattr(value, "__array__"):
        return encode(np.asarray(value), arrays)
    raise TypeError(
        f"A saved model cannot hold the {type(value).__name__} {value!r}. Make such labels text, "
        "numbers or dates, and fit again."
    )


class _Parts:
    """A tag and what its decoder takes."""

    def __init__(self, tag: str, *parts: Any) -> None:
        self.tag, self.parts = tag, parts


def _index_parts(index: pd.Index) -> _Parts:
    match index:
        case pd.RangeIndex():
            return _Parts("range", index.start, index.stop, index.step)
        case pd.MultiIndex():
            return _Parts("multi", list(index.levels), list(index.codes))
        case pd.CategoricalIndex():
            return _Parts("categorical", index.codes, index.categories, index.ordered)
        case pd.PeriodIndex():
            return _Parts("periods", index.asi8, index.freqstr)
        case pd.DatetimeIndex():
            naive = index if index.tz is None else index.tz_convert(None)
            return _Parts("datetimes", naive.to_numpy(), _zone(index), index.freqstr)
    if isinstance(index.dtype, np.dtype) and index.dtype.kind != "O":
        return _Parts("plain", index.to_numpy())
    return _Parts("plain", index.tolist())


def _zone(index: pd.DatetimeIndex) -> str | None:
    """A zone that has no standard name is saved as UTC, which keeps the instants."""
    if index.tz is None:
        return None
    return str(index.tz) if re.fullmatch(r"[\w/+:-]+", str(index.tz)) else "UTC"


def _datetimes(values: np.ndarray, zone: str | None, frequency: str | None) -> pd.Index:
    index = pd.DatetimeIndex(values)
    index = index if zone is None else index.tz_localize("UTC").tz_convert(zone)
    with suppress(ValueError):  # a custom calendar's name does not bring its holidays back
        index = pd.DatetimeIndex(index, frequency)
    return index


_DECODERS: dict[str, Any] = {
    "float": float,
    "penalty": fitted_penalty,
    "family": lambda name, keywords: FAMILIES[name](**keywords),
    "tuple": lambda *items: items,
    "dict": lambda *items: dict(items),
    "series": lambda values, index: pd.Series(values.array, index),
    "index": lambda index, names: index.set_names(names),
    "interval": pd.Interval,
    "decimal": Decimal,
    "item": lambda index: index[0],
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "splitter": lambda name, keywords: _SPLITTERS[name](**keywords),
    "range": pd.RangeIndex,
    "multi": pd.MultiIndex,
    "categorical": lambda *parts: pd.CategoricalIndex(pd.Categorical.from_codes(*parts)),
    "periods": lambda ordinals, frequency: pd.PeriodIndex.from_ordinals(ordinals, freq=frequency),
    "datetimes": _datetimes,
    "plain": lambda values: pd.Index(values, tupleize_cols=False),
}


def decode(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, list):
        return [decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, parts),) = value.items()
    if tag == "array":
        position, dtype, shape = parts
        return arrays[position].astype(dtype, copy=False).reshape(shape)
    return _DECODERS[tag](*decode(parts, arrays))
