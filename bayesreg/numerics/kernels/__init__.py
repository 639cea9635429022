"""Markov chain kernels for regression under a normal scale mixture prior, on plain arrays."""

from bayesreg.numerics.kernels.choice import choose_kernel
from bayesreg.numerics.kernels.kernel import Kernel

__all__ = ["Kernel", "choose_kernel"]
