"""Time adelie, in its own environment. external.py describes the exchange."""

import sys
import time

try:
    import adelie
    import numpy as np
except ImportError:
    sys.exit(3)


def solve(problem_path: str, answer_path: str) -> None:
    """Read a problem, solve it repeatedly, and write the best time and the coefficients."""
    numbers = np.fromfile(problem_path)
    n_rows, n_columns = numbers[:2].astype(int)
    tolerance, repeat_for = numbers[3:5]
    entries, y, alphas = np.split(numbers[5:], [n_rows * n_columns, n_rows * (n_columns + 1)])
    X = entries.reshape((n_rows, n_columns), order="F")
    options = {} if np.isnan(tolerance) else {"tol": tolerance, "max_iters": 10**9}
    times: list[float] = []
    print("started", flush=True)
    while sum(times) < repeat_for:
        start = time.perf_counter()
        state = adelie.grpnet(
            X,
            adelie.glm.gaussian(y),
            lmda_path=alphas,
            early_exit=False,
            progress_bar=False,
            **options,
        )
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            print("solved", flush=True)
    np.concatenate([[min(times)], state.betas.toarray().ravel()]).tofile(answer_path)
    print("written", flush=True)


if __name__ == "__main__":
    print(adelie.__version__, flush=True)
    for _ in sys.stdin:
        solve(*sys.argv[1:])
