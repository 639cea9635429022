"""Other solvers of penalised logistic and Poisson regression.

Each takes our penalties, and gives its seconds and a row for each penalty: the intercept, and then
the slopes.
"""

import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bayesreg.runtime.arrays import Array
from benchmarks.problems import Problem
from benchmarks.timing import clock, time_cap

R_NAMES = {"bernoulli": "binomial", "poisson": "poisson"}


class Job(NamedTuple):
    problem: Problem
    family: str
    is_lasso: bool
    lams: Array
    cap: float  # in seconds

    @property
    def alphas(self) -> Array:
        """All three peers divide the log likelihood by n."""
        return self.lams / len(self.problem.y) / (2 if self.is_lasso else 1)


def run_r(
    arguments: list[object], cap: float | None, script: str = "run_glmnet_family.R", **arrays: Array
) -> tuple[Array, float, str]:
    """The result, the seconds and glmnet's version."""
    with tempfile.TemporaryDirectory() as folder:
        for name, values in arrays.items():
            np.asarray(values, float).tofile(Path(folder, name))
        command = ["Rscript", Path(__file__).with_name(script), folder, *arguments]
        done = subprocess.run(
            [*map(str, command)], capture_output=True, text=True, timeout=cap, check=True
        )
        version, seconds = done.stdout.split()
        return np.fromfile(Path(folder, "result")), float(seconds), version


def glmnet(job: Job, tolerance: float) -> tuple[Array, float]:
    arguments, (_, X, y) = [R_NAMES[job.family], int(job.is_lasso), tolerance**2], job.problem
    result, seconds, _ = run_r(arguments, job.cap + 2.5, X=X, y=y, **{"lambda": job.alphas})
    return result.reshape(-1, X.shape[1] + 1), seconds


def glum(job: Job, tolerance: float) -> tuple[Array, float]:
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(
        family=R_NAMES[job.family],
        l1_ratio=float(job.is_lasso),
        alphas=job.alphas,
        alpha_search=True,
        gradient_tol=tolerance,
    )
    with time_cap(job.cap):
        seconds = clock(partial(model.fit, np.asfortranarray(job.problem.X), job.problem.y))[1]
    return np.column_stack([model.intercept_path_, model.coef_path_]), seconds


def skglm(job: Job, tolerance: float) -> tuple[Array, float]:
    from skglm import datafits, penalties, solvers

    X, y = np.asfortranarray(job.problem.X), job.problem.y
    fit, y = (
        (datafits.Logistic(), 2 * y - 1) if job.family == "bernoulli" else (datafits.Poisson(), y)
    )
    solver = solvers.ProxNewton(tol=tolerance, fit_intercept=True, max_iter=100)

    def path(alphas: Array) -> Array:
        found = [np.zeros(X.shape[1] + 1)]
        for alpha in alphas:
            start, penalty = found[-1].copy(), penalties.L1_plus_L2(alpha, float(job.is_lasso))
            found.append(solver.solve(X, y, fit, penalty, start, X @ start[:-1] + start[-1])[0])
        return np.roll(found[1:], 1, axis=1)

    path(job.alphas[:2])  # which compiles it
    with time_cap(job.cap):
        return clock(partial(path, job.alphas))


PEERS = {"glmnet": glmnet, "glum": glum, "skglm": skglm}
