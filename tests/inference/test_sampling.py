"""The estimators' draws against quadrature, NUTS and published figures."""

from functools import partial

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.datasets import load_diabetes
from sklearn.exceptions import ConvergenceWarning

import bayesreg as br
from bayesreg.inference.pymc import sampling
from tests.cases import BAYESIAN, H_X, H_Y, SAMPLED, simulate

LEVELS = [0.05, 0.5, 0.95]


def assert_shares(draws, cuts, levels, other_error=0.0):
    """The share of draws below each cut is its level, within 4.5 Monte Carlo errors."""
    for cut, level in zip(cuts, levels, strict=True):
        below = (np.asarray(draws) < cut).astype(float)
        error = np.sqrt(level * (1 - level) * (1 / az.ess(below, method="mean") + other_error))
        assert abs(below.mean() - level) < 4.5 * error


def assert_same_posterior(first, second):
    for name, values in first["posterior"].data_vars.items():
        ours, theirs = (np.atleast_3d(array) for array in (values, second["posterior"][name]))
        for at in range(ours.shape[2]):
            if np.ptp(ours[..., at]):
                cuts = np.quantile(ours[..., at], LEVELS)
                assert_shares(theirs[..., at], cuts, LEVELS, 1 / az.ess(ours[..., at]))


@pytest.mark.parametrize("shape", [(40, 4), (15, 30)])
@pytest.mark.parametrize("given", [{}, {"lam": 3}, {"sigma": 0.6}, {"tau": 0.3}], ids=str)
def test_ridge_draws_match_the_quadrature(shape, given):
    X, y = simulate(*shape)
    factor = np.r_[0, np.ones(shape[1] - 1)]
    model = br.BayesianRidge(**given, penalty_factor=factor, random_state=0)
    posterior = model.fit(X, y, np.linspace(1, 2, len(y))).sample()["posterior"]
    for j, row in enumerate(model.summary(0.9).iloc[:4].itertuples()):
        assert_shares(posterior["beta"][..., j], [row.lower_90, row.upper_90], [0.05, 0.95])
    new = X[:1] + 1
    noise = np.random.default_rng(1).standard_normal((4, 1000)) * posterior["sigma"] / np.sqrt(1.5)
    replicates = posterior["intercept"] + posterior["beta"].to_numpy() @ new[0] + noise
    assert_shares(replicates, model.predict_interval(new, 0.9)[0], [0.05, 0.95])
    assert float(posterior["sigma"].mean()) == pytest.approx(model.sigma_, rel=0.03)
    assert_allclose(posterior["log_lam"], 2 * np.log(posterior["sigma"] / posterior["tau"]))
    if "lam" not in given:
        assert_shares(posterior["log_lam"], [np.log(model.map().lam_)], [0.5])
        assert len(np.unique(posterior["log_lam"])) == 4000


@pytest.mark.parametrize(
    "model",
    [
        br.BayesianRidge(penalty_factor=[0, 1, 2, 1]),
        br.BayesianRidge(tau=0.3, fit_intercept=False),
        br.BayesianLasso(penalty_factor=[0, 1, 2, 1]),
        br.BayesianLasso(sigma=0.7),
        br.BayesianHorseshoe(),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore:The draws may not represent.*divergences")
@pytest.mark.slow
def test_default_draws_match_nuts(model):
    # Every column has a clear effect, since NUTS sticks where the prior's scale can approach 0.
    X, y = simulate(50, 4)
    y += X / X.std(axis=0) @ [0.5, -0.5, 0.5, -0.5]
    model.set_params(random_state=0).fit(X, y, np.linspace(0.5, 2, 50))
    assert_same_posterior(model.sample(), model.sample(sampler="nuts"))


@pytest.mark.parametrize("model", BAYESIAN)
def test_the_pymc_model_is_plain_and_has_the_tree_s_variables(model):
    fitted = model(random_state=0).fit(*simulate(20, 3))
    plain = fitted.to_pymc()
    assert type(plain) is pm.Model
    assert {"y", *fitted.sample()["posterior"].data_vars} - set(plain.named_vars) == {"r2"}


def test_laplace_posterior_on_the_factorial_design():
    model = br.BayesianLasso(sigma=1, b=0.25, draws=10_000, random_state=0).fit(H_X, H_Y)
    assert_allclose(model.map().coef_, [2.5, -1.5, 0])
    assert_allclose(model.coef_, [2.5, -1.500007, 0.093107], atol=0.008)
    assert_allclose(model.coef_sd_, [0.353553, 0.353538, 0.222287], rtol=0.02)


def test_park_and_casella():
    model = br.BayesianLasso(rate=0.237, draws=10_000, random_state=0)
    beta = model.fit(*load_diabetes(return_X_y=True)).sample()["posterior"]["beta"]
    # Read by a model off Figure 2 of Park and Casella (2008), to about 5 and 10.
    median = [-2.5, -215.1, 522.8, 308.0, -172.0, -1.2, -152.7, 90.9, 522.8, 61.3]
    lower = [-111.8, -334.2, 393.4, 180.4, -579.2, -274.5, -381.4, -129.3, 332.3, -51.1]
    upper = [104.0, -94.2, 654.1, 437.0, 128.7, 341.7, 69.8, 349.8, 732.7, 188.9]
    assert_allclose(beta.median(["chain", "draw"]), median, atol=5)
    assert_allclose(beta.quantile([0.025, 0.975], ["chain", "draw"]), [lower, upper], atol=10)


@pytest.mark.parametrize("model", SAMPLED)
def test_summaries_and_predictions_are_those_of_the_draws(model):
    X, y = simulate(30, 5)
    fitted = model(random_state=0).fit(X, y)
    posterior = fitted.sample()["posterior"].to_dataset().stack(sample=["chain", "draw"])
    beta, sigma = posterior["beta"].to_numpy(), posterior["sigma"].to_numpy()
    expected = [
        beta.mean(1),
        beta.std(1),
        *np.quantile(beta, [0.025, 0.975], 1),
        (beta > 0).mean(1),
    ]
    assert_allclose(fitted.summary().T, expected)
    means = posterior["intercept"].to_numpy() + X[:2] @ beta
    sds = np.sqrt(means.var(axis=1) + np.mean(sigma**2))
    assert_allclose(fitted.predict(X[:2], return_std=True), [means.mean(axis=1), sds])
    normals = stats.norm(means, sigma)
    assert_allclose(normals.cdf(fitted.predict_interval(X[:2])[:, 1:]).mean(axis=1), 0.975)
    densities = np.log(normals.pdf(y[:2, None]).mean(axis=1))
    assert_allclose(fitted.log_predictive_density(X[:2], y[:2]), densities)


@pytest.mark.parametrize("model", SAMPLED)
def test_diagnostics_are_kept_and_equal_arviz_s(model):
    fitted = model(random_state=0).fit(*load_diabetes(return_X_y=True, as_frame=True))
    derived = {"r2", *(free.name for free in fitted.to_pymc().free_RVs)} - {"signal_share"}
    tree = fitted.sample()
    reported = [name for name in tree["posterior"].data_vars if name not in derived]
    assert {"beta", "intercept", "sigma", "log_lam"} <= set(reported)
    theirs = az.summary(tree, reported, kind="diagnostics", round_to="none")
    ours = fitted.diagnostics_.loc[theirs.index]
    assert_allclose(ours["r_hat"], theirs["r_hat"], atol=1e-4)
    assert_allclose(ours["ess_bulk"], theirs["ess_bulk"], rtol=0.01)


@pytest.mark.parametrize("model", BAYESIAN)
def test_short_runs_warn(model):
    with pytest.warns(ConvergenceWarning, match="ESS is low") as caught:
        model(random_state=0).fit(*simulate(20, 3)).sample(draws=30)
    assert caught[0].filename == __file__


@pytest.mark.slow
def test_nuts_warns_of_divergences_in_a_funnel():
    with pytest.warns(ConvergenceWarning, match="divergences|R-hat"):
        br.BayesianRidge(random_state=0).fit(*simulate(10, 40, r2=0)).sample(200, 2, sampler="nuts")


@pytest.mark.parametrize("model", BAYESIAN)
def test_a_seed_fixes_the_draws(model):
    X, y = simulate(20, 3)
    first = model(random_state=3).fit(X, y).sample()
    np.random.seed(5)  # noqa: NPY002
    again = model(random_state=3).fit(X, y)
    assert first.equals(again.sample())
    assert not first["posterior"].equals(again.sample(random_state=4)["posterior"])
    assert (
        again.sample(2000, 2, random_state=np.random.RandomState(0))["posterior"].sizes["chain"]
        == 2
    )


@pytest.mark.parametrize(
    ("model", "start"), [(br.BayesianLasso, None), *((model, "spawn") for model in BAYESIAN)]
)
@pytest.mark.slow
def test_processes_give_the_same_draws(model, start, monkeypatch):
    fitted = model(random_state=0).fit(*simulate(20, 15))
    alone = fitted.sample(1000, 2)["posterior"]["beta"]
    monkeypatch.setattr(pm, "sample", partial(pm.sample, mp_ctx=start))
    monkeypatch.setattr(sampling, "LONG_SECONDS", 0)
    monkeypatch.setattr(sampling, "_SECONDS_TO_SEND_A_DRAW", 0)
    monkeypatch.setattr(sampling, "_cores", lambda chains: 2)
    assert_array_equal(fitted.sample(1000, 2)["posterior"]["beta"], alone)


def test_an_empty_laplace_mode_points_to_a_tuned_lasso():
    model = br.BayesianLasso(sigma=2, b=0.01, random_state=0).fit(*simulate(20, 60))
    with pytest.warns(UserWarning, match=r"tune a Lasso\(\)"):
        assert not model.map().coef_.any()
    assert model.map(lam=5).coef_.any()


def test_the_horseshoe_has_no_mode_and_takes_a_guess_at_sparsity():
    X, y = simulate(30, 40, r2=0.1)
    few, many = (
        br.BayesianHorseshoe(expected_nonzero=k, random_state=0).fit(X, y) for k in (1, 30)
    )
    assert np.abs(few.coef_).sum() < np.abs(many.coef_).sum()
    with pytest.raises(ValueError, match="no useful mode"):
        few.map()
    with pytest.raises(ValueError, match="below the 40"):
        br.BayesianHorseshoe(expected_nonzero=40).fit(X, y)


@pytest.mark.parametrize("given", [{}, {"sigma": 1}], ids=str)
def test_the_tree_works_in_arviz(given):
    import matplotlib.pyplot as plt

    X, y = simulate(60, 3)
    model = br.BayesianRidge(**given, random_state=0).fit(
        pd.DataFrame(X, columns=["a/b", "é", "c"]), y
    )
    tree = model.sample()
    assert tree.attrs["pointwise"] == "in-sample"
    if not given:
        assert "beta[a/b]" in az.summary(tree).index
        az.plot_dist(tree)
        az.plot_trace_dist(tree)
    az.plot_forest(tree, var_names=["beta"])
    az.plot_ppc_dist(tree)
    az.plot_prior_posterior(tree, var_names=["signal_share"])
    az.plot_loo_pit(tree)
    plt.close("all")
    assert np.isfinite(az.psense(tree, var_names=["beta"])["beta"]).all()
    table = az.compare({"tree": tree, "exact": model.loo()}, round_to="none")
    assert abs(table["elpd_diff"]).max() < 0.3
