"""Fits to some of a fit's rows, which score the others and so can be short."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from bayesreg.inference.bayesian import BayesianFit, design_of, posterior_from
from bayesreg.linalg import decomposition_flops
from bayesreg.model import Model, Sampling
from bayesreg.runtime import Indices, nested

REFIT_DRAWS = 1000
_BATCHES, _ALWAYS_ONE_BY_ONE, _MOST_FLOPS = 10, 50, 1e12
_DECOMPOSITIONS_IN_A_RUN = 100  # about what a short chain costs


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


def in_batches(fit: BayesianFit, rows: Indices) -> list[Indices]:
    """The rows to leave out of each refit: one at a time, unless that would take many minutes."""
    flops = decomposition_flops(*sorted([len(fit.data), fit.design.width]))
    flops *= 1 if fit.spec.is_exact else _DECOMPOSITIONS_IN_A_RUN
    if len(rows) <= max(_ALWAYS_ONE_BY_ONE, _MOST_FLOPS / flops) or not fit.data.rows.in_memory:
        return list(rows[:, None])
    return [rows[first::_BATCHES] for first in range(_BATCHES)]
