"""The compiled active-set method, which solves the lasso on the columns of a working set.

With ``bound = lam / 2``, the closed form on active columns A with signs s is
``inv(A'A) @ (A'y - bound * s)``. Move towards it, and drop any coefficient that reaches zero on
the way. Once there, admit the columns whose correlation with the residual exceeds the bound
(Osborne, Presnell and Turlach 2000, "On the LASSO and its dual"). The objective falls at every
move, so ties need no special case, as they do in a homotopy. A column in the span of the others
enters with a pivot of rounding size: the move then follows the null direction, and swaps one out.

There are two arithmetics. The fast one reads only the Gram matrix. The careful one keeps a QR
factorisation, and so neither squares the condition number nor cancels away a tiny residual.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesreg.linalg import EPS
from bayesreg.linalg.vectors import (
    assign,
    dot,
    solve_transposed,
    solve_upper,
    subtract_four,
    subtract_multiple,
)
from bayesreg.runtime import Array, Indices
from bayesreg.runtime.compilation import vectorised, vectorised_jit
from bayesreg.solvers.active_set import ActiveSet, orthogonalise, remove_column

# A correlation exceeds the bound if it does so by more than this share of it, plus rounding error.
SLACK = 1e-11
ROUNDING = 16 * EPS
# A vector is in the span of the active columns if less than this share of its length is outside.
IN_SPAN = 128 * EPS
# With a smaller share than this outside the span, the Gram matrix has lost half of the digits.
WEAK_PIVOT = 3e-4
# Multiplications between returns to Python, which is where Ctrl-C is noticed.
WORK_PER_CALL = 2e8
LARGEST_BATCH = 128

# Entries of ``progress``.
ROW, STAGE, MOVES = range(3)
# Where tied columns leave the solution open, it would depend on the starting point. So it is found
# again under penalties that favour early columns a little, and then under the true ones.
FIRST_SOLVE, BREAK_TIES, LAST_SOLVE = range(3)
FINISHED, PAUSED, BROKE_DOWN = range(3)


class Subproblem(NamedTuple):
    """The lasso on the working set. Arrays are indexed by slot."""

    gram: Array  # fast arithmetic only
    known: NDArray[np.bool_]  # the rows of it that are filled in; others are when first needed
    columns: Array  # a column to a row; may be empty in fast arithmetic if every row is known
    response: Array
    correlations: Array  # with the response
    norms: Array
    tie_breaks: Array  # relative additions to the penalty
    gradient: Array  # scratch: correlations with the residual
    excess: Array  # scratch: by how much each exceeds the bound, per unit of norm


@vectorised
def _restart_closed_form(
    problem: Subproblem, active: ActiveSet, bound: float, tilt: float, residual: Array
) -> None:
    """Compute ``active.rotated`` afresh and, in careful arithmetic, the closed form's residual."""
    size = active.size[0]
    rotated, components = active.rotated[:size], active.scratch[:size]
    for i in range(size):
        slot = active.slots[i]
        rotated[i] = -active.signs[i] * (bound + tilt * problem.tie_breaks[slot])
        if len(residual) == 0:
            rotated[i] += problem.correlations[slot]
    solve_transposed(active.factor, rotated)
    if len(residual) == 0:
        return
    assign(residual, problem.response)
    noise = IN_SPAN * np.sqrt(dot(residual, residual))
    remainder = orthogonalise(active.basis, residual, components)
    if remainder <= noise:
        # The fit is saturated. What the last columns explain, and what is left, may be only noise,
        # which would swamp the effect of a tiny penalty.
        for i in range(len(residual)):
            residual[i] = 0.0
        for i in range(size - 1, -1, -1):
            remainder = np.sqrt(remainder * remainder + components[i] * components[i])
            if remainder <= noise:
                components[i] = 0.0
    for i in range(size):
        subtract_multiple(residual, rotated[i], active.basis[i])
        active.pull[i] = -rotated[i]
        rotated[i] += components[i]


@vectorised
def _move(active: ActiveSet, norms: Array, negligible: float) -> int:
    """Move towards the closed form. Return the position that reached zero first, or -1."""
    size = active.size[0]
    values, target = active.values, active.scratch[:size]
    solve_upper(active.factor, active.rotated, target)
    step, blocking = 1.0, -1
    for i in range(size):
        start, end = active.signs[i] * values[i], active.signs[i] * target[i]
        if end * norms[active.slots[i]] <= negligible:
            reach = start / (start - min(end, 0.0)) if start > 0.0 else 0.0
            if reach <= step:
                step, blocking = reach, i
    for i in range(size):
        values[i] = target[i] if blocking < 0 else values[i] + step * (target[i] - values[i])
    return blocking


@vectorised
def _correlate(columns: Array, vector: Array, products: Array) -> None:
    for slot in range(len(products)):
        products[slot] = dot(vector, columns[slot])


@vectorised
def _update_gradient(problem: Subproblem, active: ActiveSet, residual: Array) -> None:
    """Correlate every column with the residual."""
    gradient, gram, slots = problem.gradient, problem.gram, active.slots
    if len(residual) > 0:
        _correlate(problem.columns, residual, gradient)
        return
    assign(gradient, problem.correlations)
    size = active.size[0]
    for i in range(0, size - 3, 4):
        rows = gram[slots[i]], gram[slots[i + 1]], gram[slots[i + 2]], gram[slots[i + 3]]
        subtract_four(gradient, active.values[i:], rows)
    for i in range(size - size % 4, size):
        subtract_multiple(gradient, active.values[i], gram[slots[i]])


@vectorised
def _admit(
    problem: Subproblem, active: ActiveSet, slot: int, bound: float, residual: Array, first: bool
) -> bool:
    """Append a column at zero, if it still exceeds its bound after the others admitted with it."""
    size = active.size[0]
    column, norm, gram = active.scratch[:size], problem.norms[slot], problem.gram
    sign = 1.0 if problem.gradient[slot] > 0.0 else -1.0
    if len(residual) == 0:
        for i in range(size):
            other = active.slots[i]
            column[i] = gram[slot, other] if problem.known[slot] else gram[other, slot]
        solve_transposed(active.factor, column)
        pivot = np.sqrt(max(norm * norm - dot(column, column), 0.0))
        if pivot < WEAK_PIVOT * norm and not first:
            return False
        correlation = problem.correlations[slot] - dot(column, active.rotated)
    else:
        direction = active.basis[size]
        assign(direction, problem.columns[slot])
        pivot = orthogonalise(active.basis, direction, column)
        correlation = problem.gradient[slot]
        if pivot <= IN_SPAN * norm:
            # Its part outside the span is noise, and must not pass for a way to fit better.
            correlation = dot(column, active.pull)
            pivot = 0.0
        for i in range(len(direction)):
            direction[i] = direction[i] / pivot if pivot > 0.0 else 0.0
    if sign * correlation <= bound * (1.0 + SLACK):
        return False
    if len(residual) == 0 and not problem.known[slot]:
        _correlate(problem.columns, problem.columns[slot], gram[slot])
        problem.known[slot] = True
    pivot = max(pivot, EPS * norm)
    for i in range(size):
        active.factor[i, size] = column[i]
    active.factor[size, size] = pivot
    active.rotated[size] = (correlation - sign * bound) / pivot
    active.slots[size], active.signs[size], active.values[size] = slot, sign, 0.0
    active.size[0] = size + 1
    return True


@vectorised
def _has_weak_pivot(active: ActiveSet, norms: Array, start: int | np.intp) -> bool:
    """Say whether a column from position ``start`` on is nearly in the span of the earlier ones."""
    for i in range(start, active.size[0]):
        if active.factor[i, i] < WEAK_PIVOT * norms[active.slots[i]]:
            return True
    return False


@vectorised
def _measure_excess(
    problem: Subproblem, active: ActiveSet, bound: float, tilt: float, noise: float
) -> bool:
    """Fill ``problem.excess``, and say whether an inactive column is at the bound or beyond."""
    excess = problem.excess
    for slot in range(len(excess)):
        limit = bound * (1.0 + SLACK) + tilt * problem.tie_breaks[slot]
        excess[slot] = (abs(problem.gradient[slot]) - limit) / problem.norms[slot] - noise
    for i in range(active.size[0]):
        excess[active.slots[i]] = -np.inf
    n_tied = 0
    for slot in range(len(excess)):
        n_tied += (excess[slot] + 2.0 * noise) * problem.norms[slot] > -2.0 * SLACK * bound
    return n_tied > 0


@vectorised
def _admit_violators(
    problem: Subproblem,
    active: ActiveSet,
    bound: float,
    tilt: float,
    residual: Array,
    violators: Indices,
) -> int:
    """Admit columns that exceed the bound, the worst first. Return how many entered."""
    excess = problem.excess
    n_violators = 0
    for slot in range(len(excess)):
        if excess[slot] > 0.0:
            violators[n_violators] = slot
            n_violators += 1
    admitted = refused = 0
    while n_violators > 0 and active.size[0] < len(active.slots):
        worst = 0
        for i in range(n_violators):
            if excess[violators[i]] > excess[violators[worst]]:
                worst = i
        slot = violators[worst]
        n_violators -= 1
        violators[worst] = violators[n_violators]
        own_bound = bound + tilt * problem.tie_breaks[slot]
        if _admit(problem, active, slot, own_bound, residual, admitted == 0):
            admitted += 1
            if len(residual) > 0 or _has_weak_pivot(active, problem.norms, active.size[0] - 1):
                break
        else:
            refused += 1
        # Many refusals mean that the ranking is stale.
        if admitted == LARGEST_BATCH or 0 < admitted < refused - 2:
            break
    return admitted


@vectorised_jit
def descend(
    problem: Subproblem,
    active: ActiveSet,
    bounds: Array,
    coefs: Array,
    residuals: Array,
    violators: Indices,
    progress: Indices,
) -> int:
    """Solve at each bound in turn, into the rows of ``coefs`` (zeros on entry) and ``residuals``.

    Residuals of length 0 select the fast arithmetic. After ``PAUSED``, the same call resumes.
    """
    norms, careful = problem.norms, residuals.shape[1] > 0
    response_norm = np.sqrt(dot(problem.response, problem.response))
    negligible = (ROUNDING if careful else 0.25 * ROUNDING) * response_norm
    move_limit = 1000 + 50 * len(norms)
    work, stale = 0.0, True
    while progress[ROW] < len(bounds):
        if work > WORK_PER_CALL:
            return PAUSED
        progress[MOVES] += 1
        if progress[MOVES] > move_limit:
            return BROKE_DOWN
        row, size = progress[ROW], active.size[0]
        bound, residual = bounds[row], residuals[row]
        tilt = bound if progress[STAGE] == BREAK_TIES else 0.0
        work += (size + 10) * (size + len(norms) + 10 * len(residual)) + len(norms) * len(residual)
        if stale or careful:
            _restart_closed_form(problem, active, bound, tilt, residual)
        # Careful arithmetic admits columns whose coefficients are lost in rounding. They must stay,
        # though reported as zero, or they would enter and leave for ever.
        blocking = _move(active, norms, -negligible if careful else negligible)
        if blocking >= 0:
            # Rotating the huge entry of a weak pivot would wipe out the others' digits.
            stale = _has_weak_pivot(active, norms, size - 1)
            remove_column(active, blocking)
            continue
        if careful:
            scale = np.sqrt(dot(residual, residual))
        elif _has_weak_pivot(active, norms, np.intp(0)):
            return BROKE_DOWN
        else:
            scale = response_norm
            for i in range(size):
                scale += abs(active.values[i]) * norms[active.slots[i]]
        _update_gradient(problem, active, residual)
        tied = _measure_excess(problem, active, bound, tilt, ROUNDING * scale)
        admitted = _admit_violators(problem, active, bound, tilt, residual, violators)
        work += admitted * size * size
        stale = admitted == 0
        if admitted > 0:
            continue
        if progress[STAGE] == BREAK_TIES or (progress[STAGE] == FIRST_SOLVE and tied):
            progress[STAGE] += 1
            continue
        for i in range(size):
            slot, value = active.slots[i], active.values[i]
            if abs(value) * norms[slot] > negligible:
                coefs[row, slot] = value
        progress[ROW], progress[STAGE], progress[MOVES] = row + 1, FIRST_SOLVE, 0
    return FINISHED
