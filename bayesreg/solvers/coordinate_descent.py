"""Coordinate descent on the quadratic model, for a lasso with thousands of active sparse columns.

It settles which columns are active far sooner than ``limited_memory`` does, which then finishes.
"""

import math

import numpy as np

from bayesreg.linalg.predictors import (
    Predictors,
    add_column,
    column_dot,
    column_dots,
    subtract_columns,
    weighted_square,
)
from bayesreg.runtime import Array
from bayesreg.runtime.compilation import jit, vectorised
from bayesreg.solvers.newton import Penalties, Search, pull_on, search_line
from bayesreg.statistics.likelihood import CURVATURE, SCORE, Likelihood, evaluate, total

_MOST_SWEEPS = 60


@vectorised
def _subtract_weighted(
    target: Array, multiple: float, X: Predictors, j: int, weights: Array
) -> None:
    if X.slots[j] >= 0:
        column = X.dense[X.slots[j]]
        for i in range(len(column)):
            target[i] -= multiple * weights[i] * column[i]
    for at in range(np.uintp(X.starts[j]), np.uintp(X.starts[j + 1])):
        target[X.rows[at]] -= multiple * weights[X.rows[at]] * X.values[at]


@jit
def descend_coordinates(
    likelihood: Likelihood,
    X: Predictors,
    penalties: Penalties,
    search: Search,
    intercept: int,
    is_quadratic: bool,
) -> None:
    """One Newton step. The columns are centred implicitly if there is an ``intercept`` column."""
    theta, table, weights = search.theta, search.table, search.table[CURVATURE]
    if search.counts[1] < 0:
        evaluate(likelihood, table)
        column_dots(X, np.arange(len(theta)), table[SCORE], search.gradient)
    columns, size = np.empty(len(theta), np.intp), 0
    for j in range(len(theta)):
        is_near = (
            theta[j] != 0.0
            or pull_on(penalties, j, search.gradient[j]) >= 0.8 * penalties.absolute[j]
        )
        if is_near and j != intercept:
            columns[size], size = j, size + 1
    means, squares, back = np.zeros(size), np.empty(size), np.zeros(size + 1)
    scores, whole = table[SCORE].copy(), total(weights)
    for at, j in enumerate(columns[:size]):
        means[at] = column_dot(X, j, weights) / whole if intercept >= 0 else 0.0
        squares[at] = weighted_square(X, j, weights) - whole * means[at] ** 2
    left, first, is_even = total(scores), 0.0, weights.min() == weights.max()
    for _ in range(_MOST_SWEEPS):
        worst = 0.0
        for at, j in enumerate(columns[:size]):
            old = theta[j] - back[at]
            pull = column_dot(X, j, scores) - means[at] * left + squares[at] * old
            new = math.copysign(max(pull_on(penalties, j, pull) - penalties.absolute[j], 0.0), pull)
            new /= squares[at] + penalties.squared[j] + 1e-300
            if new != old:
                if is_even:
                    add_column(scores, (old - new) * weights[0], X, j)
                else:
                    _subtract_weighted(scores, new - old, X, j, weights)
                back[at], left = theta[j] - new, left - (new - old) * means[at] * whole
                worst = max(worst, abs(new - old) * squares[at] / (penalties.tolerance[j] + 1e-300))
        first = max(first, worst)
        if worst < max(0.5, 0.0 if is_quadratic else 1e-3 * first):
            break
    if intercept >= 0:
        columns[size], back[size] = intercept, -left / whole / X.dense[X.slots[intercept], 0]
        size += 1
    change, trial = np.zeros(len(scores)), np.empty(table.shape)
    subtract_columns(change, back, X, columns[:size])
    search_line(likelihood, penalties, search, columns[:size], back, change, trial)
    search.counts[1] = -1
