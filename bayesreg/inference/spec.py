"""A model on its design: what its samplers need, and the variables that users see."""

import math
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
    pinned,
)
from bayesreg.runtime import Array, Indices, Selection
from bayesreg.sampling.state import FamilyState, State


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
        is_factor = np.array([term.is_factor for term in self.hierarchy.terms])
        is_level = is_factor[self.hierarchy.of_column]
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

    def draws(self, states: State | FamilyState, rng: np.random.Generator, target: int) -> Draws:
        """A batch of states in the units of the data, completed by the flat coordinates."""
        design, scales = self.of_target(target).design, self.of_target(target).scales
        if isinstance(states, FamilyState):
            flat, shape = states.flat, states.shape[:, None]
        else:
            flat, shape = design.flat_mean(states.theta, target), np.empty((len(states.sigma), 0))
            flat += states.sigma[:, None] * rng.standard_normal(flat.shape)
        flat = flat @ design.to_plain.T if isinstance(design, TemperedDesign) else flat
        multipliers = states.multipliers if self.hierarchy else shape[:, :0]
        beta, level = self.design.unscale(states.theta, flat)
        sigma, scale = pinned(scales, states.sigma, states.scale)
        return Draws(beta, level, sigma, scale, multipliers, shape)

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
        tapers = np.bincount(owners, halves, len(terms)) * self.scales.learns_ratio
        return tapers, ~is_tapered * loads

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
