"""Effective samples a second in the families that are not normal, beside nutpie."""

import itertools
import math
from functools import partial
from statistics import geometric_mean
from typing import Any

from benchmarks.models import FAMILIES, PRIORS
from benchmarks.nuts_peer import NutsRun, run_nutpie
from benchmarks.problems import TINY, Problem, Shape, simulate_family
from benchmarks.report import Report, duration, figure, ratio
from benchmarks.sections import Settings
from benchmarks.timing import clock

SHAPES = Shape(3000, 30), Shape(150, 150), Shape(60, 600)
ALLOWED = 4  # seconds of sampling for each nutpie run
METHOD = f"""
The method is that of the section on samplers, with {ALLOWED} s for each run of nutpie. Its better
form counts, converged or not, and neither side is charged for compiling. Where nutpie makes too few
draws to judge in that time, it gets longer. The logistic model runs with each prior on each shape.
In each other family, the three priors take one shape each.
"""


def run(report: Report, settings: Settings) -> None:
    gains: dict[str, list[float]] = {family: [] for family in FAMILIES}
    for turn, (family, (prior, kind)) in enumerate(itertools.product(FAMILIES, PRIORS.items())):
        _, X, y = simulate_family(TINY, family)
        kind(family=family, draws=10).fit(X, y)
        shapes = SHAPES if family == "bernoulli" else [SHAPES[(turn + turn // 3) % 3]]
        for shape in settings.pick(shapes, [TINY]):
            problem = simulate_family(shape, family)
            with report.row(
                "Smallest ESS a second", family=family, prior=prior, data=problem.name
            ) as row:
                model, seconds = clock(
                    partial(kind(family=family, random_state=0).fit, *problem[1:])
                )
                ess, r_hat = model.diagnostics_["ess_bulk"].min(), model.diagnostics_["r_hat"].max()
                row |= {
                    "our wait": duration(seconds),
                    "our R-hat": f"{r_hat:.3f}",
                    "our ESS/s": figure(ess / seconds),
                }
                peer = best_run(problem, prior, model)
                gains[family].append(gain := ess / seconds / peer.ess_per_second)
                row |= {
                    "nutpie's ESS/s": figure(peer.ess_per_second),
                    "its R-hat": f"{peer.r_hat:.3f}",
                }
                row["speed-up"] = ratio(gain, at_least=2)
    for family, own in (gains | {"all": [*itertools.chain(*gains.values())]}).items():
        report.add(
            "Geometric means",
            {"family": family, "speed-up": ratio(geometric_mean(own), at_least=10)},
        )


def best_run(problem: Problem, prior: str, model: Any) -> NutsRun:
    for allowed in ALLOWED, 4 * ALLOWED, 16 * ALLOWED:
        runs = [run_nutpie(problem, prior, centred, allowed, model) for centred in (True, False)]
        if judged := [one for one in runs if not math.isnan(one.ess)]:
            return max(judged, key=lambda one: one.ess_per_second)
    raise TimeoutError
