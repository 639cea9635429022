import gc

import matplotlib
import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

matplotlib.use("Agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _one_blas_thread():
    """The tests run a process to a core already."""
    with threadpool_limits(1):
        yield


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Two workers take half of the tests each. Let them start by compiling different samplers."""
    families = [item for item in items if "famil" in item.path.name]
    kernels = [item for item in items if item.path.name.startswith("test_kernels")]
    moved = {*families, *kernels}
    others = [item for item in items if item not in moved]
    split = max(len(items) // 2 - len(families), 0)
    items[:] = families + others[:split] + kernels + others[split:]


def pytest_collection_finish():
    """Compiling makes millions of objects, and each collection of garbage would scan them all."""
    gc.freeze()
    gc.set_threshold(100_000, 20, 100)
