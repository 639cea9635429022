"""Fit the kernel to the posterior, by short trial runs that have their own fixed seed."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import special

from bayesreg.model import Noise, ShapePrior
from bayesreg.model.null_fit import NullFit
from bayesreg.runtime import Array
from bayesreg.sampling import LARGEST_COLLAPSED
from bayesreg.sampling.choice import LONGEST_TRIED_CYCLE_SECONDS, cycles_needed
from bayesreg.sampling.family.cycles import Position
from bayesreg.sampling.family.kernel import LARGE_BLOCK, FamilyKernel, Frame, Target
from bayesreg.sampling.family.plan import Drift, Plan
from bayesreg.sampling.hyperprior import LARGE_ONES
from bayesreg.sampling.state import FamilyState
from bayesreg.solvers.ascent import Ascent, NoMaximumError
from bayesreg.statistics.likelihood import CURVATURE

_STAGES = 15, 25, 30, 40, 60  # cycles, after each of which the plan is revised
_FIRST_STEPS, _MOST_STEPS, _ACCEPTANCE = 4, 40, 0.8
_PILOT_FITS = 4
_DECIDED = 10.0  # the ratio of the data's precision to the prior's
_CLEAR_SCORE = 8.0
_WIDE_SIGMA = 2.0  # over the root of n: the sd of log sigma at which it is slow without collapsing
_LIGHTNESS = 0.5  # the mass of a drifting scale, over its curvature
_CHEAP_ROWS = 80
_BRACKET = 7.0  # in standard deviations
_LONGEST_DRAW_SECONDS, _ALWAYS_AFFORDABLE = 0.01, 4
_TRIAL_DRAWS, _TRIAL_SECONDS, _LONGEST_TRIAL_DRAWS = 200, 0.02, 600


class _Settings(NamedTuple):
    """What the trial runs have shown so far."""

    steps: int
    drift: Drift
    noise_moves: Array
    draws: Position | None = None


def tuned_kernel(target: Target, null: NullFit, cycles: int | None = None) -> FamilyKernel:
    """``cycles`` is the number to a draw, if a like posterior has shown what is needed."""
    rng, (frame, mode) = np.random.default_rng(0), pilot(target, null)
    state, settings = mode, _Settings(_FIRST_STEPS, Drift(), _noise_moves(target, None))
    for stage, length in enumerate(_STAGES, 1):
        kernel = _planned(frame, state, settings)
        draws, acceptance = kernel.run(frame.inward(state), rng, length)
        draws, drift = draws.at(slice(length // 3, None)), kernel.plan.drift
        state = frame.outward(draws.at(slice(-1, None)), rng).at(0)
        if drift.term >= 0:
            drift = drift._replace(steps=_steps(drift.steps, acceptance[1]))
        settings = _Settings(
            _steps(settings.steps, acceptance[0]),
            _drift(frame, draws, drift) if stage > 1 else drift,
            _noise_moves(target, draws.noise if stage == len(_STAGES) else None),
            None if stage == 2 else draws,
        )
        if stage == 2:
            noise = Noise(*draws.noise.T[..., None])
            frame = Frame(target, target.curvatures(frame.X.times(draws.theta), noise).mean(axis=0))
    kernel = _planned(frame, state, settings)
    kernel = _thinned(kernel, rng) if cycles is None else _with_cycles(kernel, cycles)
    if target.prior.log_concave:
        return kernel
    # Each chain must find its own mode, or their agreement would prove nothing.
    scale = mode.scale if target.scales.learns_ratio else state.scale
    return replace(kernel, pilot=mode._replace(sigma=state.sigma, shape=state.shape, scale=scale))


def _drift(frame: Frame, draws: Position, before: Drift) -> Drift:
    """For the numeric columns, if they are many and weakly informed, and so few steps serve."""
    target, span = frame.target, frame.coordinates.spans[0]
    reference, sigma = float(np.quantile(draws.sds[:, 0], 0.7)), np.median(draws.noise[:, 0])
    ratios = frame.curvature.diagonal[span] * (reference / sigma) ** 2
    is_mild = target.prior.log_concave and not target.blocks[0].is_orthogonal
    is_weak = len(ratios) > LARGE_BLOCK and np.median(ratios) < _DECIDED
    if not (target.scales.learns_ratio and target.scales.learns_scale and is_mild and is_weak):
        return Drift()
    if before.steps >= _MOST_STEPS:
        return before._replace(term=-1)
    own = np.zeros(draws.theta.shape)
    own[:, span] = draws.theta[:, span]
    weights = target.curvatures(frame.X.times(draws.theta), Noise(*draws.noise.T[..., None]))
    stiffness = np.mean(np.sum(weights * frame.X.times(own) ** 2, axis=1)) / sigma**2
    return Drift(0, before.steps, reference, math.sqrt(1 + _LIGHTNESS * stiffness))


def pilot(target: Target, null: NullFit) -> tuple[Frame, FamilyState]:
    """Ridge's mode, with the scale by a few of MacKay's (1992) updates."""
    scales, family, noise = target.scales, target.family, null.noise
    noise = noise if scales.learns_sigma else noise._replace(sigma=scales.sigma)
    frame = Frame(target, target.curvatures(null.eta - target.offset, noise))
    coordinates, X, width = frame.coordinates, frame.X, len(target.design.norms)
    is_penalised = np.arange(coordinates.size) < coordinates.penalised
    root = math.sqrt(target.prior.unit_variance)
    start = coordinates.inward(np.zeros(width), null.flat)
    ascent = Ascent(target.likelihood(noise), X, start, np.zeros(len(start), bool))
    zeros = 0 * start
    log_ratio = scales.even_log_ratio if scales.learns_ratio else scales.log_ratio
    scale = noise.sigma * math.exp(-log_ratio / 2) if scales.learns_scale else scales.scale
    if scales.learns_ratio and scales.learns_scale:  # the horseshoe's own is no guide to ridge's
        sd = math.sqrt(len(target.y) / (frame.curvature.diagonal @ is_penalised)) * noise.sigma
        scale = sd / root
    for _ in range(_PILOT_FITS):
        precision = is_penalised / (scale * root) ** 2
        with suppress(NoMaximumError):  # a rough mode is enough
            ascent.solve(zeros, precision, 1e-3 * np.sqrt(frame.curvature.diagonal) / noise.sigma)
        information = X.squares(ascent.search.table[CURVATURE])[is_penalised]
        used = min(np.sum(information / (information + precision[is_penalised])), len(target.y) / 2)
        if len(target.y) > 3 * used:  # otherwise the residuals would understate the noise
            fitted = family.fitted_noise(target.y, ascent.eta, target.weights)
            noise = Noise(fitted.sigma if scales.learns_sigma else noise.sigma, fitted.shape)
        if scales.learns_ratio and scales.learns_scale:
            scale = max(
                float(np.linalg.norm(ascent.theta[is_penalised])) / math.sqrt(used) / root,
                scale / 1.5,
            )
        elif scales.learns_scale:
            scale = noise.sigma * math.exp(-log_ratio / 2)
        ascent.restart(noise)
    weights = target.curvatures(ascent.eta - target.offset, noise)
    theta, flat = coordinates.outward(ascent.theta)
    if family.shape is None and (prior := family.shape_prior):
        noise = noise._replace(shape=max(noise.shape, prior.floor + 1e-3))
    state = FamilyState(
        theta, np.ones(width), noise.sigma, scale, np.ones(len(target.units)), flat, noise.shape
    )
    return Frame(target, weights) if family.is_discrete else frame, state


def _steps(steps: int, acceptance: float) -> int:
    """The error in the energy has an sd that falls with the square of the number of steps."""
    error, wanted = special.ndtri(np.clip([acceptance, _ACCEPTANCE], 0.01, 0.9999) / 2)
    return int(np.clip(math.ceil(steps * math.sqrt(error / wanted) - 0.15), 1, _MOST_STEPS))


def _noise_moves(target: Target, draws: Array | None) -> Array:
    """Along the posterior's own axes, once there are draws to show them."""
    is_learned = np.array([target.scales.learns_sigma, target.family.shape is None])
    moves = np.diag([1.5, 3.0])[is_learned]
    if draws is not None and is_learned.any():
        floor = (
            target.family.shape_prior.floor if is_learned[1] and target.family.shape_prior else 0.0
        )
        covariance = np.atleast_2d(np.cov(np.log(draws - [0.0, floor])[:, is_learned].T))
        covariance += np.eye(len(covariance)) * 0.1 / len(target.y)
        moves[:, is_learned] = _BRACKET * np.linalg.cholesky(covariance[::-1, ::-1])[::-1, ::-1].T
    return moves


def _planned(frame: Frame, state: FamilyState, settings: _Settings) -> FamilyKernel:
    """Leave out the moves that the ``draws``, or else the state, show to be needless."""
    target, X, rows = frame.target, frame.X, len(frame.target.y)
    steps, drift, noise_moves, draws = settings
    scales, prior, spans = target.scales, target.prior, frame.coordinates.spans
    seen = Position(*(part[None] for part in frame.inward(state))) if draws is None else draws
    information = frame.curvature.diagonal / np.median(seen.noise[:, 0]) ** 2
    collapses = (
        scales.learns_sigma and rows < 2 * frame.coordinates.size + 10 and rows <= LARGEST_COLLAPSED
    )
    is_dear = rows > _CHEAP_ROWS and frame.coordinates.design.width < 1.5 * rows
    if collapses and is_dear and draws is not None and len(draws.noise) >= _STAGES[-2]:
        collapses = float(np.log(draws.noise[:, 0]).std()) > _WIDE_SIGMA / math.sqrt(rows)
    swept, firmnesses = np.zeros(len(information), bool), np.full((len(spans), 2), np.nan)
    for term, (block, span) in enumerate(zip(target.blocks, spans, strict=True)):
        ratios = information[span] * np.quantile(seen.sds[:, term], 0.1) ** 2
        is_mild = target.is_normal[term] or prior.log_concave
        swept[span] = block.is_sparse or not (block.is_rotated or frame.joins_all)
        own: tuple[float, ...] = (
            (math.inf, 0.0) if target.is_normal[term] or is_mild else LARGE_ONES
        )
        if is_mild and ratios.size and np.median(ratios) > _DECIDED and draws is not None:
            own = (math.inf,)
        elif is_mild and not target.is_normal[term] and rows < 10 * len(ratios):
            swept[span] = True
        if not is_mild and draws is not None and rows > 10 * len(ratios):
            drawn = seen.theta[:, span]
            swept[span] = np.abs(drawn).min(axis=0) < _CLEAR_SCORE * drawn.std(axis=0)
        if term == drift.term:
            swept[span] = False
        if scales.learns_ratio and scales.learns_scale:
            firmnesses[term, : len(own)] = own
    shape = target.family.shape_prior or ShapePrior("", 0.0, 1.0, 1.0)
    plan = Plan(
        1,
        steps,
        drift,
        swept,
        frame.pairs,
        firmnesses,
        noise_moves,
        np.array([shape.floor, math.log(shape.median), shape.log_sd]),
    )
    joined = min(
        len(frame.curvature.others), frame.curvature.most_joined if frame.joins_all else 30
    )
    passes = steps + (drift.term >= 0) * drift.steps
    evaluations = passes + 4 * (np.sum(firmnesses < math.inf) + len(noise_moves))
    seconds = 1e-5 + 3e-9 * (X.cells @ swept + rows * evaluations) + 2e-7 * swept.sum()
    seconds += 3e-10 * X.cells.sum() * (passes + 1) + 3e-8 * len(swept) + 3e-11 * joined**3
    collapsing = collapses * (3e-4 + 3e-11 * rows**2 * (len(swept) + 6 * rows))
    rounds = int(np.clip(collapsing / seconds / 2, 2, 10)) if collapses else 0
    return FamilyKernel(frame, plan, state, rounds, float(collapsing + seconds * max(rounds, 1)))


def _with_cycles(kernel: FamilyKernel, cycles: int) -> FamilyKernel:
    return replace(kernel, plan=kernel.plan._replace(cycles=cycles))


def _thinned(kernel: FamilyKernel, rng: Generator) -> FamilyKernel:
    """With enough cycles to a draw that draws are nearly independent, if that is affordable."""
    affordable = max(_ALWAYS_AFFORDABLE, int(_LONGEST_DRAW_SECONDS / kernel.seconds_per_cycle))
    frame, position = kernel.frame, kernel.frame.inward(kernel.pilot)
    if kernel.seconds_per_cycle > LONGEST_TRIED_CYCLE_SECONDS:
        return _with_cycles(kernel, 2)
    while True:
        count = int(
            np.clip(_TRIAL_SECONDS / kernel.seconds_per_draw, _TRIAL_DRAWS, _LONGEST_TRIAL_DRAWS)
        )
        draws = kernel.run(position, rng, count)[0]
        position, states = draws.at(-1), frame.outward(draws, rng)
        theta, scales = np.hstack([states.theta, states.flat]), np.hstack([draws.sds, draws.noise])
        cycles, is_sure = cycles_needed(
            kernel.plan.cycles, kernel.seconds_per_draw, theta, scales, frame.target.prior
        )
        kernel = _with_cycles(kernel, min(cycles, affordable))
        if is_sure or cycles > affordable:
            return kernel
