"""The compiled loop of every kernel. A round updates theta, the scales and the local variances."""

import numpy as np
from numpy.random import Generator

from bayesreg.kernels.coefficients import Heights, draw_jointly, fill_residual, sweep
from bayesreg.kernels.interweaving import move_scales
from bayesreg.numerics.compilation import jit
from bayesreg.numerics.problem import Array
from bayesreg.numerics.scales import Scales
from bayesreg.priors.base import Mixing
from bayesreg.priors.compiled import draw_given


@jit
def run_rounds(
    mixing: Mixing,
    columns: Array,
    heights: Heights,
    squared_norms: Array,
    response: Array,
    outside: float,
    dof: float,
    scales: Scales,
    jointly: bool,
    rounds: int,
    sweeps: int,
    relaxation: float,
    theta: Array,
    local: Array,
    sigma: float,
    scale: float,
    rng: Generator,
    record: Array,
) -> None:
    """Fill each row of ``record`` with theta, local, sigma and scale after ``rounds`` more rounds.

    ``theta`` and ``local`` are overwritten. With ``jointly``, a joint draw precedes the sweeps.
    """
    size = theta.size
    residual = np.empty(response.size)
    work = np.empty((size + 1 if jointly else 0, response.size))
    factor = np.empty((size if jointly else 0, size + 1))
    for row in range(record.shape[0]):
        for done in range(rounds):
            if jointly:
                draw_jointly(
                    columns, heights, response, theta, local, sigma, scale, work, factor, rng
                )
            # Starting each draw from the state alone makes batch sizes irrelevant to the last bit.
            if jointly or done == 0:
                fill_residual(columns, heights, response, theta, residual)
            for _ in range(sweeps):
                sweep(
                    mixing, columns, heights, squared_norms, residual, theta, local, sigma, scale,
                    relaxation, rng,
                )  # fmt: skip
            sigma, scale = move_scales(
                mixing, scales, response, outside, dof, residual, theta, sigma, scale, rng
            )
            for j in range(size):
                local[j] = draw_given(mixing, theta[j] / scale, rng)
        for j in range(size):
            record[row, j], record[row, size + j] = theta[j], local[j]
        record[row, 2 * size], record[row, 2 * size + 1] = sigma, scale
