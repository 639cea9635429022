"""Every family with every prior, beside long runs of NUTS on ``to_pymc()``."""

import itertools

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr

from benchmarks.models import FAMILIES, PRIORS
from benchmarks.problems import Shape, generator, simulate_family
from benchmarks.report import Report, verdict
from benchmarks.sections import Settings

DRAWS, LIMIT = 2500, 4.5
METHOD = f"""
Each side makes 4 chains of {DRAWS:,} draws, and NUTS is nutpie with a target acceptance of 0.98.
For each variable of the posterior, the two are compared in the shares of draws below our quartiles
and our 5% and 95% quantiles. The table has the largest of those differences, in Monte Carlo
standard errors. Among so many, chance alone gives up to about {LIMIT}. The tall table has a factor,
weights and an offset.
"""


def run(report: Report, settings: Settings) -> None:
    import nutpie

    draws = settings.pick(DRAWS, 200)
    for family, (prior, kind), is_tall in itertools.product(
        FAMILIES, PRIORS.items(), (True, False)
    ):
        name, X, y = simulate_family(
            Shape(120, 5, signals=3) if is_tall else Shape(20, 24, signals=3), family
        )
        rng, extras = generator("agreement", family), {}
        if is_tall:
            X = pd.DataFrame(X).assign(g=pd.Categorical(rng.integers(0, 8, len(y))))
            extras = {
                "sample_weight": rng.uniform(0.5, 2, len(y)),
                "offset": rng.normal(0, 0.3, len(y)),
            }
        with report.row("Agreement with NUTS", family=family, prior=prior, data=name) as row:
            # NUTS cannot follow sigma towards 0, so on wide data it is given.
            given = {"sigma": 1.0} if family == "student_t" and not is_tall else {}
            model = kind(family=family, draws=draws, random_state=0, **given).fit(X, y, **extras)
            compiled = nutpie.compile_pymc_model(model.to_pymc())
            peer = nutpie.sample(
                compiled,
                draws=draws,
                chains=4,
                cores=1,
                tune=1000,
                target_accept=0.98,
                seed=0,
                progress_bar=False,
            )
            worst, where = largest_difference(model.sample()["posterior"], peer["posterior"])
            row["NUTS's divergences"] = int(peer["sample_stats"]["diverging"].sum())
            row["largest difference"] = verdict(
                f"{worst:.1f} in {where}", f"≤ {LIMIT}", worst <= LIMIT
            )


def largest_difference(ours: xr.DataTree, theirs: xr.DataTree) -> tuple[float, str]:
    scores = {}
    for name, values in ours.data_vars.items():
        if name != "r2" and np.ptp(values.to_numpy()) > 0:  # the PyMC model has no r2
            cuts = values.quantile([0.05, 0.25, 0.5, 0.75, 0.95], ["chain", "draw"])
            below = [(one[name] < cuts).astype(float).rename("below") for one in (ours, theirs)]
            shares = [one.mean(["chain", "draw"]) for one in below]
            error = np.hypot(*(az.mcse(one.to_dataset())["below"] for one in below))
            scores[str(name)] = float((np.abs(shares[0] - shares[1]) / error).max())
    return max(zip(scores.values(), scores, strict=True))
