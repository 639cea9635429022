"""Joint draws, the prior's mean, prior draws, and the tree beside the PyMC model."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayesreg as br
from tests.cases import (
    BAYESIAN,
    MODELS,
    draw_family,
    grouped,
    in_family,
    seeded,
    simulate,
    slow_after,
)

SAMPLES = ["chain", "draw"]


@pytest.mark.parametrize("model", BAYESIAN)
def test_joint_draws_have_the_predictive_law(model):
    X, y = simulate(60, 5)
    fit = seeded(model).fit(X, y)
    new, weights = pd.DataFrame(X[[0, 0, 1]] + 3, list("abc")).to_numpy(), np.array([1, 4, 1.0])
    draws, means = fit.predict_draws(new, sample_weight=weights), fit.predict_draws(new, "mean")
    assert draws.dims == ("chain", "draw", "obs")
    posterior = fit.sample()["posterior"]
    assert_allclose(
        means, posterior["intercept"].values[..., None] + posterior["beta"].values @ new.T
    )
    assert_allclose(draws.std(SAMPLES), fit.predict(new, True, sample_weight=weights)[1], rtol=0.05)
    assert_allclose(
        means.quantile([0.1, 0.9], SAMPLES).T, fit.predict_interval(new, 0.8, kind="mean"), atol=0.1
    )
    assert (draws[..., 0] - draws[..., 1]).std() == pytest.approx(fit.sigma_ * 1.25**0.5, rel=0.05)


def test_rows_of_one_new_level_share_its_effect():
    table = grouped(200, 12)
    fit = br.BayesianRidge(formula="y ~ x + (1 | g)", random_state=0).fit(table)
    new = pd.DataFrame({"x": 2.0, "g": ["new", "new", "other"]}, list("abc"))
    with pytest.warns(UserWarning, match="not seen"):
        means, sds = fit.predict_draws(new, "mean"), fit.predict(new, return_std=True)[1]
    assert_array_equal(means.sel(obs="a"), means.sel(obs="b"))
    assert abs(np.corrcoef(means.values.reshape(-1, 3).T)[0, 2]) < 0.2
    assert_allclose(np.hypot(means.std(SAMPLES), fit.sigma_), sds, rtol=0.06)


@pytest.mark.parametrize("model", slow_after(3, MODELS))
def test_a_prior_mean_moves_the_centre_of_the_prior(model, tmp_path):
    X, y = simulate(40, 6)
    X, centre = pd.DataFrame(X, columns=list("abcdef")), np.array([0, 2.0, 0, -1, 0, 0])
    y = y + X @ centre
    ours = seeded(model, prior_mean={"b": 2, "d": -1}).fit(X, y)
    net = seeded(model).fit(X, y - X.to_numpy() @ centre[:, None][:, 0])
    ours.save(tmp_path / "model.nc")
    atol = 1e-8 if model in (br.Ridge, br.Lasso, br.BayesianRidge) else 0.03
    for fit in ours, br.load(tmp_path / "model.nc"):
        assert_allclose(fit.coef_, net.coef_ + centre, atol=atol)
        assert_allclose(fit.predict(X), net.predict(X) + X @ centre, atol=5 * atol)
        if model in BAYESIAN:
            assert_allclose(
                fit.summary()["lower_95"], net.summary()["lower_95"] + centre, atol=2 * atol
            )
            assert fit.summary().loc["b", "p_positive"] > 0.99
            assert fit.contrast({"b": 1, "d": 1})["mean"].item() == pytest.approx(
                fit.coef_[[1, 3]].sum()
            )
            assert_allclose(fit.sample()["posterior"]["beta"].mean(SAMPLES), fit.coef_, atol=0.03)
            assert fit.loo().elpd == pytest.approx(net.loo().elpd, abs=20 * atol)
    if model is not br.BayesianHorseshoe:
        routes = br.compare_map(ours, X, y)
        assert_allclose(routes["pymc"], routes["map"], atol=1e-5)


def test_an_infinite_penalty_gives_the_prior_mean():
    X, y = in_family("poisson", 50, 2, size=0.5)
    path = br.lasso_path(X, y, [np.inf], family="poisson", prior_mean=[0.1, -0.2])
    assert_allclose(path["coef"], [[0.1, -0.2]])
    assert np.exp(path["intercept"].item() + X @ [0.1, -0.2]).sum() == pytest.approx(y.sum())


@pytest.mark.parametrize(
    ("model", "family"),
    [
        (br.BayesianRidge, "normal"),
        (br.BayesianHorseshoe, "student_t"),
        (br.BayesianLasso, "poisson"),
    ],
)
@pytest.mark.filterwarnings("ignore:The effect of Potentials")
@pytest.mark.slow
def test_pymc_predicts_from_the_tree(model, family):
    table = grouped(120, 5).drop(columns="h")
    y = table.pop("y").to_numpy() / 3
    y = y if family == "normal" else draw_family(family, y, np.random.default_rng(0))
    X = table[["x", "z"]] + [1e6, 0] if family == "normal" else table
    fit = seeded(model, family=family, clip=2, prior_mean={"z": -0.2}).fit(X, y)
    tree, new = fit.sample(), X[:7].assign(z=lambda rows: rows["z"] * [1, 1, 1, 1, 2, 2, 50])
    with fit.to_pymc() as pymc_model:
        assert {one.name for one in pymc_model.free_RVs} <= set(tree["posterior"].data_vars)
        for rows in X, new:
            pm.set_data({"X": pd.get_dummies(pd.concat([rows, X]), dtype=float)[: len(rows)]})
            draws = pm.sample_posterior_predictive(
                tree, random_seed=0, progressbar=False, compile_kwargs={"mode": "FAST_COMPILE"}
            )
            mean, sd = fit.predict(rows, return_std=True)
            assert (
                np.abs((draws["posterior_predictive"]["y"].mean(SAMPLES) - mean) / sd).max() < 0.08
            )
            assert np.median(draws["posterior_predictive"]["y"].std(SAMPLES) / sd) == pytest.approx(
                1, abs=0.07
            )


def test_several_targets_keep_their_own_draws_in_pymc():
    X, y = simulate(50, 2)
    fit = br.BayesianRidge(random_state=0).fit(X, np.column_stack([y, 5 - 3 * y]))
    draws = pm.sample_posterior_predictive(
        fit.sample(300, 2),
        model=fit.to_pymc(),
        random_seed=0,
        progressbar=False,
        compile_kwargs={"mode": "FAST_COMPILE"},
    )
    assert_allclose(draws["posterior_predictive"]["y"].mean(SAMPLES).T, fit.predict(X), atol=0.4)
    assert fit.predict_draws(X).sizes == {"chain": 4, "draw": 1000, "obs": 50, "target": 2}


@pytest.mark.parametrize("family", ["normal", "bernoulli"])
def test_r2_is_the_variance_explained(family):
    X, y = simulate(80, 4) if family == "normal" else in_family(family, 80, 4)
    fit = br.BayesianRidge(family=family, random_state=0).fit(X, y)
    posterior, means = fit.sample(pointwise=False)["posterior"], fit.predict_draws(X, "mean")
    noise = posterior["sigma"] ** 2 if family == "normal" else (means * (1 - means)).mean("obs")
    assert_allclose(posterior["r2"], means.var("obs") / (means.var("obs") + noise))
    assert set(fit.sample(pointwise=False).children) == {"posterior", "prior", "log_prior"}


@pytest.mark.parametrize("family", ["normal", "bernoulli"])
@pytest.mark.parametrize("model", BAYESIAN)
def test_prior_draws_are_the_posterior_of_worthless_rows(model, family):
    """Rows with a huge offset, or a huge known sigma, say nothing."""
    X = np.random.default_rng(0).standard_normal((30, 3))
    y = (np.arange(30) % 2).astype(float)
    if family == "normal":
        fit = seeded(model, **{"b" if model is br.BayesianLasso else "tau": 0.7}, sigma=1e4).fit(
            X, X[:, 0]
        )
    else:
        fit = seeded(model, family=family, fit_intercept=False).fit(X, y, offset=200 * (2 * y - 1))
        fit.adopt(
            replace(
                fit.fit_,
                run=None,
                spec=replace(
                    fit.fit_.spec, scales=fit.fit_.spec.scales._replace(even_log_ratio=0.0)
                ),
            )
        )
    tree = fit.sample()
    sizes = [
        np.abs(tree[group]["beta"]).quantile([0.2, 0.5, 0.8]) for group in ("prior", "posterior")
    ]
    assert_allclose(*sizes, rtol=0.2)
    assert tree["prior_predictive"]["y"].shape == (4, 1000, 30)
    assert "held at" in tree["prior"].attrs["reference"]


def test_a_notebook_shows_what_matters():
    X, y = simulate(80, 60)
    X = pd.DataFrame(np.roll(X, 30, axis=1)).add_prefix("c")
    for fit in br.BayesianRidge().fit(X, y), br.Lasso().fit(X, y):
        best = fit.features_[fit.feature_importances_.argmax()]
        assert re.search(r"<th>(c\d+)</th>", fit._repr_html_())[1] == best
        assert "20 of the 60" in fit._repr_html_()
    assert re.fullmatch(
        r"Leave-one-out on 80 rows.*elpd .*r2 [^\n]*",
        repr(br.BayesianRidge().fit(X, y).loo()),
        re.DOTALL,
    )
