"""Every example runs as a user would run it, prints its finding and saves its figures."""

import os
import re
import subprocess
import sys
from pathlib import Path

import matplotlib.image
import pytest

ROOT = Path(__file__).parents[2]
_NUMBER = r"([-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?)"


def numbers(output, template):
    """The numbers at the ``#`` of each match of ``template``, in order."""
    pattern = r"\s+".join(re.escape(word) for word in template.split()).replace(r"\#", _NUMBER)
    found = [float(value) for match in re.finditer(pattern, output) for value in match.groups()]
    assert found, f"{template!r} is not in:\n{output}"
    return found


def quick_start(output):
    held_out, _, in_sample = numbers(output, "LOO R^2 # +- #, against # in sample")
    assert 0.48 < held_out < in_sample < 0.53
    routes = numbers(output, "bmi # # # # bp")
    assert max(routes) - min(routes) < 1e-3
    assert numbers(output, "prior leads by # +- # in elpd")[0] < 2
    assert "p_positive" in output


def map_is_ridge(output):
    ridge_lam, ridge_gap, lasso_lam, lasso_gap = numbers(output, "= #, and the MAP is within #")
    assert (ridge_lam, lasso_lam) == (4, 20)
    assert max(ridge_gap, lasso_gap) < 1e-10
    in_mode, in_mean = numbers(output, "# in the mode, # in the posterior mean")
    assert in_mode > in_mean == 0


def shrinkage(output):
    assert max(numbers(output, "within #")) < 1e-10
    sweep = output.split("\nlam")[1].split("The SVD")[0]
    values = numbers(sweep, "# # # #")
    assert (values[0], values[-4]) == (0, 100)
    assert values[1::4] == sorted(values[1::4], reverse=True)
    assert values[2::4] == sorted(values[2::4])
    assert numbers(output, "has # times the error")[0] > 1


def posterior_checks(output):
    assert max(numbers(output, "R-hat #")) <= 1.01
    assert min(numbers(output, "ESS #")) >= 400
    ridge, lasso = numbers(output, "cover #%")
    assert max(abs(ridge - 90), abs(lasso - 90)) < 4
    assert numbers(output, "only #% lie")[0] < numbers(output, "#% of the replicated")[0] / 5


def honest_validation(output):
    inflation, se = numbers(output, "Naive CV reports # +- # more")
    assert inflation > 3 * se
    psis, ours = numbers(output, "off by #")
    assert psis > 20
    assert abs(ours) < 1


def ridge_or_lasso(output):
    dense, sparse = output.split("With three real signals")
    assert "Ridge is more accurate" in dense
    assert "Ridge is more stable" in dense
    assert "The lasso is more accurate" in sparse


def walk_forward(output):
    assert numbers(output, "# forecasts, 1971-01 to 2002-12") == [384]
    scores = numbers(output, "R^2 # +- #")[::2]
    assert len(scores) == 4
    assert max(map(abs, scores)) < 0.1  # any more would mean that the future leaked in
    assert 90 < numbers(output, "cover #%")[0] < 99
    follows, constant = numbers(output, "the share is #%")
    assert follows > constant


def custom_model(output):
    assert len(numbers(output, ": # ESS/s.")) == 2
    assert numbers(output, "root mean square of # Monte Carlo errors")[0] < 1.5


def partial_pooling(output):
    few, alone, pooled, many, big_alone, big_pooled = numbers(
        output, "has # houses. Alone it lies # from the mean county, and pooled #."
    )
    assert (few, many) == (2, 116)
    assert 0 < pooled < alone / 2
    assert big_pooled / big_alone > 0.8
    ignored, known, new = numbers(output, "ignored: #") + numbers(output, "county: #")
    assert known > max(ignored, new) + 0.05


def classification(output):
    bayesian, overfitted = numbers(output, "wrong about #%")
    assert bayesian < 5 < overfitted


def short_list(output):
    assert 1 <= numbers(output, "Keeping # of 751")[0] < 15


CHECKS = {
    "01_quick_start": (quick_start, 1),
    "02_map_is_ridge": (map_is_ridge, 3),
    "03_shrinkage": (shrinkage, 1),
    "04_posterior_checks": (posterior_checks, 9),
    "05_honest_validation": (honest_validation, 1),
    "06_ridge_or_lasso": (ridge_or_lasso, 1),
    "07_walk_forward": (walk_forward, 1),
    "08_custom_model": (custom_model, 1),
    "09_partial_pooling": (partial_pooling, 1),
    "10_classification": (classification, 1),
    "11_short_list": (short_list, 1),
}


@pytest.mark.parametrize("name", sorted({path.stem for path in ROOT.glob("examples/*.py")}))
@pytest.mark.slow
def test_example(name, tmp_path):
    assert name in CHECKS, "Add this example's finding to CHECKS."
    check, figure_count = CHECKS[name]
    done = subprocess.run(
        [sys.executable, ROOT / "examples" / f"{name}.py"],
        cwd=tmp_path,
        env=os.environ | {"MPLBACKEND": "Agg", "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    check(done.stdout)
    figures = list(tmp_path.glob("figures/*.png"))
    assert len(figures) == figure_count
    assert all(matplotlib.image.imread(figure)[..., :3].std() > 0.05 for figure in figures)
