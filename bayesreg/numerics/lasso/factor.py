"""The active columns and their triangular factor, updated as columns enter and leave.

The updates are those of Golub and Van Loan, Matrix Computations, section 6.5.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from bayesreg.numerics.problem import Array

type Indices = NDArray[np.intp]

# Reordering sums lets them vectorise. Nothing here allocates, so reference counts are switched off:
# they would cost more than the short loops do, and much of the compilation.
KERNEL_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "_nrt": False}
subroutine = register_jitable(**KERNEL_OPTIONS)


class ActiveSet(NamedTuple):
    """The columns with nonzero coefficients. The first ``size[0]`` entries of each array count."""

    size: Indices
    slots: Indices  # positions in the working set
    signs: Array
    values: Array  # the coefficients
    factor: Array  # upper triangular R, where R'R is the Gram matrix of the active columns
    basis: Array  # rows of Q' where the active columns are QR; of length 0 if Q is not kept
    rotated: Array  # R times the closed form
    scratch: Array


def allocate_active_set(capacity: int, basis_length: int) -> ActiveSet:
    """Return an empty set with room for ``capacity`` columns."""
    # Rows whose length is a power of two would evict each other from the cache.
    capacity |= 1
    signs, values, rotated, scratch = np.zeros((4, capacity))
    return ActiveSet(
        size=np.zeros(1, np.intp),
        slots=np.zeros(capacity, np.intp),
        signs=signs,
        values=values,
        factor=np.empty((capacity, capacity)),
        basis=np.empty((capacity, basis_length)),
        rotated=rotated,
        scratch=scratch,
    )


def with_capacity(active: ActiveSet, capacity: int) -> ActiveSet:
    """Return the same set with room for at least ``capacity`` columns."""
    if capacity <= len(active.slots):
        return active
    size = active.size[0]
    larger = allocate_active_set(capacity, active.basis.shape[1])
    larger.size[0] = size
    larger.factor[:size, :size] = active.factor[:size, :size]
    for name in ("slots", "signs", "values", "basis", "rotated"):
        getattr(larger, name)[:size] = getattr(active, name)[:size]
    return larger


@subroutine
def dot(left: Array, right: Array) -> float:
    """Return the inner product over the length of ``left``."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@subroutine
def subtract_multiple(target: Array, multiple: float, source: Array) -> None:
    """Subtract ``multiple * source`` from ``target``."""
    for i in range(len(target)):
        target[i] -= multiple * source[i]


@subroutine
def subtract_four(target: Array, multiples: Array, rows: tuple[Array, Array, Array, Array]) -> None:
    """Subtract multiples of four rows, with a quarter of the stores of four separate passes."""
    a, b, c, d = multiples[0], multiples[1], multiples[2], multiples[3]
    first, second, third, fourth = rows
    for i in range(len(target)):
        target[i] -= a * first[i] + b * second[i] + c * third[i] + d * fourth[i]


@subroutine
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


@subroutine
def solve_upper(factor: Array, right_side: Array, solution: Array) -> None:
    """Write ``inv(R) @ right_side`` to ``solution``."""
    for i in range(len(solution) - 1, -1, -1):
        known = dot(solution[i + 1 :], factor[i, i + 1 :])
        solution[i] = (right_side[i] - known) / factor[i, i]


@subroutine
def orthogonalise(basis: Array, vector: Array, components: Array) -> float:
    """Split ``vector`` into ``components`` along the basis and a remainder, left in its place.

    Returns the remainder's length. Gram-Schmidt runs twice, which is enough for full precision.
    """
    for i in range(len(components)):
        components[i] = 0.0
    for _ in range(2):
        for i in range(len(components)):
            component = dot(vector, basis[i])
            components[i] += component
            subtract_multiple(vector, component, basis[i])
    return np.sqrt(dot(vector, vector))


@subroutine
def rotate(upper: Array, lower: Array, cosine: float, sine: float) -> None:
    """Apply a Givens rotation to two rows."""
    for i in range(len(upper)):
        above, below = upper[i], lower[i]
        upper[i] = cosine * above + sine * below
        lower[i] = cosine * below - sine * above


@subroutine
def shift_left(row: Array) -> None:
    """Overwrite the first entry by moving the others up."""
    for i in range(len(row) - 1):
        row[i] = row[i + 1]


@subroutine
def remove_column(active: ActiveSet, position: int) -> None:
    """Delete an active column, and rotate the factor back to a triangle."""
    factor, rotated = active.factor, active.rotated
    size = active.size[0] - 1
    for i in range(size + 1):
        shift_left(factor[i, max(position, i - 1) : size + 1])
    for i in range(position, size):
        active.slots[i] = active.slots[i + 1]
        active.signs[i] = active.signs[i + 1]
        active.values[i] = active.values[i + 1]
        length = np.sqrt(factor[i, i] * factor[i, i] + factor[i + 1, i] * factor[i + 1, i])
        cosine, sine = factor[i, i] / length, factor[i + 1, i] / length
        rotate(factor[i, i:size], factor[i + 1, i:size], cosine, sine)
        rotate(active.basis[i], active.basis[i + 1], cosine, sine)
        rotate(rotated[i : i + 1], rotated[i + 1 :], cosine, sine)
    active.size[0] = size
