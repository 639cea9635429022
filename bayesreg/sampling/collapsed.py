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
_TRUSTED_SHARE, _TRUSTED_SHARE_IF_ROUNDED = 1e-11, 1e-4


class Rounded(NamedTuple):
    """The matrix in single precision, whose products take half the time."""

    matrix: Array
    squared_norms: Array

    def least_ratio(self, local: Array) -> float:
        """Above it, rounding changes no eigenvalue of ``K + ratio I`` by a thousandth."""
        return _TRUSTED_SHARE_IF_ROUNDED * float(self.squared_norms @ local)

    def scaled(self, factors: Array) -> Array:
        scaled = np.empty_like(self.matrix)
        _scale_rows(self.matrix.T, factors.astype(np.float32), scaled.T)
        return scaled


@standalone
def _scale_rows(source: Array, factors: Array, target: Array) -> None:
    """NumPy takes three times as long over so many short rows."""
    for j in range(len(factors)):
        old, new, factor = source[j], target[j], factors[j]
        for i in range(len(old)):
            new[i] = factor * old[i]


def _lower_gram(matrix: Array) -> Array:
    return blas.get_blas_funcs("syrk", (matrix,))(1.0, matrix, lower=1)


class Covariance:
    """``K = A A'`` as a tridiagonal matrix, beside the response in the same basis.

    With ``A = matrix * sqrt(local)``, the response has covariance ``sigma**2 (I + K / ratio)``.
    """

    def __init__(self, weighted: Array, response: Array) -> None:
        self.weighted, self.response = weighted, response
        is_dense = isinstance(weighted, np.ndarray)
        self.gram = _lower_gram(weighted) if is_dense else weighted @ weighted.T
        self.dtype = self.gram.dtype

    @cached_property
    def bands(self) -> tuple[Array, Array, Array]:
        """The diagonal, the off-diagonal and the response. Known scales never ask for them."""
        # Bordered by the response, the reduction turns that into a multiple of the first axis.
        size = self.response.size + 1
        bordered = np.zeros((size, size), self.dtype, order="F")
        bordered[1:, 0], bordered[1:, 1:] = self.response, self.gram
        _, diagonal, off_diagonal, _, _ = lapack.get_lapack_funcs("sytrd", (bordered,))(
            bordered, lower=1, lwork=(16 if size > 64 else 1) * size, overwrite_a=1
        )
        rotated = np.zeros(self.response.size)
        rotated[0] = off_diagonal[0]
        return diagonal[1:].astype(float), off_diagonal[1:].astype(float), rotated

    def is_accurate_at(self, ratio: float) -> bool:
        """Whether every eigenvalue of ``K + ratio I`` stands clear of the rounding in ``K``."""
        if ratio > _TRUSTED_SHARE * self.gram.trace() or self.response.size == 1:
            return True
        diagonal, off_diagonal, _ = self.bands
        margin = ratio - _TRUSTED_SHARE * diagonal.max()
        return bool(margin > 0.0 or lapack.dpttrf(diagonal + margin, off_diagonal)[-1] == 0)

    def ridge(self, target: Array, ratio: float) -> Array:
        """``A' (K + ratio I)^-1 target``."""
        shifted = self.gram.astype(float, order="F")
        shifted.reshape(-1, order="F")[:: target.size + 1] += ratio
        _, solution, failed = lapack.dposv(shifted, target, lower=1, overwrite_a=1)
        if failed:
            return SingularCovariance(self.weighted, target).ridge(target, ratio)
        return solution.astype(self.dtype) @ self.weighted


class SingularCovariance(Covariance):
    """The same from an SVD, which is slower but does not square the condition number."""

    def __init__(self, weighted: Array, response: Array) -> None:
        rows, size = weighted.shape
        self.weighted = weighted = np.asarray(weighted)
        self.left, self.values, self.right = svd(
            weighted, full_matrices=rows > size, check_finite=False, lapack_driver="gesvd"
        )
        diagonal = np.pad(self.values**2, (0, rows - self.values.size))
        self.dtype = diagonal.dtype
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
    log_det, product, misfit = 0.0, pivot, solved * solved / pivot
    for i in range(1, diagonal.size):
        link = shrink * off_diagonal[i - 1]
        multiplier = link / pivot
        pivot = 1.0 + shrink * diagonal[i] - multiplier * link
        solved = rotated[i] - multiplier * solved
        if not 0.0 < product < 1e100:  # one logarithm serves many pivots
            log_det, product = log_det + math.log(product), 1.0
        product *= pivot
        misfit += solved * solved / pivot
    return log_det + math.log(product), misfit + outside


def decompose(weighted: Array, response: Array, log_ratio: float) -> Covariance:
    covariance = Covariance(weighted, response)
    if covariance.is_accurate_at(math.exp(log_ratio)):
        return covariance
    return SingularCovariance(weighted, response)


def collapsed_update(
    problem: Problem,
    hyperprior: Hyperprior,
    moves: Moves,
    state: State,
    rng: Generator,
    rounded: Rounded | None = None,
) -> State:
    """Update everything but ``state.local``. The matrix should be in Fortran order."""
    matrix, response, outside, dof = problem
    local_scale, sigma, scale = np.sqrt(state.local), state.sigma, state.scale

    def covariance_at(ratio: float) -> Covariance:
        if rounded and ratio > rounded.least_ratio(state.local):
            return Covariance(rounded.scaled(local_scale), response)
        return decompose(matrix * local_scale, response, math.log(ratio))

    covariance = covariance_at((sigma / scale) ** 2)
    if moves.directions.size:
        marginal = Marginal(*covariance.bands, outside, float(dof))
        sigma, scale = hyperprior.collapse(marginal, sigma, scale, rng)
    ratio = (sigma / scale) ** 2
    if rounded and covariance.dtype == np.float32 and ratio <= rounded.least_ratio(state.local):
        covariance = covariance_at(ratio)

    from_prior = scale * rng.standard_normal(local_scale.size)
    simulated = covariance.weighted @ from_prior.astype(covariance.dtype)
    target = response - simulated - sigma * rng.standard_normal(response.size)
    theta = local_scale * (from_prior + covariance.ridge(target, ratio))
    return state._replace(theta=theta, sigma=sigma, scale=scale)
