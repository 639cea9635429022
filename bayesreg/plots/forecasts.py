"""Plots of a walk forward through time."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from bayesreg.inputs import Targets, parse_times
from bayesreg.plots.canvas import (
    GUIDE,
    axes_or_new,
    feature_lines,
    plain_legend,
    require_result,
    visible,
)


def gain(
    result: Any, *, target: Hashable = None, label: str = "model", ax: Axes | None = None
) -> Axes:
    """The squared error saved over the baseline forecast, accumulated through time.

    The curve rises while the model beats the baseline. It is a share of its total squared
    error, so it ends at the out-of-sample R^2. Call it again with the same ``ax`` to compare
    models.

    Parameters
    ----------
    result
        From `walk_forward`. Rows that share a time are summed.
    target : label, optional
        Which column of a 2-D y.
    label : str, default "model"
        The model's name in the legend.
    ax : Axes, optional
    """
    require_result(result, ["predictions", "baseline", "times"], "gain", "walk_forward")
    position = Targets(getattr(result.predictions, "columns", None)).position(target)
    predictions, observed, baseline = (
        np.reshape(values, (len(values), -1))[:, position]
        for values in map(np.asarray, (result.predictions, result.observed, result.baseline))
    )
    tested = ~np.isnan(predictions + observed)
    weights = result.weights.to_numpy()[tested]
    losses, baseline_losses = (
        weights * (observed - forecast)[tested] ** 2 for forecast in (predictions, baseline)
    )
    if not baseline_losses.any():
        raise ValueError("The baseline made no error, so there is no gain to draw.")
    rows = pd.RangeIndex(len(tested)) if result.times is None else pd.Index(result.times)
    times, slots = np.unique(_plottable(rows[tested]), return_inverse=True)
    saved = np.bincount(slots, baseline_losses - losses).cumsum() / baseline_losses.sum()
    ax = axes_or_new(ax, 7.6)
    ax.plot(times, saved, label=f"{visible(label)}: R² {saved[-1]:.3f}")
    ax.axhline(0, **GUIDE)
    _time_axis(ax, times, "row" if result.times is None else "time")
    ax.set_ylabel("cumulative gain over the baseline\n(share of its squared error)")
    plain_legend(ax)
    return ax


def coefficient_history(
    result: Any,
    *,
    top: int = 8,
    features: Any = None,
    scale: Any = None,
    target: Hashable = None,
    ax: Axes | None = None,
) -> Axes:
    """The coefficients of each refit, against the first time that it forecast.

    Parameters
    ----------
    result
        From `walk_forward`. One from `nested_cv` is drawn by fold.
    top : int, default 8
        How many features to colour and name: those of the largest mean size.
    features : list of labels, optional
        The features to name, in place of ``top``.
    scale : vector, optional
        Multiplies each feature's coefficient: ``X.std()`` for columns in unlike units.
    target : label, optional
        Which column of a 2-D y.
    ax : Axes, optional
    """
    require_result(result, ["predictions", "coefs"], "coefficient_history", "walk_forward")
    if result.coefs is None:
        raise ValueError("This result holds no coefficients. Evaluate a bayesreg model.")
    targets = Targets(getattr(result.predictions, "columns", None))
    width, position = result.coefs.shape[1] // len(targets), targets.position(target)
    coefs = result.coefs.iloc[:, position * width : (position + 1) * width]
    (times, name), ax = _refit_times(result), axes_or_new(ax, 7.6)
    feature_lines(
        ax, times, coefs.to_numpy(), coefs.columns.get_level_values(-1), top, features, scale
    )
    _time_axis(ax, times, name)
    return ax


def _refit_times(result: Any) -> tuple[np.ndarray, str]:
    """Where each refit goes on the axis that `gain` draws, and the name of that axis."""
    labels, rows = result.coefs.index, result.predictions.index.to_flat_index()
    if labels.name == "time" and result.times is not None:
        return _plottable(labels), "time"
    if labels.name == "time" and rows.is_unique:  # undated refits have the labels of rows
        return rows.get_indexer(labels), "row"
    return np.arange(len(labels)), "fold"


def _plottable(times: pd.Index) -> np.ndarray:
    """Numbers, or dates as ``datetime64`` in their own time zone."""
    times = parse_times(times)
    if isinstance(times, pd.PeriodIndex):
        times = times.to_timestamp()
    elif times.inferred_type in ("date", "datetime"):
        times = pd.to_datetime(times, utc=True)
    if times.dtype.kind == "M":
        return pd.DatetimeIndex(times).tz_localize(None).to_numpy()
    return np.asarray(times / pd.Timedelta(days=1) if times.dtype.kind == "m" else times, float)


def _time_axis(ax: Axes, times: np.ndarray, name: str) -> None:
    ax.set_xmargin(0.01)
    ax.set_xlabel(name)
    if times.dtype.kind == "M":
        ax.xaxis.set_major_locator(locator := AutoDateLocator())
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    elif not np.any(times % 1):
        ax.locator_params(axis="x", integer=True)
