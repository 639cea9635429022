"""Sparse X gives the answers of the same X as an array, and stays sparse."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

import bayesreg as br
import bayesreg.model.model
from bayesreg.linalg.split_matrix import is_sparse
from tests.cases import draw_family, seeded


def sparse_problem(n, p, seed=0, density=0.08):
    """With an empty column, and a filled one far from 0."""
    rng = np.random.default_rng(seed)
    X = rng.lognormal(0, 0.4, (n, p)) * (rng.random((n, p)) < density) * rng.uniform(0.5, 2, p)
    X[:, 3], X[:, 4] = 0, 1e4 + rng.standard_normal(n)
    signal = X[:, :12] @ rng.standard_normal(12)
    return X, signal - signal.mean() + rng.standard_normal(n), rng.uniform(0.5, 2, n)


@pytest.fixture(autouse=True)
def _never_small(monkeypatch):
    for module in "containers", "cells":
        monkeypatch.setattr(f"bayesreg.inputs.{module}.MOST_DENSIFIED", 0)


@pytest.fixture(params=["by the Gram matrix", "by passes"])
def route(request, monkeypatch):
    if request.param == "by passes":
        monkeypatch.setattr(
            bayesreg.model.model,
            "_LARGEST_GRAM",
            dict.fromkeys(bayesreg.model.model._LARGEST_GRAM, 0),
        )
        monkeypatch.setattr("bayesreg.solvers.ascent._MOST_FACTORED_SPARSE", 10)
    return request.param


SHAPES = pytest.mark.parametrize("shape", [(300, 40), (70, 200)])


@SHAPES
@pytest.mark.parametrize("model", [br.Ridge, br.Lasso])
@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"standardize": True, "penalty_factor": {0: 0, 5: 3}},
        {"fit_intercept": False, "penalty_factor": {4: np.inf}},
        {"signs": {1: 1, 2: -1}, "prior_mean": {0: 1.0}},
    ],
)
def test_point_estimates_are_the_dense_ones(model, shape, keywords, route, tmp_path):
    X, y, weights = sparse_problem(*shape)
    dense, ours = (model(3.0, **keywords).fit(one, y, weights) for one in (X, sparse.coo_array(X)))
    assert_allclose(ours.coef_, dense.coef_, atol=1e-8)
    ours.save(tmp_path / "model.nc")
    for fit in ours, br.load(tmp_path / "model.nc"):
        assert_allclose(fit.predict(sparse.csc_matrix(X)), dense.predict(X), atol=1e-7)
        assert_allclose(fit.feature_importances_, dense.feature_importances_, atol=1e-7)


@SHAPES
def test_paths_tuning_and_validation_are_the_dense_ones(shape, route):
    X, y, _ = sparse_problem(*shape)
    for path in br.lasso_path, br.ridge_path:
        dense = path(X, y, standardize=True)
        lams = None if path is br.lasso_path else dense["lam"].values[:70:6]
        ours = path(sparse.csr_array(X), y, lams, standardize=True)
        dense = dense.sel(lam=ours["lam"], method="nearest")
        assert_allclose(ours["lam"], dense["lam"])
        assert_allclose(ours["coef"], dense["coef"], atol=2e-8)
        assert_allclose(ours["df"], dense["df"], atol=1e-6)
    models = [br.Lasso(), br.Ridge([1.0, 10, 100], cv=3)] + [br.Ridge()] * (route != "by passes")
    for model in models:
        dense, ours = (
            br.nested_cv(model, one, y, outer=2, inner=None) for one in (X, sparse.csr_array(X))
        )
        assert_allclose(ours.predictions, dense.predictions, atol=1e-7)


def test_sparse_columns_of_a_frame_go_with_factors_and_families(route):
    X, y, _ = sparse_problem(200, 30)
    dense = (
        pd.DataFrame(X)
        .add_prefix("c")
        .assign(g=list("abcd") * 50)[["c7", "g", *[f"c{at}" for at in range(30) if at != 7]]]
    )
    table = dense.astype({f"c{at}": pd.SparseDtype(float, 0) for at in range(5, 30)})
    for family, target in {"normal": y, "bernoulli": y > 0}.items():
        expected, ours = (br.Lasso(2.0, family=family).fit(one, target) for one in (dense, table))
        assert is_sparse(ours.read(table, target).rows.X)
        assert_allclose(ours.coef_, expected.coef_, atol=1e-7)
    table["c9"] = (
        table["c9"].sparse.to_dense().mask(table.index == 3).astype(pd.SparseDtype(float, 0))
    )
    with pytest.raises(ValueError, match=r"missing values.*'c9' \(1\)"):
        br.Ridge(1).fit(table, y)


@SHAPES
def test_the_exact_posterior_is_the_dense_one(shape, tmp_path):
    X, y, weights = sparse_problem(*shape, density=0.25)
    estimator = br.BayesianRidge(penalty_factor={0: 0}, random_state=0)
    Y = np.column_stack([y, y[::-1]])
    dense, ours = (clone(estimator).fit(one, Y, weights) for one in (X, sparse.csr_array(X)))
    ours.save(tmp_path / "model.nc")
    for fit in ours, br.load(tmp_path / "model.nc"):
        assert_allclose(fit.summary(), dense.summary(), atol=1e-7)
        assert_allclose(
            fit.predict_interval(
                sparse.csr_array(X[:9] * 0.9 + 1e3 * (np.arange(X.shape[1]) == 4))
            ),
            dense.predict_interval(X[:9] * 0.9 + 1e3 * (np.arange(X.shape[1]) == 4)),
            atol=1e-6,
        )
    assert_allclose(ours.loo().elpd_i, dense.loo().elpd_i, atol=1e-6)
    assert_allclose(ours.map().coef_, dense.map().coef_, atol=1e-7)
    assert_allclose(
        ours.sample()["posterior"]["r2"].mean(), dense.sample()["posterior"]["r2"].mean(), atol=0.02
    )


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (br.BayesianRidge, (150, 30)),
        (br.BayesianLasso, (40, 60)),
        (br.BayesianHorseshoe, (150, 30)),
    ],
)
@pytest.mark.parametrize("route", ["by passes"], indirect=True)
@pytest.mark.slow
def test_sweeps_give_the_dense_posterior(model, shape, route, tmp_path):
    X, y, weights = sparse_problem(*shape, density=0.3)
    dense, ours = (seeded(model).fit(one, y, weights) for one in (X, sparse.csr_array(X)))
    assert ours.fit_.spec.reads_rows and not dense.fit_.spec.reads_rows
    varies = dense.coef_sd_ > 0
    assert np.max(np.abs(ours.coef_ - dense.coef_)[varies] / dense.coef_sd_[varies]) < 0.15
    assert ours.sigma_ == pytest.approx(dense.sigma_, rel=0.05)
    assert ours.loo().elpd == pytest.approx(dense.loo().elpd, abs=1)
    ours.save(tmp_path / "model.nc")
    assert_allclose(
        br.load(tmp_path / "model.nc").predict_interval(sparse.csr_array(X)),
        dense.predict_interval(X),
        atol=0.4,
    )
    assert np.isfinite(
        ours.to_pymc().compile_logp(mode="FAST_COMPILE")(ours.to_pymc().initial_point())
    )


@pytest.mark.parametrize(
    "model", [br.Ridge(5.0), br.Lasso(8.0), br.Ridge(5.0, family="poisson")], ids=repr
)
def test_a_large_matrix_is_never_written_out(model):
    X = sparse.random_array((20_000, 4000), density=0.005, format="csr", rng=0)
    y = draw_family("poisson", X @ np.resize([0.5, 0, 0, -0.5], 4000), np.random.default_rng(0))
    clone(model).fit(X[:3000], y[:3000])  # which loads the compiled code
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * (X.data.nbytes + X.indices.nbytes)
