"""What an evaluation returns."""

import html
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesreg.runtime import Array
from bayesreg.statistics import Dependence, cross_validated_se

_SCORES = (
    "r2",
    "r2_se",
    "naive_r2",
    "mse",
    "clark_west_p",
    "elpd",
    "elpd_se",
    "auc",
    "coverage",
    "crps",
)
_MOST_PRINTED = 10


class Pointwise(NamedTuple):
    """Tested rows x targets, in the user's order, with NaN where a target is not scored."""

    losses: Array
    baseline_losses: Array
    log_densities: Array | None
    dependence: Dependence
    crowding: float
    selects: bool = False

    def only(self, rows: Any, targets: Any = slice(None)) -> "Pointwise":
        losses, baseline_losses, densities = (
            None if one is None else one[rows][:, targets] for one in self[:3]
        )
        times, groups = (None if one is None else one[rows] for one in self.dependence[:2])
        dependence = Dependence(times, groups, self.dependence.gap)
        return Pointwise._make([losses, baseline_losses, densities, dependence, *self[4:]])

    def r2_se(self, influence: Array, unexplained: Array | float) -> Array:
        """From each row's influence on an R^2, or on a difference of two."""
        return cross_validated_se(
            self.dependence.mean_se(influence),
            unexplained,
            self.crowding,
            self.dependence.count(len(influence)),
            self.selects,
        )


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Evaluation:
    """Held-out predictions and their scores, from `nested_cv` or `walk_forward`.

    For a 2-D y, each number is a Series by target, and each Series (but ``weights`` and ``times``)
    a DataFrame with a column for each. What does not apply to the model is None.

    Attributes
    ----------
    r2, r2_se : float
        ``1 - SSE / SSE0`` pooled over the test rows, where SSE0 is the error of ``baseline``.
    mse : float
        The weighted mean squared error.
    naive_r2 : float
        For a tuned `Ridge` or `Lasso` with normal noise, the R^2 on the same folds at the one
        penalty that does best on their test rows. It is inflated: a single loop would report it.
    clark_west_p : float
        For forward folds, the one-sided p-value of Clark and West's test that the model has no
        forecasting power beyond ``baseline``.
    ic : Series
        For a panel, the rank correlation of the predictions with y, by date.
    coverage, crps : float
        For a Bayesian model, the share of y within ``intervals``, and the mean continuous ranked
        probability score, which is in the units of y.
    pit : Series
        For a Bayesian model, each row's predictive probability of a value below its y.
    elpd, elpd_se : float
        For a Bayesian model, and for any model of classes or counts, the sum of ``log_densities``.
    auc : float
        For a classifier, the area under the ROC curve. Its ``predictions`` are the probabilities of
        the second class, and ``observed`` is 0 or 1.
    predictions, observed, baseline, weights, log_densities : Series
        In the order and with the labels of the given rows, and NaN where a row was not tested.
        ``baseline`` is by default the mean of the rows that the fit could see. A row that was
        tested several times has its averages.
    intervals : DataFrame
        For a Bayesian model, each row's equal-tailed predictive interval.
    times : Series
        Each row's time, if the rows are dated.
    lams : Series
        The penalty of each fold, which for a Bayesian model is the posterior median. A
        walk-forward fold is labelled by its first test time.
    penalty_applies_to : str
        Whether ``lams`` are for columns of unit variance, or the columns as given.
    coefs : DataFrame
        Folds x features, or x (target, feature).
    method : str
        How the rows were split.
    cautions : tuple of str
        Leaks that a splitter, used as given, lets through. They are printed too.
    """

    method: str
    cautions: tuple[str, ...]
    r2: Any
    r2_se: Any
    mse: Any
    predictions: Any
    observed: Any
    baseline: Any
    weights: pd.Series
    times: pd.Series | None
    is_forward: bool
    is_discrete: bool
    auc: Any = None
    naive_r2: Any = None
    clark_west_p: Any = None
    ic: Any = None
    coverage: Any = None
    crps: Any = None
    pit: Any = None
    elpd: Any = None
    elpd_se: Any = None
    log_densities: Any = None
    intervals: pd.DataFrame | None = None
    lams: Any = None
    penalty_applies_to: str | None = None
    coefs: pd.DataFrame | None = None
    pointwise: Pointwise

    def summary(self) -> pd.DataFrame:
        """The scores, with a row for each target."""
        scores = {name: getattr(self, name) for name in _SCORES}
        present = {name: score for name, score in scores.items() if score is not None}
        if np.ndim(self.r2):
            return pd.DataFrame(present)
        return pd.DataFrame(present, ["y" if self.observed.name is None else self.observed.name])

    def _printed(self) -> pd.DataFrame:
        return self.summary().round({"r2": 10, "naive_r2": 10})  # the null model's 0, not 1e-16

    def _header(self) -> str:
        return f"{self.method}: {self.weights.count():,} of {len(self.weights):,} rows tested."

    def _notes(self) -> list[str]:
        notes = list(self.cautions)
        if self.lams is not None:
            low, middle, high = np.nanquantile(self.lams, [0, 0.5, 1], method="nearest")
            values = f"{low:.3g}" if low == high else f"{middle:.3g} ({low:.3g} to {high:.3g})"
            kind = "lam" if self.intervals is None else "Posterior median of lam"
            notes.append(f"{kind}: {values}, for {self.penalty_applies_to}.")
        if self.ic is not None and self.ic.ndim == 1:
            notes.append(f"The rank correlation by date, ic, has a mean of {self.ic.mean():.3f}.")
        if self.naive_r2 is not None:
            notes.append("naive_r2 picks lam on the test rows, so it is inflated. Report r2.")
        return notes

    def __repr__(self) -> str:
        table = self._printed().to_string(float_format=_brief, max_rows=_MOST_PRINTED)
        return "\n".join([self._header(), table, *self._notes()])

    def _repr_html_(self) -> str:
        table = self._printed().to_html(float_format=_brief, max_rows=_MOST_PRINTED)
        notes = "<br>".join(map(html.escape, self._notes()))
        return f"<p>{html.escape(self._header())}</p>{table}<p>{notes}</p>"


def _brief(value: float) -> str:
    return f"{value:.1f}" if 1e3 <= abs(value) < 1e7 else f"{value:.4g}"
