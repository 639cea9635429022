"""A model on its design, and the map between its parameters and PyMC's free variables.

The free variables are in units made from the data, so that gradient samplers and optimisers
behave alike whatever the units of X and y.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayesreg.inference.posterior.draws import Draws
from bayesreg.inputs import Schema, Targets
from bayesreg.linalg import Design
from bayesreg.model import Model, Prior, Sampling, Scales, lam_at, sigma_is_free, tied_variance
from bayesreg.runtime import Array
from bayesreg.sampling.state import State

SHARE_LOG_ODDS = "signal_share_logodds__"


@dataclass(frozen=True, eq=False)
class Spec:
    """All that a sampler needs: the model, the design of its rows, and their labels."""

    model: Model[Sampling]
    design: Design
    scales: Scales
    schema: Schema
    targets: Targets

    @property
    def prior(self) -> Prior:
        return self.model.prior

    @cached_property
    def y_units(self) -> Array:
        """For each target, a typical size of the response at unit weight."""
        totals = self.design.totals
        units = np.sqrt(totals.y_squares / totals.n_rows)
        return np.where(units > 0, units, self.scales.sigma)

    @cached_property
    def theta_units(self) -> Array:
        return self.y_units * math.exp(-self.scales.even_log_ratio / 2)

    @cached_property
    def flat_units(self) -> Array:
        return self.y_units * math.sqrt(self.design.totals.n_rows)

    def log_lam(self, sigma: Any, scale: Any) -> Any:
        return np.log(lam_at(sigma, scale, self.prior.exponent))

    def to_point(self, states: State, rng: np.random.Generator, target: int) -> dict[str, Array]:
        """PyMC's values for a batch of states, completed by draws of the flat coordinates."""
        unit = self.theta_units[target]
        scale = np.reshape(states.scale / unit, (-1, 1))
        point = self.prior.point_values(states.theta / unit, states.local, scale)
        flat = self.design.flat_mean(states.theta, target)
        flat += np.reshape(states.sigma, (-1, 1)) * rng.standard_normal(flat.shape)
        point["flat"] = flat / self.flat_units[target]
        point["log_relative_sigma"] = np.log(states.sigma / self.y_units[target])
        point[SHARE_LOG_ODDS] = self.scales.even_log_ratio - 2 * np.log(states.sigma / states.scale)
        return point

    def to_draws(self, values: Mapping[str, Array], target: int) -> Draws:
        """The inverse of ``to_point``, on chains x draws of PyMC's values."""
        shape = next(iter(values.values())).shape[:2]
        log_ratio = np.full(shape, self.scales.log_ratio)
        if self.scales.learns_ratio:
            log_ratio = self.scales.even_log_ratio - values[SHARE_LOG_ODDS]
        if sigma_is_free(self.scales):
            sigma = self.y_units[target] * np.exp(values["log_relative_sigma"])
        else:
            sigma = np.sqrt(tied_variance(self.scales, log_ratio))
        scale, unit = sigma * np.exp(-log_ratio / 2), self.theta_units[target]
        if not self.scales.learns_scale:
            scale = np.full(shape, self.scales.scale)
        theta = self.prior.theta_from(values, scale[..., None] / unit) * unit
        flat = values.get("flat", np.zeros((*shape, 0))) * self.flat_units[target]
        return Draws(*self.design.unscale(theta, flat), sigma, scale)

    def variables(self, draws: Draws, target: int) -> dict[str, Array]:
        """The variables that users see, by name."""
        totals = self.design.totals
        centre = totals.y_centre.mean[target] - draws.beta @ totals.x_centre.mean
        log_ratio = draws.log_ratio
        if not self.scales.learns_ratio:
            log_ratio = np.full(log_ratio.shape, self.scales.log_ratio)
        log_lam = log_ratio if self.prior.exponent == 2 else self.log_lam(draws.sigma, draws.scale)
        return {
            "beta": draws.beta,
            "intercept": centre + draws.level,
            "sigma": draws.sigma,
            "log_lam": log_lam,
            self.prior.scale_name: draws.scale,
            "signal_share": special.expit(self.scales.even_log_ratio - log_ratio),
        }
