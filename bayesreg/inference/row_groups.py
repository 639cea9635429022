"""The groups of the tree that have a value for each row. They are computed when first read."""

import itertools
from dataclasses import dataclass, field, replace
from functools import partial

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

_GROUPS = "log_likelihood", "posterior_predictive"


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
    for name in _GROUPS:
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
    """Each row's log density and a replicate of its y, for every draw."""

    fit: BayesianFit
    draws: list[Draws]
    integrated: bool
    seed: int
    _known: dict[str, Array] = field(default_factory=dict)

    def take(self, group: str) -> Array:
        if group not in self._known:
            are_made_together = self.integrated or self.fit.spec.reads_rows
            self._known |= self._make(_GROUPS if are_made_together else (group,))
        return self._known[group]

    def dtype(self, group: str) -> type:
        """ArviZ tells counts by their type."""
        return (
            np.int64 if self.fit.model.family.is_discrete and group != "log_likelihood" else float
        )

    def _make(self, groups: tuple[str, ...]) -> dict[str, Array]:
        fit, rng = self.fit, np.random.default_rng([self.seed, 1])
        require_memory(
            1.0 * len(groups) * fit.data.rows.y.size * self.draws[0].sigma.size,
            f"Holding a value for each of {len(fit.data):,} rows and every draw",
            "Use model.loo(), which needs none, or lower draws.",
        )
        if fit.spec.reads_rows:
            from bayesreg.inference.loo.family import row_values

            made = dict(
                zip(groups, row_values(fit, self.draws[0], self.integrated, rng), strict=True)
            )
        else:
            made = self._of_normal(groups, rng)
        shape = *self.draws[0].sigma.shape, *fit.data.rows.y.shape
        for name, values in made.items():
            by_draw = fit.data.targets.squeezed(values.T.reshape(shape), -1)
            made[name] = by_draw.astype(self.dtype(name), copy=False)
        return made

    def _of_normal(self, groups: tuple[str, ...], rng: np.random.Generator) -> dict[str, Array]:
        """Targets x rows x draws."""
        fit, rows, count, reweighted = self.fit, self.fit.data.rows, self.draws[0].sigma.size, []
        made = {name: np.empty((len(self.draws), len(rows), count)) for name in groups}
        densities, replicates = map(made.get, _GROUPS)
        marked, rescales = np.zeros((2, *rows.y.shape), dtype=bool)
        for target, one in enumerate(self.draws):
            own, tempering = rows, fit.temperings[target]
            if tempering and tempering.ratio:  # a row's own density includes its date's effect
                own = replace(rows, weights=1 / (1 / rows.precisions + tempering.ratio))
            for piece, found in pointwise(fit.spec, own, one, target, self.integrated, rng):
                marked[piece, target], rescales[piece, target] = found.needs_refit, found.rescales
                held_out, y = found.given.held_out, rows.y[piece, target]
                if densities is not None:
                    densities[target, piece] = untied(held_out.log_components(0 * y))
                if replicates is not None:
                    replicates[target, piece] = held_out.draw_components(rng) + y[:, None]
                reweighted += [(row, target, scores) for row, scores in found.reweighted.items()]
        for row, target, scores in itertools.chain(reweighted, refits(fit, marked, rescales)):
            assert densities is not None and replicates is not None  # as the rows are integrated
            density, error, _, mixture = scores
            densities[target, row] = untied(np.full((1, count), density))[0]
            noise = -error if mixture is None else mixture.draw(rng, count)
            replicates[target, row] = rows.y[row, target] + noise
        return made


def _label_text(data: Data) -> np.ndarray:
    index = data.index
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "iufM":
        return index.to_numpy()
    if index.nlevels == 1:
        return index.astype(str).to_numpy(dtype=str)
    return np.array([", ".join(map(str, label)) for label in index])
