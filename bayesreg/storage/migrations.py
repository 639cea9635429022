"""From each older format's state to the next one's. They fix what the keywords meant then."""

import numpy as np

from bayesreg.inputs import Schema, Targets, read_by_column
from bayesreg.linalg import Rows
from bayesreg.runtime import Array
from bayesreg.storage.state import Record, restore_summary

_PRIORS = {"Ridge": "normal", "Lasso": "laplace", "Horseshoe": "horseshoe"}


def _from_version_1(state: Record, groups: Record) -> Record:
    """Version 1 held the estimator's keywords, and no model. Every feature was in one term."""
    given, schema, is_point = state["fitted_params"], Schema(**state["schema"]), "lams" in state
    factor = read_by_column(given["penalty_factor"], schema)
    prior: Record = {"name": _PRIORS[state["model"].removeprefix("Bayesian")]}
    method = {"lams": state.get("lams")}
    if not is_point:
        prior["ratio"] = given.get("lam", given.get("rate"))
        prior["scale"] = given.get("tau", given.get("b"))
        prior["share"] = tuple(given.get("r2_prior", (0.5, 0.5)))
        method = {
            "seed": state["seed"],
            "draws": given.get("draws", 1000),
            "chains": given.get("chains", 4),
        }
    if prior["name"] == "horseshoe":
        prior["expected_nonzero"] = given["expected_nonzero"] or _expected_nonzero(state, factor)
    standardized = given["standardize"]
    if standardized == "auto":
        standardized = prior["ratio"] is None and prior["scale"] is None
    term = {
        "name": "numeric",
        "features": np.arange(schema.n_features),
        "standardized": bool(standardized),
    }
    model: Record = {
        "terms": [term],
        "prior": prior,
        "family": {"sigma": given["sigma"]},
        "method": method,
    }
    model |= {"numeric": term["features"], "standardized": bool(standardized)}
    return (
        dict.fromkeys(["rows", "preparation", "times", "temperings", "outlook"])
        | state
        | {
            "estimator": state["model"],
            "keywords": state["params"],
            "run": state.get("run") and _run(state, groups["posterior"]),
            "model": model
            | {"fit_intercept": bool(given["fit_intercept"]), "penalty_factor": factor},
            "targets": {"labels": state["targets"], "name": state.get("y_name")},
        }
    )


def _run(state: Record, posterior: Record) -> Record:
    """The scales were in the group ``posterior`` alone."""
    targets, draws = Targets(state["targets"]), []
    for at, level in enumerate(state["run"]["levels"]):
        names = "sigma", "b" if "b" in posterior else "tau"
        sigma, scale = (targets.part(posterior[name], -1, at) for name in names)
        none = np.empty((*level.shape, 0))
        draws.append({"level": level, "sigma": sigma, "scale": scale, "multipliers": none})
    return {"sampler": state["run"]["sampler"], "draws": draws}


def _expected_nonzero(state: Record, factor: Array | None) -> float:
    if state["summary"]:
        totals = restore_summary(**state["summary"]).totals
    else:
        totals = Rows(**state["rows"]).summarise(state["fitted_params"]["fit_intercept"]).totals
    penalised = True if factor is None else (factor > 0) & (factor < np.inf)
    return min(max(int(np.sum((totals.x_squares > 0) & penalised)), 1) / 2, totals.n_rows / 4)


def _from_version_2(state: Record, groups: Record) -> Record:
    """Version 2 had only the normal family, which held sigma."""
    state["model"] |= {"sigma": state["model"]["family"]["sigma"], "family": {"name": "normal"}}
    state["targets"]["classes"] = None
    if "lams" in state["model"]["method"]:
        return state | {"levels": np.zeros(len(state["coef"])), "shape": 1.0}
    for draws in state["run"]["draws"] if state["run"] else ():
        draws["shape"] = np.empty((*draws["sigma"].shape, 0))
    return state


MIGRATIONS = [_from_version_1, _from_version_2]
