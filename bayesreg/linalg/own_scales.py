"""Leaving out a row that helps to set the columns' scales.

Standardising divides each column by a spread that the held-out row has raised, so the row looks
less extreme than it would to a real refit. That flatters the fit on columns with heavy tails.
"""

import math
from collections.abc import Iterator

import numpy as np

from bayesreg.linalg.design import Design, Scaling
from bayesreg.linalg.leverage import Geometry
from bayesreg.linalg.rows import Rows
from bayesreg.linalg.split_matrix import take_columns
from bayesreg.linalg.summary import Totals, merge
from bayesreg.runtime import Array, Indices, Selection, blocks

_LEAST_CHANGE = 0.02  # in a row's held-out variance
_WHOLE_SHARE = 1 - 1e-9
_SAMPLED_COLUMNS, _LARGE_SHARE = 128, 0.2


def variance_growth(design: Design, rows: Rows) -> Array:
    """Rows x penalised columns: the factor on each prior variance once that row is left out.

    It is 0 where the column is constant in the other rows, since a refit drops such a column.
    """
    share, is_scaled = _shares(design, rows), design.scaling.standardized[design.scaling.penalised]
    others = 1 - rows.precisions[:, None] / design.totals.weight
    growth = others / np.where(share < _WHOLE_SHARE, 1 - share, np.inf)
    return np.where(is_scaled, growth, 1.0)


def sets_own_scales(design: Design, block: Geometry, complement: Array) -> np.ndarray:
    """The rows whose held-out prediction their own part in the scales would sway.

    ``complement`` is each row's ``g`` at a typical penalty.
    """
    if not design.scaling.standardized.any():
        return np.zeros(len(complement), dtype=bool)
    # Normal columns raise a row's squared length by about three times its share of the weight,
    # which the learned penalty absorbs. ``limit`` allows for their scatter around that too.
    weight = block.rows.precisions / design.totals.weight
    usual = 0.05 + 3 * weight
    limit = usual + weight * (30 / math.sqrt(max(len(design.norms), 1)) + 60 * weight)
    # No share of a column exceeds the least-squares leverage, which clears most rows of tall data.
    is_suspect, stretches = block.slack * (1 + usual) < 1, np.zeros(len(weight))
    is_wide = len(design.norms) > 2 * _SAMPLED_COLUMNS and isinstance(block.rows.X, np.ndarray)
    if is_wide and is_suspect.any():  # a sample of the columns clears most rows of normal data
        is_suspect &= (
            stretch(design, block.rows, _telling_columns(design, block.rows)) > 0.7 * usual
        )
    suspects = np.flatnonzero(is_suspect)
    for piece in blocks(len(suspects), design.width, least=1):
        stretches[suspects[piece]] = stretch(design, block.rows[suspects[piece]])
    has_heavy_tails = np.mean(stretches > limit) > 0.2
    from_prior = 1 - block.slack / np.maximum(complement, 1e-300)
    is_far = stretches > (usual if has_heavy_tails else limit)
    return is_far & (stretches * from_prior > _LEAST_CHANGE)


def designs_without(
    design: Design, rows: Rows, chosen: Indices, rescales: np.ndarray
) -> Iterator[Design]:
    """For each chosen row, the others' design: at their own scales where it ``rescales``."""
    centred, width = design.totals.centred, design.width
    is_tall = len(rows) - len(chosen) > 2 * width
    if len(chosen) and is_tall:  # one pass over the rest serves them all
        rest = rows[np.setdiff1d(np.arange(len(rows)), chosen)].summarise(centred)
        rows = rows[chosen].load()
    for at, row in enumerate(chosen.tolist()):
        if not is_tall:
            summary = rows.without(row).summarise(centred)
        else:
            summary = merge([rest, rows.without(at).summarise(centred)]) if len(rows) > 1 else rest
        yield Design(
            summary,
            _own_scaling(design.scaling, summary.totals) if rescales[at] else design.scaling,
        )


def _own_scaling(scaling: Scaling, totals: Totals) -> Scaling:
    varies, penalised = totals.x_squares > 0, scaling.penalised
    scale = np.where(scaling.standardized & varies, totals.spread, 1.0)
    divisor = scaling.divisor * (scale / scaling.scale)[penalised]
    kept = (varies | ~scaling.standardized)[penalised]
    return scaling._replace(scale=scale, penalised=penalised[kept], divisor=divisor[kept])


def _shares(design: Design, rows: Rows, columns: Selection = slice(None)) -> Array:
    """Rows x penalised columns: how much of the column's sum of squares goes with that row."""
    totals, features, weights = design.totals, design.scaling.penalised[columns], rows.precisions
    X = rows.X if len(features) == design.width else take_columns(rows.X, features)
    shares = totals.x_centre.at(features).deviations(X)
    shares *= shares
    shares /= np.where(design.norms[columns] > 0, totals.x_squares[features], np.inf)
    shares *= (weights / (1 - totals.centred * weights / totals.weight))[:, None]
    return shares


def stretch(design: Design, rows: Rows, columns: Selection = slice(None)) -> Array:
    """By how much each row's squared length grows at the scales of the other rows.

    It may be judged from some of the penalised ``columns``.
    """
    shares, sizes = _shares(design, rows, columns), design.norms[columns] ** 2
    length = shares @ sizes
    np.divide(shares * shares, np.maximum(1 - shares, 1 - _WHOLE_SHARE), out=shares)
    is_scaled = design.scaling.standardized[design.scaling.penalised[columns]]
    return shares @ (sizes * is_scaled) / np.where(length > 0, length, 1.0)


def _telling_columns(design: Design, rows: Rows) -> Indices:
    """Evenly spaced penalised columns, and every one in which some row has a large share."""
    totals, mean = design.totals, design.totals.x_centre.mean
    reach = np.maximum(rows.X.max(axis=0) - mean, mean - rows.X.min(axis=0))
    is_telling = rows.precisions.max() * reach**2 > _LARGE_SHARE * totals.x_squares
    is_telling = is_telling[design.scaling.penalised]
    is_telling[:: len(is_telling) // _SAMPLED_COLUMNS] = True
    return np.flatnonzero(is_telling)
