"""The compiled solver for a penalised likelihood that is not normal.

It is Newton's method on the active columns. A coefficient that reaches zero leaves, and a column
whose score exceeds its bound enters, as in the lasso's solver. Factoring the curvature costs many
passes over the rows, so an old factor serves until the passes that it has wasted would have paid
for a new one, and L-BFGS (Nocedal 1980) corrects it meanwhile.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesreg.linalg import EPS
from bayesreg.linalg.predictors import (
    Predictors,
    column_dots,
    cross_products,
    damped_root,
    subtract_columns,
    weighted_dots,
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
from bayesreg.runtime.compilation import inlined, jit, vectorised
from bayesreg.solvers.active_set import ActiveSet, remove_column
from bayesreg.statistics.likelihood import CURVATURE, ETA, SCORE, VALUE, Likelihood, evaluate, total

SOLVED, UNFINISHED, OUTGROWN = range(3)
MEMORY = 10
SETTLED = 1e-4  # the last change in any row's linear predictor
_MOST_HALVINGS = 60
_MULTIPLICATIONS_IN_A_PASS = 14.0  # of a matrix product, in the time that a pass takes for a cell


class Penalties(NamedTuple):
    """By column, the multiples of ``|theta|`` and ``theta**2 / 2``, and the error in a score.

    A coefficient whose entry of ``signs`` is not 0 must have that sign, or be 0.
    """

    absolute: Array
    squared: Array
    tolerance: Array
    norms: Array
    signs: Array


class Search(NamedTuple):
    """What one solution leaves for the next."""

    theta: Array
    gradient: Array
    table: Array
    frozen: Array  # the rows' curvatures in the factor
    active: ActiveSet
    steps: Array  # the latest ones, by active position
    falls: Array  # in the likelihood's gradient, over those steps
    counts: Indices  # the steps remembered, and the passes wasted or -1 if there is no factor yet


@inlined
def is_bounded(penalties: Penalties, j: int) -> bool:
    return penalties.absolute[j] > 0.0 or penalties.signs[j] != 0.0


@inlined
def pull_on(penalties: Penalties, j: int, score: float) -> float:
    """A score's size, or less than 0 if it pulls a coefficient at zero the way it may not go."""
    return abs(score) if penalties.signs[j] == 0.0 else penalties.signs[j] * score


@jit
def _refresh(X: Predictors, penalties: Penalties, search: Search) -> None:
    """Factor the curvature here, on the columns that are nonzero or have no bound."""
    active, size = search.active, 0
    assign(search.frozen, search.table[CURVATURE])
    for j in range(len(search.theta)):
        if search.theta[j] != 0.0 or not is_bounded(penalties, j):
            active.slots[size], active.signs[size] = j, np.sign(search.theta[j])
            size += 1
    active.size[0], search.counts[0], search.counts[1], columns = size, 0, 0, active.slots[:size]
    if size:
        matrix = cross_products(X, search.frozen, columns, columns)
        for at in range(size):
            matrix[at, at] += penalties.squared[columns[at]]
        root = damped_root(matrix)
        for at in range(size):
            assign(active.factor[at, :size], root[at])


@vectorised
def _admit(
    X: Predictors, penalties: Penalties, search: Search, outsiders: Indices, zeros: Array
) -> int:
    """Append the worst violators, while they would still violate after a step on the others."""
    active, gradient, admitted, refused = search.active, search.gradient, 0, 0
    while active.size[0] < len(active.slots) and refused <= admitted + 1:
        worst, most = -1, 0.0
        for j in outsiders:
            excess = (
                pull_on(penalties, j, gradient[j]) - penalties.absolute[j] - penalties.tolerance[j]
            )
            if excess > most * penalties.norms[j] * (1.0 + 1e-9):
                worst, most = j, excess / penalties.norms[j]
        if worst < 0:
            break
        size, score, gradient[worst] = active.size[0], gradient[worst], 0.0
        active.slots[size], sign, column = worst, np.sign(score), active.scratch[:size]
        weighted_dots(X, worst, search.frozen, active.slots[: size + 1], zeros, active.scratch)
        square = active.scratch[size] + penalties.squared[worst]
        solve_transposed(active.factor, column)
        pull = score - sign * penalties.absolute[worst] - dot(column, active.rotated)
        if sign * pull <= 0.0:
            refused += 1
            continue
        pivot = math.sqrt(max(square - dot(column, column), 1e-13 * square + 1e-300))
        for at in range(size):
            active.factor[at, size] = column[at]
        active.factor[size, size], active.rotated[size] = pivot, pull / pivot
        active.signs[size], active.size[0] = sign, size + 1
        admitted += 1
        if pivot * pivot < 1e-7 * square:  # it is in the others' span, so one of them must leave
            break
    return admitted


@vectorised
def _first_to_cross(penalties: Penalties, active: ActiveSet, theta: Array, step: Array) -> Any:
    """The position of the coefficient that the step takes to zero first, or -1, and how soon."""
    first, soonest = -1, 1.0
    for at in range(active.size[0]):
        j, sign = active.slots[at], active.signs[at]
        if is_bounded(penalties, j) and sign * (theta[j] + step[at]) <= 0.0:
            reach = -theta[j] / step[at] if sign * theta[j] > 0.0 else 0.0
            if reach <= soonest:
                first, soonest = at, reach
    return first, soonest


@vectorised
def _corrected_step(penalties: Penalties, search: Search, step: Array, spare: Array) -> None:
    """Overwrite the active columns' net scores with the L-BFGS step."""
    active, count, size = search.active, search.counts[0], len(step)
    shares, fall = spare[0], spare[1, :size]
    for stage in range(2):
        for age in range(min(count, MEMORY)):
            at = (count - 1 - age if stage == 0 else max(count - MEMORY, 0) + age) % MEMORY
            past = search.steps[at, :size]
            for i in range(size):
                fall[i] = search.falls[at, i] + penalties.squared[active.slots[i]] * past[i]
            curvature = dot(past, fall)
            if curvature <= 0.0:
                continue
            if stage == 0:
                shares[at] = dot(past, step) / curvature
                subtract_multiple(step, shares[at], fall)
            else:
                subtract_multiple(step, dot(fall, step) / curvature - shares[at], past)
        if stage == 0:
            solve_transposed(active.factor, step)
            solve_upper(active.factor, step, step)


@vectorised
def _step_and_drop(penalties: Penalties, active: ActiveSet, theta: Array) -> None:
    """Move ``theta`` to the minimum of the quadratic model, dropping what reaches zero."""
    while True:
        step = active.scratch[: active.size[0]]
        solve_upper(active.factor, active.rotated, step)
        first, reach = _first_to_cross(penalties, active, theta, step)
        for at in range(len(step)):
            theta[active.slots[at]] += reach * step[at]
            active.rotated[at] *= 1.0 - reach
        if first < 0:
            return
        theta[active.slots[first]] = 0.0
        remove_column(active, first)


@vectorised
def search_line(
    likelihood: Likelihood,
    penalties: Penalties,
    search: Search,
    columns: Indices,
    backward: Array,
    change: Array,
    trial: Array,
) -> float:
    """Take as much of a step as raises the objective. ``change`` is that in the rows."""
    table, share, rounding = search.table, 1.0, 0.0
    for i in range(len(change)):
        rounding += 1e-14 * (abs(table[VALUE, i]) + abs(table[SCORE, i] * table[ETA, i]))
    before = total(table[VALUE])
    for _ in range(_MOST_HALVINGS):
        assign(trial[ETA], table[ETA])
        subtract_multiple(trial[ETA], -share, change)
        gain = evaluate(likelihood, trial) - before
        for at, j in enumerate(columns):
            old = search.theta[j]
            new = old - share * backward[at]
            gain -= penalties.absolute[j] * (abs(new) - abs(old))
            gain -= 0.5 * penalties.squared[j] * (new - old) * (new + old)
        if gain >= -10.0 * rounding:
            for at, j in enumerate(columns):
                search.theta[j] -= share * backward[at]
            for row in range(len(table)):
                assign(table[row], trial[row])
            return share
        share *= 0.5
    return 0.0


@vectorised
def _gather_outsiders(
    penalties: Penalties, search: Search, nearness: float, is_active: Array, outsiders: Indices
) -> tuple[int, bool]:
    """List the inactive columns near their bounds. Returns their number, and whether any exceed."""
    count, violates = 0, False
    fill(is_active, 0.0)
    for j in search.active.slots[: search.active.size[0]]:
        is_active[j] = 1.0
    for j in range(len(is_active)):
        size = pull_on(penalties, j, search.gradient[j])
        if not is_active[j] and size >= nearness * penalties.absolute[j]:
            outsiders[count], count = j, count + 1
            violates |= size > penalties.absolute[j] + penalties.tolerance[j]
    return count, violates


@jit
def maximise(
    likelihood: Likelihood, X: Predictors, penalties: Penalties, search: Search, passes: int
) -> int:
    """Carry the search on until every optimality condition holds, or for so many passes."""
    theta, gradient, table, active = search.theta, search.gradient, search.table, search.active
    width, count = len(theta), table.shape[1]
    trial, change, zeros = np.empty((4, count)), np.empty(count), np.zeros(count)
    scores, target, step = np.empty(width), np.empty(width), np.empty(width)
    outsiders, moved = np.empty(width, np.intp), np.empty(width, np.intp)
    spare, everything = np.empty((2, max(width, MEMORY))), np.arange(width)
    if search.counts[1] < 0:
        evaluate(likelihood, table)
        column_dots(X, everything, table[SCORE], gradient)
        _refresh(X, penalties, search)
    slack = penalties.tolerance.copy()
    subtract_multiple(slack, -16.0 * EPS * rounding_in_scores(table), penalties.norms)
    bounds = Penalties(
        penalties.absolute, penalties.squared, slack, penalties.norms, penalties.signs
    )
    near, _ = _gather_outsiders(bounds, search, 0.9, target, outsiders)
    last_change, are_scores_known, has_step = 0.0, True, False
    for done in range(passes):
        size = active.size[0]
        columns, slot = active.slots[:size], search.counts[0] % MEMORY
        if not are_scores_known:
            column_dots(X, columns, table[SCORE], scores)
            for at, j in enumerate(columns):
                if has_step:
                    search.steps[slot, at] = step[at]
                    search.falls[slot, at] = gradient[j] - scores[at]
                gradient[j] = scores[at]
            search.counts[0] += has_step
        blur = 8.0 * EPS * rounding_in_scores(table)
        is_solved = last_change < SETTLED
        for at, j in enumerate(columns):
            step[at] = gradient[j] - active.signs[at] * penalties.absolute[j]
            step[at] -= penalties.squared[j] * theta[j]
            is_solved &= abs(step[at]) <= penalties.tolerance[j] + blur * penalties.norms[j]
        if is_solved and size < width:
            column_dots(X, everything, table[SCORE], gradient)
            near, violates = _gather_outsiders(bounds, search, 0.9, target, outsiders)
            is_solved = not violates
        elif not are_scores_known:
            column_dots(X, outsiders[:near], table[SCORE], scores)
            for at in range(near):
                gradient[outsiders[at]] = scores[at]
        if is_solved:
            return SOLVED
        search.counts[1] += done > 1
        price = size * (1 + size / count) / _MULTIPLICATIONS_IN_A_PASS
        assign(active.rotated[:size], step)
        solve_transposed(active.factor, active.rotated[:size])
        admitted = _admit(X, bounds, search, outsiders[:near], zeros)
        if active.size[0] == len(active.slots) < width:
            return OUTGROWN
        assign(target, theta)
        has_step = admitted == 0
        if has_step:
            _corrected_step(penalties, search, step[:size], spare)
            has_step = _first_to_cross(penalties, active, theta, step)[0] < 0
        if has_step:
            for at, j in enumerate(columns):
                target[j] += step[at]
        else:
            _step_and_drop(penalties, active, target)
        moves = 0
        for j in range(width):
            if target[j] != theta[j]:
                moved[moves], scores[moves], moves = j, theta[j] - target[j], moves + 1
        fill(change, 0.0)
        subtract_columns(change, scores, X, moved[:moves])
        share = search_line(likelihood, penalties, search, moved[:moves], scores, change, trial)
        last_change, are_scores_known = largest(change), False
        if share < 1.0 or search.counts[1] > price + 1.0:
            _refresh(X, penalties, search)
            has_step = False
        if not has_step:
            search.counts[0], kept = 0, 0
            fill(target, 0.0)
            for j in active.slots[: active.size[0]]:
                target[j] = 1.0
            for j in outsiders[:near]:  # those that entered are outsiders no longer
                if not target[j]:
                    outsiders[kept], kept = j, kept + 1
            near = kept
    column_dots(X, everything, table[SCORE], gradient)
    search.counts[0] = 0
    return UNFINISHED


@vectorised
def rounding_in_scores(table: Array) -> float:
    """The length of the rows' scores' rounding errors, over the machine's precision."""
    squares = 0.0
    for i in range(table.shape[1]):
        squares += (abs(table[SCORE, i]) + table[CURVATURE, i] * (1.0 + abs(table[ETA, i]))) ** 2
    return math.sqrt(squares)


@vectorised
def largest(values: Array) -> float:
    most = 0.0
    for i in range(len(values)):
        most = max(most, abs(values[i]))
    return most
