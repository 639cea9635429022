"""A fit as plain values, and back. The keys belong to the file format, and never change."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from bayesreg.inference import (
    BayesianFit,
    Draws,
    Fit,
    Outlook,
    PointFit,
    Run,
    design_of,
    posterior_from,
    tempered_designs,
)
from bayesreg.inputs import Data, Formula, Schema, Targets, Variable
from bayesreg.linalg import (
    AbsentRows,
    Centre,
    Rows,
    SparseRoot,
    SplitMatrix,
    Summary,
    Tempering,
    Totals,
    compressed,
)
from bayesreg.model import (
    FAMILIES,
    PRIORS,
    Centring,
    GivenPenalty,
    Model,
    Preparation,
    Sampling,
    Term,
)
from bayesreg.solvers import Curve
from bayesreg.statistics import Volatility

type Record = dict[str, Any]

_MODEL = (
    "fit_intercept",
    "penalty_factor",
    "numeric",
    "standardized",
    "imputes",
    "is_hierarchical",
    "squared_penalty",
    "clip",
    "is_dependent",
    "sigma",
    "prior_mean",
    "signs",
    "has_offset",
    "null_variance",
)
_TOTALS = (
    "n_rows",
    "weight",
    "centred",
    "reflected",
    "x_centre",
    "y_centre",
    "x_squares",
    "y_squares",
    "is_thin",
)


def to_state(fit: Fit) -> Record:
    data = fit.data
    state = {
        "model": _model_state(fit.model),
        "schema": _schema_state(data.schema),
        "targets": _fields(data.targets, "labels", "name", "classes"),
        "rows": _rows_state(data.rows) if data.rows.in_memory else None,
        **_fields(data, "labels", "given", "kept"),
        "preparation": fit.preparation and _fields(fit.preparation, "features", "fill", "bounds"),
        "summary": fit.summary and _summary_state(fit.summary),
    }
    if isinstance(fit, PointFit):
        return state | {
            **_fields(fit, "coef", "levels", "shape"),
            "curve": fit.curve and _fields(fit.curve, "lams", "mse", "se"),
        }
    assert isinstance(fit, BayesianFit)
    temperings = [
        one and _fields(one, "k", "date_k", "ratio", "effective_n") for one in fit.temperings
    ]
    return state | {
        "run": fit.run and _run_state(fit.run, fit.centring),
        "times": data.times,
        "temperings": temperings if fit.spec.tempered else None,
        "outlook": fit.outlook and _outlook_state(fit.outlook),
    }


def from_state(state: Record, groups: Record) -> Fit:
    model = _model(**state["model"])
    schema = _schema(**state["schema"])
    targets = _targets(**state["targets"])
    data = Data(AbsentRows(""), schema, targets=targets).without_rows()
    if state["rows"]:
        data = Data(
            _rows(**state["rows"]), schema, state["labels"], targets, state["given"], state["kept"]
        )
    summary = state["summary"] and restore_summary(**state["summary"])
    preparation = state["preparation"] and Preparation(
        **state["preparation"], prior_mean=model.prior_mean
    )
    if preparation and state["rows"]:
        data = replace(data, rows=preparation(data.rows))
    if isinstance(model.method, GivenPenalty):
        curve = state["curve"] and Curve(**state["curve"])
        estimates = model.design(summary), state["coef"], state["levels"]
        return PointFit(model, data, *estimates, summary, preparation, curve, state["shape"])
    data, known = replace(data, times=state["times"]), state["temperings"]
    summary, design = (
        (summary, model.design(summary))
        if summary
        else design_of(model, data.rows, dense=bool(known))
    )
    tempered: Any = ()
    if known and summary:
        known = [one and Tempering(**one) for one in known]
        tempered = tempered_designs(model, data, summary, design, known)
    run = state["run"] and _run(groups["posterior"], targets, **state["run"])
    fit = posterior_from(model, data, summary, design, preparation, run, tempered)
    return replace(fit, outlook=state["outlook"] and _outlook(**state["outlook"]))


def _targets(classes: Any, **fields: Any) -> Targets:
    return Targets(**fields, classes=None if classes is None else np.asarray(classes))


def _outlook_state(outlook: Outlook) -> Record:
    each = [_fields(one, "decay", "floor", "lag", "levels", "recent") for one in outlook.volatility]
    return {
        "volatility": each,
        **_fields(outlook, "inflation", "units", "last", "spacing", "is_calendar"),
    }


def _outlook(volatility: list[Record], **rest: Any) -> Outlook:
    return Outlook([Volatility(**one) for one in volatility], **rest)


def _schema_state(schema: Schema) -> Record:
    formula = schema.formula and {
        **_fields(schema.formula, "text", "response", "has_intercept"),
        "terms": [
            [_fields(one, "text", "is_column", "is_factor") for one in term]
            for term in schema.formula.terms
        ],
    }
    fields = _fields(schema, "width", "columns", "levels", "dims", "gaps", "imputes", "roles")
    return fields | {"formula": formula}


def _schema(formula: Record | None = None, **fields: Any) -> Schema:
    if formula is None:
        return Schema(**fields)
    terms = tuple(tuple(Variable(**one) for one in term) for term in formula["terms"])
    response = formula["response"] and Variable(*formula["response"])
    return Schema(
        **fields, formula=Formula(formula["text"], response, terms, formula["has_intercept"])
    )


def _rows_state(rows: Rows) -> Record:
    X = rows.X
    if isinstance(X, SplitMatrix):
        compressed = _fields(X.rest, "data", "indices", "indptr", "shape")
        X = _fields(X, "dense", "positions", "has_numbers") | compressed
    return {"X": X, **_fields(rows, "y", "weights", "offset")}


def _rows(X: Any, **rest: Any) -> Rows:
    if isinstance(X, dict):
        levels = sparse.csr_array((X["data"], X["indices"], X["indptr"]), X["shape"])
        levels.check_format()
        X = SplitMatrix(X["dense"], X["positions"], levels, X.get("has_numbers", False))
    return Rows(X, **rest)


def _fields(value: Any, *keys: str) -> Record:
    return {key: getattr(value, key) for key in keys}


def _model_state(model: Model) -> Record:
    keys = ("lams",) if isinstance(model.method, GivenPenalty) else ("seed", "draws", "chains")
    return {
        "terms": [
            _fields(term, "name", "features", "standardized", "is_factor", "mean_to")
            for term in model.terms
        ],
        "prior": {"name": model.prior.name, **vars(model.prior)},
        "family": {"name": model.family.name, **vars(model.family)},
        "method": _fields(model.method, *keys),
        **_fields(model, *_MODEL),
    }


def _model(
    terms: list[Record], prior: Record, family: Record, method: Record, **rest: Any
) -> Model:
    return Model(
        terms=tuple(Term(**term) for term in terms),
        prior=PRIORS[prior.pop("name")](**prior),
        family=FAMILIES[family.pop("name")](**family),
        method=GivenPenalty(**method) if "lams" in method else Sampling(**method),
        **rest,
    )


def _summary_state(summary: Summary) -> Record:
    if isinstance(summary.root, SparseRoot):  # a point estimate's, which predicts without it
        totals, (width, targets) = summary.totals, (summary.root.shape[1], len(summary.outside))
        totals = totals._replace(is_thin=True, reflected=False)
        summary = Summary(totals, np.zeros((0, width)), np.zeros((0, targets)), totals.y_squares)
    summary = compressed(summary)
    return {
        "totals": _fields(summary.totals, *_TOTALS),
        **_fields(summary, "root", "response", "outside"),
    }


def restore_summary(totals: Record, **factored: Any) -> Summary:
    centres: Record = {name: Centre(*totals[name]) for name in ("x_centre", "y_centre")}
    return Summary(Totals(**totals | centres), **factored)


def _run_state(run: Run, centring: Centring) -> Record:
    """The group ``posterior`` has the slopes, unless it reports other ones than the raw."""
    keys = (
        "level",
        "sigma",
        "scale",
        "multipliers",
        "shape",
        *["beta"] * bool(len(centring.changed)),
    )
    return {"sampler": run.sampler, "draws": [_fields(one, *keys) for one in run.draws]}


def _run(posterior: Record, targets: Targets, sampler: str, draws: list[Record]) -> Run:
    slopes = posterior["beta"]
    each = [{"beta": targets.part(slopes, -1, at)} | one for at, one in enumerate(draws)]
    return Run([Draws(**one) for one in each], sampler, {})
