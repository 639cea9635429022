"""The horseshoe prior (Carvalho, Polson and Scott 2010)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy import special

from bayesreg.model.priors.base import Prior
from bayesreg.runtime import Array

# The density has a pole at 0, where the local variance has no proper conditional law.
_SMALLEST_RATE = 1e-200
_LOG_NORMALISER = 0.5 * math.log(2.0 * math.pi**3)
_REACH, _PIECES_TO_A_UNIT, _DEGREE = 40.0, 2, 8  # in the log of the rate


def _log_density_pieces() -> Array:
    """Polynomials for ``log(exp(rate) E1(rate))``, each on [-1, 1] and accurate to about 1e-12."""
    nodes = np.polynomial.chebyshev.chebpts1(_DEGREE + 1)
    starts = np.arange(-_REACH, _REACH, 1 / _PIECES_TO_A_UNIT)
    rates = np.exp(starts + (nodes[:, None] + 1) / (2 * _PIECES_TO_A_UNIT))
    small = np.minimum(rates, 100.0)
    values = np.where(
        rates < 100,
        np.exp(small) * special.exp1(small),
        special.hyperu(1, 1, np.maximum(rates, 100)),
    )
    return np.ascontiguousarray(np.linalg.solve(np.vander(nodes), np.log(values)).T)


_PIECES = _log_density_pieces()


class HalfCauchyMixing(NamedTuple):
    """Local standard deviations are half-Cauchy."""

    def draw(self, rng: Generator) -> float:
        return (rng.standard_normal() / rng.standard_normal()) ** 2

    def draw_given(self, standardised: float, rng: Generator) -> float:
        # The precision has density exp(-rate * x) / (1 + x). The envelope freezes the first factor
        # below 1 / rate and the second above it, and accepts over 60% of proposals at any rate.
        rate = max(0.5 * standardised * standardised, _SMALLEST_RATE)
        head = math.log1p(1.0 / rate)
        tail = math.exp(-1.0) / (1.0 + rate)
        while True:
            position = (1.0 - rng.random()) * (head + tail)
            if position <= head:
                precision = math.expm1(position)
                if rng.standard_exponential() >= rate * precision:
                    return 1.0 / precision
            else:
                precision = (1.0 + rng.standard_exponential()) / rate
                if rng.random() * (1.0 + precision) <= 1.0 + 1.0 / rate:
                    return 1.0 / precision

    def log_density(self, standardised: float) -> float:
        log_rate = math.log(max(0.5 * standardised * standardised, _SMALLEST_RATE))
        if log_rate <= -_REACH:
            return math.log(-np.euler_gamma - log_rate) - _LOG_NORMALISER
        place = (log_rate + _REACH) * _PIECES_TO_A_UNIT
        if not place < len(_PIECES):
            return -log_rate - _LOG_NORMALISER
        piece, total = int(place), 0.0
        for power in range(_DEGREE + 1):
            total = total * (2.0 * (place - piece) - 1.0) + _PIECES[piece, power]
        return total - _LOG_NORMALISER


@dataclass(frozen=True, kw_only=True)
class HorseshoePrior(Prior):
    """``theta[j] ~ Normal(0, (tau * local_scale[j])**2)``. Non-centred in PyMC, for NUTS."""

    expected_nonzero: float | None = None

    name, mixing, log_concave, has_variance = "horseshoe", HalfCauchyMixing(), False, False
    free_names = "local_scale", "unit_theta"

    def resolved(self, norms: Array, rows: int) -> Self:
        columns = max(int(np.count_nonzero(norms)), 1)
        if self.expected_nonzero is None:
            return replace(self, expected_nonzero=min(columns / 2, rows / 4))
        if self.expected_nonzero >= columns:
            raise ValueError(f"expected_nonzero must be below the {columns} penalised columns.")
        return self

    def even_log_ratio(self, norms: Array, rows: float) -> float:
        # A Beta(1/2, 1/2) share is a half-Cauchy tau, whose scale sets where the share is even.
        assert self.expected_nonzero is not None
        columns = max(int(np.count_nonzero(norms)), 1)
        mean_square = norms @ norms / columns or 1.0
        return math.log(mean_square * max(columns / self.expected_nonzero - 1, 1e-9) ** 2)

    def pymc_coefficients(self, scale: Any, dims: Any) -> Any:
        import pymc as pm

        local_scale = pm.HalfCauchy("local_scale", 1.0, dims=dims)
        return pm.Normal("unit_theta", dims=dims) * local_scale * scale

    def point_values(self, theta: Array, local: Array, scale: Any) -> dict[str, Array]:
        local_scale = np.sqrt(local)
        return {
            "local_scale_log__": np.log(local_scale),
            "unit_theta": theta / (local_scale * scale),
        }

    def theta_from(self, values: Mapping[str, Array], scale: Any) -> Array:
        return values["unit_theta"] * np.exp(values["local_scale_log__"]) * scale
