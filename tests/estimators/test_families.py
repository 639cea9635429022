"""``family=`` and ``offset=`` beside the other features."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import special
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayesreg as br
from bayesreg.model.families import read_family
from bayesreg.model.families.base import Noise
from tests.cases import (
    BAYESIAN,
    FAMILIES,
    LINKED,
    MODELS,
    brief,
    dated,
    draw_family,
    grouped,
    in_family,
    seeded,
    short_runs,
    simulate,
)


@pytest.mark.parametrize("model", MODELS)
def test_any_two_labels_make_a_classifier(model):
    X, y = in_family("bernoulli", 80, 4, size=2)
    numbers = seeded(model, family="bernoulli").fit(X, y)
    for labels in np.array(["no", "yes"]), np.array([-1, 7]), np.array([False, True]):
        fit = seeded(model, family="bernoulli").fit(
            X, pd.Series(labels[y.astype(int)], dtype="category")
        )
        assert_array_equal(fit.classes_, labels)
        assert_array_equal(fit.predict(X), labels[numbers.predict(X).astype(int)])
    assert_allclose(special.expit(numbers.decision_function(X)), numbers.predict_proba(X)[:, 1])
    assert cross_val_score(numbers, X, y, scoring="roc_auc", cv=2).min() > 0.7
    assert not hasattr(numbers, "sigma_") and not hasattr(seeded(model), "predict_proba")


@pytest.mark.parametrize(
    ("keywords", "y", "message"),
    [
        ({"family": "bernoulli"}, [0, 1, 2] * 4, "the 3 values 0, 1, 2"),
        ({"family": "bernoulli"}, ["a"] * 12, "only one class"),
        ({"family": "bernoulli"}, ["a", "b", None] * 4, "missing values"),
        ({"family": "poisson"}, [0, -1, 2.5] * 4, r"counts.*-1.0, 2.5"),
        ({"family": "negative_binomial"}, [0] * 12, "only zeros"),
        ({"family": "poisson"}, np.ones((12, 2)), "takes one target"),
        ({"family": "bernoulli"}, np.eye(12)[:, :2], "takes one target"),
        ({"family": "poisson", "sigma": 1}, range(12), "has no sigma"),
        ({"family": "binomial"}, range(12), "must be one of 'normal'"),
        ({}, ["a", "b"] * 6, 'family="bernoulli"'),
        (
            {"family": "bernoulli", "penalty_factor": [0, 1]},
            np.arange(12) > 5,
            "unpenalised columns separate",
        ),
    ],
)
@pytest.mark.parametrize("model", [br.Lasso, br.BayesianRidge])
def test_what_a_family_cannot_fit_is_named(model, keywords, y, message):
    with pytest.raises(ValueError, match=message):
        model(**keywords).fit(np.column_stack([np.arange(12.0), np.arange(12) % 3]), y)


def test_other_refusals_and_warnings():
    X, y = in_family("bernoulli", 40, 2)
    with pytest.warns(UserWarning, match='only the values 0.0, 1.0.*"bernoulli"'):
        br.BayesianRidge().fit(X, y)
    with pytest.raises(ValueError, match="'bernoulli' needs all the rows in memory"):
        br.Ridge(family="bernoulli").fit(da.from_array(X), da.from_array(y))
    with pytest.raises(ValueError, match="no unique mode"):
        br.Ridge(family="student_t").fit(X, X[:, 0] ** 2)
    with pytest.raises(ValueError, match="no unique mode"):
        br.BayesianRidge(family="student_t", random_state=0).fit(X, X[:, 0] ** 2).map()
    with pytest.raises(ValueError, match="35 of the 40 values of y are 0"):
        br.BayesianRidge(family="student_t").fit(X, np.maximum(np.arange(40) - 34, 0))
    fit = br.BayesianRidge(family="bernoulli", random_state=0).fit(X, y)
    for call in br.shrinkage, br.plots.constraint:
        with pytest.raises(ValueError, match="not for family='bernoulli'"):
            call(fit)
    with pytest.raises(ValueError, match="weights do not change"):
        fit.predict_interval(X, sample_weight=np.ones(40))
    with pytest.raises(ValueError, match="the label"):
        fit.log_predictive_density(X, y + 1)
    with pytest.raises(ValueError, match="nu must be a positive"):
        br.families.StudentT(nu=-1)


@pytest.mark.parametrize("model", MODELS)
@short_runs
def test_a_normal_offset_is_taken_from_y(model):
    (X, y), offset = simulate(40, 30), np.linspace(-9, 9, 40)
    ours = brief(model).fit(X, y + offset, offset=offset)
    net = brief(model).fit(X, y + offset - offset)
    assert_allclose(ours.predict(X, offset=offset), net.predict(X) + offset)
    with pytest.raises(ValueError, match="fitted with an offset"):
        ours.predict(X)
    if model in BAYESIAN:
        assert_allclose(
            ours.predict_interval(X, offset=offset), net.predict_interval(X) + offset[:, None]
        )
        assert_allclose(
            ours.log_predictive_density(X, y + offset, offset=offset),
            net.log_predictive_density(X, y),
        )
        assert_allclose(ours.loo().predictions, net.loo().predictions + offset)
    else:
        results = (
            br.walk_forward(model(), X, y + offset, offset=offset, min_train=30),
            br.walk_forward(model(), X, y, min_train=30),
        )
        assert_allclose(results[0].predictions, results[1].predictions + offset)


@pytest.mark.parametrize("family", FAMILIES)
def test_predictions_are_those_of_the_draws(family):
    (X, y), offset = in_family(family, 45, 6, size=1.0, level=1.0), np.linspace(-1, 1, 45)
    model = br.BayesianLasso(family=family, random_state=0).fit(X[5:], y[5:], offset=offset[5:])
    draws = model.sample()["posterior"].to_dataset().stack(sample=["chain", "draw"])
    noise = read_family(family)
    eta = offset[:5, None] + draws["intercept"].values + X[:5] @ draws["beta"].values
    own = Noise(
        *(
            np.asarray(one)
            for one in (draws.get("sigma", 1.0), draws.get("nu", draws.get("alpha", 1.0)))
        )
    )
    new = {"X": X[:5], "offset": offset[:5]}
    mean = model.predict_proba(**new)[:, 1] if noise.is_binary else model.predict(**new)
    assert_allclose(mean, noise.mean(eta).mean(axis=1))
    assert_allclose(
        model.predict_interval(**new, kind="mean"),
        np.quantile(noise.mean(eta), [0.025, 0.975], axis=1).T,
    )
    replicates = noise.draw(np.broadcast_to(eta, (50, *eta.shape)), own, np.random.default_rng(0))
    assert_allclose(
        model.predict(**new, return_std=True)[1], replicates.std(axis=(0, 2)), rtol=0.06
    )
    for bounds, tail in zip(model.predict_interval(**new, prob=0.8).T, (0.1, 0.9), strict=True):
        assert np.all(np.mean(replicates <= bounds[:, None], axis=(0, 2)) > tail - 0.005)
        assert np.all(np.mean(replicates < bounds[:, None], axis=(0, 2)) < tail + 0.005)


def test_weights_count_rows():
    (X, y), counts = in_family("poisson", 40, 3, size=0.5), np.arange(40) % 3 + 1
    for model, error in (
        (br.Lasso(4.0, standardize=True), 1e-7),
        (br.BayesianRidge(random_state=0), 0.008),
    ):
        model.set_params(family="poisson")
        repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
        assert_allclose(model.fit(X, y, counts).coef_, repeated.coef_, atol=error)


@pytest.mark.parametrize("model", [br.BayesianRidge, br.BayesianLasso])
def test_the_mode_of_a_multilevel_model_refits(model):
    table = grouped(120, 6)
    table["y"] = draw_family("poisson", table["y"].to_numpy() / 4, np.random.default_rng(0))
    fit = model(family="poisson", formula="y ~ x + h + (1 | g)", random_state=0).fit(
        table, offset="z"
    )
    assert_allclose(clone(mode := fit.map()).fit(table, offset="z").coef_, mode.coef_, atol=1e-9)
    assert_allclose(mode.predict(table), mode.predict(table, offset=0.0) * np.exp(table["z"]))
    routes = br.compare_map(fit, table)
    assert_allclose(routes["pymc"], routes["map"], atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_dated_rows_widen_the_posterior(family):
    X, y, _ = dated(dates=400, overlap=12)
    y[:] = (
        1.0 * (y > 0)
        if family == "bernoulli"
        else y
        if family == "student_t"
        else np.floor(np.exp(1 + y / 2))
    )
    tempered, plain = (
        br.BayesianRidge(family=family, lam=1, dependence=kind, random_state=0).fit(X, y)
        for kind in ("auto", "none")
    )
    k = 400 / tempered.effective_n_
    assert 3 < k < 20
    assert_allclose(tempered.coef_sd_ / plain.coef_sd_, np.sqrt(k), rtol=0.25)
    assert "effective n" in repr(tempered.summary())
    result = br.walk_forward(tempered, X, y, min_train=340, gap=11, step=25)
    assert np.isfinite([result.elpd, result.crps]).all() and result.coverage > 0.7
    X, y, _ = dated(dates=400, x_rho=0.9)
    y[:] = draw_family(family, X["a"].to_numpy() / 2, np.random.default_rng(0))
    assert clone(tempered).fit(X, y).effective_n_ > 300


def test_a_panels_shared_shocks_count_once():
    X, y, _ = dated(dates=60, units=15, shock=1.5)
    assert br.BayesianRidge(family="bernoulli", random_state=0).fit(X, y > 0).effective_n_ < 300


def test_classifiers_are_evaluated_and_compared():
    X, y = in_family("bernoulli", 90, 6, size=2)
    labels = pd.Series(np.where(y, "yes", "no"))
    ours = br.Ridge(1.0, family="bernoulli", standardize=True)
    models = {
        "ours": ours,
        "theirs": make_pipeline(StandardScaler(), LogisticRegression(tol=1e-10)),
        "piped": make_pipeline(StandardScaler(), br.Ridge(1.0, family="bernoulli")),
        "tuned": br.Lasso(family="bernoulli"),
        "posterior": br.BayesianRidge(family="bernoulli", random_state=0),
    }
    results = {name: br.nested_cv(model, X, labels) for name, model in models.items()}
    table = br.compare(results)
    assert_allclose(table.loc[["theirs", "piped"], "elpd"], table.loc["ours", "elpd"], rtol=1e-5)
    assert table.loc["tuned", "auc"] == pytest.approx(
        roc_auc_score(y, results["tuned"].predictions)
    )
    assert results["posterior"].crps == pytest.approx(results["posterior"].mse)
    labels.iloc[-3:] = None
    forward = br.walk_forward(ours, X, labels, min_train=70)
    assert forward.predictions.count() == 20 and forward.log_densities.count() == 17
    assert br.stability(ours, X, y, pairs=3).coef_agreement > 0.3


@pytest.mark.parametrize("family", [*FAMILIES, br.families.NegativeBinomial(3)])
@pytest.mark.parametrize("model", [br.Lasso, br.BayesianHorseshoe])
@short_runs
def test_a_saved_model_is_whole(model, family, tmp_path):
    name = getattr(family, "name", family)
    model = br.BayesianRidge if model is br.Lasso and name not in LINKED else model
    table = grouped(80, 4)
    y = draw_family(name, (table.pop("y").to_numpy() - 5) / 2, np.random.default_rng(0))
    y = np.where(y, "yes", "no") if name == "bernoulli" else y
    (fit := brief(model, family=family).fit(table, y, offset="z")).save(tmp_path / "model.nc")
    loaded = br.load(tmp_path / "model.nc")
    assert loaded.get_params() == fit.get_params()
    assert_array_equal(loaded.predict(table), fit.predict(table))
    assert loaded._repr_html_().count("<td") == fit._repr_html_().count("<td")
    for name in "alpha_", "nu_", "sigma_", "intercept_":
        assert getattr(loaded, name, None) == getattr(fit, name, None)
    if model in BAYESIAN:
        assert_frame_equal(loaded.predict_interval(table), fit.predict_interval(table))
        assert_array_equal(
            loaded.sample()["log_likelihood"]["y"], fit.sample()["log_likelihood"]["y"]
        )
