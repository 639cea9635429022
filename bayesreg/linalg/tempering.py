"""The likelihood of dated rows, raised to a power below 1 because the rows are not independent."""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesreg.linalg.design import Design, Rotated
from bayesreg.linalg.rows import Rows
from bayesreg.linalg.split_matrix import Matrix, SplitMatrix
from bayesreg.linalg.split_summary import factored_gram
from bayesreg.linalg.summary import Centre, Summary, column_squares
from bayesreg.runtime import Array, Indices


class Tempering(NamedTuple):
    """On a panel, ``k`` tempers the deviations from the date means, and ``date_k`` those means.

    ``ratio`` is the variance of a date's effect over sigma squared.
    """

    k: float
    date_k: float
    ratio: float
    effective_n: float

    @property
    def is_uniform(self) -> bool:
        return self.k == self.date_k and not self.ratio

    def date_weights(self, totals: Array) -> Array:
        """Of the date means, from the rows' total weights, where deviations keep their own."""
        return self.k / self.date_k / (1 / totals + self.ratio)


def group_sums(codes: Indices, values: Array, X: Matrix) -> Array:
    """The rows of X times their values, summed by group."""
    shape = int(codes.max()) + 1, len(codes)
    sums = sparse.csc_array((values, codes, np.arange(len(codes) + 1)), shape)
    if isinstance(X, SplitMatrix):
        return np.asarray(SplitMatrix(sums @ X.dense, X.positions, (sums @ X.rest).tocsr()))
    return sums @ X


class DateMeans(NamedTuple):
    """Each row's date, and each date's weight and weighted means."""

    dates: Indices
    weights: Array
    X: Array
    y: Array

    @classmethod
    def of(cls, rows: Rows, dates: Indices) -> "DateMeans":
        weights = np.bincount(dates, rows.precisions)
        shares = rows.precisions / weights[dates]
        return cls(dates, weights, *(group_sums(dates, shares, one) for one in (rows.X, rows.net)))


def equivalent_rows(rows: Rows, means: DateMeans, tempering: Tempering) -> Rows:
    """Rows whose ordinary sum of squares weighs the date means and deviations as tempered."""
    shares = (tempering.date_weights(means.weights) / means.weights)[means.dates]
    X, y = (
        own[means.dates] + (np.asarray(values) - own[means.dates]) / np.sqrt(shares)[:, None]
        for values, own in ((rows.X, means.X), (rows.net, means.y))
    )
    return Rows(X, y, rows.precisions * shares)


def equivalent_summary(
    summary: Summary, rows: Rows, means: DateMeans, tempering: Tempering
) -> Summary:
    """That of the ``equivalent_rows``, but with the real columns' spreads."""
    totals = summary.totals
    if totals.reflected:
        found = equivalent_rows(rows, means, tempering).summarise(totals.centred)
    else:
        found = _reweighted(summary, means, tempering.date_weights(means.weights))
    squares = totals.x_squares * found.totals.weight / totals.weight
    return found._replace(totals=found.totals._replace(x_squares=squares))


def _reweighted(summary: Summary, means: DateMeans, weights: Array) -> Summary:
    """Swap the date means' part of the Gram matrix, which needs no pass over the rows."""
    totals, root, response, outside = summary
    X = totals.x_centre.deviations(means.X) * (totals.x_squares > 0)
    y, change = totals.y_centre.deviations(means.y), weights - means.weights
    weight = float(weights.sum())
    x_shift, y_shift = (weights @ values * totals.centred / weight for values in (X, y))
    gram = root.T @ root + (X.T * change) @ X - weight * np.outer(x_shift, x_shift)
    cross = root.T @ response + (X.T * change) @ y - weight * np.outer(x_shift, y_shift)
    totals = totals._replace(
        weight=weight,
        x_centre=Centre(totals.x_centre.origin, totals.x_centre.shift + x_shift),
        y_centre=Centre(totals.y_centre.origin, totals.y_centre.shift + y_shift),
        x_squares=np.maximum(gram.diagonal(), 0),
        y_squares=column_squares(response) + outside + change @ y**2 - weight * y_shift**2,
    )
    return factored_gram(totals, gram, cross)


class TemperedDesign(Design):
    """It has the totals, and so the prior and the centres, of the ``plain`` design.

    Its sum of squares is that of the ``equivalent`` design, over k.
    """

    def __init__(self, plain: Design, summary: Summary | None, tempering: Tempering) -> None:
        """``summary`` is the equivalent one, unless the tempering is uniform."""
        self.summary, self.tempering, self.k = summary, tempering, tempering.k
        self._equivalent = own = plain if summary is None else Design(summary, plain.scaling)
        self.totals, self.scaling, self.norms = plain.totals, plain.scaling, plain.norms
        self.width, self.n_targets = plain.width, plain.n_targets
        self.unpenalised_rank, root = own.unpenalised_rank, math.sqrt(tempering.k)
        self.dof = tempering.effective_n - len(own.coupling)
        self.matrix, self.response = own.matrix / root, own.response / root
        self.coupling, self.flat_fit = own.coupling / root, own.flat_fit / root
        self.outside, self.flat_slopes = own.outside / tempering.k, own.flat_slopes * root
        self.flat_level = own.flat_level * root
        if summary is not None and self.totals.centred:  # its fit passes through other centres
            shift = plain.totals.x_centre.deviations(own.totals.x_centre.mean)
            rise = plain.totals.y_centre.deviations(own.totals.y_centre.mean)
            self.coupling[0] = shift[self.scaling.penalised] / self.scaling.divisor
            self.coupling[0] /= self.flat_level[0]
            self.flat_fit[0] = rise / self.flat_level[0]
            self.flat_level -= shift[self.scaling.unpenalised] @ self.flat_slopes
        if own.is_decomposed and len(own.matrix) <= own.width:
            spectrum, components, outside = own.quick_rotation
            spectrum = replace(spectrum, matrix=self.matrix, values=spectrum.values / root)
            self.quick_rotation = Rotated(spectrum, components / root, outside / tempering.k)
        self._plain = plain

    @property
    def equivalent(self) -> Design:
        return self._equivalent

    def rescaled(self, factors: Array) -> Design:
        design = super().rescaled(factors)
        design.flat_slopes, design.flat_level = self.flat_slopes, self.flat_level
        return design

    @cached_property
    def to_plain(self) -> Array:
        """The matrix from its flat coordinates to the plain design's."""
        ours, theirs = (np.vstack([one.flat_slopes, one.flat_level]) for one in (self, self._plain))
        return np.linalg.lstsq(theirs, ours)[0]
