"""Walk-forward tests of dated rows: what they may see, and how they are scored."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayesreg as br
from bayesreg.statistics.mixture import Mixture
from bayesreg.statistics.scores import serial_mean_se
from tests.cases import MODELS, autoregressive, dated, seeded

X, Y, _ = dated(dates=120)


def stormy(seed, dates, units, memory=0.95, **setting):
    """The noise's sd drifts, in each unit around a level of its own."""
    X, y, beta = dated(seed, dates, units, **setting)
    rng = np.random.default_rng(seed)
    sds = np.exp(0.6 * autoregressive(rng, (dates, 1), memory) + rng.normal(0, 0.4, units)).ravel()
    return X, X @ beta + (y - X @ beta) * sds


@pytest.mark.parametrize("gap", [0, 3])
@pytest.mark.parametrize("units", [1, 6])
@pytest.mark.parametrize("model", [br.BayesianRidge(clip=1), br.Ridge(clip=1, missing="impute")])
def test_no_forecast_depends_on_a_later_row(model, units, gap):
    X, y = stormy(0, 800, units, 0.99, overlap=gap + 1, shock=1)
    dates, cut = np.arange(len(y)) // units, 766
    changed = X.mul(np.where(dates > cut, 50, 1), axis=0), y * np.where(dates >= cut - gap, -30, 1)
    one, other = (
        br.walk_forward(model, *data, min_train=750, gap=gap, step=12) for data in ((X, y), changed)
    )
    for field in ("predictions", "baseline", "intervals"):
        if (values := getattr(one, field)) is not None:
            assert_array_equal(values[dates <= cut], getattr(other, field)[dates <= cut])
    if one.intervals is not None:  # the variance reacts as soon as it may, without a refit
        widths = [np.diff(result.intervals[dates == cut + 1]).mean() for result in (one, other)]
        assert widths[1] > 2 * widths[0]


@pytest.mark.parametrize("units", [1, 10])
def test_intervals_hold_after_large_moves(units):
    X, y = stormy(1, 1500 // units + 300, units)
    ours, constant = (
        br.walk_forward(br.BayesianRidge(dependence=one), X, y, min_train=200, step=12)
        for one in ("auto", "none")
    )
    moves = (ours.observed - ours.predictions).abs().shift(units)
    covered = [
        result.pit[moves > moves.quantile(0.8)].between(0.025, 0.975).mean()
        for result in (ours, constant)
    ]
    assert covered[0] > 0.9 > covered[1]
    assert ours.elpd > constant.elpd


def test_a_step_is_the_fit_to_its_past_also_in_a_pipeline():
    X, y = stormy(0, 90, 5, overlap=3, shock=1)
    result = br.walk_forward(br.BayesianRidge(), X, y, min_train=89)
    past = slice(445)
    new = slice(445, None)
    assert_allclose(
        result.intervals[new],
        br.BayesianRidge().fit(X[past], y[past]).predict_interval(X[new]),
        rtol=1e-3,
    )
    piped = br.walk_forward(make_pipeline(StandardScaler(), br.BayesianRidge()), X, y, min_train=89)
    assert_allclose(piped.intervals, result.intervals)


@given(st.integers(0, 10_000), st.floats(0.5, 4))
def test_clip_is_by_the_training_median_and_quartiles(seed, clip):
    table = pd.DataFrame(np.random.default_rng(seed).standard_t(2, (60, 3))).assign(
        rare=np.arange(60) % 9 == 0
    )
    table, y = table.astype(float).rename(columns=str), Y.to_numpy()[:40]
    lower, median, upper = table[:40].quantile([0.25, 0.5, 0.75]).to_numpy()
    reach = np.where(upper > lower, clip * (upper - lower), np.inf)
    clipped = table.clip(median - reach, median + reach, axis=1)
    expected = br.Ridge(1.0).fit(clipped[:40], y).predict(clipped)
    assert_allclose(br.Ridge(1.0, clip=clip).fit(table[:40], y).predict(table), expected)


def test_the_baseline_is_all_earlier_rows_whatever_the_window():
    result = br.walk_forward(br.Ridge(np.inf), X, Y, min_train=24, window=12, gap=2)
    assert_allclose(result.baseline[26:], Y.expanding().mean().shift(3)[26:])
    noise = np.random.default_rng(0).standard_normal((20, 120))
    assert (
        np.mean(
            [
                br.walk_forward(br.BayesianRidge(), X, y, min_train=24, window=12, step=4).r2
                for y in noise
            ]
        )
        < 0
    )


def test_baselines_weights_and_clark_west():
    weights = np.arange(120.0)
    for baseline, values in {"zero": ("zero", 0 * Y), "own": (Y.shift(), Y.shift())}.values():
        result = br.walk_forward(
            br.Ridge(1.0), X, Y, min_train=40, baseline=baseline, score_weight=weights
        )
        errors, others = ((Y - one)[40:] for one in (result.predictions, values))
        assert result.r2 == pytest.approx(1 - weights[40:] @ errors**2 / (weights[40:] @ others**2))
        adjusted = weights[40:] * (others**2 - errors**2 + (others - errors) ** 2)
        assert stats.norm.isf(result.clark_west_p) == pytest.approx(
            adjusted.mean() / serial_mean_se(adjusted.to_numpy()[:, None], 0)[0]
        )
    for keywords, message in [
        ({"baseline": Y.shift(50)}, "baseline has no value"),
        ({"baseline": "median"}, "baseline must be"),
        ({"score_weight": -weights}, "non-negative"),
    ]:
        with pytest.raises(ValueError, match=message):
            br.walk_forward(br.Ridge(1.0), X, Y, min_train=40, **keywords)


def test_a_panel_s_scores():
    X, y, _ = dated(0, 40, 9)
    result = br.walk_forward(br.BayesianRidge(), X, y, min_train=30, prob=0.8)
    last = X.index.levels[0][-1]
    assert len(result.ic) == 10
    assert result.ic[last] == pytest.approx(stats.spearmanr(result.predictions[last], y[last])[0])
    assert result.coverage == result.pit.dropna().between(0.1, 0.9).mean()
    assert result.crps == pytest.approx(1 / np.sqrt(np.pi), rel=0.2)
    assert (
        br.walk_forward(br.Ridge(1.0), X.xs("u0", level=1), y.xs("u0", level=1), min_train=30).ic
        is None
    )


@pytest.mark.parametrize("dof", [5, 40, np.inf])
def test_crps_agrees_with_its_integral(dof):
    rng = np.random.default_rng(0)
    mixture = Mixture(
        rng.normal(0, 0.4, (1, 200)), rng.lognormal(0, 0.15, (1, 200)), np.full(200, 1 / 200), dof
    )

    def squared(at, above):
        return (mixture.cdf(np.array([at]))[0] - above) ** 2

    for y in (0.1, 3.0):
        exact = (
            integrate.quad(squared, -np.inf, y, (0,))[0]
            + integrate.quad(squared, y, np.inf, (1,))[0]
        )
        assert mixture.pit_and_crps(np.array([y]))[1][0] == pytest.approx(exact, abs=0.012)


@pytest.mark.parametrize("model", [*map(seeded, MODELS[:4]), LinearRegression()])
def test_the_last_rows_are_forecast_but_not_scored(model):
    options = {"min_train": 90, "gap": 2, "step": 14}
    pending = br.walk_forward(model, X, Y.mask(np.arange(120) >= 117), **options)
    assert_allclose(pending.predictions, br.walk_forward(model, X, Y, **options).predictions)
    shorter = br.walk_forward(model, X[:117], Y[:117], **options)
    assert_allclose(pending.summary(), shorter.summary()[pending.summary().columns])
    assert "25 of 120 rows" in str(pending)
    br.plots.gain(pending)


def test_a_hole_in_y_is_an_error():
    with pytest.raises(ValueError, match=r"missing values.*'y' \(1\), such as at .*1984-03"):
        br.walk_forward(br.Ridge(), X, Y.mask(np.arange(120) == 50), min_train=90)


@pytest.mark.parametrize("model", [br.Ridge(), br.BayesianRidge()])
def test_targets_may_start_at_different_dates(model):
    targets = pd.DataFrame({"old": Y, "new": (X["a"] - Y)[35:]})
    result = br.walk_forward(model, X, targets, min_train=60)
    for name in targets:
        known = targets[name].dropna()
        alone = br.walk_forward(model, X.loc[known.index], known, min_train=60)
        assert_allclose(result.predictions[name][known.index], alone.predictions)
        assert_allclose(
            result.summary().loc[name], alone.summary().iloc[0][result.summary().columns]
        )
    table = br.compare(
        {"one": result, "other": br.walk_forward(br.Ridge(1.0), X, targets, min_train=60)}
    )
    assert table.loc[("new", "one"), "r2"] == pytest.approx(result.r2["new"])


@pytest.mark.parametrize(
    "date", ["1984", "1984-12", pd.Period("1984-12"), pd.Timestamp("1984-12-31")]
)
def test_min_train_may_be_the_last_training_date(date):
    expected = br.walk_forward(br.Ridge(1.0), X, Y, min_train=60).r2
    assert br.walk_forward(br.Ridge(1.0), X, Y, min_train=date).r2 == expected
    frame = pl.from_pandas(X.to_timestamp().reset_index()).cast({"month": pl.Date})
    assert br.walk_forward(
        br.Ridge(1.0), frame, Y.to_numpy(), times="month", min_train=date
    ).r2 == pytest.approx(expected)
    assert br.walk_forward(
        LinearRegression(), frame, Y.to_numpy(), times="month", min_train=date
    ).r2 == pytest.approx(expected, abs=0.05)


def test_compare_scores_the_dates_that_forecasts_share():
    early, late = (br.walk_forward(br.BayesianRidge(), X, Y, min_train=count) for count in (40, 70))
    table = br.compare({"early": early, "late": late})
    assert_allclose(table[["r2", "elpd"]], [[late.r2, late.elpd]] * 2)
    assert "the 50 that they share, from 1985-11 to 1989-12" in str(table)


@pytest.mark.parametrize(
    "model", [br.BayesianHorseshoe(), br.BayesianRidge(prior_groups={"a": ["a"]})]
)
@pytest.mark.slow
def test_resumed_chains_agree_with_fresh_ones_whatever_the_workers(model):
    model.set_params(random_state=0, chains=2)
    one, two = (br.walk_forward(model, X, Y, min_train=110, n_jobs=jobs) for jobs in (1, 2))
    assert_allclose(one.predictions, two.predictions)
    fresh = model.fit(X[:117], Y[:117])
    assert np.all(np.abs(one.coefs.iloc[7] - fresh.coef_) < 0.15 * fresh.coef_sd_)
