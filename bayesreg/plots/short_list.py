"""The plot of a selection."""

from typing import Any

from matplotlib.axes import Axes

from bayesreg.estimators.short_list import ShortList
from bayesreg.plots.canvas import PLAIN, axes_or_new, require_result, short_names


def selection(result: ShortList, *, ax: Axes | None = None) -> Axes:
    """The held-out score as columns enter, beside that of the whole model.

    A bar is one standard error of the difference between the two. The suggested size is circled.

    Parameters
    ----------
    result : ShortList
        From a Bayesian model's ``select()``.
    ax : Axes, optional
    """
    require_result(result, ["ranking", "curve"], "selection", "a Bayesian model's select()")
    curve, sizes = result.curve, result.curve.index.to_numpy()
    ax = axes_or_new(ax, max(6.4, 0.35 * len(sizes)), 5.4)
    ax.axhline(result.full_score, color="C1", linestyle="--", label="the whole model")
    ax.errorbar(
        sizes,
        curve["score"],
        curve["diff_se"],
        fmt="o-",
        markersize=4,
        label="the first columns, ± 1 se",
    )
    style: dict[str, Any] = {"color": "black", "fillstyle": "none", "markersize": 12}
    ax.plot(
        result.size, curve["score"][result.size], "o", label=f"suggested: {result.size}", **style
    )
    names = ["none", *(f"+ {name}" for name in short_names(result.ranking))]
    ax.set_xticks(sizes, names, rotation=60, ha="right", rotation_mode="anchor", **PLAIN)
    ax.set_ylabel("held-out R²" if result.metric == "r2" else "held-out log score for each row")
    ax.legend(loc="lower right", fontsize="small")
    return ax
