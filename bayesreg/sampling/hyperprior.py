"""What the samplers ask of the prior on sigma and the global scale."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bayesreg.model import Prior
from bayesreg.runtime import Array, Indices

_ALL_THEN_NONE = (math.inf, 0.0)
LARGE_ONES = (0.8, 0.1)  # those beyond about 1 and 3 standard errors


class Moves(NamedTuple):
    """The moves of the scales in one round. ``scale_moves.split`` explains their firmness.

    A move with a ``power`` may be mirrored. The log density of what its scale governs is then a
    multiple of ``|value / scale| ** power``, and outweighs the hyperprior.
    """

    directions: Indices
    firmnesses: Array
    moves_scale: NDArray[np.bool_]
    powers: Array

    @classmethod
    def of(
        cls,
        prior: Prior,
        sigma: Sequence[int],
        scale: Sequence[int],
        both: Sequence[int],
        is_vague: bool = False,
    ) -> "Moves":
        """From the directions that move sigma alone, the global scale alone, and both.

        ``is_vague`` says that the first two are logarithms, on which the hyperprior is nearly flat.
        """
        alone = _ALL_THEN_NONE if prior.log_concave else LARGE_ONES
        power = prior.exponent if prior.penalty and prior.log_concave else 0
        moves = [(direction, math.inf, 2) for direction in sigma]
        moves += itertools.product(scale, alone, [power])
        moves += itertools.product(both, _ALL_THEN_NONE, [0])
        directions, firmnesses, powers = np.reshape(moves, (-1, 3)).T.copy()
        moves_scale = np.arange(len(moves)) >= len(sigma)
        return cls(directions.astype(np.intp), firmnesses, moves_scale, powers * is_vague)


class ScaleDensity(Protocol):
    """A density over coordinates that set sigma and a scale."""

    def width(self, direction: int, held: int, dof: float) -> float:
        """A generous bracket for a step, while so many coefficients are held."""

    def propose(self, direction: int, step: float, sigma: float, scale: float) -> Any:
        """The log density, sigma and the scale after a step along one coordinate."""

    def accept(self, direction: int, step: float) -> None:
        """Take note that the step is made."""


class Hyperprior(ScaleDensity, Protocol):
    """That of sigma and the global scale.

    One that is a ``NamedTuple`` is compiled into the loop. For any other, the loop runs in Python.
    """

    def moves(self, prior: Prior) -> Moves: ...

    def collapse(self, marginal: Any, sigma: float, scale: float, rng: Generator) -> Any:
        """New sigma and scale, given the ``collapsed.Marginal`` likelihood."""
