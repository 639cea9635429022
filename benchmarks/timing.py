"""Measuring the time and memory of a call."""

import ctypes
import gc
import math
import re
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.report import Timing

REPEAT_FOR = 0.5  # seconds


class OverTime(BaseException):
    """Not an ``Exception``, which a peer's own error handling would swallow."""


@contextmanager
def time_cap(seconds: float | None) -> Iterator[None]:
    """Raise ``OverTime`` at the first Python instruction after the cap, where the OS has timers."""
    if seconds is None or not hasattr(signal, "setitimer"):
        yield
        return

    def interrupt(*_: object) -> None:
        raise OverTime

    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    except SystemError as error:  # how numba passes on an interrupt inside compiled code
        if signal.getitimer(signal.ITIMER_REAL)[0] > 0:
            raise
        raise OverTime from error
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def clock[T](call: Callable[[], T]) -> tuple[T, float]:
    """The result and the seconds of one call."""
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def best_of[T](
    call: Callable[[], T], repeat_for: float = REPEAT_FOR, cap: float | None = None
) -> tuple[T, float]:
    """The result, and the least seconds among repeats. Callers warm up on a small problem first.

    A call gets a second run unless the first took several times ``repeat_for``.
    """
    with time_cap(cap):
        result, seconds = clock(call)
    best = spent = seconds
    is_due = seconds < 4 * repeat_for
    while is_due:
        seconds = clock(call)[1]
        best, spent = min(best, seconds), spent + seconds
        is_due = spent < repeat_for
    return result, best


def timed(
    call: Callable[[], object], repeat_for: float = REPEAT_FOR, cap: float | None = None
) -> Timing:
    """`best_of` as a table's cell. A call that is stopped at ``cap`` seconds gives a bound."""
    try:
        return Timing(best_of(call, repeat_for, cap)[1])
    except OverTime:
        assert cap is not None
        return Timing(cap, is_bound=True)


def time_and_memory(call: Callable[[], object], repeat_for: float) -> tuple[Timing, float]:
    """The best time, and the bytes by which the first run raised resident memory at its peak."""
    before = _reset_peak_memory()
    seconds = clock(call)[1]
    extra = peak_memory() - before
    if seconds < repeat_for:
        seconds = min(seconds, timed(call, repeat_for).seconds)
    return Timing(seconds), max(extra, 0.0)


def peak_memory() -> float:
    """The most bytes that have been resident, or NaN outside Linux."""
    try:
        return 1024.0 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    except (OSError, IndexError):
        return math.nan


def _reset_peak_memory() -> float:
    # Unlike tracemalloc, the kernel's count sees LAPACK's work arrays and slows nothing.
    gc.collect(1)
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)  # or the call would reuse freed pages unseen
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return math.nan
    return peak_memory()
