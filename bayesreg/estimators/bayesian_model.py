"""The Bayesian workflow on a fitted model: its mode, its PyMC model, draws and leave-one-out."""

import warnings
from abc import abstractmethod
from copy import deepcopy
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bayesreg.estimators.existence import NoPosteriorError, is_improper
from bayesreg.estimators.point import PointModel
from bayesreg.estimators.posterior_model import PosteriorModel
from bayesreg.inference.convergence import Run, diagnostics, warn_if_unconverged
from bayesreg.inference.progress import nested
from bayesreg.inference.spec import Spec
from bayesreg.inputs.containers import PACKAGE, listed
from bayesreg.inputs.settings import non_negative, one_of, read_seed, whole
from bayesreg.numerics.design import Design
from bayesreg.numerics.leave_one_out import design_without
from bayesreg.numerics.memory import require_memory
from bayesreg.numerics.posterior import Posterior

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

    from bayesreg.inference.loo import LooResult
    from bayesreg.inference.pointwise import Refit
    from bayesreg.inference.step import Kernel

DRAWS, CHAINS = 1000, 4
_COPIES_OF_DRAWS = 6  # PyMC's traces, its tree, and ours in the user's units


class BayesianModel(PosteriorModel):
    """The interface of every Bayesian estimator."""

    _mode: ClassVar[type[PointModel]]

    @abstractmethod
    def _kernels(self, spec: Spec) -> list["Kernel"]:
        """A Markov chain on each target's posterior."""

    @abstractmethod
    def _refit(self, design: Design, target: int, row: int) -> Posterior:
        """The posterior on ``design``, which lacks ``row``, under this fit's prior."""

    @abstractmethod
    def _leave_one_out(self, refit: "Refit") -> "LooResult": ...

    def map(self, lam: float | None = None) -> PointModel:
        """The posterior mode of the coefficients at a fixed penalty.

        Parameters
        ----------
        lam : float, optional
            By default the posterior median of the penalty. A joint mode over the scales does not
            exist.

        Returns
        -------
        Ridge or Lasso
            Fitted, with ``lam_`` and the ``standardize`` that the penalty goes with.
        """
        self._require_fitted()
        if lam is not None and np.ndim(lam):
            raise ValueError(f"lam must be one number, not {lam!r}.")
        design, data = self._design, self._data
        lams = (
            self._median_lams()
            if lam is None
            else non_negative("lam", lam).repeat(design.n_targets)
        )
        mode = self._mode(
            lam=data.by_target(lams),
            standardize=design.scaling.standardized,
            fit_intercept=design.totals.centred,
            penalty_factor=deepcopy(self._fitted_params["penalty_factor"]),
        )
        mode._fit_at(
            data, self._summary or data.rows.summarise(design.totals.centred), design, lams
        )
        is_null = design.norms.any() and not mode.coef_[..., design.scaling.penalised].any()
        if lam is None and is_null and self._exponent == 1:
            warnings.warn(
                f"At lam = {lams[0]:.4g} every penalised coefficient of the mode is zero, though "
                "the posterior mean's are not. For a sparse point estimate, tune a Lasso().",
                skip_file_prefixes=PACKAGE,
            )
        return mode

    def to_pymc(self) -> "pm.Model":
        """A new ``pm.Model`` of the same posterior, with the variable names of `sample`."""
        from bayesreg.inference.model import build_model
        from bayesreg.inference.sampling import PYMC_LOCK

        spec = self._proper_spec()
        with PYMC_LOCK:
            return build_model(spec, self._data.rows)

    def sample(
        self,
        draws: int | None = None,
        chains: int | None = None,
        *,
        sampler: str = "gibbs",
        random_state: Any = None,
    ) -> "xr.DataTree":
        """Draw from the posterior through ``pm.sample``. The model itself does not change.

        Parameters
        ----------
        draws, chains : int, optional
            By default 4 chains of 1000, or the estimator's own numbers. With no arguments at all,
            a model that sampled in ``fit`` returns those draws.
        sampler : {"gibbs", "nuts"}, default "gibbs"
            Our step method, or PyMC's NUTS on `to_pymc` as an independent check.
        random_state : int or generator, optional
            By default the seed of the fit.

        Returns
        -------
        xarray.DataTree
            For ArviZ. ``posterior`` holds ``beta``, ``intercept``, ``sigma``, ``log_lam``,
            ``signal_share`` and ``tau`` or ``b``. Where rows have high leverage,
            ``log_likelihood`` and ``posterior_predictive`` are conditional on the other rows:
            ``attrs["pointwise"]`` says which.
        """
        from bayesreg.inference.tree import build_tree

        spec = self._proper_spec()
        is_default = one_of("sampler", sampler, "gibbs", "nuts") == "gibbs"
        is_default &= draws is None and chains is None and random_state is None
        seed = self._seed if random_state is None else read_seed(random_state)
        run = self._run if is_default else None
        if run is None:
            draws = self._fitted_params.get("draws", DRAWS) if draws is None else draws
            chains = self._fitted_params.get("chains", CHAINS) if chains is None else chains
            run = self._draw(spec, draws, chains, seed, sampler)
            warn_if_unconverged(diagnostics(spec, run), run)
        tree = build_tree(spec, self._data, run.draws, run.stats, self._without_row, [seed, 1])
        tree.attrs["sampler"] = run.sampler
        return tree

    def _proper_spec(self) -> Spec:
        _ = self._posteriors  # raises where there is none
        return self._spec

    def _draw(self, spec: Spec, draws: Any, chains: Any, seed: Any, sampler: str = "gibbs") -> Run:
        draws, chains = whole("draws", draws, 1), whole("chains", chains, 1)
        size = spec.design.width * spec.design.n_targets
        require_memory(
            _COPIES_OF_DRAWS * draws * chains * (size + 5.0),
            f"Sampling {chains} chains of {draws:,} draws of {size:,} coefficients",
            "Lower draws or chains.",
        )
        if not spec.design.matrix.any():
            raise ValueError(
                "No penalised column of X varies beyond the unpenalised ones, so this prior has "
                "nothing to act on. BayesianRidge.fit gives the posterior without draws."
            )
        from bayesreg.inference.sampling import run_kernels, run_nuts

        if sampler == "nuts":
            return run_nuts(spec, self._data.rows, draws, chains, seed)
        return run_kernels(spec, self._kernels, draws, chains, seed)

    def loo(self, *, assume_independent: bool = False) -> "LooResult":
        """Leave-one-out cross-validation from this one fit, with the scales relearned for each row.

        It is exact for ridge. Other priors use ArviZ's PSIS, with the coefficients integrated out
        where rows have high leverage. A row that these shortcuts cannot score is refitted. Column
        scales and the prior keep their values from all of X.

        Parameters
        ----------
        assume_independent : bool, default False
            Allow dated rows. Leave-one-out trains on their future, so it is no test of a forecast.

        Returns
        -------
        LooResult
            An ``az.ELPDDataLOO`` with ``r2``, ``r2_se``, ``predictions`` and ``pit`` too.
        """
        spec = self._proper_spec()
        if self._data.is_dated and not assume_independent:
            raise ValueError(
                "The rows are dated, and leave-one-out would predict each from its future, which "
                "flatters a forecast. Use bayesreg.walk_forward, or loo(assume_independent=True)."
            )
        if spec.design.dof < 1 or spec.design.totals.n_rows < 2:
            raise ValueError("There are too few rows to leave one out.")
        return self._leave_one_out(self._without_row)

    def _without_row(self, target: int, row: int) -> Posterior:
        design = design_without(self._design, self._data.rows, row)
        if is_improper(design, self._spec.scales, target):
            raise NoPosteriorError(
                f"Without row {listed(self._data.outline.index[[row]])}, y is constant or an "
                "exact function of X, so that row has no held-out density. Give sigma."
            )
        with nested():
            return self._refit(design, target, row)
