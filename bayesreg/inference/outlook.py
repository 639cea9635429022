"""What a fit to dated rows expects of the noise in later ones."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesreg.inputs import Data
from bayesreg.runtime import Array, Indices
from bayesreg.statistics import Squares, Volatility, persistence

_EMPTIEST_PANEL = 20  # cells for each row, beyond which the units share one variance


class Later(NamedTuple):
    """Rows that followed the training ones, and for each new row how many dates of them it sees."""

    squares: Array  # rows x targets: weighted squared errors, or NaN
    dates: Indices  # counted from 0
    units: pd.Categorical | None
    known: Indices


class Outlook(NamedTuple):
    """By target, the ``volatility``, and the ``inflation`` of sigma squared by date effects.

    ``last`` and ``spacing`` place new dates, in the numbers of ``Data.instants``.
    """

    volatility: list[Volatility]
    inflation: Array
    units: pd.Index | None
    last: float
    spacing: float
    is_calendar: bool

    @classmethod
    def of(cls, data: Data, residuals: Array, inflation: Array, gap: int) -> "Outlook":
        dates, units, weights = data.date_numbers, data.panel_units, data.rows.precisions
        count = int(dates.max()) + 1
        if units is not None and count * len(units.categories) > _EMPTIEST_PANEL * len(data):
            units = None
        labels, volatility = None if units is None else units.categories, []
        for own in residuals.T:
            squares = weights * own**2
            squares /= squares.mean() or 1.0
            # Overlapping errors are not known, in full, until so many dates later.
            overlap = persistence(np.bincount(dates, own * np.sqrt(weights))[:, None])[1][0]
            cells = _cells(squares, dates, _positions(labels, units, len(data)), count, labels)
            volatility.append(Volatility.of(cells, max(gap, int(overlap)) + 1))
        instants, is_calendar = data.instants or (np.zeros(1), False)
        steps = np.diff(instants := np.unique(instants))
        spacing = float(steps.mean()) if len(steps) else np.inf
        return cls(volatility, inflation, labels, float(instants[-1]), spacing, is_calendar)

    def horizons(self, new: Data) -> Array:
        """How many dates after the last each row is. An undated one is taken to be the next."""
        instants, is_calendar = new.instants or (None, None)
        if instants is None or is_calendar != self.is_calendar:
            return np.ones(len(new))
        return (instants - self.last) / self.spacing

    def variances(
        self,
        horizons: np.ndarray,
        units: pd.Categorical | None,
        sigma: Array,
        later: Later | None = None,
    ) -> Array:
        """Rows x targets: the multiples of sigma squared that rows of unit weight have."""
        positions, parts = _positions(self.units, units, len(horizons)), []
        for target, volatility in enumerate(self.volatility):
            if later is None or volatility.floor == 1:
                parts.append(volatility.ahead(horizons, positions))
                continue
            squares = later.squares[:, target] / (sigma[target] ** 2 * self.inflation[target])
            at = _positions(self.units, later.units, len(squares))
            kept = np.isfinite(squares) & (at >= 0)
            count = int(later.known.max())
            cells = _cells(squares[kept], later.dates[kept], at[kept], count, self.units)
            parts.append(volatility.ahead(horizons, positions, cells, later.known))
        return np.column_stack(parts) * self.inflation


def _positions(labels: pd.Index | None, units: pd.Categorical | None, count: int) -> Indices:
    """Of each row's unit among the labels, or -1. Without labels, all are one unit."""
    if labels is None or units is None:
        return np.full(count, 0 if labels is None else -1)
    return np.append(labels.get_indexer(units.categories), -1)[units.codes]


def _cells(
    squares: Array, dates: Indices, units: Indices, count: int, labels: pd.Index | None
) -> Squares:
    return Squares.of(squares, dates, units, (count, 1 if labels is None else len(labels)))
