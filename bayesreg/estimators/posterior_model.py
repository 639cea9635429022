"""Fitting a Bayesian model, and what it then says about coefficients and new rows."""

import math
import warnings
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayesreg.estimators.base import LinearModel
from bayesreg.estimators.existence import (
    NoPosteriorError,
    explain_improper,
    is_improper,
    require_enough_rows,
)
from bayesreg.estimators.report import bound_labels, summary_frame
from bayesreg.inference.convergence import Run
from bayesreg.inference.spec import Spec
from bayesreg.inputs.containers import PACKAGE, is_dask
from bayesreg.inputs.data import Data
from bayesreg.inputs.settings import one_of, positive, probability, read_seed, require_agreement
from bayesreg.numerics.design import Design
from bayesreg.numerics.memory import blocks
from bayesreg.numerics.posterior import Posterior
from bayesreg.numerics.problem import Array
from bayesreg.numerics.ridge import solve_ridge
from bayesreg.numerics.rows import Rows
from bayesreg.numerics.scales import Scales
from bayesreg.numerics.summary import Summary
from bayesreg.priors import Prior


class PosteriorModel(LinearModel):
    """A linear model with a posterior. Scales that are not given are learned."""

    _prior: ClassVar[Prior]
    _ratio_name: ClassVar[str] = ""  # the keyword for (sigma / scale) ** exponent

    sigma: Any
    r2_prior: Any
    random_state: Any

    sigma_: Any
    _spec: Spec
    _data: Data
    _summary: Summary | None
    _run: Run | None
    _seed: int
    _found: list[Posterior] | str  # or else why there is none

    @abstractmethod
    def _infer(self, spec: Spec, seed: int, run: Run | None) -> tuple[list[Posterior], Run | None]:
        """Each target's posterior, and the draws behind it if any. ``run`` holds saved draws."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the posterior. The model keeps a copy of the rows.

        Parameters
        ----------
        X : table
        y : vector, or for ridge a table with a column for each target
        sample_weight : vector, optional
            Precisions: row i has the noise variance ``sigma**2 / w[i]``. A zero deletes the row.
        """
        self._fit(self._read(X, y, sample_weight), copy=True)
        return self

    def _fit(
        self,
        data: Data,
        *,
        copy: bool = False,
        summary: Summary | None = None,
        seed: int | None = None,
        run: Run | None = None,
    ) -> None:
        options, given = self._options(data.schema), self._given_scales()
        seed = read_seed(self.random_state) if seed is None else seed
        summary = summary or data.rows.summarise(options.fit_intercept)
        design = options.design(summary)
        if summary.totals.reflected:
            summary = None  # as large as X, and quick to make again
        scales = Scales(*given, *self._share_prior(design))
        require_enough_rows(design, scales)
        spec = Spec(
            design,
            scales,
            self._prior,
            self._exponent,
            data.schema,
            data.targets,
        )
        targets = range(design.n_targets)
        improper = [target for target in targets if is_improper(design, scales, target)]
        found: list[Posterior] | str
        if improper:
            found = explain_improper(design, data, improper[0])
            if data.targets is not None:
                raise NoPosteriorError(found)
            message = f"{found} The model holds only the exact coefficients."
            warnings.warn(message, skip_file_prefixes=PACKAGE)
            coef = design.coefficients(solve_ridge(design, np.zeros(1), 0), 0)
            levels = sigma = np.zeros(1)
        else:
            found, run = self._infer(spec, seed, run)
            coef = np.array([one.coef for one in found])
            levels, sigma = np.array([(one.level, one.sigma) for one in found]).T
        self._adopt(
            data,
            design,
            coef,
            levels,
            sigma_=float(sigma[0]) if data.targets is None else sigma,
            _spec=spec,
            _data=replace(data, rows=data.rows.copy()) if copy else data,
            _summary=summary,
            _run=run,
            _seed=seed,
            _found=found,
        )

    def _standardizes(self) -> bool:
        if one_of("standardize", self.standardize, "auto", True, False) != "auto":
            return bool(self.standardize)
        return all(
            getattr(self, name, None) is None for name in (self._ratio_name, self._prior.scale_name)
        )

    def _given_scales(self) -> tuple[float, float, float]:
        """``log_ratio``, sigma and the prior's scale, with NaN for what is to be learned."""
        names = self._ratio_name, "sigma", self._prior.scale_name
        ratio, sigma, scale = (
            math.nan if getattr(self, name, None) is None else positive(name, getattr(self, name))
            for name in names
        )
        if not math.isnan(sigma + scale):
            implied = (sigma / scale) ** self._exponent
            if not math.isnan(ratio):
                formula = (
                    f"sigma / {names[2]}" if self._exponent == 1 else f"sigma^2 / {names[2]}^2"
                )
                require_agreement(names[0], ratio, implied, formula)
            ratio = implied
        quotient = ratio ** (1 / self._exponent)
        return (
            2 * math.log(quotient),
            scale * quotient if math.isnan(sigma) else sigma,
            sigma / quotient if math.isnan(scale) else scale,
        )

    def _share_prior(self, design: Design) -> tuple[float, float, float]:
        """The ``log_ratio`` at which signal and noise are even, and the Beta prior of the share."""
        if np.shape(self.r2_prior) != (2,):
            raise ValueError(f"r2_prior must be a Beta's two numbers, not {self.r2_prior!r}.")
        a, b = (positive("Each number in r2_prior", value) for value in self.r2_prior)
        variance = self._prior.unit_variance * (design.norms @ design.norms) / design.totals.n_rows
        return math.log(variance or 1.0), a, b

    @property
    def _posteriors(self) -> list[Posterior]:
        self._require_fitted()
        if isinstance(self._found, str):
            raise NoPosteriorError(self._found)
        return self._found

    def _median_lams(self) -> Array:
        return np.exp([one.log_ratio_quantile(np.array(0.5)) for one in self._posteriors])

    @property
    def coef_sd_(self) -> Array:
        """The posterior standard deviations of the coefficients, shaped like ``coef_``."""
        return np.array([one.coef_sd for one in self._posteriors]).reshape(self.coef_.shape)

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """The posterior of each coefficient.

        Returns
        -------
        DataFrame
            By feature (and target): ``mean``, ``sd``, the equal-tailed interval, as ``lower_95``
            and ``upper_95`` by default, and ``p_positive``. It prints the intercept, sigma and the
            penalty below, from ``attrs["notes"]``.
        """
        posteriors, sds = self._posteriors, np.atleast_2d(self.coef_sd_)
        return summary_frame(self._spec, posteriors, sds, self._median_lams(), probability(prob))

    def _overview(self) -> pd.DataFrame:
        return super()._overview() if isinstance(self._found, str) else self.summary()

    def predict(self, X: Any, return_std: bool = False, *, sample_weight: Any = None) -> Any:
        """The posterior predictive mean, and optionally its standard deviation.

        Parameters
        ----------
        X : table
        return_std : bool, default False
            The standard deviation is of a new y: it includes the noise, and the uncertainty in the
            coefficients, the intercept and the scales.
        sample_weight : vector, optional
            The new rows' precisions. By default each has the mean training weight.

        Returns
        -------
        ndarray, or a pair of them
        """
        if not return_std:
            return super().predict(X)
        if is_dask(X):
            sd = self._lazily(PosteriorModel._sds, X, None, sample_weight)
            return super().predict(X), self._like_y(sd)
        rows = self._read_new(X, None, sample_weight).rows
        return self._mean(rows.X), self._like_y(self._sds(rows))

    def predict_interval(self, X: Any, prob: float = 0.95, *, sample_weight: Any = None) -> Any:
        """Equal-tailed intervals for new values of y. ``sample_weight`` is as for `predict`.

        Returns
        -------
        ndarray or DataFrame
            Rows x 2, labelled if X is. For a 2-D y, rows x targets x 2, or two columns a target.
        """
        intervals = partial(PosteriorModel._intervals, prob=probability(prob))
        if is_dask(X):
            return self._like_y(self._lazily(intervals, X, None, sample_weight))
        data = self._read_new(X, None, sample_weight)
        bounds = intervals(self, data.rows)
        if data.labels is None:
            return self._like_y(bounds)
        columns = bound_labels(prob)
        if self.targets_ is not None:
            columns = pd.MultiIndex.from_product([self.targets_, columns], names=["target", None])
        return pd.DataFrame(bounds.reshape(len(data), len(columns)), data.labels, columns)

    def log_predictive_density(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """The log posterior predictive density of each new row, in the units of y.

        Returns
        -------
        ndarray, Series or DataFrame
            Shaped like y, and labelled if X or y is.
        """
        if y is None:
            raise ValueError("log_predictive_density needs the y of each row, but y is None.")
        if is_dask(X):
            return self._like_y(self._lazily(PosteriorModel._log_densities, X, y, sample_weight))
        data = self._read_new(X, y, sample_weight)
        densities = self._log_densities(data.rows)
        if data.labels is None:
            return self._like_y(densities)
        return replace(data, targets=self.targets_).by_target(densities, data.labels)

    def _sds(self, rows: Rows) -> Array:
        """Rows x targets."""
        return self._over_rows(rows, lambda one, new: one.predictive_sd(new.X, new.precisions))

    def _intervals(self, rows: Rows, prob: float) -> Array:
        """Rows x targets x 2."""
        bounds = self._over_rows(
            rows, lambda one, new: one.predictive(new.X, new.precisions).interval(prob)
        )
        return bounds + self._design.totals.y_centre.mean[:, None]

    def _log_densities(self, rows: Rows) -> Array:
        """Rows x targets."""
        rows = self._weighted(rows)
        return np.column_stack([one.log_predictive(rows) for one in self._posteriors])

    def _weighted(self, rows: Rows) -> Rows:
        """New rows have the mean training weight, unless they bring their own."""
        totals = self._design.totals
        if rows.weights is None:
            return Rows(rows.X, rows.y, np.full(len(rows), totals.weight / totals.n_rows))
        if not rows.weights.all():
            raise ValueError("A new row of zero sample_weight has no predictive distribution.")
        return rows

    def _over_rows(self, rows: Rows, describe: Callable[[Posterior, Rows], Array]) -> Array:
        """``describe`` each target's posterior on blocks of new rows, with targets on axis 1."""
        posteriors, rows = self._posteriors, self._weighted(rows)
        parts = [
            np.stack([describe(one, rows[piece]) for one in posteriors], axis=1)
            for piece in blocks(len(rows), posteriors[0].components, least=64)
        ]
        return np.concatenate(parts)
