"""Our Bayesian models by the name of their prior, seeded and otherwise at their defaults."""

from typing import Any

import bayesreg as br
from bayesreg.estimators.bayesian import BayesianEstimator
from benchmarks.problems import TINY, simulate

PRIORS = {"ridge": br.BayesianRidge, "lasso": br.BayesianLasso, "horseshoe": br.BayesianHorseshoe}
SAMPLED = "lasso", "horseshoe"
FAMILIES = "bernoulli", "poisson", "negative_binomial", "student_t"


def bayesian(prior: str, draws: int | None = None, chains: int = 2) -> BayesianEstimator:
    """``draws`` asks for a shorter run of ``chains``, where the model samples in ``fit``."""
    run: dict[str, Any] = {"draws": draws, "chains": chains} if draws and prior in SAMPLED else {}
    return PRIORS[prior](random_state=0, **run)


def warm_up() -> None:
    """Import PyMC, and load the compiled kernels for tall and for wide data."""
    for shape in (TINY, TINY._replace(n=15, p=60)):
        _, X, y = simulate(shape)
        for prior in PRIORS:
            bayesian(prior, draws=20).fit(X, y).sample(20, 2)
