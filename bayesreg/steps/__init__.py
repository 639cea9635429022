"""Step methods for ``pm.sample``. Use `ShrinkageStep` in a PyMC model of your own."""

from bayesreg.inference.pymc.step import KernelStep
from bayesreg.steps.graph import UnsupportedModelError
from bayesreg.steps.shrinkage import ShrinkageStep

__all__ = ["KernelStep", "ShrinkageStep", "UnsupportedModelError"]
