"""The step method for a shrunk block of coefficients in any PyMC model."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pymc as pm

from bayesreg.inference.pymc.step import KernelStep, Point
from bayesreg.linalg import Problem
from bayesreg.model import Scales
from bayesreg.sampling.hyperprior import Moves
from bayesreg.sampling.kernel import CollapsedKernel, CoordinateKernel, Kernel, joint_kernel_for
from bayesreg.sampling.share import ShareHyperprior
from bayesreg.sampling.slicing import slice_step
from bayesreg.sampling.state import State
from bayesreg.steps.audit import Audit
from bayesreg.steps.effects import Compressor, EffectsEvidence, IntegratedEffects, given_effects
from bayesreg.steps.graph import INTERPRETED, UnsupportedModelError
from bayesreg.steps.regression import MeanColumns, Regression
from bayesreg.steps.structure import Roles, Structure, free_variables

_MOST_UNLISTED_EFFECTS = 200  # their columns are dense, and cost the cube of their number
_MOST_EFFECTS_FOR_EVIDENCE = 100  # each of its evaluations costs the cube of their number
_SLICE_WIDTH = 12.0  # the logarithm of a small sd has a long tail
_AUDIT_EVERY = 100  # draws


class ShrinkageStep(KernelStep):
    """Sample the coefficients of a regression in your own model, and leave the rest to NUTS.

    The model must have ``y ~ Normal(X @ beta + anything else, noise)``, and one of these priors,
    whose ``scale`` is a scalar or has an entry for each coefficient:

    - ``beta = pm.Normal("beta", 0, scale)``
    - ``beta = pm.Laplace("beta", 0, scale)``
    - ``beta = pm.Normal("beta", 0, scale * local)``, where ``local`` is a ``pm.HalfCauchy`` of
      the same shape: the horseshoe. The step takes ``local`` too.

    ``X``, the rest of the mean, the noise and the scale are read from the model. All but ``X`` may
    depend on other variables.

    Parameters
    ----------
    vars : random variable or list of random variables
        The coefficients, then any others to take from NUTS, in any order:

        - Scalars outside the mean, with any prior. List the global scale and sigma: NUTS, which
          sees them given the coefficients, moves them slowly.
        - Linear terms of the mean with ``pm.Normal`` or ``pm.Flat`` priors, such as an intercept
          and group effects. Up to 200 such columns move jointly with the coefficients even if
          they are not listed, and NUTS then samples them as well.
    model : pymc.Model, optional
        By default, that of the enclosing ``with`` block.
    compile_kwargs : dict, optional
        Passed to ``pytensor.function``, as in ``pm.sample``.

    Raises
    ------
    UnsupportedModelError
        If the model's graph or its log density is not of this form. While sampling, also if the
        model or its data have changed since the step was made.

    Examples
    --------
    >>> with pm.Model():  # doctest: +SKIP
    ...     b, sigma = pm.HalfNormal("b"), pm.HalfNormal("sigma")
    ...     beta = pm.Laplace("beta", 0, b, shape=X.shape[1])
    ...     pm.Normal("y", pm.Normal("intercept") + X @ beta, sigma, observed=y)
    ...     idata = pm.sample(step=br.steps.ShrinkageStep([beta, b, sigma]))
    """

    name = "shrinkage"

    def __init__(
        self, vars: Any, *, model: pm.Model | None = None, compile_kwargs: dict | None = None
    ) -> None:
        model = pm.modelcontext(model)
        beta, *listed = free_variables(model, vars)
        structure = Structure(model, beta)
        self._audit = Audit(structure)
        columns = MeanColumns(structure, self._audit.reference_point())
        self._roles = _checked_roles(structure, listed, columns, self._audit)
        self._regression = Regression(structure, self._roles, columns, compile_kwargs or {})
        taken = [beta, *listed, *([] if self._roles.local is None else [self._roles.local])]
        super().__init__([structure.value(variable) for variable in dict.fromkeys(taken)])
        self.start_chain(0)
        self._move(model.initial_point(random_seed=0))  # compiles once for all forked chains

    def start_chain(self, length: int) -> None:
        """Check that the model is as it was, and drop the last chain's decomposition."""
        self._audit.check_unchanged()
        self._compress, self._updates = Compressor(self._regression.matrix), 0

    def update(self, point: Point) -> Point:
        """Return the next point. Now and then, check the move against the model's density."""
        moved = self._move(point)
        # Random points at set-up can miss what happens only where the posterior lies.
        if self._updates % _AUDIT_EVERY == 0:
            self._audit.check_move(self._regression, self._roles, point, moved)
        self._updates += 1
        return moved

    def _move(self, start: Point) -> Point:
        regression, prior, rng = self._regression, self._regression.prior, self.rng
        point, parts = dict(start), regression.parts(start)
        relative_scale = parts.prior_scale / parts.prior_scale[0]
        whole = self._compress(
            parts.response,
            parts.noise / parts.noise[0],
            np.concatenate([parts.effect_factors, relative_scale]),
        )
        theta = point[regression.beta_name].ravel() / relative_scale
        # Chains start at 0, where the horseshoe's local variances would vanish.
        local = np.where(theta == 0, 1.0, prior.draw_local(theta / parts.prior_scale[0], rng))
        state = State(theta, local, float(parts.noise[0]), float(parts.prior_scale[0]))

        if regression.of_effects_alone and parts.effect_sd.size <= _MOST_EFFECTS_FOR_EVIDENCE:
            variances = local * (state.scale / state.sigma) ** 2
            evidence = EffectsEvidence(whole, parts.effect_sd.size, variances, state.sigma)
            point |= self._move_effects_prior(point, evidence)
            parts = regression.parts(point)
        integrated = IntegratedEffects(whole, parts.effect_mean, parts.effect_sd, state.sigma)

        def advance(kind: type[Kernel], problem: Problem, moves: Moves, state: State) -> State:
            scalars = regression.hyperparameters(point, moves)
            # With nothing to move, the whole loop can be compiled.
            hyperprior = (
                scalars
                if moves.directions.size
                else ShareHyperprior(Scales.given(None, state.sigma, state.scale))
            )
            kernel = kind(problem, hyperprior, prior, state, dense_rows=integrated.dense_rows)
            state = kernel.advance(state, rng, 1).at(0)
            point.update(regression.write(regression.scalar_names, scalars.values))
            return state

        joint = joint_kernel_for(integrated.problem)
        for kind in joint, CoordinateKernel:
            state = advance(kind, integrated.problem, regression.moves_without_effects, state)
        effects = integrated.draw(state.theta, rng)
        point |= regression.write(regression.effect_names, effects)
        moves = regression.moves_given_effects
        kind = joint if joint is CollapsedKernel and moves.directions.size else CoordinateKernel
        state = advance(kind, given_effects(whole, effects), moves, state)
        point |= regression.write([regression.beta_name], state.theta * relative_scale)
        if regression.local_name is not None:
            local_scale = np.sqrt(state.local) * regression.parts(point).local_unit
            point |= regression.write([regression.local_name], np.log(local_scale))
        return point

    def _move_effects_prior(self, point: Point, evidence: EffectsEvidence) -> Point:
        """A group sd hardly moves given its effects. They and theta must be drawn afresh next."""
        regression = self._regression
        names, moves = regression.scalar_names, regression.moves_given_effects
        values = regression.read(names, point)

        def log_posterior(step: float, direction: int) -> float:
            moved = values.copy()
            moved[direction] += step
            there = {**point, **regression.write(names, moved)}
            parts = regression.parts(there)
            there |= regression.write(regression.effect_names, parts.effect_mean)
            log_prior = regression.hyperparameters(there, moves).evaluate(moved)[0]
            if not log_prior > -np.inf:
                return -np.inf
            return log_prior + evidence.log_over_peak(parts.effect_mean, parts.effect_sd)

        for direction in regression.of_effects_alone:
            values[direction] += slice_step(log_posterior, direction, _SLICE_WIDTH, self.rng)
        return regression.write(names, values)


def _checked_roles(
    structure: Structure, listed: Sequence[Any], columns: MeanColumns, audit: Audit
) -> Roles:
    """The roles of the listed variables, and of any others that can move along with them."""

    def checked(roles: Roles) -> Roles:
        audit.check_widely(Regression(structure, roles, columns, INTERPRETED), roles)
        return roles

    def size(variable: Any) -> int:
        return columns.reference[structure.value(variable).name].size

    roles = Roles()
    for variable in listed:
        roles = structure.with_variable(roles, variable)
    roles = checked(roles)

    in_prior = [other for other in structure.free_in([structure.prior_scale]) if other.ndim]
    in_mean = sorted(structure.free_in([structure.mean]), key=size)
    for variable in dict.fromkeys([*in_prior, *in_mean]):
        if variable in [structure.beta, *listed] or variable.dtype != "float64":
            continue
        with suppress(UnsupportedModelError):  # NUTS samples what the step cannot
            extended = structure.with_variable(roles, variable)
            unlisted = [effect for effect in extended.effects if effect not in listed]
            if sum(map(size, unlisted)) <= _MOST_UNLISTED_EFFECTS:
                roles = checked(extended)
    return roles
