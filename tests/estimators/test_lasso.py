import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.datasets import load_diabetes

import bayesreg as br
from tests.cases import H_X, H_Y, simulate


def test_known_answers():
    model = br.Lasso(8).fit(H_X, H_Y)
    assert_allclose([model.intercept_, *model.coef_], [10, 2.5, -1.5, 0])
    assert_allclose(br.Lasso(sigma=1, b=0.25).fit(H_X, H_Y).coef_, model.coef_)
    assert_allclose(br.Lasso(8, penalty_factor=(1, 1, 0)).fit(H_X, H_Y).coef_, [2.5, -1.5, 0.25])
    assert_allclose(br.Lasso(0).fit(H_X, H_Y).coef_, [3, -2, 0.25])
    assert_allclose(br.Lasso(0).fit(H_X[:, [0, 1, 2, 0]], H_Y).coef_, [1.5, -2, 0.25, 1.5])
    for lam in 48, 1e3, np.inf:
        assert not br.Lasso(lam).fit(H_X, H_Y).coef_.any()


def test_soft_threshold_on_orthonormal_columns():
    X = H_X / np.sqrt(8)
    assert_allclose(br.Lasso(3).fit(X, H_Y).coef_, br.soft_threshold(X.T @ H_Y, 1.5), atol=1e-12)
    assert_array_equal(br.soft_threshold([-3, -1, 0.5, 2], 1), [-2, 0, 0, 1])


@pytest.mark.parametrize("shape", [(80, 12), (30, 90), (700, 300)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_equals_scikit_learn_with_weights(shape, fit_intercept):
    X, y = simulate(*shape)
    weights = np.linspace(0.5, 3, len(y))
    ours = br.Lasso(40, fit_intercept=fit_intercept).fit(X, y, weights)
    alpha = br.lam_to_sklearn(40, "lasso", weights.sum())
    peer = linear_model.Lasso(alpha, fit_intercept=fit_intercept, tol=1e-14, max_iter=10**6)
    peer.fit(X, y, weights)
    assert_allclose([ours.intercept_, *ours.coef_], [peer.intercept_, *peer.coef_], atol=1e-8)
    assert 0 < np.count_nonzero(ours.coef_) == np.count_nonzero(peer.coef_) < shape[1]


def test_path_equals_single_fits_in_the_order_asked():
    path = br.lasso_path(H_X + 5, H_Y, [1.6, 16, 8, 0])
    for at, lam in enumerate([1.6, 16, 8, 0]):
        single = br.Lasso(lam).fit(H_X + 5, H_Y)
        assert_allclose(path["coef"][at], single.coef_, atol=1e-12)
        assert path["intercept"][at] == pytest.approx(single.intercept_)
    assert list(path["df"]) == [3, 2, 2, 3]
    default = br.lasso_path(H_X, H_Y)
    assert (default.sizes["lam"], default["df"][0], default["df"][1]) == (100, 0, 1)


@pytest.mark.parametrize("lam", [30, 300])
def test_compare_map_shows_the_mode(lam):
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    table = br.compare_map(br.Lasso(lam), X, y)
    assert 0 < np.count_nonzero(table["map"]) < 10
    assert_allclose(table["sklearn"], table["map"], atol=1e-7)
    assert_allclose(table["pymc"], table["map"], atol=1e-3)
    assert_array_equal(table["pymc"] == 0, table["map"] == 0)
    densities = table.attrs["log_density"]
    assert densities["map"] >= max(densities.values()) - 1e-9


def test_converters():
    X, y = simulate(50, 4)
    assert br.lam_to_sklearn(6, "ridge", 50) == 6
    assert br.lam_to_sklearn(6, "lasso", 50) == br.lam_to_glmnet(6, "lasso", 50) == 0.06
    assert br.lam_from_sklearn(0.06, "lasso", 50) == br.lam_from_glmnet(0.06, "lasso", 50) == 6
    # glmnet's ridge minimises RSS / (2n) + lambda / 2 * |beta|^2, once y and lambda are over sd(y).
    value, centred = br.lam_to_glmnet(6, "ridge", 50, y.std()), X - X.mean(axis=0)
    theirs = np.linalg.solve(
        centred.T @ centred / 50 + value / y.std() * np.eye(4), centred.T @ y / 50
    )
    assert_allclose(
        br.Ridge(br.lam_from_glmnet(value, "ridge", 50, y.std())).fit(X, y).coef_, theirs
    )
    with pytest.raises(ValueError, match="y_sd"):
        br.lam_to_glmnet(6, "ridge", 50)


def test_a_single_fit_on_many_columns_equals_the_path_and_has_a_spectrum():
    X, y = simulate(500, 220)
    single = br.Lasso(60).fit(X, y)
    assert_allclose(single.coef_, br.lasso_path(X, y, [60])["coef"][0], atol=1e-12)
    values = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    assert_allclose(br.shrinkage(single)["singular_value"], values)
    assert_allclose(br.Lasso(0).fit(X, y).coef_, br.Ridge(0).fit(X, y).coef_, atol=1e-11)


@pytest.mark.parametrize("path", [br.lasso_path, br.ridge_path])
def test_a_path_is_a_dataset_as_xarray_would_build_it(path):
    ours = path(*simulate(30, 4), [3.0, 1.0])
    variables = {name: (one.dims, one.values) for name, one in ours.data_vars.items()}
    coords = {name: one.values for name, one in ours.coords.items()}
    xr.testing.assert_identical(ours, xr.Dataset(variables, coords, ours.attrs))
    assert ours["coef"].sel(lam=1.0, feature="x2") == ours["coef"].values[1, 2]
