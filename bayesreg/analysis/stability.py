"""How far the coefficients and the selected set move when the rows change."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from bayesreg.estimators.base import Estimator
from bayesreg.estimators.report import SummaryFrame, to_html
from bayesreg.inference import design_of, fit_model
from bayesreg.inputs import Data, is_dask, read_seed, timeline_or_order, whole
from bayesreg.runtime import Array, nested, require_memory, tracked


@dataclass(frozen=True, eq=False, repr=False)
class Stability:
    """The fits to pairs of subsamples, and how well the two of a pair agree.

    Attributes
    ----------
    coefs : DataFrame
        Subsamples x features, in the units of the data. Rows ``2 k`` and ``2 k + 1`` are a pair.
    spread : Series
        The standard deviation of each column of X, or 1 for a level, which makes the coefficients
        comparable.
    coef_agreement : float
        ``1 - |a - b|**2 / (|a|**2 + |b|**2)``, pooled over pairs of coefficient vectors on columns
        of unit variance. It is 1 for equal fits, about 0 for unrelated ones, and NaN if all are 0.
    selection_agreement : float
        ``1 - disagreements / those expected by chance`` between the pairs' sets of non-zero
        coefficients. It is NaN where every feature, or none, is always selected.
    """

    coefs: pd.DataFrame
    spread: pd.Series
    coef_agreement: float
    selection_agreement: float

    def summary(self) -> pd.DataFrame:
        """By feature: ``mean``, ``sd``, and the share of fits ``selected`` and ``positive``."""
        coefs = self.coefs
        columns = {"mean": coefs.mean(), "sd": coefs.std()}
        frame = SummaryFrame(
            columns | {"selected": coefs.ne(0).mean(), "positive": coefs.gt(0).mean()}
        )
        note = f"Agreement in {len(coefs) // 2} pairs of subsamples: "
        note += f"coefficients {self.coef_agreement:.2f}"
        if not math.isnan(self.selection_agreement):
            note += f", selected set {self.selection_agreement:.2f}"
        frame.attrs["notes"] = [note]
        return frame

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str | None:
        return to_html(self.summary())


def stability(
    estimator: Estimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    pairs: int = 25,
    fraction: float = 0.5,
    groups: Any = None,
    times: Any = None,
    offset: Any = None,
    random_state: Any = 0,
) -> Stability:
    """Refit on pairs of subsamples drawn without replacement, and measure their agreement.

    By default a pair is the two halves of the data. They share no rows, so they agree only as far
    as the fit has found something that is in both.

    Parameters
    ----------
    estimator : Ridge, Lasso or a Bayesian model
        It is cloned for each fit. A tuned penalty is tuned again, and a given ``lam`` stays.
    X, y, sample_weight, offset
        As for ``fit``, with one target.
    pairs : int, default 25
    fraction : float, default 0.5
        The size of each subsample. Above one half, a pair must share rows, and agrees more.
    groups : vector, optional
        Draw whole groups. For rows that depend on their neighbours in time, give blocks: years,
        say.
    times : vector, optional
        By default the dates in the index. Without groups, whole times are drawn.
    random_state : int or generator, default 0
        Seeds the subsamples, and the sampling of an estimator that has no seed of its own.

    Returns
    -------
    Stability
    """
    if not isinstance(estimator, Estimator):
        raise TypeError(f"stability takes a bayesreg model, not {type(estimator).__name__}.")
    if any(map(is_dask, (X, y, sample_weight))):
        raise ValueError(
            "stability needs all the rows in memory. Call compute() on the data first."
        )
    count = 2 * whole("pairs", pairs, 1)
    data = estimator.read(X, y, sample_weight, times=times, groups=groups, offset=offset)
    data.targets.require_one("stability")
    features, rng = data.schema.features, np.random.default_rng(read_seed(random_state))
    require_memory(4.0 * count * len(features), "Keeping the coefficients", "Lower pairs.")
    units = _units(data)
    if data.is_dated and not hasattr(getattr(estimator, "cv", None), "split"):
        data = replace(data, groups=None)  # forward folds must be free to cut through a block
    size = _subsample_size(fraction, units.max() + 1)
    coefs = np.empty((count, len(features)))
    for pair in tracked(range(pairs), pairs, "Subsampling"):
        ranks, seed = rng.permutation(units.max() + 1)[units], read_seed(rng)
        for side, chosen in enumerate([ranks < size, ranks > units.max() - size]):
            coefs[2 * pair + side] = _refit(estimator, data[np.flatnonzero(chosen)], seed + side)
    model = _seeded(estimator, 0).to_model(data)
    totals = design_of(model, model.prepared(data)[0].rows)[1].totals
    spread = totals.spread
    return Stability(
        pd.DataFrame(coefs, pd.RangeIndex(count, name="subsample"), features),
        pd.Series(model.effect_units(totals), features),
        _coef_agreement(coefs * spread),
        # A constant column is never selected, which says nothing of the estimator.
        _selection_agreement(coefs[:, spread > 0] != 0),
    )


def _units(data: Data) -> np.ndarray:
    """For each row, the number of the group, time or row that it is drawn with."""
    labels = timeline_or_order(data).ranks if data.groups is None else data.groups
    return np.unique(labels, return_inverse=True)[1]


def _subsample_size(fraction: Any, count: int) -> int:
    if not (isinstance(fraction, Real) and 0 < float(fraction) < 1):
        raise ValueError(f"fraction must lie between 0 and 1, such as 0.5, not {fraction!r}.")
    size = math.floor(round(float(fraction) * count, 9))
    if not 0 < size < count:
        raise ValueError(
            f"fraction={fraction} of {count} distinct row(s), time(s) or group(s) leaves no "
            "subsample to draw. Change fraction, or give more of them."
        )
    return size


def _seeded(estimator: Estimator, seed: int) -> Estimator:
    twin = clone(estimator)
    if getattr(twin, "random_state", 0) is None:
        twin.random_state = seed
    return twin


def _refit(estimator: Estimator, subsample: Data, seed: int) -> Array:
    try:
        with nested():
            return fit_model(_seeded(estimator, seed).to_model(subsample), subsample).reported[0][0]
    except ValueError as error:
        error.add_note(f"This was in the fit to a subsample of {len(subsample)} row(s).")
        raise


def _coef_agreement(scaled: Array) -> float:
    size = np.sum(scaled**2)
    return float(1 - np.sum((scaled[::2] - scaled[1::2]) ** 2) / size) if size else math.nan


def _selection_agreement(selected: np.ndarray) -> float:
    if selected.all() or not selected.any():
        return math.nan
    share = selected.mean()
    return float(1 - np.mean(selected[::2] != selected[1::2]) / (2 * share * (1 - share)))
