"""The grid and the cross-validation of a mode that is found from the rows. This loads numba."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from bayesreg.inference.row_mode import ModePath
from bayesreg.inputs import Data, Fold
from bayesreg.linalg import Design, Matrix, Rows, SplitMatrix
from bayesreg.model import Model, Tuning
from bayesreg.runtime import Array
from bayesreg.solvers import Curve, extend, lasso_grid, log_grid, pooled_curve

_ACCURACY_IN_FOLDS = 1e-5
_MOST_CACHED_CELLS = 5e7
_PENALTIES_AT_ONCE = 10
_LOOSEST_SD = 300.0  # of the linear predictor, under the prior at the end of ridge's grid


def default_grid(model: Model, rows: Rows, design: Design) -> Array:
    """As ``Penalty.grid``."""
    path, norms, weight = ModePath(model, rows, design), design.norms, design.totals.weight
    if not model.penalty.is_linear:
        solver = path.solver(False)
        return lasso_grid(2 * path.unit * solver.first_pulls, norms[solver.columns], design.dof)
    if not norms.any():
        return np.ones(1)
    if model.family.is_normal and not design.totals.is_thin:
        return model.penalty.grid(design)
    squares = (
        np.sort(norms[norms > 0] ** 2)[::-1]
        if design.totals.is_thin
        else design.quick_rotation.spectrum.squares
    )
    squares = squares * path.null.weights.sum() / weight
    loosest = norms @ norms / weight / _LOOSEST_SD**2 * (norms[norms > 0].min() / norms.max()) ** 2
    smallest = max(1e-3 * squares[-1], loosest * model.family.is_discrete)
    return log_grid(1e3 * squares[0], min(smallest, 1e-2 * squares[0]))


def _stored(X: Matrix) -> int:
    return X.dense.size + 2 * X.rest.nnz if isinstance(X, SplitMatrix) else X.size


def tuning_curve(
    model: Model[Tuning], data: Data, folds: list[Fold], grid: Callable[[], Array]
) -> Curve:
    """The held-out losses. On our own grid, it stops once they have clearly turned upwards."""

    def prepared() -> Iterator[tuple[list[ModePath], Rows]]:
        for train, test in folds:
            seen, preparation = model.prepared(data[train])
            design, rows = model.design(model.summarise(seen.rows)), data.rows[test]
            try:
                path = [
                    ModePath(model, seen.rows, design, at, _ACCURACY_IN_FOLDS)
                    for at in range(design.n_targets)
                ]
            except ValueError as error:
                error.add_note(
                    "This was in a fold that tunes the penalty. Give lam, or other folds."
                )
                raise
            yield path, rows if preparation is None else preparation(rows)

    is_small = len(folds) * _stored(data.rows.X) < _MOST_CACHED_CELLS
    paths: Callable[[], Any] = cache(lambda: list(prepared())) if is_small else prepared

    def evaluate(lams: Array) -> Curve:
        return pooled_curve(
            lams,
            (
                (
                    np.column_stack([one.losses(lams, test, at) for at, one in enumerate(path)]),
                    test.precisions.sum(),
                )
                for path, test in paths()
            ),
        )

    if model.method.lams is not None:
        return evaluate(model.method.lams)
    lams, parts = np.concatenate([[np.inf], grid()]), []
    for some in np.array_split(lams, -(-len(lams) // _PENALTIES_AT_ONCE) if is_small else 1):
        parts.append(evaluate(some))
        curve = Curve(*map(np.concatenate, zip(*parts, strict=True)))
        best = curve.best(), np.arange(curve.mse.shape[1])
        if np.all(curve.mse[-1] > 1.1 * curve.mse[best] + 3 * curve.se[best]):
            return curve
    return extend(evaluate, curve)
