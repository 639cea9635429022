"""The posterior mode, at a given or a tuned penalty."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from bayesreg.inference.fit import Fit
from bayesreg.inputs import Data, Fold, make_folds
from bayesreg.linalg import Design, Rows, Summary, is_sparse, sparse_summary
from bayesreg.model import GivenPenalty, Model, Noise, Preparation, Tuning
from bayesreg.runtime import Array
from bayesreg.solvers import (
    FEW_FOR_ITERATION,
    Curve,
    TooManyRefitsError,
    extend,
    fold_curve,
    fold_summaries,
    leave_one_out_curve,
)

_MOST_CACHED_CELLS = 3e7

type Validator = Callable[[Array], Curve]  # from penalties to their cross-validated errors


@dataclass(frozen=True, eq=False, repr=False)
class PointFit(Fit):
    """Its model has the penalty that was used. ``curve`` is the tuning that chose it, if any."""

    model: Model[GivenPenalty]
    summary: Summary
    curve: Curve | None
    shape: float = 1.0  # the family's

    @classmethod
    def of(
        cls,
        model: Model[GivenPenalty],
        data: Data,
        summary: Summary,
        design: Design,
        preparation: Preparation | None,
        curve: Curve | None = None,
    ) -> "PointFit":
        """Solve. The rows of ``data`` must be prepared, though most fits do not read them."""
        lams, shape = model.method.lams, 1.0
        if not model.reads_rows(design):
            thetas = model.penalty.solve_each(design, lams)
            coef = np.array([design.coefficients(theta, at) for at, theta in enumerate(thetas)])
            levels = np.zeros(len(lams))
        else:
            from bayesreg.inference.row_mode import ModePath  # numba is slow to import

            each = [
                ModePath(model, data.rows, design, at).at(lams[[at]]) for at in range(len(lams))
            ]
            coef, levels, (shape, *_) = (
                np.concatenate([one[part] for one in each]) for part in range(3)
            )
        return cls(
            model,
            data.without_rows(),
            design,
            coef,
            levels,
            summary,
            preparation,
            curve,
            float(shape),
        )

    def log_densities(self, rows: Rows) -> Array:
        """Rows x 1, for a family that has no sigma."""
        weights, noise = rows.precisions[:, None], Noise(shape=self.shape)
        return self.model.family.log_density(rows.y, self.linear(rows), weights, noise)

    @property
    def lams(self) -> Array:
        return self.model.method.lams


def fit_given(model: Model[GivenPenalty], data: Data) -> PointFit:
    data, preparation = model.prepared(data)
    is_ridge = model.prior.is_normal and not model.reads_rows() and model.method.lams.all()
    if (
        is_ridge
        and data.rows.in_memory
        and is_sparse(data.rows.X)
        and min(data.rows.X.shape) > FEW_FOR_ITERATION
    ):
        summary = sparse_summary(data.rows.X, data.rows.net, data.rows.weights, model.fit_intercept)
    else:
        summary = model.summarise_once(data.rows)
    return PointFit.of(model, data, summary, model.design(summary), preparation)


def fit_tuned(model: Model[Tuning], data: Data, folds: list[Fold] | None = None) -> PointFit:
    """``folds``, if they are given, take the place of the model's own ``cv``."""
    (whole, preparation), (_, cv, rule) = model.prepared(data), model.method
    summary = model.summarise(whole.rows)
    design = model.design(summary)
    is_plain = folds is None and cv is None and not data.is_dated and data.groups is None
    if model.reads_rows(design):
        from bayesreg.inference.row_tuning import default_grid, tuning_curve

        grid = partial(default_grid, model, whole.rows, design)
        curve = tuning_curve(model, data, folds or make_folds(cv, data), grid)
    elif not (is_plain and model.penalty.is_linear):
        curve = _search(model, design, fold_validator(model, data, folds or make_folds(cv, data)))
    elif design.dof < 2:
        raise ValueError(
            f"{len(data)} sample(s) are too few to tune the penalty. Give lam, or more rows."
        )
    else:
        try:
            curve = _search(
                model,
                design,
                partial(
                    leave_one_out_curve, design, whole.rows, is_own_grid=model.method.lams is None
                ),
            )
        except TooManyRefitsError:
            curve = _search(model, design, fold_validator(model, data, make_folds(10, data)))
    if rule == "1se" and np.isnan(curve.se[0]).any():
        raise ValueError("rule='1se' needs a standard error, so cv needs at least 2 splits.")
    chosen = model.by(GivenPenalty(curve.lams[curve.best(rule)]))
    return PointFit.of(chosen, whole, summary, design, preparation, curve)


def _search(model: Model[Tuning], design: Design, evaluate: Validator) -> Curve:
    lams = candidates(model, lambda: design)
    if model.method.lams is not None:
        return evaluate(lams)
    floors = model.penalty.least_plausible(design, lams)
    curve = evaluate(lams[lams >= floors.min()])
    ruled_out = curve.lams[:, None] < floors
    curve.mse[ruled_out] = curve.se[ruled_out] = np.nan
    return curve if floors.all() else extend(evaluate, curve)


def candidates(model: Model[Tuning], design: Callable[[], Design]) -> Array:
    """The falling penalties that tuning starts with."""
    lams = model.method.lams
    return np.concatenate([[np.inf], model.penalty.grid(design())]) if lams is None else lams


def widened(model: Model[Tuning], evaluate: Validator, curve: Curve) -> Curve:
    """Only a grid that was made from the data is extended."""
    return extend(evaluate, curve) if model.method.lams is None else curve


def fold_validator(model: Model, data: Data, folds: list[Fold]) -> Validator:
    width, solve = data.schema.n_features, model.penalty.solve_once

    def prepared() -> Iterator[tuple[Design, Summary]]:
        summaries = (
            _prepared_summaries(model, data, folds)
            if model.learns_from_rows
            else fold_summaries(data.rows, folds, width, model.fit_intercept)
        )
        return ((model.design(train), test) for train, test in summaries)

    if len(folds) * min(len(data), width) * width > _MOST_CACHED_CELLS:
        return lambda lams: fold_curve(solve, prepared(), lams)
    cached = cache(lambda: list(prepared()))
    return lambda lams: fold_curve(solve, cached(), lams)


def _prepared_summaries(
    model: Model, data: Data, folds: list[Fold]
) -> Iterator[tuple[Summary, Summary]]:
    for train, test in folds:
        seen, preparation = model.prepared(data[train])
        assert preparation is not None
        yield (
            seen.rows.summarise(model.fit_intercept),
            preparation(data.rows[test]).summarise(model.fit_intercept),
        )
