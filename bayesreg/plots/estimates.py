"""Plots of the coefficients of one fit."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesreg.analysis.stability import Stability
from bayesreg.estimators.base import Estimator, fit_of
from bayesreg.inference import BayesianFit
from bayesreg.inputs import probability
from bayesreg.linalg import LevelDesign
from bayesreg.plots.canvas import (
    GUIDE,
    PLAIN,
    axes_or_new,
    chosen_features,
    legend_below,
    require_result,
    short_names,
)
from bayesreg.runtime import Array, Indices


def coefficients(
    model: Estimator,
    *,
    prob: float = 0.95,
    top: int = 20,
    features: Any = None,
    per_sd: bool = False,
    target: Hashable = None,
    ax: Axes | None = None,
) -> Axes:
    """The posterior means with their intervals, and the MAP.

    Parameters
    ----------
    model : a Bayesian model, Ridge or Lasso, fitted
        A point estimate has only the MAP, and the horseshoe has none.
    prob : float, default 0.95
    top : int, default 20
        How many features to show: those whose drawn effect is largest. A factor's levels stand
        together, on a grey band.
    features : list of labels, optional
        The features to show, in place of ``top``.
    per_sd : bool, default False
        Multiply each coefficient by its column's standard deviation, for columns in unlike units.
        Levels are in the units of y already.
    target : label, optional
        Which column of a 2-D y.
    ax : Axes, optional
    """
    fit = fit_of(model, "plots.coefficients")
    prob, position = probability(prob), fit.data.targets.position(target)
    units = fit.model.effect_units(fit.design.totals) if per_sd else np.ones(fit.design.width)
    coef, schema = fit.reported[0][position], fit.data.schema
    shown = chosen_features(model.features_, np.abs(coef) * units, top, features)
    factors = np.arange(schema.width).repeat(schema.spans)
    if features is None:
        shown = _by_factor(shown, factors, coef)
    unit, rows = units[shown], np.arange(len(shown))
    mode: Array | None = coef
    bounds = None
    if isinstance(fit, BayesianFit):
        bounds, mode = fit.posteriors[position].coef_bounds(prob), None
        # The mode of a very large or many-target multilevel model is not worth a mark.
        is_quick = fit.spec.hierarchy is None or (
            len(fit.coef) == 1 and not isinstance(fit.design, LevelDesign)
        )
        if fit.model.prior.penalty is not None and fit.model.family.log_concave and is_quick:
            mode = fit.mode(fit.lams).reported[0][position]
    ax = _feature_rows(ax, model.features_, shown, per_sd)
    if schema.levels:
        ax.set_xlabel(ax.get_xlabel().replace("one standard deviation", "a level, or of one sd"))
    for factor in set(factors[shown].tolist()) & set(schema.levels):
        own = rows[factors[shown] == factor]
        if np.ptp(own) < len(own):
            ax.axhspan(own[0] - 0.42, own[-1] + 0.42, color="0.94", linewidth=0, zorder=0)
    if bounds is not None:
        ax.plot(coef[shown] * unit, rows, "o", color="C0", markersize=5, label="posterior mean")
        ax.hlines(
            rows,
            bounds.lower[shown] * unit,
            bounds.upper[shown] * unit,
            color="C0",
            label=f"{100 * prob:.10g}% interval",
        )
    if mode is not None:
        style: dict[str, Any] = {"color": "C1", "markersize": 11, "markeredgewidth": 2}
        ax.plot(mode[shown] * unit, rows, "|", label="MAP", **style)
    legend_below(ax, 3)
    return ax


def _by_factor(shown: Indices, factors: Indices, coef: Array) -> Indices:
    """Put each column's features where its largest one is, in falling order."""
    first = {factor: at for at, factor in reversed(list(enumerate(factors[shown].tolist())))}
    return shown[np.lexsort([-coef[shown], np.array([first[factor] for factor in factors[shown]])])]


def stability(
    result: Stability,
    *,
    top: int = 20,
    features: Any = None,
    per_sd: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Each coefficient in every subsample, with the share of fits that select it on the right.

    Parameters
    ----------
    result : Stability
        From `bayesreg.stability`.
    top, features, per_sd, ax
        As for `coefficients`.
    """
    require_result(result, ["coefs", "spread"], "stability", "br.stability")
    coefs, spread, names = result.coefs.to_numpy(), result.spread.to_numpy(), result.coefs.columns
    shown = chosen_features(
        names, np.abs(coefs).mean(axis=0) * (spread if per_sd else 1), top, features
    )
    values, rows = coefs[:, shown] * (spread[shown] if per_sd else 1), np.arange(len(shown))
    ax = _feature_rows(ax, names, shown, per_sd)
    heights = rows + np.linspace(-0.25, 0.25, len(values))[:, None]  # so that zeros stay apart
    style: dict[str, Any] = {"markersize": 3, "markeredgewidth": 0, "alpha": 0.6}
    ax.plot(values.ravel(), heights.ravel(), "o", color="C0", label="a subsample", **style)
    ax.plot(values.mean(axis=0), rows, "|", color="black", markersize=11, label="mean")
    if not np.isnan(result.selection_agreement):
        right = ax.secondary_yaxis("right")
        right.set_yticks(rows, [f"{share:.0%}" for share in np.mean(values != 0, axis=0)])
        right.set_ylabel("selected")
    legend_below(ax, 3)
    return ax


def _feature_rows(ax: Axes | None, names: pd.Index, shown: np.ndarray, per_sd: bool) -> Axes:
    """Axes with a named row for each feature that is shown, the first at the top."""
    ax = axes_or_new(ax, 6.8, 1.5 + 0.24 * len(shown))
    ax.set_yticks(np.arange(len(shown)), short_names(names[shown]), **PLAIN)
    ax.set_ylim(len(shown) - 0.4, -0.6)
    ax.axvline(0, **GUIDE)
    label = "effect of one standard deviation" if per_sd else "coefficient"
    if len(shown) < len(names):
        label += f" ({len(shown)} of {len(names):,} features)"
    ax.set_xlabel(label)
    return ax


def compare_map(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Our MAP against each independent solver's, with the largest differences in the legend.

    Parameters
    ----------
    table : DataFrame
        From `bayesreg.compare_map`.
    ax : Axes, optional
    """
    if not isinstance(table, pd.DataFrame) or "map" not in table or table.shape[1] < 2:
        raise TypeError("plots.compare_map takes the table from br.compare_map(model, X, y).")
    ours, ax = table["map"].to_numpy(), axes_or_new(ax, 5.0, 4.6)
    ax.axline((ours[0], ours[0]), slope=1, **GUIDE)
    style: dict[str, Any] = {"fillstyle": "none", "markersize": 9 if len(ours) <= 100 else 4}
    for at, (route, theirs) in enumerate(table.drop(columns="map").items()):
        label = f"{route}: within {np.abs(theirs.to_numpy() - ours).max():.0e}"
        ax.plot(ours, theirs.to_numpy(), "o+x"[at % 3], label=label, **style)
    ax.locator_params(nbins=7)
    ax.set_xlabel("\n".join(["MAP coefficient", *table.attrs.get("notes", [])]))
    ax.set_ylabel("the same coefficient by another route")
    ax.legend(loc="upper left", fontsize="small")
    return ax
