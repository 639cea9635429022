"""Priors on the coefficients, each a scale mixture of normals. Importing them compiles nothing."""

from bayesreg.priors.base import Prior
from bayesreg.priors.horseshoe import HORSESHOE
from bayesreg.priors.laplace import LAPLACE
from bayesreg.priors.normal import NORMAL

__all__ = ["HORSESHOE", "LAPLACE", "NORMAL", "Prior"]
