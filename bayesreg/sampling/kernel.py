"""The kernels. They differ in what is integrated out of which update.

A recorded draw is ``thin`` cycles. A cycle is one round (see ``rounds``), except in the collapsed
kernel.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from bayesreg.linalg import Problem
from bayesreg.model import Prior
from bayesreg.runtime import Array
from bayesreg.sampling.collapsed import Rounded, collapsed_update
from bayesreg.sampling.columns import Columns, Pairs, Reduced
from bayesreg.sampling.hyperprior import Moves
from bayesreg.sampling.jumps import NO_PAIRS, correlated_pairs
from bayesreg.sampling.marginal import graded, marginal_update
from bayesreg.sampling.rounds import Schedule, compiled_rounds, run_rounds
from bayesreg.sampling.state import State, empty_record
from bayesreg.sampling.terms import Terms

_SECONDS_A_MOVE_IN_PYTHON = 2e-4
_ROUNDS_TO_A_MARGINAL_UPDATE = 10
_ROUNDED_CELLS = 20_000  # in a smaller matrix, single precision saves nothing
_VECTOR = 8  # doubles in a SIMD register


@dataclass(frozen=True, eq=False)
class Kernel:
    """A Markov chain on the posterior. It holds no state, so all chains can share one."""

    problem: Problem
    hyperprior: Any  # a ``Hyperprior``, which only ``start`` needs to be a ``ShareHyperprior``
    prior: Prior
    pilot: State  # a rough posterior mean, which chains start around
    thin: int = 1  # cycles to a recorded draw
    # If given, the matrix is in Fortran order, and already triangular below this many rows.
    dense_rows: int | None = None
    terms: Terms | None = None  # where each has a scale of its own

    name: ClassVar[str]
    jointly: ClassVar[bool] = False
    glances: ClassVar[int] = 0
    tune: ClassVar[int] = 50
    relaxation: ClassVar[float] = 0.0  # from 0, for Gibbs sweeps, to just under 1

    @property
    def seconds_per_draw(self) -> float:
        """A rough cost on one core, from the shape alone."""
        return self.thin * self._seconds_per_cycle()

    @property
    def recipe(self) -> tuple[type["Kernel"], int]:
        """What the trial runs chose."""
        return type(self), self.thin

    def start(self, rng: Generator) -> State:
        """A state further from the pilot than the posterior's draws typically are."""
        sigma, scale = self.hyperprior.start(self.pilot, rng)
        spread = 3.0 / np.sqrt(self._reduced.columns.squared_norms / sigma**2 + 1.0 / scale**2)
        theta = self.pilot.theta + spread * rng.standard_normal(spread.size)
        if self.terms is None:
            return State(theta, np.ones(theta.size), sigma, scale)
        multipliers = self.terms.units * np.exp(0.5 * rng.standard_normal(len(self.terms.units)))
        return State(
            theta, np.repeat(multipliers**2, np.diff(self.terms.starts)), sigma, scale, multipliers
        )

    def advance(self, state: State, rng: Generator, count: int) -> State:
        """The next ``count`` recorded draws, stacked along a leading axis."""
        record = empty_record(state, count)
        self._record(state, rng, record)
        return record

    def _record(self, state: State, rng: Generator, record: State) -> None:
        """Fill ``record`` with the next draws."""
        self._run_rounds(state, rng, record, self.thin)

    def _seconds_per_cycle(self) -> float:
        """Fitted to timings on one core."""
        return self._seconds_per_round()

    @cached_property
    def _sampled(self) -> Problem:
        """The same problem, rotated so that the matrix is upper triangular, in Fortran order."""
        return triangular(self.problem) if self.dense_rows is None else self.problem

    @cached_property
    def _heights(self) -> np.ndarray:
        rows, size = self.problem.matrix.shape
        dense = self.dense_rows or 0
        # Whole vectors of zeros cost less than a scalar remainder loop.
        padded = ((np.arange(size) + dense) // _VECTOR + 1) * _VECTOR
        return np.minimum(padded, min(rows, size + dense))

    @cached_property
    def _reduced(self) -> Reduced:
        matrix, response, outside, dof = self._sampled
        columns = Columns.of(matrix, self._heights)
        # A caller that prepares the matrix makes one draw, which would not repay the search.
        seeks_pairs = not self.prior.log_concave and self.dense_rows is None
        pairs = correlated_pairs(columns.values) if seeks_pairs else NO_PAIRS
        if self.terms is not None:  # only within a term do two columns have the same prior
            first, second = (
                self.terms.starts.searchsorted(ends, "right") - 1 for ends in pairs[:2]
            )
            pairs = Pairs(
                *(part[(first == second) & ~self.terms.is_normal[first]] for part in pairs)
            )
        return Reduced(columns, pairs, response, outside, float(dof))

    @cached_property
    def _moves(self) -> Moves:
        return self.hyperprior.moves(self.prior)

    @cached_property
    def _round_moves(self) -> Moves:
        """Where there are terms, their own block moves the scale that they share."""
        if self.terms is not None:
            return Moves._make(part[~self._moves.moves_scale] for part in self._moves)
        return self._moves

    def _seconds_per_round(self) -> float:
        fixed, per_column = (1e-6, 7e-8) if self.prior.log_concave else (4e-6, 1.6e-7)
        if not isinstance(self.hyperprior, tuple):
            fixed += _SECONDS_A_MOVE_IN_PYTHON * self._moves.directions.size
        if self.terms is not None:
            fixed, per_column = fixed + 4e-7 * len(self.terms.units), per_column + 3e-8
        return fixed + per_column * self._heights.size + 1.4e-10 * float(self._heights.sum())

    def _run_rounds(
        self,
        state: State,
        rng: Generator,
        record: State,
        rounds: int,
        reduced: Reduced | None = None,
    ) -> None:
        theta, local, multipliers = (
            np.array(part, float) for part in (*state[:2], state.multipliers)
        )
        state = State(theta, local, float(state.sigma), float(state.scale), multipliers)
        schedule = Schedule(rounds, self.jointly, self.relaxation, self._round_moves, self.glances)
        run = compiled_rounds if isinstance(self.hyperprior, tuple) else run_rounds
        run(
            self.hyperprior,
            self.prior.mixing,
            reduced or self._reduced,
            self.terms,
            schedule,
            state,
            rng,
            record,
        )


class CoordinateKernel(Kernel):
    """Coordinate sweeps alone: the cheapest cycle, for well-conditioned posteriors."""

    name = "coordinate"
    relaxation = 0.7


class BlockKernel(Kernel):
    """Each round starts with a joint draw of theta: for tall data, however collinear."""

    name, jointly = "block", True

    def _seconds_per_cycle(self) -> float:
        size = self.problem.matrix.shape[1]
        return self._seconds_per_round() + size**2 * (4e-9 + 2.5e-11 * size)


class RelaxedBlockKernel(BlockKernel):
    """For a log-concave prior, where relaxing offsets what the local variances remember."""

    relaxation = 0.45


class CollapsedKernel(Kernel):
    """Each cycle draws the scales with theta integrated out: for wide or nearly square data.

    There theta can fit the response exactly, and sigma given theta hardly moves. Rounds of sweeps
    follow, since they are cheap beside the decomposition and refresh the local variances.
    """

    name = "collapsed"
    chance: ClassVar[float] = 1.0  # that a cycle has the collapsed update

    def _record(self, state: State, rng: Generator, record: State) -> None:
        for row in range(len(record.sigma)):
            for _ in range(self.thin):
                if self._is_due(row, rng):
                    state = collapsed_update(
                        self._sampled, self.hyperprior, self._moves, state, rng, self._rounded
                    )
                self._run_rounds(state, rng, record.at(slice(row, row + 1)), self._rounds)
                state = record.at(row)

    def _is_due(self, row: int, rng: Generator) -> bool:
        return self.chance == 1 or rng.random() < self.chance

    @cached_property
    def _rounded(self) -> Rounded | None:
        """Only where it saves time, and where no square can leave single precision's range."""
        matrix, norms = self._sampled.matrix, self._reduced.columns.squared_norms
        sizes = norms.max(), self._sampled.response @ self._sampled.response
        is_plain = self.prior.log_concave and self.terms is None and self.dense_rows is None
        if is_plain and matrix.size > _ROUNDED_CELLS and all(1e-20 < one < 1e20 for one in sizes):
            return Rounded(matrix.astype(np.float32), norms)
        return None

    @cached_property
    def _rounds(self) -> int:
        seconds = (
            self.chance * (0.2 if self.prior.log_concave else 1.0) * self._seconds_to_collapse()
        )
        return max(1, min(20, round(seconds / self._seconds_per_round())))

    def _seconds_to_collapse(self) -> float:
        rows, size = self.problem.matrix.shape
        return 5e-5 + rows * (size * (1e-9 + 1.5e-11 * rows) + rows * (1e-8 + 6e-11 * rows))

    def _seconds_per_cycle(self) -> float:
        return self.chance * self._seconds_to_collapse() + self._rounds * self._seconds_per_round()


class SparinglyCollapsedKernel(CollapsedKernel):
    """Collapses for every second draw of a batch, where sweeps can make the draws in between."""

    chance, relaxation, tune = 0.5, 0.85, 30

    def _is_due(self, row: int, rng: Generator) -> bool:
        return row % 2 == 0  # random gaps would mix a third less


class GlancingKernel(CollapsedKernel):
    """For a sparse prior on very many columns, of which few can carry an effect at one time."""

    name, glances, chance, tune = "glancing", 5, 0.15, 30

    def _seconds_per_round(self) -> float:
        return 1.7 * super()._seconds_per_round()


class MarginalKernel(BlockKernel):
    """Each cycle starts with ``marginal_update``: for a sparse prior on tall, collinear data."""

    name, tune = "marginal", 30

    def _record(self, state: State, rng: Generator, record: State) -> None:
        for row, _ in itertools.product(range(len(record.sigma)), range(self.thin)):
            state = marginal_update(
                self.prior.mixing, *self._graded, self._reduced.pairs, state, rng
            )
            self._run_rounds(
                state, rng, record.at(slice(row, row + 1)), _ROUNDS_TO_A_MARGINAL_UPDATE
            )
            state = record.at(row)

    @cached_property
    def _graded(self) -> tuple[Array, Array]:
        return graded(self._reduced)

    def _seconds_per_cycle(self) -> float:
        return 1e-4 + (_ROUNDS_TO_A_MARGINAL_UPDATE + 4) * super()._seconds_per_cycle()


def triangular(problem: Problem) -> Problem:
    matrix, response, outside, dof = problem
    size = matrix.shape[1]
    triangle = np.linalg.qr(np.column_stack([matrix, response]), mode="r")
    outside = float(outside + np.sum(triangle[size:, size] ** 2))
    return Problem(
        np.array(triangle[:size, :size], order="F"), triangle[:size, size].copy(), outside, dof
    )


def joint_kernel_for(problem: Problem) -> type[Kernel]:
    """Of the two kernels that draw theta jointly, the one that suits the problem's shape."""
    return BlockKernel if problem.dof >= 2 * problem.matrix.shape[1] else CollapsedKernel
