"""Changes to the data that must not change the answer, for every estimator."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import LeaveOneOut

import bayesreg as br
from tests.cases import BAYESIAN, H_X, H_Y, MODELS, SAMPLED, seeded, simulate

pytestmark = pytest.mark.parametrize(
    "model", [pytest.param(one, marks=[pytest.mark.slow] * (one in SAMPLED)) for one in MODELS]
)
problems = st.builds(simulate, st.just(16), st.sampled_from([3, 24]), st.integers(0, 99))
few = settings(max_examples=4)


def fit(model, X, y, weights=None, **keywords):
    if model is br.Lasso:
        keywords["cv"] = LeaveOneOut()  # shuffled folds depend on the order of the rows
    return seeded(model, **keywords).fit(X, y, weights)


def assert_same(fitted, reference, factor=1.0, columns=slice(None), rtol=1e-6):
    """Rounding can send a chain another way, so draws agree within Monte Carlo error only."""
    coef = fitted.coef_[columns] * factor
    if type(fitted) in SAMPLED:
        error = reference.coef_sd_ * np.sqrt(2 / reference.diagnostics_["ess_bulk"].min())
        assert np.all(np.abs(coef - reference.coef_) < 4.5 * error)
        return
    assert_allclose(coef, reference.coef_, rtol=rtol, atol=rtol * np.abs(reference.coef_).max())
    if type(fitted) in BAYESIAN:
        assert_allclose(fitted.coef_sd_[columns] * factor, reference.coef_sd_, rtol=rtol)
        assert fitted.loo().r2 == pytest.approx(reference.loo().r2, abs=rtol)


@few
@given(problems, st.sampled_from([1e-9, 1e9]))
def test_units_of_y(model, problem, unit):
    X, y = problem
    assert_same(fit(model, X, y * unit), fit(model, X, y), 1 / unit)


@few
@given(problems, st.data())
def test_units_of_standardised_columns(model, problem, data):
    X, y = problem
    size = X.shape[1]
    units = np.array(
        data.draw(st.lists(st.sampled_from([1e-9, 1, 1e9]), min_size=size, max_size=size))
    )
    assert_same(
        fit(model, X * units, y, standardize=True), fit(model, X, y, standardize=True), units
    )


@few
@given(problems)
def test_shifts(model, problem):
    X, y = (np.round(values * 256) / 256 for values in problem)  # so that the sums are exact
    shift = np.r_[1.7e12, -1e6, np.zeros(X.shape[1] - 2)]
    shifted, reference = fit(model, X + shift, y + 1e9), fit(model, X, y)
    assert_same(shifted, reference)
    through = shifted.predict(X + shift) - 1e9 - X @ shifted.coef_
    assert np.ptp(through) < 1e-6
    assert through[0] == pytest.approx(y.mean() - X.mean(axis=0) @ shifted.coef_, abs=0.02)


@few
@given(problems, st.randoms(use_true_random=False))
def test_order_of_rows_and_columns(model, problem, random):
    X, y = problem
    rows, columns = (random.sample(range(size), size) for size in X.shape)
    assert_same(
        fit(model, X[rows][:, columns], y[rows]), fit(model, X, y), columns=np.argsort(columns)
    )


@few
@given(problems, st.sampled_from([1e-6, 1e6]))
def test_scale_of_the_weights_and_zeros(model, problem, unit):
    X, y = problem
    weights = np.linspace(0.5, 2, 16)
    padded = np.vstack([np.full(X.shape[1], np.nan), X]), np.r_[1e9, y], np.r_[0, weights * unit]
    scaled, reference = fit(model, *padded), fit(model, X, y, weights)
    assert_same(scaled, reference)
    if model is br.BayesianRidge:
        assert_allclose(scaled.predict_interval(X), reference.predict_interval(X), rtol=1e-6)
        assert scaled.loo().elpd == pytest.approx(reference.loo().elpd)


@pytest.mark.parametrize("width", [3, 24])
@pytest.mark.parametrize("standardize", [True, False])
def test_constant_columns(model, width, standardize):
    X, y = simulate(16, width)
    constants = np.column_stack([np.full(16, 0.1), np.tile([0.3, 0.1 + 0.2], 8), np.zeros(16)])
    padded = fit(model, np.hstack([X, constants]), y, standardize=standardize)
    assert_array_equal(padded.coef_[width:], 0)
    assert_same(padded, fit(model, X, y, standardize=standardize), columns=slice(width))
    assert padded.predict(np.hstack([X, constants])).mean() == pytest.approx(y.mean(), abs=0.02)


def test_a_tiny_column_is_real(model):
    assert fit(model, H_X * [1e-13, 1, 1], H_Y, standardize=True).coef_[0] > 2e13


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


CONTAINERS = {
    "int8": lambda X: X.astype(np.int8),
    "float32": lambda X: X.astype(np.float32),
    "object": lambda X: X.astype(object),
    "list": lambda X: X.tolist(),
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "read-only": read_only,
    "masked": np.ma.masked_invalid,
    "sparse": sparse.csr_array,
    "nullable": lambda X: pd.DataFrame(X).astype("Int64"),
    "arrow": lambda X: pd.DataFrame(X).astype("int8[pyarrow]"),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
    "lazy": lambda X: pl.LazyFrame(X, orient="row"),
    "pyarrow": lambda X: pa.table(dict(zip("abc", X.T, strict=True))),
    "xarray": lambda X: xr.DataArray(X, dims=["row", "column"]),
}


def test_containers_and_dtypes(model):
    X, y = read_only(H_X * 100), read_only(H_Y)
    reference = fit(model, X, y)
    for name, convert in CONTAINERS.items():
        fitted = fit(model, convert(X), y)
        assert_allclose(fitted.predict(convert(X)), reference.predict(X), err_msg=name)
    for target in pd.Series(y), pl.Series(y), xr.DataArray(y), y.tolist(), y.astype(np.float32):
        assert_allclose(fit(model, X, target).coef_, reference.coef_)
    assert_allclose(fit(model, H_X > 0, y).coef_, fit(model, (H_X + 1) / 2, y).coef_)


@pytest.mark.parametrize("width", [3, 24])
def test_later_edits_to_the_data_do_not_reach_the_model(model, width):
    X, y = simulate(16, width)
    weights = np.ones(16)
    fitted = fit(model, X, y, weights, fit_intercept=False)
    report = (
        (lambda: fitted.loo().elpd) if model in BAYESIAN else lambda: br.shrinkage(fitted)["ols"][0]
    )
    before = report()
    X[:], y[:], weights[:] = 0, 1, 2
    assert report() == before
