"""What solvers and samplers work on, and the state of a sampler."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]


class Problem(NamedTuple):
    """A regression with unit weights, no intercept and the same prior on every coefficient.

    The residual sum of squares of ``theta`` is ``|response - matrix @ theta|**2 + outside``, in
    ``dof`` dimensions. Tall data arrive compressed, so the matrix may have far fewer rows.
    """

    matrix: Array
    response: Array
    outside: float
    dof: int


class State(NamedTuple):
    """One draw, or a stack of them. The prior is ``theta[j] ~ Normal(0, scale**2 * local[j])``."""

    theta: Array
    local: Array
    sigma: Any
    scale: Any
