"""A joint move of many coefficients, given the scales: Hamiltonian Monte Carlo (Neal 2011).

The mass matrix is the precision of the normal approximation. A step kicks by ``tan(h / 2)`` and
drifts by ``sin(h)``, which is exact where that approximation is (Shahbaba, Lan, Johnson and Neal,
arXiv:1106.5941). So with many rows one or two steps give an independent draw.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesreg.linalg.predictors import (
    Predictors,
    column_dots,
    cross_products,
    damped_root,
    subtract_columns,
)
from bayesreg.linalg.vectors import (
    assign,
    dot,
    fill,
    solve_transposed,
    solve_upper,
    subtract_multiple,
)
from bayesreg.runtime import Array, Indices
from bayesreg.runtime.compilation import jit, vectorised
from bayesreg.sampling.family.plan import Chain, Curvature, keep_trial
from bayesreg.statistics.likelihood import ETA, SCORE, VALUE, Likelihood, evaluate, total

_CAREFUL_SHARE = 0.1  # of the moves, whose smaller steps can leave a place that is unusually stiff


class _Root(NamedTuple):
    """Of the mass matrix, orthogonal columns first: ``[[diagonal, cross'], [0, upper]]``."""

    diagonal: Array
    cross: Array
    upper: Array


@jit
def _root(
    X: Predictors,
    curvature: Curvature,
    gain: float,
    precision: Array,
    joined: Indices,
    columns: Indices,
) -> _Root:
    size = len(joined)
    first = len(columns) - size
    diagonal, cross, matrix = np.empty(first), np.empty((size, first)), np.empty((size, size))
    for at in range(first):
        diagonal[at] = math.sqrt(gain * curvature.diagonal[columns[at]] + precision[columns[at]])
    if not curvature.gram.size:
        matrix = cross_products(X, curvature.weights, columns[first:], columns[first:])
        cross = cross_products(X, curvature.weights, columns[first:], columns[:first])
    for row in range(size):
        own = curvature.gram[joined[row]] if curvature.gram.size else precision
        for at in range(first):
            product = own[columns[at]] if curvature.gram.size else cross[row, at]
            cross[row, at] = gain * product / diagonal[at]
        for at in range(size):
            product = own[columns[first + at]] if curvature.gram.size else matrix[row, at]
            matrix[row, at] = gain * product
        matrix[row, row] += precision[columns[first + row]]
    if cross.size:
        explained = np.dot(cross, cross.T)
        for row in range(size):
            subtract_multiple(matrix[row], 1.0, explained[row])
    return _Root(diagonal, cross, damped_root(matrix) if size else matrix)


@vectorised
def _whitened_force(
    X: Predictors,
    root: _Root,
    columns: Indices,
    precision: Array,
    theta: Array,
    scores: Array,
    force: Array,
) -> None:
    first = len(root.diagonal)
    column_dots(X, columns, scores, force)
    for at in range(len(columns)):
        force[at] -= precision[columns[at]] * theta[at]
    for at in range(first):
        force[at] /= root.diagonal[at]
    for row in range(len(root.cross)):
        force[first + row] -= dot(root.cross[row], force)
    solve_transposed(root.upper, force[first:])


@vectorised
def _unwhiten(root: _Root, values: Array) -> None:
    first = len(root.diagonal)
    solve_upper(root.upper, values[first:], values[first:])
    for row in range(len(root.cross)):
        subtract_multiple(values[:first], values[first + row], root.cross[row])
    for at in range(first):
        values[at] /= root.diagonal[at]


@vectorised
def _energy(columns: Indices, precision: Array, theta: Array, momentum: Array) -> float:
    energy = dot(momentum, momentum)
    for at in range(len(columns)):
        energy += precision[columns[at]] * theta[at] ** 2
    return 0.5 * energy


@jit
def _joined(curvature: Curvature, gain: float, precision: Array, rng: Generator) -> Indices:
    """The places among the others of those that move. This reads no coefficient, so it is valid."""
    places, count = np.empty(len(curvature.others), np.intp), 0
    for at, j in enumerate(curvature.others):
        if gain * curvature.diagonal[j] >= curvature.least_information * precision[j]:
            places[count], count = at, count + 1
    kept = 0
    for at in range(count):  # a random few, if there are too many
        is_flat = precision[curvature.others[places[at]]] == 0.0
        if is_flat or rng.random() * (count - at) < curvature.most_joined - kept:
            places[kept], kept = places[at], kept + 1
    return places[:kept]


@jit
def move_jointly(
    likelihood: Likelihood,
    X: Predictors,
    curvature: Curvature,
    block: int,
    precision: Array,
    steps: int,
    chain: Chain,
    rng: Generator,
) -> float:
    """Move an orthogonal block with the other columns. Returns the chance of acceptance."""
    gain, trial = likelihood.noise[0] ** -2, chain.trial
    (start, stop), joined = curvature.blocks[block], _joined(curvature, gain, precision, rng)
    first = stop - start
    columns = np.empty(first + len(joined), np.intp)
    theta, momentum, force, back = np.empty((4, len(columns)))
    for at in range(len(columns)):
        columns[at] = start + at if at < first else curvature.others[joined[at - first]]
        theta[at], momentum[at] = chain.theta[columns[at]], rng.standard_normal()
    root = _root(X, curvature, gain, precision, joined, columns)
    steps *= 3 if rng.random() < _CAREFUL_SHARE else 1
    angle = (1.4 + 0.4 * rng.random()) / steps
    log_ratio = _energy(columns, precision, theta, momentum) - total(chain.table[VALUE])
    assign(trial[ETA], chain.table[ETA])
    fit = 0.0
    for step in range(steps + 1):
        scores = trial[SCORE] if step else chain.table[SCORE]
        _whitened_force(X, root, columns, precision, theta, scores, force)
        kicks = 2.0 if 0 < step < steps else 1.0
        subtract_multiple(momentum, -kicks * math.tan(0.5 * angle), force)
        if step < steps:
            fill(back, 0.0)
            subtract_multiple(back, math.sin(angle), momentum)
            _unwhiten(root, back)
            subtract_multiple(theta, 1.0, back)
            subtract_columns(trial[ETA], back, X, columns)
            fit = evaluate(likelihood, trial)
    log_ratio += fit - _energy(columns, precision, theta, momentum)
    if log_ratio > -rng.standard_exponential():
        keep_trial(chain)
        for at in range(len(columns)):
            chain.theta[columns[at]] = theta[at]
    return math.exp(min(log_ratio, 0.0)) if log_ratio > -np.inf else 0.0
