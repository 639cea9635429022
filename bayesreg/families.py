"""The objects that ``family=`` takes in place of a name, to fix a family's shape."""

from bayesreg.model import Bernoulli, NegativeBinomial, Normal, Poisson, StudentT

__all__ = ["Bernoulli", "NegativeBinomial", "Normal", "Poisson", "StudentT"]
