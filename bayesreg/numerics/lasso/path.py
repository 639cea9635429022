"""Lasso solutions at many penalties: choose columns, solve on them, certify on all, and repeat."""

import numpy as np
from numpy.typing import ArrayLike

from bayesreg.numerics.lasso.certificate import UncertifiedSolutionError, examine
from bayesreg.numerics.lasso.factor import Indices
from bayesreg.numerics.lasso.working_set import WorkingSet
from bayesreg.numerics.problem import Array

# Penalties down to this share of the last one solved make a block, which shares a working set and
# is certified by one matrix product.
_BLOCK_RATIO = 0.6
_LARGEST_BLOCK_ENTRIES = 2**22
# Warm starts for a distant penalty. Jumping straight there admits many columns that leave again.
_WAYPOINTS = 0.5 ** np.arange(1, 21)
_SPARE_COLUMNS = 64
_MOST_ATTEMPTS = 500


def solve_path(matrix: Array, response: Array, lams: ArrayLike) -> Array:
    """Minimise ``|response - matrix @ theta|**2 + lam * sum(abs(theta))`` at each penalty.

    Returns a row for each of ``lams``, which are positive and in any order. A row is the closed
    form on its active set, with exact zeros elsewhere, and has passed the KKT conditions on every
    column. Where the minimiser is not unique, earlier columns are preferred.

    Raises ``UncertifiedSolutionError`` rather than return an answer that fails those conditions.
    """
    asked = 0.5 * np.asarray(lams, dtype=np.float64)
    if not (asked > 0).all():
        raise ValueError("Lasso penalties must be positive numbers.")
    if not (matrix.flags.c_contiguous or matrix.flags.f_contiguous):
        matrix = np.ascontiguousarray(matrix)
    # A writable, contiguous copy, so that one compiled signature serves every caller.
    response = np.array(response, dtype=np.float64)
    correlations = response @ matrix
    top = np.abs(correlations).max(initial=0.0)
    if not np.isfinite(top):
        raise UncertifiedSolutionError(
            "The lasso's data are not finite, or overflow: rescale them."
        )
    coefs = np.zeros((len(asked), matrix.shape[1]))
    rows = np.flatnonzero(asked < top)
    if len(rows) == 0:
        return coefs

    bounds = _with_waypoints(asked[rows], top)
    places = np.searchsorted(-bounds, -asked[rows])
    solver = _PathSolver(WorkingSet(matrix, response, correlations), top, bounds[-1])
    done = 0
    while done < len(bounds):
        block = solver.solve_next_block(bounds[done:])
        here = (places >= done) & (places < done + len(block))
        coefs[rows[here]] = block[places[here] - done]
        done += len(block)
    return coefs


def _with_waypoints(asked: Array, top: float) -> Array:
    """Return the distinct bounds in decreasing order, with waypoints in the long gaps."""
    asked = np.unique(asked)
    waypoints = top * _WAYPOINTS
    waypoints = waypoints[waypoints > asked[0]]
    next_below = asked[np.searchsorted(asked, waypoints) - 1]
    waypoints = waypoints[next_below < _BLOCK_RATIO * waypoints]
    return np.union1d(asked, waypoints)[::-1].copy() if len(waypoints) else asked[::-1].copy()


def _whole_gram_is_cheaper(working: WorkingSet, lowest: float) -> bool:
    """Guess whether one product for all columns beats growing a working set."""
    n_rows, n_columns = working.matrix.shape
    if n_columns <= _SPARE_COLUMNS or (n_rows + 100) * n_columns**2 < 3e7:
        return True
    contenders = np.count_nonzero(np.abs(working.correlations) > 4 * lowest)
    return n_columns <= 1.5 * n_rows and contenders > n_columns / 2


class _PathSolver:
    """Walks down the bounds (halves of penalties), and remembers the last certified solution."""

    def __init__(self, working: WorkingSet, top: float, lowest: float) -> None:
        self.working = working
        self.bound = top
        self.coef: Array = np.zeros(len(working.correlations))
        self.gradient = working.correlations
        if _whole_gram_is_cheaper(working, lowest):
            working.include_all()

    def solve_next_block(self, bounds: Array) -> Array:
        """Return certified coefficients for one or more of the first ``bounds``."""
        working, n_columns = self.working, len(self.coef)
        bounds = bounds[: max(1, _LARGEST_BLOCK_ENTRIES // max(working.matrix.shape))]
        if not working.complete:
            bounds = bounds[: max(1, np.count_nonzero(bounds >= _BLOCK_RATIO * self.bound))]
            working.include(self._likely_entrants(bounds[-1]))
        block = np.zeros((len(bounds), n_columns))
        pending = np.arange(len(bounds))
        for _ in range(_MOST_ATTEMPTS):
            pending = self._attempt(bounds, pending, block)
            if len(pending) == 0:
                return block
        raise self._failure(bounds[pending[0]])

    def _attempt(self, bounds: Array, pending: Indices, block: Array) -> Indices:
        """Solve the pending rows of the block, prepare to repair any that fail, and return those."""
        working = self.working
        coefs, residuals = working.solve(bounds[pending])
        solved = pending[: len(coefs)]
        sound, wanted, gradients = examine(working, bounds[solved], coefs, residuals)
        passed = np.flatnonzero(sound & ~wanted.any(axis=1))
        if working.complete:
            block[solved[passed]] = coefs[passed]
        else:
            block[solved[passed, None], working.members] = coefs[passed]
        if len(passed) and bounds[solved[passed[-1]]] < self.bound:
            last = solved[passed[-1]]
            self.bound, self.coef, self.gradient = bounds[last], block[last], gradients[passed[-1]]
        if len(passed) == len(pending):
            return pending[:0]

        failed = np.delete(pending, passed)
        if len(solved) == len(pending) and sound.all():
            excess = (np.abs(gradients) - bounds[solved, None]).max(axis=0)
            # Near misses come too, since admitting the violators will move the others.
            priority = np.where(wanted.any(axis=0), np.inf, 0.0)
            working.include(self._best_outsiders(excess, priority))
        elif working.careful:
            raise self._failure(bounds[failed[0]])
        else:
            working.become_careful(self.coef)
        return failed

    def _likely_entrants(self, bound: float) -> Indices:
        """Return the outsiders among the columns closest to entering at the given bound."""
        working = self.working
        closeness = (np.abs(self.gradient) - bound) / working.norms
        size = working.active.size[0]
        closeness[working.members[working.active.slots[:size]]] = -np.inf
        closest = _largest(closeness, _SPARE_COLUMNS + size)
        return np.setdiff1d(closest, working.members, assume_unique=True)

    def _best_outsiders(self, excess: Array, priority: Array) -> Indices:
        working = self.working
        closeness = excess / working.norms
        closeness[working.members] = -np.inf
        wanted = np.flatnonzero(priority)
        quota = _SPARE_COLUMNS + working.active.size[0]
        if len(wanted) > quota:
            return np.sort(wanted[_largest(closeness[wanted], quota)])
        near = _largest(closeness, min(quota, 16 + 3 * len(wanted)))
        return np.union1d(wanted, near[np.isfinite(closeness[near])])

    @staticmethod
    def _failure(bound: float) -> UncertifiedSolutionError:
        return UncertifiedSolutionError(
            f"The lasso solution at lam={2 * bound:.6g} could not be certified by the optimality "
            "conditions. The columns are too close to collinear for so small a penalty: use a "
            "larger one, standardise the columns, or drop the redundant ones."
        )


def _largest(scores: Array, count: int) -> Indices:
    """Return the positions of the ``count`` largest scores, in increasing order of position."""
    count = min(count, len(scores))
    return np.sort(np.argpartition(scores, -count)[-count:])
