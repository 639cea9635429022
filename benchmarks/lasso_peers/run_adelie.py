"""Time adelie on one problem, in its own environment. runners.py describes the file formats."""

import sys
import time

try:
    import adelie
    import numpy as np
except ImportError:
    sys.exit(3)


def main(problem_path: str, answer_path: str) -> None:
    """Read a problem, solve it repeatedly, and write the best time and the coefficients."""
    numbers = np.fromfile(problem_path)
    n_rows, n_columns = numbers[:2].astype(int)
    tolerance, repeat_for = numbers[3:5]
    entries, y, alphas = np.split(numbers[5:], [n_rows * n_columns, n_rows * (n_columns + 1)])
    X = entries.reshape((n_rows, n_columns), order="F")
    options = {} if np.isnan(tolerance) else {"tol": tolerance, "max_iters": 10**9}
    times: list[float] = []
    while sum(times) < repeat_for:
        start = time.perf_counter()
        state = adelie.grpnet(
            X,
            adelie.glm.gaussian(y),
            lmda_path=alphas,
            intercept=False,
            early_exit=False,
            progress_bar=False,
            **options,
        )
        times.append(time.perf_counter() - start)
    np.concatenate([[min(times)], state.betas.toarray().ravel()]).tofile(answer_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
