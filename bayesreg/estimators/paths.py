"""Point estimates along a sequence of penalties."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayesreg.estimators.point import PointEstimator
from bayesreg.inputs import Data, is_for_standardized, non_negative
from bayesreg.model import Model
from bayesreg.runtime import require_memory
from bayesreg.solvers import path_coefficients

if TYPE_CHECKING:
    import xarray as xr


def path_of(kind: type[PointEstimator], arguments: dict[str, Any]) -> "xr.Dataset":
    """From a path's own arguments. Those that are not data are keywords of the estimator."""
    from bayesreg.estimators.by_penalty import penalty_dataset

    X, y, lams, weights, offset = map(arguments.pop, ("X", "y", "lams", "sample_weight", "offset"))
    estimator = kind(**arguments)
    data = estimator.read(X, y, weights, offset=offset)
    model = path_model(estimator, data, lams)
    data, lams = model.prepared(data)[0], None if lams is None else non_negative("lams", lams)
    design, penalty = model.design(model.summarise_once(data.rows, is_path=True)), model.penalty
    targets, totals = range(design.n_targets), design.totals
    count = 200 if lams is None else len(lams)
    require_memory(3.0 * count * len(targets) * design.width, "The path", "Use fewer lams.")
    if not model.reads_rows(design):
        lams = penalty.grid(design) if lams is None else lams
        paths = [path_coefficients(penalty.solve, design, lams, at) for at in targets]
        coef = np.stack(paths, 1) if len(paths) > 1 else paths[0][:, None]
        levels, extras = totals.y_centre.mean, {}
        df = penalty.df(design, lams, coef[:, 0]) + design.unpenalised_rank
    else:
        from bayesreg.inference.groups import deferred
        from bayesreg.inference.row_mode import ModePath  # numba is slow to import
        from bayesreg.inference.row_tuning import default_grid

        lams = default_grid(model, data.rows, design) if lams is None else lams
        each = [ModePath(model, data.rows, design, at).at(lams) for at in targets]
        coef = np.stack([one.coef for one in each], 1)
        levels = np.stack([one.levels for one in each], 1)
        df = deferred(each[0].df, lams.shape, float) if penalty.is_linear else each[0].df()
        levels, shape = levels + totals.y_centre.mean, model.family.shape_prior
        extras = {shape.name: each[0].shapes} if shape else {}
    intercept = levels - coef @ totals.x_centre.mean
    coef, gain = model.centring(totals).report(coef)
    variables = {"coef": coef, "intercept": intercept + gain, "df": df, **extras}
    return penalty_dataset(variables, lams, data.targets, model, data.schema.feature_labels)


def path_model(estimator: PointEstimator, data: Data, lams: Any) -> Model:
    """A path chooses no penalty, so only a fit's ``lam_`` among ``lams`` makes it standardise."""
    if estimator.standardize == "auto":
        estimator.standardize = is_for_standardized(lams)
    return estimator.to_model(data)
