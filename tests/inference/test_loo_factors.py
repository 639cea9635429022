"""Leaving out rows and groups of multilevel models, against real refits."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import bayesreg as br
from tests.cases import BAYESIAN, grouped, real_table, seeded


def refitted(model, table, groups):
    densities, means = np.empty((2, len(table)))
    for group in set(groups):
        own = np.asarray(groups) == group
        with warnings.catch_warnings(action="ignore"):  # of unseen levels and short chains
            others = clone(model).set_params(chains=1).fit(table[~own])
            densities[own] = others.log_predictive_density(table[own])
            means[own] = others.predict(table[own])
    return densities, means


@pytest.mark.parametrize("model", BAYESIAN[:2])
@pytest.mark.slow
def test_rows_agree_with_refits_even_alone_in_their_level(model):
    table = grouped(36, 14, sd=2)
    assert table["g"].value_counts().min() == 1
    estimator = seeded(model, formula="y ~ x + z + g")
    result, (densities, means) = estimator.fit(table).loo(), refitted(estimator, table, range(36))
    assert result.elpd == pytest.approx(densities.sum(), abs=1)
    assert_allclose(result.elpd_i, densities, atol=0.25)
    assert_allclose(result.predictions, means, atol=0.3)


@pytest.mark.parametrize(
    ("model", "keywords", "tolerance"),
    [
        (br.BayesianRidge, {"formula": "y ~ x + z + g"}, 0.2),
        (br.BayesianRidge, {"formula": "y ~ x + z + g", "lam": 1.0}, 1e-5),
        (br.BayesianRidge, {"formula": "y ~ x + z", "standardize": False}, 0.02),
        (br.BayesianLasso, {"formula": "y ~ x + h + (x | g)"}, 0.2),
    ],
)
@pytest.mark.slow
def test_groups_agree_with_refits(model, keywords, tolerance):
    table, estimator = grouped(100, 20, sd=1.5), seeded(model, **keywords)
    result = estimator.fit(table).loo(groups=table["g"])
    densities, means = refitted(estimator, table, table["g"])
    assert_allclose(result.elpd_i, densities, atol=tolerance)
    assert_allclose(result.predictions, means, atol=tolerance)
    assert result.elpd < estimator.loo().elpd


def test_groups_by_name_and_bad_ones():
    table = grouped(100, 20)
    model = br.BayesianRidge(formula="y ~ x + g", random_state=0).fit(table)
    assert model.loo(groups="g").elpd == model.loo(groups=table["g"]).elpd
    for groups, message in [
        ("h", "not a factor of the model"),
        (np.ones(100), "only one group"),
        (table["g"].shift(), "1 missing"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.loo(groups=groups)


@pytest.mark.slow
def test_a_level_of_one_row_among_many_columns():
    """The house is the only one with its kind of roof, so a refit has no rows for that level."""
    table = real_table("modeldata", "ames")
    row = table.index[table["Roof_Matl"] == "ClyTile"]
    columns = ["Sale_Price", "Gr_Liv_Area", "Year_Built", "Roof_Matl", "Neighborhood"]
    table = table.loc[table.index[::5].union(row), columns].astype({"Roof_Matl": "category"})
    model = br.BayesianRidge(formula="log(Sale_Price) ~ .", random_state=0)
    ours = model.fit(table).loo().elpd_i[table.index.get_loc(row[0])].item()
    refit = model.fit(table.drop(row)).log_predictive_density(table.loc[row]).item()
    assert ours == pytest.approx(refit, abs=2)
