"""The innermost loops of the lasso solver and the samplers.

Plain loops compile many times faster than array expressions, and beat BLAS on short vectors.
"""

from typing import Any

from bayesreg.runtime import Array
from bayesreg.runtime.compilation import vectorised


@vectorised
def dot(left: Array, right: Array) -> float:
    """Return the inner product over the length of ``left``."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@vectorised
def dot_four(
    left: Array, rows: tuple[Array, Array, Array, Array]
) -> tuple[float, float, float, float]:
    first, second, third, fourth = rows
    a = b = c = d = 0.0
    for i in range(len(left)):
        a, b = a + first[i] * left[i], b + second[i] * left[i]
        c, d = c + third[i] * left[i], d + fourth[i] * left[i]
    return a, b, c, d


@vectorised
def subtract_multiple(target: Array, multiple: float, source: Array) -> None:
    """Subtract ``multiple * source`` from ``target``."""
    for i in range(len(target)):
        target[i] -= multiple * source[i]


@vectorised
def subtract_four(target: Array, multiples: Any, rows: tuple[Array, Array, Array, Array]) -> None:
    """Subtract multiples of four rows, with a quarter of the stores of four separate passes."""
    a, b, c, d = multiples[0], multiples[1], multiples[2], multiples[3]
    first, second, third, fourth = rows
    for i in range(len(target)):
        target[i] -= a * first[i] + b * second[i] + c * third[i] + d * fourth[i]


@vectorised
def rotate(upper: Array, lower: Array, cosine: float, sine: float) -> None:
    """Apply a Givens rotation to two rows."""
    for i in range(len(upper)):
        above, below = upper[i], lower[i]
        upper[i] = cosine * above + sine * below
        lower[i] = cosine * below - sine * above


@vectorised
def shift_left(row: Array) -> None:
    """Overwrite the first entry by moving the others up."""
    for i in range(len(row) - 1):
        row[i] = row[i + 1]


@vectorised
def assign(target: Array, source: Array) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@vectorised
def fill(target: Array, value: float) -> None:
    for i in range(len(target)):
        target[i] = value


@vectorised
def solve_transposed(factor: Array, vector: Array) -> None:
    """Overwrite ``vector`` with ``inv(R') @ vector``."""
    size = len(vector)
    for start in range(0, size, 4):
        stop = min(start + 4, size)
        for i in range(start, stop):
            for earlier in range(start, i):
                vector[i] -= factor[earlier, i] * vector[earlier]
            vector[i] /= factor[i, i]
        if stop < size:
            rows = (
                factor[start, stop:],
                factor[start + 1, stop:],
                factor[start + 2, stop:],
                factor[start + 3, stop:],
            )
            subtract_four(vector[stop:], vector[start:], rows)


@vectorised
def solve_upper(factor: Array, right_side: Array, solution: Array) -> None:
    """Write ``inv(R) @ right_side`` to ``solution``."""
    for i in range(len(solution) - 1, -1, -1):
        known = dot(solution[i + 1 :], factor[i, i + 1 :])
        solution[i] = (right_side[i] - known) / factor[i, i]
