"""What ``loo()`` returns."""

import html
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats import ELPDDataLOO

from bayesreg.inputs import Data
from bayesreg.runtime import Array, Indices, listed


@dataclass(kw_only=True, repr=False)
class LooResult(ELPDDataLOO):
    """ArviZ's leave-one-out result, with the held-out predictions and their R^2.

    Attributes
    ----------
    elpd, se, elpd_i, p, pareto_k
        As in ArviZ. ``pareto_k`` is 0 for a row that was scored exactly or by a refit, or whose
        importance weights are so nearly equal that their tail cannot matter.
    r2, r2_se : float, or Series by target
        ``1 - SSE / SSE0``, against predicting each row by the mean of the others.
    auc : float
        For ``"bernoulli"``, the area under the ROC curve of the held-out probabilities.
    predictions, pit, observed : Series, or DataFrame with a column for each target
        Each row's held-out mean, its predictive distribution function at y, and y itself.
    weights : Series
        The rows' weights.
    refitted : Index
        The rows that were scored by a real refit.
    undefined : Index
        The rows without which y is an exact function of X. They have no held-out density, so
        their ``elpd_i`` is NaN and ``elpd`` leaves them out.
    method : str
        How the other rows were scored.
    """

    r2: Any
    r2_se: Any
    predictions: Any
    pit: Any
    observed: Any
    weights: pd.Series
    refitted: pd.Index
    undefined: pd.Index
    method: str
    auc: float | None
    is_discrete: bool
    groups: Indices | None
    crowding: float  # as in ``cross_validated_se``

    def summary(self) -> pd.DataFrame:
        """The scores and their standard errors."""
        r2 = pd.DataFrame({"estimate": self.r2, "se": self.r2_se}, getattr(self.r2, "index", [""]))
        totals = pd.DataFrame(
            {"estimate": [self.elpd, self.p], "se": [self.se, np.nan]}, ["elpd", "p"]
        )
        if self.auc is not None:
            r2 = pd.concat(
                [r2.rename(lambda _: "r2"), pd.DataFrame({"estimate": self.auc}, ["auc"])]
            )
            return pd.concat([totals, r2])
        return pd.concat([totals, r2.rename(lambda target: f"r2 {target}".strip())])

    def _lines(self) -> tuple[str, list[str]]:
        refits = f", {len(self.refitted):,} refitted" if len(self.refitted) else ""
        notes = []
        if not self.method.startswith("exact"):
            notes.append(f"The largest Pareto k is {float(self.pareto_k.max()):.2f}.")
        if len(self.undefined):
            notes.append(
                f"elpd leaves out the row(s) {listed(self.undefined)}, which have no held-out "
                "density: without such a row, y is constant or an exact function of X."
            )
        kind = (
            "Leave-one-out on"
            if self.groups is None
            else f"Leaving out each of {self.groups.max() + 1:,} groups of"
        )
        return f"{kind} {len(self.weights):,} rows ({self.method}{refits}).", notes

    def __str__(self) -> str:
        (header, notes), table = self._lines(), self.summary()
        return "\n".join(
            [header, table.to_string(float_format="{:.3f}".format, na_rep="", max_rows=12), *notes]
        )

    __repr__ = __str__

    def _repr_html_(self) -> str:
        (header, notes), table = self._lines(), self.summary()
        text = table.to_html(float_format="{:.3f}".format, na_rep="", max_rows=12)
        return f"<p>{html.escape(header)}</p>{text}<p>{'<br>'.join(map(html.escape, notes))}</p>"


def by_row(data: Data, values: Array, name: str = "y") -> xr.DataArray:
    """Label rows x targets by position, since labels need be neither unique nor storable."""
    coords = {"obs": data.positions, **data.targets.coords}
    return xr.DataArray(data.targets.squeezed(values, 1), coords, list(coords), name)
