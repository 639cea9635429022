"""Shrinkage by direction, the bias-variance decomposition, and stability."""

import itertools
import subprocess
import sys
from unittest.mock import patch

import dask.array
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import bayesreg as br
from bayesreg.analysis.shrinkage import _basis, _given_scales
from bayesreg.inference.fitting import fit_model

H = np.array(list(itertools.product([-1.0, 1.0], repeat=3)))
H_Y = 10 + H @ [3, -2, 0.25] + 0.5 * H.prod(axis=1)


def problem(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + 0.7 * rng.standard_normal((n, 1)) + 3
    return X, 2 * X[:, 0] - X[:, 1] + rng.standard_normal(n)


@pytest.mark.slow
def test_importing_loads_nothing_heavy_until_it_is_used():
    code = (
        "import sys, bayesreg as br\n"
        "assert not {'pymc', 'arviz', 'numba', 'xarray', 'matplotlib'} & set(sys.modules)\n"
        "assert 'plots' in dir(br) and not hasattr(br, 'nothing')\n"
        "import matplotlib\n"
        "before = matplotlib.rcParams.copy()\n"
        "br.plots.thresholding\n"
        "assert 'matplotlib.pyplot' not in sys.modules\n"
        "assert dict.__eq__(before, matplotlib.rcParams)\n"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("values", "lam", "factors"),
    [([10, 1, 0.1], 1, [100 / 101, 1 / 2, 1 / 101]), ([2], 4, [1 / 2])],
)
def test_known_factors(values, lam, factors):
    model = br.Ridge(lam, fit_intercept=False).fit(np.diag(values), np.ones(len(values)))
    result = br.shrinkage(model)
    assert_allclose(result["singular_value"], values)
    assert_allclose(result["factor"], factors)
    assert_allclose(result["ols"], 1 / np.array(values))
    assert_allclose(result["df"], sum(factors))
    assert result.attrs["penalty_applies_to"] == "the columns as given"


@pytest.mark.parametrize("kind", [br.Ridge, br.Lasso])
@pytest.mark.parametrize("lam", [0, 3.0, np.inf])
@pytest.mark.parametrize("shape", ["tall", "wide", "duplicated"])
def test_components_match_a_plain_svd(kind, lam, shape):
    X, y = problem(12, 30) if shape == "wide" else problem(40, 5)
    X = np.column_stack([X, X[:, 0]]) if shape == "duplicated" else X
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    weights[3] = 0
    model = kind(lam, standardize=True).fit(X, y, weights)
    centred = X - np.average(X, axis=0, weights=weights)
    scale = np.sqrt(np.average(centred**2, axis=0, weights=weights))
    matrix = centred / scale * np.sqrt(weights)[:, None]
    rank = np.linalg.matrix_rank(matrix, 1e-9)
    ols = np.linalg.pinv(matrix, 1e-9) @ (y * np.sqrt(weights))

    result = br.shrinkage(model)
    assert_allclose(result["singular_value"], np.linalg.svd(matrix)[1][:rank])
    assert_allclose(result["ols"] @ result["loading"], ols, atol=1e-9)
    assert_allclose(result["shrunk"], result["factor"] * result["ols"], atol=1e-9)
    theta = model.coef_ * scale
    assert_allclose(result["shrunk"], result["loading"].values @ theta, atol=1e-9)
    assert_allclose((result["shrunk"] ** 2).sum() + result["null_norm"] ** 2, theta @ theta)
    assert result.attrs["penalty_applies_to"] == "columns of unit variance"
    if lam != 3:
        assert_allclose(result["factor"], lam == 0)
        assert result["df"] == (0 if lam else rank)
    elif kind is br.Lasso:
        assert result["df"] == np.count_nonzero(model.coef_)


@pytest.mark.filterwarnings("ignore:.*has only the values")
def test_df_is_the_trace_of_the_hat_matrix_with_unpenalised_columns():
    X, _ = problem(15, 4)
    model = br.Ridge(5.0, penalty_factor=[0, 1, 2, np.inf]).fit(X, np.eye(15))
    result = br.shrinkage(model)
    assert_allclose(result["df"], np.trace(model.predict(X)) - 1)
    assert list(result["feature"].values) == ["x1", "x2"]


@pytest.mark.filterwarnings("ignore:.*has only the values")
def test_no_directions_and_no_component():
    assert br.shrinkage(br.Ridge(1.0).fit(np.ones((5, 2)), np.arange(5.0))).sizes["direction"] == 0
    X = H * [3, 2, 1]
    factor = br.shrinkage(br.Lasso(1.0).fit(X, H[:, 0]))["factor"].values
    assert 0 < factor[0] < 1
    assert np.isnan(factor[1:]).all()


@pytest.mark.parametrize("kind", [br.Ridge, br.BayesianRidge])
def test_each_target_is_its_own_fit(kind):
    X, y = problem(30, 4)
    Y = pd.DataFrame({"signal": y, "other": X[:, 2] + np.sin(np.arange(30))})
    both = br.shrinkage(kind().fit(X, Y))
    for name in Y:
        alone = br.shrinkage(kind().fit(X, Y[name]))
        for variable in set(alone) - {"singular_value", "loading"}:
            assert_allclose(both[variable].sel(target=name), alone[variable], rtol=1e-6)


@pytest.mark.parametrize("shape", [(40, 6), (15, 40)])
def test_bayesian_ridge_matches_its_draws_of_lam(shape):
    model = br.BayesianRidge().fit(*problem(*shape))
    result = br.shrinkage(model, prob=0.8)
    draws = model.fit_.posteriors[0].draw(np.random.default_rng(0), 40_000)
    squares = result["singular_value"].values ** 2
    factors = squares / (squares + (draws.sigma / draws.scale)[:, None] ** 2)
    assert_allclose(result["factor"], factors.mean(axis=0), atol=0.005)
    allowed = 4 * np.sqrt(0.1 * 0.9 / len(factors))
    for name, values in {"factor_interval": factors, "df_interval": factors.sum(axis=1)}.items():
        below = np.mean(values[..., None] < result[name].values, axis=0)
        assert_allclose(below - [0.1, 0.9], 0, atol=allowed)
    assert_allclose(result["shrunk"], result["factor"] * result["ols"], rtol=1e-7)
    assert list(result["bound"].values) == ["lower_80", "upper_80"]


def test_a_given_lam_leaves_no_interval():
    result = br.shrinkage(br.BayesianRidge(lam=8).fit(H, H_Y))
    assert_allclose(result["factor_interval"], 0.5)
    assert_allclose(result["df_interval"], 1.5)


@pytest.mark.parametrize("kind", [br.BayesianLasso, br.BayesianHorseshoe])
@pytest.mark.parametrize("shape", [(40, 6), (15, 25)])
def test_sampled_df_obeys_the_law_of_total_variance(kind, shape):
    # Given the scales, the fit's variance over sigma^2 is df. The rest is that of its mean.
    X, y = problem(*shape)
    model = kind(sigma=1.0, draws=2000, random_state=0).fit(X, y)
    result = br.shrinkage(model)
    fits = model.fit_.posteriors[0].draws.pooled().beta @ (X - X.mean(axis=0)).T
    means, _ = _given_scales(model.fit_.posteriors[0], _basis(model.fit_.design), 0)
    between = (means * result["singular_value"].values).var(axis=0).sum()
    assert_allclose(result["df"] + between, fits.var(axis=0).sum(), rtol=0.06)
    assert_allclose(result["shrunk"], result["loading"].values @ (model.coef_ * model.scale_))
    lower, upper = result["factor_interval"].values.T
    assert np.all((lower < result["factor"]) & (result["factor"] < upper))
    assert result.identical(br.shrinkage(model))


def test_sampled_df_matches_quadrature_on_orthogonal_columns():
    model = br.BayesianLasso(sigma=1.0, b=0.25, random_state=0).fit(H, H_Y)
    local = np.linspace(0, 200, 400_001)[1:]  # exponential with mean 2 under the Laplace prior
    variance = 1 / 8 + 0.25**2 * local
    ols = np.array([[3], [-2], [0.25]])
    weights = np.exp(-local / 2 - ols**2 / (2 * variance)) / np.sqrt(variance)
    factors = weights @ (1 - 1 / (8 * variance)) / weights.sum(axis=1)
    assert_allclose(br.shrinkage(model)["df"], factors.sum(), atol=0.03)


def test_shrinkage_refusals():
    with pytest.raises(NotFittedError):
        br.shrinkage(br.Ridge())
    with pytest.raises(TypeError, match="fitted bayesreg model"):
        br.shrinkage(H)
    with pytest.raises(ValueError, match="prob"):
        br.shrinkage(br.BayesianRidge().fit(H, H_Y), prob=95)


@pytest.mark.parametrize("shape", [(25, 4), (8, 12)])
@pytest.mark.parametrize("case", ["plain", "no intercept", "everything"])
def test_bias_variance_matches_simulation(shape, case):
    rng, (n, p), sigma = np.random.default_rng(2), shape, 1.5
    X, beta = problem(n, p)[0] * rng.uniform(0.5, 2, p), rng.standard_normal(p)
    weights, options = np.ones(n), {"fit_intercept": case != "no intercept"}
    if case == "everything":
        weights = rng.uniform(0.5, 2, n)
        options |= {"standardize": True, "penalty_factor": [0, np.inf, 3] + [1] * (p - 3)}
    mean = X @ beta + 5 * options["fit_intercept"]
    noise = sigma * rng.standard_normal((n, 1500)) / np.sqrt(weights)[:, None]
    Y = mean[:, None] + np.hstack([noise, -noise])  # paired, so that the bias comes out exactly
    lams = [4.0, 0.0, np.inf]
    path = br.ridge_path(X, Y, lams, sample_weight=weights, **options)
    coefs = path["coef"].values
    fit_errors = coefs @ X.T + path["intercept"].values[..., None] - mean
    errors = {"coef": coefs - beta, "prediction": fit_errors * np.sqrt(weights / weights.sum())}
    for of, error in errors.items():
        exact = br.bias_variance(X, beta, sigma, lams, of=of, sample_weight=weights, **options)
        assert_array_equal(exact["lam"], lams)
        assert_allclose(exact["squared_bias"], (error.mean(axis=1) ** 2).sum(axis=1), atol=1e-9)
        variances = ((error - error.mean(axis=1, keepdims=True)) ** 2).sum(axis=2)[:, :1500]
        allowed = 4 * variances.std(axis=1) / np.sqrt(1500) + 1e-12
        assert np.all(np.abs(exact["variance"] - variances.mean(axis=1)) <= allowed)
        assert_allclose(exact["mse"], exact["squared_bias"] + exact["variance"])


def test_bias_variance_on_orthogonal_columns_by_label_and_far_from_zero():
    X = pd.DataFrame(H + 1e12, columns=["a", "b", "c"])
    result = br.bias_variance(X, pd.Series({"c": 0.0, "a": 3.0, "b": -2.0}), 2.0, [8])
    assert_allclose(result["squared_bias"], 13 / 4)
    assert_allclose(result["variance"], 4 * 3 * 8 / 16**2)
    assert br.bias_variance(X, [3, -2, 0], 2.0).sizes["lam"] >= 100


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"beta": [1, 2]}, "3 finite numbers"),
        ({"beta": [1, 2, np.nan]}, "3 finite numbers"),
        ({"beta": {"a": 1}}, "labelled"),
        ({"sigma": -1}, "sigma"),
        ({"lams": [-1]}, "lams"),
        ({"of": "fit"}, "of must be"),
        ({"X": H * np.nan}, "NaN"),
    ],
)
def test_bias_variance_refusals(change, message):
    with pytest.raises(ValueError, match=message):
        br.bias_variance(**({"X": H, "beta": [1, 2, 3], "sigma": 1} | change))


def subsamples(X, **options):
    """The y of each subsample that is fitted, where y is the row's number."""
    with patch("bayesreg.analysis.stability.fit_model", wraps=fit_model) as spy:
        br.stability(br.Ridge(1.0), X, np.arange(len(X)), pairs=4, **options)
    assert spy.call_count == 8
    return [call.args[1].rows.y[:, 0].astype(int) for call in spy.call_args_list]


def test_pairs_are_disjoint_halves_of_the_rows_that_count():
    drawn = subsamples(problem(21, 2)[0], sample_weight=np.arange(21) != 5)
    for first, second in zip(drawn[::2], drawn[1::2], strict=True):
        assert len(first) == len(second) == 10
        assert sorted([*first, *second]) == [row for row in range(21) if row != 5]
    assert len({tuple(rows) for rows in drawn}) == 8
    assert {len(set(rows)) for rows in subsamples(problem(20, 2)[0], fraction=0.8)} == {16}


@pytest.mark.parametrize("by", ["groups", "times", "index"])
def test_groups_and_dates_are_drawn_whole(by):
    X, units = problem(24, 2)[0], np.arange(24) % 8
    if by == "index":
        drawn = subsamples(pd.DataFrame(X, pd.period_range("2020-01", periods=8, freq="M")[units]))
    else:
        drawn = subsamples(X, **{by: units})
    assert all(len(rows) == 12 and len(set(units[rows])) == 4 for rows in drawn)


def test_dated_rows_are_tuned_forward_inside_their_blocks():
    X, y = problem(60, 3)
    result = br.stability(
        br.Lasso(), X, y, pairs=2, times=np.arange(60), groups=np.arange(60) // 10
    )
    assert result.coef_agreement > 0.8


def test_a_strong_signal_is_stable_and_noise_is_not():
    rng = np.random.default_rng(3)
    X, noise = rng.standard_normal((200, 60)), rng.standard_normal(200)
    strong = br.stability(br.Lasso(100.0), X, 3 * X[:, :3].sum(axis=1) + noise)
    assert strong.coef_agreement > 0.98
    assert strong.selection_agreement > 0.9
    assert_array_equal(strong.summary()[["selected", "positive"]][:3], 1)
    assert "selected set" in repr(strong)
    assert "<table" in strong._repr_html_()
    empty = br.stability(br.Lasso(20.0), X, noise)
    assert abs(empty.coef_agreement) < 0.3
    assert abs(empty.selection_agreement) < 0.3
    assert np.isnan(br.stability(br.Ridge(1.0), X, noise, pairs=2).selection_agreement)
    assert np.isnan(br.stability(br.Lasso(np.inf), X, noise, pairs=2).coef_agreement)


@pytest.mark.parametrize("estimator", [br.Ridge(standardize=True), br.BayesianRidge()])
def test_stability_is_free_of_units(estimator):
    X, y = problem(40, 3)
    plain = br.stability(estimator, X, y, pairs=3)
    frame = pd.DataFrame(X * [1e6, 1, 1e-6], columns=["a", "b", "c"])
    other = br.stability(estimator, frame, pd.Series(y), pairs=3)
    assert_allclose(other.coefs * [1e6, 1, 1e-6], plain.coefs, rtol=1e-6)
    assert_allclose(other.coef_agreement, plain.coef_agreement)
    assert list(other.coefs) == ["a", "b", "c"]
    assert not hasattr(estimator, "coef_")


def test_one_seed_fixes_the_sampling_too():
    first, second = (br.stability(br.BayesianLasso(), *problem(40, 3), pairs=1) for _ in range(2))
    assert first.coefs.equals(second.coefs)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fraction": 1}, "between 0 and 1"),
        ({"groups": np.zeros(8)}, "no subsample"),
        ({"pairs": 0}, "pairs"),
        ({"X": dask.array.from_array(H)}, "in memory"),
        ({"y": H}, "one target"),
        ({"estimator": br.Lasso()}, "subsample of 4 row"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*has only the values")
def test_stability_refusals(change, message):
    with pytest.raises(ValueError, match=message):
        br.stability(**({"estimator": br.Ridge(1.0), "X": H, "y": H_Y} | change))
