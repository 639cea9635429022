"""Writing and reading the netCDF file."""

import json
import os
import shutil
import tempfile
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from bayesreg.inference import BayesianFit, Draws, Fit, RidgePosterior
from bayesreg.storage.codec import decode, encode
from bayesreg.storage.migrations import MIGRATIONS
from bayesreg.storage.state import from_state, to_state

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = len(MIGRATIONS) + 1
_MOST_CELLS_DRAWN = 2e7  # for a ridge posterior, which needs no draws of its own


class Saved(NamedTuple):
    """A fit, with the class and the keywords of the estimator that held it."""

    estimator: str
    keywords: dict[str, Any]
    fit: Fit


def write_file(saved: Saved, path: str | PathLike[str]) -> None:
    import xarray as xr

    from bayesreg.inference.groups import posterior_group

    fit, groups = saved.fit, {}
    if isinstance(fit, BayesianFit) and (draws := fit.run.draws if fit.run else _ridge_draws(fit)):
        group = posterior_group(fit.spec, draws)
        groups["posterior"] = group.assign_coords(
            {dim: _storable(group[dim].values) for dim in group.dims}
        )
    state = {"estimator": saved.estimator, "keywords": saved.keywords, **to_state(fit)}
    arrays: list[np.ndarray] = []
    text = json.dumps({key: encode(value, arrays) for key, value in state.items()})
    variables = {"state": np.frombuffer(text.encode(), dtype=np.uint8)}
    variables |= {f"array_{position}": array for position, array in enumerate(arrays)}
    # Arrays of one size share a dimension, since each costs as much to write as a small array.
    groups["bayesreg"] = xr.Dataset({key: (f"size_{v.size}", v) for key, v in variables.items()})
    groups["/"] = xr.Dataset(
        attrs={"bayesreg_format_version": FORMAT_VERSION, "model": saved.estimator}
    )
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


def _storable(labels: np.ndarray) -> Any:
    """netCDF holds no NUL or lone surrogate. The state has the labels as they were."""
    if labels.dtype.kind not in "OU" or not all(isinstance(label, str) for label in labels):
        return labels
    return [
        label.replace("\0", "\\0").encode(errors="backslashreplace").decode() for label in labels
    ]


def _ridge_draws(fit: BayesianFit) -> list[Draws]:
    """So that ArviZ finds a posterior in the file. They need no sampler, and are not loaded."""
    seed, draws, chains = fit.model.method
    if not fit.has_posterior or draws * chains * fit.coef.size > _MOST_CELLS_DRAWN:
        return []
    rng, exact = np.random.default_rng(seed), cast(list[RidgePosterior], fit.posteriors)
    pooled = [fit.spec.draws(one.draw(rng, draws * chains), rng, one.target) for one in exact]
    return [Draws(*(v.reshape(chains, draws, *v.shape[1:]) for v in one)) for one in pooled]


def read_file(path: str | PathLike[str]) -> Saved:
    """As plain HDF5, which takes a tenth of the time that netCDF's dimensions would."""
    import h5py

    path = Path(path).expanduser()
    path.open("rb").close()  # a missing or unreadable file gets the system's own error
    try:
        with h5py.File(path) as file:
            version = np.squeeze(file.attrs.get("bayesreg_format_version"))[()]
            groups = {
                name: {key: array[()] for key, array in file[name].items() if not array.is_scale}
                for name in ("bayesreg", "posterior")
                if name in file
            }
    except Exception as error:
        raise ValueError(
            f"{path} is not a saved bayesreg model, or is truncated or damaged: it cannot be read "
            "as netCDF. Restore it from a copy, or save the model again."
        ) from error
    if not isinstance(version, int | np.integer):
        raise ValueError(f"{path} is a netCDF file, but not a model that bayesreg saved.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, from a newer bayesreg. This one reads up to "
            f"version {FORMAT_VERSION}: upgrade bayesreg."
        )
    try:
        return _restore(groups, version)
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is a damaged or incomplete bayesreg model: {error!r}.") from error


def _restore(groups: dict[str, dict[str, np.ndarray]], version: int | np.integer) -> Saved:
    stored = groups["bayesreg"]
    arrays = [stored[f"array_{position}"] for position in range(len(stored) - 1)]
    encoded = json.loads(stored["state"].tobytes())
    state = {key: decode(value, arrays) for key, value in encoded.items()}
    for migrate in MIGRATIONS[version - 1 :]:
        state = migrate(state, groups)
    return Saved(state["estimator"], state["keywords"], from_state(state, groups))
