"""Weighted rows, and linear terms beside theta: an intercept, group effects.

Those ``effects`` have normal or flat priors. They often correlate with theta, so the kernels get a
problem from which they are integrated out. Their columns come first in the matrix.
"""

import numpy as np
from numpy.random import Generator
from scipy.linalg import blas, lapack

from bayesreg.linalg import Problem, Projection, covariance_root
from bayesreg.runtime import Array

_SAME_WEIGHTS = 1e-13  # weights computed at different noise levels differ by rounding


class Compressor:
    """Reduces a matrix to a triangle, and again only when the rows' weights change."""

    def __init__(self, matrix: Array) -> None:
        self._matrix = np.asfortranarray(matrix)
        self._relative_noise = self._response = np.full(len(matrix), np.nan)

    def __call__(self, response: Array, relative_noise: Array, column_factors: Array) -> Problem:
        """Rows with noise ``sigma * relative_noise``, of the matrix with its columns rescaled."""
        if not np.abs(relative_noise / self._relative_noise - 1.0).max() < _SAME_WEIGHTS:
            self._relative_noise, self._response = relative_noise, np.full(response.size, np.nan)
            self._projection = Projection(self._matrix / relative_noise[:, None])
        if not np.array_equal(response, self._response):
            self._response = response.copy()
            self._parts = self._projection.split((response / self._relative_noise)[:, None])
        triangle = self._projection.triangle
        inside, outside = (part[:, 0] for part in self._parts)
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
        # Each effect's prior is one more row of data, after which it is flat.
        self._projection = Projection(np.vstack([whole.matrix[:rows, :count], np.diag(sigma / sd)]))
        matrix, response = whole.matrix[:, count:].copy(order="F"), whole.response.copy()
        others = np.zeros((rows + count, matrix.shape[1] + 1), order="F")
        others[:rows, :-1], others[:rows, -1] = matrix[:rows], response[:rows]
        others[rows:, -1] = mean * sigma / sd
        self._coupling, others = self._projection.split(others)
        matrix[:rows], response[:rows] = others[:, :-1], others[:, -1]
        self.problem = whole._replace(matrix=matrix, response=response)

    def draw(self, theta: Array, rng: Generator) -> Array:
        """The effects given theta."""
        if not self._coupling.size:
            return np.empty(0)
        target = self._coupling[:, -1] - self._coupling[:, :-1] @ theta
        target += self._sigma * rng.standard_normal(target.size)
        return self._projection.coefficients(target)


class EffectsEvidence:
    """The likelihood of the ``count`` effects' prior, with them and theta both integrated out.

    ``variances`` are those of theta's prior, over sigma squared.
    """

    def __init__(self, whole: Problem, count: int, variances: Array, sigma: float) -> None:
        root = covariance_root(whole.matrix[:, count:], variances)
        sides = np.column_stack([whole.matrix[:, :count], whole.response])
        self._rows = np.linalg.qr(blas.dtrsm(1.0, root, sides, trans_a=1), mode="r")
        self._sigma = sigma

    def log_over_peak(self, mean: Array, sd: Array) -> float:
        """Over the prior's density at its mean, and up to a constant."""
        weights = self._sigma / sd
        prior = np.column_stack([np.diag(weights), weights * mean])
        pivots = lapack.dgeqrf(np.vstack([self._rows, prior]))[0].diagonal()
        return float(-np.log(np.abs(pivots[:-1])).sum() - 0.5 * (pivots[-1] / self._sigma) ** 2)
