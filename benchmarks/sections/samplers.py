"""Effective samples a second, as a user waits for them, beside nutpie."""

import math
from importlib.util import find_spec
from statistics import geometric_mean

from benchmarks.models import PRIORS, SAMPLED, bayesian, warm_up
from benchmarks.nuts_peer import CHAINS, DRAWS, LEAST_DRAWS, NutsRun, run_nutpie, worst_diagnostics
from benchmarks.problems import MEDIUM, TINY, Problem, load
from benchmarks.report import NOT_INSTALLED, Report, duration, figure, ratio
from benchmarks.sections import Settings
from benchmarks.timing import best_of

ALLOWED = 60  # seconds for each nutpie run. With less, the horseshoe does not finish a chain.
METHOD = f"""
ESS/s is the smallest bulk ESS over the coefficients, the intercept and the scales, divided by the
whole wait for {CHAINS} chains of {DRAWS:,} draws on one core. For us that is `fit`, and for ridge
`sample()` too, with numba's cache warm. For nutpie it is default tuning and drawing, on a
hand-written PyMC model of the same posterior. Neither side is charged for compiling, or for
building its PyMC model.
Centred and non-centred forms both run, and the better one counts, converged or not.

nutpie runs whole chains for as long as another fits in {ALLOWED} s, and only a first chain is cut
short. A short run is charged only its share of the tuning, so its ESS/s estimates that
of a full run. One chain cannot show that chains disagree, which flatters its ESS and R-hat, and an
ESS below about 20 is rough. A form that makes under {LEAST_DRAWS} draws is not judged. The last
column checks that the posteriors agree.
"""
FORMS = {"centred": True, "non-centred": False}


def run(report: Report, settings: Settings) -> None:
    warm_up()
    wanted = settings.pick(["diabetes", *MEDIUM], [TINY])
    problems = list(load(wanted, settings.data))
    forms = settings.pick(FORMS, {"centred": True}) if find_spec("nutpie") else {}
    if forms and not settings.quick:
        run_nutpie(next(load([TINY], None)), "ridge", True, ALLOWED)  # its imports are not timed
    for prior in PRIORS:
        gains = [compare(report, problem, prior, forms) for problem in problems]
        judged = [gain for gain in gains if not math.isnan(gain)]
        mean = geometric_mean(judged) if judged else math.nan
        report.add(
            "Geometric mean over the data sets",
            {"prior": prior, "sets": len(judged), "speed-up": ratio(mean, at_least=200)},
        )


def target(problem: Problem, prior: str) -> float:
    is_very_wide = problem.X.shape[1] >= 10 * problem.X.shape[0]
    usual, very_wide = {"ridge": (20, 1000), "lasso": (20, 100), "horseshoe": (10, 10)}[prior]
    return very_wide if is_very_wide else usual


def compare(report: Report, problem: Problem, prior: str, forms: dict[str, bool]) -> float:
    """Add the rows for one posterior, and return our ESS/s over nutpie's."""
    name, X, y = problem
    gain = math.nan
    with report.row("Smallest ESS a second", prior=prior, data=name) as row:
        if prior in SAMPLED:
            model, seconds = best_of(lambda: bayesian(prior).fit(X, y))
            ess, r_hat = model.diagnostics_["ess_bulk"].min(), model.diagnostics_["r_hat"].max()
        else:
            tree, seconds = best_of(lambda: bayesian(prior).fit(X, y).sample())
            ess, r_hat = worst_diagnostics(tree["posterior"].to_dataset())
            model = bayesian(prior).fit(X, y)
        row["our wait"], row["our R-hat"] = duration(seconds), f"{r_hat:.3f}"
        row["our ESS/s"] = figure(ess / seconds)
        rates = []
        for form, centred in forms.items():
            with report.row("nutpie's runs", prior=prior, data=name, form=form) as detail:
                peer = run_nutpie(problem, prior, centred, ALLOWED)
                detail |= describe(peer, model.sigma_)
                rates += [] if math.isnan(peer.ess) else [peer.ess_per_second]
        if rates:
            gain = ess / seconds / max(rates)
            row["nutpie's ESS/s"] = figure(max(rates))
        else:
            row["nutpie's ESS/s"] = "too few draws" if forms else NOT_INSTALLED
        row["speed-up"] = ratio(gain, at_least=target(problem, prior))
    return gain


def describe(peer: NutsRun, our_sigma: float) -> dict[str, object]:
    cells: dict[str, object] = {
        "chains x draws": f"{peer.chains} x {peer.draws:,}",
        "compiling": duration(peer.compiling),
        "sampling": duration(peer.tuning + peer.drawing),
    }
    if math.isnan(peer.ess):
        return cells | {"ESS": "too few draws"}
    return cells | {
        "ESS": figure(peer.ess),
        "ESS/s": figure(peer.ess_per_second),
        "R-hat": f"{peer.r_hat:.3f}",
        "divergences": peer.divergences,
        "mean sigma / ours": f"{peer.sigma / our_sigma:.3f}",
    }
