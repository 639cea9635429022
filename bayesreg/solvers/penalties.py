"""The two penalties: how each is solved, and the range over which it is tuned."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from bayesreg.linalg import Design, Rows, Summary, summarise
from bayesreg.runtime import Array
from bayesreg.solvers.ridge import log_evidence, solve_ridge
from bayesreg.solvers.tridiagonal import solve_ridge_once
from bayesreg.solvers.tuning import log_grid

_LAZY_WIDTH, _CELLS_IN_CACHE = 200, 150_000
_LOG_ODDS_RULED_OUT = 6.0


class Penalty(ABC):
    """``lam * sum(|theta| ** exponent)``, added to the residual sum of squares."""

    name: ClassVar[str]
    is_linear: ClassVar[bool]  # whether the estimate is linear in y

    @abstractmethod
    def solve(self, design: Design, lams: Array, target: int) -> Array:
        """``theta`` for each penalty."""

    def solve_once(self, design: Design, lams: Array, target: int) -> Array:
        """The same, for a design that is not used again."""
        return self.solve(design, lams, target)

    def solve_each(self, design: Design, lams: Array) -> Array:
        """``theta`` for each target, at its own penalty."""
        return np.concatenate([self.solve_once(design, lams[[at]], at) for at in range(len(lams))])

    def summarise_once(self, rows: Rows, centred: bool, is_path: bool) -> Summary:
        """A summary for one fit or path, in which every column is penalised."""
        return rows.summarise(centred)

    @abstractmethod
    def grid(self, design: Design) -> Array:
        """Falling penalties over which the fit goes from nearly null to nearly unpenalised."""

    def least_plausible(self, design: Design, grid: Array) -> Array:
        """For each target, the penalty below which the search need not go."""
        return np.zeros(design.n_targets)

    @abstractmethod
    def df(self, design: Design, lams: Array, coef: Array) -> Array:
        """The degrees of freedom that the penalised columns use at each penalty."""


class RidgePenalty(Penalty):
    name, is_linear = "ridge", True
    solve, solve_once = staticmethod(solve_ridge), staticmethod(solve_ridge_once)

    def solve_each(self, design: Design, lams: Array) -> Array:
        if design.is_decomposed:
            return solve_ridge(design, lams, slice(None))
        return super().solve_each(design, lams)

    def grid(self, design: Design) -> Array:
        squares = design.quick_rotation.spectrum.squares
        return log_grid(1e3 * squares[0], 1e-3 * squares[-1]) if len(squares) else np.ones(1)

    def least_plausible(self, design: Design, grid: Array) -> Array:
        # Near p = n, held-out error can have a spurious minimum that the evidence rules out.
        evidence = log_evidence(design, grid)
        is_plausible = evidence >= evidence.max(axis=0) - _LOG_ODDS_RULED_OUT
        return np.where(is_plausible[-1], 0.0, grid[::-1][is_plausible[::-1].argmax(axis=0)])

    def df(self, design: Design, lams: Array, coef: Array) -> Array:
        squares = design.rotated(lams.min()).spectrum.squares
        return np.sum(squares / (squares + lams[:, None]), axis=1)


class LassoPenalty(Penalty):
    name, is_linear = "lasso", False

    def solve(self, design: Design, lams: Array, target: int) -> Array:
        from bayesreg.solvers.lasso import solve_path  # numba is slow to import

        matrix, response, _, _ = design.problem(target)
        if lams.all():
            return solve_path(matrix, response, lams)
        theta = solve_path(matrix, response, np.where(lams > 0, lams, np.inf))
        theta[lams == 0] = solve_ridge(design, np.zeros(1), target)
        return theta

    def summarise_once(self, rows: Rows, centred: bool, is_path: bool) -> Summary:
        if (
            type(rows) is Rows
            and isinstance(rows.X, np.ndarray)
            and (rows.X.size <= _CELLS_IN_CACHE or (rows.X.shape[1] >= _LAZY_WIDTH and not is_path))
        ):
            # The solver needs no factor of X'X, and one fit only a few of its columns.
            return summarise(rows.X, rows.net, rows.weights, centred, compress=False)
        return rows.summarise(centred)

    def grid(self, design: Design) -> Array:
        return lasso_grid(
            2 * np.abs(design.response[:, 0] @ design.matrix), design.norms, design.dof
        )

    def df(self, design: Design, lams: Array, coef: Array) -> Array:
        is_active = coef != 0
        is_active[:, design.scaling.unpenalised] = False
        active = is_active.sum(axis=1, dtype=np.uint32).astype(float)
        if not lams.all():
            active[lams == 0] = design.quick_rotation.spectrum.rank
        return active


def lasso_grid(pulls: Array, norms: Array, dof: float) -> Array:
    """From the penalties at which each column would enter the null model."""
    if not pulls.any():
        return np.ones(1)
    # Go low enough for the column in the smallest units to enter.
    reach = min(norms[pulls > 0].min() / norms[pulls.argmax()] * 10, 1.0)
    depth, top = 1e-3 if dof > len(pulls) else 1e-2, pulls.max() * (1 + 1e-12)
    return log_grid(top, top * reach * depth)
