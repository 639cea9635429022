"""An exact update of both global scales and theta given the local variances, in row space.

The ratio is drawn with theta and sigma integrated out (Chin, Ding and Nishimura 2026), then sigma,
then theta (Bhattacharya, Chakraborty and Mallick 2016).
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.linalg import blas, lapack, svd

from bayesreg.linalg import Problem
from bayesreg.runtime import Array
from bayesreg.runtime.compilation import standalone
from bayesreg.sampling.hyperprior import Hyperprior, Moves
from bayesreg.sampling.state import State

# Below this share of its largest entry, an eigenvalue of a Gram matrix is mostly rounding error.
_TRUSTED_SHARE = 1e-11


class Covariance:
    """``K = A A'`` as a tridiagonal matrix, beside the response in the same basis.

    With ``A = matrix * sqrt(local)``, the response has covariance ``sigma**2 (I + K / ratio)``.
    """

    def __init__(self, weighted: Array, response: Array) -> None:
        self.weighted, self.response = weighted, response
        is_dense = isinstance(weighted, np.ndarray)
        self.gram = blas.dsyrk(1.0, weighted, lower=1) if is_dense else weighted @ weighted.T

    @cached_property
    def bands(self) -> tuple[Array, Array, Array]:
        """The diagonal, the off-diagonal and the response. Known scales never ask for them."""
        # Bordered by the response, the reduction turns that into a multiple of the first axis.
        size = self.response.size + 1
        bordered = np.zeros((size, size), order="F")
        bordered[1:, 0], bordered[1:, 1:] = self.response, self.gram
        _, diagonal, off_diagonal, _, _ = lapack.dsytrd(
            bordered, lower=1, lwork=(16 if size > 64 else 1) * size, overwrite_a=1
        )
        rotated = np.zeros(self.response.size)
        rotated[0] = off_diagonal[0]
        return diagonal[1:], off_diagonal[1:], rotated

    def is_accurate_at(self, ratio: float) -> bool:
        """Whether every eigenvalue of ``K + ratio I`` stands clear of the rounding in ``K``."""
        if ratio > _TRUSTED_SHARE * self.gram.trace() or self.response.size == 1:
            return True
        diagonal, off_diagonal, _ = self.bands
        margin = ratio - _TRUSTED_SHARE * diagonal.max()
        return bool(margin > 0.0 or lapack.dpttrf(diagonal + margin, off_diagonal)[-1] == 0)

    def ridge(self, target: Array, ratio: float) -> Array:
        """``A' (K + ratio I)^-1 target``."""
        shifted = self.gram.copy(order="F")
        shifted.reshape(-1, order="F")[:: target.size + 1] += ratio
        _, solution, failed = lapack.dposv(shifted, target, lower=1, overwrite_a=1)
        if failed:
            return SingularCovariance(self.weighted, target).ridge(target, ratio)
        return solution @ self.weighted


class SingularCovariance(Covariance):
    """The same from an SVD, which is slower but does not square the condition number."""

    def __init__(self, weighted: Array, response: Array) -> None:
        rows, size = weighted.shape
        self.weighted = weighted = np.asarray(weighted)
        self.left, self.values, self.right = svd(
            weighted, full_matrices=rows > size, check_finite=False, lapack_driver="gesvd"
        )
        diagonal = np.pad(self.values**2, (0, rows - self.values.size))
        self.bands = diagonal, np.zeros(rows - 1), response @ self.left

    def ridge(self, target: Array, ratio: float) -> Array:
        components = (target @ self.left)[: self.values.size]
        return (components * self.values / (self.values**2 + ratio)) @ self.right


class Marginal(NamedTuple):
    """The likelihood of the scales given the local variances, with theta integrated out."""

    diagonal: Array
    off_diagonal: Array
    rotated: Array
    outside: float
    dof: float


@standalone
def log_det_and_misfit(marginal: Marginal, log_ratio: float) -> tuple[float, float]:
    """``log |M|`` and ``y' M^-1 y`` for ``M = I + K / ratio``, from its LDL' factors."""
    diagonal, off_diagonal, rotated, outside, _ = marginal
    shrink = math.exp(-log_ratio)
    pivot, solved = 1.0 + shrink * diagonal[0], rotated[0]
    log_det, misfit = math.log(pivot), solved * solved / pivot
    for i in range(1, diagonal.size):
        link = shrink * off_diagonal[i - 1]
        multiplier = link / pivot
        pivot = 1.0 + shrink * diagonal[i] - multiplier * link
        solved = rotated[i] - multiplier * solved
        log_det += math.log(pivot)
        misfit += solved * solved / pivot
    return log_det, misfit + outside


def decompose(weighted: Array, response: Array, log_ratio: float) -> Covariance:
    covariance = Covariance(weighted, response)
    if covariance.is_accurate_at(math.exp(log_ratio)):
        return covariance
    return SingularCovariance(weighted, response)


def collapsed_update(
    problem: Problem, hyperprior: Hyperprior, moves: Moves, state: State, rng: Generator
) -> State:
    """Update everything but ``state.local``. The matrix should be in Fortran order."""
    local_scale = np.sqrt(state.local)
    weighted = problem.matrix * local_scale
    log_ratio = 2.0 * math.log(state.sigma / state.scale)
    covariance = decompose(weighted, problem.response, log_ratio)
    sigma, scale = state.sigma, state.scale
    if moves.directions.size:
        marginal = Marginal(*covariance.bands, problem.outside, float(problem.dof))
        sigma, scale = hyperprior.collapse(marginal, sigma, scale, rng)

    from_prior = scale * rng.standard_normal(local_scale.size)
    simulated = weighted @ from_prior + sigma * rng.standard_normal(problem.response.size)
    correction = covariance.ridge(problem.response - simulated, (sigma / scale) ** 2)
    return state._replace(theta=local_scale * (from_prior + correction), sigma=sigma, scale=scale)
