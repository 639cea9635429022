"""A model on its design, and the map between its parameters and PyMC's free variables.

The free variables are in units made from the data, so that gradient samplers and optimisers
behave alike whatever the units of X and y.
"""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayesreg.inference.draws import Draws
from bayesreg.inputs import Schema, Targets
from bayesreg.linalg import Design, Rows, TemperedDesign
from bayesreg.model import (
    Centring,
    Family,
    Hierarchy,
    Model,
    Prior,
    Sampling,
    Scales,
    Term,
    lam_at,
    sigma_is_free,
    tied_variance,
)
from bayesreg.runtime import Array, Indices, Selection, blocks
from bayesreg.sampling.state import FamilyState, State

SHARE_LOG_ODDS, LOG_SHAPE = "signal_share_logodds__", "log_shape"


@dataclass(frozen=True, eq=False)
class Spec:
    """All that a sampler needs: the model, the design of its rows, and their labels."""

    model: Model[Sampling]
    design: Design
    scales: Scales
    schema: Schema
    targets: Targets
    tempered: tuple[TemperedDesign | None, ...] = ()  # by target, if any is
    rows: Rows | None = None  # where no summary will do

    def of_target(self, target: int) -> "Spec":
        """With the likelihood of this target, which dated rows temper by its own residuals."""
        return self._by_target[target] if self.tempered else self

    @cached_property
    def _by_target(self) -> list["Spec"]:
        designs = (one or self.design for one in self.tempered)
        return [
            replace(self, design=one, scales=self.model.scales(one), tempered=()) for one in designs
        ]

    @property
    def prior(self) -> Prior:
        return self.model.prior

    @property
    def family(self) -> Family:
        return self.model.family

    @property
    def reads_rows(self) -> bool:
        return self.model.reads_rows(self.design)

    @cached_property
    def hierarchy(self) -> Hierarchy | None:
        if not (self.model.is_hierarchical and self.design.has_signal):
            return None
        return Hierarchy.of(self.model.terms, self.prior, self.design)

    @cached_property
    def centring(self) -> Centring:
        return self.model.centring(self.design.totals)

    @property
    def is_exact(self) -> bool:
        """Whether one scale serves normal coefficients, so that quadrature gives the posterior."""
        return self.prior.is_normal and self.hierarchy is None and not self.reads_rows

    @cached_property
    def own_columns(self) -> tuple[Selection, Indices]:
        """The penalised columns that have the estimator's prior, and the others, of factors."""
        if self.hierarchy is None:
            return slice(None), np.empty(0, np.intp)
        is_level = np.array([term.is_factor for term in self.hierarchy.terms])[
            self.hierarchy.of_column
        ]
        return np.flatnonzero(~is_level), np.flatnonzero(is_level)

    def by_column(self, multipliers: Any, columns: Selection = slice(None)) -> Any:
        """The multiplier of each penalised column's term."""
        return (
            1.0 if self.hierarchy is None else multipliers[..., self.hierarchy.of_column[columns]]
        )

    def states(self, draws: Draws, rng: np.random.Generator) -> State:
        """Pooled draws, with local variances drawn to go with them."""
        theta, multipliers = draws.theta(self.design), self.by_column(draws.multipliers)
        local, own = np.ones(theta.shape), self.own_columns[0]
        if not self.prior.is_normal:
            local[:, own] = self.prior.draw_local(
                (theta / multipliers)[:, own] / draws.scale[:, None], rng
            )
        return State(theta, local * multipliers**2, draws.sigma, draws.scale, draws.multipliers)

    @cached_property
    def scaled_terms(self) -> list[tuple[Term, int, float]]:
        """Each penalised term, the position of its scale, and the unit that its effects are in."""
        scaling, found = self.design.scaling, list[tuple[Term, int, float]]()
        for term in self.model.terms:
            if (own := np.isin(scaling.penalised, term.features)).any():
                unit = 1 / float(np.median(scaling.divisor[own])) if term.is_factor else 1.0
                found.append((term, 0 if self.hierarchy is None else len(found), unit))
        return found

    @cached_property
    def restraints(self) -> tuple[Array, Array]:
        """What keeps every mean finite where a link lets the likelihood level off.

        A term's scale s has the further factor ``exp(-taper * s**2)``. A prior without a variance
        gets a slab instead, which is a precision for each penalised column.
        """
        variances = self.design.norms**2 / self.design.totals.weight
        terms = self.hierarchy.terms if self.hierarchy else self.model.terms[:1]
        owners = self.hierarchy.of_column if self.hierarchy else np.zeros(len(variances), int)
        is_level = np.array([term.is_factor and bool(self.hierarchy) for term in terms])[owners]
        loads = variances / np.where(is_level, *self.family.reach[::-1]) ** 2
        is_tapered = is_level | self.prior.has_variance
        halves = is_tapered * loads * np.where(is_level, 1.0, self.prior.unit_variance) / 2
        return np.bincount(
            owners, halves, len(terms)
        ) * self.scales.learns_ratio, ~is_tapered * loads

    def response(self, rows: Rows, target: int = 0) -> tuple[Array, Array]:
        """y and the offset, as the family sees them. Without a link, both go into a centred y."""
        if self.family.is_discrete:
            return rows.y[:, target], rows.offsets
        y = self.design.totals.y_centre.at(target).deviations(rows.net[:, target])
        return y, np.zeros(len(rows))

    def unseen_loads(self, unseen: Array) -> Array:
        """From ``Rows.unseen`` to rows x scales: the multiples of their squares that rows gain."""
        loads = np.zeros((len(unseen), 1 if self.hierarchy is None else len(self.hierarchy.terms)))
        factors = [term.name for term in self.model.terms if term.is_factor]
        for term, at, unit in self.scaled_terms:
            if term.is_factor:
                loads[:, at] += (unit * unseen[:, factors.index(term.name)]) ** 2
        return loads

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
        return np.log(self.design.k * lam_at(sigma, scale, self.prior.exponent))

    def to_point(
        self, states: State | FamilyState, rng: np.random.Generator, target: int
    ) -> dict[str, Array]:
        """PyMC's values for a batch of states, completed by draws of the flat coordinates."""
        unit = self.theta_units[target]
        scale = np.reshape(states.scale / unit, (-1, 1))
        own, levels = self.own_columns
        multipliers = self.by_column(states.multipliers, own)
        local = (
            states.local[:, own]
            if self.hierarchy is None
            else states.local[:, own] / multipliers**2
        )
        point = self.prior.point_values(states.theta[:, own] / unit, local, scale * multipliers)
        if self.hierarchy is not None:
            point["multiplier_log__"] = np.log(states.multipliers)
            point["unit_effect"] = states.theta[:, levels] / (
                unit * scale * np.sqrt(states.local[:, levels])
            )
        design = self.of_target(target).design
        if isinstance(states, FamilyState):
            flat = states.flat
            if self.family.shape is None and (prior := self.family.shape_prior):
                point[LOG_SHAPE] = np.log(states.shape - prior.floor)
        else:
            flat = design.flat_mean(states.theta, target)
            flat += np.reshape(states.sigma, (-1, 1)) * rng.standard_normal(flat.shape)
        flat = flat @ design.to_plain.T if isinstance(design, TemperedDesign) else flat
        point["flat"] = flat / self.flat_units[target]
        point["log_relative_sigma"] = np.log(states.sigma / self.y_units[target])
        point[SHARE_LOG_ODDS] = self.scales.even_log_ratio - 2 * np.log(states.sigma / states.scale)
        return point

    def to_draws(self, values: Mapping[str, Array], target: int) -> Draws:
        """The inverse of ``to_point``, on chains x draws of PyMC's values."""
        shape, scales = next(iter(values.values())).shape[:2], self.of_target(target).scales
        log_ratio = np.full(shape, scales.log_ratio)
        if self.scales.learns_ratio:
            log_ratio = self.scales.even_log_ratio - values[SHARE_LOG_ODDS]
        if sigma_is_free(self.scales):
            sigma = self.y_units[target] * np.exp(values["log_relative_sigma"])
        else:
            sigma = np.sqrt(tied_variance(scales, log_ratio))
        scale, unit = sigma * np.exp(-log_ratio / 2), self.theta_units[target]
        if not self.scales.learns_scale:
            scale = np.full(shape, scales.scale)
        multipliers = np.exp(values.get("multiplier_log__", np.zeros((*shape, 0))))
        own, levels = self.own_columns
        flat = values.get("flat", np.zeros((*shape, 0))) * self.flat_units[target]
        beta, level = np.empty((*shape, self.design.width)), np.empty(shape)
        for chain, piece in itertools.product(range(shape[0]), blocks(shape[1], self.design.width)):
            at = chain, piece  # in parts, since levels can be many
            theta = np.empty((*level[at].shape, len(self.design.norms)))
            sds = self.by_column(multipliers[at]) * scale[at][:, None]
            if len(levels) < theta.shape[-1]:
                part = {name: array[at] for name, array in values.items()}
                theta[:, own] = self.prior.theta_from(part, sds[:, own] / unit) * unit
            if len(levels):
                theta[:, levels] = values["unit_effect"][at] * sds[:, levels]
            beta[at], level[at] = self.design.unscale(theta, flat[at])
        form = np.full((*shape, int(self.reads_rows)), self.family.shape or 0.0)
        if self.family.shape is None and (prior := self.family.shape_prior):
            form[..., 0] = prior.floor + np.exp(values[LOG_SHAPE])
        return Draws(beta, level, sigma, scale, multipliers, form)

    def free_variables(
        self, draws: Draws, rng: np.random.Generator, target: int
    ) -> dict[str, Array]:
        """PyMC's free variables that go with these pooled draws, on their own scales."""
        design, plain = self.design, replace(self, tempered=())
        basis = np.vstack([design.flat_slopes, design.flat_level])
        flat = (
            np.column_stack([draws.beta[:, design.scaling.unpenalised], draws.level])
            @ np.linalg.pinv(basis).T
        )
        states = FamilyState(*self.states(draws, rng), flat, draws.shape.sum(axis=1))
        point = plain.to_point(states, rng, target)
        return {
            name.removesuffix("_log__"): np.exp(values) if name.endswith("_log__") else values
            for name, values in point.items()
        }

    @cached_property
    def free_coords(self) -> dict[str, Any]:
        """The labels of the free variables' axes."""
        penalised, (own, levels) = (
            self.schema.feature_labels[self.design.scaling.penalised],
            self.own_columns,
        )
        flat = np.arange(len(self.design.coupling))
        return {
            **self.coords,
            "penalised": penalised[own],
            "level": penalised[levels],
            "flat_direction": flat,
        }

    @cached_property
    def free_dims(self) -> dict[str, tuple[str, ...]]:
        """Of each free variable that ``variables`` lacks."""
        vectors = dict.fromkeys(self.prior.free_names, "penalised")
        vectors |= {"multiplier": "term", "unit_effect": "level", "flat": "flat_direction"}
        scalars = {
            "log_relative_sigma": sigma_is_free(self.scales),
            LOG_SHAPE: self.family.shape is None,
        }
        found: dict[str, tuple[str, ...]] = {
            name: (dim,) for name, dim in vectors.items() if len(self.free_coords.get(dim, ()))
        }
        return found | {name: () for name, is_free in scalars.items() if is_free}

    def variables(self, draws: Draws, target: int) -> dict[str, Array]:
        """The variables that users see, by name."""
        if self.tempered:
            return self.of_target(target).variables(draws, target)
        totals = self.design.totals
        centre = totals.y_centre.mean[target] - draws.beta @ totals.x_centre.mean
        log_ratio = draws.log_ratio
        if not self.scales.learns_ratio:
            log_ratio = np.full(log_ratio.shape, self.scales.log_ratio)
        (beta, gain), scale = self.centring.report(draws.beta), draws.term_scales[..., 0]
        is_plain = self.prior.exponent == 2 and self.hierarchy is None
        variables = {
            "beta": beta,
            "intercept": centre + draws.level + gain,
            "sigma": draws.sigma,
            "log_lam": log_ratio + math.log(self.design.k)
            if is_plain
            else self.log_lam(draws.sigma, scale),
            self.prior.scale_name: scale,
            "signal_share": special.expit(self.scales.even_log_ratio - log_ratio),
        }
        if self.hierarchy is not None:
            variables["term_sd"] = draws.term_scales * self.sd_factors
        if self.family.is_discrete:
            del variables["sigma"]
        if self.family.shape_prior:
            variables[self.family.shape_prior.name] = draws.noise.shape
        return variables

    @cached_property
    def sd_factors(self) -> Array:
        """From each of the ``scaled_terms``' scale to the prior sd of its effects."""
        root = math.sqrt(self.prior.unit_variance)
        return np.array(
            [
                unit * (1.0 if term.is_factor and self.hierarchy else root)
                for term, _, unit in self.scaled_terms
            ]
        )

    @property
    def coords(self) -> dict[str, Any]:
        """The labels of the last axis of ``beta`` and ``term_sd``."""
        terms = (
            {} if self.hierarchy is None else {"term": [term.name for term in self.hierarchy.terms]}
        )
        return {"feature": self.schema.feature_labels, **terms}
