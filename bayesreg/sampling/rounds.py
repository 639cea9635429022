"""The one sampling loop. A round updates theta, the local variances and the scales in turn."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesreg.linalg.vectors import assign
from bayesreg.model import Mixing
from bayesreg.model.priors.compiled import fill_local
from bayesreg.runtime.compilation import jit, standalone
from bayesreg.sampling.coefficients import draw_jointly, sweep
from bayesreg.sampling.columns import Reduced, fill_residual
from bayesreg.sampling.hyperprior import Hyperprior, Moves
from bayesreg.sampling.jumps import swap_effects
from bayesreg.sampling.mirroring import FULL_BLUR, HALF_BLUR
from bayesreg.sampling.scale_moves import Scratch, move_scales
from bayesreg.sampling.state import State
from bayesreg.sampling.terms import Terms, move_shared, update_terms

_LEAST_SQUARED_SCORE = 4.0


class Schedule(NamedTuple):
    """With ``jointly``, a joint draw of theta precedes each sweep.

    ``relaxation`` then applies to that draw alone, since a relaxed sweep would undo it.
    So many ``glances`` follow it: sweeps that update only the columns that may carry an effect.
    """

    rounds: int
    jointly: bool
    relaxation: float
    moves: Moves
    glances: int = 0


def run_rounds(
    hyperprior: Hyperprior,
    mixing: Mixing,
    regression: Reduced,
    terms: Terms | None,
    schedule: Schedule,
    state: State,
    rng: Generator,
    record: State,
) -> None:
    """Fill each draw of ``record`` after so many more rounds. ``state`` is overwritten.

    Each block is compiled. So is the loop itself, unless the hyperprior is a Python object.
    numba compiles only the branches that suit the type of ``terms``.
    """
    columns, pairs, response, _, _ = regression
    rounds, jointly, relaxation, moves, glances = schedule
    theta, local, _, _, multipliers = state
    size, rows = theta.size, response.size
    residual = np.empty(rows)
    scratch = Scratch(
        residual, np.empty(size + multipliers.size, np.bool_), np.empty(size), np.empty(rows)
    )
    work = np.empty((size + 1 if jointly else 0, rows))
    factor = np.empty((size if jointly else 0, size + 1))
    spare = np.empty((3, size + rows))
    of_sweeps = 0.0 if jointly else relaxation
    for row in range(record.sigma.size):
        for done in range(rounds):
            if jointly:
                draw_jointly(regression, state, relaxation, work, factor, rng)
            # Starting each draw from the state alone makes batch sizes irrelevant to the last bit.
            if jointly or done == 0:
                fill_residual(columns, response, theta, residual)
            if terms is None:
                for done_before in range(1 + glances):
                    least = _LEAST_SQUARED_SCORE if done_before else 0.0
                    sweep(mixing, columns, residual, state, of_sweeps, least, rng)
            else:
                update_terms(mixing, regression, terms, state, of_sweeps, scratch, spare, rng)
                scale = move_shared(hyperprior, regression, terms, state, scratch, rng)
                state = State(theta, local, state.sigma, scale, multipliers)
            if pairs.first.size:
                swap_effects(regression, residual, state, rng)
            # An even number of mirrored moves would end near where it began.
            blur = FULL_BLUR if done == 0 and rounds % 2 == 0 else HALF_BLUR
            sigma, scale = move_scales(
                hyperprior, moves, mixing, regression, state, scratch, rng, blur
            )
            state = State(theta, local, sigma, scale, multipliers)
            if terms is None:  # noqa: SIM102
                if not (moves.directions.size and moves.moves_scale[-1]):  # none was renewed
                    fill_local(mixing, theta, scale, rng, local)
        _store(record, row, state)


compiled_rounds = jit(run_rounds)


@standalone
def _store(record: State, row: int, state: State) -> None:
    theta, local, sigma, scale, multipliers = state
    assign(record.multipliers[row], multipliers)
    assign(record.theta[row], theta)
    assign(record.local[row], local)
    record.sigma[row], record.scale[row] = sigma, scale
