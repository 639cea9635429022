"""Judging a sampler's run."""

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from bayesreg.inference.draws import Run
from bayesreg.inference.spec import Spec
from bayesreg.runtime import warn

_HIGHEST_R_HAT, _LEAST_ESS = 1.01, 400


def diagnostics(spec: Spec, run: Run) -> pd.DataFrame:
    """R-hat and bulk ESS for every parameter. They are NaN for one that is fixed."""
    from bayesreg.statistics.diagnostics import diagnose

    tables = []
    for target, draws in enumerate(run.draws):
        if not all(np.isfinite(values).all() for values in draws):
            raise ValueError(
                "The sampler left the range of floating point numbers. Check that a given sigma or "
                "prior scale is in the units of the data."
            )
        variables = spec.variables(draws, target)
        tables += [diagnose(values) for values in variables.values() if values.ndim > 2]
        scalars = {name: values for name, values in variables.items() if values.ndim == 2}
        tables.append(diagnose(np.stack(list(scalars.values()), axis=-1)))
    vectors = zip(("beta", "term_sd"), spec.coords.values(), strict=False)
    names = [*(f"{name}[{label}]" for name, labels in vectors for label in labels), *scalars]
    r_hat, ess = map(np.concatenate, zip(*tables, strict=True))
    index = spec.targets.crossed(pd.Index(names, name="parameter"))
    return pd.DataFrame({"r_hat": r_hat, "ess_bulk": ess}, index)


def faults(table: pd.DataFrame, run: Run) -> list[str]:
    found, r_hat, ess = [], table["r_hat"], table["ess_bulk"]
    if divergences := np.sum(run.stats.get("diverging", 0)):
        found.append(f"{divergences} transitions were divergences")
    if r_hat.max() > _HIGHEST_R_HAT:
        found.append(f"the chains disagree (R-hat {r_hat.max():.3f} for {r_hat.idxmax()})")
    if ess.isna().all():
        found.append("there are too few draws to estimate the ESS")
    elif ess.min() < _LEAST_ESS:
        found.append(f"the bulk ESS is low ({ess.min():.0f} for {ess.idxmin()})")
    return found


def warn_if_unconverged(table: pd.DataFrame, run: Run) -> None:
    if found := faults(table, run):
        remedy = "Raise draws" + (", or use the default sampler" if run.sampler == "nuts" else "")
        message = f"The draws may not represent the posterior: {'; '.join(found)}. {remedy}."
        warn(message, ConvergenceWarning)
