"""The mode of the PyMC model at known scales, from its log density and gradient alone."""

import numpy as np
import pytensor.tensor as pt
from scipy import optimize

from bayesreg.inference.pymc.model import PYMC_LOCK, build_model
from bayesreg.inference.spec import Spec
from bayesreg.linalg import Rows
from bayesreg.runtime import Array

_THOROUGH = {"ftol": 0, "gtol": 0, "maxiter": 20_000, "maxfun": 40_000, "maxcor": 20}


class Mode:
    """The log density as a function of theta and the flat coordinates, end to end."""

    def __init__(self, spec: Spec, rows: Rows) -> None:
        self.spec, self.size = spec, len(spec.design.scaling.penalised)
        with PYMC_LOCK:
            model = build_model(spec, rows)
            terms = [model.datalogp, model.varlogp_nojac]
            slopes = [
                pt.concatenate(pt.grad(term, model.value_vars, disconnected_inputs="ignore"))
                for term in terms
            ]
            self._evaluate = model.compile_fn(
                [sum(terms), *slopes], inputs=model.value_vars, mode="FAST_COMPILE"
            )
        self._names = [variable.name for variable in model.value_vars]

    def _at(self, values: Array) -> list[Array]:
        """The log density, and the gradients of the likelihood and of the prior."""
        parts = {"theta": values[: self.size], "flat": values[self.size :]}
        return self._evaluate({name: parts[name] for name in self._names})

    def log_density(self, beta: Array) -> float:
        """At these penalised slopes, with the best intercept and unpenalised ones."""
        design = self.spec.design
        theta = beta[design.scaling.penalised] * design.scaling.divisor
        flat = design.flat_mean(theta, 0) / self.spec.flat_units[0]
        theta = theta / self.spec.theta_units[0]

        def loss(flat: Array) -> tuple[Array, Array]:
            value, fit, prior = self._at(np.concatenate([theta, flat]))
            return -value, -(fit + prior)[self.size :]

        if len(flat) and not self.spec.family.is_normal:  # it has no closed form
            flat = optimize.minimize(loss, flat, jac=True, method="L-BFGS-B", options=_THOROUGH).x
        return -float(loss(flat)[0])

    def maximise(self) -> Array:
        """Slopes at the mode, by L-BFGS from zero.

        Theta is split into its positive and negative parts, on each of which a Laplace density is
        smooth, so that its zeros are bounds which the optimiser can reach exactly.
        """
        design, size = self.spec.design, self.size
        flats = len(design.coupling)
        # Columns of unit curvature, or the optimiser would crawl on badly scaled ones.
        prior_curvature = np.exp(self.spec.scales.log_ratio) * (self.spec.prior.exponent == 2)
        curvature = np.sqrt(design.norms**2 + prior_curvature)
        units = (
            self.spec.flat_units[0] / self.spec.theta_units[0] / np.where(curvature, curvature, 1)
        )

        def joined(parts: Array) -> Array:
            return np.concatenate(
                [(parts[:size] - parts[size : 2 * size]) * units, parts[2 * size :]]
            )

        def loss(parts: Array) -> tuple[Array, Array]:
            values = joined(parts)
            value, fit, prior = self._at(values)
            slope = -(fit + prior)
            if self.spec.prior.exponent == 2:
                pull = slope[:size] * units
                return -value, np.concatenate([pull, -pull, slope[size:]])
            overlap = 2 * np.minimum(parts[:size], parts[size : 2 * size]) @ (rate * units)
            up, down = (rate - fit[:size]) * units, (rate + fit[:size]) * units
            return overlap - value, np.concatenate([up, down, slope[size:]])

        rate = -self._at(np.ones(size + flats))[2][:size]
        result = optimize.minimize(
            loss,
            np.zeros(2 * size + flats),
            jac=True,
            method="L-BFGS-B",
            bounds=[(0, None)] * (2 * size) + [(None, None)] * flats,
            options=_THOROUGH,
        )
        values = joined(result.x)
        theta, flat = values[:size] * self.spec.theta_units, values[size:] * self.spec.flat_units
        return design.unscale(theta, flat)[0]
