"""Ridge regression with its exact posterior."""

from typing import TYPE_CHECKING, Any

from bayesreg.estimators.bayesian_model import BayesianModel
from bayesreg.estimators.ridge import Ridge
from bayesreg.inference.convergence import Run
from bayesreg.inference.spec import Spec
from bayesreg.numerics.design import Design
from bayesreg.numerics.posterior import Posterior
from bayesreg.numerics.ridge_posterior import IndependentDraws, RidgePosterior
from bayesreg.priors import NORMAL

if TYPE_CHECKING:
    from bayesreg.inference.loo import LooResult
    from bayesreg.inference.pointwise import Refit
    from bayesreg.inference.step import Kernel


class BayesianRidge(BayesianModel):
    """The posterior under ``beta ~ Normal(0, tau**2)``, by quadrature: ``fit`` draws nothing.

    Parameters
    ----------
    lam, sigma, tau : float, optional
        ``lam = sigma**2 / tau**2``. What is not given is learned, and integrated out.
    r2_prior : pair of floats, default (0.5, 0.5)
        The Beta prior of the signal's share of the variance. ``(1, 50)`` expects a weak signal.
    standardize : "auto" or bool, default "auto"
        Whether the prior is on columns of unit variance. By default it is, unless ``lam`` or
        ``tau`` is given. Results are in the units of the data either way.
    fit_intercept : bool, default True
        The intercept has a flat prior.
    penalty_factor : vector or dict, optional
        Multiplies each column's penalty: 0 gives it a flat prior, and infinity leaves it out.
    random_state : int or generator, optional
        The seed for `sample`.

    Attributes
    ----------
    coef_, intercept_, sigma_
        Posterior means, with a leading axis of targets for a 2-D y. Each target has its own lam
        and sigma.
    scale_ : ndarray
        What each column was divided by.
    """

    _takes_many_targets = True
    _prior = NORMAL
    _ratio_name = "lam"
    _mode = Ridge

    def __init__(
        self,
        *,
        lam: float | None = None,
        sigma: float | None = None,
        tau: float | None = None,
        r2_prior: tuple[float, float] = (0.5, 0.5),
        standardize: bool | str = "auto",
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        random_state: Any = None,
    ) -> None:
        self.lam, self.sigma, self.tau, self.r2_prior = lam, sigma, tau, r2_prior
        self.standardize, self.fit_intercept = standardize, fit_intercept
        self.penalty_factor, self.random_state = penalty_factor, random_state

    def _infer(self, spec: Spec, seed: int, run: Run | None) -> tuple[list[Posterior], Run | None]:
        targets = range(spec.design.n_targets)
        return [RidgePosterior(spec.design, spec.scales, target) for target in targets], run

    @property
    def _exact(self) -> list[RidgePosterior]:
        return [one for one in self._posteriors if isinstance(one, RidgePosterior)]

    def _kernels(self, spec: Spec) -> list["Kernel"]:
        return [IndependentDraws(one) for one in self._exact]

    def _refit(self, design: Design, target: int, row: int) -> Posterior:
        return RidgePosterior(design, self._spec.scales, target)

    def _leave_one_out(self, refit: "Refit") -> "LooResult":
        from bayesreg.inference.loo import exact_loo

        return exact_loo(self._exact, self._data, refit)
