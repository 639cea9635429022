"""Weighted rows, and linear terms beside theta: an intercept, group effects.

Those ``effects`` have normal or flat priors. They often correlate with theta, so the kernels get a
problem from which they are integrated out. Their columns come first in the matrix.
"""

import numpy as np
from numpy.random import Generator
from scipy.linalg import lapack, solve_triangular

from bayesreg.numerics.problem import Array, Problem

_PANEL = 32  # columns that LAPACK reflects at a time
_SAME_WEIGHTS = 1e-13  # weights computed at different noise levels differ by rounding


class Rotation:
    """The reflections that make a matrix upper triangular."""

    def __init__(self, matrix: Array) -> None:
        size = min(matrix.shape)
        packed, self._panels, _ = lapack.dgeqrt(min(_PANEL, size), matrix)
        self._reflectors = packed[:, :size]
        self.triangle = np.asfortranarray(np.triu(packed[:size]))

    def __call__(self, columns: Array) -> Array:
        return lapack.dgemqrt(self._reflectors, self._panels, columns, trans="T")[0]


class Compressor:
    """Reduces a matrix to a triangle, and again only when the rows' weights change."""

    def __init__(self, matrix: Array) -> None:
        self._matrix = np.asfortranarray(matrix)
        self._relative_noise = self._response = np.full(len(matrix), np.nan)

    def __call__(self, response: Array, relative_noise: Array, column_factors: Array) -> Problem:
        """Rows with noise ``sigma * relative_noise``, of the matrix with its columns rescaled."""
        if not np.abs(relative_noise / self._relative_noise - 1.0).max() < _SAME_WEIGHTS:
            self._relative_noise, self._response = relative_noise, np.full(response.size, np.nan)
            self._rotation = Rotation(self._matrix / relative_noise[:, None])
        if not np.array_equal(response, self._response):
            self._response = response.copy()
            self._rotated = self._rotation((response / self._relative_noise)[:, None])[:, 0]
        triangle = self._rotation.triangle
        inside, outside = self._rotated[: len(triangle)], self._rotated[len(triangle) :]
        return Problem(triangle * column_factors, inside, float(outside @ outside), response.size)


def given_effects(whole: Problem, effects: Array) -> Problem:
    """Theta's problem, with the effects held."""
    response = whole.response - whole.matrix[:, : effects.size] @ effects
    return whole._replace(matrix=whole.matrix[:, effects.size :], response=response)


class IntegratedEffects:
    """Theta's ``problem`` with the effects integrated out. It holds at this ``sigma`` only.

    ``whole`` is triangular, so only its first ``dense_rows`` rows change. An infinite prior ``sd``
    is a flat prior.
    """

    def __init__(self, whole: Problem, mean: Array, sd: Array, sigma: float) -> None:
        count, self._sigma = mean.size, sigma
        self.dense_rows = rows = min(count, whole.response.size)
        self.problem = whole
        self._coupling = np.empty((0, 0))
        if not count:
            return
        # Each effect's prior is one more row of data.
        self._rotation = Rotation(np.vstack([whole.matrix[:rows, :count], np.diag(sigma / sd)]))
        matrix, response = whole.matrix[:, count:].copy(order="F"), whole.response.copy()
        others = np.zeros((rows + count, matrix.shape[1] + 1), order="F")
        others[:rows, :-1], others[:rows, -1] = matrix[:rows], response[:rows]
        others[rows:, -1] = mean * sigma / sd
        others = self._rotation(others)
        self._coupling = others[:count]
        matrix[:rows], response[:rows] = others[count:, :-1], others[count:, -1]
        self.problem = whole._replace(matrix=matrix, response=response)

    def draw(self, theta: Array, rng: Generator) -> Array:
        """The effects given theta."""
        if not self._coupling.size:
            return np.empty(0)
        target = self._coupling[:, -1] - self._coupling[:, :-1] @ theta
        target += self._sigma * rng.standard_normal(target.size)
        return solve_triangular(self._rotation.triangle, target, check_finite=False)
