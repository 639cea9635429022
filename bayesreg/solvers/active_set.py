"""The active columns and their triangular factor, updated as columns enter and leave.

The updates are those of Golub and Van Loan, Matrix Computations, section 6.5.
"""

from typing import NamedTuple

import numpy as np

from bayesreg.linalg.vectors import dot, rotate, shift_left, subtract_multiple
from bayesreg.runtime import Array, Indices
from bayesreg.runtime.compilation import vectorised


class ActiveSet(NamedTuple):
    """The columns with nonzero coefficients. The first ``size[0]`` entries of each array count."""

    size: Indices
    slots: Indices  # positions in the working set
    signs: Array
    values: Array  # the coefficients
    factor: Array  # upper triangular R, where R'R is the Gram matrix of the active columns
    basis: Array  # rows of Q' where the active columns are QR; of length 0 if Q is not kept
    rotated: Array  # R times the closed form
    pull: Array  # if Q is kept: Q' times the residual, which is the penalty's doing
    scratch: Array


def allocate_active_set(capacity: int, basis_length: int) -> ActiveSet:
    """Return an empty set with room for ``capacity`` columns."""
    # Rows whose length is a power of two would evict each other from the cache.
    capacity |= 1
    signs, values, rotated, pull, scratch = np.zeros((5, capacity))
    return ActiveSet(
        size=np.zeros(1, np.intp),
        slots=np.zeros(capacity, np.intp),
        signs=signs,
        values=values,
        factor=np.empty((capacity, capacity)),
        basis=np.empty((capacity, basis_length)),
        rotated=rotated,
        pull=pull,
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


@vectorised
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


@vectorised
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
