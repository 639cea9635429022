"""The scalars of a user's model, as the hyperprior of the samplers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.random import Generator

from bayesreg.model import Prior
from bayesreg.runtime import Array
from bayesreg.sampling.collapsed import Marginal, log_det_and_misfit
from bayesreg.sampling.hyperprior import Moves
from bayesreg.sampling.slicing import slice_step

_SLICE_WIDTH = 3.0  # the values are usually logarithms
_COLLAPSED_PASSES = 3  # they are cheap beside the decomposition, and the two scales correlate


@dataclass
class Hyperparameters:
    """A ``Hyperprior`` over unconstrained scalars. The moves overwrite ``values``."""

    values: Array
    evaluate: Callable[[Array], Sequence[float]]  # their log prior, sigma and the scale
    schedule: Moves

    def moves(self, prior: Prior) -> Moves:
        return self.schedule

    def width(self, direction: int, held: int, dof: float) -> float:
        return _SLICE_WIDTH

    def propose(self, direction: int, step: float, sigma: float, scale: float) -> Any:
        moved = self.values.copy()
        moved[direction] += step
        levels = self.evaluate(moved)
        is_valid = 0.0 < levels[1] < math.inf and 0.0 < levels[2] < math.inf
        return levels if is_valid else (-math.inf, sigma, scale)

    def accept(self, direction: int, step: float) -> None:
        self.values[direction] += step

    def collapse(self, marginal: Marginal, sigma: float, scale: float, rng: Generator) -> Any:
        def log_posterior(step: float, direction: int) -> float:
            log_prior, noise, spread = self.propose(direction, step, sigma, scale)
            log_det, misfit = log_det_and_misfit(marginal, 2.0 * math.log(noise / spread))
            return (
                log_prior - marginal.dof * math.log(noise) - (log_det + misfit / noise / noise) / 2
            )

        for direction in [*dict.fromkeys(self.schedule.directions)] * _COLLAPSED_PASSES:
            self.accept(direction, slice_step(log_posterior, direction, _SLICE_WIDTH, rng))
        return self.evaluate(self.values)[1:]
