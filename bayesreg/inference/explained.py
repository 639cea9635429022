"""The share of y's variance that each draw explains (Gelman, Goodrich, Gabry and Vehtari, 2019)."""

import numpy as np

from bayesreg.inference.bayesian import BayesianFit
from bayesreg.inference.draws import Draws, linear_draws
from bayesreg.linalg import centred_product, column_squares
from bayesreg.runtime import Array, blocks


def explained(fit: BayesianFit, draws: Draws) -> Array:
    """The variance of the mean over the training rows, over that plus the noise's."""
    family, totals, pooled = fit.model.family, fit.design.totals, draws.pooled()
    slopes = (pooled.beta if fit.centring.shift is None else pooled.beta + fit.centring.shift).T
    noise = pooled.noise
    if fit.summary is not None and not (family.is_discrete or totals.is_thin):
        signal = column_squares(fit.summary.root @ slopes)
        rest = totals.n_rows * family.variance(0.0, noise)
        return (signal / (signal + rest)).reshape(draws.sigma.shape)
    rows, (first, second, rest) = fit.data.rows, np.zeros((3, len(pooled.sigma)))
    for piece in blocks(len(rows), len(pooled.sigma), least=64):
        block = rows[piece]
        if family.is_discrete:
            eta = linear_draws(fit.design, pooled, block.X) + block.offsets[:, None]
        else:
            eta = centred_product(block.X, totals.x_centre, slopes)
        first += block.precisions @ (mean := family.mean(eta)) * family.is_discrete
        second += block.precisions @ mean**2
        variances = family.variance(eta, family.weighted(noise, block.precisions[:, None]))
        rest += block.precisions @ variances
    signal = np.maximum(second - first**2 / totals.weight, 0)
    return (signal / (signal + rest)).reshape(draws.sigma.shape)
