"""Compiled updates of the coefficients at fixed global scales."""

import math

from numpy.random import Generator

from bayesreg.linalg.vectors import assign, dot, dot_four, subtract_four, subtract_multiple
from bayesreg.model import Mixing
from bayesreg.model.priors.compiled import draw, draw_given
from bayesreg.runtime import Array
from bayesreg.runtime.compilation import inlined, standalone, vectorised
from bayesreg.sampling.columns import Columns, Reduced
from bayesreg.sampling.jumps import enter_or_leave, has_two_modes
from bayesreg.sampling.state import State


@standalone
def sweep(
    mixing: Mixing,
    columns: Columns,
    residual: Array,
    state: State,
    relaxation: float,
    least: float,
    rng: Generator,
) -> None:
    """Update each coefficient whose likelihood has a squared z-score of at ``least`` this.

    Four columns share each pass over the residual. Within them, the overlaps carry each update on.
    """
    (values, heights, norms, overlaps), (theta, local, sigma, scale, _) = columns, state
    noise_precision, last = 1.0 / (sigma * sigma), theta.size - 1
    clock = rng.standard_exponential()
    for start in range(0, theta.size, 4):
        end = min(start + 3, last)
        four = values[start], values[min(start + 1, end)], values[min(start + 2, end)], values[end]
        reached = residual[: heights[end]]
        a, b, c, d = dot_four(reached, four)
        moves, has_moved = (0.0, 0.0, 0.0, 0.0), False
        for j in range(start, start + 4):
            move = 0.0
            if j <= last:
                information = norms[j] * noise_precision
                pull = a * noise_precision + information * theta[j]
                if not pull * pull < least * information:  # which does not read the coefficient
                    updated, local[j], clock = renewed(
                        mixing, pull, information, theta[j], local[j], scale, relaxation, clock, rng
                    )
                    move, theta[j], has_moved = updated - theta[j], updated, True
                    b -= move * overlaps[j, 0]
                    c -= move * overlaps[j, 1]
                    d -= move * overlaps[j, 2]
            a, b, c, moves = b, c, d, (moves[1], moves[2], moves[3], move)
        if has_moved:
            subtract_four(reached, moves, four)


@inlined
def renewed(
    mixing: Mixing,
    pull: float,
    information: float,
    theta: float,
    local: float,
    scale: float,
    relaxation: float,
    clock: float,
    rng: Generator,
) -> tuple[float, float, float]:
    """A coefficient t and local variance, at the log likelihood ``pull t - information t^2 / 2``.

    The variance first gets a proposal from the prior, judged with the coefficient integrated out.
    That renews a weakly identified coefficient in one step, where alternating the two conditionals
    would take a random walk. The coefficient's draw has Adler's (1981) over-relaxation.

    ``clock`` is a standard exponential that judges the proposal, and the next one is returned too.
    """
    if has_two_modes(pull, information, scale):
        error = 1.0 / (scale * math.sqrt(information))
        jumped = enter_or_leave(mixing, theta / scale, pull / information / scale, error, rng)
        theta, local = jumped * scale, draw_given(mixing, jumped, rng)
    shrinkage = 1.0 / (1.0 + scale * scale * local * information)
    variance = scale * scale * local * shrinkage
    offset = theta - variance * pull
    proposal = draw(mixing, rng)
    new_shrinkage = 1.0 / (1.0 + scale * scale * proposal * information)
    new_variance = scale * scale * proposal * new_shrinkage
    # new_variance - variance, which would cancel where the data decide the coefficient
    growth = scale * scale * (proposal - local) * shrinkage * new_shrinkage
    gain, level = pull * growth * pull, -2.0 * clock
    # Since log(x) >= 1 - 1 / x, most proposals pass without the logarithm. An exponential has no
    # memory, so what they leave of the clock is as good as a new one.
    clock += 0.5 * min(gain + 1.0 - shrinkage / new_shrinkage, 0.0)
    passes = clock > 0.0
    if not passes:
        passes = gain + math.log(new_shrinkage / shrinkage) > level
        clock = rng.standard_exponential()
    if passes:
        offset *= math.sqrt(new_variance / variance)
        local, variance = proposal, new_variance
    noise = math.sqrt((1.0 - relaxation * relaxation) * variance) * rng.standard_normal()
    return variance * pull - relaxation * offset + noise, local, clock


@standalone
def draw_jointly(
    regression: Reduced, state: State, relaxation: float, work: Array, factor: Array, rng: Generator
) -> None:
    """Overwrite ``theta`` with a draw given the scales, which is exact at a ``relaxation`` of 0.

    Householder reflections fold the matrix into the prior's diagonal. Unlike a Cholesky factor of
    the Gram matrix, they survive duplicate columns with almost no noise. ``work`` and ``factor``
    are scratch space, of shapes ``(size + 1, rows)`` and ``(size, size + 1)``.
    """
    (columns, _, response, _, _), (theta, local, sigma, scale, _) = regression, state
    values, heights, _, _ = columns
    size = len(values)
    assign(work[size], response)
    for j in range(size):
        assign(work[j], values[j])
    for k in range(size):
        column = work[k, : heights[k]]
        prior_root = sigma / (scale * math.sqrt(local[k]))
        pivot = math.sqrt(prior_root * prior_root + dot(column, column))
        factor[k, k] = pivot
        inverse_pivot, weight = 1.0 / pivot, 1.0 / (pivot + prior_root)
        grouped = size + 1 - (size - k) % 4
        for j in range(k + 1, grouped, 4):
            _reflect_four(column, work[j : j + 4], inverse_pivot, weight, factor[k, j:])
        for j in range(grouped, size + 1):
            factor[k, j] = dot(column, work[j]) * inverse_pivot
            subtract_multiple(work[j, : heights[k]], factor[k, j] * weight, column)
    noise, solved = sigma * math.sqrt(1.0 - relaxation * relaxation), factor[:, size]
    for k in range(size - 1, -1, -1):
        total = (1.0 + relaxation) * solved[k] + noise * rng.standard_normal()
        for j in range(k + 1, size):
            total -= factor[k, j] * solved[j]
        solved[k] = total / factor[k, k]
        theta[k] = solved[k] - relaxation * theta[k]


@vectorised
def _reflect_four(column: Array, rows: Array, unit: float, weight: float, entries: Array) -> None:
    """The loops are short, so sharing them among four rows halves the time."""
    first, second, third, fourth = rows[0], rows[1], rows[2], rows[3]
    a, b, c, d = dot_four(column, (first, second, third, fourth))
    entries[0], entries[1], entries[2], entries[3] = a * unit, b * unit, c * unit, d * unit
    share = unit * weight
    for i in range(len(column)):
        step = share * column[i]
        first[i] -= a * step
        second[i] -= b * step
        third[i] -= c * step
        fourth[i] -= d * step
