"""Updates of the local variances with coefficients integrated out, which cross between modes."""

import math

import numpy as np
from numpy.random import Generator
from scipy.linalg import blas, lapack

from bayesreg.kernels.coefficients import dot, subtract
from bayesreg.numerics.compilation import compiled, jit
from bayesreg.numerics.problem import Array, Problem, State
from bayesreg.priors.base import Mixing
from bayesreg.priors.compiled import draw

_MOST_TRIES = 500.0
# Beyond this ratio of prior signal to noise, rank-one updates of a precision lose too many digits.
_LARGEST_SIGNAL = 1e7


def redraw_local(problem: Problem, mixing: Mixing, state: State, rng: Generator) -> State:
    """Update each local variance with all of theta integrated out. The caller must redraw theta.

    A column can then take over an effect from correlated ones, which give way in the same move.
    Given the other coefficients it would see only their residual. The matrix should be in Fortran
    order.
    """
    unit = (state.scale / state.sigma) ** 2
    covariance = blas.dsyrk(unit, problem.matrix * np.sqrt(state.local), lower=1)
    room = _LARGEST_SIGNAL - covariance.trace()
    if not room > 0.0:
        return state
    covariance[np.diag_indices_from(covariance)] += 1.0
    precision = lapack.dposv(covariance, np.eye(len(covariance)), lower=1, overwrite_a=1)[1]
    local, response = np.array(state.local), problem.response / state.sigma
    _sweep(mixing, problem.matrix.T, response, precision.T, unit, room, local, rng)
    return state._replace(local=local)


@jit
def _sweep(
    mixing: Mixing,
    columns: Array,
    response: Array,
    precision: Array,
    unit: float,
    room: float,
    local: Array,
    rng: Generator,
) -> None:
    """``precision`` is the response's, and coefficient j has prior variance ``unit * local[j]``."""
    rows = response.size
    solved = np.empty(rows)
    for j in range(local.size):
        column = columns[j]
        for i in range(rows):
            solved[i] = dot(precision[i], column, rows)
        overlap, signal = dot(solved, column, rows), unit * dot(column, column, rows)
        # Take the column's own variance out of the precision (Tipping and Faul 2003).
        shrinkage = 1.0 - unit * local[j] * overlap
        information = unit * overlap / shrinkage
        squared_pull = unit * (dot(solved, response, rows) / shrinkage) ** 2
        if not information > 0.0:
            continue
        largest = local[j] + room / signal
        updated = _propose(mixing, local[j], largest, information, squared_pull, rng)
        change, local[j] = updated - local[j], updated
        if change != 0.0:
            room -= change * signal
            weight = unit * change / (1.0 + unit * change * overlap)
            for i in range(rows):
                subtract(precision[i], weight * solved[i], solved, rows)


@compiled
def _propose(
    mixing: Mixing,
    local: float,
    largest: float,
    information: float,
    squared_pull: float,
    rng: Generator,
) -> float:
    """Metropolis steps with proposals from the prior, none above ``largest``.

    A sparse prior seldom proposes a real effect, so a promising column gets about as many tries as
    its Bayes factor. Their number does not depend on ``local``, which keeps the update exact.
    """
    most = min(_MOST_TRIES, 2.0 + 2.0 / math.sqrt(information))
    tries = math.exp(min(0.5 * squared_pull / information, math.log(most)))
    current = _twice_log_likelihood(local, information, squared_pull)
    for _ in range(int(tries + 0.5)):
        proposal = draw(mixing, rng)
        proposed = _twice_log_likelihood(proposal, information, squared_pull)
        if proposal < largest and proposed - current > -2.0 * rng.standard_exponential():
            local, current = proposal, proposed
    return local


@compiled
def _twice_log_likelihood(local: float, information: float, squared_pull: float) -> float:
    spread = 1.0 + local * information
    return squared_pull * local / spread - math.log(spread)
