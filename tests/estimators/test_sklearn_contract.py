import pickle

import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.cases import MODELS, SAMPLED, seeded, simulate

_PRECISIONS = "Weights are precisions, not repeated rows."


def expected_failures(model):
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": _PRECISIONS
        for kind in ("dense", "sparse")
    }


# The checks fit pure noise and exact lines, and need no more than a short chain.
@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [model(draws=100, chains=1) if model in SAMPLED else model() for model in MODELS]
    + [MODELS[0](family="bernoulli")],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [MODELS[1](family="bernoulli")]
    + [model(family="bernoulli", draws=100, chains=1) for model in MODELS[2::2]],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks_of_the_other_classifiers(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", MODELS)
def test_pickle_and_clone(model):
    X, y = simulate(30, 4)
    fitted = seeded(model).fit(X, y)
    for twin in pickle.loads(pickle.dumps(fitted)), clone(fitted).fit(X, y):
        assert_array_equal(twin.predict(X), fitted.predict(X))
        if hasattr(fitted, "loo"):
            assert twin.loo().elpd == fitted.loo().elpd
