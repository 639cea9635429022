"""The numbers of the regression inside a PyMC model, at any point."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace

from bayesreg.inference.pymc.step import Point
from bayesreg.runtime import Array
from bayesreg.sampling.hyperprior import Moves
from bayesreg.steps.graph import INTERPRETED, PointFunction
from bayesreg.steps.hyperparameters import Hyperparameters
from bayesreg.steps.structure import Roles, Structure, is_flat

_LONG_STEP = 2.0**60  # along a coefficient, so that the rest of the mean vanishes in rounding
_SCALARS = "bayesreg scalars"


class Parts(NamedTuple):
    """What the regression is, given the variables other than the coefficients and the effects."""

    response: Array  # y, less the rest of the mean
    noise: Array
    prior_scale: Array  # of each coefficient, at local scales equal to ``local_unit``
    local_unit: Array  # the scale of the local scales' half-Cauchy prior
    effect_factors: Array  # on their columns; a non-centred effect's is proportional to its sd
    effect_mean: Array
    effect_sd: Array


class MeanColumns:
    """Reads the matrices that multiply variables in the mean, at a ``reference`` point."""

    def __init__(self, structure: Structure, reference: Point) -> None:
        self.reference, self._structure = reference, structure
        self.observed = structure.value(structure.likelihood).eval(**INTERPRETED)
        mean = _flat(structure.mean, self.observed.shape)
        self._mean = PointFunction([mean], structure.model.value_vars, INTERPRETED)
        self._known: dict[Any, Array] = {}

    def __getitem__(self, variable: Any) -> Array:
        if variable not in self._known:
            name = self._structure.value(variable).name
            probe = np.zeros(self.reference[name].shape)
            point = {**self.reference, name: probe}
            columns = np.empty((probe.size, self.observed.size))
            with np.errstate(all="ignore"):
                at_zero = self._mean(point)[0].copy()
                for j in range(probe.size):
                    probe.flat[j] = _LONG_STEP
                    columns[j] = (self._mean(point)[0] - at_zero) / _LONG_STEP
                    probe.flat[j] = 0.0
            self._known[variable] = columns.T
        return self._known[variable]


class Regression:
    """Translates between PyMC's points and the kernels' arrays.

    ``matrix`` has the effects' columns, then those of the coefficients. The kernels' sigma and
    scale are the first row's noise sd and the first coefficient's prior scale.
    """

    def __init__(
        self, structure: Structure, roles: Roles, columns: MeanColumns, options: dict
    ) -> None:
        self.prior = structure.prior(roles)
        self._shapes = {name: value.shape for name, value in columns.reference.items()}
        self.matrix = np.hstack([columns[term] for term in (*roles.effects, structure.beta)])
        self.observed = columns.observed.ravel()
        self.beta_name = structure.value(structure.beta).name
        self.local_name = None if roles.local is None else structure.value(roles.local).name
        self.effect_names = [structure.value(effect).name for effect in roles.effects]
        self.scalar_names = [structure.value(scalar).name for scalar in roles.scalars]

        parts = _symbolic_parts(structure, roles, columns)
        self._parts = PointFunction(parts, structure.model.value_vars, options)
        in_scale = structure.free_in([parts.prior_scale])
        in_rows = structure.free_in([parts.noise, parts.effect_mean, parts.effect_sd])
        of_scale = [i for i, scalar in enumerate(roles.scalars) if scalar in in_scale]
        others = [i for i in range(len(roles.scalars)) if i not in of_scale]
        self.moves_given_effects = Moves.of(self.prior, others, [], of_scale)
        alone = [i for i in of_scale if roles.scalars[i] not in in_rows]
        self.moves_without_effects = Moves.of(self.prior, [], alone, [])
        in_effects = structure.free_in([parts.effect_mean, parts.effect_sd])
        in_noise = structure.free_in([parts.noise])
        self.of_effects_alone = [
            i for i in others if roles.scalars[i] in in_effects and roles.scalars[i] not in in_noise
        ]
        self._levels = _compile_levels(structure, roles, parts, options)

    def parts(self, point: Point) -> Parts:
        return Parts(*self._parts(point))

    def hyperparameters(self, point: Point, moves: Moves) -> Hyperparameters:
        """The scalars, with their prior given the rest of ``point``."""
        arguments = dict(point)

        def evaluate(values: Array) -> list[float]:
            arguments[_SCALARS] = values
            return self._levels(arguments)[0].tolist()

        return Hyperparameters(self.read(self.scalar_names, point), evaluate, moves)

    def read(self, names: Sequence[str], point: Point) -> Array:
        """These variables' values, end to end."""
        return np.concatenate([np.empty(0), *(point[name].ravel() for name in names)])

    def write(self, names: Sequence[str], values: Array) -> dict[str, Array]:
        """The inverse of ``read``."""
        written, start = {}, 0
        for name in names:
            written[name] = np.empty(self._shapes[name])
            written[name].flat = values[start : start + written[name].size]
            start += written[name].size
        return written


def _symbolic_parts(structure: Structure, roles: Roles, columns: MeanColumns) -> Parts:
    def shape(variable: Any) -> tuple[int, ...]:
        return columns.reference[structure.value(variable).name].shape

    def joined(pieces: Sequence[Any]) -> Any:
        return pt.concatenate(pieces) if pieces else pt.zeros(0)

    mean = _flat(structure.mean, columns.observed.shape)
    prior_scale, local_unit = structure.prior_scale, pt.ones(())
    if roles.local is not None:
        local_unit = structure.parameters(roles.local)[-1].astype("float64")
        log_unit = pt.broadcast_to(pt.log(local_unit), shape(roles.local))
        prior_scale = _substitute(prior_scale, {structure.value(roles.local): log_unit})

    factors, locations, sds = [], [], []
    for effect in roles.effects:
        location, sd = (0.0, np.inf) if is_flat(effect) else structure.parameters(effect)
        locations.append(_flat(location, shape(effect)))
        sds.append(_flat(sd, shape(effect)))
        factor, matrix = 1.0, columns[effect]
        if structure.scalings(effect) and matrix.any():
            row, column = np.unravel_index(np.abs(matrix).argmax(), matrix.shape)
            slopes: Any = pt.grad(mean[row], structure.value(effect))
            factor = slopes.ravel()[column] / matrix[row, column]
        factors.append(_flat(factor, shape(effect)))

    zeros = {
        structure.value(variable): pt.constant(np.zeros(shape(variable)))
        for variable in (structure.beta, *roles.effects)
    }
    return Parts(
        response=columns.observed.ravel() - _substitute(mean, zeros),
        noise=_flat(structure.noise, columns.observed.shape),
        prior_scale=_flat(prior_scale, shape(structure.beta)),
        local_unit=_flat(local_unit, () if roles.local is None else shape(roles.local)),
        effect_factors=_substitute(joined(factors), zeros),
        effect_mean=joined(locations),
        effect_sd=joined(sds),
    )


def _compile_levels(structure: Structure, roles: Roles, parts: Any, options: dict) -> PointFunction:
    """The scalars' log prior, sigma and the scale.

    The prior is every term that involves them, but for those that the kernels account for.
    """
    involved = {owner for scalar in roles.scalars for owner in (scalar, *structure.users(scalar))}
    involved -= {structure.beta, structure.likelihood, roles.local}
    terms = [term.sum() for owner, term in structure.terms.items() if owner in involved]
    levels = pt.stack([sum(terms, pt.zeros(())), parts.noise[0], parts.prior_scale[0]])
    vector = pt.dvector(_SCALARS)
    entries = {structure.value(scalar): vector[i] for i, scalar in enumerate(roles.scalars)}
    inputs = [vector, *structure.model.value_vars]
    return PointFunction([_substitute(levels, entries)], inputs, options if terms else INTERPRETED)


def _flat(graph: Any, shape: tuple[int, ...]) -> Any:
    return pt.broadcast_to(pt.as_tensor(graph).astype("float64"), shape).ravel()


def _substitute(graph: Any, replacements: dict[Any, Any]) -> Any:
    typed = {old: old.type.filter_variable(new) for old, new in replacements.items()}
    return graph_replace(graph, typed, strict=False) if typed else graph
