"""The sampler for other families, against quadrature, NUTS and its own prior."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from arviz_stats.base import array_stats
from scipy import special, stats
from sklearn.base import clone

import bayesreg as br
from bayesreg.inference.family_chain import family_chain
from bayesreg.linalg.split_matrix import SplitMatrix
from bayesreg.model.families import read_family
from bayesreg.model.families.base import Noise
from bayesreg.sampling.family import tuning
from bayesreg.sampling.family.plan import Drift
from tests.cases import (
    BAYESIAN,
    FAMILIES,
    LINKED,
    draw_family,
    grouped,
    in_family,
    real_table,
    slow_after,
)
from tests.oracles import family_log_density

FIXED = {
    "student_t": br.families.StudentT(nu=3),
    "negative_binomial": br.families.NegativeBinomial(2),
}
SHAPES = {"student_t": 3, "negative_binomial": 2}


def assert_converged(model):
    assert model.diagnostics_["r_hat"].max() <= 1.01
    assert model.diagnostics_["ess_bulk"].min() >= 400
    assert np.isfinite(model.summary().to_numpy()).all()


def assert_shares_agree(ours, theirs, cuts=(0.1, 0.5, 0.9)):
    """The shares of draws below some quantiles, within Monte Carlo error."""
    for cut in np.quantile(ours, cuts, axis=(0, 1)):
        below = [np.atleast_3d(one < cut).astype(float) for one in (ours, theirs)]
        errors = [
            array_stats.mcse(np.moveaxis(one, -1, 0), chain_axis=1, draw_axis=2) for one in below
        ]
        assert np.all(
            np.abs(below[0].mean((0, 1)) - below[1].mean((0, 1))) < 4.5 * np.hypot(*errors)
        )


def mixing_grid(model):
    """Local standard deviations at evenly spaced quantiles of their prior."""
    shares = (np.arange(400) + 0.5) / 400
    if model is br.BayesianRidge:
        return np.ones(1)
    return np.sqrt(-2 * np.log(shares)) if model is br.BayesianLasso else np.tan(np.pi * shares / 2)


@pytest.mark.parametrize("model", BAYESIAN)
@pytest.mark.parametrize("family", slow_after(2, FAMILIES))
def test_two_slopes_and_their_scale_match_quadrature(family, model):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((25, 2)) @ [[1, 0.8], [0, 0.6]]
    X /= np.sqrt(np.mean(X**2, axis=0))
    y = draw_family(family, X @ [0.9, 0.0], rng)
    given = {"sigma": 1.0} if family == "student_t" else {}
    fit = model(
        family=FIXED.get(family, family), fit_intercept=False, draws=2500, random_state=0, **given
    ).fit(X, y)

    edges = 0.02 * np.sinh(np.linspace(-7, 7, 282))
    slopes = (edges[1:] + edges[:-1]) / 2
    eta = slopes[:, None, None] * X[:, 0] + slopes[:, None] * X[:, 1]
    log_fit = family_log_density(family, y, eta, 1.0, SHAPES.get(family)).sum(axis=-1)
    unit = {br.BayesianRidge: 2.0, br.BayesianLasso: 4.0, br.BayesianHorseshoe: 25.0}[model]
    shares = (np.arange(150) + 0.5) / 150
    scales = np.tan(np.pi * shares / 2) * np.sqrt(fit.fit_.model.null_variance / unit)
    sds = scales[:, None, None] * mixing_grid(model)[:, None]
    cells = np.diff(special.ndtr(edges / sds), axis=-1).mean(axis=1)
    if family in LINKED and model is br.BayesianHorseshoe:
        cells *= np.exp(-(slopes**2) / 50)
    elif family in LINKED:
        cells *= np.exp(-(scales**2) * unit / 100)[:, None]
    joint = np.einsum("sa,sb,ab->sab", cells, cells, np.exp(log_fit - log_fit.max()))
    joint /= joint.sum()

    posterior = fit.sample()["posterior"]
    beta, scale = posterior["beta"].values, posterior["b" if "b" in posterior else "tau"].values
    margins = joint.sum((0, 2)), joint.sum((0, 1)), joint.sum((1, 2))
    tops = (
        edges[1:],
        edges[1:],
        np.tan(np.pi * (shares + 0.5 / 150) / 2) * scales[0] / np.tan(np.pi * shares[0] / 2),
    )
    for draws, margin, top in zip([beta[..., 0], beta[..., 1], scale], margins, tops, strict=True):
        for at in np.searchsorted(margin.cumsum(), [0.1, 0.5, 0.9]):
            below = (draws < top[at]).astype(float)
            error = array_stats.mcse(below, chain_axis=0, draw_axis=1)
            assert abs(below.mean() - margin.cumsum()[at]) < 4 * error + 0.002


@pytest.mark.parametrize(
    ("family", "model"), [*zip(FAMILIES, [*BAYESIAN[::-1], br.BayesianLasso], strict=True)]
)
@pytest.mark.slow
def test_a_multilevel_model_agrees_with_nuts(family, model):
    table, rng = grouped(150, 8), np.random.default_rng(0)
    offset, weights = rng.normal(0, 0.3, 150), rng.uniform(0.5, 2, 150)
    y = draw_family(family, (table.pop("y").to_numpy() - 5) / 1.5 + offset, rng)
    fit = model(family=family, random_state=0).fit(
        table.drop(columns="h"), y, weights, offset=offset
    )
    with warnings.catch_warnings(action="ignore"), fit.to_pymc():
        # Short steps, since NUTS misses the horseshoe's tails where it diverges.
        peer = pm.sample(700, chains=2, cores=1, target_accept=0.99, random_seed=0)["posterior"]
    for name, values in fit.sample()["posterior"].to_dataset().drop_vars("r2").items():
        assert_shares_agree(values.values, peer[name].values)


@pytest.mark.parametrize(
    ("family", "model"), [("bernoulli", br.BayesianLasso), ("student_t", br.BayesianRidge)]
)
@pytest.mark.slow
def test_on_wide_data_the_special_moves_change_no_posterior(family, model, monkeypatch):
    X, y = in_family(family, 40, 70, size=2.5)
    fit = model(family=family, random_state=0).fit(X, y)
    kernel = family_chain(fit.fit_.spec)
    assert kernel.plan.drift.term == 0 or kernel.rounds
    planned = tuning._planned
    monkeypatch.setattr(tuning, "_drift", lambda *_: Drift())
    monkeypatch.setattr(
        tuning,
        "_planned",
        lambda *given: replace(planned(*given), rounds=0, seconds_per_cycle=1e-4),
    )
    with warnings.catch_warnings(action="ignore"):  # the plain chain is slow, which its errors show
        plain = fit.sample(random_state=1)["posterior"]
    for name, values in fit.sample()["posterior"].isel(feature=slice(6)).data_vars.items():
        assert_shares_agree(
            values.values, plain.isel(feature=slice(6))[name].values, (0.3, 0.5, 0.8)
        )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("model", BAYESIAN)
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
def test_simulation_based_calibration(family, model):
    """The ranks of true values among the draws are uniform (Talts and others, 2018)."""
    rng, ranks, noise = np.random.default_rng(0), [], read_family(family)
    X = rng.standard_normal((30, 3)) * 0.5
    given = {"b" if model is br.BayesianLasso else "tau": 0.5}
    given |= {"sigma": 1.0} if family == "student_t" else {}
    estimator = model(
        family=family, fit_intercept=False, draws=39, chains=1, random_state=0, **given
    )
    while len(ranks) < 50:
        beta = (
            0.5
            * rng.standard_normal(3)
            * np.sqrt([model._prior.mixing.draw(rng) for _ in range(3)])
        )
        has_slab = model is br.BayesianHorseshoe and family in LINKED
        if has_slab and rng.exponential() < beta**2 @ np.mean(X**2, axis=0) / 50:
            continue
        prior = noise.shape_prior
        shape = prior.floor + rng.lognormal(np.log(prior.median), prior.log_sd) if prior else 1.0
        y = noise.draw(X @ beta, Noise(1.0, shape), rng)
        with warnings.catch_warnings(action="ignore"):
            draws = estimator.set_params(random_state=len(ranks)).fit(X, y).fit_.run.draws[0]
        ranks.append(
            [*np.sum(draws.beta[0] < beta, axis=0), *[np.sum(draws.shape < shape)] * bool(prior)]
        )
    ranks = np.array(ranks)
    for own in [ranks[:, :3].ravel(), *ranks[:, 3:].T]:
        assert stats.chisquare(np.bincount(own // 8, minlength=5)).pvalue > 1e-3


@pytest.mark.parametrize("model", BAYESIAN)
class TestHardData:
    def test_separable_classes(self, model):
        X, _ = in_family("bernoulli", 40, 3)
        table = pd.DataFrame(X).assign(g=np.where(y := X[:, 0] > np.median(X[:, 0]), "a", "b"))
        for data in X, X[:, :1], table:
            assert_converged(fit := model(family="bernoulli", random_state=0).fit(data, y))
            assert fit.score(data, y) >= 0.95
            assert np.abs(fit.coef_).max() < 30

    def test_rare_events(self, model):
        X, y = in_family("bernoulli", 1500, 5, size=1.0, level=-5)
        assert_converged(fit := model(family="bernoulli", random_state=0).fit(X, y))
        assert fit.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.05)
        assert y.mean() < 0.015

    @pytest.mark.parametrize("family", LINKED[1:])
    def test_a_level_of_zeros(self, model, family):
        table = grouped(150, 6)
        y = draw_family(family, table.pop("y").to_numpy() / 3, np.random.default_rng(0)) * (
            table.g != "g001"
        )
        assert_converged(fit := model(family=family, random_state=0).fit(table, y))
        assert fit.predict(table[table.g == "g001"]).max() < 1
        with pytest.warns(UserWarning, match="not seen"):
            assert fit.predict(table.assign(g="new")).mean() < 30 * y.mean()

    @pytest.mark.parametrize("family", LINKED[1:])
    @pytest.mark.slow
    def test_counts_in_the_millions(self, model, family):
        X, y = in_family(family, 200, 6, size=1.0, level=15)
        assert_converged(fit := model(family=family, random_state=0).fit(X[:150], y[:150]))
        lower, upper = fit.predict_interval(X[150:], 0.9).T
        assert 0.75 < np.mean((lower <= y[150:]) & (y[150:] <= upper)) < 1
        assert np.isfinite(fit.loo().elpd)


@pytest.mark.slow
def test_many_levels_are_pooled_as_in_a_dense_model(monkeypatch):
    table = grouped(2000, 450)
    y = draw_family("bernoulli", table.pop("y").to_numpy() - 5, np.random.default_rng(0))
    estimator = br.BayesianRidge(family="bernoulli", draws=500, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        split = clone(estimator).fit(table, y)
        monkeypatch.setattr("bayesreg.inputs.encoding.MANY_LEVELS", 1000)
        dense = clone(estimator).fit(table, y)
    assert isinstance(split.fit_.data.rows.X, SplitMatrix)
    assert np.max(np.abs(split.coef_ - dense.coef_) / dense.coef_sd_) < 0.3
    assert split.scales().loc["g", "lower_95"] < 1 < split.scales().loc["g", "upper_95"]
    assert split.loo().elpd == pytest.approx(
        br.nested_cv(estimator.set_params(draws=1000), table, y).elpd, abs=25
    )


@pytest.mark.parametrize("model", BAYESIAN)
@pytest.mark.slow
def test_real_tables_are_near_maximum_likelihood(model):
    def fitted(package, name, family, formula):
        return model(family=family, formula=formula, random_state=0).fit(real_table(package, name))

    pima = fitted("MASS", "Pima.tr", "bernoulli", "type ~ .").summary()["mean"]
    assert abs(pima["glu"] - 0.0321) < 0.0068 and abs(pima["ped"] - 1.82) < 0.67
    articles = fitted("pscl", "bioChemists", "negative_binomial", "art ~ .")
    assert abs(articles.summary().loc["ment", "mean"] - 0.0291) < 0.0032
    assert abs(articles.summary().loc["kid5", "mean"] + 0.176) < 0.053
    assert abs(articles.alpha_ - 2.26) < 0.27
    plant = fitted("datasets", "stackloss", br.families.StudentT(nu=4), "`stack.loss` ~ .")
    assert np.all(np.abs(plant.coef_ - [0.857, 0.745, -0.115]) < plant.coef_sd_)
    claims = real_table("MASS", "Insurance")
    fit = model(
        family="poisson",
        formula="Claims ~ (1 | District) + Group + Age",
        draws=5000,
        random_state=0,
    )
    fit.fit(claims, offset=np.log(claims["Holders"]))
    assert (
        abs(
            fit.contrast(
                dict(
                    zip(
                        fit.features_[fit.features_.str.contains("District")],
                        [-1, 0, 0, 1],
                        strict=True,
                    )
                )
            )["mean"].item()
            - 0.234
        )
        < 0.062
    )
