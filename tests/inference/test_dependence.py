"""The tempered posterior of dated rows, against dense algebra, other samplers and simulation."""

import warnings

import arviz as az
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import bayesreg as br
from tests.cases import BAYESIAN, autoregressive, dated, seeded

SERIES = dated(overlap=12)[:2]
PANEL = dated(1, 60, 8, overlap=3, shock=1.5, effect=0.5, kept=0.7)[:2]


def dense_posterior(X, y, weights, tempering, free=()):
    """By a grid over sigma and tau, and the rows' whole precision matrix."""
    k, date_k, ratio, effective_n = tempering
    dates = pd.get_dummies(X.index.get_level_values(0)).to_numpy(float)
    totals = weights @ dates
    means = (dates * weights[:, None] / totals).T
    deviations = np.eye(len(y)) - dates @ means
    precision = deviations.T * weights @ deviations / k
    precision += means.T / (1 / totals + ratio) @ means / date_k
    spread = np.sqrt(np.cov(X.T, aweights=weights, ddof=0).diagonal())
    columns, y = np.column_stack([np.ones(len(y)), X / spread]), y.to_numpy()
    penalised = np.append(False, ~X.columns.isin(free))
    gram = columns.T @ precision @ columns
    cross = y @ precision @ columns
    dof = effective_n - sum(~penalised)
    logs, moments = [], []
    for log_lam in np.linspace(-20, 50, 700):
        system = gram + np.diag(np.exp(log_lam) * penalised)
        mean = np.linalg.solve(system, cross)
        misfit = y @ precision @ y - mean @ cross
        odds = np.log(weights.mean() * penalised.sum()) - log_lam
        twice_loss = np.linalg.slogdet(system)[1] - penalised.sum() * log_lam + dof * np.log(misfit)
        logs.append(-twice_loss / 2 - np.log(np.cosh(odds / 2)))
        moments.append([mean, mean**2 + np.linalg.inv(system).diagonal() * misfit / (dof - 2)])
    mass = np.exp(logs - np.max(logs))
    mean, square = np.average(moments, axis=0, weights=mass) / np.append(1, spread) ** [[1], [2]]
    return mean, np.sqrt(square - mean**2)


@pytest.mark.parametrize("free", [(), ("a", "d")])
@pytest.mark.parametrize("data", [SERIES, PANEL], ids=["series", "panel"])
def test_ridge_agrees_with_dense_algebra(data, free):
    (X, y), weights = data, np.resize([1, 2, 0.5], len(data[1]))
    model = br.BayesianRidge(penalty_factor=dict.fromkeys(free, 0)).fit(X, y, weights)
    (tempering,) = model.fit_.temperings
    assert tempering.k > 2
    assert tempering.is_uniform == (data is SERIES)
    mean, sd = dense_posterior(X, y, weights, tempering, free)
    assert_allclose([model.intercept_, *model.coef_], mean, rtol=1e-6)
    assert_allclose(model.coef_sd_, sd[1:], rtol=1e-6)
    assert_allclose(model.predict(X), mean[0] + X @ mean[1:], atol=1e-6)
    draws = model.sample(random_state=0)["posterior"]["intercept"]
    assert (draws.mean() - mean[0], draws.std()) == pytest.approx((0, sd[0]), abs=0.07 * sd[0])
    assert f"effective n {model.effective_n_:,.0f}" in str(model.summary())


def test_a_wide_panel_agrees_with_dense_algebra():
    X, y = (part[:40] for part in dated(0, 8, 5, shock=3)[:2])
    X = X.join(
        pd.DataFrame(np.random.default_rng(0).standard_normal((40, 50)), X.index).add_prefix("z")
    )
    model = br.BayesianRidge(r2_prior=(0.5, 0.5)).fit(X, y)
    mean, _ = dense_posterior(X, y, np.ones(40), model.fit_.temperings[0])
    assert_allclose(model.coef_, mean[1:], atol=1e-5)


def test_k_is_the_residuals_statistic():
    X, y = SERIES
    errors = (y - br.BayesianRidge(dependence="none").fit(X, y).predict(X)).to_numpy()
    correlations = np.correlate(errors, errors, "full")[len(y) :] / (errors @ errors)
    k = 1 + 2 * correlations[: np.argmax(correlations < 2 / np.sqrt(len(y)))].sum()
    assert br.BayesianRidge().fit(X, y).effective_n_ == pytest.approx(len(y) / k)
    assert br.BayesianRidge().fit(X.to_numpy(), y.to_numpy()).effective_n_ == len(y)


@pytest.mark.parametrize(
    ("model", "data", "keywords"),
    [
        (br.BayesianRidge, PANEL, {"penalty_factor": {"d": 0}}),
        (br.BayesianLasso, SERIES, {"rate": 3.0}),
        (br.BayesianHorseshoe, PANEL, {"prior_groups": {"shared": ["d"]}}),
    ],
)
@pytest.mark.slow
def test_to_pymc_is_the_same_posterior(model, data, keywords):
    X, y = data[0], data[1] + data[0] @ [1, -1, 1, 1]  # NUTS diverges where the signal is weak
    fitted, names = seeded(model, **keywords).fit(X, y), ["beta", "intercept", "sigma", "log_lam"]
    with warnings.catch_warnings(action="ignore"):  # NUTS diverges now and then
        trees = fitted.sample(), fitted.sample(sampler="nuts", chains=2)
    first, second = (tree["posterior"].to_dataset()[names] for tree in trees)
    z = (first.mean(["chain", "draw"]) - second.mean(["chain", "draw"])) / np.hypot(
        az.mcse(first), az.mcse(second)
    )
    assert max(float(abs(values).max()) for values in z.values()) < 4
    assert_allclose(*(one["beta"].std(["chain", "draw"]) for one in (first, second)), rtol=0.15)


def test_the_log_likelihood_is_one_row_s_own():
    X, y = SERIES
    tree = br.BayesianRidge(random_state=0).fit(X, y).sample()
    draw = tree["posterior"].isel(chain=0, draw=0)
    expected = stats.norm.logpdf(
        y, draw["intercept"].item() + X @ draw["beta"].values, draw["sigma"].item()
    )
    assert_allclose(tree["log_likelihood"]["y"][0, 0], expected)


@pytest.mark.parametrize("model", BAYESIAN[:2])
@pytest.mark.parametrize("data", [SERIES, PANEL], ids=["series", "panel"])
def test_compare_map_agrees_at_the_tempered_bridge(model, data):
    fitted = seeded(model).fit(*data)
    table, draws = br.compare_map(fitted, *data), fitted.sample()["posterior"]
    assert np.abs(table.sub(fitted.map().coef_, axis=0)).max(axis=None) < 1e-5
    bridge = 2 / draws["b"] if model is br.BayesianLasso else draws["tau"] ** -2
    lam = table.attrs["k"] * (draws["sigma"] ** 2 * bridge).median().item()
    assert table.attrs["lam"] == pytest.approx(lam, rel=0.1)
    assert (
        br.shrinkage(fitted)["df"] < br.shrinkage(seeded(model, dependence="none").fit(*data))["df"]
    )


@pytest.mark.parametrize("data", [SERIES, PANEL], ids=["series", "panel"])
@pytest.mark.parametrize("keywords", [{"lam": 40.0}, {"sigma": 2.0, "tau": 0.1**0.5}])
def test_a_given_penalty_keeps_its_mode_and_the_spread_grows(data, keywords):
    model, plain = (
        br.BayesianRidge(dependence=one, **keywords).fit(*data) for one in ("auto", "none")
    )
    assert_allclose(model.coef_, br.Ridge(40.0).fit(*data).coef_)
    assert model.map().lam_ == pytest.approx(40)
    assert np.all(model.coef_sd_ > 1.5 * plain.coef_sd_)


@pytest.mark.parametrize(
    "setting",
    [
        {"dates": 480, "overlap": 12},
        {"dates": 480, "rho": 0.8},
        {"dates": 80, "units": 30, "shock": 1},
        {"dates": 80, "units": 30, "shock": 1, "kept": 0.5},
        {"dates": 40, "units": 30, "effect": 1},
        {"dates": 120, "units": 6, "effect": 1, "kept": 0.7},
        {"dates": 240, "units": 25, "overlap": 12, "shock": 0.5},
    ],
    ids=str,
)
@pytest.mark.slow
def test_intervals_for_slopes_cover(setting):
    covered = []
    for seed in range(60):
        X, y, beta = dated(seed, **setting)
        table = br.BayesianRidge().fit(X, y).summary()
        covered.append((table["lower_95"] < beta) & (beta < table["upper_95"]))
    assert np.mean(covered) >= 0.88


@pytest.mark.parametrize(
    ("setting", "most"),
    [({}, 1.05), ({"dates": 60, "units": 20}, 1.05), ({"rho": 0.8, "x_rho": 0.0}, 1.2)],
)
def test_intervals_widen_only_where_they_must(setting, most):
    def sds(seed, dependence):
        return br.BayesianRidge(dependence=dependence).fit(*dated(seed, **setting)[:2]).coef_sd_

    assert np.mean([sds(seed, "auto") / sds(seed, "none") for seed in range(50)]) < most


@pytest.mark.parametrize("data", [SERIES, PANEL], ids=["series", "panel"])
def test_each_target_is_as_if_fitted_alone(data):
    X, y = data
    targets = pd.DataFrame({"y": y, "noise": np.random.default_rng(0).standard_normal(len(y))})
    model = br.BayesianRidge(random_state=0).fit(X, targets)
    draws = model.sample()["posterior"]["beta"]
    for at, name in enumerate(targets):
        alone = br.BayesianRidge().fit(X, targets[name])
        assert model.effective_n_[at] == pytest.approx(alone.effective_n_)
        assert_allclose(model.summary().loc[name], alone.summary(), rtol=1e-6)
        assert_allclose(model.predict_interval(X)[name], alone.predict_interval(X), rtol=1e-6)
        assert_allclose(draws.sel(target=name).std(["chain", "draw"]), alone.coef_sd_, rtol=0.1)


def test_times_and_units_may_be_named_or_shuffled():
    X, y = PANEL
    model, flat = br.BayesianRidge().fit(X, y), X.reset_index()
    assert list(model.scales().index) == ["numeric", "date effects"]
    flat["month"] = flat["month"].dt.to_timestamp()
    order, y = np.random.default_rng(0).permutation(len(y)), y.to_numpy()
    for table in flat.iloc[order], pl.from_pandas(flat.iloc[order]):
        named = br.BayesianRidge().fit(table, y[order], times="month", units="unit")
        assert_allclose(named.summary(), model.summary())
        assert_allclose(named.predict_interval(flat), model.predict_interval(X))
    by_formula = br.BayesianRidge(formula="y ~ .").fit(
        flat.assign(y=y), times="month", units="unit"
    )
    assert_allclose(by_formula.coef_, model.coef_)
    assert br.BayesianRidge().fit(X.to_numpy(), y, times=flat["month"]).scales().shape == (2, 3)


def test_the_variance_follows_recent_errors_and_then_fades():
    X, y, _ = dated(dates=400)
    y = y * np.exp(0.8 * autoregressive(np.random.default_rng(1), 400, 0.97))
    y.iloc[-10:] *= 10
    model, row = br.BayesianRidge().fit(X, y), X.iloc[[-1, -1, -1]]
    past, soon, far = model.predict(
        row.set_axis(row.index + np.array([-50, 1, 500])), return_std=True
    )[1]
    assert soon > 2 * far
    assert far == pytest.approx(past, rel=0.02)


@pytest.mark.parametrize("model", BAYESIAN[:2])
def test_a_saved_panel_predicts_the_same(model, tmp_path):
    X, y = PANEL
    X = X.reset_index().assign(kind=np.resize(["p", "q", "r"], len(y)))
    y = y.to_numpy() * np.where(X["unit"] == "u1", 3, 1)
    fitted = seeded(model, clip=2).fit(X, y, times="month", units="unit")
    fitted.save(tmp_path / "model.nc")
    loaded, new = br.load(tmp_path / "model.nc"), X.assign(month=X["month"] + 60)
    assert_frame_equal(loaded.predict_interval(new), fitted.predict_interval(new))
    assert_frame_equal(loaded.summary(), fitted.summary())
    sds = pd.Series(loaded.predict(new, return_std=True)[1]).groupby(X["unit"]).mean()
    assert sds["u1"] > 2 * sds.drop("u1").median()
    with pytest.raises(ValueError, match="dated"):
        loaded.loo()


def test_loo_scores_the_model_that_ignores_the_dates():
    ours, plain = (br.BayesianRidge(dependence=one).fit(*SERIES) for one in ("auto", "none"))
    assert ours.loo(assume_independent=True).elpd == plain.loo(assume_independent=True).elpd


def test_errors_name_the_way_out(monkeypatch):
    X, y = SERIES
    lazy = dd.from_pandas(X.assign(y=y).to_timestamp(), npartitions=2)
    assert_allclose(
        br.BayesianRidge().fit(lazy[["a"]], lazy["y"]).coef_sd_,
        br.BayesianRidge().fit(X[["a"]], y).coef_sd_,
    )
    monkeypatch.setattr("bayesreg.inference.fitting._MOST_LOADED_CELLS", 100)
    with pytest.raises(ValueError, match=r"dated.*in memory.*dependence='none'"):
        br.BayesianRidge().fit(lazy[["a"]], lazy["y"])
    with pytest.raises(ValueError, match="not dated"):
        br.BayesianRidge().fit(X.to_numpy(), y.to_numpy(), units=np.arange(200) % 2)
    with pytest.raises(ValueError, match="worth only"):
        br.BayesianRidge(lam=1e12).fit(X.assign(a=np.arange(200.0)), np.arange(200.0))


def test_a_factor_that_units_keep_is_judged_by_the_number_of_units():
    X, y, beta = dated(0, 40, 40, effect=1)
    kinds = pd.DataFrame({"kind": np.resize(["p", "q"], len(y))}, X.index)
    model = br.BayesianRidge(random_state=0).fit(kinds, y - X @ beta)
    assert model.effective_n_ < len(y) / 8
