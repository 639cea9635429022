"""Ridge estimates in closed form."""

import numpy as np

from bayesreg.linalg import Design, residual_factors
from bayesreg.runtime import Array


def solve_ridge(design: Design, lams: Array, target: int) -> Array:
    """``theta`` for each penalty, from one decomposition. At 0 it has the least norm."""
    spectrum, components, _ = design.rotated(lams.min())
    gains = spectrum.values / (spectrum.squares + lams[:, None])
    return spectrum.expand(gains * components[:, target])


def log_evidence(design: Design, lams: Array) -> Array:
    """Penalties x targets: the log marginal likelihood with sigma free, up to a constant."""
    spectrum, components, outside = design.quick_rotation
    factors = residual_factors(spectrum.squares, lams)
    misfit = np.maximum(factors @ components**2 + outside, 1e-300)
    return (np.log(factors).sum(axis=1)[:, None] - design.dof * np.log(misfit)) / 2
