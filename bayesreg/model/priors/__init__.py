"""Priors on the coefficients, each a scale mixture of normals. Importing them compiles nothing."""

from bayesreg.model.priors.base import Prior
from bayesreg.model.priors.horseshoe import HorseshoePrior
from bayesreg.model.priors.laplace import LaplacePrior
from bayesreg.model.priors.normal import NormalPrior

PRIORS = {prior.name: prior for prior in (NormalPrior, LaplacePrior, HorseshoePrior)}

__all__ = ["PRIORS", "HorseshoePrior", "LaplacePrior", "NormalPrior", "Prior"]
