"""The mode from the rows, along a path of penalties. This loads numba.

It serves the families with a link, sign constraints, and sparse X whose Gram matrix is too large.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from bayesreg.linalg import Design, Rows, centred_product, dense_part
from bayesreg.linalg.coordinates import ColumnBlock, Coordinates
from bayesreg.linalg.predictors import cross_products, damped_root
from bayesreg.model import Model, Noise
from bayesreg.model.null_fit import null_fit, profiled, separation
from bayesreg.runtime import Array, require_memory, tracked
from bayesreg.solvers.ascent import Ascent, NoMaximumError

_ACCURACY = 2e-10  # of the optimality conditions
_LONGEST_STRIDE = 2.5  # between the lasso's penalties, past which many columns enter and leave


class Estimate(NamedTuple):
    """A row of slopes, a level and a shape for each penalty."""

    coef: Array
    levels: Array
    shapes: Array
    df: Callable[[], Array]  # for ridge it takes longer than the path


class ModePath:
    """Modes on one set of prepared rows. Each starts from the last, so penalties should fall."""

    def __init__(
        self, model: Model, rows: Rows, design: Design, target: int = 0, accuracy: float = _ACCURACY
    ) -> None:
        self.model, self.rows, self.design, self.accuracy = model, rows, design, accuracy
        totals, y, offset = design.totals, rows.y[:, target], rows.offsets
        self.unit = 1.0  # of y, so that the solver's tolerance means the same for any
        if model.family.is_normal:
            self.unit = math.sqrt(totals.y_squares[target] / totals.weight) or 1.0
            y, offset = (
                totals.y_centre.at(target).deviations(rows.net[:, target]) / self.unit,
                0 * y,
            )
        self.response = y, rows.precisions, offset
        self.null = null_fit(model.family, design, rows.X, *self.response)
        if model.family.is_normal:
            self.null = self.null._replace(noise=Noise(), weights=rows.precisions)
        self.centre, self._solvers = totals.y_centre.at(target), dict[bool, _Solver]()

    def at(self, lams: Array) -> Estimate:
        """In the order given."""
        theta, flat = (
            np.empty((len(lams), len(one))) for one in (self.design.norms, self.null.flat)
        )
        shapes, solutions = np.empty(len(lams)), dict[int, Any]()
        own = lams / self.unit ** (2 - self.model.prior.exponent)
        for is_free in False, True:
            (chosen,) = np.nonzero((lams == 0) == is_free)
            if len(chosen := chosen[np.argsort(-lams[chosen])]):
                walk = self.solver(is_free)
                solutions |= {
                    at: walk.solve(own[at])
                    for at in tracked(chosen.tolist(), len(chosen), "Solving")
                }
                values, shapes[chosen] = zip(
                    *(solutions[at] for at in chosen.tolist()), strict=True
                )
                theta[chosen], flat[chosen] = walk.coordinates.outward(np.array(values))

        def df() -> Array:
            each = [self.solver(lam == 0).df(lam, *solutions[at]) for at, lam in enumerate(own)]
            return np.array(each) + self.design.unpenalised_rank

        return Estimate(*self.design.unscale(theta * self.unit, flat * self.unit), shapes, df)

    def solver(self, is_free: bool) -> "_Solver":
        if is_free not in self._solvers:
            self._solvers[is_free] = _Solver(self, is_free)
        return self._solvers[is_free]

    def losses(self, lams: Array, test: Rows, target: int) -> Array:
        """For each penalty, other rows' sum of squared errors, or minus their log likelihood."""
        coef, levels, shapes, _ = self.at(lams)
        eta = centred_product(test.X, self.design.totals.x_centre, coef.T) + levels
        if self.model.family.is_normal:
            return test.precisions @ (self.centre.deviations(test.net[:, [target]]) - eta) ** 2
        eta, weights = eta + test.offsets[:, None], test.precisions[:, None]
        return -self.model.family.log_density(test.y, eta, weights, Noise(shape=shapes)).sum(axis=0)


class _Solver:
    """A solver with its coordinates. One that ``is_free`` serves a penalty of 0 alone."""

    first_pulls = np.zeros(0)

    def __init__(self, path: ModePath, is_free: bool) -> None:
        model, design, X, null = path.model, path.design, path.rows.X, path.null
        self.family, features = model.family, design.scaling.penalised
        fixed, signs, factor = (
            np.full(len(features), default) if given is None else given[features]
            for given, default in (
                (model.squared_penalty, 0.0),
                (model.signs, 0.0),
                (model.penalty_factor, 1.0),
            )
        )
        is_ridge, with_lam = model.penalty.is_linear or is_free, (fixed == 0) & (factor > 0)
        is_dense = np.isin(features, np.arange(design.width)[dense_part(X)[1]])
        (main,) = np.nonzero(is_plain := is_dense & with_lam & (signs == 0))
        blocks = [
            ColumnBlock(main, is_rotated=is_ridge and (is_free or len(main) >= design.dof)),
            ColumnBlock(np.flatnonzero(is_dense & ~is_plain)),
            ColumnBlock(np.flatnonzero(~is_dense), is_sparse=True),
        ]
        self.coordinates = own = Coordinates(
            design, X, null.weights, [one for one in blocks if len(one.columns)]
        )
        self.fixed, self.scales, self.signs = map(own.spread, (fixed, with_lam, signs))
        self.is_bounded = self.scales & (not is_ridge)
        self.columns = own.spread(np.arange(len(fixed)))[self.scales]
        likelihood = self.family.likelihood(*path.response, null.noise)
        start = own.inward(np.zeros(len(fixed)), null.flat)
        self.ascent = Ascent(
            likelihood,
            own.predictors,
            start,
            self.is_bounded,
            self.signs,
            own.penalised if design.totals.centred else -1,
        )
        norms = self.ascent.norms
        sizes = norms if self.family.is_normal else np.minimum(norms / math.sqrt(len(X)), 1.0)
        self._units = path.accuracy * sizes
        self.lam = np.inf
        if self.is_bounded.any():
            self.solve(np.inf)
            scores = self.ascent.search.gradient[self.is_bounded]
            signs = self.signs[self.is_bounded]
            # The lasso's, where every coefficient that it penalises is zero.
            self.first_pulls = np.where(signs == 0, np.abs(scores), np.maximum(signs * scores, 0))
            self.lam = 2 * self.first_pulls.max()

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
            if self.family.is_normal:
                raise ValueError(
                    f"At lam = {lam:.3g} the solver did not converge, because the columns are too "
                    "nearly collinear. Use a larger penalty."
                ) from None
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
        columns = np.flatnonzero((theta != 0) | (self.signs == 0))
        require_memory(
            3.0 * len(columns) ** 2, "The path's df", "Read only its coef and intercept."
        )
        eta = likelihood.offset + own.predictors.times(theta)
        weights = self.family.terms(eta, likelihood.y, likelihood.weights, 1.0, shape)[2]
        matrix = cross_products(own.predictors, weights, columns, columns)
        matrix[np.diag_indices(len(columns))] += lam * self.scales[columns]
        inverse = lapack.dtrtri(damped_root(matrix))[0]
        return float(
            np.sum(columns < own.penalised) - lam * np.sum(inverse[self.scales[columns]] ** 2)
        )
