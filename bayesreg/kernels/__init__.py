"""Markov chain kernels for regression under a normal scale mixture prior, on plain arrays."""

from bayesreg.kernels.choice import choose_kernel
from bayesreg.kernels.kernel import Kernel

__all__ = ["Kernel", "choose_kernel"]
