"""Compiled jumps between the modes that a sparse prior makes.

A coefficient has a mode in the prior's spike and another near its least-squares value, and an
effect has a mode for each of several correlated columns that could carry it.
"""

import math

import numpy as np
from numpy.random import Generator

from bayesreg.linalg import row_squares
from bayesreg.model import Mixing
from bayesreg.model.priors.compiled import draw, log_density
from bayesreg.runtime import Array, blocks
from bayesreg.runtime.compilation import compiled, inlined, standalone
from bayesreg.sampling.columns import Pairs, Reduced, correlate, subtract_column
from bayesreg.sampling.state import State

_NEIGHBOURS = 4
_LEAST_CORRELATION = 0.5
_REACH = 5000  # in columns, which keeps the search linear in their number
_LEAST_EFFECT = 20.0  # in global scales; sweeps move smaller coefficients well enough
_SKIPPED = 0.25  # copies of a column always swap, and would otherwise repeat one permutation
_LEAST_SQUARED_SCORE = 6.0  # below this, the mode outside the spike has next to no mass


NO_PAIRS = Pairs(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0), np.empty(0))


def correlated_pairs(columns: Array) -> Pairs:
    """Pair each of ``columns``, which are rows, with the few that are most like it."""
    size = len(columns)
    norms = np.sqrt(row_squares(columns))
    units = columns / np.where(norms > 0, norms, 1.0)[:, None]
    linked = [np.empty((0, 2), np.intp)]
    for part in blocks(size, size, least=64):
        own, first_seen = np.arange(part.start, part.stop), max(part.start - _REACH, 0)
        likeness = np.abs(units[part] @ units[first_seen : part.stop + _REACH].T)
        places = own - part.start
        likeness[places, own - first_seen] = 0.0
        for _ in range(_NEIGHBOURS):
            nearest = likeness.argmax(axis=1)
            is_close = likeness[places, nearest] > _LEAST_CORRELATION
            linked.append(np.column_stack([own, first_seen + nearest])[is_close])
            likeness[places, nearest] = 0.0
    first, second = np.unique(np.sort(np.concatenate(linked)), axis=0).T.copy()
    sign, distance = np.empty((2, len(first)))
    for part in blocks(len(first), columns.shape[1]):
        left, right = columns[first[part]], columns[second[part]]
        sign[part] = np.sign(np.vecdot(left, right))
        distance[part] = row_squares(left - sign[part, None] * right)
    return Pairs(first, second, sign, distance)


@inlined
def is_worth_a_swap(first: float, second: float, scale: float, rng: Generator) -> bool:
    return max(abs(first), abs(second)) >= _LEAST_EFFECT * scale and rng.random() >= _SKIPPED


@standalone
def swap_effects(regression: Reduced, residual: Array, state: State, rng: Generator) -> None:
    """Offer each pair to exchange coefficients and local variances, which the prior cannot tell."""
    (columns, pairs, _, _, _), (theta, local, sigma, scale, _) = regression, state
    scale *= state.multipliers[0] if state.multipliers.size else 1.0
    for pair in range(pairs.first.size):
        j, k = pairs.first[pair], pairs.second[pair]
        if not is_worth_a_swap(theta[j], theta[k], scale, rng):
            continue
        sign = pairs.sign[pair]
        moved = theta[j] - sign * theta[k]
        overlap = correlate(columns, j, residual)
        overlap -= sign * correlate(columns, k, residual)
        loss = moved * (overlap + 0.5 * moved * pairs.distance[pair]) / sigma / sigma
        if loss < rng.standard_exponential():
            subtract_column(residual, -moved, columns, j)
            subtract_column(residual, sign * moved, columns, k)
            theta[j], theta[k] = sign * theta[k], sign * theta[j]
            local[j], local[k] = local[k], local[j]


@compiled
def has_two_modes(pull: float, information: float, scale: float) -> bool:
    """Whether a likelihood stands clear of zero, and is wider than the spike.

    This does not read the coefficient, so it may decide whether the coefficient gets a jump.
    """
    stands_clear = pull * pull > _LEAST_SQUARED_SCORE * information
    return stands_clear and 4.0 * scale * scale * information < 1.0


@compiled
def enter_or_leave(
    mixing: Mixing, standardised: float, estimate: float, error: float, rng: Generator
) -> float:
    """A Metropolis step whose proposal is from the prior or from the likelihood, with even odds.

    The coefficient, its least-squares estimate and that one's standard error are in units of the
    global scale. The local variance is integrated out, so the caller must draw it afresh.
    """
    if rng.random() < 0.5:
        proposal = math.sqrt(draw(mixing, rng)) * rng.standard_normal()
    else:
        proposal = estimate + error * rng.standard_normal()
    gain = _log_weight(mixing, proposal, estimate, error)
    gain -= _log_weight(mixing, standardised, estimate, error)
    return proposal if gain > -rng.standard_exponential() else standardised


@compiled
def _log_weight(mixing: Mixing, value: float, estimate: float, error: float) -> float:
    """The target over the proposal: the product of the two densities over their sum."""
    score = (value - estimate) / error
    log_likelihood = -0.5 * score * score - math.log(error * math.sqrt(2.0 * math.pi))
    return -np.logaddexp(-log_likelihood, -log_density(mixing, value))
