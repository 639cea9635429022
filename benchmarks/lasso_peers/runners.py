"""A runner for each peer: ``runner(X, y, lams, tolerance, cap)`` returns coefficients and seconds.

All minimise ``|y - intercept - X @ coef|**2 + lam * sum(abs(coef))`` with no scaling. A peer that
fits no intercept is timed with the centring. Rows come back in the order of ``lams``, and are NaN
where the peer gave up. The tolerance is in the peer's own terms; None means its default. A run
longer than ``cap`` seconds raises ``OverTime``. Seconds are the best of several runs where runs are
short, and leave out imports, compilation, start-up and the transfer of data. Each peer gets X in
column-major order, which it prefers, for free.
"""

import functools
import importlib
import os
import shutil
from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import numpy as np

from bayesreg.runtime.arrays import Array
from benchmarks.lasso_peers.external import ExternalSolver, PeerNotInstalledError
from benchmarks.timing import best_of

# A run is repeated until this many seconds are spent.
_REPEAT_FOR = 0.1
_MANY_ITERATIONS = 1_000_000


class Fit(NamedTuple):
    """A row of coefficients for each penalty, and the time that the peer took."""

    coefs: Array
    seconds: float


type Runner = Callable[[Array, Array, Array, float | None, float], Fit]


class Peer(NamedTuple):
    """The default tolerance is ``10**-default_digits``, or None where there is no tolerance."""

    run: Runner
    default_digits: int | None


def _in_our_convention(runner: Runner) -> Runner:
    """Adapt a runner that takes decreasing ``alphas = lams / (2 n)``, as every peer does."""

    @functools.wraps(runner)
    def adapted(X: Array, y: Array, lams: Array, tolerance: float | None, cap: float) -> Fit:
        order = np.argsort(-lams)
        fit = runner(np.asfortranarray(X), y, lams[order] / (2 * len(X)), tolerance, cap)
        coefs = np.full((len(lams), X.shape[1]), np.nan)
        coefs[order[: len(fit.coefs)]] = fit.coefs
        return Fit(coefs, fit.seconds)

    return adapted


def _with_centring(solve: Callable[[Array, Array], Array], X: Array, y: Array, cap: float) -> Fit:
    return Fit(*best_of(lambda: solve(X - X.mean(axis=0), y - y.mean()), _REPEAT_FOR, cap))


def _import(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise PeerNotInstalledError(f"{name} is not installed.") from error


def _options(tolerance: float | None, max_iter: int = _MANY_ITERATIONS) -> dict[str, float]:
    """Return keywords under which the tolerance, and no iteration limit, ends the run."""
    return {} if tolerance is None else {"tol": tolerance, "max_iter": max_iter}


@_in_our_convention
def sklearn_lasso(X: Array, y: Array, alphas: Array, tolerance: float | None, cap: float) -> Fit:
    """Fit scikit-learn's ``Lasso`` afresh at each penalty: the peer for single fits."""
    lasso = _import("sklearn.linear_model").Lasso
    # A fit is one call into C, which only an iteration limit can stop.
    options = _options(tolerance, max_iter=20_000)

    def solve() -> Array:
        return np.array([lasso(alpha, **options).fit(X, y).coef_ for alpha in alphas])

    return Fit(*best_of(solve, _REPEAT_FOR, cap))


@_in_our_convention
def sklearn_path(X: Array, y: Array, alphas: Array, tolerance: float | None, cap: float) -> Fit:
    """Run scikit-learn's coordinate descent."""
    path, options = _import("sklearn.linear_model").lasso_path, _options(tolerance)
    return _with_centring(lambda X, y: path(X, y, alphas=alphas, **options)[1].T, X, y, cap)


@_in_our_convention
def sklearn_lars(X: Array, y: Array, alphas: Array, tolerance: float | None, cap: float) -> Fit:
    """Run scikit-learn's homotopy, which has no tolerance, and interpolate between its knots."""
    lars_path = _import("sklearn.linear_model").lars_path
    gram = "auto" if X.shape[0] > X.shape[1] else None

    def solve(X: Array, y: Array) -> Array:
        knots, _, coefs = lars_path(
            X, y, Gram=gram, method="lasso", alpha_min=alphas[-1], max_iter=50 * min(X.shape)
        )
        position = np.interp(-alphas, -knots, np.arange(len(knots)))
        below, above = np.floor(position).astype(int), np.ceil(position).astype(int)
        return (coefs[:, below] + (position - below) * (coefs[:, above] - coefs[:, below])).T

    return _with_centring(solve, X, y, cap)


@_in_our_convention
def celer(X: Array, y: Array, alphas: Array, tolerance: float | None, cap: float) -> Fit:
    """Run celer's working sets with dual extrapolation."""
    path, options = _import("celer").celer_path, _options(tolerance, max_iter=1000)
    return _with_centring(
        lambda X, y: path(X, y, "lasso", alphas=alphas, **options)[1].T, X, y, cap
    )


@_in_our_convention
def skglm(X: Array, y: Array, alphas: Array, tolerance: float | None, cap: float) -> Fit:
    """Run skglm's working sets with Anderson acceleration."""
    model = _compiled_skglm()(fit_intercept=False, **_options(tolerance, max_iter=1000))
    return _with_centring(lambda X, y: model.path(X, y, alphas)[1].T, X, y, cap)


@functools.cache
def _compiled_skglm() -> type:
    lasso = _import("skglm").Lasso
    X = np.asfortranarray(np.random.default_rng(0).standard_normal((30, 40)))
    lasso(fit_intercept=False).path(X, X.sum(axis=1), np.geomspace(1, 0.01, 5))
    return lasso


# adelie needs NumPy 1, and so an interpreter of its own.
EXTERNAL = {
    "adelie": ExternalSolver(shutil.which(os.environ.get("ADELIE_PYTHON", "")), "run_adelie.py"),
    "glmnet": ExternalSolver(shutil.which("Rscript"), "run_glmnet.R"),
}


def _external(name: str) -> Runner:
    @_in_our_convention
    def run(X: Array, y: Array, alphas: Array, tolerance: float | None, cap: float) -> Fit:
        return Fit(*EXTERNAL[name].solve(X, y, alphas, tolerance, _REPEAT_FOR, cap))

    return run


SINGLE_FIT_PEER = Peer(sklearn_lasso, 4)
PATH_PEERS = {
    "lasso_path": Peer(sklearn_path, 4),
    "lars_path": Peer(sklearn_lars, None),
    "celer": Peer(celer, 6),
    "skglm": Peer(skglm, 4),
    "adelie": Peer(_external("adelie"), 7),
    "glmnet": Peer(_external("glmnet"), 7),
}
