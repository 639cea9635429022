"""Fits to some of a fit's rows, which score the others and so can be short."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from bayesreg.inference.bayesian import BayesianFit, design_of, posterior_from
from bayesreg.model import Model, Sampling
from bayesreg.runtime import Indices, nested

REFIT_DRAWS = 1000


def short_model(fit: BayesianFit, draws: int, *label: int) -> Model[Sampling]:
    """The fit's model with its kernels, about so many draws in all, and a seed of its own."""
    seed, length, chains = fit.model.method
    chains = min(chains, 2)
    sampling = Sampling(
        [*np.ravel(seed).tolist(), *label],
        min(length * fit.model.method.chains, draws) // chains,
        chains,
    )
    return replace(fit.model.by(sampling), recipes=fit.recipes, starts=None)


@contextmanager
def as_refit() -> Iterator[None]:
    """A short run needs no bar. Nor is it judged, since the full run has vouched for its kernel."""
    with nested(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        yield


def refit_without(fit: BayesianFit, rows: Indices, draws: int, *label: int) -> BayesianFit:
    """At the other rows' own column scales."""
    model = short_model(fit, draws, *label)
    data = fit.data.only(np.delete(np.arange(len(fit.data)), rows))
    with as_refit():
        return posterior_from(model, data, *design_of(model, data.rows), None)
