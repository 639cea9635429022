"""Our default posteriors written as ordinary PyMC models, and sampled by nutpie."""

import math
import time
from typing import TYPE_CHECKING, Any, NamedTuple

import arviz as az
import numpy as np
import pymc as pm
import xarray as xr
from sklearn.preprocessing import scale

import bayesreg as br
from bayesreg.model.families.base import Noise
from benchmarks.problems import Problem, generator
from benchmarks.timing import clock

if TYPE_CHECKING:
    from nutpie.sample import CompiledModel

CHAINS, DRAWS, LEAST_DRAWS = 4, 1000, 100
_COMPARED = ["beta", "intercept", "sigma", "scale", "relative_scale", "shape"]


class NutsRun(NamedTuple):
    """What nutpie did in the time allowed. ``ess`` is NaN if it made too few draws to judge."""

    chains: int
    draws: int
    compiling: float
    tuning: float
    drawing: float
    ess: float = math.nan
    r_hat: float = math.nan
    divergences: int = 0
    sigma: float = math.nan

    @property
    def ess_per_second(self) -> float:
        """The rate of a full run, so that a short one pays only its share of the tuning."""
        if math.isnan(self.ess):
            return math.nan
        return self.ess / (self.tuning * self.draws / DRAWS + self.drawing)


def build_model(problem: Problem, prior: str, centred: bool, ours: Any = None) -> pm.Model:
    """X is standardised, and y if it is continuous, which suits NUTS and changes no posterior.

    ``ours`` is the fitted model that gives the family, unless that is the normal one.
    """
    noise = br.families.Normal() if ours is None else ours.fit_.model.family
    X, y = scale(problem.X), problem.y if noise.is_discrete else scale(problem.y)
    n, p = X.shape
    expected, reach = min(p / 2, n / 4), noise.reach[0]
    # A Beta(1/2, 1/2) share of signal is a half-Cauchy prior on scale / sigma.
    width = {
        "ridge": 1 / math.sqrt(p),
        "lasso": 1 / math.sqrt(2 * p),
        "horseshoe": expected / ((p - expected) * math.sqrt(n)),
    }[prior]
    family, shape = pm.Laplace if prior == "lasso" else pm.Normal, 1.0
    with pm.Model() as model:
        if noise.is_discrete:
            sigma = math.sqrt(ours.fit_.model.null_variance)
        else:
            sigma = pm.Deterministic("sigma", pm.math.exp(pm.Flat("log_sigma")))
        spread = pm.Deterministic("scale", sigma * pm.HalfCauchy("relative_scale", width))
        if noise.is_discrete and prior != "horseshoe":
            pm.Potential("taper", -((spread / width / reach) ** 2) / 2)
        if prior == "horseshoe":
            spread = spread * pm.HalfCauchy("local", 1, shape=p)
        if centred:
            beta = family("beta", 0, spread, shape=p)
        else:
            beta = pm.Deterministic("beta", spread * family("unit", 0, 1, shape=p))
        if noise.is_discrete and prior == "horseshoe":
            pm.Potential("slab", -((beta / reach) ** 2).sum() / 2)
        if own := noise.shape_prior:
            shape = own.floor + pm.LogNormal("shape", math.log(own.median), own.log_sd)
        eta = pm.Flat("intercept") + pm.math.dot(X, beta)
        kind, parameters = noise.pymc_distribution(eta, Noise(sigma, shape))
        kind("y", **parameters, observed=y)
    return model


def run_nutpie(
    problem: Problem, prior: str, centred: bool, allowed: float, ours: Any = None
) -> NutsRun:
    """Run whole chains while another fits in ``allowed`` seconds. Only the first is ever cut."""
    import nutpie

    compiled, compiling = clock(
        lambda: nutpie.compile_pymc_model(build_model(problem, prior, centred, ours))
    )
    seeds = generator("nutpie", problem.name, prior, centred).integers(2**31, size=CHAINS)
    trees, tuning, drawing = [], 0.0, 0.0
    for seed in seeds:
        tree, to_tune, to_draw = _run_chain(compiled, int(seed), None if trees else allowed)
        trees.append(tree)
        tuning, drawing = tuning + to_tune, drawing + to_draw
        if (tuning + drawing) * (1 + 1 / len(trees)) > allowed:
            break
    run = NutsRun(len(trees), trees[0]["posterior"].sizes["draw"], compiling, tuning, drawing)
    if run.draws < LEAST_DRAWS:
        return run
    names = [name for name in _COMPARED if name in trees[0]["posterior"]]
    posterior = xr.concat([tree["posterior"].to_dataset()[names] for tree in trees], "chain")
    ess, r_hat = worst_diagnostics(posterior)
    return run._replace(
        ess=ess,
        r_hat=r_hat,
        divergences=sum(int(tree["sample_stats"]["diverging"].sum()) for tree in trees),
        sigma=float(np.mean(posterior.get("sigma", math.nan)) * problem.y.std()),
    )


def _run_chain(
    compiled: "CompiledModel", seed: int, cap: float | None
) -> tuple[xr.DataTree, float, float]:
    """One chain at nutpie's default tuning, with its seconds of tuning and of drawing."""
    import nutpie

    start = tuned = time.perf_counter()

    def note_progress(chains: list) -> None:
        nonlocal tuned
        if chains[0].tuning:
            tuned = time.perf_counter()

    sampler = nutpie.sample(
        compiled,
        draws=DRAWS,
        chains=1,
        seed=seed,
        progress_bar=False,
        progress_callback=note_progress,
        save_warmup=False,
        blocking=False,
    )
    try:
        tree = sampler.wait(timeout=cap)
    except TimeoutError:
        tree = sampler.abort()
    return tree, tuned - start, time.perf_counter() - tuned


def worst_diagnostics(posterior: xr.Dataset) -> tuple[float, float]:
    """ArviZ's smallest bulk ESS and largest R-hat over every parameter."""
    posterior = posterior.drop_vars(["chain", "draw"])
    ess = az.ess(posterior)
    if posterior.sizes["chain"] == 1:  # ArviZ wants two, so compare the halves
        halves = np.array_split(np.arange(posterior.sizes["draw"] // 2 * 2), 2)
        posterior = xr.concat([posterior.isel(draw=half) for half in halves], "chain")
    r_hat = az.rhat(posterior)
    return (
        min(float(values.min()) for values in ess.data_vars.values()),
        max(float(values.max()) for values in r_hat.data_vars.values()),
    )
