"""Holding everybody to the same cores, and saying what they ran on."""

import os
import platform
import re
import sys
from importlib.metadata import version
from pathlib import Path

import psutil
from threadpoolctl import threadpool_info

ONE_THREAD = dict.fromkeys(
    [
        "LOKY_MAX_CPU_COUNT",
        "MKL_NUM_THREADS",
        "NUMBA_NUM_THREADS",
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "RAYON_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
    ],
    "1",
)
# Listed where the section has imported them.
_MODULES = "numpy scipy sklearn numba pymc arviz dask nutpie celer skglm fastridge"


def pin(cores: int | None) -> str:
    """Confine this process and its children to so many cores, and say what was done."""
    if cores is None or not hasattr(os, "sched_setaffinity"):
        return "one thread a process, unpinned,"
    chosen = sorted(os.sched_getaffinity(0))[-cores:]
    os.sched_setaffinity(0, chosen)
    return "one pinned core" if len(chosen) == 1 else f"{len(chosen)} pinned cores"


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = named[1] if named else platform.processor() or platform.machine()
    memory = psutil.virtual_memory().total / 1e9
    return f"{processor} ({os.cpu_count()} cores, {memory:.0f} GB, {platform.system()})"


def software(others: dict[str, str]) -> str:
    """``others`` are the versions of peers that ran outside this interpreter."""
    loaded = [name for name in _MODULES.split() if name in sys.modules]
    packages = [name.replace("sklearn", "scikit-learn") for name in loaded]
    versions = {"Python": platform.python_version()} | {name: version(name) for name in packages}
    kernels = {
        f"{pool['internal_api']} {pool['version']} ({pool.get('architecture', 'default')} kernel)"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    listed = ", ".join(f"{name} {number}" for name, number in (versions | others).items())
    return f"{listed}. BLAS: {', '.join(sorted(kernels)) or 'the system library'}"
