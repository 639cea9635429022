"""The maximum of a penalised likelihood, at one penalty after another."""

from collections.abc import Sequence

import numpy as np

from bayesreg.linalg.predictors import Predictors
from bayesreg.runtime import Array, require_memory
from bayesreg.solvers.active_set import allocate_active_set
from bayesreg.solvers.newton import MEMORY, SOLVED, Penalties, Search, maximise
from bayesreg.statistics.likelihood import ETA, Likelihood

_MOST_FACTORED_SPARSE = 600  # columns under a ridge penalty, past which no factor is kept
_CELLS_PER_CALL = 2e9  # between returns to Python, which is where Ctrl-C is noticed
_MOST_PASSES, _MOST_PASSES_WITHOUT_FACTOR = 500, 20_000


class NoMaximumError(ArithmeticError):
    """The objective goes on rising as the coefficients grow."""


class Ascent:
    """It starts each solution from the one before. ``theta`` is in the predictors' coordinates.

    Only the columns that ``may_bound`` marks can have an absolute penalty.
    """

    def __init__(
        self, likelihood: Likelihood, X: Predictors, start: Array, may_bound: np.ndarray
    ) -> None:
        self.likelihood, self.X = likelihood, X
        width, count = len(start), len(likelihood.y)
        is_factored = may_bound.any() or np.sum(X.slots < 0) <= _MOST_FACTORED_SPARSE
        capacity = min(width, count + 2 + int(np.sum(~may_bound)))
        require_memory(
            is_factored * 3.0 * capacity**2,
            f"The curvature of {capacity:,} features",
            "Merge rare levels, or use Ridge, which needs none.",
        )
        active = allocate_active_set(capacity * bool(is_factored), 0)
        if not is_factored:
            active = active._replace(slots=np.zeros(width, np.intp), signs=np.zeros(width))
        table = np.empty((4, count))
        table[ETA] = likelihood.offset + X.times(start)
        self.search = Search(
            np.array(start, float),
            np.zeros(width),
            table,
            np.empty(count),
            np.empty(0 if is_factored else width),
            active,
            np.empty((MEMORY, len(active.slots))),
            np.empty((MEMORY, len(active.slots))),
            np.array([0, -1], np.intp),
        )
        self.theta, self.eta = self.search.theta, table[ETA]
        self.norms = np.sqrt(np.maximum(X.squares(np.ones(count)), 1e-300))
        self._passes = int(np.clip(_CELLS_PER_CALL / max(int(X.cells.sum()), 1), 20, _MOST_PASSES))
        most = _MOST_PASSES if is_factored else _MOST_PASSES_WITHOUT_FACTOR
        self._calls = -(-most // self._passes)

    def restart(self, noise: Sequence[float]) -> None:
        """With these values of the family's own parameters, and no memory of the curvature."""
        self.search.counts[1], self.likelihood.noise[:] = -1, noise

    def solve(self, absolute: Array, squared: Array, tolerance: Array) -> None:
        """Maximise the log likelihood less ``absolute @ |theta| + squared @ theta**2 / 2``."""
        penalties = Penalties(absolute, squared, tolerance, self.norms)
        for _ in range(self._calls):
            if maximise(self.likelihood, self.X, penalties, self.search, self._passes) == SOLVED:
                return
        raise NoMaximumError
