"""What ``loo()`` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import ELPDDataLOO

from bayesreg.inputs import Data
from bayesreg.runtime import Array


@dataclass(kw_only=True, repr=False)
class LooResult(ELPDDataLOO):
    """ArviZ's leave-one-out result, with the held-out predictions and their R^2.

    Attributes
    ----------
    elpd, se, elpd_i, p, pareto_k
        As in ArviZ. ``pareto_k`` is None for exact results, and 0 for a row that was refitted.
    r2, r2_se : float, or Series by target
        ``1 - SSE / SSE0``, against predicting each row by the mean of the others.
    predictions, pit, observed : Series, or DataFrame with a column for each target
        Each row's held-out mean, its predictive distribution function at y, and y itself.
    weights : Series
        The rows' weights.
    refitted : Index
        The rows that were scored by a real refit.
    method : str
        How the other rows were scored.
    """

    pareto_k: Any = None
    r2: Any
    r2_se: Any
    predictions: Any
    pit: Any
    observed: Any
    weights: pd.Series
    refitted: pd.Index
    method: str

    def _header(self) -> str:
        refits = f", {len(self.refitted)} refitted" if len(self.refitted) else ""
        return f"Leave-one-out on {len(self.weights)} rows ({self.method}{refits})."

    def _table(self) -> str:
        if np.ndim(self.r2):
            r2 = pd.DataFrame({"r2": self.r2, "r2_se": self.r2_se}).round(3)
            return f"{super()._table()}\n\n{r2}"
        return f"{super()._table()}\n{'r2':<8} {self.r2:8.3f}  {self.r2_se:7.3f}"


def by_row(data: Data, values: Array, name: str = "y") -> xr.DataArray:
    """Label rows x targets by position, since labels need be neither unique nor storable."""
    coords = {"obs": data.positions, **data.targets.coords}
    return xr.DataArray(data.targets.squeezed(values, 1), coords, list(coords), name)
