"""What is learned from the training rows and done to X before every fit and prediction."""

from typing import NamedTuple

import numpy as np

from bayesreg.linalg import Rows, is_sparse, take_columns, with_columns
from bayesreg.runtime import Array, Indices


class Preparation(NamedTuple):
    """The numeric ``features`` are limited to their ``bounds``, and a gap takes its ``fill``.

    The fit at the ``prior_mean`` is then set aside, so that every prior is centred on 0.
    """

    features: Indices
    fill: Array | None
    bounds: Array | None
    prior_mean: Array | None = None

    @classmethod
    def of(cls, rows: Rows, features: Indices, imputes: bool, clip: float | None) -> "Preparation":
        if not imputes and clip is None:
            return cls(features[:0], None, None)
        values, bounds = take_columns(rows.X, features), None
        if clip is not None:
            bounds = _bounds(values, clip)
            values = np.clip(values, *bounds)
        return cls(features, _means(values, rows.precisions) if imputes else None, bounds)

    def __call__(self, rows: Rows) -> Rows:
        values = take_columns(rows.X, self.features)
        if self.bounds is not None:
            values = np.clip(values, *self.bounds)
        if self.fill is not None:
            values = np.where(np.isnan(values), self.fill, values)
        X = rows.X
        if len(self.features):
            X = with_columns(np.asarray(X) if is_sparse(X) else X, self.features, values)
        return rows.but(
            X=X, anchor=None if self.prior_mean is None else X @ self.prior_mean[:, None]
        )


def _means(values: Array, weights: Array) -> Array:
    weights = ~np.isnan(values) * weights[:, None]
    origin = np.nan_to_num(np.fmin.reduce(values, axis=0))
    totals = np.nansum((values - origin) * weights, axis=0)
    return origin + totals / np.maximum(weights.sum(axis=0), 1e-300)


def _bounds(values: Array, clip: float) -> Array:
    """A column whose quartiles are equal, as a rare indicator's are, is left alone."""
    ordered, last = np.sort(values, axis=0), np.maximum(np.sum(~np.isnan(values), axis=0) - 1, 0)
    at = np.outer([0.25, 0.5, 0.75], last)  # nanquantile would loop over the columns
    below, above = (
        np.take_along_axis(ordered, end(at).astype(int), 0) for end in (np.floor, np.ceil)
    )
    lower, median, upper = np.nan_to_num(below + (above - below) * (at % 1))
    return median + np.outer([-clip, clip], np.where(upper > lower, upper - lower, np.inf))
