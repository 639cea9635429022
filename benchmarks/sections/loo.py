"""The lasso's leave-one-out at p > n, beside refits and ordinary importance sampling."""

import arviz as az
import numpy as np
import xarray as xr
from scipy import stats

from benchmarks.models import bayesian
from benchmarks.problems import Problem, Shape, simulate
from benchmarks.report import Report, verdict
from benchmarks.sections import Settings

REFIT_DRAWS = 500
METHOD = f"""
A default `BayesianLasso` on two simulated sets. The reference refits it without each row in turn,
with 2 x {REFIT_DRAWS} draws, and scores that row by `log_predictive_density`. These refits also
rescale the columns, which `loo()` does not. Ordinary PSIS is `az.loo` on the normal likelihood of
the same fit's draws, with nothing integrated out.
"""


def run(report: Report, settings: Settings) -> None:
    for shape in settings.pick([Shape(50, 200), Shape(50, 200, r2=0.9)], [Shape(12, 3)]):
        title = f"elpd on {shape}, with a true R² of {shape.r2}"
        compare(report, title, simulate(shape), settings.pick(REFIT_DRAWS, 100))


def compare(report: Report, title: str, problem: Problem, refit_draws: int) -> None:
    model = bayesian("lasso").fit(problem.X, problem.y)
    reference = refit_elpd(problem, refit_draws)
    report.add(title, {"method": f"{len(problem.y)} refits", "elpd": f"{reference:.1f}"})
    tree = model.sample()
    for label, estimate, has_target in [
        ("`model.loo()`", model.loo, True),
        ("`az.loo(model.sample())`", lambda: az.loo(tree), True),
        ("ordinary PSIS", lambda: az.loo(with_ordinary_likelihood(tree, problem)), False),
    ]:
        with report.row(title, method=label) as row:
            elpd = estimate().elpd
            error = f"{elpd - reference:+.1f}"
            if has_target:
                error = verdict(error, "within 1", abs(elpd - reference) <= 1)
            row["elpd"], row["error"] = f"{elpd:.1f}", error


def refit_elpd(problem: Problem, draws: int) -> float:
    _, X, y = problem
    return sum(
        bayesian("lasso", draws).fit(X[~out], y[~out]).log_predictive_density(X[out], y[out])[0]
        for out in np.eye(len(y), dtype=bool)
    )


def with_ordinary_likelihood(tree: xr.DataTree, problem: Problem) -> xr.DataTree:
    beta, intercept, sigma = (
        tree["posterior"][name].to_numpy() for name in ("beta", "intercept", "sigma")
    )
    mean = intercept[..., None] + beta @ problem.X.T
    densities = stats.norm.logpdf(problem.y, mean, sigma[..., None])
    return az.from_dict({"posterior": {"beta": beta}, "log_likelihood": {"y": densities}})
