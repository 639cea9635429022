"""Choose a kernel, and how much work goes into a draw, from short trial runs on the data."""

import math
from dataclasses import replace

import numpy as np

from bayesreg.linalg import Problem
from bayesreg.model import Prior, Scales, as_normal
from bayesreg.runtime import Array
from bayesreg.sampling.kernel import BlockKernel, CoordinateKernel, Kernel, joint_kernel_for
from bayesreg.sampling.share import ShareHyperprior, log_posterior_drop
from bayesreg.sampling.state import State
from bayesreg.sampling.terms import Terms

# With 4 chains of 1000 draws whose autocorrelation time is t, a parameter's R-hat exceeds 1.01 when
# a chi-square on 7 degrees of freedom exceeds 77 / t. At t = 2 that is 2 parameters in a million.
_TARGET_TIME = 1.6
_TRUSTED_TIME = 3.0  # from a longer time, the thinning is extrapolated too far to go unchecked
_MODE_MARGIN = 1.3  # a short trial underrates rare jumps between modes
SCALES_LEEWAY = 1.7
_TRIAL_DRAWS = 200
_LONGEST_TRIAL_DRAWS = 1000
_TRIAL_SECONDS = 0.01  # cheap trials run longer, up to this
_LONGEST_DRAW_SECONDS = 0.01  # thinning stops here, and leaves the verdict to the diagnostics
_CHEAP_CYCLE_SECONDS = 0.003  # a dearer joint kernel is tried only if coordinate sweeps fail
_NARROW_LOG_SIGMA = 0.07  # a standard deviation at which half the sigma is ten of them away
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
    # Under a log-concave prior the joint kernel needs one or two cycles, and with modes three.
    is_easy = prior.log_concave and terms is None
    budget = (1.5 if is_easy else 3.0) * joint.seconds_per_draw
    if is_cheap := not is_easy and joint.seconds_per_draw < _CHEAP_CYCLE_SECONDS:
        joint = thinned(joint)
        budget = 0.8 * joint.seconds_per_draw

    coordinate = CoordinateKernel(problem, hyperprior, prior, pilot, terms=terms)
    affordable = int(budget / coordinate.seconds_per_draw)
    first = 2 if terms is None else 3  # terms are nearly orthogonal, where odd counts mix best
    if affordable > (4 if terms is None else 2) and (
        type(joint) is BlockKernel or not _may_interpolate(joint)
    ):
        thin = _thinning_needed(replace(coordinate, thin=first), affordable)
        if thin <= affordable:
            return replace(coordinate, thin=thin)
    return joint if is_cheap else thinned(joint)


def thinned(kernel: Kernel) -> Kernel:
    if kernel.seconds_per_draw > LONGEST_TRIED_CYCLE_SECONDS:
        return kernel
    affordable = max(_ALWAYS_AFFORDABLE, int(_LONGEST_DRAW_SECONDS / kernel.seconds_per_draw))
    return replace(kernel, thin=min(_thinning_needed(kernel, affordable), affordable))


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
        sigmas = kernel.advance(kernel.start(rng), rng, kernel.tune).sigma[kernel.tune // 4 :]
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
        draws = kernel.advance(state, rng, kernel.tune + count)
        state = draws.at(-1)
        scales = np.column_stack([draws.sigma, draws.scale, draws.sigma / draws.scale])
        time = max(slowest_time(series[kernel.tune :]) for series in (draws.theta, scales))
        if kernel.terms is not None:  # they are too few for a chance R-hat above the limit
            spreads = draws.multipliers * draws.scale[:, None]
            own = slowest_time(np.hstack([scales, spreads])[kernel.tune :]) / SCALES_LEEWAY
            time = max(slowest_time(draws.theta[kernel.tune :]), own)
        thin, is_sure = cycles_needed(kernel.thin, time, kernel.prior)
        if is_sure or thin > affordable:
            return thin
        kernel = replace(kernel, thin=thin)


def cycles_needed(cycles: int, time: float, prior: Prior) -> tuple[int, bool]:
    """From the autocorrelation time at so many cycles to a draw, and whether it is trusted."""
    # An AR(1) series thinned by k has autocorrelation time coth(k * rate).
    factor = math.atanh(1.0 / _TARGET_TIME) / math.atanh(1.0 / time)
    margin = 1.0 if prior.log_concave else _MODE_MARGIN
    return math.ceil(cycles * factor * margin), time <= _TRUSTED_TIME


def slowest_time(series: Array) -> float:
    """The longest autocorrelation time of any column's ranks, or of its folded ranks."""
    count = len(series)
    series = series[:, np.ptp(series, axis=0) > 1e-12 * np.abs(series[0])]  # drop what is known
    ranks = series.argsort(axis=0).argsort(axis=0) - (count - 1) / 2
    scores = np.hstack([ranks, np.abs(ranks) - count / 4])
    scores /= np.sqrt(np.einsum("ij,ij->j", scores, scores))
    times, slowest = np.ones(scores.shape[1]), 1.05
    for lag in range(1, 9):
        times += 2.0 * np.einsum("ij,ij->j", scores[lag:], scores[:-lag])
        # Allow for the largest of so many estimates, which is above 1 for independent draws too.
        noise = 2.0 * math.sqrt(lag / count * 2.0 * math.log(max(times.size, 1)))
        slowest = max(slowest, times.max(initial=0.0) - noise)
    return slowest
