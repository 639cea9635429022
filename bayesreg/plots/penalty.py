"""Plots along the penalty."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from bayesreg.estimators.base import fit_of
from bayesreg.estimators.bayesian import BayesianEstimator
from bayesreg.estimators.point import PointEstimator
from bayesreg.inference import BayesianFit, PointFit
from bayesreg.plots.canvas import (
    GUIDE,
    axes_or_new,
    feature_lines,
    finite_penalties,
    legend_below,
    one_target,
    penalty_axis,
    require_result,
)
from bayesreg.runtime import Array

if TYPE_CHECKING:
    import xarray as xr

_POSTERIOR_HEIGHT = 0.25  # as a share of the axes


def path(
    result: "xr.Dataset",
    *,
    top: int = 8,
    features: Any = None,
    scale: Any = None,
    target: Hashable = None,
    ax: Axes | None = None,
) -> Axes:
    """The coefficients along the penalty.

    Parameters
    ----------
    result : xarray.Dataset
        From `ridge_path` or `lasso_path`. An infinite penalty is left out.
    top : int, default 8
        How many features to colour and name: those of the largest mean size along the path.
    features : list of labels, optional
        The features to name, in place of ``top``.
    scale : vector, optional
        Multiplies each feature's coefficient: ``X.std()`` for columns in unlike units.
    target : label, optional
        Which column of a 2-D y.
    ax : Axes, optional
    """
    require_result(result, ["coef", "lam"], "path", "ridge_path or lasso_path")
    result = finite_penalties(one_target(result, target))
    lams, coefs = result["lam"].values, result["coef"].transpose("lam", "feature").values
    ax = axes_or_new(ax, 7.6)
    penalty_axis(ax, lams, result.attrs["penalty_applies_to"])
    feature_lines(ax, lams, coefs, result.indexes["feature"], top, features, scale)
    return ax


def bias_variance(result: "xr.Dataset", *, ax: Axes | None = None) -> Axes:
    """Ridge's squared bias, variance and their sum along the penalty, with the best marked.

    Parameters
    ----------
    result : xarray.Dataset
        From `bayesreg.bias_variance`.
    ax : Axes, optional
    """
    require_result(result, ["squared_bias", "variance"], "bias_variance", "br.bias_variance")
    result, ax = finite_penalties(result), axes_or_new(ax)
    lams, mse = result["lam"].values, result["mse"].values
    penalty_axis(ax, lams, result.attrs["penalty_applies_to"])
    ax.plot(lams, result["squared_bias"].values, label="squared bias")
    ax.plot(lams, result["variance"].values, label="variance")
    ax.plot(lams, mse, color="0.7", linewidth=4, zorder=1.5, label="their sum")
    best = mse.argmin()
    ax.plot(lams[best], mse[best], "o", color="black", label=f"least at lam = {lams[best]:.3g}")
    if mse.max() > 5 * mse[best] > 0:  # a linear axis would hide the minimum
        ax.set(yscale="log", ylim=(mse[best] / 30, 2 * mse.max()))
    quantity = "coefficients" if result.attrs["of"] == "coef" else "fitted mean"
    ax.set_ylabel(f"expected squared error of the {quantity}")
    ax.legend(fontsize="small")
    return ax


def cv_curve(
    model: PointEstimator,
    posterior: BayesianEstimator | None = None,
    *,
    target: Hashable = None,
    ax: Axes | None = None,
) -> Axes:
    """The cross-validated error along the penalty, above the posterior of the penalty.

    Parameters
    ----------
    model : Ridge or Lasso, tuned
    posterior : BayesianRidge or BayesianLasso, optional
        Fitted to the same data, with the same prior and scaling. The central 99% of its posterior
        of ``log(lam)`` is a histogram along the bottom.
    target : label, optional
        Which column of a 2-D y.
    ax : Axes, optional
    """
    fit = fit_of(model, "plots.cv_curve")
    if not isinstance(fit, PointFit) or fit.curve is None:
        raise ValueError(
            "plots.cv_curve needs a tuned model first, such as Ridge().fit(X, y). A Bayesian "
            "model goes second."
        )
    log_lams = None if posterior is None else _posterior_log_lams(posterior, model, target)
    whole_curve = one_target(model.cv_curve_, target)
    curve, ax = finite_penalties(whole_curve), axes_or_new(ax, 6.4, 4.6)
    name = "log_loss" if fit.model.family.is_discrete else "mse"
    lams, mse, se = curve["lam"].values, curve[name].values, np.nan_to_num(curve["se"].values)
    penalty_axis(ax, lams, curve.attrs["penalty_applies_to"])
    ax.plot(lams, mse, color="C0", label="held-out error, ± 1 se")
    ax.fill_between(lams, mse - se, mse + se, color="C0", alpha=0.2, linewidth=0)
    chosen = fit.lams[fit.data.targets.position(target)]
    if np.isfinite(chosen):
        ax.axvline(chosen, color="C0", linestyle="--", label=f"tuned lam = {chosen:.3g}")
    bottom, top = np.min(mse - se), np.max(mse + se)
    if np.isinf(whole_curve["lam"].values[0]):
        null = whole_curve[name].values[0]
        label = "null model" + ("" if np.isfinite(chosen) else " (chosen)")
        ax.axhline(null, linestyle=":", label=label, **(GUIDE | {"linewidth": 1.4}))
        # Errors far above the null model's would flatten the part that matters.
        top = max(min(top, 2 * null), null)
    if top > 30 * mse.min() > 0:  # a linear axis would hide the minimum
        ax.set_yscale("log")
        bottom = max(bottom, mse.min() / 3)
    _error_limits(ax, bottom, top, room_below=log_lams is not None)
    if log_lams is not None:
        _draw_posterior(ax, log_lams)
    ax.set_ylabel("mean squared error" if name == "mse" else "log loss")
    legend_below(ax, 2)
    return ax


def _error_limits(ax: Axes, bottom: float, top: float, room_below: bool) -> None:
    """Frame the errors, and leave the room for a histogram without ticks."""
    scale = ax.yaxis.get_transform()
    low, high = scale.transform(np.array([bottom, top]))
    shares = np.array([-0.45 if room_below else -0.05, -0.1, 1.05])
    floor, lowest, ceiling = scale.inverted().transform(low + shares * (high - low or 1.0))
    ax.set_ylim(floor, ceiling)
    ax.set_yticks([tick for tick in ax.get_yticks() if max(lowest, floor, 0) <= tick <= ceiling])
    ax.set_yticks([], minor=True)


def _posterior_log_lams(
    posterior: BayesianEstimator, model: PointEstimator, target: Hashable
) -> Array:
    """Evenly spaced quantiles of ``log(lam)``."""
    fit, tuned = fit_of(posterior, "plots.cv_curve"), model.fit_
    if not isinstance(fit, BayesianFit) or fit.model.prior.name != tuned.model.prior.name:
        raise ValueError(
            f"The lam of {type(posterior).__name__} is not that of {type(model).__name__}. Pair "
            "Ridge with BayesianRidge, or Lasso with BayesianLasso."
        )
    if fit.model.family.name != tuned.model.family.name:
        raise ValueError("The two models have different families, so they cannot share an axis.")
    if fit.model.standardized != tuned.model.standardized:
        raise ValueError(
            "The two penalties are for differently scaled columns, so they cannot share an axis. "
            f"Tune {type(model).__name__}(standardize={fit.model.standardized})."
        )
    if fit.model.is_hierarchical:
        raise ValueError(
            "This posterior has a penalty for each term, so no one lam matches the curve. See "
            "its scales()."
        )
    ours, theirs = tuned.design.scaling.divisor, fit.design.scaling.divisor
    if ours.shape != theirs.shape or not np.allclose(ours, theirs, rtol=1e-6, atol=0):
        raise ValueError(
            "The two models penalise different columns, so they cannot share an axis. Fit both "
            "to the same X, with the same weights and penalty_factor."
        )
    one = fit.posteriors[fit.data.targets.position(target)]
    return one.log_lam_quantile((np.arange(10_000) + 0.5) / 10_000)


def _draw_posterior(ax: Axes, log_lams: Array) -> None:
    low, median, high = np.quantile(log_lams, [0.005, 0.5, 0.995])
    if high - low < 1e-9:
        ax.axvline(np.exp(median), color="C1", label=f"given lam = {np.exp(median):.3g}")
        return
    counts, edges = np.histogram(log_lams, 30, (low, high))
    ax.fill_between(
        np.exp(edges),
        np.append(counts, counts[-1]) / counts.max() * _POSTERIOR_HEIGHT,
        step="post",
        transform=ax.get_xaxis_transform(),
        color="C1",
        alpha=0.6,
        linewidth=0,
        label=f"posterior of lam, median {np.exp(median):.3g}",
    )
    ax.update_datalim([(np.exp(low), 0), (np.exp(high), 0)], updatey=False)
    ax.autoscale_view(scaley=False)
