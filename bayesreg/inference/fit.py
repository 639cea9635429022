"""What every fit holds: the model, the data, and coefficients to predict with."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesreg.inputs import Data
from bayesreg.linalg import Design, Rows, Summary, centred_product, row_squares
from bayesreg.model import Centring, Model, Preparation
from bayesreg.runtime import Array, Indices, blocks


@dataclass(frozen=True, eq=False, repr=False)
class Fit(ABC):
    """``coef`` is targets x features, and ``levels`` the fit at the centre of X less y's centre.

    ``coef`` and ``intercept`` are raw, and ``reported`` has the factors centred.
    """

    model: Model
    data: Data
    design: Design
    coef: Array
    levels: Array
    summary: Summary | None  # unless it is as large as X, and quick to make again
    preparation: Preparation | None

    @property
    @abstractmethod
    def lams(self) -> Array:
        """Each target's penalty, or its posterior median."""

    @cached_property
    def intercept(self) -> Array:
        totals = self.design.totals
        return totals.y_centre.mean + self.levels - self.coef @ totals.x_centre.mean

    @cached_property
    def centring(self) -> Centring:
        return self.model.centring(self.design.totals)

    @cached_property
    def reported(self) -> tuple[Array, Array]:
        coef, gain = self.centring.report(self.coef)
        return coef, self.intercept + gain

    def prepared(self, rows: Rows) -> Rows:
        return rows if self.preparation is None else self.preparation(rows)

    def mean(self, rows: Rows) -> Array:
        """Predictions for validated rows, with a column for each target."""
        return self.model.family.mean(self.linear(rows))

    def log_odds(self, rows: Rows) -> Array:
        """Of the ``mean`` of a yes/no y."""
        return self.linear(rows)

    def linear(self, rows: Rows) -> Array:
        """The linear predictor, at these coefficients."""
        rows, totals = self.prepared(rows), self.design.totals
        X = rows.X
        if self._is_far:  # centre first, or the intercept and X would cancel each other's digits
            parts = [
                centred_product(X[at], totals.x_centre, self.coef.T) for at in blocks(*X.shape)
            ]
            fitted = np.concatenate(parts) + (self.levels + totals.y_centre.shift)
            fitted += totals.y_centre.origin
        else:
            fitted = X @ self.coef.T + self.intercept
        return fitted if rows.offset is rows.anchor is None else fitted + rows.offsets[:, None]

    def spread_of(self, features: Indices) -> float:
        """The sd over the training rows of these features' part in the fit, pooled over targets."""
        coef, totals = self.reported[0][:, features].T, self.design.totals
        if totals.is_thin:  # exact for one factor's levels, which no row has two of
            means = totals.x_centre.mean[features]
            raw = totals.x_squares[features] + totals.weight * means**2
            squares: Any = max(
                np.sum(raw @ coef**2) - totals.weight * np.sum((means @ coef) ** 2), 0
            )
        elif self.summary is not None:
            squares = np.sum((self.summary.root[:, features] @ coef) ** 2)
        else:
            slopes, rows = np.zeros(self.coef.T.shape), self.data.rows
            slopes[features] = coef
            fitted = centred_product(rows.X, totals.x_centre, slopes)
            squares = rows.precisions @ row_squares(fitted)
        return math.sqrt(squares / totals.weight / len(self.coef))

    def importances(self) -> Array:
        """``spread_of`` the features that each column of the table goes into."""
        schema = self.data.schema
        alone = np.sqrt(np.mean(self.reported[0] ** 2, axis=0)) * self.design.totals.spread
        if schema.is_plain and schema.formula is None:
            return alone
        return np.array(
            [
                alone[own[0]] if len(own) == 1 else self.spread_of(own)
                for own in schema.features_by_input()
            ]
        )

    @cached_property
    def _is_far(self) -> bool:
        return self.design.totals.is_far
