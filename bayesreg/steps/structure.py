"""Finds the regression in a PyMC model's graph, and the part that each variable plays in it."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pymc as pm
from pymc.logprob.transforms import LogTransform

from bayesreg.model import HorseshoePrior, LaplacePrior, NormalPrior, Prior
from bayesreg.steps.graph import UnsupportedModelError, multipliers, sources


class Roles(NamedTuple):
    """The random variables that the step moves beside the coefficients."""

    local: Any = None  # the horseshoe's local scales
    effects: tuple[Any, ...] = ()  # other linear terms of the mean
    scalars: tuple[Any, ...] = ()  # hyperparameters

    @property
    def variables(self) -> list[Any]:
        return [*([] if self.local is None else [self.local]), *self.effects, *self.scalars]


class Structure:
    """``likelihood ~ Normal(mean, noise)``, where the mean is linear in ``beta``.

    Variables are the model's random variables. Graphs are in terms of their unconstrained values.
    """

    def __init__(self, model: pm.Model, beta: Any) -> None:
        self.model, self.beta = model, beta
        self.terms = dict(zip(model_terms(model), model.logp(sum=False), strict=True))
        self._term_sources = {owner: sources([term]) for owner, term in self.terms.items()}
        if not (_follows(beta, pm.Normal) or _follows(beta, pm.Laplace)):
            raise UnsupportedModelError(
                f"The first variable holds the shrunk coefficients, but {beta.name!r} is neither "
                "pm.Normal nor pm.Laplace. Put the coefficients first, or leave them to NUTS."
            )
        if self._is_transformed(beta):
            raise UnsupportedModelError(
                f"{beta.name!r} has a transform, and the step draws unconstrained coefficients. "
                "Remove the transform, or leave them to NUTS."
            )
        self.location, self.prior_scale = self.parameters(beta)
        self.likelihood = self._find_likelihood()
        self.mean, self.noise = self.parameters(self.likelihood)
        self._check_coefficients()

    def value(self, variable: Any) -> Any:
        return self.model.rvs_to_values[variable]

    def parameters(self, variable: Any) -> list[Any]:
        node = variable.owner
        return self.model.replace_rvs_by_values(list(node.op.dist_params(node)))

    def free_in(self, graphs: Iterable[Any]) -> list[Any]:
        """The free variables on which the graphs depend."""
        found = sources(graphs)
        return [variable for variable in self.model.free_RVs if self.value(variable) in found]

    def users(self, variable: Any) -> list[Any]:
        """The other variables and potentials whose log density involves this one."""
        value = self.value(variable)
        return [
            owner
            for owner, found in self._term_sources.items()
            if value in found and owner is not variable
        ]

    def prior(self, roles: Roles) -> Prior:
        if roles.local is not None:
            return HorseshoePrior()
        return NormalPrior() if _follows(self.beta, pm.Normal) else LaplacePrior()

    def with_variable(self, roles: Roles, variable: Any) -> Roles:
        """Add a variable in the part that it plays, or raise if it can play none."""
        if variable in self.free_in([self.mean]):
            roles = roles._replace(effects=(*roles.effects, variable))
        elif variable.ndim == 0:
            roles = roles._replace(scalars=(*roles.scalars, variable))
        elif roles.local is None and self._may_be_local(variable):
            roles = roles._replace(local=variable)
        else:
            raise UnsupportedModelError(
                f"The step cannot take {variable.name!r}: it is not a scalar, a linear term of the "
                f"mean, or pm.HalfCauchy local scales that only multiply the sd of a normal "
                f"{self.beta.name!r}. Leave it out of the list, and NUTS will sample it."
            )
        for effect in roles.effects:
            self._check_effect(effect, roles)
        return roles

    def scalings(self, effect: Any) -> list[Any]:
        """The multipliers of a linear term that depend on free variables."""
        found = multipliers(self.mean, self.value(effect)) or []
        return [graph for graph in found if self.free_in([graph])]

    def _find_likelihood(self) -> Any:
        users = self.users(self.beta)
        if len(users) != 1 or users[0] not in self.model.observed_RVs:
            raise UnsupportedModelError(
                f"{self.beta.name!r} must enter one observed variable and nothing else, but it "
                f"enters {_names(users) or 'none'}. Stack several Gaussian likelihoods into one "
                "and drop rows with a missing response; otherwise use NUTS."
            )
        if not _follows(users[0], pm.Normal):
            raise UnsupportedModelError(
                f"The step needs a Gaussian likelihood, but {users[0].name!r} is not a plain "
                "pm.Normal. Use NUTS for this model."
            )
        return users[0]

    def _check_coefficients(self) -> None:
        name = repr(self.beta.name)
        if self.beta in self.free_in([self.noise]):
            raise UnsupportedModelError(
                f"{name} enters the noise, and the step needs it in the mean alone. Use NUTS."
            )
        if self.free_in([self.location]) or self.location.eval(mode="FAST_COMPILE").any():
            raise UnsupportedModelError(
                f"The prior of {name} must be centred on 0. Sample the deviation from its centre, "
                "and add X @ centre to the mean."
            )
        found = multipliers(self.mean, self.value(self.beta))
        if found is None:
            raise UnsupportedModelError(
                f"The mean is not linear in {name}. Write it as X @ {self.beta.name} + other "
                "terms, or use NUTS."
            )
        if others := self.free_in(found):
            raise UnsupportedModelError(
                f"What multiplies {name} must be data, but it depends on {_names(others)}. If the "
                "prior is non-centred, move the scales into it: pm.Normal(name, 0, tau * local). "
                "Otherwise use NUTS."
            )

    def _may_be_local(self, variable: Any) -> bool:
        return (
            _follows(self.beta, pm.Normal)
            and _follows(variable, pm.HalfCauchy)
            and isinstance(self.model.rvs_to_transforms[variable], LogTransform)
            and self.users(variable) == [self.beta]
            and self._is_factor_of_prior_scale(variable)
        )

    def _is_factor_of_prior_scale(self, variable: Any) -> bool:
        scale = self.beta.owner.op.dist_params(self.beta.owner)[1]
        return multipliers(scale, variable) is not None

    def _check_effect(self, effect: Any, roles: Roles) -> None:
        scalings = self.scalings(effect)
        if not (_follows(effect, pm.Normal) or is_flat(effect)) or self._is_transformed(effect):
            reason = "its prior is not an untransformed pm.Normal or pm.Flat"
        elif self.users(effect) != [self.likelihood] or effect in self.free_in([self.noise]):
            reason = "it is used elsewhere too"
        elif multipliers(self.mean, self.value(effect)) is None:
            reason = "not linearly"
        elif not all(all(graph.type.broadcastable) for graph in scalings) or (
            set(self.free_in(scalings)) & set(roles.variables)
        ):
            reason = f"its columns depend on {_names(self.free_in(scalings))}"
        else:
            return
        raise UnsupportedModelError(
            f"The step cannot take {effect.name!r}: it enters the mean, but {reason}. Leave it out "
            "of the list, and NUTS will sample it."
        )

    def _is_transformed(self, variable: Any) -> bool:
        return self.model.rvs_to_transforms[variable] is not None


def free_variables(model: pm.Model, variables: Any) -> list[Any]:
    """The distinct random variables that a user listed."""
    listed = variables if isinstance(variables, list | tuple) else [variables]
    free = {id(variable): variable for variable in model.free_RVs}
    free |= {id(model.rvs_to_values[variable]): variable for variable in model.free_RVs}
    for variable in listed:
        if id(variable) not in free:
            raise UnsupportedModelError(
                f"{variable!r} is not a free random variable of the model. Pass what pm.Normal "
                "and its like return, not a name or a pm.Deterministic. In place of z * scale, "
                "write pm.Normal(name, 0, scale): the step needs no non-centring."
            )
        if free[id(variable)].dtype != "float64":
            raise UnsupportedModelError(
                f"The step takes float64 variables, but {variable.name!r} is {variable.dtype}. "
                "Leave it out of the list."
            )
    return list(dict.fromkeys(free[id(variable)] for variable in listed))


def model_terms(model: pm.Model) -> list[Any]:
    """Whatever adds to the log density, in the order of ``model.logp``."""
    return [*model.free_RVs, *model.observed_RVs, *model.potentials]


def is_flat(variable: Any) -> bool:
    return _follows(variable, pm.Flat)


def _follows(variable: Any, distribution: Any) -> bool:
    return isinstance(variable.owner.op, distribution)


def _names(variables: Sequence[Any]) -> str:
    return " and ".join(repr(variable.name) for variable in variables)
