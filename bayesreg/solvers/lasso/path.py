"""Lasso solutions at many penalties: choose columns, solve on them, certify on all, and repeat."""

from bisect import bisect_left
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from bayesreg.runtime import Array, Indices
from bayesreg.solvers.lasso.certificate import UncertifiedSolutionError, Verdict, examine
from bayesreg.solvers.lasso.working_set import WorkingSet

# Penalties down to this share of the last one solved make a block, which shares a working set and
# is certified by one matrix product.
_BLOCK_RATIO = 0.6
_LARGEST_BLOCK_ENTRIES = 2**22
# Warm starts for a distant penalty. Jumping straight there admits many columns that leave again.
_WAYPOINTS = 0.25 ** np.arange(1, 11)
_SPARE_COLUMNS = 64
_MOST_ATTEMPTS = 500
# The first leaves the fast arithmetic. Others shed the rounding errors of a long run of updates.
_MOST_RESTARTS = 3
# There may be more tied columns than a working set can hold.
_ATTEMPTS_FOR_TIES = 5
# Up to here, the whole Gram matrix costs no more than a few passes over the matrix.
_FEW_COLUMNS = 160
# Up to here, the compiled code scans every column faster than Python can choose among them.
_ENTRIES_IN_CACHE = 100_000
_MOST_LAZY_COLUMNS = 1024
_NEGLIGIBLE_SHARES = 10.0 ** np.arange(-14, -8.9, 0.5)  # of the largest singular value


def solve_path(matrix: Array, response: Array, lams: ArrayLike) -> Array:
    """Minimise ``|response - matrix @ theta|**2 + lam * sum(abs(theta))`` at each penalty.

    Returns a row for each of ``lams``, which are positive and in any order. A row is the closed
    form on its active set, with exact zeros elsewhere, and has passed the KKT conditions on every
    column. Where the minimiser is not unique, earlier columns are preferred.

    Where so small a penalty meets directions of the matrix that are lost in its rounding, the
    answer is certified for the matrix without them.

    Raises ``UncertifiedSolutionError`` rather than return an answer that fails those conditions.
    """
    try:
        return _solve_path(matrix, response, lams)
    except UncertifiedSolutionError:
        if not np.isfinite(matrix).all():
            raise
        norms = np.linalg.norm(matrix, axis=0)
        left, values, _ = np.linalg.svd(matrix / np.where(norms > 0, norms, 1), full_matrices=False)
        for share in _NEGLIGIBLE_SHARES:
            if len(kept := left[:, values > share * values[0]].T) < len(values):
                with suppress(UncertifiedSolutionError):
                    return _solve_path(kept @ matrix, kept @ response, lams)
        raise


def _solve_path(matrix: Array, response: Array, lams: ArrayLike) -> Array:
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
    # Each solution goes straight to one row that asks for it. Waypoints have none.
    destinations = np.full(len(bounds), -1)
    destinations[places] = rows
    working = _initial_working_set(matrix, response, correlations, bounds[-1])
    _Walk(working, top, bounds, destinations, coefs).run()
    repeats = destinations[places] != rows
    coefs[rows[repeats]] = coefs[destinations[places[repeats]]]
    return coefs


def _with_waypoints(asked: Array, top: float) -> Array:
    """Return the distinct bounds in decreasing order, with waypoints in the long gaps."""
    bounds = sorted(set(asked.tolist()))
    for waypoint in (top * _WAYPOINTS).tolist():
        place = bisect_left(bounds, waypoint)
        if place and bounds[place - 1] < 0.5 * waypoint:
            bounds.insert(place, waypoint)
    return np.array(bounds[::-1])


def _initial_working_set(
    matrix: Array, response: Array, correlations: Array, lowest: float
) -> WorkingSet:
    """Start with every column where choosing among them would cost more than it saves."""
    working = WorkingSet(matrix, response, correlations)
    n_rows, n_columns = matrix.shape
    if n_columns <= _FEW_COLUMNS:
        working.include_all()
    elif matrix.size <= _ENTRIES_IN_CACHE and n_columns <= _MOST_LAZY_COLUMNS:
        working.include_all(lazily=True)
    elif n_columns <= 1.5 * n_rows and np.median(np.abs(correlations)) > 2 * lowest:
        working.include_all()  # most columns are likely to enter
    return working


class _Walk:
    """Goes down the bounds (halves of penalties), writing certified solutions to their rows."""

    def __init__(
        self, working: WorkingSet, top: float, bounds: Array, destinations: Indices, coefs: Array
    ) -> None:
        self.working, self.bounds = working, bounds
        self.destinations, self.coefs = destinations, coefs
        # The lowest bound certified so far, with its solution and correlations with the residual.
        self.bound = top
        self.coef: Array = np.zeros(coefs.shape[1])
        self.gradient = working.correlations

    def run(self) -> None:
        """Solve at every bound, a block at a time."""
        working, start = self.working, 0
        longest = max(1, _LARGEST_BLOCK_ENTRIES // max(working.matrix.shape))
        while start < len(self.bounds):
            block = self.bounds[start : start + longest]
            if not working.complete:
                block = block[: max(1, np.count_nonzero(block >= _BLOCK_RATIO * self.bound))]
                closeness = working.closeness(self.gradient, block[-1])
                working.include(working.closest_outsiders(closeness, self._quota()))
            self._solve_block(np.arange(start, start + len(block)))
            start += len(block)

    def _solve_block(self, pending: Indices) -> None:
        """Solve and repair until the solution at each of these places is certified."""
        working, restarts = self.working, 0
        for attempt in range(_MOST_ATTEMPTS):
            bounds = self.bounds[pending]
            coefs, residuals = working.solve(bounds)
            want_ties = attempt < _ATTEMPTS_FOR_TIES
            verdict = examine(working, bounds[: len(coefs)], coefs, residuals, want_ties=want_ties)
            passed = np.flatnonzero(verdict.sound & verdict.whole)
            self._record(pending, passed, coefs, verdict.gradients)
            if len(passed) == len(pending):
                return
            pending = np.delete(pending, passed)
            if len(coefs) == len(bounds) and verdict.sound.all():
                self._include_wanted(verdict, bounds)
            elif restarts < _MOST_RESTARTS:
                restarts += 1
                working.restart_carefully(self.coef)
            else:
                break
        raise UncertifiedSolutionError(
            f"The lasso solution at lam={2 * self.bounds[pending[0]]:.6g} could not be certified "
            "by the optimality conditions. The columns are too close to collinear for so small a "
            "penalty: use a larger one, standardise the columns, or drop the redundant ones."
        )

    def _record(self, places: Indices, passed: Indices, coefs: Array, gradients: Array) -> None:
        members = self.working.members
        asked = passed[self.destinations[places[passed]] >= 0]
        rows = self.destinations[places[asked]]
        if self.working.complete:
            self.coefs[rows] = coefs[asked]
        else:
            self.coefs[rows[:, None], members] = coefs[asked]
        if len(passed) and self.bounds[places[last := passed[-1]]] < self.bound:
            self.bound, self.gradient = self.bounds[places[last]], gradients[last]
            self.coef = np.zeros(len(self.coef))
            self.coef[members] = coefs[last]

    def _include_wanted(self, verdict: Verdict, bounds: Array) -> None:
        """Add the worst outsiders, and near misses too, since admitting some moves the others."""
        working, last = self.working, np.flatnonzero(~verdict.whole)[-1]
        closeness = working.closeness(verdict.gradients[last], bounds[last])
        closeness[working.members] = -np.inf
        n_wanted = int(np.count_nonzero(verdict.wanted))
        if n_wanted <= self._quota():
            closeness[verdict.wanted] = np.inf
        else:
            closeness[~verdict.wanted] = -np.inf
        working.include(working.closest_outsiders(closeness, min(self._quota(), 16 + 4 * n_wanted)))

    def _quota(self) -> int:
        """Return how many inactive columns are worth having at hand."""
        return _SPARE_COLUMNS + int(self.working.active.size[0])
