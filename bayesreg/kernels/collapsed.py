"""An exact update of both global scales and theta given the local variances, in row space.

The ratio is drawn with theta and sigma integrated out (Chin, Ding and Nishimura 2026), then sigma,
then theta (Bhattacharya, Chakraborty and Mallick 2016).
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.linalg import blas, lapack, svd

from bayesreg.kernels.slicing import slice_step
from bayesreg.numerics.compilation import compiled, jit
from bayesreg.numerics.problem import Array, Problem, State
from bayesreg.numerics.scales import Scales, log_marginal, sigma_is_free, tied_variance

_SLICE_WIDTH = 20.0  # in log_ratio
_SLICE_STEPS = 3
# Below this share of its largest entry, an eigenvalue of a Gram matrix is mostly rounding error.
_TRUSTED_SHARE = 1e-11


class Covariance:
    """``K = A A'`` as a tridiagonal matrix, beside the response in the same basis.

    With ``A = matrix * sqrt(local)``, the response has covariance ``sigma**2 (I + K / ratio)``.
    """

    def __init__(self, weighted: Array, response: Array) -> None:
        self.weighted, self.response = weighted, response
        self.gram = blas.dsyrk(1.0, weighted, lower=1)

    @cached_property
    def bands(self) -> tuple[Array, Array, Array]:
        """The diagonal, the off-diagonal and the response. Known scales never ask for them."""
        # Bordered by the response, the reduction turns that into a multiple of the first axis.
        size = self.response.size + 1
        bordered = np.zeros((size, size), order="F")
        bordered[1:, 0], bordered[1:, 1:] = self.response, self.gram
        _, diagonal, off_diagonal, _, _ = lapack.dsytrd(
            bordered, lower=1, lwork=(32 if size > 128 else 1) * size, overwrite_a=1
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
        self.weighted = weighted
        self.left, self.values, self.right = svd(
            weighted, full_matrices=rows > size, check_finite=False, lapack_driver="gesvd"
        )
        diagonal = np.pad(self.values**2, (0, rows - self.values.size))
        self.bands = diagonal, np.zeros(rows - 1), response @ self.left

    def ridge(self, target: Array, ratio: float) -> Array:
        components = (target @ self.left)[: self.values.size]
        return (components * self.values / (self.values**2 + ratio)) @ self.right


@compiled
def _log_det_and_misfit(
    diagonal: Array, off_diagonal: Array, rotated: Array, log_ratio: float
) -> tuple[float, float]:
    """``log |M|`` and ``y' M^-1 y`` for ``M = I + K / ratio``, from its LDL' factors."""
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
    return log_det, misfit


_call_log_det_and_misfit = jit(_log_det_and_misfit)


@compiled
def _log_posterior(step: float, context: Any) -> float:
    diagonal, off_diagonal, rotated, outside, dof, scales, log_ratio = context
    log_det, misfit = _log_det_and_misfit(diagonal, off_diagonal, rotated, log_ratio + step)
    return log_marginal(scales, log_ratio + step, log_det, misfit + outside, dof)


@jit
def _draw_log_ratio(
    diagonal: Array,
    off_diagonal: Array,
    rotated: Array,
    outside: float,
    dof: float,
    scales: Scales,
    log_ratio: float,
    rng: Generator,
) -> tuple[float, float]:
    """The next ``log_ratio``, and the misfit there."""
    if math.isnan(scales.log_ratio):
        for _ in range(_SLICE_STEPS):
            context = (diagonal, off_diagonal, rotated, outside, dof, scales, log_ratio)
            log_ratio += slice_step(_log_posterior, context, _SLICE_WIDTH, rng)
    return log_ratio, outside + _log_det_and_misfit(diagonal, off_diagonal, rotated, log_ratio)[1]


def _decompose(weighted: Array, response: Array, log_ratio: float) -> Covariance:
    covariance = Covariance(weighted, response)
    if covariance.is_accurate_at(math.exp(log_ratio)):
        return covariance
    return SingularCovariance(weighted, response)


def log_posterior_drop(problem: Problem, scales: Scales, log_ratio: float, step: float) -> float:
    """How far the ridge posterior's log density falls on adding ``step`` to ``log_ratio``."""
    covariance = _decompose(problem.matrix, problem.response, log_ratio + step)
    context = (*covariance.bands, problem.outside, problem.dof, scales, log_ratio)
    return _log_posterior(0.0, context) - _log_posterior(step, context)


def collapsed_likelihood(problem: Problem, state: State) -> Callable[[float, float], float]:
    """The log likelihood of sigma and the scale given ``state.local``, theta integrated out."""
    weighted = problem.matrix * np.sqrt(state.local)
    bands = _decompose(weighted, problem.response, 2.0 * math.log(state.sigma / state.scale)).bands

    def log_likelihood(sigma: float, scale: float) -> float:
        log_det, misfit = _call_log_det_and_misfit(*bands, 2.0 * math.log(sigma / scale))
        misfit += problem.outside
        return -problem.dof * math.log(sigma) - 0.5 * (log_det + misfit / sigma / sigma)

    return log_likelihood


def collapsed_update(problem: Problem, scales: Scales, state: State, rng: Generator) -> State:
    """Update everything but ``state.local``. The matrix should be in Fortran order."""
    local_scale = np.sqrt(state.local)
    weighted = problem.matrix * local_scale
    log_ratio = 2.0 * math.log(state.sigma / state.scale)
    covariance = _decompose(weighted, problem.response, log_ratio)
    sigma, scale = scales.sigma, scales.scale
    if math.isnan(sigma) or math.isnan(scale):
        log_ratio, misfit = _draw_log_ratio(
            *covariance.bands, problem.outside, float(problem.dof), scales, log_ratio, rng
        )
        if sigma_is_free(scales):
            sigma = math.sqrt(misfit / rng.chisquare(problem.dof))
        else:
            sigma = math.sqrt(tied_variance(scales, log_ratio))
        if math.isnan(scale):
            scale = sigma * math.exp(-0.5 * log_ratio)

    from_prior = scale * rng.standard_normal(local_scale.size)
    simulated = weighted @ from_prior + sigma * rng.standard_normal(problem.response.size)
    correction = covariance.ridge(problem.response - simulated, math.exp(log_ratio))
    return State(local_scale * (from_prior + correction), state.local, sigma, scale)
