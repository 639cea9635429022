"""Ridge estimates in closed form."""

from bayesreg.linalg import Design
from bayesreg.runtime import Array


def solve_ridge(design: Design, lams: Array, target: int) -> Array:
    """``theta`` for each penalty, from one decomposition. At 0 it has the least norm."""
    spectrum, components, _ = design.rotated(lams.min())
    gains = spectrum.values / (spectrum.squares + lams[:, None])
    return spectrum.expand(gains * components[:, target])
