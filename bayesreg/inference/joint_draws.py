"""Joint draws of y, or of its mean, for a set of rows."""

import math

from numpy.random import Generator

from bayesreg.inference.draws import Draws, linear_draws
from bayesreg.inference.spec import Spec
from bayesreg.linalg import Rows
from bayesreg.runtime import Array, Indices, require_memory


def joint_draws(
    spec: Spec,
    target: int,
    draws: Draws,
    rows: Rows,
    rng: Generator,
    *,
    of_mean: bool = False,
    levels: Indices | None = None,
) -> Array:
    """Chains x draws x rows. The rows are prepared, and have their own weights.

    Where they have ``unseen`` levels, ``levels`` numbers those of each factor, so that rows of one
    new level share its effect.
    """
    pooled, family = draws.pooled(), spec.family
    require_memory(
        3.0 * len(rows) * len(pooled.sigma),
        f"Holding {len(pooled.sigma):,} draws for each of {len(rows):,} rows",
        "Pass fewer rows at a time.",
    )
    eta = linear_draws(spec.design, pooled, rows.X)
    eta += spec.design.totals.y_centre.mean[target] + rows.offsets[:, None]
    if rows.unseen is not None and levels is not None:
        factors = [term.name for term in spec.model.terms if term.is_factor]
        for term, at, unit in (one for one in spec.scaled_terms if one[0].is_factor):
            own = factors.index(term.name)
            shape = int(levels[:, own].max()) + 1, len(pooled.sigma)
            is_normal = spec.hierarchy is not None or spec.prior.is_normal
            effects = (
                rng.standard_normal(shape)
                if is_normal
                else spec.prior.draw_standardised(math.prod(shape), rng).reshape(shape)
            )
            eta += (
                rows.unseen[:, [own]] * unit * pooled.term_scales[:, at] * effects[levels[:, own]]
            )
    noise = pooled.noise
    values = (
        family.mean(eta)
        if of_mean
        else family.draw(eta, family.weighted(noise, rows.precisions[:, None]), rng)
    )
    return values.T.reshape(*draws.sigma.shape, len(rows))
