"""The guard against jobs that are too large."""

import re
import subprocess
import sys

import pytest

from bayesreg.runtime import memory


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    limit = tmp_path / "memory.max"
    monkeypatch.setattr(memory, "_CONTAINER_LIMITS", [limit])
    limit.write_text("max\n")
    memory.require_memory(3e7, "It", "")
    limit.write_text("200000000\n")
    if sys.platform == "linux":
        with pytest.raises(MemoryError, match=r"It needs about 0.2 GB.*Use less"):
            memory.require_memory(3e7, "It", "Use less.")


@pytest.mark.skipif(sys.platform != "linux", reason="ulimit -v")
@pytest.mark.slow
def test_a_process_limit_counts():
    code = """
import resource, psutil, numpy as np, bayesreg as br
X = np.random.default_rng(0).standard_normal((20, 9000))
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9, -1))
br.BayesianLasso().fit(X, X[:, 0])
"""
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert re.search(r"needs about 1.2 GB of memory, and [01]\.\d GB is free. Lower draws", error)
