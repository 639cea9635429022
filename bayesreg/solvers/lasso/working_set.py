"""The columns that the active-set method may choose from, and their cached inner products."""

import sys

import numpy as np

from bayesreg.runtime import Array, Indices
from bayesreg.solvers.active_set import allocate_active_set, with_capacity
from bayesreg.solvers.lasso.descent import FINISHED, PAUSED, ROW, Subproblem, descend

# Multiplications in one call to BLAS, during which Ctrl-C is not noticed.
_WORK_PER_PRODUCT = 2e10
# The largest relative change to a column's penalty that is made to break ties.
_TIE_BREAK = 1e-6
_FIRST_CAPACITY = 64  # active columns. The factor grows when a path needs more.


def _inner_products(left: Array, right: Array) -> Array:
    """Return ``left @ right.T``, in pieces short enough to interrupt."""
    step = max(256, int(_WORK_PER_PRODUCT / max(len(left) * len(right), 1)))
    total = left[:, :step] @ right[:, :step].T
    for start in range(step, left.shape[1], step):
        total += left[:, start : start + step] @ right[:, start : start + step].T
    return total


def _lengths(squares: Array) -> Array:
    """Return the square roots, with a positive stand-in for zero so that they can divide."""
    return np.sqrt(np.maximum(squares, sys.float_info.min))


class WorkingSet:
    """A growing subset of the columns, with the latest solution on it as the next warm start.

    A column's place in the subset is its slot. ``members`` maps slots to columns of the matrix.
    """

    def __init__(self, matrix: Array, response: Array, correlations: Array) -> None:
        self.matrix, self.response, self.correlations = matrix, response, correlations
        self.members: Indices = np.empty(0, np.intp)
        self.careful = False
        self.active = allocate_active_set(min(*matrix.shape, _FIRST_CAPACITY), 0)
        self._gram: Array = np.empty((0, 0))
        self._columns: Array = np.empty((0, len(matrix)))
        self._known = np.ones(matrix.shape[1], bool)
        self._norms: Array | None = None

    @property
    def complete(self) -> bool:
        """Whether every column is a member, in which case slots are column numbers."""
        return len(self.members) == self.matrix.shape[1]

    @property
    def norms(self) -> Array:
        """The length of every column."""
        if self._norms is None:
            self._norms = _lengths(np.einsum("ij,ij->j", self.matrix, self.matrix))
        return self._norms

    def include_all(self, *, lazily: bool = False) -> None:
        """Make every column a member. If lazily, a Gram row is computed when its column enters."""
        n_rows, n_columns = self.matrix.shape
        slots = self.active.slots[: self.active.size[0]]
        slots[:] = self.members[slots]
        self.members = np.arange(n_columns)
        self._known = np.full(n_columns, not lazily)
        if self.careful or lazily:
            self._columns = np.array(self.matrix.T, order="C")
            self._gram = np.empty((n_columns, n_columns) if lazily else (0, 0))
        else:
            self._columns = np.empty((0, n_rows))
            self._gram = _inner_products(self.matrix.T, self.matrix.T)
            if self._norms is None:
                self._norms = _lengths(self._gram.diagonal())

    def include(self, newcomers: Indices) -> None:
        """Add columns that are not yet members."""
        n_rows, n_columns = self.matrix.shape
        if len(self.members) > 4 * n_rows + 1024:
            self._evict_inactive()
        old, new = len(self.members), len(self.members) + len(newcomers)
        if new == old:
            return
        if 3 * new > 2 * n_columns:
            self.include_all()
            return
        if new > len(self._columns):
            self._reserve(min(max(3 * new, 256), 2 * n_columns // 3))
        self.members = np.concatenate([self.members, newcomers])
        if self.matrix.flags.c_contiguous:
            self._columns[old:new] = self.matrix.take(newcomers, axis=1).T
        else:
            self._columns[old:new] = self.matrix.T[newcomers]
        if not self.careful:
            added = self._columns[old:new]
            self._gram[old:new, old:new] = _inner_products(added, added)
            self._gram[old:new, :old] = cross = _inner_products(added, self._columns[:old])
            self._gram[:old, old:new] = cross.T

    def restart_carefully(self, start: Array) -> None:
        """Factorise afresh at an earlier solution, and use careful arithmetic from now on."""
        self.careful = True
        self._gram = np.empty((0, 0))
        if self.complete:
            self.include_all()
        else:
            self.active.size[0] = 0
            self.include(np.setdiff1d(np.flatnonzero(start), self.members))
        values = start[self.members]
        slots = np.flatnonzero(values)[: len(self.matrix)]
        size = len(slots)
        basis, factor = np.linalg.qr(self._columns[slots].T)
        self.active = active = allocate_active_set(size, len(self.matrix))
        active.size[0] = size
        active.slots[:size] = slots
        active.values[:size] = values[slots]
        active.signs[:size] = np.sign(values[slots])
        orientation = np.copysign(1.0, factor.diagonal())[:, None]
        active.factor[:size, :size] = orientation * factor
        active.basis[:size] = orientation * basis.T

    def solve(self, bounds: Array) -> tuple[Array, Array]:
        """Return coefficients by slot, and residuals if careful, for as many bounds as succeed."""
        members, (n_rows, n_columns) = self.members, self.matrix.shape
        # One more than the rank, for the column that is being swapped in.
        needed = min(len(members), n_rows + 1)
        if needed > len(self.active.slots):
            self.active = with_capacity(self.active, min(2 * needed, n_rows + 1, n_columns))
        problem = Subproblem(
            gram=self._gram,
            known=self._known,
            columns=self._columns,
            response=self.response,
            correlations=self.correlations[members],
            norms=self.norms[members],
            # Increasing, and irregular so that no two sums of them are equal.
            tie_breaks=(members + 0.4 * np.sin(members)) * (_TIE_BREAK / n_columns),
            gradient=np.empty(len(members)),
            excess=np.empty(len(members)),
        )
        coefs = np.zeros((len(bounds), len(members)))
        residuals = np.empty((len(bounds), n_rows if self.careful else 0))
        violators, progress = np.empty(len(members), np.intp), np.zeros(3, np.intp)
        status = PAUSED
        while status == PAUSED:
            status = descend(problem, self.active, bounds, coefs, residuals, violators, progress)
        solved = len(bounds) if status == FINISHED else progress[ROW]
        return coefs[:solved], residuals[:solved]

    def residuals(self, coefs: Array) -> Array:
        """Return the residual of each row of coefficients by slot."""
        return self.response - coefs @ self._columns[: len(self.members)]

    def gradients(self, coefs: Array) -> Array:
        """Return every column's correlation with the residual of each row of coefficients."""
        if not self.complete:
            return self.residuals(coefs) @ self.matrix
        used = slice(None) if self._known.all() else self._known
        explained = coefs[:, used] @ self._gram[used]
        return np.subtract(self.correlations, explained, out=explained)

    def closeness(self, gradient: Array, bound: float) -> Array:
        """Rank columns by how near they are to entering, earlier ones first among equals."""
        limits = np.arange(len(gradient)) * (bound * _TIE_BREAK / len(gradient)) + bound
        return (np.abs(gradient) - limits) / self.norms

    def closest_outsiders(self, closeness: Array, count: int) -> Indices:
        """Return those of the ``count`` closest inactive columns that are not members."""
        closeness[self.members[self.active.slots[: self.active.size[0]]]] = -np.inf
        count = min(count, len(closeness))
        chosen = np.zeros(len(closeness), bool)
        chosen[np.argpartition(closeness, -count)[-count:]] = True
        chosen[self.members] = False
        return np.flatnonzero(chosen)

    def _reserve(self, capacity: int) -> None:
        size = len(self.members)
        columns = np.empty((capacity, len(self.matrix)))
        columns[:size] = self._columns[:size]
        self._columns = columns
        if not self.careful:
            gram = np.empty((capacity, capacity))
            gram[:size, :size] = self._gram[:size, :size]
            self._gram = gram

    def _evict_inactive(self) -> None:
        """Keep only the active columns, so that memory stays bounded on very wide matrices."""
        size = self.active.size[0]
        kept = self.active.slots[:size].copy()
        self.members = self.members[kept]
        self._columns[:size] = self._columns[kept]
        if not self.careful:
            self._gram[:size, :size] = self._gram[np.ix_(kept, kept)]
        self.active.slots[:size] = np.arange(size)
