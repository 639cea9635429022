"""Draws as the ``DataTree`` that ArviZ reads."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from scipy import special

from bayesreg.inference.bayesian import BayesianFit
from bayesreg.inference.loo.pointwise import needs_integration, pointwise, thin, untied
from bayesreg.inference.loo.result import by_row
from bayesreg.inference.posterior.draws import Draws, Run
from bayesreg.inference.spec import Spec
from bayesreg.inputs import Data
from bayesreg.model import log_prior, sigma_is_free
from bayesreg.runtime import Array, tracked

_MOST_CELLS = 8e6
_EXTRA_DIMS = {"beta": ("feature",), "y": ("obs",)}


def build_tree(fit: BayesianFit, run: Run, seed: int) -> xr.DataTree:
    """The groups that have a value for each row need the rows in memory."""
    spec, data, draws, stats = fit.spec, fit.data, run.draws, run.stats
    rng = np.random.default_rng([seed, 1])
    groups = {"posterior": posterior_group(spec, draws)}
    attrs = {"penalty_applies_to": fit.model.columns_note, "sampler": run.sampler}
    if stats:
        sizes = {name: (("chain", "draw"), values) for name, values in stats.items()}
        coords = {dim: groups["posterior"][dim] for dim in ("chain", "draw")}
        groups["sample_stats"] = xr.Dataset(sizes, coords)
    if spec.scales.learns_ratio:
        shares = rng.beta(*spec.scales[-2:], (len(draws), *draws[0].sigma.shape))
        groups["prior"] = _group(spec, [{"signal_share": share} for share in shares])
    attrs["pointwise"] = "none: the rows are not in memory"
    if data.rows.in_memory:
        integrated = needs_integration(spec, data.rows)
        kept = [thin(spec, one, integrated, _MOST_CELLS) for one in draws]
        groups |= _row_groups(fit, kept, integrated, rng)
        attrs["pointwise"] = "leave-one-out" if integrated else "in-sample"
        for name in ("log_likelihood", "posterior_predictive"):
            stride = -(-draws[0].sigma.shape[1] // kept[0].sigma.shape[1])
            groups[name] = groups[name].assign_coords(draw=groups[name]["draw"] * stride)
            groups[name].attrs["pointwise"] = attrs["pointwise"]
        if not integrated and kept[0].sigma.shape == draws[0].sigma.shape:
            groups["log_prior"] = _group(spec, [_log_prior(spec, one) for one in draws])
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **groups})


def posterior_group(spec: Spec, draws: Sequence[Draws]) -> xr.Dataset:
    # The tree gets its own copy, since users edit trees in place.
    variables = [spec.variables(one, target) for target, one in enumerate(draws)]
    return _group(spec, variables).assign_coords(feature=spec.schema.feature_labels).copy(deep=True)


def _group(spec: Spec, by_target: list[dict[str, Array]]) -> xr.Dataset:
    """A dataset from each target's chains x draws arrays."""
    chains, length = next(iter(by_target[0].values())).shape[:2]
    coords = {"chain": np.arange(chains), "draw": np.arange(length), **spec.targets.coords}
    variables = {}
    for name, values in by_target[0].items():
        dims = ("chain", "draw", *(_EXTRA_DIMS[name] if values.ndim > 2 else ()))
        stacked = spec.targets.stacked([one[name] for one in by_target], -1)
        variables[name] = (*dims, *spec.targets.coords), stacked
    return xr.Dataset(variables, coords)


def _row_groups(
    fit: BayesianFit, draws: list[Draws], integrated: bool, rng: np.random.Generator
) -> dict[str, xr.Dataset]:
    spec, data, densities, replicates = fit.spec, fit.data, [], []
    for target, one in enumerate(draws):
        mixture, _, unsafe = pointwise(spec, data.rows, one, target, integrated, rng)
        density, replicate = (
            mixture.log_components(np.zeros(len(data))),
            mixture.draw_components(rng),
        )
        for row in tracked(np.flatnonzero(unsafe).tolist(), unsafe.sum(), "Refitting"):
            posterior, left_out = fit.without_row(target, row), data.rows[row : row + 1]
            predictive = posterior.predictive(left_out.X, left_out.precisions)
            density[row] = posterior.log_predictive(left_out)
            replicate[row] = predictive.draw(rng, one.sigma.size) - posterior.observed(left_out)
        replicate += data.rows.y[:, target, None]
        densities.append({"y": untied(density).T.reshape(*one.sigma.shape, -1)})
        replicates.append({"y": replicate.T.reshape(*one.sigma.shape, -1)})
    rows = {"obs": data.positions}
    return {
        "log_likelihood": _group(spec, densities).assign_coords(obs=rows["obs"]),
        "posterior_predictive": _group(spec, replicates).assign_coords(obs=rows["obs"]),
        "observed_data": xr.Dataset({"y": by_row(data, data.rows.y.copy())}),
        "constant_data": xr.Dataset(
            {"weight": ("obs", data.rows.precisions.copy()), "label": ("obs", _label_text(data))},
            rows,
        ),
    }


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
        terms["signal_share"] = density - special.betaln(*spec.scales[-2:])
    if not (spec.scales.learns_ratio and spec.scales.learns_scale):
        standardised = draws.standardised(spec.design)
        density = np.vectorize(spec.prior.mixing.log_density, otypes=[float])(standardised)
        terms["beta"] = density.sum(axis=-1) - standardised.shape[-1] * np.log(draws.scale)
    return terms
