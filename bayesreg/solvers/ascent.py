"""The maximum of a penalised likelihood, at one penalty after another."""

from collections.abc import Sequence

import numpy as np

from bayesreg.linalg.predictors import Predictors
from bayesreg.runtime import Array
from bayesreg.solvers.active_set import allocate_active_set
from bayesreg.solvers.coordinate_descent import descend_coordinates
from bayesreg.solvers.limited_memory import climb
from bayesreg.solvers.newton import MEMORY, OUTGROWN, SOLVED, Penalties, Search, maximise
from bayesreg.statistics.likelihood import CURVATURE, ETA, Likelihood

_MOST_FACTORED_SPARSE = 400  # active columns, past which passes over sparse ones are cheaper
_MOST_FACTORED = 4000
_CELLS_PER_CALL = 2e9  # between returns to Python, which is where Ctrl-C is noticed
_MOST_PASSES, _MOST_PASSES_WITHOUT_FACTOR = 500, 50_000


class NoMaximumError(ArithmeticError):
    """The objective goes on rising, as the coefficients grow or for want of precision."""


class Ascent:
    """It starts each solution from the one before. ``theta`` is in the predictors' coordinates.

    Only the columns that ``may_bound`` marks can have an absolute penalty.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        X: Predictors,
        start: Array,
        may_bound: np.ndarray,
        signs: Array | None = None,
        intercept: int = -1,
    ) -> None:
        self.likelihood, self.X, self.signs = likelihood, X, 0 * start if signs is None else signs
        self.intercept = intercept
        width, count = len(start), len(likelihood.y)
        most = min(int(np.sum(X.slots >= 0)) + _MOST_FACTORED_SPARSE, _MOST_FACTORED)
        if 2 * may_bound.sum() > count:  # as a lasso nears saturation, passes alone would crawl
            most = _MOST_FACTORED
        self.is_factored = np.sum(~may_bound & (self.signs == 0)) < most
        capacity = min(width, count + 3 + int(np.sum(~may_bound)), most)
        active = allocate_active_set(capacity * bool(self.is_factored), 0)
        table = np.empty((4, count))
        table[ETA] = likelihood.offset + X.times(start)
        steps, falls = np.empty((2, MEMORY, len(active.slots)))
        counts = np.array([0, -1], np.intp)
        self.search = Search(
            np.array(start, float),
            np.zeros(width),
            table,
            np.empty(count),
            active,
            steps,
            falls,
            counts,
        )
        self.theta, self.eta = self.search.theta, table[ETA]
        self.norms = np.sqrt(np.maximum(X.squares(np.ones(count)), 1e-300))
        self._passes = int(np.clip(_CELLS_PER_CALL / max(int(X.cells.sum()), 1), 20, _MOST_PASSES))

    def restart(self, noise: Sequence[float]) -> None:
        """With these values of the family's own parameters, and no memory of the curvature."""
        self.search.counts[1], self.likelihood.noise[:] = -1, noise

    def solve(self, absolute: Array, squared: Array, tolerance: Array) -> None:
        """Maximise the log likelihood less ``absolute @ |theta| + squared @ theta**2 / 2``."""
        penalties, done = Penalties(absolute, squared, tolerance, self.norms, self.signs), 0
        if not self.is_factored and absolute.any():
            is_quadratic = np.ptp(self.search.table[CURVATURE] / self.likelihood.weights) < 1e-12
            for _ in range(1 if is_quadratic else 3):
                descend_coordinates(
                    self.likelihood,
                    self.X,
                    penalties,
                    self.search,
                    self.intercept,
                    bool(is_quadratic),
                )
        while done < (_MOST_PASSES if self.is_factored else _MOST_PASSES_WITHOUT_FACTOR):
            method = maximise if self.is_factored else climb
            status = method(self.likelihood, self.X, penalties, self.search, self._passes)
            if status == SOLVED:
                return
            if status == OUTGROWN:
                self.is_factored, self.search.counts[1] = np.False_, -1
            done += self._passes
        raise NoMaximumError
