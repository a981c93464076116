"""The LaTeX table compiles, and shows the user's names as typed."""

import shutil
import subprocess

import numpy as np
import pytest

import condustat as cs

LABELS = [
    "A",
    "<b>",
    r"\input{x}",
    "#1 ~ ^2 | $x$",
    "a--b",
    "Zürich",
    "Łódź",
    "α ≤ β",
    "東京",
    "a\nb",
]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    data = {
        "a & b_50%": rng.random(400),
        "[g]": np.resize(LABELS, 400),
        "*x": rng.random(400) * 1e6,
    }
    data["y_{1}"] = rng.normal(size=400)
    return cs.regress("mean", "`y_{1}` ~ s(`a & b_50%`) + `[g]` + `*x`", data).summary().as_latex()


def test_names_are_escaped(table):
    assert r"s(a \& b\_50\%) & " in table
    assert r"{[}g]=\textless{}b\textgreater{} & " in table
    assert r"\input" not in table
    assert r"\times 10^{-" in table


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_it_compiles_without_packages(table, tmp_path):
    source = f"\\documentclass{{article}}\\begin{{document}}\n{table}\\end{{document}}\n"
    (tmp_path / "t.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout[-2000:].decode(errors="replace")
