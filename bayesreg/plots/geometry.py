"""How the penalties shrink: by direction, by coefficient, and as a constraint."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter

from bayesreg.analysis.shrinkage import shrinkage as shrinkage_of
from bayesreg.estimators.base import Estimator, fit_of
from bayesreg.estimators.bayesian import BayesianEstimator
from bayesreg.estimators.conversions import soft_threshold
from bayesreg.estimators.point import PointEstimator
from bayesreg.inputs import positive
from bayesreg.linalg import row_squares
from bayesreg.plots.canvas import (
    GUIDE,
    PLAIN,
    axes_or_new,
    legend_below,
    one_target,
    short_names,
    visible,
)
from bayesreg.runtime import Array
from bayesreg.solvers import path_coefficients, solve_ridge

_FACTOR_RANGE = -0.5, 1.5


def shrinkage(
    model: Estimator,
    *,
    prob: float = 0.95,
    target: Hashable = None,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each direction's shrinkage factor against its singular value.

    Call it again with the same ``ax`` to compare models. A factor far outside [0, 1], which the
    lasso can have where the least-squares component is near 0, is a triangle at the edge.

    Parameters
    ----------
    model : Ridge, Lasso or a Bayesian model, fitted
    prob : float, default 0.95
        The probability of a Bayesian model's intervals.
    target : label, optional
        Which column of a 2-D y.
    label : str, optional
        The model's name in the legend. By default its class and penalty.
    ax : Axes, optional
    """
    result = one_target(shrinkage_of(model, prob), target)
    values, factor = result["singular_value"].values, result["factor"].values
    if not len(values):
        raise ValueError("Every penalised column of X is constant, so there is nothing to draw.")
    ax = axes_or_new(ax, 6.4, 4.6)
    is_ridge = model.fit_.model.prior.is_normal and not model.fit_.model.is_hierarchical
    if label is None:
        label = result.attrs["model"]
        label += f", lam {float(result['lam']):.3g}" if isinstance(model, PointEstimator) else ""
    label += f": df {float(result['df']):.1f}"
    style: dict[str, Any] = {"markersize": 5 if len(values) <= 40 else 2.5}
    shown = np.clip(factor, *_FACTOR_RANGE)
    inside = np.where(shown == factor, factor, np.nan)
    (line,) = ax.plot(values, inside, "o-" if is_ridge else "o", linewidth=1, **style)
    colour = line.get_color()
    for edge, marker in zip(_FACTOR_RANGE, "v^", strict=True):
        if (beyond := (shown == edge) & (factor != edge)).any():
            ax.plot(values[beyond], shown[beyond], marker, color=colour, **style)
    if "factor_interval" in result:
        lower, upper = np.clip(result["factor_interval"].values.T, *_FACTOR_RANGE)
        if is_ridge and np.ptp(values) > 1e-6 * values[0]:
            ax.fill_between(values, lower, upper, color=colour, alpha=0.2, linewidth=0)
        else:
            ax.vlines(values, lower, upper, color=colour, alpha=0.35, linewidth=1)
        label += f", {100 * prob:.10g}% intervals"
    line.set_label(visible(label))
    for level in (0, 1):
        ax.axhline(level, **GUIDE)
    ax.set_xscale("log")
    # Plain numbers fit where the spectrum is narrow and the minor ticks get labels.
    ax.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(1.5, 0.5)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_xlabel(f"singular value, for {result.attrs['penalty_applies_to']}")
    ax.set_ylabel("shrunk / least-squares component")
    legend_below(ax, 1)
    return ax


def thresholding(lam: float = 2.0, *, ax: Axes | None = None) -> Axes:
    """Ridge's ``ols / (1 + lam)`` beside the lasso's soft threshold at ``lam / 2``.

    Both hold for orthonormal columns only.

    Parameters
    ----------
    lam : float, default 2
    ax : Axes, optional
    """
    threshold = positive("lam", lam) / 2
    ols, ax = threshold * np.array([-4.0, -1, 0, 1, 4]), axes_or_new(ax, 5.0, 4.6)
    ax.plot(ols, ols, "--", label="least squares", **GUIDE)
    ax.plot(ols, ols / (1 + lam), label=f"ridge: divided by {1 + lam:g}")
    ax.plot(ols, soft_threshold(ols, threshold), label=f"lasso: moved {threshold:g} towards 0")
    ax.axvspan(-threshold, threshold, color="0.94", zorder=0)
    ax.set_xlabel("least-squares coefficient, on orthonormal columns")
    ax.set_ylabel(f"estimate at lam = {lam:g}")
    ax.legend(loc="upper left", fontsize="small")
    return ax


def constraint(model: Estimator, *, target: Hashable = None, ax: Axes | None = None) -> Axes:
    """The estimate as the point where a contour of the RSS touches the L2 or L1 ball.

    Parameters
    ----------
    model : Ridge, Lasso, BayesianRidge or BayesianLasso, fitted to two features
        A Bayesian model shows its ``map()``.
    target : label, optional
        Which column of a 2-D y.
    ax : Axes, optional
    """
    point = fit_of(
        model.map() if isinstance(model, BayesianEstimator) else model, "plots.constraint"
    )
    point.model.family.require_normal("plots.constraint")
    if point.model.signs is not None:
        raise ValueError("plots.constraint cannot draw a fit with signs. Fit without them.")
    design, position = point.design, point.data.targets.position(target)
    if design.width != 2 or np.count_nonzero(design.norms) != 2:
        raise ValueError(
            f"plots.constraint needs two features that vary and are penalised, but the model has "
            f"{np.count_nonzero(design.norms)} among {design.width}. Fit it to two columns."
        )
    estimate, exponent = point.coef[position], point.model.prior.exponent
    ols = path_coefficients(solve_ridge, design, np.zeros(1), position)[0]
    ball = _ball(estimate, design.scaling.divisor, exponent)
    low, high = _frame(np.vstack([ball, ols]), design.scaling.divisor)
    grid = np.stack(np.meshgrid(*np.linspace(low, high, 301).T), axis=-1)

    def distance(beta: Array) -> Array:
        """The root of the RSS above its least value."""
        return np.sqrt(row_squares(((beta - ols) * design.scaling.divisor) @ design.compact.root.T))

    heights = distance(grid.reshape(-1, 2)).reshape(grid.shape[:2])
    touching = float(distance(estimate[None])[0])
    ax, name = axes_or_new(ax, 5.0, 5.2), point.model.penalty.name
    ax.fill(*ball.T, facecolor=("C0", 0.25), edgecolor="C0", label=f"L{exponent} ball")
    if heights.any():
        step = touching / 2 if touching > 1e-6 * heights.max() else heights.max() / 10
        surface = grid[..., 0], grid[..., 1], heights
        ax.contour(*surface, step * np.arange(1, 5), colors="C1", linewidths=[0.6, 1.6, 0.6, 0.6])
        ax.plot([], [], color="C1", label="contours of the RSS")
    ax.plot(*ols, "x", color="black", label="least squares")
    ax.plot(*estimate, "o", color="C3", label=f"{name} at lam = {point.lams[position]:.3g}")
    ax.axhline(0, **GUIDE)
    ax.axvline(0, **GUIDE)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    ax.set_box_aspect(1)
    ax.set_anchor("SW")  # beside its labels, so that the layout leaves room for them
    first, second = short_names(model.features_)
    ax.set_xlabel(f"coefficient of {first}", **PLAIN)
    ax.set_ylabel(f"coefficient of {second}", **PLAIN)
    legend_below(ax, 2)
    return ax


def _ball(estimate: Array, divisor: Array, exponent: int) -> Array:
    """The outline of the coefficients whose penalty is that of ``estimate``."""
    angles = np.linspace(0, 2 * np.pi, 361)
    outline = np.column_stack([np.cos(angles), np.sin(angles)])
    outline /= np.linalg.norm(outline, exponent, axis=1, keepdims=True)
    return outline * np.linalg.norm(estimate * divisor, exponent) / divisor


def _frame(points: Array, divisor: Array) -> tuple[Array, Array]:
    """The corners of a view that is square for the penalty, so that the L2 ball looks round."""
    low, high = points.min(axis=0), points.max(axis=0)
    half = 0.75 * (np.max((high - low) * divisor) or 1.0) / divisor
    return (low + high) / 2 - half, (low + high) / 2 + half
