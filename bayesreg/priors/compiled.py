"""Calls a prior's mixing law from compiled code.

numba cannot cache a function that takes another function as an argument. So the law travels as an
empty named tuple, and its methods are looked up from its type during compilation.
"""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import overload, register_jitable
from numpy.random import Generator

from bayesreg.numerics.problem import Array
from bayesreg.priors.base import Mixing

# For functions that allocate nothing: without reference counts, slicing an array is free.
_LEAN: Any = {"error_model": "numpy", "_nrt": False}
compiled = register_jitable(**_LEAN)


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, and cache on disk if there is anywhere to write."""
    try:
        return numba.njit(cache=True, nogil=True, error_model="numpy")(function)
    except RuntimeError:
        return numba.njit(nogil=True, error_model="numpy")(function)


def _method(name: str) -> Callable[..., float]:
    def call(mixing: Mixing, *arguments: Any) -> float:
        return getattr(mixing, name)(*arguments)

    @overload(call, strict=False, jit_options=_LEAN)
    def implementation(mixing: Any, *arguments: Any) -> Any:
        return getattr(mixing.instance_class, name)

    return call


draw = _method("draw")
draw_given = _method("draw_given")
log_density = _method("log_density")


@jit
def fill_local(mixing: Mixing, theta: Array, scale: float, rng: Generator, local: Array) -> None:
    """Overwrite ``local`` with a draw given the coefficients and their global scale."""
    for j in range(theta.size):
        local[j] = draw_given(mixing, theta[j] / scale, rng)
