"""Draws as the ``DataTree`` that ArviZ reads."""

import numpy as np
import xarray as xr
from scipy import special, stats

from bayesreg.inference.bayesian import BayesianFit
from bayesreg.inference.completion import completed_groups
from bayesreg.inference.draws import Draws, Run
from bayesreg.inference.groups import draws_group, posterior_group
from bayesreg.inference.loo.pointwise import (
    FEWEST_DRAWS,
)
from bayesreg.inference.row_groups import has_high_leverage, row_groups
from bayesreg.inference.spec import Spec
from bayesreg.model import log_prior, sigma_is_free
from bayesreg.runtime import Array

_MOST_CELLS = 1e8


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
        integrated = not spec.tempered and has_high_leverage(fit)
        attrs["pointwise"] = "leave-one-out" if integrated else "in-sample"
        groups = row_groups(fit, draws, integrated, seed, attrs["pointwise"])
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
