"""The mode in a family with a link, along a path and by cross-validation. This loads numba."""

import math
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from bayesreg.inputs import Data, Fold
from bayesreg.linalg import Design, Rows, centred_product, dense_part
from bayesreg.linalg.coordinates import ColumnBlock, Coordinates
from bayesreg.linalg.predictors import cross_products, damped_root
from bayesreg.model import Model, Noise, Tuning
from bayesreg.model.null_fit import null_fit, profiled, separation
from bayesreg.runtime import Array
from bayesreg.solvers import Curve, extend, lasso_grid, log_grid, pooled_curve
from bayesreg.solvers.ascent import Ascent, NoMaximumError

_ACCURACY, _ACCURACY_IN_FOLDS = 2e-10, 1e-4  # of the optimality conditions
_LONGEST_STRIDE = 2.5  # between the lasso's penalties, past which many columns enter and leave
_MOST_CACHED_CELLS = 5e7
_PENALTIES_AT_ONCE = 10
_LOOSEST_SD = 300.0  # of the linear predictor, under the prior at the end of ridge's grid


class Estimate(NamedTuple):
    """A row of slopes, a level and a shape for each penalty."""

    coef: Array
    levels: Array
    shapes: Array
    df: Callable[[], Array]  # for ridge it takes longer than the path


class ModePath:
    """Modes on one set of prepared rows. Each starts from the last, so penalties should fall."""

    def __init__(
        self, model: Model, rows: Rows, design: Design, accuracy: float = _ACCURACY
    ) -> None:
        self.model, self.rows, self.design, self.accuracy = model, rows, design, accuracy
        self._data = rows.y[:, 0], rows.precisions, rows.offsets
        self.null = null_fit(model.family, design, rows.X, *self._data)
        self._walks: dict[bool, _Solver] = {}

    def grid(self) -> Array:
        """As ``Penalty.grid``."""
        design, walk = self.design, self._walk(False)
        if not self.model.penalty.is_linear:
            pulls = 2 * np.abs(walk.first_scores)
            return lasso_grid(pulls, design.norms[walk.columns], design.dof)
        squares = (
            design.quick_rotation.spectrum.squares * self.null.weights.sum() / design.totals.weight
        )
        if not len(squares):
            return np.ones(1)
        loosest = design.norms @ design.norms / design.totals.weight / _LOOSEST_SD**2
        smallest = max(
            1e-3 * squares[-1],
            loosest * min(design.norms[design.norms > 0].min() / design.norms.max(), 1) ** 2,
        )
        return log_grid(1e3 * squares[0], min(smallest, 1e-2 * squares[0]))

    def at(self, lams: Array) -> Estimate:
        """In the order given."""
        theta, flat = (
            np.empty((len(lams), len(one))) for one in (self.design.norms, self.null.flat)
        )
        shapes, solutions = np.empty(len(lams)), dict[int, Any]()
        for is_free in False, True:
            (chosen,) = np.nonzero((lams == 0) == is_free)
            if len(chosen := chosen[np.argsort(-lams[chosen])]):
                walk = self._walk(is_free)
                solutions |= {at: walk.solve(lams[at]) for at in chosen.tolist()}
                values, shapes[chosen] = zip(
                    *(solutions[at] for at in chosen.tolist()), strict=True
                )
                theta[chosen], flat[chosen] = walk.coordinates.outward(np.array(values))

        def df() -> Array:
            each = [self._walk(lam == 0).df(lam, *solutions[at]) for at, lam in enumerate(lams)]
            return np.array(each) + self.design.unpenalised_rank

        return Estimate(*self.design.unscale(theta, flat), shapes, df)

    def _walk(self, is_free: bool) -> "_Solver":
        if is_free not in self._walks:
            self._walks[is_free] = _Solver(self, is_free)
        return self._walks[is_free]

    def losses(self, lams: Array, test: Rows) -> Array:
        """Penalties x 1: minus the log likelihood of other rows."""
        coef, levels, shapes, _ = self.at(lams)
        eta = centred_product(test.X, self.design.totals.x_centre, coef.T) + levels
        eta, weights = eta + test.offsets[:, None], test.precisions[:, None]
        return -self.model.family.log_density(test.y, eta, weights, Noise(shape=shapes)).sum(
            axis=0
        )[:, None]


class _Solver:
    """A solver with its coordinates. One that ``is_free`` serves a penalty of 0 alone."""

    def __init__(self, path: ModePath, is_free: bool) -> None:
        model, design, X, null = path.model, path.design, path.rows.X, path.null
        self.family, self.accuracy, scaling = model.family, path.accuracy, design.scaling
        is_ridge, fixed = model.penalty.is_linear or is_free, np.zeros(len(design.norms))
        if model.squared_penalty is not None:
            fixed = model.squared_penalty[scaling.penalised]
        is_sparse = ~np.isin(scaling.penalised, np.arange(design.width)[dense_part(X)[1]])
        (main,), (squared,) = (
            np.nonzero(~is_sparse & (fixed == 0)),
            np.nonzero(~is_sparse & (fixed > 0)),
        )
        blocks = [
            ColumnBlock(
                main, is_rotated=is_ridge and len(main) > 0 and (is_free or len(main) >= design.dof)
            ),
            ColumnBlock(squared),
            ColumnBlock(np.flatnonzero(is_sparse), is_sparse=True),
        ]
        self.coordinates = own = Coordinates(
            design, X, null.weights, [one for one in blocks if len(one.columns)]
        )
        self.fixed, self.scales = own.spread(fixed), own.spread(fixed == 0)  # whether with lam
        self.is_bounded = self.scales & (not is_ridge)
        self.columns = own.spread(np.arange(len(fixed)))[self.scales]
        likelihood = self.family.likelihood(
            path.rows.y[:, 0], path.rows.precisions, path.rows.offsets, null.noise
        )
        start = own.inward(np.zeros(len(fixed)), null.flat)
        self.ascent = Ascent(likelihood, own.predictors, start, self.is_bounded)
        self._units = np.minimum(self.ascent.norms / math.sqrt(len(X)), 1.0) * self.accuracy
        self.lam = np.inf
        if self.is_bounded.any():
            self.solve(np.inf)
            self.lam = 2 * np.abs(self.first_scores).max()

    @cached_property
    def first_scores(self) -> Array:
        """The lasso's, where every coefficient that it penalises is zero."""
        return self.ascent.search.gradient[self.is_bounded]

    def solve(self, lam: float) -> tuple[Array, float]:
        """The coefficients in these coordinates, and the family's shape."""
        while self.is_bounded.any() and np.inf > self.lam > _LONGEST_STRIDE * lam:
            self._solve(self.lam / 2, 1e5)
        shape = self._solve(lam, 1.0).shape
        return np.where(self.scales & (lam == np.inf), 0.0, self.ascent.theta), shape

    def _solve(self, lam: float, leeway: float) -> Noise:
        self.lam, finite = min(lam, self.lam), min(lam, 1e100)
        absolute = self.is_bounded * (finite / 2)
        squared = self.fixed + (self.scales & ~self.is_bounded) * finite
        solve = partial(
            self.ascent.solve, absolute, squared, self._units * (leeway * min(lam / 2, 1.0))
        )
        try:
            noise = profiled(self.family, self.ascent, solve)
        except NoMaximumError:
            raise ValueError(
                f"At lam = {lam:.3g} the coefficients grow without limit, because the columns "
                f"{separation(self.family)}. Use a larger penalty."
            ) from None
        if lam == np.inf and not self.is_bounded.any():
            self.ascent.restart(noise)
        return noise

    def df(self, lam: float, theta: Array, shape: float) -> float:
        """The number of nonzero coefficients, or for ridge the trace of the hat matrix."""
        own, likelihood = self.coordinates, self.ascent.likelihood
        if self.is_bounded.any() or lam in (0, np.inf):
            return float(np.count_nonzero(theta[: own.penalised]))
        columns, eta = np.arange(own.size), likelihood.offset + own.predictors.times(theta)
        weights = self.family.terms(eta, likelihood.y, likelihood.weights, 1.0, shape)[2]
        matrix = cross_products(own.predictors, weights, columns, columns)
        matrix[columns, columns] += lam * self.scales
        inverse = lapack.dtrtri(damped_root(matrix))[0]
        return own.penalised - lam * float(np.sum(inverse[: own.penalised] ** 2))


def tuning_curve(
    model: Model[Tuning], data: Data, folds: list[Fold], grid: Callable[[], Array]
) -> Curve:
    """The held-out log loss. On our own grid, it stops once that has clearly turned upwards."""

    def prepared() -> Iterator[tuple[ModePath, Rows]]:
        for train, test in folds:
            seen, preparation = model.prepared(data[train])
            design, rows = model.design(model.summarise(seen.rows)), data.rows[test]
            try:
                path = ModePath(model, seen.rows, design, _ACCURACY_IN_FOLDS)
            except ValueError as error:
                error.add_note(
                    "This was in a fold that tunes the penalty. Give lam, or other folds."
                )
                raise
            yield path, rows if preparation is None else preparation(rows)

    is_small = len(folds) * dense_part(data.rows.X)[0].size < _MOST_CACHED_CELLS
    paths: Callable[[], Any] = cache(lambda: list(prepared())) if is_small else prepared

    def evaluate(lams: Array) -> Curve:
        return pooled_curve(
            lams, ((path.losses(lams, test), test.precisions.sum()) for path, test in paths())
        )

    if model.method.lams is not None:
        return evaluate(model.method.lams)
    lams, parts = np.concatenate([[np.inf], grid()]), []
    for some in np.array_split(lams, -(-len(lams) // _PENALTIES_AT_ONCE) if is_small else 1):
        parts.append(evaluate(some))
        curve = Curve(*map(np.concatenate, zip(*parts, strict=True)))
        best = curve.mse[:, 0].argmin()
        if curve.mse[-1, 0] > 1.1 * curve.mse[best, 0] + 3 * curve.se[best, 0]:
            return curve
    return extend(evaluate, curve)
