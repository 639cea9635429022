"""The kernels. They differ in what is integrated out of which update.

A recorded draw is ``thin`` cycles. A cycle is one round (see ``rounds``), except in the collapsed
kernel.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from bayesreg.kernels.collapsed import collapsed_update
from bayesreg.kernels.interweaving import ALL_THEN_NONE, firmnesses_for
from bayesreg.kernels.jumps import NO_PAIRS, Pairs, correlated_pairs
from bayesreg.kernels.rounds import run_rounds
from bayesreg.kernels.vectors import Columns
from bayesreg.numerics.problem import Array, Problem, State
from bayesreg.numerics.scales import Scales
from bayesreg.priors import Prior

_VECTOR = 8  # doubles in a SIMD register


@dataclass(frozen=True, eq=False)
class Kernel(ABC):
    """A Markov chain on the posterior. It holds no state, so all chains can share one."""

    problem: Problem
    scales: Scales
    prior: Prior
    pilot: State  # a rough posterior mean, which chains start around
    thin: int = 1  # cycles to a recorded draw
    # If given, the matrix is in Fortran order, and already triangular below this many rows.
    dense_rows: int | None = None

    name: ClassVar[str]
    tune: ClassVar[int] = 50
    relaxation: ClassVar[float] = 0.0  # from 0, for Gibbs sweeps, to just under 1

    @property
    def seconds_per_draw(self) -> float:
        """A rough cost on one core, from the shape alone."""
        return self.thin * self._seconds_per_cycle()

    def start(self, rng: Generator) -> State:
        """A state further from the pilot than the posterior's draws typically are."""
        sigma_factor, scale_factor = np.exp(0.5 * rng.standard_normal(2))
        sigma, scale = self.scales.sigma, self.scales.scale
        if math.isnan(sigma):
            sigma = self.pilot.sigma * sigma_factor
        if math.isnan(scale):
            tied = not math.isnan(self.scales.log_ratio)
            scale = (
                sigma * math.exp(-0.5 * self.scales.log_ratio)
                if tied
                else self.pilot.scale * scale_factor
            )
        spread = 3.0 / np.sqrt(self._columns.squared_norms / sigma**2 + 1.0 / scale**2)
        theta = self.pilot.theta + spread * rng.standard_normal(spread.size)
        return State(theta, np.ones(theta.size), float(sigma), float(scale))

    def advance(self, state: State, rng: Generator, count: int) -> State:
        """The next ``count`` recorded draws, stacked along a leading axis."""
        record = np.empty((count, 2 * state.theta.size + 2))
        self._record(state, rng, record)
        return _unpack(record)

    @abstractmethod
    def _record(self, state: State, rng: Generator, record: Array) -> None:
        """Fill each row of ``record`` with the next draw."""

    @abstractmethod
    def _seconds_per_cycle(self) -> float:
        """Fitted to timings on one core."""

    @cached_property
    def _sampled(self) -> Problem:
        """The same problem, rotated so that the matrix is upper triangular, in Fortran order."""
        if self.dense_rows is not None:
            return self.problem
        matrix, response, outside, dof = self.problem
        size = matrix.shape[1]
        triangle = np.linalg.qr(np.column_stack([matrix, response]), mode="r")
        outside = float(outside + np.sum(triangle[size:, size] ** 2))
        return Problem(
            np.array(triangle[:size, :size], order="F"), triangle[:size, size].copy(), outside, dof
        )

    @cached_property
    def _heights(self) -> np.ndarray:
        rows, size = self.problem.matrix.shape
        dense = self.dense_rows or 0
        # Whole vectors of zeros cost less than a scalar remainder loop.
        padded = ((np.arange(size) + dense) // _VECTOR + 1) * _VECTOR
        return np.minimum(padded, min(rows, size + dense))

    @cached_property
    def _columns(self) -> Columns:
        return Columns.of(self._sampled.matrix, self._heights)

    @cached_property
    def _pairs(self) -> Pairs:
        # A caller that prepares the matrix makes one draw, which would not repay the search.
        if self.prior.log_concave or self.dense_rows is not None:
            return NO_PAIRS
        return correlated_pairs(self._columns.values)

    @cached_property
    def _firmnesses(self) -> Array:
        """Of each move of the global scale in a round."""
        if not math.isnan(self.scales.scale):
            return np.empty(0)
        is_tied = not math.isnan(self.scales.log_ratio)
        return np.array(ALL_THEN_NONE if is_tied else firmnesses_for(self.prior))

    @cached_property
    def _float_scales(self) -> Scales:
        return Scales(*map(float, self.scales))

    def _seconds_per_round(self) -> float:
        fixed, per_column = (1e-6, 5e-8) if self.prior.log_concave else (4e-6, 1.6e-7)
        return fixed + per_column * self._heights.size + 1.4e-10 * float(self._heights.sum())

    def _run_rounds(
        self, state: State, rng: Generator, record: Array, rounds: int, jointly: bool = False
    ) -> None:
        problem = self._sampled
        run_rounds(
            self.prior.mixing,
            self._columns,
            self._pairs,
            problem.response,
            problem.outside,
            float(problem.dof),
            self._float_scales,
            jointly,
            rounds,
            self.relaxation,
            self._firmnesses,
            np.array(state.theta, dtype=np.float64),
            np.array(state.local, dtype=np.float64),
            float(state.sigma),
            float(state.scale),
            rng,
            record,
        )


class CoordinateKernel(Kernel):
    """Coordinate sweeps alone: the cheapest cycle, for well-conditioned posteriors."""

    name = "coordinate"
    relaxation = 0.7

    def _record(self, state: State, rng: Generator, record: Array) -> None:
        self._run_rounds(state, rng, record, self.thin)

    def _seconds_per_cycle(self) -> float:
        return self._seconds_per_round()


class BlockKernel(Kernel):
    """Each round starts with a joint draw of theta: for tall data, however collinear."""

    name = "block"

    def _record(self, state: State, rng: Generator, record: Array) -> None:
        self._run_rounds(state, rng, record, self.thin, jointly=True)

    def _seconds_per_cycle(self) -> float:
        size = self.problem.matrix.shape[1]
        return self._seconds_per_round() + size**2 * (4e-9 + 2.5e-11 * size)


class CollapsedKernel(Kernel):
    """Each cycle draws the scales with theta integrated out: for wide or nearly square data.

    There theta can fit the response exactly, and sigma given theta hardly moves. Rounds of sweeps
    follow, since they are cheap beside the decomposition and refresh the local variances.
    """

    name = "collapsed"

    def _record(self, state: State, rng: Generator, record: Array) -> None:
        for row in range(len(record)):
            for _ in range(self.thin):
                state = collapsed_update(self._sampled, self._float_scales, state, rng)
                self._run_rounds(state, rng, record[row : row + 1], self._rounds)
                state = _unpack(record[row])

    @cached_property
    def _rounds(self) -> int:
        seconds = (0.3 if self.prior.log_concave else 1.0) * self._seconds_to_collapse()
        return max(1, min(20, round(seconds / self._seconds_per_round())))

    def _seconds_to_collapse(self) -> float:
        rows, size = self.problem.matrix.shape
        return 5e-5 + rows * (size * (1e-9 + 1.5e-11 * rows) + rows * (1e-8 + 6e-11 * rows))

    def _seconds_per_cycle(self) -> float:
        return self._seconds_to_collapse() + self._rounds * self._seconds_per_round()


def joint_kernel_for(problem: Problem) -> type[Kernel]:
    """Of the two kernels that draw theta jointly, the one that suits the problem's shape."""
    return BlockKernel if problem.dof >= 2 * problem.matrix.shape[1] else CollapsedKernel


def _unpack(record: Any) -> State:
    size = record.shape[-1] // 2 - 1
    return State(record[..., :size], record[..., size:-2], record[..., -2], record[..., -1])
