"""Checks that the regression which the kernels sample is the model's own posterior."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator
from pytensor.compile import SharedVariable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType
from scipy import sparse

from bayesreg.inference.pymc.step import Point
from bayesreg.runtime import Array
from bayesreg.steps.graph import INTERPRETED, PointFunction, UnsupportedModelError
from bayesreg.steps.regression import Parts, Regression
from bayesreg.steps.structure import Roles, Structure, is_flat, model_terms

# How far test points stray, in unconstrained values: the linear terms, then all else.
_DISTANCES = [(1e-3, 0.01), (0.1, 0.1), (1.0, 0.3), (1.0, 1.0), (30.0, 3.0), (1e4, 1.0), (1e7, 6.0)]
_FEWEST_POINTS = 3
_TOLERANCE = 1e-6  # data in single precision can round the model's own density nearly so much
_ROUNDING = 1e-11  # of a residual, relative to the terms that make it


class Audit:
    """Compares the model's log density with the kernels', entry by entry.

    A comparison of totals would let a large likelihood hide a wrong prior.
    """

    def __init__(self, structure: Structure) -> None:
        model = structure.model
        self._structure, self._start = structure, model.initial_point(random_seed=0)
        terms = list(structure.terms.values())
        self._log_densities = PointFunction(terms, model.value_vars, INTERPRETED)
        self._data = [
            (variable, _contents(variable))
            for variable in ancestors(terms)
            if isinstance(variable, SharedVariable) and not isinstance(variable.type, RandomType)
        ]

    def reference_point(self) -> Point:
        """Near the initial point, but without its zeros, which would hide a product."""
        rng = np.random.default_rng(0)
        return {name: _jitter(value, 1e-3, rng) for name, value in self._start.items()}

    def check_unchanged(self) -> None:
        """Raise if the model or its data are no longer those that were checked."""
        if model_terms(self._structure.model) != list(self._structure.terms):
            raise UnsupportedModelError(
                "The model has gained a variable or a potential since the step was made. Make the "
                "step after the model is complete."
            )
        for variable, contents in self._data:
            if not np.array_equal(_contents(variable), contents, equal_nan=True):
                raise UnsupportedModelError(
                    f"The data {variable.name!r} have changed since the step was made. Make a new "
                    "step after pm.set_data."
                )

    def check_widely(self, regression: Regression, roles: Roles) -> None:
        """Check moves between random points, near and far."""
        self._check_matrix(regression, roles)
        rng, checked = np.random.default_rng(1), 0
        linear = {regression.beta_name, *regression.effect_names}
        moved = {*linear, *regression.scalar_names, regression.local_name}
        for far, near in 2 * _DISTANCES:
            before, after = (
                {
                    name: _jitter(value, far if name in linear else near, rng)
                    for name, value in self._start.items()
                }
                for _ in range(2)
            )
            after = {name: (after if name in moved else before)[name] for name in before}
            checked += self.check_move(regression, roles, before, after)
        if checked < _FEWEST_POINTS:
            raise UnsupportedModelError(
                "The step cannot be checked: around the initial point, the mean is not finite or a "
                "scale is not positive. Look for NaN in the data, and run model.debug()."
            )

    def check_move(self, regression: Regression, roles: Roles, before: Point, after: Point) -> bool:
        """Check that what is read ``before`` holds ``after``. False if either is out of bounds."""
        with np.errstate(all="ignore"):
            old, new = regression.parts(before), regression.parts(after)
            if not (_is_valid(old) and _is_valid(new)):
                return False
            actual = dict(zip(self._structure.terms, self._log_densities(after), strict=True))
            # The kernels take the scalars to change the two levels, and the priors that they read.
            assumed = new._replace(
                response=old.response,
                effect_factors=old.effect_factors,
                noise=old.noise * (new.noise[0] / old.noise[0]),
                prior_scale=old.prior_scale * (new.prior_scale[0] / old.prior_scale[0]),
            )
            for variable, expected, slack in self._expected(regression, roles, assumed, after):
                found = np.ravel(actual[variable])
                allowed = _TOLERANCE * (1.0 + np.abs(expected)) + slack
                if found.shape != expected.shape or np.any(
                    np.isfinite(expected) & ~(np.abs(found - expected) <= allowed)
                ):
                    raise UnsupportedModelError(self._mismatch(variable))
        return True

    def _expected(
        self, regression: Regression, roles: Roles, parts: Parts, point: Point
    ) -> list[tuple[Any, Array, Any]]:
        """Each variable with its log density as the kernels see it, and the rounding in that."""
        beta, scale = point[regression.beta_name].ravel(), parts.prior_scale
        effects = regression.read(regression.effect_names, point)
        weights = np.concatenate([effects * parts.effect_factors, beta])
        residual = parts.response - regression.matrix @ weights
        size = np.abs(parts.response) + np.abs(regression.matrix) @ np.abs(weights)
        size += np.abs(regression.observed)
        error = _ROUNDING * size / parts.noise
        slack = error * (error + np.abs(residual) / parts.noise)
        expected = [(self._structure.likelihood, _log_normal(residual, parts.noise), slack)]

        if regression.local_name is not None:
            local = np.exp(point[regression.local_name].ravel()) / parts.local_unit
            expected.append((roles.local, np.log(2 / math.pi / (local + 1 / local)), 0.0))
            of_beta = _log_normal(beta, scale * local)
        else:
            density = np.vectorize(regression.prior.mixing.log_density, otypes=[float])
            of_beta = density(beta / scale) - np.log(scale)
        expected.append((self._structure.beta, of_beta, 0.0))

        of_effects = _log_normal(effects - parts.effect_mean, parts.effect_sd)
        by_name = regression.write(regression.effect_names, of_effects)
        for effect, values in zip(roles.effects, by_name.values(), strict=True):
            expected.append(
                (effect, np.zeros(values.size) if is_flat(effect) else values.ravel(), 0.0)
            )
        return expected

    def _check_matrix(self, regression: Regression, roles: Roles) -> None:
        if not (regression.matrix.size and np.isfinite(regression.matrix).all()):
            raise UnsupportedModelError(
                f"The matrix that multiplies {self._structure.beta.name!r} is empty or not finite. "
                "Look for NaN or infinity in the data of the mean."
            )
        local_name, shape = regression.local_name, self._start[regression.beta_name].shape
        if local_name is not None and self._start[local_name].shape != shape:
            raise UnsupportedModelError(
                f"{roles.local.name!r} must hold one local scale for each coefficient. Leave it "
                "out of the list, and NUTS will sample it."
            )
        with np.errstate(all="ignore"):
            is_flat_column = np.isinf(regression.parts(self._start).effect_sd)
        flat = regression.matrix[:, np.flatnonzero(is_flat_column)]
        norms = np.linalg.norm(flat, axis=0)
        if flat.size and not (norms.all() and np.linalg.matrix_rank(flat / norms) == norms.size):
            raise UnsupportedModelError(
                "The terms with pm.Flat priors have collinear columns, so the posterior is "
                "improper. Drop a column, or give them pm.Normal priors."
            )

    def _mismatch(self, variable: Any) -> str:
        if variable is self._structure.likelihood:
            form = (
                f"a normal whose mean is linear in {self._structure.beta.name!r} and the listed "
                "terms, and whose sd each listed scalar multiplies alike in all rows"
            )
        else:
            form = "a prior whose scale the listed variables multiply, each scalar alike throughout"
        return (
            f"The model's log density of {variable.name!r} is not what the step assumes: {form}. "
            "List only the coefficients, and if that fails too, use NUTS."
        )


def _is_valid(parts: Parts) -> bool:
    scales = np.concatenate([parts.noise, parts.prior_scale, parts.local_unit])
    finite = np.concatenate([scales, parts.response, parts.effect_factors, parts.effect_mean])
    return bool(np.isfinite(finite).all() and (scales > 0).all() and (parts.effect_sd > 0).all())


def _jitter(value: Array, distance: float, rng: Generator) -> Array:
    if value.dtype.kind != "f":
        return value  # another value might index out of bounds; sampling checks those that occur
    return np.asarray(value + distance * rng.standard_normal(value.shape), dtype=value.dtype)


def _log_normal(deviation: Array, sd: Array) -> Array:
    return -0.5 * (deviation / sd) ** 2 - np.log(sd * math.sqrt(2 * math.pi))


def _contents(variable: SharedVariable) -> Array:
    value = variable.get_value()
    return value.toarray() if sparse.issparse(value) else np.asarray(value)
