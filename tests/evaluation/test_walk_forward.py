"""Walk-forward tests against plain loops, their cost, and their standard errors."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import bayesreg as br
from bayesreg.linalg import windows
from bayesreg.linalg.rows import Rows
from bayesreg.runtime import progress
from bayesreg.statistics.scores import Dependence, mean_se
from tests.cases import simulate, slow_after

QUICK = [br.Ridge(standardize=True), br.Lasso(standardize=True), br.BayesianRidge()]
PLAIN = [*QUICK[:2], br.BayesianRidge(dependence="none")]  # their loops need no dates


@pytest.fixture(autouse=True, scope="module")
def _small_blocks():
    """So that a few hundred rows make a tree of several levels."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(windows, "_LEAST_BLOCK_CELLS", 1)
        patch.setattr(windows, "_ROWS_PER_COLUMN", 2)
        yield


def panel(seed=0, dates=30, assets=7, width=4):
    """Shuffled rows, with dates and assets missing. Also each row's count of earlier dates."""
    rng = np.random.default_rng(seed)
    days = pd.Timestamp("2010") + pd.to_timedelta(rng.integers(1, 9, dates).cumsum(), "D")
    index = pd.MultiIndex.from_product([range(assets), days], names=["asset", "date"])
    index = index[rng.permutation(len(index))[: int(0.8 * len(index))]]
    X, y = simulate(len(index), width, seed)
    ranks = index.get_level_values("date").factorize(sort=True)[0]
    return pd.DataFrame(X, index), pd.Series(y, index), ranks


def forward_splits(ranks, gap):
    """Five equal test blocks at the end of the window."""
    stop = ranks.max() + 1
    size = (stop - ranks.min() - gap) // 6
    return [
        (np.flatnonzero(ranks < first - gap), np.flatnonzero((ranks - first) // size == 0))
        for first in range(stop - 5 * size, stop, size)
    ]


@pytest.mark.parametrize("model", [*PLAIN, br.Ridge(2, fit_intercept=False), linear_model.Ridge()])
@pytest.mark.parametrize(("window", "gap", "step"), [(None, 0, 1), (None, 2, 4), (12, 1, 3)])
def test_it_equals_a_plain_loop(model, window, gap, step):
    X, y, ranks = panel()
    w = np.random.default_rng(0).uniform(0.2, 3, len(y))
    sizes = {"min_train": 14, "window": window, "gap": gap, "step": step}
    result = br.walk_forward(model, X, y, sample_weight=w, **sizes)
    dates = np.unique(X.index.get_level_values("date"))
    X, y = X.to_numpy(), y.to_numpy()
    predictions, baseline = np.full((2, len(y)), np.nan)
    for first in range(14 + gap, 30, step):
        train = (ranks < first - gap) & (ranks >= first - gap - (window or 99))
        test, fit = (ranks - first) // step == 0, clone(model)
        if hasattr(fit, "cv"):
            fit.cv = forward_splits(ranks[train], gap)
        predictions[test] = fit.fit(X[train], y[train], w[train]).predict(X[test])
        baseline[test] = np.average(y[ranks < first - gap], weights=w[ranks < first - gap])
        if hasattr(fit, "lam_"):
            assert_allclose(result.lams[dates[first]], fit.lam_, rtol=1e-8)
            assert_allclose(result.coefs.loc[dates[first]], fit.coef_, rtol=1e-8)
        if result.elpd is not None:
            densities = fit.log_predictive_density(X[test], y[test], w[test])
            assert_allclose(result.log_densities[test], densities, rtol=1e-8)
            intervals = fit.predict_interval(X[test], sample_weight=w[test])
            assert_allclose(result.intervals[test], intervals, rtol=1e-8)
    assert_allclose(result.predictions, predictions, rtol=1e-8)
    assert_allclose(result.baseline, baseline, rtol=1e-8)
    sse, null = (np.nansum(w * (y - guess) ** 2) for guess in (predictions, baseline))
    assert result.r2 == pytest.approx(1 - sse / null)
    assert_array_equal(result.times, dates[ranks])


@pytest.mark.parametrize("model", slow_after(1, QUICK))
@given(cut=st.integers(14, 28), window=st.sampled_from([None, 13]), drop=st.booleans())
def test_the_future_never_moves_a_fit(model, cut, window, drop):
    X, y, ranks = panel()
    sizes = {"min_train": 12, "window": window, "gap": 1, "step": 4}
    before = br.walk_forward(model, X, y, **sizes)
    X[ranks >= cut] *= -40.0
    y[ranks >= cut] += 1e3
    kept = ranks <= (cut if drop else 99)
    after = br.walk_forward(model, X[kept], y[kept], **sizes)
    unseen = len(range(13, cut + 1, 4))
    assert_array_equal(after.coefs[:unseen], before.coefs[:unseen])
    assert_array_equal(after.lams[:unseen], before.lams[:unseen])


@given(st.integers(0, 199), st.integers(1, 200), st.booleans())
def test_a_window_of_cached_blocks_equals_its_rows(start, length, centred):
    X, y = simulate(200, 3)
    X[:, 0] = np.round(X[:, 0] * 64) / 64 + (1e12 if centred else 0)
    X[:120, 1] = 0.1
    rows = Rows(X, y[:, None], np.linspace(0.5, 2, 200))
    cached = windows.WindowRows.of(rows)[start:][:length].summarise(centred)
    plain = rows[start : start + length].summarise(centred)
    assert cached.totals.n_rows == plain.totals.n_rows
    assert_allclose(cached.root.T @ cached.root, plain.root.T @ plain.root, atol=1e-9)
    assert_allclose(cached.root.T @ cached.response, plain.root.T @ plain.response, atol=1e-9)
    assert_allclose(cached.totals.y_squares, plain.totals.y_squares)
    assert_array_equal(cached.totals.x_squares == 0, plain.totals.x_squares == 0)


@pytest.mark.parametrize("model", [br.BayesianRidge(), br.Ridge()])
def test_steps_do_not_reread_their_history(model, monkeypatch):
    read, summarise = [], Rows.summarise
    monkeypatch.setattr(
        Rows, "summarise", lambda rows, centred: read.append(len(rows)) or summarise(rows, centred)
    )
    X, y = simulate(4000, 4)
    br.walk_forward(model, X, y, times=np.arange(4000) // 100, min_train=6)
    assert max(read) <= 16
    assert sum(read) < 2 * 4000


@pytest.mark.parametrize("wrap", [clone, lambda model: make_pipeline(FunctionTransformer(), model)])
def test_undated_rows_tune_forward_in_their_own_order(wrap):
    X, y = simulate(50, 6)
    result = br.walk_forward(wrap(br.Ridge()), X, y, min_train=30, gap=3, step=9)
    fit = br.Ridge(cv=forward_splits(np.arange(30), 3)).fit(X[:30], y[:30])
    assert list(result.lams.index) == [33, 42]
    assert_allclose(result.coefs.loc[33], fit.coef_)
    assert result.times is None


def test_it_is_nested_cv_with_its_splitter():
    X, y, ranks = panel()
    expected = br.walk_forward(br.Ridge(), X, y, min_train=12, gap=2, step=5)
    for table, keywords in [
        (X, {"outer": br.WalkForward(12, gap=2, step=5)}),
        (X, {"outer": br.WalkForward(12, step=5), "gap": 2}),
        (X.to_numpy(), {"outer": br.WalkForward(12, gap=2, step=5, times=ranks)}),
    ]:
        result = br.nested_cv(br.Ridge(), table, y.to_numpy(), **keywords)
        assert_allclose(result.summary(), expected.summary())


@pytest.mark.parametrize(
    "convert",
    [
        lambda dates: dates.strftime("%Y-%m-%d"),
        lambda dates: dates.tz_localize("Asia/Tokyo"),
        lambda dates: dates.to_period("M"),
        lambda dates: pd.Index(dates.date),
        pd.CategoricalIndex,
    ],
)
def test_every_kind_of_date_orders_the_rows(convert):
    X, y = simulate(20, 2)
    dates = convert(pd.date_range("2000", periods=20, freq="MS"))
    result = br.walk_forward(br.Ridge(1), pd.DataFrame(X, dates)[::-1], y[::-1], min_train=9)
    plain = br.walk_forward(br.Ridge(1), X, y, min_train=9)
    assert_allclose(result.predictions[::-1], plain.predictions)
    assert list(result.lams.index) == list(dates[9:])


@pytest.mark.parametrize("model", [br.Ridge(), br.BayesianRidge(), linear_model.Ridge()])
def test_many_targets_and_zero_weights(model):
    X, y, ranks = panel()
    Y = pd.DataFrame({"a": y, "b": np.sin(9 * y)})
    kept = (ranks != 3) & (np.arange(len(y)) % 5 > 0)
    together = br.walk_forward(model, X, Y, min_train=12, step=6, sample_weight=kept)
    assert together.predictions[~kept].isna().all(axis=None)
    for name, column in Y[kept].items():
        alone = br.walk_forward(model, X[kept], column, min_train=12, step=6)
        assert_allclose(together.predictions[name][kept], alone.predictions)
        assert_allclose(together.summary().loc[name], alone.summary().loc[name], atol=1e-12)


@pytest.mark.parametrize("times", [202401 + np.arange(12), 20240101 + np.arange(12)])
def test_a_short_panel_of_integer_dates_goes_by_date(times):
    X, y = simulate(60, 2)
    X = pd.DataFrame(X, pd.MultiIndex.from_product([range(5), times]))
    assert br.walk_forward(br.Ridge(1), X, y, min_train=8).lams.size == 4


@pytest.mark.parametrize(
    "index", [pd.MultiIndex.from_product([range(5), range(12)]), np.tile(np.arange(12), 5)]
)
def test_row_order_is_not_taken_for_time_in_a_panel(index):
    X, y = simulate(60, 2)
    X, splitter = pd.DataFrame(X, index), br.WalkForward(8)
    for call in (
        lambda: br.walk_forward(br.Ridge(1), X, y, min_train=8),
        lambda: br.nested_cv(br.Ridge(1), X, y, outer=splitter),
        lambda: br.Ridge(cv=splitter).fit(X, y),
        lambda: splitter.split(X),
    ):
        with pytest.raises(ValueError, match="Pass times"):
            call()


def test_dates_are_found_in_y_and_in_the_estimators_splitter():
    X, y, ranks = panel()
    for train, test in br.WalkForward(10).split(X.to_numpy(), y):
        assert ranks[train].max() < ranks[test].min()
    model = br.Ridge(cv=br.WalkForward(10, times=ranks))
    result = br.walk_forward(model, X.to_numpy(), y.to_numpy(), min_train=20)
    assert_array_equal(result.predictions.notna(), ranks >= 20)


def test_a_short_window_tunes_on_fewer_folds():
    X, y = simulate(12, 20)
    assert br.walk_forward(br.Lasso(), X, y, min_train=3).predictions.count() == 9


@pytest.mark.parametrize(
    ("model", "sizes", "message"),
    [
        (br.Ridge(1), {"min_train": 30}, "Lower min_train or gap"),
        (br.Ridge(1), {"min_train": 20, "gap": 10}, "Lower min_train or gap"),
        (br.Ridge(), {"min_train": 10, "window": 6, "gap": 5}, "smaller gap or a longer"),
        (br.Ridge(1), {"min_train": 0.5}, "min_train must be a whole number"),
        (br.Ridge(1), {"min_train": 5, "step": 0}, "step must be"),
        (br.Ridge(1), {"min_train": 5, "window": 0}, "window must be"),
        (br.BayesianRidge(), {"min_train": 2}, "(?s)too few.*trains on 2 rows"),
    ],
)
def test_errors_name_the_cause(model, sizes, message):
    with pytest.raises(ValueError, match=message):
        br.walk_forward(model, *simulate(30, 2), **sizes)


def test_long_runs_show_progress(monkeypatch, capsys):
    br.walk_forward(br.Ridge(1), *simulate(20, 2), min_train=10)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(progress, "LONG_SECONDS", 0)
    br.walk_forward(br.Ridge(1), *simulate(20, 2), min_train=10)
    assert "Walking forward" in capsys.readouterr().err


@pytest.mark.parametrize(("overlap", "gap"), [(1, 0), (12, 11), (12, 0)])
def test_standard_errors_match_the_spread_of_overlapping_means(overlap, gap):
    noise = np.random.default_rng(0).normal(size=(600 + overlap - 1, 500))
    terms = np.lib.stride_tricks.sliding_window_view(noise, overlap, axis=0).sum(axis=-1)
    errors = Dependence(np.arange(600), gap=gap).mean_se(terms)
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(overlap / np.sqrt(600), rel=0.1)


def test_rows_that_share_a_date_count_once():
    X, y = simulate(60, 3)
    rows = np.arange(60).repeat(5)
    single = br.walk_forward(br.Ridge(1), X, y, min_train=20)
    copies = br.walk_forward(br.Ridge(5), X[rows], y[rows], times=rows, min_train=20)
    assert_allclose([copies.r2, copies.r2_se], [single.r2, single.r2_se])


def test_overlapping_returns_widen_the_standard_error():
    X, noise = simulate(411, 2, r2=0)
    y = np.convolve(noise, np.ones(12), "valid")
    result = br.walk_forward(br.BayesianRidge(), X[:400], y, min_train=60, gap=11, step=20)
    densities = result.log_densities.dropna().to_numpy()
    assert result.elpd_se > 1.5 * len(densities) * mean_se(densities)
