"""What the moves read, and what they change."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesreg.linalg.vectors import assign
from bayesreg.runtime import Array, Indices
from bayesreg.runtime.compilation import compiled
from bayesreg.sampling.columns import Pairs


class TermPriors(NamedTuple):
    """Term g has the columns from ``starts[g]`` up to ``starts[g + 1]``. The flat ones follow.

    Its scale s has the further factor ``exp(-tapers[g] * s**2)``, and a coefficient the factor
    ``exp(-slab[j] * theta**2 / 2)``.
    """

    starts: Indices
    is_normal: NDArray[np.bool_]
    units: Array  # of the multipliers' half-Cauchy priors, or empty if there is only one scale
    tapers: Array
    slab: Array


class Curvature(NamedTuple):
    """A fixed estimate of the likelihood's, at a sigma of 1, which shapes the proposals.

    Each of the ``blocks`` is a span of orthogonal columns, and the ``others`` are in none.
    """

    weights: Array
    diagonal: Array
    blocks: Indices
    others: Indices
    gram: Array  # others x all the columns, or empty if that is too large to keep
    least_information: float  # over the prior's, for one of the others to join a joint move
    most_joined: int


class Drift(NamedTuple):
    """The settings of ``drift``, which a term of -1 turns off."""

    term: int = -1
    steps: int = 8
    reference: float = 1.0  # a typical scale
    inertia: float = 1.0  # the root of the mass of its log


class Plan(NamedTuple):
    """The moves in one cycle."""

    cycles: int  # to a recorded draw
    steps: int  # of a joint move
    drift: Drift
    swept: NDArray[np.bool_]
    pairs: Pairs
    firmnesses: Array  # terms x moves of the scale, padded with NaN: see ``scale_moves.split``
    noise_moves: Array  # brackets in log sigma and in the log of the shape's excess
    shape_prior: Array  # the floor, and the mean and sd of that log


class Chain(NamedTuple):
    """``theta[j] ~ Normal(0, sds[g]**2 * local[j])``. Sigma and the shape are in the likelihood."""

    theta: Array
    local: Array
    sds: Array  # by term, and last the scale that they share
    table: Array  # the likelihood's values at theta
    trial: Array  # the same at a proposal
    spare: Array


@compiled
def keep_trial(chain: Chain) -> None:
    for row in range(len(chain.table)):
        assign(chain.table[row], chain.trial[row])
