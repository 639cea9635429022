"""Drawing from a posterior, and judging the draws."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesreg.inference.convergence import diagnostics, faults, warn_if_unconverged
from bayesreg.inference.draws import Draws, Run
from bayesreg.inference.posterior.exact import IndependentDraws, RidgePosterior
from bayesreg.inference.spec import Spec
from bayesreg.linalg import Rows
from bayesreg.model import Sampling
from bayesreg.runtime import require_memory

_FULL_RUN, _MOST_STRETCHES, _HOPELESS_ESS = 4000, 4, 80
_ENOUGH_INDEPENDENT = 200
_COPIES_OF_DRAWS = 4  # the trace's, each target's, the tree's, and room to work


def draw_from(spec: Spec, sampling: Sampling, nuts_rows: Rows | None = None) -> Run:
    """By our kernels, or by NUTS on the model of ``nuts_rows``."""
    (_, draws, chains), size = sampling, spec.design.width * spec.design.n_targets
    require_memory(
        _COPIES_OF_DRAWS * draws * chains * (size + 5.0),
        f"Sampling {chains} chains of {draws:,} draws of {size:,} coefficients",
        "Lower draws or chains.",
    )
    if not spec.design.has_signal:
        raise ValueError(
            "Every penalised column is constant, or a linear combination of the unpenalised "
            "columns, so this prior has nothing to act on."
            + " BayesianRidge.fit needs no draws."
            * spec.family.is_normal
        )
    from bayesreg.inference.pymc.sampling import run_kernels, run_nuts

    try:
        return (
            run_kernels(spec, _kernels, sampling)
            if nuts_rows is None
            else run_nuts(spec, nuts_rows, sampling)
        )
    except ValueError as error:
        if "compiledir" in str(error):
            error.add_note(
                "PyMC needs a folder that it can write to, by default in the home folder. Name "
                "one in the environment, as in PYTENSOR_FLAGS=base_compiledir=/tmp/pytensor."
            )
        raise


def converged_run(spec: Spec, sampling: Sampling, nuts_rows: Rows | None = None) -> Run:
    """A run with its diagnostics, after a warning if they are bad.

    The trials aim at little more than enough mixing. So where a full-length run just fails, each
    chain gets another stretch as long, and keeps every second draw.
    """
    run = draw_from(spec, sampling, nuts_rows)
    is_independent = spec.is_exact and nuts_rows is None
    if is_independent and sampling.draws * sampling.chains >= _ENOUGH_INDEPENDENT:
        return run
    table, parts = diagnostics(spec, run), [run.draws]
    is_full = nuts_rows is None and sampling.draws * sampling.chains >= _FULL_RUN
    while (
        is_full
        and faults(table, run)
        and len(parts) < _MOST_STRETCHES
        and table["ess_bulk"].min() > _HOPELESS_ESS
    ):
        again = replace(spec, model=replace(spec.model, recipes=run.recipes))
        parts.append(
            draw_from(
                again, sampling._replace(seed=[*np.ravel(sampling.seed), 11, len(parts)])
            ).draws
        )
        joined = [
            Draws(*(np.concatenate(each, axis=1) for each in zip(*own, strict=True)))
            for own in zip(*parts, strict=True)
        ]
        run = run._replace(
            draws=[Draws(*map(np.ascontiguousarray, one.every(len(parts)))) for one in joined]
        )
        table = diagnostics(spec, run)
    warn_if_unconverged(table, run)
    return run._replace(table=table)


def recipes_of(spec: Spec) -> tuple[Any, ...]:
    """How a run would make its kernels. The trials that choose them do not depend on its seed."""
    return tuple(one.recipe for one in _kernels(spec))


def _kernels(spec: Spec) -> Sequence[Any]:
    each = [(target, spec.of_target(target)) for target in range(spec.design.n_targets)]
    if spec.reads_rows:
        from bayesreg.inference.family_chain import family_chain

        return [family_chain(each[0][1])]
    if spec.is_exact:
        return [IndependentDraws(RidgePosterior(one.design, one.scales, at)) for at, one in each]
    from bayesreg.inference.chains import chosen_chain

    return [chosen_chain(one, target) for target, one in each]
