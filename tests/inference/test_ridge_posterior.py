import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayesreg as br
from tests.cases import BAYESIAN, H_X, H_Y, seeded, simulate
from tests.oracles import DenseRidge, prior_of

GIVEN = [
    {},
    {"lam": 3.0},
    {"sigma": 0.6},
    {"tau": 0.2},
    {"sigma": 0.6, "tau": 0.2},
    {"r2_prior": (1, 50)},
]


def is_standardised(given):
    return not {"lam", "tau"} & set(given)


@pytest.mark.parametrize("given", GIVEN, ids=str)
@pytest.mark.parametrize("shape", [(6, 2), (50, 6), (20, 19), (15, 40)])
@pytest.mark.parametrize("plain", [True, False])
def test_posterior_matches_a_dense_grid(given, shape, plain):
    X, y = simulate(*shape)
    w = np.ones(len(y)) if plain else np.linspace(0.5, 3, len(y))
    factor = None if plain else np.r_[0, 2, np.ones(shape[1] - 2)]
    model = br.BayesianRidge(**given, penalty_factor=factor).fit(X, y, None if plain else w)
    oracle = DenseRidge(X, y, w, *prior_of(X, w, is_standardised(given), factor), **given)
    assert model.sigma_ == pytest.approx(oracle.weights @ oracle.sigmas, rel=1e-7)

    summary = model.summary(prob=0.9)
    for j in 0, 1, shape[1] - 1:
        slope, row = oracle.slope(j), summary.iloc[j]
        assert_allclose(row[["mean", "sd"]], [slope.mean, slope.sd], rtol=1e-6)
        tails = [slope.cdf(row["lower_90"]), slope.cdf(row["upper_90"]), slope.cdf(0)]
        assert_allclose(tails, [0.05, 0.95, 1 - row["p_positive"]], atol=2e-6)

    new = X[:1] * 1.3 - 0.5
    for weight in None, [4.0]:
        expected = oracle.predictive(new[0], w.mean() if weight is None else 4.0)
        moments = model.predict(new, return_std=True, sample_weight=weight)
        assert_allclose(np.ravel(moments), [expected.mean, expected.sd], rtol=1e-6)
        bounds = model.predict_interval(new, sample_weight=weight)[0]
        assert_allclose([expected.cdf(end) for end in bounds], [0.025, 0.975], atol=2e-6)
        density = model.log_predictive_density(new, [2.0], weight)
        assert density[0] == pytest.approx(expected.logpdf(2.0), abs=1e-5)

    if len(oracle.lams) > 1:
        below = np.cumsum(oracle.weights) - oracle.weights / 2
        median = np.interp(0.5, below, np.log(oracle.lams))
        assert np.log(model.map().lam_) == pytest.approx(median, abs=2e-3)


@pytest.mark.parametrize("r2", [0, 0.5, 0.999999])
@pytest.mark.parametrize("n", [5, 300, pytest.param(1_000_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("given", [{}, {"tau": 0.5}], ids=str)
def test_quadrature_at_the_extremes(r2, n, given):
    X, y = simulate(n, 2, r2=r2)
    model = br.BayesianRidge(**given, standardize=True).fit(X, y)

    A, z = (X - X.mean(axis=0)) / X.std(axis=0), y - y.mean()
    left, values, right = np.linalg.svd(A, full_matrices=False)
    components = left.T @ z
    outside = np.sum((z - left @ components) ** 2)
    lams = np.exp(np.arange(-50, 90, 2e-4))[:, None]
    misfit = outside + (components**2 / (1 + values**2 / lams)).sum(axis=1)
    noise = 0.25 * lams[:, 0] if given else misfit / (n - 3)
    log_weight = -np.log1p(values**2 / lams).sum(axis=1) / 2 - (n - 1) / 2 * np.log(noise)
    log_weight += (
        np.log(np.sqrt(2 / lams) / (1 + 2 / lams))[:, 0] - bool(given) * misfit / noise / 2
    )
    weights = special.softmax(log_weight)
    means = (values * components / (values**2 + lams)) @ right
    variances = noise[:, None] * ((1 / (values**2 + lams)) @ right**2)
    mean = weights @ means
    assert_allclose(model.coef_ * X.std(axis=0), mean, rtol=1e-7)
    sd = np.sqrt(weights @ (variances + (means - mean) ** 2))
    assert_allclose(model.coef_sd_ * X.std(axis=0), sd, rtol=1e-6)


@pytest.mark.parametrize("shape", [(25, 4), (12, 30)])
@pytest.mark.slow
def test_intervals_cover_data_from_the_prior(shape):
    rng, (n, p), hits = np.random.default_rng(0), shape, []
    for _ in range(2000):
        X = rng.standard_normal((n + 1, p))
        share = rng.beta(2, 2)
        beta = rng.standard_normal(p) * np.sqrt(share / (1 - share) / p) / X[:n].std(axis=0)
        y = X @ beta + rng.standard_normal(n + 1)
        model = br.BayesianRidge(sigma=1, r2_prior=(2, 2)).fit(X[:n], y[:n])
        bounds = model.summary(0.8).iloc[0, 2:4], model.predict_interval(X[n:], 0.8)[0]
        hits.append(
            [low < truth < high for (low, high), truth in zip(bounds, (beta[0], y[n]), strict=True)]
        )
    for covered in np.sum(hits, axis=0):
        assert stats.binomtest(int(covered), len(hits), 0.8).pvalue > 0.001


def test_known_scales_on_the_factorial_design():
    for shift in 0, 100:
        model = br.BayesianRidge(sigma=1, tau=1).fit(H_X + shift, H_Y)
        assert model.predict(np.full((1, 3), shift), True)[1] ** 2 == pytest.approx(1 + 1 / 8)
        assert model.loo().elpd == pytest.approx(-12.840963, abs=1e-6)


def test_the_null_space_keeps_its_prior_variance():
    X, y = simulate(10, 30)
    null = np.linalg.svd(X - X.mean(axis=0))[2][-1]
    model = br.BayesianRidge(sigma=0.5, tau=2).fit(X, y)
    sd = model.predict([X.mean(axis=0) + null], return_std=True)[1]
    assert sd**2 == pytest.approx(4 + 0.25 * (1 + 1 / 10))


def test_sds_are_right_for_columns_in_extreme_units():
    X, y = simulate(8, 12)
    X[:, 0] *= 1e9
    wide = br.BayesianRidge(sigma=1, tau=1).fit(X, y)
    flat = br.BayesianRidge(sigma=1, tau=1, penalty_factor=np.r_[0, np.ones(11)]).fit(X, y)
    assert_allclose(wide.coef_sd_, flat.coef_sd_, rtol=1e-6)
    assert_allclose(wide.predict(X + 1, True), flat.predict(X + 1, True), rtol=1e-6)


def test_sigma_does_not_collapse_when_wide_and_the_summary_says_it_is_vague():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((20, 100))
    model = br.BayesianRidge().fit(X, X @ rng.normal(0, 0.1, 100) + rng.standard_normal(20))
    assert 0.3 < model.sigma_ < 2
    assert "barely identify sigma" in repr(model.summary().round(2))
    assert "barely" not in repr(br.BayesianRidge().fit(*simulate(100, 3)).summary())
    assert not hasattr(model, "lam_")


@pytest.mark.parametrize("model", BAYESIAN)
def test_posteriors_that_do_not_exist_are_refused(model):
    X, y = simulate(12, 30)
    repeated = pd.DataFrame(X[[*range(12), 4]], index=list("abcdefghijklm"))
    with pytest.warns(UserWarning, match=r"rows 'm' repeat.*give sigma"):
        seeded(model).fit(repeated, y[[*range(12), 4]])
    between = np.vstack([X, X[:2].mean(axis=0)]), np.r_[y, y[:2].mean()]
    with pytest.raises(ValueError, match=r"rows 0, 1, 12 repeat or combine.*give sigma"):
        model().fit(*between)
    with pytest.raises(ValueError, match="y is constant"):
        model().fit(X, np.full(12, 0.1))
    for n in 1, 2, 3:
        with pytest.raises(ValueError, match="too few"):
            model().fit(X[:n], y[:n])
    assert np.isfinite(seeded(model, sigma=1).fit(repeated, y[[*range(12), 4]]).coef_sd_).all()


@pytest.mark.parametrize("model", BAYESIAN)
def test_an_exact_fit_has_coefficients_but_no_posterior(model):
    X, _ = simulate(20, 3)
    with pytest.warns(UserWarning, match="exact linear function"):
        fitted = model().fit(X, 1e3 + X @ [1, 2, 3])
    assert_allclose([fitted.intercept_, *fitted.coef_], [1e3, 1, 2, 3])
    for call in fitted.summary, fitted.loo, fitted.sample, lambda: fitted.predict_interval(X):
        with pytest.raises(ValueError, match="improper"):
            call()


def test_three_scales_must_agree():
    br.BayesianRidge(lam=4, sigma=1, tau=0.5).fit(H_X, H_Y)
    with pytest.raises(ValueError, match="disagrees"):
        br.BayesianRidge(lam=3, sigma=1, tau=0.5).fit(H_X, H_Y)


@pytest.mark.slow
def test_fitting_and_summarising_load_nothing_heavy():
    script = (
        "import sys, numpy as np, bayesreg as br\n"
        "X = np.random.default_rng(0).normal(size=(20, 4))\n"
        "print(br.BayesianRidge().fit(X[:, :3], X[:, 3]).summary())\n"
        "print({'pymc', 'arviz', 'arviz_stats', 'numba', 'matplotlib', 'dask'} & set(sys.modules))"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert output.stdout.endswith("set()\n"), output
