"""How numba compiles our code. Nothing is compiled before its first use."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from numba.extending import overload, register_jitable

# For functions that allocate nothing. Reference counts would cost more than their short loops do,
# and much of the compilation.
LEAN: Any = {"error_model": "numpy", "_nrt": False}
# Reordering a sum lets it vectorise. NaN and infinity keep their meaning.
VECTORISED: dict[str, Any] = LEAN | {"fastmath": {"reassoc", "contract"}}

# These stay plain Python functions, and are compiled into each compiled function that calls them.
compiled = register_jitable(**LEAN)
inlined = register_jitable(forceinline=True, **LEAN)
vectorised = register_jitable(no_cfunc_wrapper=True, **VECTORISED)


def jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile a function that Python calls."""
    return _cached(
        partial(numba.njit, **{"nogil": True, "error_model": "numpy", **options}), function
    )


def c_function(function: Callable[..., Any], signature: Any) -> Any:
    """Compile a function into a pointer, which other compiled code can take as an argument."""
    made = _cached(partial(numba.cfunc, signature, **LEAN), function)
    made.ctypes.owner = made  # its code lives only as long as it does
    return made.ctypes


def _cached(compiler: Callable[..., Any], function: Callable[..., Any]) -> Any:
    """On disk, if there is anywhere to write."""
    try:
        return compiler(cache=True)(function)
    except RuntimeError:
        return compiler()(function)


def vectorised_jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """``jit``, for a function that allocates nothing and whose sums may be reordered."""
    return jit(function, **VECTORISED)


def standalone(function: Callable[..., Any], options: Any = LEAN) -> Callable[..., Any]:
    """Compile a loop into each compiled caller, and on its own for a caller in Python."""
    alone = jit(function, **options)

    def call(*arguments: Any) -> Any:
        return alone(*arguments)

    overload(call, strict=False, jit_options=options)(lambda *arguments: function)
    return call


standalone_sum = partial(standalone, options=VECTORISED)


def method(name: str) -> Callable[..., Any]:
    """A function that calls a method of its first argument, in Python or in compiled code.

    numba cannot cache a function that takes another as an argument. So behaviour travels as a named
    tuple, whose methods are looked up from its type during compilation.
    """

    def call(owner: Any, *arguments: Any) -> Any:
        return getattr(owner, name)(*arguments)

    @overload(call, strict=False, jit_options=LEAN)
    def implementation(owner: Any, *arguments: Any) -> Any:
        return getattr(owner.instance_class, name)

    return call
