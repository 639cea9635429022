"""What is learned from the training rows and done to X before every fit and prediction."""

from typing import NamedTuple

import numpy as np

from bayesreg.linalg import Rows, take_columns, with_columns
from bayesreg.runtime import Array, Indices


class Preparation(NamedTuple):
    """A gap in one of the numeric ``features`` takes its ``fill``, the training mean."""

    features: Indices
    fill: Array

    @classmethod
    def of(cls, rows: Rows, features: Indices) -> "Preparation":
        values = take_columns(rows.X, features)
        weights = ~np.isnan(values) * rows.precisions[:, None]
        origin = np.nan_to_num(np.fmin.reduce(values, axis=0))
        totals = np.nansum((values - origin) * weights, axis=0)
        return cls(features, origin + totals / np.maximum(weights.sum(axis=0), 1e-300))

    def __call__(self, rows: Rows) -> Rows:
        values = take_columns(rows.X, self.features)
        X = with_columns(rows.X, self.features, np.where(np.isnan(values), self.fill, values))
        return Rows(X, rows.y, rows.weights, rows.unseen)
