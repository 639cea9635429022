"""Choose a kernel, and how much work goes into a draw, from short trial runs on the data."""

import math
from dataclasses import replace

import numpy as np

from bayesreg.linalg import Problem
from bayesreg.model import Prior, Scales, as_normal
from bayesreg.runtime import Array
from bayesreg.sampling.kernel import (
    BlockKernel,
    CollapsedKernel,
    CoordinateKernel,
    GlancingKernel,
    Kernel,
    MarginalKernel,
    RelaxedBlockKernel,
    SparinglyCollapsedKernel,
    joint_kernel_for,
)
from bayesreg.sampling.share import ShareHyperprior, log_posterior_drop
from bayesreg.sampling.state import State
from bayesreg.sampling.terms import Terms

# With 4 chains of 1000 draws whose autocorrelation time is t, a parameter's R-hat exceeds 1.01 when
# a chi-square on 7 degrees of freedom exceeds 77 / t. At t = 2 that is 2 parameters in a million.
_TARGET_TIME = 1.6
# At t = 3.6 it is 3 in a thousand. That will do where draws are dear and only a few parameters
# are so slow, since a run that fails is extended.
_THRIFTY_TIME, _DEAR_DRAW_SECONDS, _FEW_PARAMETERS = 3.6, 3e-4, 10
_MANY_COLUMNS, _LEAST_MARGINAL_THINNING = 20, 16  # for each row; cycles to a draw
_TRUSTED_TIME = 3.0  # from a longer time, the thinning is extrapolated too far to go unchecked
_MODE_MARGIN = 1.3  # a short trial underrates rare jumps between modes
_SCALES_LEEWAY = 1.7  # the scales are too few for a chance R-hat above the limit
_TRIAL_DRAWS = 200
_LONGEST_TRIAL_DRAWS = 1000
_TRIAL_SECONDS = 0.01  # cheap trials run longer, up to this
_LONGEST_DRAW_SECONDS = 0.01  # thinning stops here, and leaves the verdict to the diagnostics
_CHEAP_CYCLE_SECONDS = 0.003  # a dearer joint kernel is tried only if coordinate sweeps fail
_NARROW_LOG_SIGMA = 0.07  # a standard deviation at which half the sigma is ten of them away
_FIRST_LOOK = 14  # draws, which are enough to tell a much smaller standard deviation
_LONG_DRAW_SECONDS = 0.003  # beyond it, a shorter wait is worth fewer effective draws a second
_WEAK_COLUMN = 0.5  # its information about its coefficient, over the prior's
_ALWAYS_AFFORDABLE = 3  # cycles to a draw, however long they take
LONGEST_TRIED_CYCLE_SECONDS = 0.04  # beyond it, a trial would keep the user waiting over 10 s


def choose_kernel(
    problem: Problem, scales: Scales, prior: Prior, pilot: State, terms: Terms | None = None
) -> Kernel:
    """The cheapest kernel whose recorded draws are nearly independent.

    The trials have their own fixed seed, so the choice depends on the arguments alone. No chain
    starts from them.
    """
    hyperprior = ShareHyperprior(scales)
    joint: Kernel = joint_kernel_for(problem)(problem, hyperprior, prior, pilot, terms=terms)
    rows, size = problem.matrix.shape
    is_dear = terms is None and joint.seconds_per_draw > _DEAR_DRAW_SECONDS
    if is_dear and not prior.log_concave and size > _MANY_COLUMNS * rows:
        return thinned(GlancingKernel(problem, hyperprior, prior, pilot))
    # Under a log-concave prior the joint kernel needs one or two cycles, and with modes three.
    is_easy = prior.log_concave and terms is None
    budget = (1.5 if is_easy else 3.0) * joint.seconds_per_draw
    if is_cheap := not is_easy and joint.seconds_per_draw < _CHEAP_CYCLE_SECONDS:
        joint = _thinned_or_marginal(joint)
        budget = 0.8 * joint.seconds_per_draw

    coordinate = CoordinateKernel(problem, hyperprior, prior, pilot, terms=terms)
    affordable = int(budget / coordinate.seconds_per_draw)
    first = 2 if terms is None else 3  # terms are nearly orthogonal, where odd counts mix best
    is_worth_a_trial = affordable > (4 if terms is None else 2)
    if is_worth_a_trial and (type(joint) is BlockKernel or not _may_interpolate(joint)):
        thin = _thinning_needed(replace(coordinate, thin=first), affordable)
        if thin <= affordable:
            is_cancelling = terms is not None and thin == 2  # the second sweep undoes the first
            return replace(coordinate, thin=thin + is_cancelling)
    if is_easy and type(joint) is CollapsedKernel and _may_spare(joint):
        sparing = SparinglyCollapsedKernel(problem, hyperprior, prior, pilot)
        if (thin := _thinning_needed(sparing, 1)) <= 2:  # two such cycles make a whole one
            return sparing if thin == 1 else joint
    if is_easy and type(joint) is BlockKernel:
        joint = RelaxedBlockKernel(problem, hyperprior, prior, pilot)
    return joint if is_cheap else thinned(joint)


def thinned(kernel: Kernel) -> Kernel:
    if kernel.seconds_per_draw > LONGEST_TRIED_CYCLE_SECONDS:
        return kernel
    affordable = max(_ALWAYS_AFFORDABLE, int(_LONGEST_DRAW_SECONDS / kernel.seconds_per_draw))
    return replace(kernel, thin=min(_thinning_needed(kernel, affordable), affordable))


def _thinned_or_marginal(joint: Kernel) -> Kernel:
    if type(joint) is not BlockKernel or joint.terms is not None:
        return thinned(joint)
    if (thin := _thinning_needed(joint, _LEAST_MARGINAL_THINNING)) <= _LEAST_MARGINAL_THINNING:
        return replace(joint, thin=thin)
    return thinned(MarginalKernel(joint.problem, joint.hyperprior, joint.prior, joint.pilot))


def _may_spare(joint: Kernel) -> bool:
    """Whether collapsed updates are very dear, or the prior is strong enough for sweeps to mix."""
    matrix, pilot = joint.problem.matrix, joint.pilot
    information = np.einsum("ij,ij->", matrix, matrix) / matrix.shape[1] / pilot.sigma**2
    is_weak = information * joint.prior.unit_variance * pilot.scale**2 < _WEAK_COLUMN
    return is_weak or joint.seconds_per_draw > _LONG_DRAW_SECONDS


def _may_interpolate(kernel: Kernel) -> bool:
    """Whether the posterior may reach towards sigma = 0.

    Coordinate sweeps are slow to enter that funnel, so their trial would not show it.
    """
    problem, scales, pilot = kernel.problem, kernel.hyperprior.scales, kernel.pilot
    if not (scales.learns_sigma and scales.learns_ratio):
        return False
    if not kernel.prior.log_concave or kernel.terms is not None:
        # The ridge posterior is no guide, so see how far sigma ranges with theta integrated out.
        rng = np.random.default_rng(0)
        first = kernel.advance(kernel.start(rng), rng, _FIRST_LOOK)
        if np.log(first.sigma[_FIRST_LOOK // 4 :]).std() < 0.7 * _NARROW_LOG_SIGMA:
            return False
        sigmas = kernel.advance(first.at(-1), rng, kernel.tune - _FIRST_LOOK).sigma
        return not np.log(sigmas).std() < _NARROW_LOG_SIGMA
    log_ratio = 2.0 * math.log(pilot.sigma / pilot.scale) - math.log(kernel.prior.unit_variance)
    as_ridge = as_normal(scales, kernel.prior.unit_variance)
    # Safe if a ratio 20 times smaller is 3,000 times less probable.
    return not log_posterior_drop(problem, as_ridge, log_ratio, -3.0) > 8.0


def _thinning_needed(kernel: Kernel, affordable: int) -> int:
    """Cycles to a nearly independent draw. Trials stop once that is no longer ``affordable``."""
    rng = np.random.default_rng(0)
    state = kernel.start(rng)
    while True:
        count = int(_TRIAL_SECONDS / kernel.seconds_per_draw)
        count = min(max(count, _TRIAL_DRAWS), _LONGEST_TRIAL_DRAWS)
        draws = kernel.advance(state, rng, kernel.tune + count).at(slice(kernel.tune, None))
        state = draws.at(-1)
        scales = np.column_stack([draws.sigma, draws.scale, draws.sigma / draws.scale])
        if kernel.terms is not None:
            scales = np.hstack([scales, draws.multipliers * draws.scale[:, None]])
        thin, is_sure = cycles_needed(
            kernel.thin, kernel.seconds_per_draw, draws.theta, scales, kernel.prior
        )
        if is_sure or thin > affordable:
            return thin
        kernel = replace(kernel, thin=thin)


def cycles_needed(
    cycles: int, seconds: float, theta: Array, scales: Array, prior: Prior
) -> tuple[int, bool]:
    """From draws that took so many cycles and seconds each, and whether that can be trusted."""
    (slowest, usual), own = _slowest_times(theta), _slowest_times(scales)[0]
    margin = 1.0 if prior.log_concave else _MODE_MARGIN

    def needed(time: float, target: float) -> float:
        # An AR(1) series thinned by k has autocorrelation time coth(k * rate).
        return cycles * math.atanh(1.0 / target) / math.atanh(1.0 / max(time, 1.05))

    time = max(slowest, own / (_SCALES_LEEWAY if scales.shape[1] > 3 else 1.0))
    ample = margin * needed(time, _TARGET_TIME)
    if ample * seconds / cycles < _DEAR_DRAW_SECONDS:
        return math.ceil(ample), time <= _TRUSTED_TIME
    time = max(slowest, own)
    thrifty = max(
        needed(time, _THRIFTY_TIME) * margin,
        needed(usual, 2.0),
        _DEAR_DRAW_SECONDS * cycles / seconds,
    )
    return max(math.ceil(thrifty - 0.5), 1), time <= 1.5 * _THRIFTY_TIME or thrifty < 1.5 * cycles


def _slowest_times(series: Array) -> tuple[float, float]:
    """The longest autocorrelation time of any column's ranks, plain or folded, and of most."""
    count = len(series)
    series = series[:, np.ptp(series, axis=0) > 1e-12 * np.abs(series[0])]  # drop what is known
    ranks, order = np.empty(series.shape[::-1]), np.ascontiguousarray(series.T).argsort()
    np.put_along_axis(ranks, order, np.arange(count) - (count - 1) / 2, axis=1)
    scores = np.vstack([ranks, np.abs(ranks) - count / 4])
    scores /= np.sqrt(np.vecdot(scores, scores))[:, None]
    times, longest = np.ones(len(scores)), np.full(len(scores) + 2 * _FEW_PARAMETERS, 1.05)
    for lag in range(1, 9):
        times += 2.0 * np.vecdot(scores[:, lag:], scores[:, :-lag])
        # Allow for the largest of so many estimates, which is above 1 for independent draws too.
        noise = 2.0 * math.sqrt(lag / count * 2.0 * math.log(max(times.size, 1)))
        longest[: len(times)] = np.maximum(longest[: len(times)], times - noise)
    longest.sort()
    return float(longest[-1]), float(longest[-2 * _FEW_PARAMETERS])
