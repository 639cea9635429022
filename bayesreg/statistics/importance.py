"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry, 2024).

It gives ArviZ's answers, but for many rows at once, where ArviZ takes one at a time.
"""

import math

import numpy as np
from scipy import special

from bayesreg.runtime import Array, blocks

_NEGLIGIBLE_SHARE = 1 / 500  # of a row's weight, in its heaviest draw


def good_k(draws: int) -> float:
    """The highest Pareto k that so many draws can cope with."""
    return min(1 - 1 / np.log10(draws), 0.7) if draws else 0.7


def smoothed_weights(log_ratios: Array, efficiency: float = 1.0) -> tuple[Array, Array]:
    """Normalised log weights, as rows x draws, and each row's Pareto k.

    The shape of a tail says nothing of its size. So a high k is given as 0 where no draw has more
    than a negligible share of the weight.
    """
    count = log_ratios.shape[1]
    length = int(3 * math.sqrt(count / efficiency) if count * efficiency > 225 else count / 5)
    length, logs = max(length, 5), log_ratios - log_ratios.max(axis=1, keepdims=True)
    largest = np.argpartition(logs, -length - 1, axis=1)[:, -length - 1 :]
    rows = np.arange(len(logs))[:, None]
    largest = largest[rows, np.argsort(logs[rows, largest], axis=1)]
    cutoff, tail = np.hsplit(logs[rows, largest], [1])
    with np.errstate(all="ignore"):
        k, scale = _pareto_fit(-np.exp(tail) * np.expm1(cutoff - tail))
        depths = -np.log1p(-(np.arange(length) + 0.5) / length)
        excess = scale[:, None] * depths * special.exprel(k[:, None] * depths)
        smoothed = np.minimum(np.log(np.exp(cutoff) + excess), 0.0)
    logs[rows, largest[:, 1:]] = np.where(np.isfinite(smoothed), smoothed, tail)
    total = np.exp(logs).sum(axis=1)
    k[~(k <= good_k(count)) & (total * _NEGLIGIBLE_SHARE > 1)] = 0.0
    logs -= np.log(total)[:, None]
    return logs, k


def _pareto_fit(excess: Array) -> tuple[Array, Array]:
    """The shape and scale for each row of rising values (Zhang and Stephens, 2009)."""
    length = excess.shape[1]
    size, quartile = 30 + math.isqrt(length), excess[:, [int(length / 4 - 0.5)]]
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(size / (np.arange(size) + 0.5))) / (3 * quartile)
    shapes = np.empty(grid.shape)
    for piece in blocks(len(grid), size * length, least=1):
        shapes[piece] = np.log1p(-grid[piece, :, None] * excess[piece, None]).mean(axis=2)
    weights = special.softmax(length * (np.log(-grid / shapes) - shapes), axis=1)
    rate = np.where(quartile[:, 0] > excess[:, 0], np.vecdot(weights, grid), np.nan)
    shape = np.log1p(-rate[:, None] * excess).mean(axis=1)
    return (length * shape + 5) / (length + 10), -shape / rate  # a weak prior pulls k towards 1/2
