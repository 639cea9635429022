import re
import runpy
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[2]
PAGES = {
    path: path.read_text("utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in PAGES[p]], ids=lambda p: p.name
)
@pytest.mark.slow
def test_the_code_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL))
    exec(compile(code, str(page), "exec"), {"__name__": "__main__"})
    assert capsys.readouterr().out or plt.get_fignums()
    plt.close("all")


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            linked = (page.parent / target).resolve() if target else page
            assert linked.exists(), (page.name, target)
            titles = re.findall(r"^#+ (.*)", PAGES.get(linked, ""), re.MULTILINE)
            anchors = {re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in titles}
            assert not anchor or anchor in anchors, (page.name, target, anchor)


def test_the_api_reference_is_current():
    written = runpy.run_path(str(ROOT / "docs" / "write_api.py"))["page"]()
    assert written == PAGES[ROOT / "docs" / "api.md"], "Run python docs/write_api.py"


def test_the_quick_start_warns_of_nothing():
    code = re.search(r"```python\n(.*?)```", PAGES[ROOT / "README.md"], re.DOTALL)[1]
    with warnings.catch_warnings(action="error"):
        exec(code, {})
    plt.close("all")
