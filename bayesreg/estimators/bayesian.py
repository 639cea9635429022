"""The interface of every Bayesian estimator."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayesreg.estimators.base import Estimator, fit_of, read_for
from bayesreg.estimators.point import PointEstimator, keywords_of
from bayesreg.estimators.report import contrast_frame, interval_frame, scales_frame, summary_frame
from bayesreg.estimators.short_list import ShortList
from bayesreg.inference import BayesianFit, converged_run, diagnostics, fit_posterior, search
from bayesreg.inputs import (
    FROM_FORMULA,
    Data,
    FittedPenalty,
    level_numbers,
    non_negative,
    one_of,
    positive,
    probability,
    read_contrasts,
    read_groups,
    read_seed,
    require_agreement,
    unpack,
    whole,
)
from bayesreg.linalg import Rows
from bayesreg.model import Model, Prior, Sampling
from bayesreg.runtime import Array, warn

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

    from bayesreg.inference.loo.result import LooResult


@dataclass(eq=False, repr=False, kw_only=True)
class BayesianEstimator(Estimator[BayesianFit]):
    """A linear model with a posterior. Scales that are not given are learned."""

    _ratio_name: ClassVar[str] = ""  # the keyword for (sigma / scale) ** exponent
    _mode: ClassVar[type[PointEstimator]]

    prior_groups: Any = None
    dependence: str = "auto"
    draws: int = 1000
    chains: int = 4
    random_state: Any = None

    # With scikit-learn's metadata routing, an evaluation's dates reach a pipeline's last step.
    __metadata_request__fit: ClassVar = {"times": True, "units": True}

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        times: Any = None,
        units: Any = None,
        offset: Any = None,
    ) -> Self:
        """Find the posterior. The model keeps a copy of the rows.

        Parameters
        ----------
        X : table
        y : vector, or for ridge a table with a column for each target
            With a formula, it comes from the table.
        sample_weight : vector, optional
            They are precisions: row i has the noise variance ``sigma**2 / w[i]``. A zero deletes
            the row. For classes and counts, they multiply the log likelihood.
        times : vector or the name of a column, optional
            Dates or numbers, by default the dates in the index. A named column is not used as a
            predictor.
        units : vector or the name of a column, optional
            A panel's units, by default the index's other level.
        offset : vector or the name of a column, optional
            A known part of the linear predictor, such as the log of a count's exposure.
        """
        data = self.read(X, y, sample_weight, times=times, units=units, offset=offset)
        if units is not None and not data.is_dated:
            raise ValueError("units are for a panel, but the rows are not dated. Pass times too.")
        model = self.to_model(data)
        if model.reads_rows() or model.goes_without_gram(data.rows):  # its posterior keeps them
            return self.adopt(fit_posterior(model, replace(data, rows=data.rows.copy())))
        fit = fit_posterior(model, data)
        return self.adopt(replace(fit, data=replace(fit.data, rows=fit.data.rows.copy())))

    def to_model(self, data: Data) -> Model[Sampling]:
        names = self._ratio_name, "sigma", self._prior.scale_name
        ratio, sigma, scale = self._given(names[0]), self._sigma(), self._given(names[2])
        if ratio and sigma and scale:
            power = self._prior.exponent
            formula = " / ".join(name + "^2" * (power == 2) for name in names[1:])
            require_agreement(names[0], ratio, (sigma / scale) ** power, formula)
        sampling = _read_sampling(self.random_state, self.draws, self.chains)
        given = getattr(self, self._ratio_name, None) or scale
        model = self._model(data, self._prior_at(scale, ratio), sampling, given)
        is_dependent = one_of("dependence", self.dependence, "auto", "none") == "auto"
        return replace(model, is_dependent=is_dependent)

    def _prior_at(self, scale: float | None, ratio: float | None) -> Prior:
        if np.shape(share := vars(self)["r2_prior"]) != (2,):
            raise ValueError(f"r2_prior must be a Beta's two numbers, not {share!r}.")
        a, b = (positive("Each number in r2_prior", value) for value in share)
        return self._prior(scale=scale, ratio=ratio, share=(a, b))

    def _attributes(self, fit: BayesianFit) -> dict[str, Any]:
        sigma = {"sigma_": fit.data.targets.squeezed(fit.sigma, 0)}
        return super()._attributes(fit) | ({} if fit.model.family.is_discrete else sigma)

    @property
    def _proper(self) -> BayesianFit:
        """The fit, if it has a posterior."""
        _ = fit_of(self).posteriors
        return self.fit_

    @property
    def coef_sd_(self) -> Array:
        """The posterior standard deviations of the coefficients, shaped like ``coef_``."""
        return fit_of(self).coef_sd.reshape(self.coef_.shape).copy()

    @property
    def effective_n_(self) -> Any:
        """The number of independent rows that the data are worth, for each target."""
        fit = fit_of(self)
        counts = [one.effective_n if one else fit.design.totals.n_rows for one in fit.temperings]
        return fit.data.targets.squeezed(np.array(counts, dtype=float), 0)

    @property
    def diagnostics_(self) -> pd.DataFrame:
        """``r_hat`` and ``ess_bulk`` of every parameter in the fit, or NaN for a fixed one."""
        if (fit := self._proper).run is None or fit.spec.is_exact:
            raise AttributeError("This posterior is exact, so there are no chains to diagnose.")
        return diagnostics(fit.spec, fit.run) if fit.run.table is None else fit.run.table

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """The posterior of each coefficient.

        Returns
        -------
        DataFrame
            By feature (and target): ``mean``, ``sd``, the equal-tailed interval, as ``lower_95``
            and ``upper_95`` by default, and ``p_positive``. It prints the intercept, sigma and the
            penalty below, from ``attrs["notes"]``.
        """
        return summary_frame(self._proper, probability(prob))

    def scales(self, prob: float = 0.95) -> pd.DataFrame:
        """The prior standard deviation of each term's effects, such as a factor's levels.

        Returns
        -------
        DataFrame
            By term (and target): the posterior ``median`` and the equal-tailed interval. A factor's
            is in the units of y, and a slope by level's in those of the slope. For numeric columns
            it applies to standardised columns, unless the model does not standardise. For the
            horseshoe it is ``tau``.
        """
        return scales_frame(self._proper, probability(prob))

    def contrast(self, weights: Any, prob: float = 0.95) -> pd.DataFrame:
        """The posterior of linear combinations of the coefficients.

        Parameters
        ----------
        weights : dict, Series or DataFrame
            By feature, as in ``{"sex[F]": 1, "sex[M]": -1}``. A DataFrame has a row for each
            combination.
        prob : float, default 0.95

        Returns
        -------
        DataFrame
            With the columns of `summary`.
        """
        return contrast_frame(
            self._proper, *read_contrasts(weights, self.features_), probability(prob)
        )

    def _overview(self) -> pd.DataFrame:
        return self.summary() if self.fit_.has_posterior else super()._overview()

    def predict(
        self, X: Any, return_std: bool = False, *, sample_weight: Any = None, offset: Any = None
    ) -> Any:
        """The posterior predictive mean, and optionally its standard deviation.

        For ``"bernoulli"`` it gives the likelier class in place of the mean.

        Parameters
        ----------
        X : table
        return_std : bool, default False
            The standard deviation is of a new y: it includes the noise, and the uncertainty in the
            coefficients, the intercept and the scales.
        sample_weight : vector, optional
            The new rows' precisions. By default each has the mean training weight.
        offset : vector, number or the name of a column, optional
            It is needed if ``fit`` had one, unless that named a column.

        Returns
        -------
        ndarray, or a pair of them
        """
        mean, weights = super().predict(X, offset=offset), self._precisions(sample_weight)
        if not return_std:
            return mean
        return mean, self._by_row(_dated(BayesianFit.sds), X, None, weights, offset)[0]

    def predict_interval(
        self,
        X: Any,
        prob: float = 0.95,
        *,
        kind: str = "observation",
        sample_weight: Any = None,
        offset: Any = None,
    ) -> Any:
        """Equal-tailed intervals for new rows.

        Parameters
        ----------
        X, sample_weight, offset
            As for `predict`.
        prob : float, default 0.95
            An interval for a count ends at whole numbers, so it holds at least this probability.
        kind : {"observation", "mean"}, default "observation"
            The interval is for a new y, or for its mean, such as the probability of a class.

        Returns
        -------
        ndarray or DataFrame
            Rows x 2, labelled if X is. For a 2-D y, rows x targets x 2, or two columns a target.
        """
        intervals = partial(BayesianFit.intervals, prob=probability(prob), of_mean=_is_mean(kind))
        weights = self._precisions(sample_weight)
        bounds, labels = self._by_row(_dated(intervals), X, None, weights, offset)
        if labels is None:
            return bounds
        return interval_frame(bounds, labels, self.fit_.data.targets, prob)

    def _precisions(self, sample_weight: Any) -> Any:
        if sample_weight is not None and (family := fit_of(self).model.family).is_discrete:
            raise ValueError(
                f"With family={family.name!r}, weights do not change the distribution of a new y. "
                "Leave sample_weight out."
            )
        return sample_weight

    def log_predictive_density(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> Any:
        """The log posterior predictive density of each new row, in the units of y.

        For classes and counts it is a log probability.

        Returns
        -------
        ndarray, Series or DataFrame
            Shaped like y, and labelled if X or y is.
        """
        y = FROM_FORMULA if y is None else y
        densities, labels = self._by_row(
            _dated(BayesianFit.log_densities), X, y, sample_weight, offset
        )
        if labels is None:
            return densities
        targets = replace(
            self.fit_.data.targets, name=getattr(y, "name", self.fit_.data.targets.name)
        )
        return targets.labelled(densities.reshape(len(labels), len(targets)), labels)

    def map(self, lam: float | None = None) -> PointEstimator:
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
        fit = fit_of(self)
        if lam is not None and np.ndim(lam):
            raise ValueError(f"lam must be one number, not {lam!r}.")
        if isinstance(lam, FittedPenalty) and lam.standardized != fit.model.standardized:
            raise ValueError(
                f"lam is {lam!r}, but this model's penalty is for {fit.model.columns_note}. Fit "
                "both with the same standardize."
            )
        mode = fit.mode(fit.lams if lam is None else non_negative("lam", lam).repeat(len(fit.coef)))
        is_null = mode.design.norms.any() and not mode.coef[:, mode.design.scaling.penalised].any()
        if lam is None and is_null and not fit.model.penalty.is_linear:
            warn(
                f"At lam = {fit.lams[0]:.4g} every penalised coefficient of the mode is zero, "
                "though the posterior mean's are not. For a sparse estimate, tune a Lasso()."
            )
        return self._mode(**keywords_of(mode)).adopt(mode)

    def to_pymc(self) -> "pm.Model":
        """A new ``pm.Model`` of the same posterior, with the variable names of `sample`.

        It holds the features as the ``pm.Data`` named ``"X"``, and likewise any ``"offset"``, and
        any precisions as ``"weight"``.
        """
        from bayesreg.inference.pymc.model import build_model

        return build_model(self._proper.spec, self.fit_.data.rows, self.fit_.preparation)

    def sample(
        self,
        draws: int | None = None,
        chains: int | None = None,
        *,
        sampler: str = "gibbs",
        pointwise: bool = True,
        random_state: Any = None,
    ) -> "xr.DataTree":
        """Draw from the posterior through ``pm.sample``. The model itself does not change.

        Parameters
        ----------
        draws, chains : int, optional
            By default the estimator's own numbers. With no arguments at all,
            a model that sampled in ``fit`` returns those draws.
        sampler : {"gibbs", "nuts"}, default "gibbs"
            Our step method, or PyMC's NUTS on `to_pymc` as an independent check.
        pointwise : bool, default True
            False leaves out the groups that have a value for each row.
        random_state : int or generator, optional
            By default the seed of the fit.

        Returns
        -------
        xarray.DataTree
            For ArviZ. ``posterior`` holds ``beta``, ``intercept``, ``r2``, ``log_lam``,
            ``signal_share``, ``tau`` or ``b``, the family's ``sigma``, ``nu`` or ``alpha``, with
            factors ``term_sd``, and last the free variables of `to_pymc`. ``prior`` and
            ``prior_predictive`` have draws from the prior. Where rows have high leverage,
            ``log_likelihood`` and ``posterior_predictive`` are conditional on the other rows:
            ``attrs["pointwise"]`` says which.
        """
        from bayesreg.inference.tree import build_tree, stride_for

        by_nuts = one_of("sampler", sampler, "gibbs", "nuts") == "nuts"
        pointwise, fit = one_of("pointwise", pointwise, True, False), self._proper
        sampling, stride = self._sampling(random_state, draws, chains), 1
        if pointwise and fit.spec.is_exact and not by_nuts:  # make only the draws that are kept
            stride = stride_for(fit, sampling.draws * sampling.chains)
            sampling = sampling._replace(draws=max(sampling.draws // stride, 1))
        is_new = by_nuts or any(one is not None for one in (random_state, draws, chains))
        if is_new or (run := fit.run) is None:
            run = converged_run(fit.spec, sampling, fit.data.rows if by_nuts else None)
        return build_tree(fit, run, sampling.seed, pointwise, stride)

    def _sampling(self, *asked: Any) -> Sampling:
        """The fit's seed, draws and chains, except where others are asked for."""
        pairs = zip(self.fit_.model.method, asked, strict=True)
        return _read_sampling(*(old if new is None else new for old, new in pairs))

    def predict_draws(
        self,
        X: Any,
        kind: str = "observation",
        *,
        sample_weight: Any = None,
        offset: Any = None,
        random_state: Any = None,
    ) -> "xr.DataArray":
        """Joint draws for new rows, which give the distribution of any total or difference.

        Parameters
        ----------
        X, sample_weight, offset
            As for `predict`.
        kind : {"observation", "mean"}, default "observation"
            Draws of a new y, or of its mean. For ``"bernoulli"`` those are 0 or 1, and the
            probability of the second class.
        random_state : int or generator, optional
            Seeds the noise. By default the seed of the fit does.

        Returns
        -------
        xarray.DataArray
            By ``chain``, ``draw``, ``obs`` and any ``target``. Each draw goes with the same one of
            ``sample(pointwise=False)``. ``obs`` has the labels of X's rows.
        """
        import xarray as xr

        fit, name, of_mean = self._proper, type(self).__name__, _is_mean(kind)
        new = read_for(fit, X, None, self._precisions(sample_weight), name, offset)
        levels = None
        if new.rows.unseen is not None:
            levels = level_numbers(fit.data.schema, unpack(X, "X"), name)
        run = fit.run or converged_run(fit.spec, fit.model.method)
        seed = self._sampling(random_state, None, None).seed
        values = fit.draws_for(fit.dated(new), run, seed, of_mean=of_mean, levels=levels)
        coords = {
            "chain": range(len(values)),
            "draw": range(values.shape[1]),
            "obs": new.index.to_flat_index().rename("obs"),
        }
        coords |= fit.data.targets.coords
        return xr.DataArray(fit.data.targets.squeezed(values, -1), coords, list(coords), "y")

    def select(self, max_size: int | None = None, *, groups: Any = None) -> ShortList:
        """Find a few columns that predict nearly as well as the whole model.

        The posterior's fit is projected onto one more column at a time (Piironen, Paasiniemi and
        Vehtari, 2020). A factor enters whole. The fit and the search are repeated in each of ten
        folds, which go forward in time on dated rows, so the scores are honest.

        Parameters
        ----------
        max_size : int, optional
            How many columns to rank. By default 20, or a third of the rows if that is fewer.
        groups : vector, or the name of a factor, optional
            The folds keep each group on one side.

        Returns
        -------
        ShortList
        """
        fit = self._proper
        fit.data.targets.require_one("select")
        fit.data.rows.require_in_memory()
        size = None if max_size is None else whole("max_size", max_size, 1)
        codes = None if groups is None else read_groups(fit.data, groups)
        return ShortList.of(fit, search(fit, size, codes), type(self).__name__)

    def loo(self, *, groups: Any = None, assume_independent: bool = False) -> "LooResult":
        """Leave-one-out cross-validation from this one fit, with the scales relearned for each row.

        It is exact for ridge with normal noise. Other models use PSIS, as ArviZ does, with the
        coefficients integrated out where rows have high leverage. A row that these shortcuts cannot
        score is refitted. A row so extreme that it changes the columns' standard deviations is
        scored with the standard deviations of the other rows.

        Parameters
        ----------
        groups : vector, or the name of a factor, optional
            Leave out a whole group at a time, which tests predictions for new groups.
        assume_independent : bool, default False
            Allow dated rows, and score the model that treats them as independent. Leave-one-out
            trains on their future, so it is no test of a forecast.

        Returns
        -------
        LooResult
            An ``az.ELPDDataLOO`` with ``r2``, ``r2_se``, ``predictions`` and ``pit`` too.
        """
        from bayesreg.inference.loo.scoring import leave_one_out

        if self._proper.data.is_dated and not assume_independent:
            raise ValueError(
                "The rows are dated, and leave-one-out would predict each from its future, which "
                "flatters a forecast. Use bayesreg.walk_forward, or loo(assume_independent=True). "
                "If the index holds no dates, drop it with reset_index(drop=True)."
            )
        return leave_one_out(
            self.fit_.as_independent,
            None if groups is None else read_groups(self.fit_.data, groups),
        )


def _dated(describe: Callable[[BayesianFit, Rows], Array]) -> Callable[[BayesianFit, Data], Array]:
    return lambda fit, new: describe(fit, fit.dated(new))


def _read_sampling(random_state: Any, draws: Any, chains: Any) -> Sampling:
    return Sampling(read_seed(random_state), whole("draws", draws, 1), whole("chains", chains, 1))


def _is_mean(kind: str) -> bool:
    return one_of("kind", kind, "observation", "mean") == "mean"
