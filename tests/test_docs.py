"""The code in the README, the manual and the examples runs, and the pages are consistent."""

import doctest
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.M | re.S)

pytestmark = pytest.mark.filterwarnings("error::condustat.CondustatWarning")


def read(path):
    return path.read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(read(p))], ids=lambda p: p.name)
def test_the_code_on_a_page_runs(page):
    text, namespace = read(page), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # Blank lines keep the line numbers of a traceback those of the page.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(source, str(page), "exec"), namespace)
    assert "cs" in namespace


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda path: path.name)
def test_an_example_runs_and_reports(script, capsys, tmp_path):
    runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed
    assert not re.search(r"\bnan\b", printed, re.I)
    assert bool(list(tmp_path.glob("*.png"))) == ("savefig" in read(script))


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([\w./-]+)(?:#[^)]*)?\)", BLOCK.sub("", read(page)))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_reference_is_current():
    render = runpy.run_path(str(ROOT / "docs" / "make_api.py"))["render"]
    assert read(ROOT / "docs" / "api.md") == render(), "Run: python docs/make_api.py"


def test_the_examples_in_the_api_reference_hold():
    text = read(ROOT / "docs" / "api.md").replace("\n```\n", "\n\n")
    examples = doctest.DocTestParser().get_doctest(text, {}, "api", "api.md", 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert failed == 0 < attempted
