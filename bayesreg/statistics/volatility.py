"""A noise variance that follows recent squared residuals, for one series or a panel's units."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from bayesreg.runtime import Array, Indices

_DECAYS, _FLOORS = (0.7, 0.85, 0.94, 0.98), (0.2, 0.5)
_MARGIN = 3.0  # in log score, for each lag, that a varying variance must gain
_PRIOR_ROWS = 10  # that pull a unit's level towards the others'
_MOST_SCORED_CELLS = 4000


class Squares(NamedTuple):
    """Dates x units: the sums of squared residuals, and their counts."""

    sums: Array
    counts: Array

    @classmethod
    def of(
        cls, squares: Array, dates: Indices, units: Indices, shape: tuple[int, int]
    ) -> "Squares":
        at, size = dates * shape[1] + units, shape[0] * shape[1]
        return cls._make(np.bincount(at, values, size).reshape(shape) for values in (squares, None))

    def excess(self, levels: Array) -> Array:
        """Of each cell's mean over its level, or 0 where it is empty."""
        return (self.sums - self.counts * levels) / np.maximum(self.counts, 1)


class Volatility(NamedTuple):
    """A unit's variance is its level plus ``1 - floor`` of its ``recent`` excess.

    That is the exponentially weighted mean of its squared residuals, less its level. It forecasts
    ``lag`` dates ahead, and fades beyond that. A floor of 1 makes the variance constant in time.
    """

    decay: float
    floor: float
    lag: int
    levels: Array
    recent: Array

    @classmethod
    def of(cls, cells: Squares, lag: int) -> "Volatility":
        """The candidate with the best predictive score, from squares whose mean is 1."""
        sums, counts = cells.sums.sum(axis=0) + _PRIOR_ROWS, cells.counts.sum(axis=0) + _PRIOR_ROWS
        # Scoring some of the units is enough to choose among so few candidates.
        (present,) = np.nonzero(counts > _PRIOR_ROWS)
        some = present[:: 1 + len(cells.sums) * len(present) // _MOST_SCORED_CELLS]
        scored, levels = Squares(cells.sums[:, some], cells.counts[:, some]), np.ones(len(sums))
        base = (sums[some] - scored.sums) / (counts[some] - scored.counts)  # without the cell
        if len(sums) > 1 and _score(scored, base) > _score(scored, np.ones(1)) + _MARGIN * lag:
            levels = sums / counts
        else:
            base = np.ones(base.shape)
        later, base = Squares(scored.sums[lag:], scored.counts[lag:]), base[lag:]
        scores = {(0.0, 1.0): _score(later, base) + _MARGIN * lag}
        excess = scored.excess(levels[some])
        paths = {decay: _smoothed(excess, decay, 0.0)[1:-lag] for decay in _DECAYS}
        for decay, floor in itertools.product(_DECAYS, _FLOORS):
            variances = np.maximum(base + (1 - floor) * paths[decay], floor * base)
            scores[decay, floor] = _score(later, variances)
        decay, floor = max(scores, key=scores.__getitem__)
        weights = (1 - decay) * decay ** np.arange(len(cells.sums))[::-1]
        return cls(decay, floor, lag, levels, weights @ cells.excess(levels))

    def ahead(
        self,
        horizons: Array,
        units: Indices,
        later: Squares | None = None,
        known: Indices | int = 0,
    ) -> Array:
        """The variances of rows so many dates after the last. A unit of -1 is a new one.

        Each row may use the first ``known`` dates of the ``later`` residuals too.
        """
        paths = self.recent[None]
        if later is not None:
            paths = _smoothed(later.excess(self.levels), self.decay, self.recent)
        paths = np.column_stack([paths, paths.mean(axis=1)])
        fading = (1 - self.floor * (1 - self.decay)) ** np.maximum(horizons - known - self.lag, 0)
        excess = (1 - self.floor) * fading * paths[known, units] * (horizons > 0)
        return np.append(self.levels, self.levels.mean())[units] + excess


def _smoothed(values: Array, decay: float, start: Array | float) -> Array:
    """``start``, and then the exponentially weighted mean after each row."""
    steps = np.empty((len(values) + 1, values.shape[1]), order="F")
    steps[0], steps[1:] = start, (1 - decay) * values
    return lapack.dtbtrs(np.full((2, len(steps)), -decay), steps, uplo="L", diag="U")[0]


def _score(cells: Squares, variances: Array) -> float:
    return -0.5 * float(np.sum(cells.counts * np.log(variances) + cells.sums / variances))
