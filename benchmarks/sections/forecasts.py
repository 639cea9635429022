"""Walk-forward tests of real series: their accuracy, and the cost of a step."""

from pathlib import Path

import numpy as np
import pandas as pd

import bayesreg as br
from benchmarks.problems import Shape, simulate
from benchmarks.report import Report, duration, ratio, verdict
from benchmarks.sections import Settings
from benchmarks.timing import timed

FILE = "fred_md_2024_raw.csv.gz"
METHOD = f"""
The series are from FRED-MD (McCracken and Ng 2016), as `{FILE}` in the `--data` folder. The target
is a series' mean growth over the next h months. The predictors are the series that are complete
from 1960 to 2023, each transformed by its code, and the target's own growth over 1, 3 and 12
months. The first fit has 240 months, and the gap is h - 1. For accuracy `BayesianRidge` is refitted
every 12 months, and for speed every month. The floor is one eigendecomposition of the Gram matrix.
The panel is simulated, with a shock that all units share.
"""
# The series, the horizon, clip, and the least R².
TASKS = [
    ("CPIAUCSL", 12, None, 0.28),
    ("INDPRO", 12, None, None),
    ("INDPRO", 1, None, None),
    ("INDPRO", 1, 4, 0.15),
]


def run(report: Report, settings: Settings) -> None:
    time_panel(report, *settings.pick((49, 730), (5, 130)))
    if settings.data is None or not (path := settings.data / FILE).exists():
        return
    for series, horizon, clip, least in TASKS:
        with report.row("Walk-forward R²", series=series, h=horizon, clip=clip or "") as row:
            X, y = growth_problem(path, series, horizon)
            for label, dependence in {'`dependence="none"`': "none", "default": "auto"}.items():
                model = br.BayesianRidge(clip=clip, dependence=dependence)
                result = br.walk_forward(model, X, y, min_train=240, gap=horizon - 1, step=12)
                row[label], row[f"coverage, {label}"] = f"{result.r2:.3f}", f"{result.coverage:.1%}"
            if least:
                row["default"] = verdict(row["default"], f"> {least}", result.r2 > least)
    X, y = growth_problem(path, "INDPRO", 1)
    gram = X.corr().to_numpy()
    floor = timed(lambda: np.linalg.eigh(gram)).seconds
    for model, most in (br.BayesianRidge(), 3), (br.Ridge(), None):
        with report.row("A step on INDPRO, one month ahead", model=f"`{model}`") as row:
            whole = timed(lambda model=model: br.walk_forward(model, X, y, min_train=240))
            step = whole.seconds / (len(y) - 240)
            row |= {"whole run": whole, "a step": duration(step), "floor": duration(floor)}
            row["step / floor"] = ratio(step / floor, at_most=most)


def growth_problem(path: Path, series: str, horizon: int) -> tuple[pd.DataFrame, pd.Series]:
    table = pd.read_csv(path, index_col=0)
    codes, levels = table.iloc[0], table[1:].dropna(how="all")
    levels.index = pd.to_datetime(levels.index).to_period("M")
    columns = {}
    for name, code in codes.astype(int).items():
        # Codes 1 to 3 difference the level 0 to 2 times, 4 to 6 its log, and 7 its growth once.
        column = (
            levels[name]
            if code < 4
            else np.log(levels[name])
            if code < 7
            else levels[name] / levels[name].shift()
        )
        for _ in range(1 if code == 7 else (code - 1) % 3):
            column = column.diff()
        columns[name] = column
    growth = 1200 * np.log(levels[series]).diff()
    X = pd.DataFrame(columns)["1960":"2023"].dropna(axis=1)
    X = X.join(pd.DataFrame({f"own {span}": growth.rolling(span).mean() for span in (1, 3, 12)}))
    y = growth.rolling(horizon).mean().shift(-horizon)[X.index].dropna()
    return X.loc[y.index], y


def time_panel(report: Report, units: int, dates: int) -> None:
    _, X, y = simulate(Shape(units * dates, 18, r2=0.02))
    y = y + y.std() * np.random.default_rng(0).standard_normal(dates).repeat(units)
    times, members = np.divmod(np.arange(len(y)), units)
    with report.row(
        f"A step of `BayesianRidge` on {units} units x {dates} dates x 18 columns"
    ) as row:
        seconds = {}
        for dependence in "none", "auto":
            model = br.BayesianRidge(dependence=dependence)
            options = {"times": times, "units": members}
            whole = timed(
                lambda model=model, options=options: br.walk_forward(
                    model, X, y, min_train=120, **options
                )
            )
            seconds[dependence] = whole.seconds / (dates - 120)
            row[f'`dependence="{dependence}"`'] = duration(seconds[dependence])
        row["ratio"] = ratio(seconds["auto"] / seconds["none"], at_most=3)
