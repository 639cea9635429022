"""A slice sampler for one scalar, callable from compiled code."""

from collections.abc import Callable
from typing import Any

from numpy.random import Generator

from bayesreg.runtime.compilation import compiled

_MOST_SHRINKAGES = 100


@compiled
def slice_step(
    log_density: Callable[[float, Any], float],
    context: Any,
    width: float,
    rng: Generator,
    start: float = 0.0,
) -> float:
    """A step from ``start`` that leaves ``log_density(step, context)`` invariant (Neal 2003).

    The bracket only shrinks, so a generous ``width`` costs a few evaluations, and a density of
    NaN counts as zero.
    """
    level = log_density(start, context) - rng.standard_exponential()
    low = start - width * rng.random()
    high = low + width
    for _ in range(_MOST_SHRINKAGES):
        step = low + (high - low) * rng.random()
        if log_density(step, context) > level:
            return step
        if step < start:
            low = step
        else:
            high = step
    return start
