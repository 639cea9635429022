"""The lasso's leave-one-out at p > n, beside refits and ordinary importance sampling."""

import arviz as az
import numpy as np
import xarray as xr
from scipy import special, stats

import bayesreg as br
from bayesreg.runtime.arrays import Array
from benchmarks.models import bayesian
from benchmarks.problems import Problem, Shape, generator, simulate
from benchmarks.report import Report, verdict
from benchmarks.sections import Settings

REFIT_DRAWS = 500
METHOD = f"""
A default `BayesianLasso` on two simulated sets. The reference refits it without each row in turn,
with 2 x {REFIT_DRAWS} draws, at the column scales of all the rows. It scores that row with the
coefficients integrated out by dense algebra, since a plain average over so few draws can be off by
3 in total. Ordinary PSIS is `az.loo` on the normal likelihood of the same fit's draws, with nothing
integrated out.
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
    X, y, total = problem.X / problem.X.std(axis=0), problem.y, 0.0
    for row, out in enumerate(np.eye(len(y), dtype=bool)):
        refit = br.BayesianLasso(standardize=False, draws=draws, chains=2, random_state=row)
        posterior = az.extract(refit.fit(X[~out], y[~out]).sample()).transpose("sample", ...)
        beta, b, sigma = (posterior[name].to_numpy() for name in ("beta", "b", "sigma"))
        # A Laplace prior is a normal one whose precision, given beta, is inverse Gaussian.
        precisions = generator("refit", row).wald(1 / np.abs(beta.T * b), 1 / b**2).T
        total += log_density(X - X[~out].mean(axis=0), y - y[~out].mean(), row, precisions, sigma)
    return total


def log_density(X: Array, y: Array, row: int, precisions: Array, sigmas: Array) -> float:
    """Of ``row``, given the others, on which X and y are centred. Beta is integrated out."""
    others, densities = np.arange(len(y)) != row, []
    for precision, sigma in zip(precisions, sigmas, strict=True):
        covariance = (X / precision) @ X.T + sigma**2 * np.eye(len(y))
        gain = np.linalg.solve(covariance[others][:, others], covariance[others, row])
        variance = covariance[row, row] - gain @ covariance[others, row] + sigma**2 / others.sum()
        densities.append(stats.norm.logpdf(y[row], gain @ y[others], np.sqrt(variance)))
    return special.logsumexp(densities) - np.log(len(densities))


def with_ordinary_likelihood(tree: xr.DataTree, problem: Problem) -> xr.DataTree:
    beta, intercept, sigma = (
        tree["posterior"][name].to_numpy() for name in ("beta", "intercept", "sigma")
    )
    mean = intercept[..., None] + beta @ problem.X.T
    densities = stats.norm.logpdf(problem.y, mean, sigma[..., None])
    return az.from_dict({"posterior": {"beta": beta}, "log_likelihood": {"y": densities}})
