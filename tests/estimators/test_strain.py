"""Interruptions, concurrency, global state and memory."""

import os
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

import bayesreg as br
from bayesreg.inference.pymc.step import WholeModelStep
from tests.cases import MODELS, seeded, simulate


@pytest.mark.parametrize(
    ("stride", "at_step"), [(1000, 1), (1000, 2), (1000, 4), (1, 1), (1, 500), (1, 3900)]
)
def test_an_interrupted_fit_stops_at_once_and_changes_nothing(stride, at_step, monkeypatch):
    if stride == 1:  # as in a long run, which can stop within a chain
        monkeypatch.setattr("bayesreg.inference.pymc.sampling.batch_size", lambda *_: 1)
    fitted, fresh = br.BayesianLasso(random_state=0).fit(*simulate(20, 3)), br.BayesianLasso()
    before, step, steps = dict(vars(fitted)), WholeModelStep.step, []

    def interrupted(self, point):
        steps.append(1)
        if len(steps) == at_step:
            raise KeyboardInterrupt
        return step(self, point)

    monkeypatch.setattr(WholeModelStep, "step", interrupted)
    for model in fitted, fresh:
        steps.clear()
        with pytest.raises(KeyboardInterrupt):
            model.fit(*simulate(30, 4))
        assert len(steps) <= at_step + 1
    assert all(vars(fitted)[name] is value for name, value in before.items())
    assert not hasattr(fresh, "coef_")


@pytest.mark.slow
def test_ctrl_c_stops_chains_in_other_processes():
    script = """
import bayesreg as br
from bayesreg.inference.pymc import sampling
from tests.cases import simulate

record = sampling._PointTrace.record
def announce(trace, *args, **kwargs):
    sampling._PointTrace.record = record
    print("sampling", flush=True)
    record(trace, *args, **kwargs)
sampling._PointTrace.record, sampling.is_nested = announce, lambda: True

model = br.BayesianLasso(draws=30_000)
try:
    model.fit(*simulate(150, 400))
except KeyboardInterrupt:
    print("fitted:", hasattr(model, "coef_"))
"""
    with subprocess.Popen(
        [sys.executable, "-c", script],
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == "sampling\n"
        os.killpg(process.pid, signal.SIGINT)
        assert process.stdout.read() == "fitted: False\n"


@pytest.mark.slow
def test_fits_in_threads_and_processes_do_not_disturb_each_other():
    jobs = [(seeded(model), *simulate(25, width)) for model in MODELS for width in (4, 30)]

    def fit(model, X, y):
        return clone(model).fit(X, y).coef_

    expected = [fit(*job) for job in jobs]
    with ThreadPoolExecutor(4) as pool:
        in_threads = list(pool.map(lambda job: fit(*job), jobs))
    for found in in_threads, Parallel(2)(delayed(fit)(*job) for job in jobs):
        for ours, theirs in zip(found, expected, strict=True):
            assert_array_equal(ours, theirs)


@pytest.mark.slow
def test_no_global_state_changes():
    script = """
import logging, random, warnings
import arviz, matplotlib, numba, numpy as np, pymc, sklearn.linear_model, threadpoolctl

def state():
    threads = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
    backend = dict.__getitem__(matplotlib.rcParams, "backend")
    return (random.getstate(), np.random.get_state()[1].tolist(), list(warnings.filters), backend,
            np.geterr(), logging.getLogger("pymc").level, threads)

before = state()
import bayesreg as br
from tests.cases import MODELS, seeded, simulate
for model in MODELS:
    seeded(model).fit(*simulate(20, 3))
print([old == new for old, new in zip(before, state())])
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert output.stdout == f"{[True] * 7}\n", output


def test_requests_that_cannot_fit_are_refused_at_once():
    X, y = simulate(10, 3000)
    with pytest.raises(MemoryError, match=r"GB.*Lower draws"):
        br.BayesianLasso(draws=10**7).fit(X, y)
    with pytest.raises(MemoryError, match=r"GB.*Lower draws"):
        br.BayesianRidge().fit(X, y).sample(10**7)


@pytest.mark.parametrize("shape", [(60_000, 40), (80, 30_000)])
def test_peak_memory_is_within_three_times_x(shape):
    br.BayesianRidge().fit(*simulate(9, 2)).loo()
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal(shape), rng.standard_normal(shape[0])
    tracemalloc.start()
    model = br.BayesianRidge().fit(X, y)
    model.summary(), model.loo()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * X.nbytes
