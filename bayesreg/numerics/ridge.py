"""Ridge estimates in closed form."""

import numpy as np

from bayesreg.numerics.design import Design
from bayesreg.numerics.problem import Array


def solve_ridge(design: Design, lams: Array, target: int) -> Array:
    """``theta`` for each penalty, from one decomposition. At 0 it has the least norm."""
    spectrum, components, _ = design.rotated(lams.min())
    gains = spectrum.values / (spectrum.squares + lams[:, None])
    return spectrum.expand(gains * components[:, target])


def residual_factors(squares: Array, lams: Array) -> Array:
    """Penalties x directions: ``lam / (d^2 + lam)``, the share of y that the fit leaves."""
    # At 0 the factors vanish together, and their ratios are what leave-one-out needs.
    least = 1e-30 * squares[-1] if len(squares) else 1.0
    return 1 / (1 + squares / np.maximum(lams, least)[:, None])
