"""What ``select()`` returns."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.estimators.base import read_for
from bayesreg.estimators.report import SummaryFrame, to_html
from bayesreg.inference import BayesianFit, Ranking, linear_of
from bayesreg.inputs import as_frame, unpack, whole
from bayesreg.runtime import Array, listed

_CLEAR_GAIN = 3.0  # standard errors, which allows for its being the best of many sizes


@dataclass(frozen=True, eq=False, repr=False)
class ShortList:
    """A ranking of the columns, how well the first few predict, and how many to keep.

    Attributes
    ----------
    ranking : list
        The names of the columns, in the order in which they entered.
    size : int
        The fewest columns whose held-out score is within one standard error of the whole model's.
        The best size takes the whole model's place if no size comes that near it, or if the best
        size beats both it and the empty model by three standard errors. The printed result says
        which.
    features : list
        The first ``size`` of ``ranking``.
    curve : DataFrame
        By ``size``, from 0: the ``column`` that entered, the held-out ``score``, and its ``diff``
        from the whole model's with the standard error ``diff_se``. Each fold has its own ranking,
        so a score is for searching to that size, and not for those very columns.
    metric : str
        The score is ``"r2"`` for normal noise, and otherwise the mean ``"log score"``.
    full_score : float
        That of the whole model.
    coef, intercept : Series, float
        Of the projection onto ``features``.
    """

    ranking: list[Hashable]
    size: int
    curve: pd.DataFrame
    metric: str
    full_score: float
    _verdict: str
    _fit: BayesianFit
    _search: Ranking
    _owner: str

    @classmethod
    def of(cls, fit: BayesianFit, search: Ranking, owner: str) -> "ShortList":
        losses, baseline = search.losses, search.baseline_losses
        unit = 1.0 if baseline is None else baseline.mean()
        scores = (baseline is not None) - losses.mean(axis=0) / unit
        gains = (losses[:, -1:] - losses[:, :-1]) / unit
        ranking = fit.data.schema.names[search.columns].tolist()
        curve = pd.DataFrame(
            {
                "column": pd.array([None, *ranking], object),
                "score": scores[:-1],
                "diff": gains.mean(axis=0),
                "diff_se": search.dependence.mean_se(gains),
            }
        ).rename_axis("size")
        size, verdict = _suggestion(search, ranking)
        return cls(
            ranking,
            size,
            curve,
            "log score" if baseline is None else "r2",
            float(scores[-1]),
            verdict,
            fit,
            search,
            owner,
        )

    @property
    def features(self) -> list[Hashable]:
        return self.ranking[: self.size]

    @property
    def coef(self) -> pd.Series:
        schema = self._fit.data.schema
        own = [
            at for column in self._search.columns[: self.size] for at in schema.features_of(column)
        ]
        return pd.Series(
            self._search.models[self.size].coef[own], schema.features[own], name="coef"
        )

    @property
    def intercept(self) -> float:
        totals, (coef, level) = self._fit.design.totals, self._search.models[self.size]
        return float(totals.y_centre.mean[0] + level - coef @ totals.x_centre.mean)

    def predict(self, X: Any, size: int | None = None, *, offset: Any = None) -> Any:
        """As the model's own ``predict``, from the first ``size`` columns alone.

        Unless the model has a formula, a labelled X may lack the other columns.
        """
        means, classes = self._means(X, size, offset), self._fit.data.targets.classes
        return means if classes is None else classes[(means > 0.5).astype(int)]

    def predict_proba(self, X: Any, size: int | None = None, *, offset: Any = None) -> Array:
        """For ``"bernoulli"``, rows x 2: the probability of each class."""
        if not self._fit.model.family.is_binary:
            raise ValueError("predict_proba is for family='bernoulli'. Use predict.")
        return np.column_stack([1 - (means := self._means(X, size, offset)), means])

    def _means(self, X: Any, size: int | None, offset: Any) -> Array:
        fit, size = self._fit, self.size if size is None else whole("size", size, 0)
        if size > len(self.ranking):
            raise ValueError(f"size is {size}, but only {len(self.ranking)} columns were ranked.")
        rows = read_for(fit, self._completed(X, size), None, None, self._owner, offset).rows
        return fit.model.family.mean(
            linear_of(fit, self._search.models[size], fit.prepared(rows))[:, 0]
        )

    def _completed(self, X: Any, size: int) -> Any:
        """X with harmless values in place of the columns that it lacks and that play no part."""
        schema, table = self._fit.data.schema, unpack(X, "X")
        if schema.formula is not None or schema.columns is None or table.columns is None:
            return X
        absent = np.setdiff1d(
            np.flatnonzero(~schema.columns.isin(table.columns)), self._search.columns[:size]
        )
        if not len(absent):
            return X
        frame = as_frame(table)
        fills = {
            schema.columns[at]: schema.levels[at][0] if at in schema.levels else 0.0
            for at in absent
        }
        return pd.concat([frame, pd.DataFrame(fills, frame.index)], axis=1)

    def summary(self) -> pd.DataFrame:
        """The ``curve``, with the suggestion printed below it."""
        frame = SummaryFrame(self.curve.fillna({"column": ""}))
        frame.attrs["notes"] = [
            f"The whole model's held-out {self.metric} is {self.full_score:.3f}.",
            self._verdict,
        ]
        return frame

    def __repr__(self) -> str:
        return repr(self.summary().round(3))

    def _repr_html_(self) -> str:
        return to_html(self.summary().round(3))


def _suggestion(search: Ranking, ranking: list[Hashable]) -> tuple[int, str]:
    """The smallest size near the whole model, or else near the best size, and a sentence on it."""
    losses, mean_se = search.losses, search.dependence.mean_se

    def near(rival: int) -> np.ndarray:
        gains = losses[:, [rival]] - losses[:, :-1]
        return gains.mean(axis=0) + mean_se(gains) >= -1e-9 * np.abs(losses[:, 0]).mean()

    best = int(losses[:, :-1].mean(axis=0).argmin())
    leads = losses[:, [0, -1]] - losses[:, [best]]  # over no column, and over all of them
    rival, aim, advice = best, f"the best size, {best}, which clearly beats it", ""
    if not near(-1).any():
        aim, advice = f"the best size, {best}", " No size comes that near the whole model."
        advice += " Raise max_size." * (best > 0.8 * len(ranking))
    elif not all(leads.mean(axis=0) > _CLEAR_GAIN * mean_se(leads)):
        rival, aim = -1, "it"
    size = int(near(rival).argmax())
    names = listed(ranking[:size], 10) or "none is needed"
    return size, f"{size} column(s) come within one standard error of {aim}: {names}.{advice}"
