"""The moves of sigma and the global scale, under a hyperprior that is a Python function.

Compiled code cannot call such a function, so the slice sampler runs in Python here, on the same
conditional densities as in ``interweaving`` and ``collapsed``.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from numpy.random import Generator

from bayesreg.kernels.collapsed import collapsed_likelihood
from bayesreg.kernels.interweaving import (
    log_coefficient_prior,
    log_likelihood,
    new_scratch,
    residual_sums,
    split,
)
from bayesreg.kernels.slicing import slice_step
from bayesreg.kernels.vectors import Columns
from bayesreg.numerics.compilation import jit
from bayesreg.numerics.problem import Array, Problem, State
from bayesreg.priors import Prior

_SLICE_WIDTH = 3.0  # the values are usually logarithms
_COLLAPSED_PASSES = 3  # they are cheap beside the decomposition, and the two scales correlate

_split = jit(split)
_residual_sums = jit(residual_sums)
_log_coefficient_prior = jit(log_coefficient_prior)


@dataclass
class Hyperparameters:
    """Unconstrained scalars that set sigma and the global scale. The moves overwrite ``values``."""

    values: Array
    evaluate: Callable[[Array], Sequence[float]]  # their log prior, sigma and the scale
    in_scale: Sequence[int]  # those on which the scale depends

    def collapse(self, problem: Problem, state: State, rng: Generator) -> State:
        """Move all of them with theta integrated out. The caller must draw theta afresh."""
        indices = [*range(self.values.size)] * _COLLAPSED_PASSES
        return self._move(indices, collapsed_likelihood(problem, state), state, rng)

    def interweave(
        self,
        indices: Sequence[int],
        firmnesses: Sequence[float],
        problem: Problem,
        prior: Prior,
        state: State,
        rng: Generator,
    ) -> State:
        """Move these once for each firmness. The coefficients that it does not hold follow."""
        if not indices:
            return state
        rows, size = problem.matrix.shape
        columns = Columns.of(problem.matrix, np.full(size, rows))
        for firmness in firmnesses:
            moved = [i for i in indices if firmness > 0 or i in self.in_scale]
            state = self._move_split(moved, firmness, columns, problem, prior, state, rng)
        return state._replace(local=prior.draw_local(state.theta / state.scale, rng))

    def _move_split(
        self,
        indices: Sequence[int],
        firmness: float,
        columns: Columns,
        problem: Problem,
        prior: Prior,
        state: State,
        rng: Generator,
    ) -> State:
        theta, response = np.array(state.theta), problem.response
        residual = response - theta @ columns.values
        is_held, _, target = scratch = new_scratch(theta.size, response.size)
        held, grip = _split(columns, response, residual, theta, state.sigma, firmness, scratch, rng)
        sums = _residual_sums(target, residual, problem.outside)
        log_prior = lru_cache(1)(partial(_log_coefficient_prior, prior.mixing, held))

        def log_density(sigma: float, scale: float) -> float:
            factor = scale / state.scale
            total = log_likelihood(sums, problem.dof, sigma, factor - 1.0)
            return total + log_prior(scale) - grip * factor * factor

        after = self._move(indices, log_density, state, rng)
        theta[~is_held] *= after.scale / state.scale
        return after._replace(theta=theta)

    def _move(
        self,
        indices: Sequence[int],
        log_density: Callable[[float, float], float],
        state: State,
        rng: Generator,
    ) -> State:
        def log_posterior(step: float, index: int) -> float:
            moved = self.values.copy()
            moved[index] += step
            log_prior, sigma, scale = self.evaluate(moved)
            if not (0.0 < sigma < math.inf and 0.0 < scale < math.inf):
                return -math.inf
            return log_prior + log_density(sigma, scale)

        for index in indices:
            self.values[index] += slice_step(log_posterior, index, _SLICE_WIDTH, rng)
        _, sigma, scale = self.evaluate(self.values)
        return state._replace(sigma=sigma, scale=scale)
