"""The prior on the noise scale ``sigma`` and the coefficients' global ``scale``.

Every case is a density over one number, ``log_ratio = log(sigma**2 / scale**2)``. The functions
take scalars or arrays, and use only what numba can compile, so that the samplers share them.
"""

import math
from typing import Any, NamedTuple

import numpy as np


class Scales(NamedTuple):
    """Which of the scales are learned, the values of the others, and the prior of the share.

    Either all, two or none of the three are learned. The value of a learned one is never read.
    """

    learns_ratio: bool
    learns_sigma: bool
    learns_scale: bool
    log_ratio: float
    sigma: float
    scale: float
    even_log_ratio: float  # where the signal's share is one half
    share_a: float
    share_b: float

    @classmethod
    def given(
        cls,
        log_ratio: float | None = None,
        sigma: float | None = None,
        scale: float | None = None,
        even_log_ratio: float = 0.0,
        share: tuple[float, float] = (0.5, 0.5),
    ) -> "Scales":
        """Any two of the three fix the third. What is then still None is learned."""
        if sigma is not None and scale is not None:
            log_ratio = 2 * math.log(sigma / scale)
        elif log_ratio is not None:
            quotient = math.exp(log_ratio / 2)
            sigma, scale = (
                sigma or (scale and scale * quotient),
                scale or (sigma and sigma / quotient),
            )
        values = log_ratio or 0.0, sigma or 1.0, scale or 1.0, even_log_ratio, *share
        return cls(log_ratio is None, sigma is None, scale is None, *map(float, values))


def log_prior(scales: Scales, log_ratio: Any) -> Any:
    """Log density of a learned ``log_ratio``, up to a constant."""
    log_odds = scales.even_log_ratio - log_ratio
    a, b = scales.share_a, scales.share_b
    return a * log_odds - (a + b) * np.logaddexp(0.0, log_odds)


def sigma_is_free(scales: Scales) -> bool:
    """Whether sigma has the prior 1/sigma. Otherwise ``log_ratio`` determines it."""
    return scales.learns_sigma and scales.learns_scale


def tied_variance(scales: Scales, log_ratio: Any) -> Any:
    """``sigma**2`` at ``log_ratio``, where sigma is not free."""
    if scales.learns_sigma:
        return scales.scale**2 * np.exp(log_ratio)
    return scales.sigma**2 + 0.0 * log_ratio


def pinned(scales: Scales, sigma: Any, scale: Any) -> tuple[Any, Any]:
    """Arrays of draws in which what was given is exactly so, whatever a sampler's rounding."""
    sigma = sigma if scales.learns_sigma else np.full_like(sigma, scales.sigma)
    scale = scale if scales.learns_ratio else sigma * math.exp(-scales.log_ratio / 2)
    return sigma, scale if scales.learns_scale else np.full_like(sigma, scales.scale)


def log_marginal(scales: Scales, log_ratio: Any, log_det: Any, misfit: Any, dof: float) -> Any:
    """Log posterior of ``log_ratio``, with the coefficients and a free sigma integrated out.

    With ``y ~ Normal(0, sigma**2 M)`` in ``dof`` dimensions, ``log_det`` is ``log |M|`` and
    ``misfit`` is ``y' M^-1 y``.
    """
    if sigma_is_free(scales):
        twice_loss = dof * np.log(misfit)
    else:
        variance = tied_variance(scales, log_ratio)
        twice_loss = dof * np.log(variance) + misfit / variance
    return log_prior(scales, log_ratio) - 0.5 * (log_det + twice_loss)


def lam_at(sigma: Any, scale: Any, exponent: int) -> Any:
    """The multiplier of ``sum(|beta| ** exponent)`` that makes the penalised fit the mode."""
    return 2 / exponent * sigma**2 / scale**exponent


def as_normal(scales: Scales, unit_variance: float) -> Scales:
    """The scales of the normal prior that has the same variance."""
    return scales._replace(
        log_ratio=scales.log_ratio - math.log(unit_variance),
        scale=scales.scale * math.sqrt(unit_variance),
        even_log_ratio=scales.even_log_ratio - math.log(unit_variance),
    )
