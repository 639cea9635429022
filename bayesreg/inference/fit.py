"""What every fit holds: the model, the data, and coefficients to predict with."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesreg.inputs import Data
from bayesreg.linalg import Design, Summary
from bayesreg.model import Model
from bayesreg.runtime import Array, blocks

_FAR_OFFSET = 1e4  # in standard deviations


@dataclass(frozen=True, eq=False, repr=False)
class Fit(ABC):
    """``coef`` is targets x features, and ``levels`` the fit at the centre of X less y's centre."""

    model: Model
    data: Data
    design: Design
    coef: Array
    levels: Array
    summary: Summary | None  # unless it is as large as X, and quick to make again

    @property
    @abstractmethod
    def lams(self) -> Array:
        """Each target's penalty, or its posterior median."""

    @cached_property
    def intercept(self) -> Array:
        totals = self.design.totals
        return totals.y_centre.mean + self.levels - self.coef @ totals.x_centre.mean

    def mean(self, X: Array) -> Array:
        """Predictions for validated rows, with a column for each target."""
        if not self._is_far:
            return X @ self.coef.T + self.intercept
        # Centre first, since the intercept and the offsets would cancel each other's digits.
        totals = self.design.totals
        parts = [totals.x_centre.deviations(X[rows]) @ self.coef.T for rows in blocks(*X.shape)]
        return (
            np.concatenate(parts) + (self.levels + totals.y_centre.shift) + totals.y_centre.origin
        )

    @cached_property
    def _is_far(self) -> bool:
        totals = self.design.totals
        far = totals.weight * totals.x_centre.mean**2 > _FAR_OFFSET**2 * totals.x_squares
        return bool(np.any(far & (totals.x_squares > 0)))
