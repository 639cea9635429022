"""Lasso paths and single fits beside the other solvers."""

import math

import numpy as np

import bayesreg as br
from bayesreg.runtime.arrays import Array
from benchmarks.lasso_peers.accuracy import Measurement, Trial, relative_gap
from benchmarks.lasso_peers.runners import EXTERNAL, PATH_PEERS, SINGLE_FIT_PEER
from benchmarks.problems import LARGE, MEDIUM, TINY, UNTUNED, Problem, load
from benchmarks.report import Report, Timing, ratio, speedup
from benchmarks.sections import Settings
from benchmarks.timing import best_of, timed

LEAST_CAP, CAP_OVER_OURS, REPEAT_FOR = 1, 5, 0.25
TURNS, BRIEF = 10, 0.01
METHOD = f"""
A path is 100 penalties, falling geometrically from the least that zeroes every coefficient to a
thousandth of it (a hundredth where p ≥ n). Everybody fits an intercept or is timed with the
centring; `lars_path` is timed with its interpolation to those penalties, and peers get column-major
X for free. The gap is the largest duality gap along the path, as a share of the objective. Each
peer is timed at the loosest power-of-ten tolerance that gives a gap of 1e-6. A run is stopped after
{LEAST_CAP} s or {CAP_OVER_OURS} times our time, whichever is longer, and no tighter one is then
tried. A peer that was stopped, or never reached that gap, has a lower bound for its time. Where X'X
is over half of our time, the target is to be within 1.3x of it. The sparse single fit is at 0.3
times the top penalty, and the dense one at the bottom of the path; there scikit-learn is also
limited to 20,000 sweeps. Where the fastest peer's path takes under {BRIEF * 1000:.0f} ms,
one slow spell of the machine could decide the comparison, so that peer and we take {TURNS} more
turns each.
"""
REAL_SETS = "diabetes_x2", "diamonds", "eyedata", "gasoline", "cookie", "riboflavin"


def run(report: Report, settings: Settings) -> None:
    wanted = ["diabetes", *MEDIUM, *LARGE, *UNTUNED, *REAL_SETS]
    for warm_up in load([TINY, TINY._replace(p=100)], None):
        br.lasso_path(warm_up.X, warm_up.y)
    try:
        for problem in load(settings.pick(wanted, [TINY]), settings.data):
            lams = penalties(problem)
            compare_paths(report, problem, lams)
            compare_single_fits(report, problem, {"sparse": 0.3 * lams[0], "dense": lams[-1]})
    finally:
        for name, solver in EXTERNAL.items():
            solver.close()
            if solver.version:
                report.versions[name] = solver.version


def penalties(problem: Problem) -> Array:
    _, X, y = problem
    top = 2 * np.abs((y - y.mean()) @ X).max()
    return np.geomspace(top, top * (1e-3 if X.shape[0] > X.shape[1] else 1e-2), 100)


def cap_for(ours: Timing) -> float:
    return max(LEAST_CAP, CAP_OVER_OURS * ours.seconds)


def compare_paths(report: Report, problem: Problem, lams: Array) -> None:
    name, X, y = problem
    with (
        report.row("Paths at each solver's defaults", data=name) as loose,
        report.row("Paths at a gap of 1e-6", data=name) as tight,
    ):
        path, seconds = best_of(lambda: br.lasso_path(X, y, lams), 2 * REPEAT_FOR)
        ours = tight["bayesreg"] = Timing(seconds)
        gap = relative_gap(X, y, lams, path["coef"].to_numpy())
        loose["bayesreg"] = Measurement(ours, gap).with_gap()
        trials = {
            label: Trial(peer, X, y, lams, cap_for(ours)) for label, peer in PATH_PEERS.items()
        }
        for label, trial in trials.items():
            default = trial.measure()
            loose[label], tight[label] = default.with_gap(), trial.time_to_target(default)
        loose["speed-up on glmnet"] = speedup(ours, loose["glmnet"], 1)
        timed_peers = [label for label in PATH_PEERS if not math.isnan(tight[label].seconds)]
        rival = min(timed_peers, key=lambda label: tight[label])
        for _ in range(TURNS if tight[rival].seconds < BRIEF else 0):
            ours = tight["bayesreg"] = min(ours, timed(lambda: br.lasso_path(X, y, lams), 0.1))
            tight[rival] = min(tight[rival], trials[rival].time_to_target(trials[rival].measure()))
        tight["speed-up on the fastest"] = speedup(ours, tight[rival], 2)
        if X.shape[0] > X.shape[1]:
            over_floor = ours.seconds / timed(lambda: X.T @ X, REPEAT_FOR).seconds
            tight["ours / X'X"] = ratio(over_floor, at_most=1.3 if over_floor < 2 else None)


def compare_single_fits(report: Report, problem: Problem, lams: dict[str, float]) -> None:
    name, X, y = problem
    for kind, lam in lams.items():
        with report.row("Single fits at a gap of 1e-6", data=name, solution=kind) as row:
            model, seconds = best_of(lambda lam=lam: br.Lasso(lam).fit(X, y), REPEAT_FOR)
            row["non-zero"] = np.count_nonzero(model.coef_)
            ours = row["bayesreg"] = Timing(seconds)
            trial = Trial(SINGLE_FIT_PEER, X, y, np.array([lam]), cap_for(ours))
            peer = row["scikit-learn `Lasso`"] = trial.time_to_target(trial.measure())
            row["speed-up"] = speedup(ours, peer, 1)
