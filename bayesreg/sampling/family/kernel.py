"""The kernel: a target, a fixed estimate of its curvature, and a plan of moves."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse

from bayesreg.linalg import Design, Matrix, Problem, Projection, SparseRoot
from bayesreg.linalg.coordinates import ColumnBlock, Coordinates
from bayesreg.linalg.predictors import cross_products
from bayesreg.model import Family, Noise, Prior, Scales
from bayesreg.runtime import Array
from bayesreg.sampling.collapsed import collapsed_update
from bayesreg.sampling.columns import Pairs
from bayesreg.sampling.family.cycles import Position, run_cycles
from bayesreg.sampling.family.plan import Curvature, Plan, TermPriors
from bayesreg.sampling.hyperprior import Moves
from bayesreg.sampling.jumps import NO_PAIRS, correlated_pairs
from bayesreg.sampling.share import ShareHyperprior
from bayesreg.sampling.state import FamilyState, State
from bayesreg.statistics.likelihood import Likelihood

_MOST_GRAM_CELLS = 2e7
LARGE_BLOCK = 30  # orthogonal columns, past which they are kept out of the dense factor


@dataclass(frozen=True, eq=False)
class Target:
    """The posterior, in the design's terms. ``blocks`` has the columns of each term.

    ``slab`` is by penalised column. The likelihood is raised to ``power``.
    """

    design: Design
    X: Matrix
    y: Array
    weights: Array
    offset: Array
    power: float
    family: Family
    prior: Prior
    scales: Scales
    blocks: Sequence[ColumnBlock]
    is_normal: NDArray[np.bool_]
    units: Array
    tapers: Array
    slab: Array

    def likelihood(self, noise: Noise) -> Likelihood:
        return self.family.likelihood(self.y, self.weights, self.offset, noise, self.power)

    def curvatures(self, eta: Array, noise: Noise) -> Array:
        """Of the rows, at a sigma of 1."""
        found = self.family.terms(eta + self.offset, self.y, self.weights, *noise)[2]
        return self.power * found * noise.sigma**2


class Frame:
    """Coordinates for the target, and its curvature in them, at these weights of the rows."""

    def __init__(self, target: Target, weights: Array) -> None:
        self.target = target
        self.coordinates = own = Coordinates(target.design, target.X, weights, target.blocks)
        self.X = X = own.predictors
        self.priors = TermPriors(
            own.starts, target.is_normal, target.units, target.tapers, own.spread(target.slab)
        )
        spans = [
            (span.start, span.stop)
            for block, span, is_normal in zip(
                target.blocks, own.spans, target.is_normal, strict=True
            )
            if block.is_rotated
            or (block.is_orthogonal and is_normal and len(block.columns) > LARGE_BLOCK)
        ]
        is_other, everything = np.ones(own.size, bool), np.arange(own.size)
        for start, stop in spans:
            is_other[start:stop] = False
        others, rows = everything[is_other], len(weights)
        gram = np.empty((0, 0))
        if len(others) * own.size < _MOST_GRAM_CELLS and len(others) < 3 * rows:
            gram = cross_products(X, own.weights, others, everything)
        # Otherwise only the columns that the data inform join in, since sweeps serve the others.
        self.joins_all = target.prior.log_concave and len(others) < min(60 + 4 * rows**0.5, rows)
        self.curvature = Curvature(
            own.weights,
            X.squares(own.weights),
            np.array(spans or [(0, 0)], np.intp),
            others,
            gram,
            0.0 if self.joins_all else 1.0,
            len(others) if self.joins_all else int(np.clip(2 * rows, 100, 500)),
        )

    @cached_property
    def pairs(self) -> Pairs:
        """Of the first term, which holds the numeric columns."""
        if (
            self.target.prior.log_concave
            or self.target.is_normal[0]
            or self.target.blocks[0].is_sparse
        ):
            return NO_PAIRS
        return correlated_pairs(self.X.dense[: self.priors.starts[1]])

    @cached_property
    def parts(self) -> tuple[Any, Array]:
        """The penalised columns, and the flat ones."""
        return self.X.without_flat(self.coordinates.penalised)

    def inward(self, state: FamilyState) -> Position:
        theta = self.coordinates.inward(state.theta, state.flat)
        multipliers = state.multipliers if state.multipliers.size else np.ones(1)
        local = np.ones(len(theta))
        for term in np.flatnonzero(~self.target.is_normal).tolist():
            own = state.local[self.target.blocks[term].columns]
            local[self.coordinates.spans[term]] = own / multipliers[term] ** 2
        sds = np.append(multipliers, 1.0) * state.scale
        return Position(theta, local, sds, np.array([state.sigma, state.shape], float))

    def outward(self, draws: Position, rng: Generator) -> FamilyState:
        theta, flat = self.coordinates.outward(
            draws.theta, lambda term, shape: rng.standard_normal(shape) * draws.sds[:, term, None]
        )
        multipliers, local = draws.sds[:, :-1] / draws.sds[:, -1:], np.empty(theta.shape)
        for term, (block, span) in enumerate(
            zip(self.target.blocks, self.coordinates.spans, strict=True)
        ):
            own = 1.0 if self.target.is_normal[term] else draws.local[:, span]
            local[:, block.columns] = own * multipliers[:, term, None] ** 2
        sigma, shape = draws.noise.T
        multipliers = multipliers[:, : len(self.target.units)]
        return FamilyState(theta, local, sigma, draws.sds[:, -1], multipliers, flat, shape)


@dataclass(frozen=True, eq=False)
class FamilyKernel:
    """A Markov chain on the posterior. It holds no state, so all chains can share one.

    With ``rounds``, the noise is a scale mixture of normals, and the columns can nearly fit y. A
    cycle is then ``collapsed_update`` given the rows' precisions, and so many rounds of the plan.
    """

    frame: Frame
    plan: Plan
    pilot: FamilyState
    rounds: int
    seconds_per_cycle: float

    name = "hamiltonian"
    tune = 50

    @property
    def seconds_per_draw(self) -> float:
        return self.plan.cycles * self.seconds_per_cycle

    @property
    def recipe(self) -> int:
        return self.plan.cycles

    def start(self, rng: Generator) -> FamilyState:
        """The pilot, with its scales scattered."""
        scales, pilot = self.frame.target.scales, self.pilot
        if not (scales.learns_ratio and scales.learns_scale):
            return pilot
        return pilot._replace(scale=pilot.scale * math.exp(0.5 * rng.standard_normal()))

    def advance(self, state: FamilyState, rng: Generator, count: int) -> FamilyState:
        return self.frame.outward(self.run(self.frame.inward(state), rng, count)[0], rng)

    def run(self, position: Position, rng: Generator, count: int) -> tuple[Position, Array]:
        """The next draws in the frame's coordinates, and the moves' rates of acceptance."""
        frame, target, plan = self.frame, self.frame.target, self.plan
        record = Position(*(np.empty((count, len(part))) for part in position))
        likelihood = target.likelihood(Noise(*position.noise))
        run = partial(
            run_cycles,
            target.prior.mixing,
            likelihood,
            frame.X,
            target.scales,
            frame.priors,
            frame.curvature,
        )
        if not self.rounds:
            return record, run(plan, position, rng, record)
        rounds, accepted = plan._replace(cycles=self.rounds), np.zeros(2)
        for row, _ in itertools.product(range(count), range(plan.cycles)):
            accepted += run(
                rounds, self._collapse(position, rng), rng, record.at(slice(row, row + 1))
            )
            position = record.at(row)
        return record, accepted / (count * plan.cycles)

    def _collapse(self, position: Position, rng: Generator) -> Position:
        target = self.frame.target
        columns, flats = self.frame.parts
        size = self.frame.coordinates.penalised
        (theta, local, sds, (sigma, shape)), family = position, cast(Any, target.family)
        y = target.y - target.offset
        squares = target.weights * ((y - self.frame.X.times(theta)) / sigma) ** 2
        precisions = target.weights * family.draw_precisions(squares, shape, target.power, rng)
        roots = np.sqrt(precisions)[:, None]
        matrix, response = columns * roots, y[:, None] * roots
        if sparse.issparse(columns):
            matrix = SparseRoot(matrix.tocsc(), ())
        if flats.size:
            flat = Projection(flats * roots)
            matrix = matrix.outside(flat) if sparse.issparse(columns) else flat.split(matrix)[1]
            response = flat.split(response)[1]
        problem = Problem(matrix, response[:, 0], 0.0, target.power * len(y) - flats.shape[1])
        multipliers = np.repeat(sds[:-1] / sds[-1], np.diff(self.frame.priors.starts))
        state = State(theta[:size], local[:size] * multipliers**2, sigma, sds[-1])
        new = collapsed_update(problem, ShareHyperprior(target.scales), self._moves, state, rng)
        theta = new.theta
        if flats.size:
            along = flat.split((y - columns @ theta)[:, None] * roots)[0][:, 0]
            theta = np.append(
                theta, flat.coefficients(along + new.sigma * rng.standard_normal(len(along)))
            )
        return Position(theta, local, sds * (new.scale / sds[-1]), np.array([new.sigma, shape]))

    @cached_property
    def _moves(self) -> Moves:
        return ShareHyperprior(self.frame.target.scales).moves(self.frame.target.prior)
