"""Fitted models in netCDF files. docs/input-and-storage.md describes the format."""

import json
import os
import shutil
import tempfile
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesreg.estimators.base import LinearModel
from bayesreg.estimators.bayesian_horseshoe import BayesianHorseshoe
from bayesreg.estimators.bayesian_lasso import BayesianLasso
from bayesreg.estimators.bayesian_model import CHAINS, DRAWS, BayesianModel
from bayesreg.estimators.bayesian_ridge import BayesianRidge
from bayesreg.estimators.codec import decode, encode
from bayesreg.estimators.lasso import Lasso
from bayesreg.estimators.point import PointModel
from bayesreg.estimators.ridge import Ridge
from bayesreg.inference.convergence import Run
from bayesreg.inputs.columns import Schema
from bayesreg.inputs.data import Data
from bayesreg.numerics.posterior import Draws
from bayesreg.numerics.rows import AbsentRows, Rows
from bayesreg.numerics.summary import Centre, Summary, Totals, compressed
from bayesreg.numerics.tuning import Curve

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 1
_MODELS: dict[str, Any] = {
    model.__name__: model
    for model in (Ridge, Lasso, BayesianRidge, BayesianLasso, BayesianHorseshoe)
}
_MOST_CELLS_DRAWN = 2e7  # for a ridge posterior, which needs no draws of its own


def save(model: LinearModel, path: str | PathLike[str]) -> None:
    import xarray as xr

    from bayesreg.inference.tree import posterior_group

    name = next(kind.__name__ for kind in type(model).__mro__ if kind in _MODELS.values())
    schema, groups = model._schema, {}
    state = {
        "model": name,
        "params": _storable(model, {key: getattr(model, key) for key in model._fitted_params}),
        "fitted_params": _storable(model, model._fitted_params),
        "schema": {"width": schema.width, "columns": schema.columns, "levels": schema.levels},
        "targets": model.targets_,
    }
    if isinstance(model, PointModel):
        state |= _point_state(model)
    else:
        assert isinstance(model, BayesianModel)
        run = model._run or _ridge_draws(model)
        state |= _bayesian_state(model, run)
        if run is not None:
            groups["posterior"] = posterior_group(model._spec, run.draws)
    arrays: list[np.ndarray] = []
    text = json.dumps({key: encode(value, arrays) for key, value in state.items()})
    variables = {"state": np.frombuffer(text.encode(), dtype=np.uint8)}
    variables |= {f"array_{position}": array for position, array in enumerate(arrays)}
    groups["bayesreg"] = xr.Dataset({key: (f"{key}_size", v) for key, v in variables.items()})
    groups["/"] = xr.Dataset(attrs={"bayesreg_format_version": FORMAT_VERSION, "model": name})
    _write_atomically(xr.DataTree.from_dict(groups), Path(path).expanduser().resolve())


def _write_atomically(tree: "xr.DataTree", path: Path) -> None:
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {path.name}: there is no folder {path.parent}.")
    with tempfile.TemporaryDirectory(prefix=".saving-", dir=path.parent) as folder:
        draft = Path(folder, "draft")
        checksums = {
            group.path: {
                name: {"fletcher32": True} for name, v in group.data_vars.items() if v.size
            }
            for group in tree.subtree
        }
        tree.to_netcdf(draft, engine="h5netcdf", encoding=checksums)
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


def _storable(model: LinearModel, params: dict[str, Any]) -> dict[str, Any]:
    if isinstance(model, BayesianModel) and hasattr(params["random_state"], "bytes"):
        return params | {"random_state": model._seed}
    try:
        encode(params.get("cv"), [])
    except TypeError:  # the fit needs it no longer, and a refit will say what is missing
        return params | {"cv": f"unsaved {params['cv']!r}"}
    return params


def _ridge_draws(model: BayesianModel) -> Run | None:
    """So that ArviZ finds a posterior in the file."""
    if isinstance(model._found, str) or not model._design.matrix.any():
        return None
    if DRAWS * CHAINS * model.coef_.size > _MOST_CELLS_DRAWN:
        return None
    return model._draw(model._spec, DRAWS, CHAINS, model._seed)


def _point_state(model: PointModel) -> dict[str, Any]:
    return {
        "summary": _summary_state(compressed(model._summary)),
        "lams": np.atleast_1d(np.asarray(model.lam_)),
        "coef": np.atleast_2d(model.coef_),
        "curve": model._curve and model._curve._asdict(),
    }


def _bayesian_state(model: BayesianModel, run: Run | None) -> dict[str, Any]:
    data, rows = model._data, model._data.rows
    state: dict[str, Any] = dict.fromkeys(["rows", "summary", "run"])
    state |= {"seed": model._seed, "y_name": data.y_name}
    if rows.in_memory:
        state["rows"] = {"X": rows.X, "y": rows.y, "weights": rows.weights}
        state |= {"labels": data.labels, "given": data.given, "kept": data.kept}
    if model._summary is not None:
        state["summary"] = _summary_state(model._summary)
    if run is not None:
        state["run"] = {"sampler": run.sampler, "levels": [draws.level for draws in run.draws]}
    return state


def _summary_state(summary: Summary) -> dict[str, Any]:
    return summary._asdict() | {"totals": summary.totals._asdict()}


def load(path: str | PathLike[str]) -> Any:
    """Read a model that ``save`` wrote. Nothing in the file is unpickled or run.

    Raises
    ------
    ValueError
        If the file is damaged, is not a bayesreg model, or is from a newer release.
    """
    import xarray as xr

    path = Path(path).expanduser()
    path.open("rb").close()  # a missing or unreadable file gets the system's own error
    try:
        tree = xr.load_datatree(path, engine="h5netcdf", decode_times=False, phony_dims="sort")
    except Exception as error:
        raise ValueError(
            f"{path} is not a saved bayesreg model, or is truncated or damaged: it cannot be read "
            "as netCDF. Restore it from a copy, or save the model again."
        ) from error
    version = tree.attrs.get("bayesreg_format_version")
    if not isinstance(version, int | np.integer):
        raise ValueError(f"{path} is a netCDF file, but not a model that bayesreg saved.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, from a newer bayesreg. This one reads up to "
            f"version {FORMAT_VERSION}: upgrade bayesreg."
        )
    try:
        return _restore(tree)
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is a damaged or incomplete bayesreg model: {error!r}.") from error


def _restore(tree: "xr.DataTree") -> LinearModel:
    stored = {name: array.to_numpy() for name, array in tree["bayesreg"].data_vars.items()}
    arrays = [stored[f"array_{position}"] for position in range(len(stored) - 1)]
    encoded = json.loads(stored["state"].tobytes())
    state = {key: decode(value, arrays) for key, value in encoded.items()}
    model = _MODELS[state["model"]](**state["fitted_params"])
    rows = AbsentRows("The file holds only a summary of them: fit the model again.")
    data = Data(
        Rows(**state["rows"]) if state.get("rows") else rows,
        Schema(**state["schema"]),
        targets=state["targets"],
        **{key: state[key] for key in ("labels", "y_name", "given", "kept") if key in state},
    )
    summary = state["summary"] and _restore_summary(**state["summary"])
    if isinstance(model, PointModel):
        design = model._options(data.schema).design(summary)
        curve = state["curve"] and Curve(**state["curve"])
        model._fit_at(data, summary, design, state["lams"], curve, state["coef"])
    else:
        run = state["run"] and _restore_run(tree["posterior"], model, **state["run"])
        model._fit(data, summary=summary, seed=state["seed"], run=run)
    vars(model).update(state["params"])
    return model


def _restore_summary(totals: dict[str, Any], **factored: Any) -> Summary:
    centres: dict[str, Any] = {name: Centre(*totals[name]) for name in ("x_centre", "y_centre")}
    return Summary(Totals(**totals | centres), **factored)


def _restore_run(posterior: Any, model: BayesianModel, sampler: str, levels: list[Any]) -> Run:
    beta, sigma, scale = (
        posterior[name].to_numpy() for name in ("beta", "sigma", model._prior.scale_name)
    )
    if "target" not in posterior.dims:
        return Run([Draws(beta, levels[0], sigma, scale)], sampler, {})
    by_target = (np.moveaxis(values, -1, 0).copy() for values in (beta, sigma, scale))
    draws = [Draws(b, level, *scales) for level, b, *scales in zip(levels, *by_target, strict=True)]
    return Run(draws, sampler, {})
