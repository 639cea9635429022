"""Choosing a penalty by cross-validation."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from bayesreg.linalg import Design, Rows, Summary, column_squares, merge
from bayesreg.runtime import Array

_GRID_SIZE, _LEAST_PER_DECADE = 100, 10
_MOST_EXTENSIONS = 14
# Where merging the other folds' summaries is cheaper than reading their rows again.
_TALL, _FEW_CELLS, _MOST_MERGED = 3, 2**15, 20


type Solver = Callable[[Design, Array, int], Array]  # ``theta`` for each penalty, for one target


class Curve(NamedTuple):
    """Pooled held-out mean squared errors and their standard errors, penalties x targets.

    The penalties fall. A target's errors are NaN past the end of its own search.
    """

    lams: Array
    mse: Array
    se: Array

    def lowest(self) -> Array:
        return np.nanmin(self.mse, axis=0)

    def best(self, rule: str = "min") -> np.ndarray:
        """The position of each target's choice. The largest penalty wins a tie."""
        lowest = np.nanargmin(self.mse, axis=0), np.arange(self.mse.shape[1])
        allowed = self.mse[lowest] * (1 + 1e-12) + (self.se[lowest] if rule == "1se" else 0)
        return np.argmax(self.mse <= allowed, axis=0)


def log_grid(top: float, bottom: float) -> Array:
    """A falling grid between two penalties."""
    size = max(_GRID_SIZE, round(_LEAST_PER_DECADE * np.log10(top / bottom)))
    return top * (bottom / top) ** (np.arange(size) / (size - 1))


def extend(evaluate: Callable[[Array], Curve], curve: Curve) -> Curve:
    """Go on down a curve over the null model and a grid, while the error still falls at its end."""
    grid = curve.lams[1:]
    if len(grid) < 2:
        return curve
    decade = (grid[1] / grid[0]) ** np.arange(1, 1 + round(1 / np.log10(grid[0] / grid[1])))
    for _ in range(_MOST_EXTENSIONS):
        at_the_end = curve.best() >= len(curve.lams) - 2
        searching = at_the_end & (curve.mse[-1] < (1 - 1e-5) * curve.mse[-1 - len(decade)])
        if not searching.any():
            break
        further = evaluate(curve.lams[-1] * decade)
        # One target's search must not widen another's.
        further.mse[:, ~searching] = further.se[:, ~searching] = np.nan
        curve = Curve(*(np.concatenate(pair) for pair in zip(curve, further, strict=True)))
    return curve


def path_coefficients(solve: Solver, design: Design, lams: Array, target: int) -> Array:
    """Penalties x features, in the user's units."""
    return design.coefficients(solve(design, lams, target), target)


def path_losses(solve: Solver, design: Design, lams: Array, test: Summary) -> Array:
    """Penalties x targets: the weighted sum of squared errors on the rows that ``test`` sums up."""
    seen, unseen = design.totals, test.totals
    x_gap = seen.x_centre.deviations(unseen.x_centre.origin) + unseen.x_centre.shift
    y_gap = seen.y_centre.deviations(unseen.y_centre.origin) + unseen.y_centre.shift
    losses = np.empty((len(lams), len(y_gap)))
    for target, gap in enumerate(y_gap):
        slopes = path_coefficients(solve, design, lams, target)
        within = column_squares(test.response[:, target, None] - test.root @ slopes.T)
        losses[:, target] = within + unseen.weight * (gap - slopes @ x_gap) ** 2
    return losses + test.outside


def fold_summaries(
    rows: Rows, folds: list[tuple[Any, Any]], width: int, centred: bool
) -> Iterator[tuple[Summary, Summary]]:
    """Each fold's training and test summaries. A few tall folds take one pass over the rows."""
    is_tall = len(rows) > _TALL * width * len(folds) and len(rows) * width > _FEW_CELLS
    if is_tall and len(folds) <= _MOST_MERGED and _is_partition(folds, len(rows)):
        parts = list(rows.summarise_each((test for _, test in folds), centred))
        return ((merge(parts[:at] + parts[at + 1 :]), test) for at, test in enumerate(parts))
    sides = rows.summarise_each((side for fold in folds for side in fold), centred)
    return zip(sides, sides, strict=True)


def _is_partition(folds: list[tuple[Any, Any]], count: int) -> bool:
    """Whether every row is tested once, and trained on in all the other folds."""

    def covers(*parts: np.ndarray) -> bool:
        return bool(np.all(np.bincount(np.concatenate(parts), minlength=count) == 1))

    if not all(isinstance(side, np.ndarray) for fold in folds for side in fold):
        return False
    return covers(*(test for _, test in folds)) and all(covers(*fold) for fold in folds)


def fold_curve(solve: Solver, folds: Iterable[tuple[Design, Summary]], lams: Array) -> Curve:
    """The curve over pairs of a training design and a test summary."""
    scored = ((path_losses(solve, train, lams, test), test.totals.weight) for train, test in folds)
    return pooled_curve(lams, scored)


def pooled_curve(lams: Array, scored: Iterable[tuple[Array, float]]) -> Curve:
    """The curve from each fold's ``path_losses`` and the weight of its test rows."""
    sums: Array | float = 0.0
    weights = []
    for losses, weight in scored:
        sums = sums + np.array([losses, losses**2 / weight])
        weights.append(weight)
    total, squares = np.asarray(sums)
    return pool_errors(lams, total, squares, sum(weights), len(weights))


def pool_errors(lams: Array, losses: Array, squares: Array, weight: float, folds: int) -> Curve:
    """The standard error is from the spread of the folds' mean errors, weighted by their sizes."""
    mse = losses / weight
    spread = np.maximum(squares / weight - mse**2, 0)
    return Curve(lams, mse, np.sqrt(spread / (folds - 1)) if folds > 1 else spread * np.nan)
