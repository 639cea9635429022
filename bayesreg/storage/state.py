"""A fit as plain values, and back. The keys belong to the file format, and never change."""

from typing import Any

from bayesreg.inference import BayesianFit, Draws, Fit, PointFit, Run, posterior_from
from bayesreg.inputs import Data, Schema, Targets
from bayesreg.linalg import AbsentRows, Centre, Rows, Summary, Totals, compressed
from bayesreg.model import PRIORS, GivenPenalty, Model, Normal, Prior, Sampling, Term
from bayesreg.runtime import Array
from bayesreg.solvers import Curve

type Record = dict[str, Any]

_TOTALS = (
    "n_rows",
    "weight",
    "centred",
    "reflected",
    "x_centre",
    "y_centre",
    "x_squares",
    "y_squares",
)


def to_state(fit: Fit) -> Record:
    data = fit.data
    state = {
        "model": _model_state(fit.model),
        "schema": _fields(data.schema, "width", "columns", "levels", "dims"),
        "targets": _fields(data.targets, "labels", "name"),
        "rows": _fields(data.rows, "X", "y", "weights") if data.rows.in_memory else None,
        **_fields(data, "labels", "given", "kept"),
        "summary": fit.summary and _summary_state(compressed(fit.summary)),
    }
    if isinstance(fit, PointFit):
        return state | {
            "coef": fit.coef,
            "curve": fit.curve and _fields(fit.curve, "lams", "mse", "se"),
        }
    assert isinstance(fit, BayesianFit)
    run = fit.run and {"sampler": fit.run.sampler, "levels": [one.level for one in fit.run.draws]}
    return state | {"run": run}


def from_state(state: Record, tree: Any) -> Fit:
    model, schema, targets = (
        _model(**state["model"]),
        Schema(**state["schema"]),
        Targets(**state["targets"]),
    )
    data = Data(AbsentRows(""), schema, targets=targets).without_rows()
    if state["rows"]:
        data = Data(
            Rows(**state["rows"]), schema, state["labels"], targets, state["given"], state["kept"]
        )
    summary = state["summary"] and restore_summary(**state["summary"])
    if isinstance(model.method, GivenPenalty):
        curve = state["curve"] and Curve(**state["curve"])
        return PointFit.of(model, data, summary, model.design(summary), curve, state["coef"])
    run = state["run"] and _run(tree["posterior"], model.prior, targets, **state["run"])
    return posterior_from(model, data, summary or data.rows.summarise(model.fit_intercept), run=run)


def _fields(value: Any, *keys: str) -> Record:
    return {key: getattr(value, key) for key in keys}


def _model_state(model: Model) -> Record:
    keys = ("lams",) if isinstance(model.method, GivenPenalty) else ("seed", "draws", "chains")
    return {
        "terms": [_fields(term, "name", "features", "standardized") for term in model.terms],
        "prior": {"name": model.prior.name, **vars(model.prior)},
        "family": _fields(model.family, "sigma"),
        "method": _fields(model.method, *keys),
        **_fields(model, "fit_intercept", "penalty_factor"),
    }


def _model(
    terms: list[Record], prior: Record, family: Record, method: Record, **rest: Any
) -> Model:
    return Model(
        terms=tuple(Term(**term) for term in terms),
        prior=PRIORS[prior.pop("name")](**prior),
        family=Normal(**family),
        method=GivenPenalty(**method) if "lams" in method else Sampling(**method),
        **rest,
    )


def _summary_state(summary: Summary) -> Record:
    return {
        "totals": _fields(summary.totals, *_TOTALS),
        **_fields(summary, "root", "response", "outside"),
    }


def restore_summary(totals: Record, **factored: Any) -> Summary:
    centres: Record = {name: Centre(*totals[name]) for name in ("x_centre", "y_centre")}
    return Summary(Totals(**totals | centres), **factored)


def _run(posterior: Any, prior: Prior, targets: Targets, sampler: str, levels: list[Array]) -> Run:
    draws = []
    for at, level in enumerate(levels):
        names = "beta", "sigma", prior.scale_name
        beta, sigma, scale = (targets.part(posterior[name].to_numpy(), -1, at) for name in names)
        draws.append(Draws(beta, level, sigma, scale))
    return Run(draws, sampler, {})
