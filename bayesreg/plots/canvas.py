"""What the plots share: axes, users' names as plain text, and the choice of what to show."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.transforms import offset_copy

from bayesreg.inputs import Targets, by_feature, whole
from bayesreg.runtime import Array, listed

if TYPE_CHECKING:
    import xarray as xr

GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.8, "zorder": 1}
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # so that "$" stays a dollar
_LONGEST_NAME = 30
_LINE_COLOURS = [f"C{at}" for at in (0, 1, 2, 3, 4, 5, 6, 8, 9)]  # C7 is the grey of the rest
_LINE_STYLES = "-", "--", ":", "-."


def axes_or_new(ax: Axes | None, width: float = 6.4, height: float = 4.2) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(width, height), layout="constrained")[1]


def short_names(names: Iterable[Hashable]) -> list[str]:
    """Names on one line, cut in the middle if long. Cut ones that look alike are numbered."""
    texts, half = [" ".join(str(name).split()) for name in names], _LONGEST_NAME // 2
    texts = [
        text if len(text) <= _LONGEST_NAME else f"{text[:half]}…{text[1 - half :]}"
        for text in texts
    ]
    counts = Counter(texts)
    return [text if counts[text] == 1 else f"{text} ({at})" for at, text in enumerate(texts, 1)]


def chosen_features(names: pd.Index, sizes: Array, top: int, features: Any) -> np.ndarray:
    """The positions of ``features``, or else of the ``top`` largest, largest first."""
    if features is None:
        order = np.argsort(-sizes, kind="stable")[: whole("top", top, 1)]
        # Where some must go, an arbitrary few of the zeros would say nothing.
        return order[sizes[order] > 0] if len(order) < len(sizes) and sizes.any() else order
    wanted = pd.Index(list(features) if pd.api.types.is_list_like(features) else [features])
    positions = names.get_indexer(wanted)
    if not len(wanted) or (positions < 0).any():
        raise ValueError(
            f"features must name some of {listed(names)}, not [{listed(wanted[positions < 0])}]."
        )
    return positions


def one_target(dataset: "xr.Dataset", target: Hashable) -> "xr.Dataset":
    targets = dataset.indexes.get("target")
    position = Targets(targets).position(target)
    return dataset if targets is None else dataset.isel(target=position)


def require_result(result: Any, fields: Sequence[str], plot: str, source: str) -> None:
    if not all(hasattr(result, field) for field in fields):
        raise TypeError(f"plots.{plot} takes the result of {source}, not {type(result).__name__}.")


def penalty_axis(ax: Axes, lams: Array, columns: str) -> None:
    """A log axis for finite penalties, with a linear stretch that reaches 0 if they do."""
    positive = lams[lams > 0]
    if len(positive) == len(lams):
        ax.set_xscale("log")
    elif len(positive):
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())), linscale=0.7)
    ax.set_xmargin(0.02)
    ax.set_xlabel(f"lam, for {columns}")


def finite_penalties(dataset: "xr.Dataset") -> "xr.Dataset":
    """The part of a result that has a place on an axis, by rising ``lam``."""
    finite = dataset.isel(lam=np.isfinite(dataset["lam"].values)).sortby("lam")
    if not finite.sizes["lam"]:
        raise ValueError("Every lam is infinite, so there is nothing to draw. Give finite ones.")
    return finite


def feature_lines(
    ax: Axes, x: np.ndarray, coefs: Array, names: pd.Index, top: int, features: Any, scale: Any
) -> None:
    """A line for each column of ``coefs``: a few in colour and named, and the rest in grey."""
    if scale is not None:
        coefs = coefs * by_feature("scale", scale, names)
    sizes = np.abs(coefs).mean(axis=0)
    named = chosen_features(names, sizes, top, features)
    lines = []
    for at, column in enumerate(named):
        style, colour = divmod(at, len(_LINE_COLOURS))
        lines += ax.plot(
            x,
            coefs[:, column],
            color=_LINE_COLOURS[colour],
            linestyle=_LINE_STYLES[style % len(_LINE_STYLES)],
            marker="o" if len(x) == 1 else "",
            zorder=3,
        )
    handles, labels = list[Any](lines), short_names(names[named])
    if len(rest := np.setdiff1d(np.flatnonzero(sizes), named)):
        positions = np.asarray(ax.convert_xunits(x), dtype=float)
        segments = np.stack(np.broadcast_arrays(positions, coefs[:, rest].T), axis=-1)
        others = LineCollection(
            list(segments), colors="0.78", linewidths=0.6, rasterized=len(rest) > 200, zorder=0.9
        )
        handles.append(ax.add_collection(others))
        labels.append(f"{len(rest):,} more")
    ax.axhline(0, **GUIDE)
    ax.autoscale_view()
    if not sizes.any():
        ax.set_ylim(-1, 1)
    ax.set_ylabel("coefficient" if scale is None else "scaled coefficient")
    beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    plain_legend(ax, handles, [*map(visible, labels)], ncols=1 + len(handles) // 22, **beside)


def visible(label: str) -> str:
    """A legend hides a label that starts with "_", so put a space of no width before it."""
    return f"\N{ZERO WIDTH SPACE}{label}" if label.startswith("_") else label


def plain_legend(ax: Axes, *entries: Any, **style: Any) -> None:
    """A legend whose labels are drawn as they were written."""
    for text in ax.legend(*entries, fontsize="small", **style).get_texts():
        text.set(text=text.get_text().removeprefix("\N{ZERO WIDTH SPACE}"), **PLAIN)


def legend_below(ax: Axes, columns: int) -> None:
    """A legend under the axis label, where it can neither hide a point nor be taken for one."""
    below = offset_copy(ax.transAxes, ax.get_figure(root=True), y=-32, units="points")
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
    plain_legend(ax, ncols=columns, frameon=False, **place)
