"""The parts of the tree that few readers need, and that are computed when one first reads them."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import xarray as xr

from bayesreg.inference.bayesian import BayesianFit
from bayesreg.inference.draws import Draws
from bayesreg.inference.explained import explained
from bayesreg.inference.free_variables import free_coords, free_dims, free_values
from bayesreg.inference.groups import deferred
from bayesreg.inference.joint_draws import joint_draws
from bayesreg.inference.prior_draws import prior_draws
from bayesreg.model import sigma_is_free
from bayesreg.runtime import Array, listed


def completed_groups(
    fit: BayesianFit, draws: list[Draws], posterior: xr.Dataset, seed: int, has_rows: bool
) -> dict[str, xr.Dataset]:
    """``posterior`` with ``r2`` and PyMC's free variables, and the groups of prior draws."""
    spec, later, shape = fit.spec, _Later(fit, draws, seed), draws[0].sigma.shape
    by_target = {dim: len(own) for dim, own in spec.targets.coords.items()}
    labels, dims_of = free_coords(spec), free_dims(spec)
    samples = {"chain": shape[0], "draw": shape[1]}

    def variable(
        compute: Callable[[], Array], sizes: Mapping[Any, int], dtype: type = float
    ) -> xr.Variable:
        return xr.Variable(tuple(sizes), deferred(compute, tuple(sizes.values()), dtype))

    prior = {
        name: variable(partial(later.prior_variable, name), one.sizes)
        for name, one in posterior.data_vars.items()
    }
    prior["r2"] = variable(later.prior_r2, samples | by_target)
    extras = {"r2": variable(later.r2, samples | by_target)}
    for name, dims in dims_of.items():
        own = {dim: len(labels[dim]) for dim in dims}
        extras[name] = variable(partial(later.free_variable, name), samples | by_target | own)
    sigmas = [float(f"{sigma:.4g}") for sigma in spec.y_units]
    note = "The fit at the centre of X is held at the mean of y, and unpenalised slopes at 0."
    if sigma_is_free(spec.scales):
        note += f" Sigma is held at the sd of y, {listed(sigmas)}."
    groups = {
        "posterior": posterior.assign(extras).assign_coords(
            {dim: labels[dim] for dims in dims_of.values() for dim in dims}
        ),
        "prior": xr.Dataset(prior, posterior.coords, {"reference": note}),
    }
    if has_rows:
        sizes = samples | {"obs": len(fit.data)} | by_target
        dtype = np.int64 if spec.family.is_discrete else float
        coords = {"obs": fit.data.positions, **{dim: posterior[dim] for dim in samples | by_target}}
        groups["prior_predictive"] = xr.Dataset(
            {"y": variable(partial(later.replicates, dtype), sizes, dtype)}, coords
        )
    return groups


@dataclass(eq=False)
class _Later:
    fit: BayesianFit
    draws: list[Draws]
    seed: int

    def _stacked(self, parts: Iterable[Array], axis: int = -1) -> Array:
        return self.fit.data.targets.stacked(list(parts), axis)

    def r2(self) -> Array:
        return self._stacked(explained(self.fit, one) for one in self.draws)

    def prior_r2(self) -> Array:
        return self._stacked(explained(self.fit, one) for one in self._prior)

    def free_variable(self, name: str) -> Array:
        shape = self.draws[0].sigma.shape
        return self._stacked(
            (one[name].reshape(*shape, *one[name].shape[1:]) for one in self._free), 2
        )

    def prior_variable(self, name: Hashable) -> Array:
        return self._stacked(one[str(name)] for one in self._prior_variables)

    def replicates(self, dtype: type) -> Array:
        rng, spec, rows = np.random.default_rng([self.seed, 9]), self.fit.spec, self.fit.data.rows
        each = (joint_draws(spec, at, one, rows, rng) for at, one in enumerate(self._prior))
        return self._stacked(each).astype(dtype, copy=False)

    @cached_property
    def _free(self) -> list[dict[str, Array]]:
        rng = np.random.default_rng([self.seed, 10])
        return [
            free_values(self.fit.spec, one.pooled(), rng, at) for at, one in enumerate(self.draws)
        ]

    @cached_property
    def _prior(self) -> list[Draws]:
        rng, shape = np.random.default_rng([self.seed, 5]), self.draws[0].sigma.shape
        return [prior_draws(self.fit, at, shape, rng) for at in range(len(self.draws))]

    @cached_property
    def _prior_variables(self) -> list[dict[str, Array]]:
        return [self.fit.spec.variables(one, at) for at, one in enumerate(self._prior)]
