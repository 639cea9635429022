"""Fitting more rows than the workers can hold, on a cluster that this section starts."""

import os
import threading
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import psutil

import bayesreg as br
from bayesreg.runtime.arrays import Array
from benchmarks.problems import Problem, Shape, generator, simulate
from benchmarks.report import NOT_INSTALLED, Report, duration, ratio, size
from benchmarks.sections import Settings
from benchmarks.timing import clock, peak_memory, timed

METHOD = """
`BayesianRidge().fit` on a Dask array of 100 columns, in chunks of 50,000 rows, on a loopback
`LocalCluster` of two one-thread workers limited to 2 GB each. The workers share two cores with the
scheduler. So that making the data does not hide our cost, each chunk is a different window on a
pool of 250,000 rows that every worker holds. A view costs next to nothing; a copy takes new memory,
as reading a file would, and so puts the limit to the test. "Chunks alone" makes them and does
nothing else. The floor sums each chunk's X'X in Dask. In the last table one worker's process is
killed halfway through a fit.
"""
POOL_IN_CHUNKS = 5


class Stream(NamedTuple):
    """Simulated rows that are made a chunk at a time."""

    chunks: int
    chunk: Shape
    copied: bool

    def arrays(self) -> tuple[Any, Any]:
        import dask.array as da

        rows = (self.chunk.n,) * self.chunks
        X, y = (
            da.map_blocks(window, self.chunk._asdict(), part, self.copied, chunks=chunks, meta=meta)
            for part, chunks, meta in [
                ("X", (rows, (self.chunk.p,)), np.empty((0, 0))),
                ("y", (rows,), np.empty(0)),
            ]
        )
        return X, y


@cache
def pool(chunk: Shape) -> Problem:
    return simulate(chunk._replace(n=POOL_IN_CHUNKS * chunk.n))


def window(fields: dict, part: str, copied: bool, block_id: tuple[int, ...] = ()) -> Array:
    chunk = Shape(**fields)
    start = generator("window", int(block_id[0])).integers((POOL_IN_CHUNKS - 1) * chunk.n)
    rows = getattr(pool(chunk), part)[start : start + chunk.n]
    return rows.copy() if copied else rows


def run(report: Report, settings: Settings) -> None:
    if not find_spec("distributed"):
        report.add("Larger than memory", {"Dask": NOT_INSTALLED})
        return
    from distributed import Client, LocalCluster

    chunk, most = settings.pick((Shape(50_000, 100), 400), (Shape(1000, 5), 40))
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": "CRITICAL"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="2GB", **local) as cluster,
        Client(cluster) as client,
    ):
        br.BayesianRidge().fit(*Stream(8, chunk, False).arrays())  # the workers' imports and pools
        streams = [Stream(most // share, chunk, False) for share in (4, 2, 1)]
        for stream in [*streams, Stream(most, chunk, True)]:
            time_stream(report, client, stream, settings.pick(3, 0))
        survive_a_kill(report, client, Stream(most, chunk, True))


def gram(block: Array) -> Array:
    return (block.T @ block)[None]


def time_stream(report: Report, client: Any, stream: Stream, repeat_for: float) -> None:
    X, y = stream.arrays()
    rows, width = X.shape
    labels = {
        "rows": f"{rows:,}",
        "X": size(X.nbytes),
        "chunks": "copies" if stream.copied else "views",
    }
    with report.row("Time against rows", **labels) as row:
        corners = X.map_blocks(lambda block: block[:1, :1].copy(), chunks=(1, 1), dtype=float)
        grams = X.map_blocks(gram, new_axis=2, chunks=(1, width, width), dtype=float)
        row["chunks alone"] = timed(corners.sum().compute, repeat_for / 3)
        floor = row["Dask's X'X"] = timed(grams.sum(axis=0).compute, repeat_for)
        ours = row["`fit`"] = timed(lambda: br.BayesianRidge().fit(X, y), repeat_for)
        row["a million rows"] = duration(ours.seconds / rows * 1e6)
        row["ours / X'X"] = ratio(ours.seconds / floor.seconds, at_most=1.5)
        row["a worker's peak so far"] = size(max(client.run(peak_memory).values()))


def survive_a_kill(report: Report, client: Any, stream: Stream) -> None:
    X, y = stream.arrays()
    with report.row("Losing a worker", rows=f"{len(X):,}") as row:
        expected, seconds = clock(lambda: br.BayesianRidge().fit(X, y))
        victim = psutil.Process(min(client.run(os.getpid).values()))
        timer = threading.Timer(seconds / 2, victim.kill)
        timer.start()
        try:
            model, disturbed = clock(lambda: br.BayesianRidge().fit(X, y))
            row["killed during the fit"] = "yes" if timer.finished.is_set() else "**no**"
        finally:
            timer.cancel()
        row["undisturbed"], row["with the kill"] = duration(seconds), duration(disturbed)
        change = max(
            np.abs(getattr(model, name) - getattr(expected, name)).max()
            / np.abs(getattr(expected, name)).max()
            for name in ("coef_", "coef_sd_", "intercept_", "sigma_")
        )
        row["largest relative change in the posterior"] = f"{change:.0e}"
        client.wait_for_workers(2)  # closing the cluster during a restart is noisy
