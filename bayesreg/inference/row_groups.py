"""The groups of the tree that have a value for each row. They are computed when first read."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import xarray as xr

from bayesreg.inference.bayesian import BayesianFit
from bayesreg.inference.draws import Draws
from bayesreg.inference.groups import deferred
from bayesreg.inference.loo.pointwise import (
    HIGHEST_LEVERAGE,
    needs_integration,
    pointwise,
    untied,
)
from bayesreg.inference.loo.refits import refits
from bayesreg.inference.loo.result import by_row
from bayesreg.inputs import Data
from bayesreg.runtime import Array, require_memory


def has_high_leverage(fit: BayesianFit) -> bool:
    if not fit.spec.reads_rows:
        return needs_integration(fit.spec, fit.data.rows)
    from bayesreg.inference.loo.family import Influence  # loads numba

    return bool(Influence.of(fit).leverage.max() > HIGHEST_LEVERAGE)


def row_groups(
    fit: BayesianFit, draws: list[Draws], integrated: bool, seed: int, kind: str
) -> dict[str, xr.Dataset]:
    data, (chains, length) = fit.data, draws[0].sigma.shape
    rows, values = {"obs": data.positions}, _RowValues(fit, draws, integrated, seed)
    coords = {"chain": np.arange(chains), "draw": np.arange(length), **rows, **data.targets.coords}
    shape, groups = tuple(map(len, coords.values())), {}
    for name in "log_likelihood", "posterior_predictive":
        array = deferred(partial(values.take, name), shape, values.dtype(name))
        groups[name] = xr.Dataset({"y": (list(coords), array)}, coords, {"pointwise": kind})
    constants = {
        "weight": ("obs", data.rows.precisions.copy()),
        "label": ("obs", _label_text(data)),
    }
    if data.rows.offset is not None:
        constants["offset"] = "obs", data.rows.offset[:, 0].copy()
    observed = xr.Dataset(
        {"y": by_row(data, data.rows.y.astype(values.dtype("posterior_predictive")))}
    )
    return groups | {"observed_data": observed, "constant_data": xr.Dataset(constants, rows)}


@dataclass(eq=False)
class _RowValues:
    """Each row's log density and a replicate of its y, for every draw. They are made together."""

    fit: BayesianFit
    draws: list[Draws]
    integrated: bool
    seed: int

    def take(self, group: str) -> Array:
        return self._both[group]

    def dtype(self, group: str) -> type:
        """ArviZ tells counts by their type."""
        return (
            np.int64 if self.fit.model.family.is_discrete and group != "log_likelihood" else float
        )

    @cached_property
    def _both(self) -> dict[str, Array]:
        fit, rng = self.fit, np.random.default_rng([self.seed, 1])
        require_memory(
            2.0 * fit.data.rows.y.size * self.draws[0].sigma.size,
            f"A density and a replicate for each of {len(fit.data):,} rows and every draw",
            "Use model.loo(), which needs neither, or lower draws.",
        )
        if not fit.spec.reads_rows:
            both = self._of_normal(rng)
        else:
            from bayesreg.inference.loo.family import row_values

            both = row_values(fit, self.draws[0], self.integrated, rng)
        shape = *self.draws[0].sigma.shape, *fit.data.rows.y.shape
        return {
            name: fit.data.targets.squeezed(values.T.reshape(shape), -1).astype(
                self.dtype(name), copy=False
            )
            for name, values in zip(("log_likelihood", "posterior_predictive"), both, strict=True)
        }

    def _of_normal(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Targets x rows x draws."""
        fit, rows, count, reweighted = self.fit, self.fit.data.rows, self.draws[0].sigma.size, []
        densities, replicates = (np.empty((len(self.draws), len(rows), count)) for _ in range(2))
        marked, rescales = np.zeros((2, *rows.y.shape), dtype=bool)
        for target, one in enumerate(self.draws):
            own, tempering = rows, fit.temperings[target]
            if tempering and tempering.ratio:  # a row's own density includes its date's effect
                own = replace(rows, weights=1 / (1 / rows.precisions + tempering.ratio))
            for piece, found in pointwise(fit.spec, own, one, target, self.integrated, rng):
                marked[piece, target], rescales[piece, target] = found.needs_refit, found.rescales
                held_out = found.given.held_out
                densities[target, piece] = held_out.log_components(np.zeros(len(found.rescales)))
                replicates[target, piece] = held_out.draw_components(rng)
                reweighted += [(row, target, scores) for row, scores in found.reweighted.items()]
        for row, target, scores in itertools.chain(reweighted, refits(fit, marked, rescales)):
            densities[target, row], error, _, mixture = scores
            replicates[target, row] = -error if mixture is None else mixture.draw(rng, count)
        replicates += rows.y.T[..., None]
        untied(densities.reshape(-1, count))
        return densities, replicates


def _label_text(data: Data) -> np.ndarray:
    index = data.index
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "iufM":
        return index.to_numpy()
    if index.nlevels == 1:
        return index.astype(str).to_numpy(dtype=str)
    return np.array([", ".join(map(str, label)) for label in index])
