"""The time and memory of every public call."""

import math
import tempfile
from collections.abc import Callable
from functools import cache, partial
from io import BytesIO
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.base import clone

import bayesreg as br
from benchmarks.models import FAMILIES, PRIORS, bayesian
from benchmarks.problems import TINY, Shape, generator, simulate, simulate_family
from benchmarks.report import Report, size
from benchmarks.sections import Settings
from benchmarks.timing import clock, time_and_memory

REPEAT_FOR, ROWS_CAP, STEPS = 0.05, 3, 3
SMALL, BIG, WIDTH, MANY_ROWS = Shape(100, 5, rho=0.3), Shape(10_000, 50, rho=0.9), 20, 1_000_000
FAMILY_SHAPES = SMALL, Shape(2000, 20, rho=0.9)
METHOD = f"""
A cell is a call's time, then the peak memory that it added to the process (Linux only). Settings
are the defaults, so `nested_cv` has 5 folds and the sampled models make 4 x 1,000 draws in each
fit. `Ridge` and `Lasso` have a given penalty except under "tuning", `nested_cv` and `walk_forward`,
which takes {STEPS} steps over the later half of the rows. For `BayesianRidge`, `sample` includes
drawing; the other two drew in `fit`. A call on new rows is cut by powers of ten, to the stated
number of rows, where it would take over {ROWS_CAP} s. Plots are rendered to PNG.
"""
POINT = "Ridge", "Lasso"
BAYESIAN = tuple(model.__name__ for model in PRIORS.values())
EVERY = (*POINT, *BAYESIAN)


class Inputs(NamedTuple):
    X: Any
    y: Any
    weights: Any

    def head(self, rows: int) -> "Inputs":
        return Inputs(*(None if part is None else part[:rows] for part in self))


class Case(NamedTuple):
    """A fitted model, its training data, and a file that it is saved in."""

    model: Any
    data: Inputs
    file: Path


def tuned(model: Any) -> Any:
    return type(model)() if type(model).__name__ in POINT else model


def path(case: Case) -> object:
    X, y, weights = case.data
    trace = br.ridge_path if isinstance(case.model, br.Ridge) else br.lasso_path
    return trace(X, y, sample_weight=weights)


def nested_cv(case: Case) -> object:
    X, y, weights = case.data
    return br.nested_cv(tuned(case.model), X, y, sample_weight=weights)


def walk_forward(case: Case) -> object:
    X, y, weights = case.data
    sizes = {"min_train": len(y) // 2, "step": math.ceil(len(y) / 2 / STEPS)}
    return br.walk_forward(tuned(case.model), X, y, sample_weight=weights, **sizes)


CALLS: dict[str, tuple[tuple[str, ...], Callable[[Case], object]]] = {
    "`fit`": (EVERY, lambda case: clone(case.model).fit(*case.data)),
    "tuning": (POINT, lambda case: tuned(case.model).fit(*case.data)),
    "path": (POINT, path),
    "`summary`": (BAYESIAN, lambda case: case.model.summary()),
    "`map`": (BAYESIAN[:2], lambda case: case.model.map()),
    "`loo`": (BAYESIAN, lambda case: case.model.loo()),
    "`scales`": (BAYESIAN, lambda case: case.model.scales()),
    "`contrast`": (BAYESIAN, lambda case: case.model.contrast({case.model.features_[0]: 1})),
    "`select`": (BAYESIAN, lambda case: case.model.select()),
    "`sample`": (BAYESIAN, lambda case: case.model.sample()),
    "`sample`, and reading its densities": (
        BAYESIAN,
        lambda case: case.model.sample()["log_likelihood"].load(),
    ),
    "`predict_draws` of 100 rows": (
        BAYESIAN,
        lambda case: case.model.predict_draws(case.data.X[:100]),
    ),
    "`nested_cv`": (EVERY, nested_cv),
    "`walk_forward`": (EVERY, walk_forward),
    "`save`": (EVERY, lambda case: case.model.save(case.file)),
    "`load`": (EVERY, lambda case: br.load(case.file)),
}
ROW_CALLS: dict[str, tuple[tuple[str, ...], Callable[[Any, Inputs], object]]] = {
    "`predict`": (EVERY, lambda model, new: model.predict(new.X)),
    "`predict_interval`": (
        BAYESIAN,
        lambda model, new: model.predict_interval(new.X, sample_weight=new.weights),
    ),
    "`log_predictive_density`": (BAYESIAN, lambda model, new: model.log_predictive_density(*new)),
}


def run(report: Report, settings: Settings) -> None:
    draws = settings.pick(None, 50)
    small, big = settings.pick((SMALL, BIG), (TINY, TINY))
    if not settings.quick:
        time_calls(Report(), "Warm-up", inputs(TINY), 50)
    for shape, is_rich in product(
        dict.fromkeys([small, big]), settings.pick([False, True], [True])
    ):
        title = f"{shape}: {describe(is_rich, is_rich)}"
        time_calls(report, title, inputs(shape, is_rich, is_rich), draws)
    time_containers(report, big, draws)
    for shape in settings.pick(FAMILY_SHAPES, [TINY]):
        time_families(report, shape, draws)
    for is_rich in (False, True):
        new = inputs(Shape(settings.pick(MANY_ROWS, 1000), WIDTH), is_rich, is_rich)
        time_new_rows(
            report, f"New rows of {WIDTH} columns: {describe(is_rich, is_rich)}", new, draws
        )
    time_analysis(report, big)


def describe(as_frame: bool, weighted: bool) -> str:
    return f"{'DataFrame' if as_frame else 'array'}, {'weights' if weighted else 'no weights'}"


def inputs(shape: Shape, as_frame: bool = False, weighted: bool = False) -> Inputs:
    _, X, y = simulate(shape)
    weights = generator("weights").uniform(0.5, 2, shape.n) if weighted else None
    if not as_frame:
        return Inputs(X, y, weights)
    series = None if weights is None else pd.Series(weights)
    return Inputs(pd.DataFrame(X).add_prefix("x"), pd.Series(y, name="y"), series)


def five_models(draws: int | None) -> dict[str, Any]:
    models = [br.Ridge(10), br.Lasso(10), *(bayesian(prior, draws) for prior in PRIORS)]
    return {type(model).__name__: model for model in models}


def cost(call: Callable[[], object]) -> str:
    timing, extra = time_and_memory(call, REPEAT_FOR)
    return f"{timing}, {size(extra)}"


def time_calls(report: Report, title: str, data: Inputs, draws: int | None) -> None:
    models = {name: model.fit(*data) for name, model in five_models(draws).items()}
    with tempfile.TemporaryDirectory() as folder:
        for label, (names, call) in CALLS.items():
            with report.row(title, call=label) as row:
                for name in names:
                    case = Case(models[name], data, Path(folder, f"{name}.nc"))
                    row[name] = cost(partial(call, case))


def time_families(report: Report, shape: Shape, draws: int | None) -> None:
    calls: dict[str, Callable[[Any, Inputs], object]] = {
        "`fit`": lambda model, data: clone(model).fit(*data),
        "`loo`": lambda model, _: model.loo(),
        "`select`": lambda model, _: model.select(),
        "`predict`": lambda model, data: model.predict(data.X),
        "`predict_interval`": lambda model, data: model.predict_interval(data.X),
        "`log_predictive_density`": lambda model, data: model.log_predictive_density(*data),
    }
    tables = {family: Inputs(*simulate_family(shape, family)[1:], None) for family in FAMILIES}
    models = {
        family: bayesian("ridge", draws).set_params(family=family).fit(*data)
        for family, data in tables.items()
    }
    for label, call in calls.items():
        with report.row(f"{shape}: `BayesianRidge` in other families", call=label) as row:
            for family, model in models.items():
                row[family] = cost(partial(call, model, tables[family]))


def time_containers(report: Report, shape: Shape, draws: int | None) -> None:
    """The two combinations that the main tables lack, to tell the effects apart."""
    for as_frame in (False, True):
        data, label = inputs(shape, as_frame, not as_frame), describe(as_frame, not as_frame)
        with report.row(f"{shape}: `fit` on other inputs", input=label) as row:
            for name, model in five_models(draws).items():
                row[name] = cost(partial(model.fit, *data))


def time_new_rows(report: Report, title: str, new: Inputs, draws: int | None) -> None:
    models = {name: model.fit(*new.head(1000)) for name, model in five_models(draws).items()}
    for (label, (names, call)), wanted in product(ROW_CALLS.items(), [1, len(new.y)]):
        with report.row(title, call=label, rows=f"{wanted:,}") as row:
            for name in names:
                on_rows = partial(call, models[name])
                rows = affordable_rows(on_rows, new, wanted)
                note = "" if rows == wanted else f" for {rows:,} rows"
                row[name] = cost(partial(on_rows, new.head(rows))) + note


def affordable_rows(call: Callable[[Inputs], object], new: Inputs, wanted: int) -> int:
    rows = min(wanted, 100)
    while rows < wanted and 10 * clock(partial(call, new.head(rows)))[1] <= ROWS_CAP:
        rows *= 10
    return rows


def time_analysis(report: Report, shape: Shape) -> None:
    X, y, _ = data = inputs(shape)
    posterior, lasso = br.BayesianRidge().fit(X, y), br.Lasso().fit(X, y)
    analyses = {
        "compare_map": lambda: br.compare_map(posterior, X, y),
        "stability": lambda: br.stability(br.Lasso(lasso.lam_), X, y),
        "bias_variance": lambda: br.bias_variance(X, posterior.coef_, posterior.sigma_),
        "shrinkage": lambda: br.shrinkage(posterior),
        "to_pymc": posterior.to_pymc,
        "compare": lambda: br.compare({"ridge": walk(br.Ridge), "lasso": walk(br.Lasso)}),
    }

    @cache
    def walk(model: type) -> object:
        return walk_forward(Case(model(), data, Path()))

    subjects = {
        "coefficients": lambda: posterior,
        "shrinkage": lambda: posterior,
        "cv_curve": lambda: lasso,
        "path": lambda: br.lasso_path(X, y),
        "gain": lambda: walk(br.Ridge),
        "coefficient_history": lambda: walk(br.Ridge),
        "constraint": lambda: br.Lasso(lasso.lam_).fit(X[:, :2], y),
        "thresholding": lambda: 2.0,
        **{name: analyses[name] for name in ("compare_map", "stability", "bias_variance")},
    }
    title = f"{shape}: analyses and plots"
    for name, call in analyses.items():
        with report.row(title, call=f"`{name}`") as row:
            call()  # the warm-up
            row["cost"] = cost(call)
    render(br.plots.thresholding, 2.0)  # loads the fonts
    for name, subject in subjects.items():
        with report.row(title, call=f"`plots.{name}`") as row:
            row["cost"] = cost(partial(render, getattr(br.plots, name), subject()))


def render(plot: Callable[[Any], Any], subject: Any) -> None:
    figure = plot(subject).figure
    figure.savefig(BytesIO(), format="png")
    plt.close(figure)
