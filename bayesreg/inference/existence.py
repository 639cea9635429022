"""Whether a posterior exists, and what to tell the user where it does not."""

import math

import numpy as np

from bayesreg.inputs import Data
from bayesreg.linalg import Design, LevelDesign, TemperedDesign, map_geometry
from bayesreg.model import Family, Scales, sigma_is_free
from bayesreg.runtime import Array, listed


class NoPosteriorError(ValueError, AttributeError):
    """There is no proper posterior. To ``hasattr``, its summaries are absent."""


def require_enough_rows(design: Design, scales: Scales) -> None:
    if scales.learns_sigma and design.dof <= 2:
        rows = design.totals.n_rows
        if isinstance(design, TemperedDesign):
            raise NoPosteriorError(
                f"The residuals are so persistent that the {rows} dated rows are worth only "
                f"{design.tempering.effective_n:.1f} independent ones, which is too few to learn "
                "sigma. Model changes in place of levels, use more rows, or give sigma. "
                "dependence='none' treats the rows as independent."
            )
        raise NoPosteriorError(
            f"{rows} sample(s) are too few to learn sigma: standard deviations exist only from "
            f"{rows - design.dof + 3} rows. Give sigma, or more rows, or penalise more columns."
        )


def improper_targets(design: Design, scales: Scales) -> list[int]:
    """This raises where there are too few rows for any."""
    require_enough_rows(design, scales)
    return [target for target in range(design.n_targets) if is_improper(design, scales, target)]


def is_improper(design: Design, scales: Scales, target: int) -> bool:
    """Whether the posterior piles up without bound at sigma = 0."""
    if not scales.learns_sigma:
        return False
    if not design.totals.y_squares[target]:
        return True
    if isinstance(design, LevelDesign) or design.totals.is_thin:  # only its sampler can tell
        return False
    if scales.learns_ratio and design.fits_exactly(target):
        return True
    rest = np.sum(design.response[:, target] ** 2) + design.outside[target]
    return sigma_is_free(scales) and rest <= 1e-28 * design.totals.y_squares[target]


def explain_improper(design: Design, data: Data, target: int) -> NoPosteriorError:
    """Why the posterior is improper, if the one target is an exact function that the data pin down.

    Otherwise there is no point estimate to offer either, and this raises.
    """
    y = f"The target {listed(data.targets.names[[target]])}" if len(data.targets) > 1 else "y"
    consequence = "so the posterior of sigma piles up at 0 and is improper"
    if not design.totals.y_squares[target]:
        raise NoPosteriorError(f"{y} is constant, {consequence}. Give sigma.")
    rotated = design.quick_rotation
    slack = np.concatenate(map_geometry(design, rotated, data.rows, lambda block: block.slack))
    is_unique = rotated.spectrum.rank == np.count_nonzero(design.norms)
    tied = slack > 1e-8
    if not is_unique and (design.totals.reflected or tied.mean() < 0.75):
        raise NoPosteriorError(
            f"The rows {listed(data.outline.index[tied], 20)} repeat or combine one another "
            f"exactly, in X and y, {consequence}. Drop the repeated rows, or give sigma."
        )
    reason = NoPosteriorError(
        f"{y} is an exact linear function of X, {consequence}. Drop any column that leaks y and "
        "any repeated rows, or give sigma."
    )
    if not is_unique or len(data.targets) > 1:
        raise reason
    return reason


def require_mode(family: Family) -> None:
    if not family.log_concave:
        raise ValueError(
            f"family={family.name!r} has no unique mode, so there is no point estimate. Use a "
            "Bayesian model, whose coef_ is the posterior mean."
        )


def require_few_ties(family: Family, y: Array) -> None:
    """Heavy tails can disown all but the tied rows, which then leave no noise."""
    (values, counts), prior = np.unique(y, return_counts=True), family.shape_prior
    nu = family.shape or (prior.floor if prior else math.inf)
    if len(values) > 1 and counts.max() - 1 >= nu * (len(y) - counts.max()):
        raise NoPosteriorError(
            f"{counts.max():,} of the {len(y):,} values of y are {values[counts.argmax()]:g}. "
            f"family={family.name!r} would treat all the others as outliers, so the posterior of "
            "sigma piles up at 0. Give sigma, or use another family."
        )
