"""Over-relaxed updates of one scalar, which tend to land on the other side of its median.

Where a scale and the coefficients pin each other, plain updates take a random walk. These keep
going the way that they last went (Adler 1981; Neal 1998).
"""

import math
from collections.abc import Callable
from typing import Any

from numpy.random import Generator

from bayesreg.runtime import Array
from bayesreg.runtime.compilation import compiled
from bayesreg.sampling.slicing import slice_step

_LOGISTIC_UNIT = 0.62  # in standard deviations of the normal that it stands for
# The farthest that a proposal may be from the opposite quantile. At 1, it is independent.
HALF_BLUR, FULL_BLUR = 0.5, 1.0


@compiled
def mirrored_step(
    log_density: Callable[[float, Any], float],
    context: Any,
    centre: float,
    spread: float,
    blur: float,
    rng: Generator,
) -> float:
    """A Metropolis step from 0, for a density that is nearly ``Normal(centre, spread)``.

    It proposes about the opposite quantile of a logistic, whose heavy tails let a far start in.
    The normal may depend on the line of the step, but not on where along it the chain is.
    """
    unit = _LOGISTIC_UNIT * spread
    distance = abs(centre) / unit
    tail = 1.0 / (1.0 + math.exp(distance))
    mirrored = 1.0 - abs(1.0 - abs(tail + blur * (2.0 * rng.random() - 1.0)))
    step = centre + math.copysign(unit, centre) * math.log((1.0 - mirrored) / mirrored)
    correction = math.log((1.0 - tail) ** 2 / (mirrored * (1.0 - mirrored))) - distance
    gain = log_density(step, context) - log_density(0.0, context) + correction
    return step if gain > -rng.standard_exponential() else 0.0


@compiled
def opposite_step(
    log_density: Callable[[float, Any], float],
    context: Any,
    width: float,
    steps: Array,
    rng: Generator,
) -> float:
    """A step from 0 for a density of any shape, at the cost of filling ``steps`` by slice steps.

    The start takes a random place in a reversible chain. The result has the opposite rank in it.
    """
    start, below = int(rng.random() * steps.size), 0
    steps[start] = 0.0
    for count in range(1, steps.size):
        at = start + count if start + count < steps.size else steps.size - 1 - count
        last = steps[at - 1 if at > start else at + 1]
        steps[at] = slice_step(log_density, context, width, rng, last)
        below += steps[at] < 0.0
    for step in steps:
        above = 0
        for other in steps:
            above += other > step
        if above == below:
            return step
    return 0.0
