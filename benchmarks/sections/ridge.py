"""The exact ridge posterior and its leave-one-out beside scikit-learn."""

from functools import partial

import numpy as np
from sklearn.linear_model import BayesianRidge, RidgeCV

import bayesreg as br
from benchmarks.problems import LARGE, MEDIUM, TINY, UNTUNED, Problem, Shape, generator, load
from benchmarks.report import Report, Timing, ratio, speedup
from benchmarks.sections import Settings
from benchmarks.timing import timed

CAP, LOOPED_TARGETS = 20, 20
ALPHAS = np.geomspace(1e-3, 1e6, 100)
METHOD = f"""
Our `BayesianRidge().fit` standardises the columns and integrates over the penalty and the noise;
scikit-learn's optimises them. `loo()` relearns both for each held-out row; `RidgeCV` scores 100
fixed penalties. All fit an intercept, and a peer is stopped after {CAP} s. The floor is NumPy's
time for the smaller of X'X and XX' and its eigendecomposition. With many targets, scikit-learn's
loop is timed on the first {LOOPED_TARGETS} and scaled up.
"""


def run(report: Report, settings: Settings) -> None:
    _, X, y = next(load([TINY], None))
    br.BayesianRidge().fit(X, y).loo()  # imports ArviZ
    wanted = ["diabetes", *MEDIUM, *LARGE, *UNTUNED, "riboflavin"]
    for problem in load(settings.pick(wanted, [TINY]), settings.data):
        compare_one_target(report, problem)
    compare_many_targets(report, *settings.pick((Shape(2000, 300), 500), (TINY, 30)))


def compare_one_target(report: Report, problem: Problem) -> None:
    name, X, y = problem
    target = 1 if X.size < 10_000 else 2
    tall = X if X.shape[0] >= X.shape[1] else X.T
    floor = timed(lambda: np.linalg.eigh(tall.T @ tall))
    contests = {
        "`fit` against scikit-learn's `BayesianRidge`": (
            lambda: br.BayesianRidge().fit(X, y),
            lambda: BayesianRidge().fit(X, y),
        ),
        "`fit` and `loo()` against `RidgeCV`": (
            lambda: br.BayesianRidge().fit(X, y).loo(),
            lambda: RidgeCV(ALPHAS).fit(X, y),
        ),
    }
    for title, (our_call, their_call) in contests.items():
        with report.row(title, data=name) as row:
            ours = row["bayesreg"] = timed(our_call)
            peer = row["scikit-learn"] = timed(their_call, cap=CAP)
            row["speed-up"] = speedup(ours, peer, target)
            row["floor"], row["ours / floor"] = floor, ratio(ours.seconds / floor.seconds)


def compare_many_targets(report: Report, shape: Shape, count: int) -> None:
    X, rng = next(load([shape], None)).X, generator("targets")
    signals = X @ rng.standard_normal((shape.p, count))
    noise = rng.standard_normal(signals.shape) * rng.uniform(0.5, 5, count)
    Y = signals / signals.std(axis=0) + noise

    def time_loop() -> Timing:
        some = timed(lambda: [BayesianRidge().fit(X, y) for y in Y.T[:LOOPED_TARGETS]])
        return Timing(some.seconds * count / LOOPED_TARGETS)

    def time_ridge_cv() -> Timing:
        return timed(lambda: RidgeCV(ALPHAS, alpha_per_target=True).fit(X, Y), cap=CAP)

    for label, time_peer, target in [
        ("a loop of `BayesianRidge`", time_loop, 20),
        ("`RidgeCV(alpha_per_target=True)`", time_ridge_cv, 10),
    ]:
        peer = time_peer()
        for model in br.BayesianRidge, br.Ridge:
            labels = {"model": f"`{model.__name__}()`", "peer": label}
            with report.row(f"`fit` of {count} targets on {shape}", **labels) as row:
                ours = row["bayesreg"] = timed(partial(model().fit, X, Y))
                row["scikit-learn"], row["speed-up"] = peer, speedup(ours, peer, target)
