"""The estimators' hyperprior, a Beta on the signal's share, as the samplers move under it."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from bayesreg.linalg import Problem
from bayesreg.model import Prior, Scales, log_marginal, log_prior, sigma_is_free, tied_variance
from bayesreg.runtime.compilation import compiled, jit
from bayesreg.sampling.collapsed import Marginal, decompose, log_det_and_misfit
from bayesreg.sampling.hyperprior import Moves
from bayesreg.sampling.mirroring import opposite_step
from bayesreg.sampling.state import State

SIGMA, SCALE, BOTH = range(3)
_SLICE_WIDTH = 20.0  # in log_ratio
_CANDIDATES = 8  # for the next log_ratio. With more, it lands nearer the opposite quantile.
_VAGUE_SHARE = 4.0  # the most that the two parameters of its Beta may sum to

for _shared in (log_prior, sigma_is_free, tied_variance, log_marginal):
    compiled(_shared)


class ShareHyperprior(NamedTuple):
    """A ``Hyperprior`` whose coordinates are log sigma and log scale."""

    scales: Scales

    def start(self, pilot: State, rng: Generator) -> tuple[float, float]:
        """Sigma and the scale, further from the pilot's than the posterior's typically are."""
        scales, (sigma_factor, scale_factor) = self.scales, np.exp(0.5 * rng.standard_normal(2))
        sigma = pilot.sigma * sigma_factor if scales.learns_sigma else scales.sigma
        scale = pilot.scale * scale_factor if scales.learns_scale else scales.scale
        if scales.learns_scale and not scales.learns_ratio:
            scale = sigma * math.exp(-0.5 * scales.log_ratio)
        return float(sigma), float(scale)

    def moves(self, prior: Prior) -> Moves:
        ratio, sigma, scale = self.scales[:3]
        return Moves.of(
            prior,
            [SIGMA] * (ratio and sigma),
            [SCALE] * (ratio and scale),
            [BOTH] * (scale and not ratio),
            is_vague=self.scales.share_a + self.scales.share_b <= _VAGUE_SHARE,
        )

    def width(self, direction: int, held: int, dof: float) -> float:
        return (
            max(8.0 / math.sqrt(dof), 0.5) if direction == SIGMA else 10.0 / math.sqrt(10.0 + held)
        )

    def propose(self, direction: int, step: float, sigma: float, scale: float) -> Any:
        factor = math.exp(step)
        sigma *= 1.0 if direction == SCALE else factor
        scale *= 1.0 if direction == SIGMA else factor
        return log_prior(self.scales, 2.0 * math.log(sigma / scale)), sigma, scale

    def accept(self, direction: int, step: float) -> None:
        return

    def collapse(self, marginal: Marginal, sigma: float, scale: float, rng: Generator) -> Any:
        """The ratio is drawn with a free sigma integrated out too, and then sigma exactly."""
        scales = self.scales
        log_ratio, misfit = _draw_log_ratio(marginal, scales, 2.0 * math.log(sigma / scale), rng)
        if sigma_is_free(scales):
            sigma = math.sqrt(misfit / rng.chisquare(marginal.dof))
        else:
            sigma = math.sqrt(tied_variance(scales, log_ratio))
        return sigma, sigma * math.exp(-0.5 * log_ratio) if scales.learns_scale else scale


@compiled
def _log_posterior(step: float, context: Any) -> float:
    marginal, scales, log_ratio = context
    log_det, misfit = log_det_and_misfit(marginal, log_ratio + step)
    return log_marginal(scales, log_ratio + step, log_det, misfit, marginal.dof)


@jit
def _draw_log_ratio(marginal: Marginal, scales: Scales, log_ratio: float, rng: Generator) -> Any:
    """The next ``log_ratio``, and the misfit there."""
    if scales.learns_ratio:
        context = marginal, scales, log_ratio
        log_ratio += opposite_step(
            _log_posterior, context, _SLICE_WIDTH, np.empty(_CANDIDATES), rng
        )
    return log_ratio, log_det_and_misfit(marginal, log_ratio)[1]


def log_posterior_drop(problem: Problem, scales: Scales, log_ratio: float, step: float) -> float:
    """How far the ridge posterior's log density falls on adding ``step`` to ``log_ratio``."""
    bands = decompose(problem.matrix, problem.response, log_ratio + step).bands
    context = Marginal(*bands, problem.outside, float(problem.dof)), scales, log_ratio
    return _log_posterior(0.0, context) - _log_posterior(step, context)
