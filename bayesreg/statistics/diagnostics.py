"""Rank-normalised split R-hat and bulk ESS, for thousands of parameters at once.

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Burkner (2021), as in ArviZ,
which takes one parameter at a time.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft, special

from bayesreg.runtime import Array, blocks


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
    quantiles = special.ndtri((np.arange(1, size + 1) - 3 / 8) / (size + 1 / 4)).astype(np.float32)
    for piece in blocks(count, size, least=16):
        block = draws[:, :, piece].transpose(2, 0, 1)
        halves = np.concatenate([block[:, :, :half], block[:, :, -half:]], axis=1).reshape(-1, size)
        order = np.argsort(halves, axis=1)
        order += np.arange(0, halves.size, size)[:, None]
        ordered = halves.take(order)
        distance = np.abs(ordered - ordered[:, size // 2 - 1 : size // 2 + 1].mean(axis=1)[:, None])
        # Distances from the median form two sorted runs, which a stable sort merges in one pass.
        folded_order = np.take_along_axis(
            order, np.argsort(distance, axis=1, kind="stable"), axis=1
        )
        bulk, tails = np.empty((2, halves.size), dtype=np.float32)
        bulk[order], tails[folded_order] = quantiles, quantiles
        bulk, tails = (scores.reshape(-1, 2 * chains, half) for scores in (bulk, tails))
        moves = ordered[:, 0] < ordered[:, -1]
        result.r_hat[piece] = np.where(moves, np.maximum(_r_hat(bulk), _r_hat(tails)), np.nan)
        result.ess_bulk[piece] = np.where(moves, _effective_size(bulk), np.nan)
    return result


def _variances(scores: np.ndarray) -> tuple[Array, Array]:
    """The mean variance within chains, and the estimate of the posterior's that adds the means'."""
    length = scores.shape[2]
    means = scores.mean(axis=2)
    biased = (np.vecdot(scores, scores) / length - means**2).mean(axis=1, dtype=np.float64)
    return biased * length / (length - 1), biased + means.var(axis=1, ddof=1)


def _r_hat(scores: np.ndarray) -> Array:
    within, total = _variances(scores)
    return np.sqrt(total / within)


def _effective_size(scores: np.ndarray) -> Array:
    """By Geyer's initial monotone sequence of sums of adjacent autocorrelations."""
    count, chains, length = scores.shape
    padded = fft.next_fast_len(2 * length, real=True)
    spectra = fft.rfft(scores - scores.mean(axis=2, keepdims=True), padded)
    power = (spectra.real**2 + spectra.imag**2).mean(axis=1)
    within, total = _variances(scores)
    covariance = fft.irfft(power, padded)[:, :length] / length
    correlation = 1 - (within[:, None] - covariance) / total[:, None]
    correlation[:, 0] = 1
    pairs = correlation[:, : max((length - 1) // 2, 1) * 2].reshape(count, -1, 2).sum(axis=2)
    pairs[:, -1] = 0
    stop = np.argmax(pairs <= 0, axis=1)
    kept = np.maximum(np.minimum.accumulate(pairs, axis=1), 0).sum(axis=1)
    time = 2 * kept - 1 + np.maximum(correlation[np.arange(count), 2 * stop], 0)
    return chains * length / np.maximum(time, 1 / np.log10(chains * length))
