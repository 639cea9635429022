"""Whether the default runs of the sampled models converge on real data."""

from functools import partial

from benchmarks.models import SAMPLED, bayesian, warm_up
from benchmarks.problems import REAL, load
from benchmarks.report import Report, duration
from benchmarks.sections import Settings
from benchmarks.timing import clock

HIGHEST_R_HAT, LEAST_ESS = 1.01, 400
METHOD = f"""
One `fit` at default settings on each real set, with the largest R-hat and the smallest bulk ESS in
`diagnostics_`. The target is an R-hat of at most {HIGHEST_R_HAT} and an ESS of at least {LEAST_ESS}
for every parameter. A fit that misses it is in bold, and warns the user.
"""


def run(report: Report, settings: Settings) -> None:
    warm_up()
    for name, X, y in load(settings.pick(REAL, ["diabetes"]), settings.data):
        with report.row("Default fits", data=name) as row:
            for prior in SAMPLED:
                model, seconds = clock(partial(bayesian(prior).fit, X, y))
                r_hat, ess = model.diagnostics_["r_hat"].max(), model.diagnostics_["ess_bulk"].min()
                mark = "" if r_hat <= HIGHEST_R_HAT and ess >= LEAST_ESS else "**"
                row[f"{prior} R-hat"] = f"{mark}{r_hat:.3f}{mark}"
                row[f"{prior} ESS"] = f"{mark}{ess:,.0f}{mark}"
                row[f"{prior} time"] = duration(seconds)
