"""Several models' held-out scores in one table, with paired differences."""

from collections.abc import Hashable, Mapping
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesreg.estimators.bayesian import BayesianEstimator
from bayesreg.estimators.report import SummaryFrame
from bayesreg.evaluation.result import Evaluation, Pointwise
from bayesreg.runtime import Array
from bayesreg.statistics import Dependence, auc, leave_one_out_baseline, r2_terms

_COLUMNS = ["r2", "r2_se", "r2_diff", "r2_diff_se", "mse"]
_ELPD_COLUMNS = ["elpd", "elpd_se", "elpd_diff", "elpd_diff_se", "weight", "se", "dse"]


class _Entry(NamedTuple):
    """One model's tested rows. ``observed`` and ``mse`` have a column or value for each target."""

    observed: pd.DataFrame
    weights: Array
    mse: Array
    scores: Pointwise
    is_labelled: bool
    is_discrete: bool
    predictions: Array | None  # where they are probabilities

    def only(self, rows: Any, targets: Any = slice(None)) -> "_Entry":
        """Of a forward evaluation, which tests each row once."""
        scores, weights = self.scores.only(rows, targets), self.weights[rows]
        mse = scores.losses.sum(axis=0) / weights.sum()
        predictions = None if self.predictions is None else self.predictions[rows]
        observed = self.observed.iloc[rows, targets]
        return _Entry(
            observed, weights, mse, scores, self.is_labelled, self.is_discrete, predictions
        )

    @property
    def repeats(self) -> float:
        """How often a row was tested, on average: ``scores`` sums over the repeats."""
        total = self.mse.sum() * self.weights.sum()
        return float(self.scores.losses.sum() / total) if total else 1.0


def compare(models: Mapping[Hashable, Any]) -> pd.DataFrame:
    """Rank models by their scores on the same held-out rows.

    Parameters
    ----------
    models : dict
        By name: fitted Bayesian models, which are scored by their ``loo()``, or the results of
        ``loo()``, `nested_cv` and `walk_forward`. All must have tested the same rows of the same
        y, in the same order and with the same weights. Forecasts are scored on the rows that they
        share, with a note.

    Returns
    -------
    DataFrame
        A row for each model (within each target of a 2-D y), best first: by ``elpd`` if all have
        one, and otherwise by ``mse``. ``r2_diff`` is from the first row, against its baseline, and
        ``elpd_diff`` from the highest elpd. Their standard errors are of the row-by-row
        differences, and allow for times and groups. ``weight`` is ArviZ's stacking weight. ``se``
        and ``dse`` repeat the elpd's two standard errors under the names that ArviZ plots.
        Classifiers have an ``auc`` too.
    """
    if not isinstance(models, Mapping) or not models:
        raise ValueError("compare takes a dict of models or results by name, with at least one.")
    entries = {name: _entry(name, model) for name, model in models.items()}
    notes = [
        f"{name}: {caution}"
        for name, model in models.items()
        for caution in getattr(model, "cautions", ())
    ]
    _require_one_kind(entries)
    if all(getattr(model, "is_forward", False) for model in models.values()):
        entries = _on_shared_rows(entries, notes)
    first, reference = next(iter(entries.items()))
    for name, entry in entries.items():
        if (fault := _mismatch(reference, entry)) is not None:
            raise ValueError(f"{first!r} and {name!r} cannot be compared: {fault}")
    targets = reference.observed.columns
    tables = [_table(*_scored_for(entries, target)) for target in range(len(targets))]
    table = SummaryFrame(tables[0] if len(tables) == 1 else pd.concat(tables, keys=targets))
    table.attrs["notes"] = notes
    densities = [
        np.isnan(one.log_densities) & ~np.isnan(one.losses)
        for one in (entry.scores for entry in entries.values())
        if one.log_densities is not None
    ]
    if count := np.sum(np.any([one.any(axis=1) for one in densities], axis=0)):
        notes.append(f"elpd leaves out {count} row(s) that have no held-out density.")
    return table


def _on_shared_rows(entries: dict[Hashable, _Entry], notes: list[str]) -> dict[Hashable, _Entry]:
    """Forecasts that start or end at different dates are scored where they overlap."""
    labels = [entry.observed.index for entry in entries.values()]
    if all(one.equals(labels[0]) for one in labels) or not all(one.is_unique for one in labels):
        return entries
    if not len(shared := reduce(partial(pd.Index.intersection, sort=False), labels)):
        return entries
    notes.append(
        f"The results tested different rows. All are scored on the {len(shared):,} that they "
        f"share, from {shared[0]} to {shared[-1]}."
    )
    return {name: one.only(one.observed.index.get_indexer(shared)) for name, one in entries.items()}


def _scored_for(entries: dict[Hashable, _Entry], target: int) -> tuple[dict[Hashable, _Entry], int]:
    """The entries on the rows where all score this target, and its column in them."""
    is_scored = ~np.isnan(sum(entry.scores.losses[:, target] for entry in entries.values()))
    if is_scored.all():
        return entries, target
    return {name: entry.only(is_scored, [target]) for name, entry in entries.items()}, 0


def _entry(name: Hashable, model: Any) -> _Entry:
    if isinstance(model, Evaluation):
        tested = model.weights.notna().to_numpy()
        observed, weights = pd.DataFrame(model.observed)[tested], model.weights.to_numpy()[tested]
        return _Entry(
            observed, weights, np.atleast_1d(model.mse), model.pointwise, *_traits(model, tested)
        )
    from bayesreg.inference.loo.result import LooResult

    if isinstance(model, BayesianEstimator):
        try:
            model = model.loo()
        except Exception as error:
            error.add_note(f"compare scores {name!r} by its loo(). It takes results too.")
            raise
    if not isinstance(model, LooResult):
        raise TypeError(
            f"{name!r} is a {type(model).__name__}, which has no held-out predictions. Pass a "
            "fitted Bayesian model, or the result of nested_cv, walk_forward or a model's loo()."
        )
    observed, weights = pd.DataFrame(model.observed), model.weights.to_numpy()
    y = observed.to_numpy()
    losses = weights[:, None] * (y - pd.DataFrame(model.predictions).to_numpy()) ** 2
    baseline_losses = weights[:, None] * leave_one_out_baseline(y, weights, model.groups) ** 2
    densities = model.elpd_i.transpose("obs", ...).to_numpy().reshape(y.shape)
    scores = Pointwise(
        losses, baseline_losses, densities, Dependence(groups=model.groups), model.crowding
    )
    return _Entry(
        observed, weights, losses.sum(axis=0) / weights.sum(), scores, *_traits(model, slice(None))
    )


def _traits(result: Any, rows: Any) -> tuple[bool, bool, Array | None]:
    """The last fields of an ``_Entry``."""
    index, predictions = result.weights.index, None
    if result.auc is not None:
        predictions = result.predictions.to_numpy()[rows]
    return not index.equals(pd.RangeIndex(len(index))), result.is_discrete, predictions


def _require_one_kind(entries: dict[Hashable, _Entry]) -> None:
    kinds = {
        one.is_discrete: name
        for name, one in entries.items()
        if one.scores.log_densities is not None
    }
    if len(kinds) > 1:
        raise ValueError(
            f"{kinds[True]!r} gives each y a probability, and {kinds[False]!r} gives it a density, "
            "so their elpds cannot be ranked. Compare models of one kind, or read the r2 of each."
        )


def _mismatch(one: _Entry, other: _Entry) -> str | None:
    """Why the two entries' rows do not pair up, if they do not."""
    a, b = one.observed, other.observed
    if a.shape[1] != b.shape[1] or (a.shape[1] > 1 and not a.columns.equals(b.columns)):
        return "they have different targets. Give y the same columns, in the same order."
    same_rows = "Use the same rows for both. Only forecasts are compared on those they share."
    if len(a) != len(b):
        return f"they were tested on different rows ({len(a)} and {len(b)} of them). {same_rows}"
    same_y = np.array_equal(a.to_numpy(), b.to_numpy(), equal_nan=True)
    same_labels = a.index.equals(b.index)
    # Where either has no labels, y alone must tell.
    by_label = one.is_labelled and other.is_labelled
    if not same_y or (by_label and not same_labels):
        reordered = not same_y and np.array_equal(np.sort(a, axis=0), np.sort(b, axis=0))
        if reordered or (by_label and not same_labels and a.index.isin(b.index).all()):
            return "their rows are in a different order. Put them in one order before fitting."
        if not same_labels and one.is_labelled == other.is_labelled:
            return f"they were tested on different rows. {same_rows}"
        return "they have different values of y. Scores compare only on one y, in one unit."
    if not np.allclose(one.weights, other.weights, rtol=1e-12, atol=0):
        return "they have different weights. Give both the same sample_weight."
    return None


def _table(entries: dict[Hashable, _Entry], target: int) -> pd.DataFrame:
    names, everyone = pd.Index(list(entries), name="model", tupleize_cols=False), entries.values()
    scores = [entry.scores for entry in everyone]

    def paired_se(terms: Array) -> Array:
        """Rows that depend on each other for one model do so for any difference."""
        return np.array([one.dependence.mean_se(terms) for one in scores]).max(axis=0)

    def own_se(terms: Array, chosen: list[Pointwise]) -> Array:
        pairs = zip(chosen, terms.T, strict=True)
        return np.concatenate([one.dependence.mean_se(column[:, None]) for one, column in pairs])

    losses = np.column_stack([one.losses[:, target] for one in scores])
    baselines = np.column_stack([one.baseline_losses[:, target] for one in scores])
    r2, influence = r2_terms(losses, baselines)
    table = pd.DataFrame(
        {
            "r2": r2,
            "r2_se": [
                one.r2_se(influence[:, [at]], 1 - r2[at])[0] for at, one in enumerate(scores)
            ],
        }
    )
    table["mse"] = [entry.mse[target] for entry in everyone]
    table["auc"] = [
        np.nan
        if one.predictions is None
        else auc(one.observed.to_numpy(), one.predictions, one.weights)
        for one in everyone
    ]
    densities = {
        at: one.log_densities[:, target]
        for at, one in enumerate(scores)
        if one.log_densities is not None
    }
    if densities:
        terms, count = np.column_stack(list(densities.values())), len(influence)
        terms[np.isnan(terms).any(axis=1)] = (
            0.0  # a row that one model cannot score counts for none
        )
        elpd = _arviz_table(terms)
        elpd["elpd_se"] = count * own_se(terms, [scores[at] for at in densities])
        elpd["elpd_diff_se"] = count * paired_se(terms - terms[:, [elpd["elpd"].argmax()]])
        table = table.join(
            elpd.assign(se=elpd["elpd_se"], dse=elpd["elpd_diff_se"]).set_axis(list(densities))
        )
    by_elpd = len(densities) == len(scores)
    order = np.argsort((-table["elpd"] if by_elpd else table["mse"]).to_numpy(), kind="stable")
    # Windows differ in their historical means, so differences need one baseline for all.
    repeats = np.array([entry.repeats for entry in everyone])
    common, influence = r2_terms(losses / repeats, (baselines / repeats)[:, order[:1]])
    table["r2_diff"] = common - common[order[0]]
    table["r2_diff_se"] = np.max(
        [one.r2_se(influence - influence[:, order[:1]], 0.0) for one in scores], axis=0
    )
    shown = _COLUMNS + ["auc"] * bool(table["auc"].notna().any()) + _ELPD_COLUMNS * bool(densities)
    return table.set_axis(names).iloc[order][shown]


def _arviz_table(densities: Array) -> pd.DataFrame:
    """``elpd``, ``elpd_diff`` and ``weight`` for each column of rows x models."""
    import arviz_stats as az
    import xarray as xr

    # Stacking exponentiates the densities. A shift of each row changes neither it nor a difference.
    shifted = densities - densities.max(axis=1, keepdims=True)
    results = {
        str(at): az.ELPDDataLOO(
            elpd=column.sum(),
            se=np.sqrt(len(column)) * column.std(),
            p=np.nan,
            n_samples=0,
            n_data_points=len(column),
            scale="log",
            warning=False,
            good_k=0.7,
            elpd_i=xr.DataArray(column, dims="obs"),
        )
        for at, column in enumerate(shifted.T)
    }
    table = az.compare(results, round_to="none").loc[list(results), ["elpd_diff", "weight"]]
    return table.assign(elpd=densities.sum(axis=0))
