"""Rank-normalised split R-hat and bulk ESS, for many parameters. Importing this loads numba.

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Burkner (2021), as in ArviZ,
which takes one parameter at a time.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesreg.runtime import Array, Indices, blocks
from bayesreg.runtime.compilation import vectorised, vectorised_jit


class Diagnostics(NamedTuple):
    r_hat: Array
    ess_bulk: Array


def diagnose(draws: Array) -> Diagnostics:
    """R-hat and ESS by parameter, from chains x draws x parameters. NaN for a constant."""
    chains, length, count = draws.shape
    half = length // 2
    result = Diagnostics(*np.full((2, count), np.nan))
    if half < 2 or not count:
        return result
    size = 2 * chains * half
    quantiles = special.ndtri((np.arange(1, size + 1) - 3 / 8) / (size + 1 / 4))
    mask, positions, scores = (1 << size.bit_length()) - 1, np.arange(size), np.empty(size)
    if length % 2:
        draws = np.delete(draws, half, axis=1)
    for piece in blocks(count, size, least=16):
        block = draws[:, :, piece].reshape(size, -1)
        # Measured from the first draw, the values can spare their last bits. Those carry their
        # positions through a sort, which is much faster than an argsort.
        ordered = np.subtract(block.T, block[:1].T, order="C", dtype=np.float64)
        keys = ordered.view(np.int64)
        keys &= ~mask
        keys |= positions
        ordered.sort()
        _judge(ordered, keys, mask, quantiles, scores, half, *(part[piece] for part in result))
    return result


@vectorised_jit
def _judge(
    ordered: Array,
    keys: Indices,
    mask: int,
    quantiles: Array,
    scores: Array,
    length: int,
    r_hat: Array,
    ess: Array,
) -> None:
    """Each row of ``ordered`` is a parameter. Its draws came in chains of this ``length``."""
    size = scores.size
    for row in range(len(ordered)):
        values, key = ordered[row], keys[row]
        if (key[0] | key[-1]) & ~mask == 0:
            continue
        low, high = 0, size - 1
        twice_median = values[size // 2 - 1] + values[size // 2]
        for rank in range(size - 1, -1, -1):  # by distance from the median, from both ends in
            is_low = values[low] + values[high] < twice_median
            scores[key[low if is_low else high] & mask] = quantiles[rank]
            low, high = low + is_low, high - (not is_low)
        tails_within, tails_total = _centre(scores, length)
        for rank in range(size):
            scores[key[rank] & mask] = quantiles[rank]
        within, total = _centre(scores, length)
        r_hat[row] = math.sqrt(max(total / within, tails_total / tails_within))
        ess[row] = size / max(_time(scores, length, within, total), 1 / math.log10(size))


@vectorised
def _centre(scores: Array, length: int) -> tuple[float, float]:
    """The mean variance within chains, and the estimate of the posterior's that adds the means'.

    Each chain is left centred. The scores sum to 0 at first.
    """
    chains, between = scores.size // length, 0.0
    for start in range(0, scores.size, length):
        chain, mean = scores[start : start + length], 0.0
        for i in range(length):
            mean += chain[i]
        mean /= length
        for i in range(length):
            chain[i] -= mean
        between += mean * mean / (chains - 1)
    biased = _covariance(scores, length, 0)
    return biased * length / (length - 1), biased + between


@vectorised
def _covariance(scores: Array, length: int, lag: int) -> float:
    total = 0.0
    for start in range(0, scores.size, length):
        earlier, later = scores[start:], scores[start + lag :]
        for i in range(length - lag):
            total += earlier[i] * later[i]
    return total / scores.size


@vectorised
def _time(scores: Array, length: int, within: float, total: float) -> float:
    """By Geyer's initial monotone sequence of sums of adjacent autocorrelations."""
    time, least, lag = -1.0, math.inf, 0
    while True:
        even = 1 - (within - _covariance(scores, length, lag)) / total if lag else 1.0
        pair = even + 1 - (within - _covariance(scores, length, lag + 1)) / total
        if not (pair > 0 and lag + 4 < length):
            return time + max(even, 0.0)
        least = min(least, pair)
        time, lag = time + 2 * least, lag + 2
