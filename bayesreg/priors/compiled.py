"""Calls a prior's mixing law from compiled code.

numba cannot cache a function that takes another function as an argument. So the law travels as an
empty named tuple, and its methods are looked up from its type during compilation.
"""

from collections.abc import Callable
from typing import Any

from numba.extending import overload
from numpy.random import Generator

from bayesreg.numerics.compilation import LEAN, jit
from bayesreg.numerics.problem import Array
from bayesreg.priors.base import Mixing


def _method(name: str) -> Callable[..., float]:
    def call(mixing: Mixing, *arguments: Any) -> float:
        return getattr(mixing, name)(*arguments)

    @overload(call, strict=False, jit_options=LEAN)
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
