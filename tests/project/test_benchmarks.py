import numpy as np
import pytest

from benchmarks.lasso_peers.accuracy import Trial
from benchmarks.lasso_peers.runners import EXTERNAL, PATH_PEERS
from benchmarks.report import Report, Timing, rewrite_section, speedup
from benchmarks.runner import PAGE
from benchmarks.sections import CORES


def test_a_section_is_rewritten_alone(tmp_path):
    page = tmp_path / "page.md"
    other = "\n<!-- begin b -->\nkept\n<!-- end b -->\n"
    page.write_text(f"top\n<!-- begin a -->\nold\n<!-- end a -->{other}")
    for text in ("first", "new"):
        rewrite_section(page, "a", text)
    expected = f"top\n<!-- begin a -->\n\nnew\n\n<!-- end a -->{other}"
    assert page.read_text() == expected
    with pytest.raises(ValueError, match="lacks the markers"):
        rewrite_section(page, "c", "text")
    assert page.read_text() == expected


def test_the_page_has_markers_for_every_section():
    text = PAGE.read_text(encoding="utf-8")
    for name in CORES:
        assert text.count(f"<!-- begin {name} -->") == text.count(f"<!-- end {name} -->") == 1


def test_a_failed_row_is_shown_and_the_others_are_kept():
    report = Report()
    for divisor in (0, 4):
        with report.row("Title", data=f"a|{divisor}") as row:
            row["time"] = Timing(1 / divisor)
    assert report.failures == 1
    assert report.markdown().splitlines() == [
        "### Title",
        "",
        "| data | failure | time |",
        "| --- | --- | --- |",
        r"| a\|0 | **ZeroDivisionError** |  |",
        r"| a\|4 |  | 250 ms |",
    ]


@pytest.mark.parametrize(
    ("peer", "cell"),
    [
        (Timing(3), "3.00x (≥ 2x: met)"),
        (Timing(0.5), "**0.500x (≥ 2x: missed)**"),
        (Timing(3, is_bound=True), "> 3.00x (≥ 2x: met)"),
        (Timing(1.5, is_bound=True), "> 1.50x (≥ 2x: not shown)"),
    ],
)
def test_ratios_stand_beside_their_targets(peer, cell):
    assert speedup(Timing(1), peer, 2) == cell


def test_a_missing_peer_shows_as_such(monkeypatch):
    monkeypatch.setattr(EXTERNAL["glmnet"], "interpreter", None)
    trial = Trial(PATH_PEERS["glmnet"], np.eye(3), np.arange(3.0), np.ones(1), cap=1)
    default = trial.measure()
    assert str(default.with_gap()) == str(trial.time_to_target(default)) == "not installed"
    assert speedup(Timing(1), default.timing, 2) == "n/a"
