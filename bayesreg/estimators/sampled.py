"""Bayesian models whose posterior is sampled in ``fit``."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesreg.estimators.bayesian_model import BayesianModel
from bayesreg.inference.convergence import Run, diagnostics, warn_if_unconverged
from bayesreg.inference.spec import Spec
from bayesreg.numerics.design import Design
from bayesreg.numerics.posterior import Posterior
from bayesreg.numerics.problem import Array, State
from bayesreg.numerics.ridge_posterior import RidgePosterior
from bayesreg.numerics.sampled_posterior import SampledPosterior
from bayesreg.numerics.scales import as_normal

if TYPE_CHECKING:
    from bayesreg.inference.loo import LooResult
    from bayesreg.inference.pointwise import Refit
    from bayesreg.inference.step import Kernel


class SampledModel(BayesianModel):
    """A model whose prior is a scale mixture of normals."""

    draws: Any
    chains: Any

    def _infer(self, spec: Spec, seed: int, run: Run | None) -> tuple[list[Posterior], Run | None]:
        if run is None:
            run = self._checked_run(spec, self.draws, self.chains, seed)
        return [_posterior(spec, run)], run

    def _checked_run(self, spec: Spec, draws: int, chains: int, seed: Any) -> Run:
        run = self._draw(spec, draws, chains, seed)
        table = diagnostics(spec, run)
        warn_if_unconverged(table, run)
        return run._replace(table=table)

    @property
    def diagnostics_(self) -> pd.DataFrame:
        """``r_hat`` and ``ess_bulk`` of every parameter in the fit, or NaN for a fixed one."""
        spec = self._proper_spec()
        assert self._run is not None
        return diagnostics(spec, self._run) if self._run.table is None else self._run.table

    def _kernels(self, spec: Spec) -> list["Kernel"]:
        from bayesreg.kernels import choose_kernel

        return [choose_kernel(spec.design.problem(), spec.scales, spec.prior, _pilot(spec))]

    def _median_lams(self) -> Array:
        spec = self._proper_spec()
        assert self._run is not None
        _, _, sigma, scale = self._run.draws[0]
        return np.exp([np.median(spec.log_lam(sigma, scale))])

    def _refit(self, design: Design, target: int, row: int) -> Posterior:
        draws, chains = (self._fitted_params[name] for name in ("draws", "chains"))
        spec = replace(self._spec, design=design)
        return _posterior(spec, self._checked_run(spec, draws, chains, [self._seed, 3, row]))

    def _leave_one_out(self, refit: "Refit") -> "LooResult":
        from bayesreg.inference.loo import psis_loo

        assert self._run is not None
        return psis_loo(self._spec, self._run.draws[0], self._data, refit, [self._seed, 2])


def _posterior(spec: Spec, run: Run) -> SampledPosterior:
    return SampledPosterior(spec.design, spec.scales, 0, run.draws[0], spec.prior.draw_local)


def _pilot(spec: Spec) -> State:
    """The centre of the ridge posterior whose prior has the same variance."""
    variance = spec.prior.unit_variance
    ridge = RidgePosterior(spec.design, as_normal(spec.scales, variance), 0)
    ratio = math.exp(ridge.rule.weights @ ridge.rule.nodes / 2) * math.sqrt(variance)
    return State(ridge.theta, np.ones(len(ridge.theta)), ridge.sigma, ridge.sigma / ratio)
