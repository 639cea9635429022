"""Judging a sampler's run."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from bayesreg.inference.spec import Spec
from bayesreg.inputs.containers import PACKAGE
from bayesreg.numerics.diagnostics import diagnose
from bayesreg.numerics.posterior import Draws

_HIGHEST_R_HAT, _LEAST_ESS = 1.01, 400


class Run(NamedTuple):
    """The draws for each target, and the sampler's own statistics by name."""

    draws: list[Draws]
    sampler: str
    stats: dict[str, np.ndarray]
    table: pd.DataFrame | None = None  # its diagnostics, once they are known


def diagnostics(spec: Spec, run: Run) -> pd.DataFrame:
    """R-hat and bulk ESS for every parameter. They are NaN for one that is fixed."""
    tables = []
    for target, draws in enumerate(run.draws):
        if not all(np.isfinite(values).all() for values in draws):
            raise ValueError(
                "The sampler left the range of floating point numbers. Check that a given sigma or "
                "prior scale is in the units of the data."
            )
        variables = spec.variables(draws, target)
        beta = variables.pop("beta")
        values = np.vstack([diagnose(beta), diagnose(np.stack(list(variables.values()), axis=-1))])
        names = [*(f"beta[{feature}]" for feature in spec.features), *variables]
        tables.append(
            pd.DataFrame(values, pd.Index(names, name="parameter"), ["r_hat", "ess_bulk"])
        )
    return tables[0] if spec.targets is None else pd.concat(tables, keys=spec.targets)


def warn_if_unconverged(table: pd.DataFrame, run: Run) -> None:
    faults = []
    r_hat, ess = table["r_hat"], table["ess_bulk"]
    if divergences := np.sum(run.stats.get("diverging", 0)):
        faults.append(f"{divergences} transitions were divergences")
    if r_hat.max() > _HIGHEST_R_HAT:
        faults.append(f"the chains disagree (R-hat {r_hat.max():.3f} for {r_hat.idxmax()})")
    if ess.isna().all():
        faults.append("there are too few draws to estimate the ESS")
    elif ess.min() < _LEAST_ESS:
        faults.append(f"the bulk ESS is low ({ess.min():.0f} for {ess.idxmin()})")
    if faults:
        remedy = "Raise draws" + (", or use the default sampler" if run.sampler == "nuts" else "")
        warnings.warn(
            f"The draws may not represent the posterior: {'; '.join(faults)}. {remedy}.",
            ConvergenceWarning,
            skip_file_prefixes=PACKAGE,
        )
