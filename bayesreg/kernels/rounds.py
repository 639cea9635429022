"""The compiled loop of every kernel. A round updates theta, the local variances and the scales."""

import math

import numpy as np
from numpy.random import Generator

from bayesreg.kernels.coefficients import draw_jointly, sweep
from bayesreg.kernels.interweaving import move_scale, move_sigma, new_scratch, residual_sums
from bayesreg.kernels.jumps import Pairs, swap_effects
from bayesreg.kernels.vectors import Columns, fill_residual
from bayesreg.numerics.compilation import jit
from bayesreg.numerics.problem import Array
from bayesreg.numerics.scales import Scales
from bayesreg.priors.base import Mixing
from bayesreg.priors.compiled import draw_given


@jit
def run_rounds(
    mixing: Mixing,
    columns: Columns,
    pairs: Pairs,
    response: Array,
    outside: float,
    dof: float,
    scales: Scales,
    jointly: bool,
    rounds: int,
    relaxation: float,
    firmnesses: Array,
    theta: Array,
    local: Array,
    sigma: float,
    scale: float,
    rng: Generator,
    record: Array,
) -> None:
    """Fill each row of ``record`` with theta, local, sigma and scale after ``rounds`` more rounds.

    ``theta`` and ``local`` are overwritten. With ``jointly``, a joint draw precedes the sweep. The
    global scale moves once for each of ``firmnesses``.
    """
    size, rows = theta.size, response.size
    residual = np.empty(rows)
    work = np.empty((size + 1 if jointly else 0, rows))
    factor = np.empty((size if jointly else 0, size + 1))
    scratch = new_scratch(size, rows)
    for row in range(record.shape[0]):
        for done in range(rounds):
            if jointly:
                draw_jointly(columns, response, theta, local, sigma, scale, work, factor, rng)
            # Starting each draw from the state alone makes batch sizes irrelevant to the last bit.
            if jointly or done == 0:
                fill_residual(columns, response, theta, residual)
            sweep(mixing, columns, residual, theta, local, sigma, scale, relaxation, rng)
            swap_effects(pairs, columns, residual, theta, local, sigma, scale, rng)
            if math.isnan(scales.sigma) and math.isnan(scales.log_ratio):
                sums = residual_sums(response, residual, outside)
                sigma = move_sigma(mixing, scales, sums, dof, theta, sigma, scale, rng)
            for firmness in firmnesses:
                sigma, scale = move_scale(
                    mixing, scales, columns, response, outside, dof, firmness, residual, theta,
                    local, sigma, scale, scratch, rng,
                )  # fmt: skip
            if not firmnesses.size:  # otherwise those moves have renewed the large ones
                for j in range(size):
                    local[j] = draw_given(mixing, theta[j] / scale, rng)
        for j in range(size):
            record[row, j], record[row, size + j] = theta[j], local[j]
        record[row, 2 * size], record[row, 2 * size + 1] = sigma, scale
