"""Keeping work within memory: blocks of rows, and an early refusal of what cannot fit."""

from collections.abc import Iterator
from pathlib import Path

import psutil

_CACHE_CELLS = 2**16
_ALWAYS_FITS = 2**24
_CONTAINER_LIMITS = (
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)


class TooLargeError(MemoryError, ValueError):
    """A request needs more memory than is free."""


def blocks(count: int, width: int, least: int = 256) -> Iterator[slice]:
    """Slices of ``count`` rows that stay in cache, with at least ``least`` rows for BLAS's sake."""
    size = max(least, _CACHE_CELLS // max(width, 1))
    return (slice(start, min(start + size, count)) for start in range(0, max(count, 1), size))


def require_memory(cells: float, what: str, remedy: str) -> None:
    """Refuse ``what`` unless ``cells`` float64 values fit in the free memory."""
    if cells > _ALWAYS_FITS and 8 * cells > (free := free_memory()):
        raise TooLargeError(
            f"{what} needs about {8 * cells / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB "
            f"is free. {remedy}"
        )


def free_memory() -> float:
    """In bytes: the least that the machine, the process's limits and any container leave."""
    process, room = psutil.Process(), [psutil.virtual_memory().available]
    used = process.memory_info()
    if psutil.LINUX:
        limits = {psutil.RLIMIT_AS: used.vms, psutil.RLIMIT_DATA: used.data}
        room += [
            most - size for kind, size in limits.items() if (most := process.rlimit(kind)[0]) >= 0
        ]
        texts = (path.read_text().strip() for path in _CONTAINER_LIMITS if path.exists())
        room += [int(text) - used.rss for text in texts if text.isdigit()]
    return max(min(room), 0)
