"""A runner for each peer: ``runner(X, y, lams, tolerance)`` returns coefficients and seconds.

All minimise ``|y - X @ coef|**2 + lam * sum(abs(coef))`` with no intercept and no scaling, so pass
centred data. Rows come back in the order of ``lams``, and are NaN where the peer gave up. The
tolerance is in the peer's own terms; None means its default. Seconds are the best of several runs
where runs are short, and leave out imports, compilation, start-up and the transfer of data. Each
peer gets X in column-major order, which it prefers, for free.
"""

import functools
import importlib
import os
import shutil
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np

from bayesreg.numerics.problem import Array

# A run is repeated until this many seconds are spent.
_REPEAT_FOR = 0.2
_MANY_ITERATIONS = 1_000_000


class Fit(NamedTuple):
    """A row of coefficients for each penalty, and the time that the peer took."""

    coefs: Array
    seconds: float


class PeerNotInstalledError(RuntimeError):
    """The peer cannot be run here."""


type Runner = Callable[[Array, Array, Array, float | None], Fit]


def _in_our_convention(runner: Runner) -> Runner:
    """Adapt a runner that takes decreasing ``alphas = lams / (2 n)``, as every peer does."""

    @functools.wraps(runner)
    def adapted(X: Array, y: Array, lams: Array, tolerance: float | None = None) -> Fit:
        lams = np.asarray(lams, dtype=float)
        order = np.argsort(-lams)
        fit = runner(np.asfortranarray(X), y, lams[order] / (2 * len(X)), tolerance)
        coefs = np.full((len(lams), X.shape[1]), np.nan)
        coefs[order[: len(fit.coefs)]] = fit.coefs
        return Fit(coefs, fit.seconds)

    return adapted


def _timed(solve: Callable[[], Array]) -> Fit:
    times: list[float] = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # convergence is judged by the duality gap
        while sum(times) < _REPEAT_FOR:
            start = time.perf_counter()
            coefs = solve()
            times.append(time.perf_counter() - start)
    return Fit(coefs, min(times))


def _import(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise PeerNotInstalledError(f"{name} is not installed.") from error


def _options(tolerance: float | None, max_iter: int = _MANY_ITERATIONS) -> dict[str, float]:
    """Return keywords under which the tolerance, and no iteration limit, ends the run."""
    return {} if tolerance is None else {"tol": tolerance, "max_iter": max_iter}


@_in_our_convention
def sklearn_lasso(X: Array, y: Array, alphas: Array, tolerance: float | None) -> Fit:
    """Fit scikit-learn's ``Lasso`` afresh at each penalty: the peer for single fits."""
    lasso = _import("sklearn.linear_model").Lasso
    models = [lasso(alpha, fit_intercept=False, **_options(tolerance)) for alpha in alphas]
    return _timed(lambda: np.array([model.fit(X, y).coef_ for model in models]))


@_in_our_convention
def sklearn_lasso_path(X: Array, y: Array, alphas: Array, tolerance: float | None) -> Fit:
    """Run scikit-learn's coordinate descent."""
    lasso_path = _import("sklearn.linear_model").lasso_path
    return _timed(lambda: lasso_path(X, y, alphas=alphas, **_options(tolerance))[1].T)


@_in_our_convention
def sklearn_lars_path(X: Array, y: Array, alphas: Array, tolerance: float | None) -> Fit:
    """Run scikit-learn's homotopy, which has no tolerance. Interpolation is not timed."""
    lars_path = _import("sklearn.linear_model").lars_path
    gram = "auto" if X.shape[0] > X.shape[1] else None

    def solve() -> Array:
        knots, _, coefs = lars_path(
            X, y, Gram=gram, method="lasso", alpha_min=alphas[-1], max_iter=50 * min(X.shape)
        )
        return np.vstack([knots, coefs])

    path, seconds = _timed(solve)
    return Fit(np.array([np.interp(-alphas, -path[0], coef) for coef in path[1:]]).T, seconds)


@_in_our_convention
def celer(X: Array, y: Array, alphas: Array, tolerance: float | None) -> Fit:
    """Run celer's working sets with dual extrapolation."""
    celer_path = _import("celer").celer_path
    options = _options(tolerance, max_iter=1000)
    return _timed(lambda: celer_path(X, y, "lasso", alphas=alphas, **options)[1].T)


@_in_our_convention
def skglm(X: Array, y: Array, alphas: Array, tolerance: float | None) -> Fit:
    """Run skglm's working sets with Anderson acceleration."""
    model = _import("skglm").Lasso(fit_intercept=False, **_options(tolerance, max_iter=1000))
    _timed(lambda: model.path(np.asfortranarray(X[:, :20]), y, alphas[-1:]))  # compiles
    return _timed(lambda: model.path(X, y, alphas)[1].T)


def _run_script(
    interpreter: str, script: str, X: Array, y: Array, alphas: Array, tolerance: float | None
) -> Fit:
    """Run a peer in a process of its own, exchanging raw doubles through files.

    The script reads n, p, the number of alphas, the tolerance (NaN for the default), the seconds to
    repeat for, X by column, y and the alphas. It writes the seconds, then each row of coefficients.
    It exits with status 3 if its library is missing.
    """
    header = [*X.shape, len(alphas), np.nan if tolerance is None else tolerance, _REPEAT_FOR]
    with tempfile.TemporaryDirectory() as folder:
        problem, answer = Path(folder, "problem"), Path(folder, "answer")
        np.concatenate([header, X.ravel(order="F"), y, alphas]).tofile(problem)
        command = [interpreter, str(Path(__file__).with_name(script)), str(problem), str(answer)]
        process = subprocess.run(command, capture_output=True, text=True, check=False)
        if process.returncode == 3:
            raise PeerNotInstalledError(f"{interpreter} lacks the library that {script} needs.")
        if process.returncode != 0:
            raise RuntimeError(f"{script} failed:\n{process.stderr}")
        numbers = np.fromfile(answer)
    return Fit(numbers[1:].reshape(-1, X.shape[1]), float(numbers[0]))


@_in_our_convention
def glmnet(X: Array, y: Array, alphas: Array, tolerance: float | None) -> Fit:
    """Run R's glmnet, through the ``Rscript`` on the PATH."""
    rscript = shutil.which("Rscript")
    if rscript is None:
        raise PeerNotInstalledError("glmnet is not installed: there is no Rscript on the PATH.")
    return _run_script(rscript, "run_glmnet.R", X, y, alphas, tolerance)


@_in_our_convention
def adelie(X: Array, y: Array, alphas: Array, tolerance: float | None) -> Fit:
    """Run adelie, which needs NumPy 1, in the interpreter that ``ADELIE_PYTHON`` names."""
    python = shutil.which(os.environ.get("ADELIE_PYTHON", ""))
    if python is None:
        raise PeerNotInstalledError("adelie is not installed: set ADELIE_PYTHON to its Python.")
    return _run_script(python, "run_adelie.py", X, y, alphas, tolerance)


PEERS: dict[str, Runner] = {
    "scikit-learn Lasso": sklearn_lasso,
    "scikit-learn lasso_path": sklearn_lasso_path,
    "scikit-learn lars_path": sklearn_lars_path,
    "celer": celer,
    "skglm": skglm,
    "adelie": adelie,
    "glmnet": glmnet,
}
