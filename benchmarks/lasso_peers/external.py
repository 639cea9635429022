"""A peer in another interpreter, which stays up between problems because it is slow to start.

The script prints its library's version, or exits with status 3 if that is missing. Then, for each
line on its input, it reads raw doubles from the first file that it was given: n, p, the number of
alphas, the tolerance (NaN for the default), the seconds to repeat for, X by column, y and the
alphas. It prints a line before and after its first run, writes the best seconds and each row of
coefficients to the second file, and prints a last line.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from bayesreg.runtime.arrays import Array
from benchmarks.timing import time_cap


class PeerNotInstalledError(RuntimeError):
    """The peer cannot be run here."""


class ExternalSolver:
    """``version`` is known once the script has started."""

    def __init__(self, interpreter: str | None, script: str) -> None:
        self.interpreter, self.script = interpreter, Path(__file__).with_name(script)
        self.version: str | None = None
        self._process: subprocess.Popen[str] | None = None

    def solve(
        self,
        X: Array,
        y: Array,
        alphas: Array,
        tolerance: float | None,
        repeat_for: float,
        cap: float,
    ) -> tuple[Array, float]:
        """Coefficients and seconds. A run over ``cap`` seconds raises ``OverTime``."""
        header = [*X.shape, len(alphas), np.nan if tolerance is None else tolerance, repeat_for]
        try:
            if self._process is None:
                self._start()
            np.concatenate([header, X.ravel(order="F"), y, alphas]).tofile(self._problem)
            print("solve", file=self._process.stdin, flush=True)
            self._next_line()
            with time_cap(cap):
                self._next_line()
            self._next_line()
        except BaseException:
            self.close()
            raise
        numbers = np.fromfile(self._answer)
        return numbers[1:].reshape(-1, X.shape[1]), float(numbers[0])

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
            self._process = None
            self._folder.cleanup()

    def _start(self) -> None:
        if self.interpreter is None:
            raise PeerNotInstalledError(f"There is no interpreter for {self.script.name}.")
        self._folder = tempfile.TemporaryDirectory()
        self._problem, self._answer = (Path(self._folder.name, name) for name in ("in", "out"))
        self._process = subprocess.Popen(
            [self.interpreter, self.script, self._problem, self._answer],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        self.version = self._next_line()

    def _next_line(self) -> str:
        if line := self._process.stdout.readline():
            return line.strip()
        if (status := self._process.wait()) == 3:
            raise PeerNotInstalledError(f"{self.interpreter} cannot run {self.script.name}.")
        raise RuntimeError(f"{self.script.name} ended with status {status}.")
