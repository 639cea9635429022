"""Calls a prior's mixing law from compiled code."""

from numpy.random import Generator

from bayesreg.model.priors.mixing import Mixing
from bayesreg.runtime import Array
from bayesreg.runtime.compilation import method, standalone

draw, draw_given, log_density = method("draw"), method("draw_given"), method("log_density")


@standalone
def fill_local(mixing: Mixing, theta: Array, scale: float, rng: Generator, local: Array) -> None:
    """Overwrite ``local`` with a draw given the coefficients and their global scale."""
    for j in range(theta.size):
        local[j] = draw_given(mixing, theta[j] / scale, rng)


@standalone
def fill_from_prior(mixing: Mixing, rng: Generator, local: Array) -> None:
    for j in range(local.size):
        local[j] = draw(mixing, rng)
