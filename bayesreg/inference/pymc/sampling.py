"""Running ``pm.sample``."""

import math
import multiprocessing
import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import joblib
import numpy as np
import pymc as pm
from arviz_base import rc_context
from pymc.backends.ndarray import NDArray
from pymc.model.transform.optimization import freeze_model
from threadpoolctl import ThreadpoolController

from bayesreg.inference.draws import Draws, Run
from bayesreg.inference.free_variables import to_draws
from bayesreg.inference.pymc.model import PYMC_LOCK, build_model
from bayesreg.inference.pymc.step import WholeModelStep, batch_size, point_shapes, unpacked
from bayesreg.inference.spec import Spec
from bayesreg.linalg import Rows
from bayesreg.model import Sampling
from bayesreg.runtime import LONG_SECONDS, is_nested

_THREAD_POOLS = ThreadpoolController()
_SECONDS_TO_SEND_A_DRAW = 2e-4


def run_kernels(spec: Spec, choose: Callable[[Spec], Sequence[Any]], sampling: Sampling) -> Run:
    with PYMC_LOCK, _THREAD_POOLS.limit(limits=1):  # so that the draws do not depend on the cores
        kernels = choose(spec)
        per_draw = sum(kernel.seconds_per_draw for kernel in kernels)
        length = sampling.draws + max(kernel.tune for kernel in kernels)
        is_long = per_draw * length * sampling.chains > LONG_SECONDS
        # A progress bar counts PyMC's steps, so there each is one draw.
        stride = 1 if is_long else math.gcd(sampling.draws, batch_size(spec, kernels))
        shapes = point_shapes(spec, stride)
        model = _carrier(shapes)
        step = WholeModelStep(
            model.value_vars, spec=spec, kernels=kernels, stride=stride, model=model
        )
        in_parallel = is_long and per_draw > _SECONDS_TO_SEND_A_DRAW
        points, _ = _sample(
            model,
            dict(shapes),
            sampling._replace(draws=sampling.draws // stride),
            cores=_cores(sampling.chains) if in_parallel else 1,
            quiet=not is_long or is_nested(),
            tune=0,  # the step discards its own first draws
            step=step,
        )
    draws = [unpacked(spec, points, target) for target in range(len(kernels))]
    return Run(draws, kernels[0].name, {}, recipes=tuple(one.recipe for one in kernels))


@lru_cache(maxsize=16)
def _carrier(shapes: tuple[tuple[str, tuple[int, ...]], ...]) -> Any:
    """A model that only names the variables of a point, since the kernels need no graph.

    Building the real one would take longer than sampling a small model does.
    """
    with pm.Model(model=None) as model:
        for name, shape in shapes:
            pm.Flat(name, shape=shape)
    return freeze_model(model)


def run_nuts(spec: Spec, rows: Rows, sampling: Sampling) -> Run:
    with PYMC_LOCK:
        model = build_model(spec, rows)
        values, stats = _sample(
            model,
            _shapes(model),
            sampling,
            cores=1,
            quiet=is_nested(),
            tune=1000,
            nuts_sampler="pymc",
            target_accept=0.9,
        )
    return Run(_by_target(spec, values), "nuts", stats)


def _cores(chains: int) -> int:
    # A pool's worker already has its share of the cores, and forking beside threads is unsafe.
    alone = threading.current_thread() is threading.main_thread()
    alone &= multiprocessing.parent_process() is None and not is_nested()  # a bar has a thread
    return min(chains, joblib.cpu_count()) if alone else 1


def _by_target(spec: Spec, values: dict[str, np.ndarray]) -> list[Draws]:
    return [
        to_draws(
            spec, {name: spec.targets.part(array, 2, at) for name, array in values.items()}, at
        )
        for at in range(len(spec.targets))
    ]


def _shapes(model: pm.Model) -> dict[str, tuple[int, ...]]:
    return {
        model.rvs_to_values[variable].name: tuple(
            len(model.coords[dim]) for dim in model.named_vars_to_dims.get(variable.name, ())
        )
        for variable in model.free_RVs
    }


def _sample(
    model: pm.Model,
    shapes: dict[str, tuple[int, ...]],
    sampling: Sampling,
    *,
    tune: int,
    cores: int,
    **options: Any,
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Chains x draws of the points, and of the sampler's statistics."""
    trace = _PointTrace(model=model, vars=[], fn=tuple, var_shapes={}, var_dtypes={})
    trace.tune, trace.chain_count, trace.chains = tune, sampling.chains, []
    trace.points = {
        name: np.empty((sampling.chains, sampling.draws, *shape)) for name, shape in shapes.items()
    }
    try:
        with rc_context({"data.sample_dims": ["chain", "draw"]}):
            tree = pm.sample(
                sampling.draws,
                tune=tune,
                chains=sampling.chains,
                cores=cores,
                blas_cores=None,
                random_seed=np.random.Generator(np.random.SFC64(sampling.seed)),
                model=model,
                trace=trace,
                compute_convergence_checks=False,
                **options,
            )
        stats = {name: array.to_numpy() for name, array in tree["sample_stats"].data_vars.items()}
    except _Finished:
        stats = {}
    except _Interrupted:
        raise KeyboardInterrupt from None
    for chain in trace.chains:  # they refer to each other, which would keep the draws alive
        del chain.points
    return trace.points, stats


class _Interrupted(BaseException):
    """Carries Ctrl-C past PyMC, which would go on to the next chain and return what it has."""


class _Finished(BaseException):
    """Stops PyMC from building an empty tree, which takes a quarter as long as a small fit."""


class _PointTrace(NDArray):
    """Writes each point into arrays that all chains share, and never yields a partial run.

    PyMC is left with the statistics alone, so it has nothing to compile, and no draws to copy.
    """

    tune: int
    chain_count: int
    points: dict[str, np.ndarray]
    chains: list["_PointTrace"]  # PyMC makes each chain's trace by a shallow copy
    is_whole = cut_short = False

    def setup(self, *args: Any, **kwargs: Any) -> None:
        self.chains.append(self)
        super().setup(*args, **kwargs)

    def record(self, point: Any, sampler_stats: Any = None, *, in_warmup: bool) -> None:
        if not self.draw_idx and any(chain.cut_short for chain in self.chains):
            raise _Interrupted
        if (draw := self.draw_idx - self.tune) >= 0:
            for name, values in self.points.items():
                values[self.chain, draw] = point[name]
        if sampler_stats[0]:
            super().record({}, sampler_stats, in_warmup=in_warmup)
        else:
            self.draw_idx += 1

    def close(self) -> None:
        self.is_whole = self.draw_idx == self.draws
        self.cut_short = not self.is_whole

    def __len__(self) -> int:
        if self.cut_short:
            raise _Interrupted
        has_no_use = self.is_whole and not any(self.sampler_vars or ())
        if has_no_use and sum(chain.is_whole for chain in self.chains) == self.chain_count:
            raise _Finished
        return self.draw_idx
