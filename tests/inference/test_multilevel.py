"""The posterior with a scale for each term, against quadrature and other samplers."""

import warnings

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone

import bayesreg as br
from tests.cases import BAYESIAN, grouped, seeded, slow_after
from tests.oracles import two_term_log_densities, two_term_posterior

TABLE = grouped(120, 12)
X, Y = TABLE.drop(columns="y"), TABLE["y"]
SLOPES = "y ~ x + log(z) + h + (x | g)"


@pytest.fixture
def as_large(monkeypatch):
    """Call it to send small factors to the kernel for many levels."""

    def switch():
        monkeypatch.setattr("bayesreg.inputs.encoding.MANY_LEVELS", 0)
        for name, value in {"MANY_LEVELS": 0, "_LARGE_FACTOR": 3, "_MOST_DENSE_LEVELS": 3}.items():
            monkeypatch.setattr(f"bayesreg.linalg.level_design.{name}", value)

    return switch


def compared(model, **keywords):
    draws = model.sample(**keywords)["posterior"].to_dataset()
    varying = [name for name in ("beta", "intercept", "sigma") if np.ptp(draws[name].values)]
    return draws[varying].assign(log_sd=np.log(draws["term_sd"]))


def assert_same_posterior(first, second):
    """Means and standard deviations agree within Monte Carlo error."""
    for method, statistic in (("mean", xr.Dataset.mean), ("sd", xr.Dataset.std)):
        gap = statistic(first, ["chain", "draw"]) - statistic(second, ["chain", "draw"])
        z = gap / np.hypot(az.mcse(first, method=method), az.mcse(second, method=method))
        assert max(float(abs(values).max()) for values in z.values()) < 4.5


@pytest.mark.parametrize(
    ("n", "levels", "sd", "kernel"),
    [(100, 10, 1, "dense"), (60, 8, 0, "dense"), (24, 20, 2, "dense"), (100, 10, 1, "levels")],
)
def test_ridge_agrees_with_quadrature(n, levels, sd, kernel, as_large):
    if kernel == "levels":
        as_large()
    table = grouped(n, levels, sd=sd)
    model = br.BayesianRidge(formula="y ~ x + z + g", draws=4000, random_state=0).fit(table)
    assert (model.fit_.run.sampler == "levels") == (kernel == "levels")
    parts = table[["x", "z"]].to_numpy(), pd.get_dummies(table["g"], dtype=float).to_numpy()
    exact = two_term_posterior(*parts, table["y"].to_numpy(), [part[:5] for part in parts])
    draws = compared(model)
    fits = draws["intercept"].values[..., None] + draws["beta"].values @ np.hstack(parts)[:5].T
    values = np.dstack([draws["sigma"], draws["log_sd"], fits])
    errors = az.mcse(xr.DataArray(values, dims=["chain", "draw", "which"], name="values"))
    assert np.all(np.abs(values.mean(axis=(0, 1)) - exact) < 4 * errors)
    assert_allclose(model.predict(table[:5]), fits.mean(axis=(0, 1)))


@pytest.mark.parametrize(
    ("route", "sd", "size", "tolerance"),
    [
        pytest.param("dense", 0.3, 25, 0.5, marks=pytest.mark.slow),
        ("few draws", 0.3, 25, 1.5),
        ("levels", 1.5, 16, 1.5),
    ],
)
def test_an_outlier_in_a_rare_level_has_its_true_density(
    route, sd, size, tolerance, as_large, monkeypatch
):
    """Its density comes from effects and scales that no draw comes near."""
    if route == "levels":
        as_large()
    elif route == "few draws":  # as for a table with hundreds of features
        monkeypatch.setattr("bayesreg.inference.posterior.outliers._CHEAP_FLOPS", 1)
    table = grouped(600, 30, sd=sd)
    table.loc[:1, "g"] = "rare"
    table.loc[0, "y"] += size
    numeric, levels = (
        table[["x", "z"]].to_numpy(),
        pd.get_dummies(table["g"], dtype=float).to_numpy(),
    )
    y = table["y"].to_numpy()
    exact = two_term_log_densities(numeric[1:], levels[1:], y[1:], (numeric[:1], levels[:1]), y[0])
    model = br.BayesianRidge(formula="y ~ x + z + g", random_state=0).fit(table[1:])
    assert_allclose(model.log_predictive_density(table[:1]), exact, atol=tolerance)


@pytest.mark.parametrize("size", slow_after(1, [25, 8]))
def test_an_outlier_in_an_unseen_level_has_its_true_density(size):
    table = grouped(600, 30, sd=0.3)
    table.loc[0, ["g", "y"]] = "new", table.loc[0, "y"] + size
    numeric, y = table[["x", "z"]].to_numpy(), table["y"].to_numpy()
    levels = pd.get_dummies(table["g"], dtype=float).to_numpy()
    exact = two_term_log_densities(numeric[1:], levels[1:], y[1:], (numeric[:1], levels[:1]), y[0])
    model = br.BayesianRidge(formula="y ~ x + z + g", random_state=0).fit(table[1:])
    with pytest.warns(UserWarning, match="has not seen"):
        assert_allclose(model.log_predictive_density(table[:1]), exact, atol=0.5)


@pytest.mark.parametrize("size", [2.0, 12.0])
def test_an_unseen_level_has_the_tail_of_a_lasso_whose_scales_are_given(size):
    table = grouped(600, 10)
    model = br.BayesianLasso(formula="y ~ g", b=0.5, sigma=1.0, random_state=0).fit(table)
    new = table[:1].assign(g="new")
    with pytest.warns(UserWarning, match="has not seen"):
        centre = model.predict(new).item()
        found = model.log_predictive_density(new.assign(y=centre + size))
    # The new level adds a Laplace to the noise and to the doubt about the levels' mean.
    b, effects = 0.5 / np.median(model.fit_.design.scaling.divisor), np.linspace(-30, 30, 6001)
    draws = model.fit_.run.draws[0].pooled()
    sd = np.sqrt(1 + np.var(draws.level - draws.beta @ model.fit_.design.totals.x_centre.mean))
    exact = np.trapezoid(
        stats.laplace.pdf(effects, 0, b) * stats.norm.pdf(size, effects, sd), effects
    )
    assert_allclose(found, np.log(exact), atol=0.5)


@pytest.mark.parametrize("model", BAYESIAN[:2])
@pytest.mark.slow
def test_slopes_by_level_agree_with_nuts(model):
    fitted = seeded(model, formula=SLOPES).fit(TABLE, sample_weight=np.resize([1, 2, 0.5], 120))
    with warnings.catch_warnings(action="ignore"):  # NUTS diverges now and then on such funnels
        by_nuts = compared(fitted, sampler="nuts", chains=2)
    assert_same_posterior(compared(fitted), by_nuts)


@pytest.mark.parametrize(
    ("model", "formula", "keywords"),
    [
        (br.BayesianRidge, SLOPES, {}),
        (br.BayesianRidge, "y ~ (1 | g / h)", {}),
        (br.BayesianRidge, "y ~ 0 + (1 | g)", {"sigma": 1.5}),
        (br.BayesianLasso, "y ~ x + z + g", {"penalty_factor": {"x": 0}}),
        (br.BayesianHorseshoe, SLOPES, {}),
    ],
)
@pytest.mark.slow
def test_the_kernel_for_many_levels_agrees_with_the_dense_ones(model, formula, keywords, as_large):
    estimator, weights = seeded(model, formula=formula, **keywords), np.resize([1, 2, 0.5], 120)
    dense = clone(estimator).fit(TABLE, sample_weight=weights)
    as_large()
    sparse = estimator.fit(TABLE, sample_weight=weights)
    assert dense.fit_.run.sampler != sparse.fit_.run.sampler == "levels"
    assert_same_posterior(compared(dense), compared(sparse))
    assert_allclose(sparse.predict_interval(TABLE), dense.predict_interval(TABLE), atol=0.25)
    assert sparse.loo().elpd == pytest.approx(dense.loo().elpd, abs=1)


def test_intervals_for_unseen_levels_cover():
    covered = []
    for seed in range(10):
        table = grouped(1200, 230, seed, sd=2)
        is_known = table["g"] < "g030"
        model = br.BayesianRidge(formula="y ~ x + z + h + g", random_state=0).fit(table[is_known])
        new = table[~is_known].drop_duplicates("g")
        with pytest.warns(UserWarning, match="has not seen"):
            covered += list(new["y"].between(*model.predict_interval(new).to_numpy().T))
    assert 0.92 < np.mean(covered) < 0.98


@pytest.mark.parametrize("keywords", [{}, {"lam": 1.0}])
def test_a_declared_level_without_rows_is_like_an_unseen_one(keywords):
    table = X.assign(g=pd.Categorical(X["g"], [*sorted(set(X["g"])), "empty"]))
    model = br.BayesianRidge(random_state=0, **keywords).fit(table, Y)
    sds = model.summary()["sd"].filter(like="g[")
    assert sds.idxmax() == "g[empty]"
    declared = model.predict_interval(X[:3].assign(g="empty"))
    with pytest.warns(UserWarning, match="has not seen"):
        assert_allclose(model.predict_interval(X[:3].assign(g="other")), declared, atol=0.15)


@pytest.mark.parametrize("model", BAYESIAN)
def test_levels_are_reported_from_their_mean_everywhere(model):
    fitted = seeded(model, formula=SLOPES).fit(TABLE)
    summary, draws = fitted.summary(), fitted.sample()["posterior"]
    for factor in ("g[", "h[", "x:g["):
        own = summary.index.str.startswith(factor)
        assert_allclose(draws["beta"][..., own].sum("feature"), 0, atol=1e-9)
    assert_allclose(summary["mean"], fitted.coef_)
    assert_allclose(draws["beta"].mean(["chain", "draw"]), fitted.coef_, atol=1e-12)
    assert_allclose(draws["beta"].std(["chain", "draw"]), fitted.coef_sd_, rtol=1e-3)
    row, coef = TABLE.iloc[0], summary["mean"]
    by_hand = fitted.intercept_ + coef[f"g[{row.g}]"] + coef[f"h[{row.h}]"]
    by_hand += row.x * (coef["x"] + coef[f"x:g[{row.g}]"]) + np.log(row.z) * coef["log(z)"]
    assert fitted.predict(TABLE[:1])[0] == pytest.approx(by_hand)
    scales = fitted.scales()
    assert list(scales.index) == ["numeric", "h", "g", "x:g"]
    assert_allclose(scales["median"], draws["term_sd"].median(["chain", "draw"]))


@pytest.mark.parametrize("keywords", [{}, {"lam": 1.0}])
def test_a_contrast_is_that_of_the_draws(keywords):
    model = br.BayesianRidge(random_state=0, **keywords).fit(X, Y)
    beta = model.sample()["posterior"]["beta"]
    draws = (beta.sel(feature="h[a]") - beta.sel(feature="h[b]")).values
    found = model.contrast({"h[a]": 1, "h[b]": -1}).iloc[0]
    expected = [draws.mean(), draws.std(), *np.quantile(draws, [0.025, 0.975])]
    assert_allclose(found[:4], expected, atol=0.15 * draws.std())
    alone = model.contrast(pd.DataFrame({"h[a]": [1, 0], "x": [0, 1]}))
    assert_allclose(alone, model.summary().loc[["h[a]", "x"]], atol=1e-6)
    with pytest.raises(ValueError, match=r"'h\[d\]' is not one"):
        model.contrast({"h[d]": 1})


def test_prior_groups_learn_their_own_scales():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_normal((150, 60))).add_prefix("c")
    beta = np.append(rng.standard_normal(10), np.zeros(50))
    y = table @ beta + rng.standard_normal(150)
    model = br.BayesianRidge(prior_groups={"real": table.columns[:10]}, random_state=0).fit(
        table, y
    )
    assert model.scales().loc["real", "lower_95"] > 3 * model.scales().loc["numeric", "upper_95"]
    errors = [np.linalg.norm(one.coef_ - beta) for one in (model, br.BayesianRidge().fit(table, y))]
    assert errors[0] < 0.6 * errors[1]
    for keywords, message in [
        ({"prior_groups": {"a": ["absent"]}}, "names 'absent'"),
        ({"prior_groups": {"a": ["c1"], "b": ["c1"]}}, "has a scale already"),
        ({"prior_groups": {"a": ["c1"]}, "lam": 1.0}, "prior_groups"),
    ]:
        with pytest.raises(ValueError, match=message):
            br.BayesianRidge(**keywords).fit(table, y)


@pytest.mark.parametrize("model", BAYESIAN[:2])
def test_the_mode_solves_its_objective_and_a_clone_refits_to_it(model):
    fitted = seeded(model, formula=SLOPES).fit(TABLE)
    mode, routes = fitted.map(), br.compare_map(fitted, TABLE)
    assert_allclose(clone(mode).fit(TABLE).coef_, mode.coef_, atol=1e-9)
    assert routes.shape[1] > 1
    assert np.abs(routes.sub(mode.coef_, axis=0)).max(axis=None) < 1e-3
    # A level's penalty is sigma squared over its factor's variance, so it balances its residuals.
    residuals = (TABLE["y"] - mode.predict(TABLE)).groupby(TABLE["g"]).sum()
    effects = pd.Series(mode.coef_, mode.features_)[[f"g[{level}]" for level in residuals.index]]
    penalties = residuals.to_numpy() / effects.to_numpy()
    expected = (fitted.sigma_ / fitted.scales().loc["g", "median"]) ** 2
    assert_allclose(penalties, penalties[0], rtol=1e-5)
    assert penalties[0] == pytest.approx(expected, rel=0.1)


def test_a_factor_has_one_importance():
    model = br.Ridge(1.0).fit(X, Y)
    effects = pd.Series(model.coef_, model.features_)
    expected = [(effects[name] * X[name]).std(ddof=0) for name in "xz"]
    expected += [effects[name + "[" + X[name] + "]"].std(ddof=0) for name in "gh"]
    assert_allclose(model.feature_importances_, expected)


def test_each_target_learns_its_own_scales():
    targets = pd.DataFrame({"y": Y, "noise": np.random.default_rng(0).standard_normal(120)})
    model = br.BayesianRidge(random_state=0).fit(X, targets)
    for name in targets:
        alone = br.BayesianRidge(random_state=1).fit(X, targets[name])
        assert_allclose(model.summary().loc[name, "mean"], alone.coef_, atol=0.05)
        assert model.loo().r2[name] == pytest.approx(alone.loo().r2, abs=0.01)
