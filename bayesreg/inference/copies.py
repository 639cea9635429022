"""Rows that were entered twice, where the columns can fit every distinct row exactly.

The only evidence about sigma is then the difference within each pair, so it would collapse to 0.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from bayesreg.inputs import Data
from bayesreg.linalg import (
    Design,
    Rows,
    Totals,
    centred_product,
    is_sparse,
    row_squares,
    take_columns,
)
from bayesreg.model import Model
from bayesreg.runtime import Array, Indices, listed, warn
from bayesreg.sampling import LARGEST_COLLAPSED

# Distances are in units of that between two unrelated rows.
_NEAR_IN_X, _NEAR_IN_Y = 0.1, 0.01
_APART = 5  # any other row is this many times further away
_SKETCHED_COLUMNS = 32
_MOST_LOADED = 20  # rows for each column, from Dask


def without_copies(model: Model, data: Data, design: Design) -> Data | None:
    """The data less the later copies of each row, if there are any that would do that harm."""
    totals, scaling = design.totals, design.scaling
    used = np.concatenate([scaling.penalised[design.norms > 0], scaling.unpenalised])
    most = len(used) + totals.centred  # the rows that these columns can interpolate
    may_interpolate = totals.n_rows <= 2 * most or np.all(design.outside < 0.1 * totals.y_squares)
    if totals.is_thin and totals.n_rows > LARGEST_COLLAPSED:
        return None
    if not (may_interpolate and most > 3 and totals.y_squares.all()):
        return None
    if not data.rows.in_memory:
        if totals.n_rows > _MOST_LOADED * most:
            return None
        data = replace(data.outline, rows=data.rows.load())
    # If so few rows are distinct, then any one more than that hold a copy.
    if not _may_hold_copies(totals, data.rows[: most + 1], used):
        return None
    distinct = _distinct(*_in_units(totals, data.rows, used), most)
    if distinct is None or len(distinct) == len(data):
        return None
    fewer = data.only(distinct)
    reduced = model.design(fewer.rows.summarise(totals.centred))
    if not 2 < reduced.dof <= reduced.quick_rotation.spectrum.rank:
        return None
    warn(
        f"The rows {listed(data.index.delete(distinct), 20)} repeat earlier rows in X and y, and "
        "are left out. The columns can fit all the other rows exactly, so such copies would make "
        "sigma collapse to 0. If they are real replicates, give sigma."
    )
    return fewer


def _in_units(totals: Totals, rows: Rows, columns: Indices) -> tuple[Array, Array]:
    """X and y, scaled so that a copy lies within 1 of its original in each."""
    units = totals.spread[columns] * math.sqrt(2 * len(columns)) * _NEAR_IN_X
    if is_sparse(rows.X):  # random combinations of the columns keep the distances
        mixing = np.zeros((rows.X.shape[1], _SKETCHED_COLUMNS))
        mixing[columns] = np.random.default_rng(0).standard_normal(
            (len(columns), _SKETCHED_COLUMNS)
        )
        mixing[columns] /= units[:, None] * math.sqrt(_SKETCHED_COLUMNS)
        X = centred_product(rows.X, totals.x_centre, mixing)
    else:
        X = (take_columns(rows.X, columns) - totals.x_centre.origin[columns]) / units
    y_spread = np.sqrt(2 * totals.y_squares * len(totals.y_squares) / totals.weight)
    return X, totals.y_centre.deviations(rows.net) / (y_spread * _NEAR_IN_Y)


def _may_hold_copies(totals: Totals, rows: Rows, used: Indices) -> bool:
    """A quick look at a few of the columns."""
    X, y = _in_units(
        totals, rows, used[:: 1 if is_sparse(rows.X) else 1 + len(used) // _SKETCHED_COLUMNS]
    )
    points = np.hstack([y[:, :4], X / 3])
    nearest = KDTree(points, balanced_tree=False).query(
        points, [2], distance_upper_bound=math.sqrt(2)
    )
    return bool(np.isfinite(nearest[0]).any())


def _distinct(X: Array, y: Array, most: int) -> Indices | None:
    """The first of each set of copies, unless there are more than ``most`` sets."""
    remaining, firsts = np.arange(len(X)), []
    while len(remaining):
        firsts.append(first := remaining[0])
        if len(firsts) > most:
            return None
        copies = remaining[row_squares(y[remaining] - y[first]) <= 1]
        copies = copies[row_squares(X[copies] - X[first]) <= 1]
        if len(copies) > 1:  # among close neighbours, as in spectra, nearness proves nothing
            squares = row_squares(X - X[first])
            nearest_other = np.delete(squares, copies).min(initial=np.inf)
            copies = copies[squares[copies] * _APART**2 <= nearest_other]
        remaining = np.setdiff1d(remaining, copies, assume_unique=True)
    return np.array(firsts)
