"""Draws as the ``DataTree`` that ArviZ reads."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import xarray as xr
from scipy import special, stats

from bayesreg.inference.bayesian import BayesianFit
from bayesreg.inference.completion import completed_groups
from bayesreg.inference.draws import Draws, Run
from bayesreg.inference.groups import deferred, draws_group, posterior_group
from bayesreg.inference.loo.pointwise import (
    FEWEST_DRAWS,
    HIGHEST_LEVERAGE,
    affordable_draws,
    needs_integration,
    pointwise,
    untied,
)
from bayesreg.inference.loo.refits import refits
from bayesreg.inference.loo.result import by_row
from bayesreg.inference.spec import Spec
from bayesreg.inputs import Data
from bayesreg.model import log_prior, sigma_is_free
from bayesreg.runtime import Array, require_memory

_QUICK_CELLS, _MOST_CELLS = 8e6, 1e8


def stride_for(fit: BayesianFit, draws: int) -> int:
    """ArviZ pairs the groups draw by draw, so where those by row must be thinned, all are."""
    cells = fit.data.rows.y.size if fit.data.rows.in_memory else 1
    return -(-draws // max(int(_MOST_CELLS / cells), FEWEST_DRAWS))


def build_tree(
    fit: BayesianFit, run: Run, seed: int, pointwise: bool, spared: int = 1
) -> xr.DataTree:
    """The groups that have a value for each row need the rows in memory.

    ``spared`` is the stride, if the run made only the draws that thinning would keep.
    """
    spec, data, draws = fit.spec, fit.data, run.draws
    attrs = {"penalty_applies_to": fit.model.columns_note, "sampler": run.sampler}
    has_rows, integrated, groups, stride = pointwise and data.rows.in_memory, False, {}, 1
    attrs["pointwise"] = "none: the rows are not in memory" if pointwise else "none"
    if has_rows:
        stride = stride_for(fit, draws[0].sigma.size)
        draws = [one.every(stride) for one in draws]
        integrated = not spec.tempered and _needs_integration(fit)
        attrs["pointwise"] = "leave-one-out" if integrated else "in-sample"
        groups = _row_groups(fit, draws, integrated, seed, attrs["pointwise"])
    if integrated:
        attrs["p_loo"] = "az.loo(tree).p is too low here. Use model.loo().p"
    else:
        densities = [_log_prior(spec.of_target(at), one) for at, one in enumerate(draws)]
        groups["log_prior"] = draws_group(spec, densities)
    if spec.tempered:
        attrs["dependence"] = "the likelihood is tempered, so az.loo does not apply"
    if stride * spared > 1:
        attrs["thinning"] = f"1 draw in {stride * spared} is kept, since there are so many rows"
    posterior = posterior_group(spec, draws)
    if run.stats:
        stats = {name: (("chain", "draw"), one[:, ::stride]) for name, one in run.stats.items()}
        groups["sample_stats"] = xr.Dataset(
            stats, {dim: posterior[dim] for dim in ("chain", "draw")}
        )
    groups |= completed_groups(fit, draws, posterior, seed, has_rows)
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), "posterior": None, **groups})


def _needs_integration(fit: BayesianFit) -> bool:
    if not fit.spec.reads_rows:
        return needs_integration(fit.spec, fit.data.rows)
    from bayesreg.inference.loo.family import Influence  # loads numba

    return bool(Influence.of(fit).leverage.max() > HIGHEST_LEVERAGE)


def _row_groups(
    fit: BayesianFit, draws: list[Draws], integrated: bool, seed: int, kind: str
) -> dict[str, xr.Dataset]:
    data, (chains, length) = fit.data, draws[0].sigma.shape
    rows, values = {"obs": data.positions}, _RowValues(fit, draws, integrated, seed)
    coords = {"chain": np.arange(chains), "draw": np.arange(length), **rows, **data.targets.coords}
    is_quick = chains * length <= affordable_draws(fit.spec, integrated, _QUICK_CELLS)
    is_quick &= not (fit.spec.reads_rows and integrated)
    is_quick &= chains * length * data.rows.y.size <= _QUICK_CELLS
    groups = {}
    for name in "log_likelihood", "posterior_predictive":
        compute = partial(values.take, name)
        array = (
            compute()
            if is_quick
            else deferred(compute, tuple(map(len, coords.values())), values.dtype(name))
        )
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


def _log_prior(spec: Spec, draws: Draws) -> dict[str, Array]:
    """The top-level priors, which are the ones that a sensitivity analysis should vary."""
    terms = {"sigma": -np.log(draws.sigma)} if sigma_is_free(spec.scales) else {}
    if spec.scales.learns_ratio:
        uniform = spec.scales._replace(share_a=1.0, share_b=1.0)
        density = log_prior(spec.scales, draws.log_ratio) - log_prior(uniform, draws.log_ratio)
        terms["signal_share"] = density - special.betaln(*spec.prior.share)
    if spec.family.shape is None and (prior := spec.family.shape_prior):
        terms[prior.name] = stats.lognorm.logpdf(
            draws.noise.shape, prior.log_sd, prior.floor, prior.median
        )
    if spec.hierarchy is not None:
        terms["multiplier"] = stats.halfcauchy.logpdf(
            draws.multipliers, scale=spec.hierarchy.units
        ).sum(axis=-1)
    if not (spec.scales.learns_ratio and spec.scales.learns_scale):
        standardised = draws.theta(spec.design) / draws.scale[..., None]
        density = np.vectorize(spec.prior.mixing.log_density, otypes=[float])(standardised)
        terms["beta"] = density.sum(axis=-1) - standardised.shape[-1] * np.log(draws.scale)
    return terms
