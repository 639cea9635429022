import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesreg as br
from tests.cases import MODELS, grouped, seeded

TABLE = grouped(90, 5).assign(k=np.arange(90) % 4)
x, z, y = TABLE["x"], TABLE["z"], TABLE["y"]
G, H, K = (pd.get_dummies(TABLE[name], dtype=float).to_numpy() for name in "ghk")
BY_G = G * x.to_numpy()[:, None]


@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        ("x + log(z) + x:z", [x, np.log(z), x * z]),
        ("x * z - x", [z, x * z]),
        ("I(x^2) + np.sqrt(z) + I(x > 2) + I(-x / z)", [x**2, np.sqrt(z), x > 2, -x / z]),
        ("k + h", [TABLE["k"], H]),
        ("C(k)", [K]),
        ("k + (1 | k)", [TABLE["k"], K]),
        ("x:g", [BY_G]),
        ("(0 + x | g)", [BY_G]),
        ("(x | g)", [G, BY_G]),
        ("(1 + x || g)", [G, BY_G]),
        ("(1 | g / h)", [G, pd.get_dummies(TABLE["g"] + TABLE["h"], dtype=float)]),
        (". - g - k", [x, z, H]),
    ],
)
def test_a_formula_is_the_columns_that_it_describes(formula, columns):
    matrix = np.column_stack(columns).astype(float)
    model = br.Ridge(2.0, formula=f"y ~ {formula}").fit(TABLE)
    assert len(model.features_) == matrix.shape[1]
    assert_allclose(
        model.predict(TABLE.drop(columns="y")), br.Ridge(2.0).fit(matrix, y).predict(matrix)
    )


def test_the_response_and_the_intercept():
    model = br.Ridge(1.0, formula="log(z) ~ 0 + x").fit(TABLE)
    assert model.intercept_ == 0
    assert_allclose(model.coef_, x @ np.log(z) / (x @ x + 1))
    assert_allclose(br.Ridge(1.0, formula="~ 0 + x").fit(TABLE, np.log(z)).coef_, model.coef_)


def test_names_with_dots_spaces_and_bars():
    table = TABLE.rename(columns={"y": "log.y", "x": "a | b", "g": "county.name"})
    model = br.Ridge(1.0, formula="log.y ~ `a | b` + abs(`a | b`) + (1 | county.name)").fit(table)
    assert_allclose(model.coef_, br.Ridge(1.0, formula="y ~ x + abs(x) + g").fit(TABLE).coef_)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + absent", "names 'absent', which the table lacks"),
        ("nothing ~ x", "names 'nothing', which the table lacks"),
        ("y ~ 1", "names no column"),
        ("y ~ x + y", "on both sides"),
        ("y ~ x ~ z", "must be text such as"),
        ("y + z ~ x", "one response"),
        ("y ~ x + (z", "cannot be read"),
        ("y ~ x | g", "cannot be read"),
        ("y ~ z * (1 | g)", "can only be added"),
        ("y ~ log(x - 2)", r"missing values.*'log\(x - 2\)'"),
        ("y ~ log(h)", "'h' of X holds text"),
        ("h ~ x", "holds text"),
    ],
)
def test_a_bad_formula_names_its_cause(formula, message):
    with pytest.raises(ValueError, match=message):
        br.Ridge(formula=formula).fit(TABLE)


def test_no_row_is_dropped():
    with pytest.raises(ValueError, match=r"y has missing values.*'y' \(1\)"):
        br.Ridge(formula="y ~ x", missing="impute").fit(TABLE.assign(y=y.shift()))
    with pytest.raises(ValueError, match="another y was passed"):
        br.Ridge(formula="y ~ x").fit(TABLE, y + 1)
    unused = TABLE.assign(z=np.nan, note="free text", day=pd.Timestamp("2020"))
    assert len(br.BayesianRidge(formula="y ~ x").fit(unused).loo().predictions) == 90


@pytest.mark.parametrize(
    "call",
    ["open('{}', 'w')", "{{open('{}', 'w')}}", "np.save('{}', x)", "log(x.tofile('{}'))"],
)
def test_a_formula_runs_no_code(call, tmp_path):
    with pytest.raises(ValueError, match="cannot compute"):
        br.Ridge(formula=f"y ~ z + {call.format(tmp_path / 'made')}").fit(TABLE)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("model", MODELS)
def test_evaluation_takes_y_from_the_formula(model):
    table = TABLE.assign(log_z=np.log(z)).set_axis(pd.date_range("2020", periods=90))
    by_formula = seeded(model, formula="y ~ x + log(z) + h")
    for evaluate in (
        lambda *given: br.nested_cv(*given, outer=2),
        lambda *given: br.walk_forward(*given, min_train=50, step=20),
    ):
        ours = evaluate(by_formula, table)
        by_hand = evaluate(seeded(model), table[["x", "log_z", "h"]], table["y"])
        assert_allclose(ours.predictions, by_hand.predictions)


@pytest.mark.parametrize(("path", "model"), [(br.ridge_path, br.Ridge), (br.lasso_path, br.Lasso)])
def test_paths_read_tables_as_estimators_do(path, model):
    table = TABLE.assign(x=x.mask(z > 2))
    keywords = {"formula": "y ~ x + log(z) + (1 | k)", "missing": "impute"}
    found = path(table, lams=[5.0, 1.0], **keywords)
    assert_allclose(found["coef"].sel(lam=1.0), model(1.0, **keywords).fit(table).coef_, atol=1e-9)
