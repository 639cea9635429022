"""The compiled solver for more active columns than a factor can hold.

It is L-BFGS on the columns that are free to move, scaled by the curvature's diagonal. A coefficient
that a step would take across zero stops there (Andrew and Gao 2007). With its exact line search, on
a quadratic it is the method of conjugate gradients.
"""

import math

import numpy as np

from bayesreg.linalg import EPS
from bayesreg.linalg.predictors import Predictors, column_dots, subtract_columns, weighted_square
from bayesreg.linalg.vectors import assign, dot, fill, subtract_multiple
from bayesreg.runtime import Array, Indices
from bayesreg.runtime.compilation import jit, vectorised
from bayesreg.solvers.newton import (
    SETTLED,
    SOLVED,
    UNFINISHED,
    Penalties,
    Search,
    is_bounded,
    largest,
    pull_on,
    rounding_in_scores,
    search_line,
)
from bayesreg.statistics.likelihood import CURVATURE, SCORE, Likelihood, evaluate

_REMEMBERED = 4


@vectorised
def _net_scores(
    penalties: Penalties, search: Search, columns: Indices, blur: float, net: Array
) -> bool:
    """Each score less the penalty's pull, or 0 if that holds it at zero. Says if all are small."""
    are_small = True
    for at, j in enumerate(columns):
        theta, score, bound = search.theta[j], search.gradient[j], penalties.absolute[j]
        if theta != 0.0:
            net[at] = score - math.copysign(bound, theta) - penalties.squared[j] * theta
        else:
            net[at] = math.copysign(max(pull_on(penalties, j, score) - bound, 0.0), score)
        are_small &= abs(net[at]) <= penalties.tolerance[j] + blur * penalties.norms[j]
    return are_small


@vectorised
def _direction(
    steps: Array, falls: Array, count: int, inverse: Array, step: Array, shares: Array
) -> None:
    """Overwrite net scores with the step. ``inverse`` is 0 for the columns that stay at zero."""
    for age in range(min(count, _REMEMBERED)):
        at = (count - 1 - age) % _REMEMBERED
        shares[at] = dot(step, steps[at]) / dot(steps[at, : len(step)], falls[at])
        subtract_multiple(step, shares[at], falls[at])
    for i in range(len(step)):
        step[i] *= inverse[i]
    for age in range(min(count, _REMEMBERED) - 1, -1, -1):
        at = (count - 1 - age) % _REMEMBERED
        share = dot(step, falls[at]) / dot(steps[at, : len(step)], falls[at])
        subtract_multiple(step, share - shares[at], steps[at])


@jit
def climb(
    likelihood: Likelihood, X: Predictors, penalties: Penalties, search: Search, passes: int
) -> int:
    """As ``newton.maximise``."""
    theta, gradient, table = search.theta, search.gradient, search.table
    width, count = len(theta), table.shape[1]
    trial, change, shares = np.empty((4, count)), np.empty(count), np.empty(_REMEMBERED)
    work, memory = np.empty((5, width)), np.empty((2, _REMEMBERED, width))
    net, scores, back, inverse, diagonal = work[0], work[1], work[2], work[3], work[4]
    everything = np.arange(width)
    listed = np.empty(width, np.intp)
    size = -1
    known = 0
    last_change = 0.0
    if search.counts[1] < 0:
        evaluate(likelihood, table)
        column_dots(X, everything, table[SCORE], gradient)
        search.counts[1] = 0
    blur = 8.0 * EPS * rounding_in_scores(table)
    for _ in range(passes):
        if size < 0 or (
            _net_scores(penalties, search, listed[:size], blur, net) and last_change < SETTLED
        ):
            if 0 <= size < width:
                column_dots(X, everything, table[SCORE], gradient)
            if _net_scores(penalties, search, everything, blur, net):
                return SOLVED
            size = known = 0
            for j in range(width):
                if (
                    theta[j] != 0.0
                    or pull_on(penalties, j, gradient[j]) >= 0.85 * penalties.absolute[j]
                ):
                    listed[size], size = j, size + 1
                    diagonal[size - 1] = (
                        weighted_square(X, j, table[CURVATURE]) + penalties.squared[j] + 1e-300
                    )
            _net_scores(penalties, search, listed[:size], blur, net)
        columns, step = listed[:size], back[:size]
        for at, j in enumerate(columns):
            inverse[at] = (theta[j] != 0.0 or net[at] != 0.0) / diagonal[at]
        assign(step, net)
        _direction(memory[0], memory[1], known, inverse, step, shares)
        slope = bend = 0.0
        reach = np.inf
        for at, j in enumerate(columns):
            if is_bounded(penalties, j) and theta[j] == 0.0 and step[at] * net[at] <= 0.0:
                step[at] = 0.0
            elif is_bounded(penalties, j) and theta[j] * step[at] < 0.0:
                step[at] = -theta[j] if abs(step[at]) > abs(theta[j]) else step[at]
                reach = min(reach, -theta[j] / step[at])
            slope, bend = slope + net[at] * step[at], bend + penalties.squared[j] * step[at] ** 2
        if not slope > 0.0:
            known, last_change = 0, 0.0
            continue
        fill(change, 0.0)
        subtract_columns(change, step, X, columns)
        for i in range(count):
            bend += table[CURVATURE, i] * change[i] ** 2
        # A step that brings a coefficient to zero is taken whole, if it can be.
        length = 1.0 if reach == 1.0 and slope > 0.6 * bend else min(slope / bend, reach)
        for at in range(size):
            step[at] *= -length
        for i in range(count):
            change[i] *= -length
        share = search_line(likelihood, penalties, search, columns, step, change, trial)
        column_dots(X, columns, table[SCORE], scores)
        steps, falls = memory[0, known % _REMEMBERED], memory[1, known % _REMEMBERED]
        for at, j in enumerate(columns):
            theta[j] *= abs(theta[j]) > 4.0 * EPS * abs(step[at])  # a step to 0 may just miss it
            steps[at] = -share * step[at]
            fall = gradient[j] - scores[at] + penalties.squared[j] * steps[at]
            falls[at] = fall * (inverse[at] > 0.0)
            gradient[j] = scores[at]
        known, last_change = (known + 1) * (dot(steps[:size], falls) > 0.0), largest(change)
    column_dots(X, everything, table[SCORE], gradient)
    return UNFINISHED
