"""How text, categories and gaps are read."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_predict

import bayesreg as br
from tests.cases import MODELS, grouped, seeded

TABLE = grouped(80, 6)
X, Y = TABLE.drop(columns="y"), TABLE["y"]
CONTAINERS = {
    "object": lambda X: X.astype({"g": object}),
    "category": lambda X: X.astype({"g": "category"}),
    "reversed levels": lambda X: X.assign(g=pd.Categorical(X["g"], sorted(set(X["g"]))[::-1])),
    "nullable": lambda X: X.convert_dtypes(),
    "arrow strings": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "arrow dictionary": lambda X: pa.table(X.astype({"g": "category"})).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "arrow table": lambda X: pa.table(X.astype({"g": "category"})),
    "polars text": pl.from_pandas,
    "polars categorical": lambda X: pl.from_pandas(X).cast({"g": pl.Categorical}),
    "polars enum": lambda X: pl.from_pandas(X).cast({"g": pl.Enum(sorted(set(X["g"])))}),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_factor(container):
    plain, table = br.Ridge(2.0).fit(X, Y), CONTAINERS[container](X)
    model = br.Ridge(2.0).fit(table, Y.to_numpy())
    assert_allclose(pd.Series(model.coef_, model.features_)[plain.features_], plain.coef_)
    assert_allclose(model.predict(X), plain.predict(table))


def test_levels_are_indicators_that_are_never_standardised():
    dummies = pd.get_dummies(X, dtype=float)
    dummies[["x", "z"]] /= X[["x", "z"]].std(ddof=0)
    model = br.Ridge(3.0, standardize=True).fit(X, Y)
    assert_allclose(model.predict(X), br.Ridge(3.0).fit(dummies, Y).predict(dummies))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["4,766.18", "12.50"], "looks like numbers"),
        (["02139", "10001"], "looks like numbers"),
        (["1.5", "2", "7", "?"], r"looks like numbers.*'\?'"),
        (["$12", "$13.50"], "looks like numbers"),
        (["2024-01-31", "2024-02-29"], "looks like dates"),
        ([f"row {at}" for at in range(80)], "no value repeats"),
    ],
)
def test_ambiguous_text_names_the_column_and_both_conversions(values, message):
    table = X.assign(odd=np.resize(values, 80))
    with pytest.raises(ValueError, match=rf"'odd'.*{message}.*pd\.to_.*astype\('category'\)"):
        br.Ridge().fit(table, Y)
    assert br.Ridge(1.0).fit(table.astype({"odd": "category"}), Y).n_features_in_ == 5


def test_bands_are_a_factor():
    model = br.Ridge(1.0).fit(X.assign(age=np.resize(["<25", "25-29", "30-34", "35+"], 80)), Y)
    assert "age[25-29]" in model.features_


def test_text_is_judged_on_the_whole_table_and_not_on_a_fold_or_new_rows():
    table = X.assign(g=[f"p{at % 78}" for at in range(80)])
    assert np.isfinite(br.nested_cv(br.Ridge(), table, Y).r2)
    assert br.Ridge().fit(table, Y).predict(table[:3]).shape == (3,)


def test_a_gap_in_a_factor_is_a_level():
    gappy, named = (X.assign(h=X["h"].mask(X["h"] == "c", fill)) for fill in (None, "c"))
    model = br.Ridge(1.0).fit(gappy, Y)
    assert "h[<NA>]" in model.features_
    assert_allclose(model.predict(gappy), br.Ridge(1.0).fit(named, Y).predict(named))


@pytest.mark.parametrize("model", MODELS)
def test_unseen_levels_get_one_warning_that_names_them(model):
    fitted = seeded(model).fit(X, Y)
    with pytest.warns(UserWarning, match="'new' in 'g'.*'d' in 'h'") as caught:
        predictions = fitted.predict(X[:4].assign(g="new", h="d"))
    assert len(caught) == 1
    assert_allclose(np.diff(predictions - X[["x", "z"]][:4] @ fitted.coef_[:2]), 0, atol=1e-10)


def test_missing_numbers_name_the_column_and_the_way_out():
    with pytest.raises(ValueError, match=r"'x' \(1\).*missing='impute'"):
        br.Ridge().fit(X.assign(x=X["x"].shift()), Y)
    with pytest.raises(ValueError, match=r"y has missing values.*'y' \(1\).*Drop"):
        br.Ridge(missing="impute").fit(X, Y.shift())
    with pytest.raises(ValueError, match="missing must be"):
        br.Ridge(missing="drop").fit(X, Y)


@given(st.integers(0, 10_000), st.floats(0.05, 0.6))
def test_imputing_is_the_training_mean_and_an_indicator(seed, share):
    rng = np.random.default_rng(seed)
    gaps, weights = np.append(True, rng.random(79) < share), rng.uniform(0.5, 2, 80)
    table = X.assign(x=X["x"].mask(gaps))
    mean = np.average(X["x"][~gaps], weights=weights[~gaps])
    by_hand = table.fillna(mean).assign(gap=gaps)
    model = br.Ridge(1.0, missing="impute").fit(table, Y, weights)
    assert_allclose(model.predict(table), br.Ridge(1.0).fit(by_hand, Y, weights).predict(by_hand))
    assert np.isnan(table["x"][0])


def test_a_column_that_was_whole_in_training_is_imputed_too():
    model = br.BayesianRidge(missing="impute").fit(X[["x", "z"]], Y)
    new = pd.DataFrame({"x": [np.nan, X["x"].mean()], "z": 1.0})
    assert np.ptp(model.predict(new)) < 1e-12


@pytest.mark.parametrize("model", [br.Ridge(1.0), br.Lasso(1.0), br.BayesianRidge()])
def test_each_fold_learns_its_own_imputation(model):
    table, folds = X[["x", "z"]].mask(X[["z", "x"]].to_numpy() > 1.5), KFold(4)
    model = clone(model).set_params(missing="impute")
    ours = br.nested_cv(model, table, Y, outer=folds).predictions
    assert_allclose(ours, cross_val_predict(model, table, Y, cv=folds), rtol=1e-6)


@pytest.mark.parametrize("model", [br.Ridge(2.0), br.Lasso(2.0), br.BayesianRidge(lam=2.0)])
def test_many_levels_stay_sparse_and_give_the_same_fit(model):
    table = grouped(1500, 600)
    X, y, dummies = table.iloc[:, :4], table["y"], pd.get_dummies(table.iloc[:, :4], dtype=float)
    assert not isinstance(model.read(X, y, None).rows.X, np.ndarray)
    expected = clone(model).fit(dummies, y).predict(dummies)
    assert_allclose(model.fit(X, y).predict(X), expected, rtol=1e-6)
