"""Splitting a least-squares problem into the part along some columns and the part outside them."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from bayesreg.runtime import Array

_PANEL = 32  # columns that LAPACK reflects at a time


class Projection:
    """The reflections that make ``columns`` upper triangular.

    Coefficients with flat priors are integrated out of a regression by keeping the outside part.
    """

    def __init__(self, columns: Array) -> None:
        size = min(columns.shape)
        packed, self._panels, _ = lapack.dgeqrt(min(_PANEL, size), columns)
        self._reflectors = packed[:, :size]
        self.triangle = np.asfortranarray(np.triu(packed[:size]))

    def split(self, others: Array) -> tuple[Array, Array]:
        """The coordinates of other columns along the rows of ``triangle``, and outside them."""
        rotated = self._reflect(others, "T")
        return rotated[: len(self.triangle)], rotated[len(self.triangle) :]

    def coefficients(self, along: Array) -> Array:
        """The multiples of the columns that have these coordinates."""
        return solve_triangular(self.triangle, along, check_finite=False)

    def lift(self, outside: Array) -> Array:
        """The vectors that have these coordinates outside the columns, and none along them."""
        return self._reflect(np.pad(outside, [(len(self.triangle), 0), (0, 0)]), "N")

    def _reflect(self, columns: Array, transpose: str) -> Array:
        if not columns.size:
            return columns
        return lapack.dgemqrt(self._reflectors, self._panels, columns, trans=transpose)[0]
