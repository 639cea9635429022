"""Which prior predicts best on sparse and dense truths, and whether LOO can tell."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LassoCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.models import PRIORS, bayesian
from benchmarks.problems import Shape, simulate
from benchmarks.report import Report, verdict
from benchmarks.sections import Settings

SPARSE = Shape(60, 120, rho=0.5, signals=5, r2=0.8)
DENSE = SPARSE._replace(signals=SPARSE.p)
SPARSE_SETS, DENSE_SETS, FRESH_ROWS, DRAWS = 20, 20, 2000, 500
METHOD = f"""
Simulated sets of {SPARSE}, with a true R² of {SPARSE.r2}. A sparse set has {SPARSE.signals} normal
coefficients, and a dense one has {DENSE.signals}. Test error is the mean squared error on
{FRESH_ROWS:,} fresh rows over their variance. The sampled models run 2 x {DRAWS} draws. LOO picks
the prior with the highest elpd, and is right if that prior has the lowest test error.
"""


def run(report: Report, settings: Settings) -> None:
    for kind, shape, count in [("sparse", SPARSE, SPARSE_SETS), ("dense", DENSE, DENSE_SETS)]:
        shape, count = settings.pick((shape, count), (shape._replace(p=6), 1))
        with report.row("Mean test error", truth=kind, sets=count) as row:
            trials = [trial(shape, replicate) for replicate in range(count)]
            errors = pd.DataFrame([errors for errors, _ in trials])
            row |= errors.mean().map("{:.3f}".format).to_dict()
            gain = errors["horseshoe"] - errors["LassoCV"]
            cell = f"{gain.mean():+.3f} ± {gain.sem():.3f}"
            if kind == "sparse":
                cell = verdict(cell, "< 0", gain.mean() < 0)
            row["horseshoe - LassoCV, ± s.e."] = cell
            add_picks(report, kind, errors[list(PRIORS)], [pick for _, pick in trials])


def trial(shape: Shape, replicate: int) -> tuple[dict[str, float], str]:
    """Each method's test error on one set, and the prior that LOO picks."""
    _, X, y = simulate(shape, replicate, FRESH_ROWS)
    (X, fresh_X), (y, fresh_y) = np.split(X, [shape.n]), np.split(y, [shape.n])
    models = {prior: bayesian(prior, DRAWS).fit(X, y) for prior in PRIORS}
    pick = max(models, key=lambda prior: models[prior].loo().elpd)
    models["LassoCV"] = make_pipeline(StandardScaler(), LassoCV()).fit(X, y)
    errors = {name: 1 - model.score(fresh_X, fresh_y) for name, model in models.items()}
    print(f"set {replicate + 1}: LOO picks {pick}", flush=True)
    return errors, pick


def add_picks(report: Report, kind: str, errors: pd.DataFrame, picks: list[str]) -> None:
    best = errors.idxmin(axis=1)
    picked = np.array([errors.at[row, pick] for row, pick in enumerate(picks)])
    report.add(
        "Choosing the prior by LOO",
        {
            "truth": kind,
            **{f"{prior} is best": (best == prior).sum() for prior in PRIORS},
            "LOO is right": f"{(best == picks).sum()} of {len(picks)}",
            "mean error of its pick": f"{picked.mean():.3f}",
            "of the best": f"{errors.min(axis=1).mean():.3f}",
        },
    )
