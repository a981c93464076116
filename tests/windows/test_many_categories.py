"""Curves for a category whose many levels the margins and the pilot eliminate."""

import numpy as np
import pandas as pd
import pytest

import condustat as cs
from condustat._additive import reml

N_CATEGORIES, ROWS_EACH = 600, 25


@pytest.fixture(autouse=True)
def small_fits(monkeypatch):
    original = reml.inverse_root

    def checked(gram, penalty):
        assert len(gram) < N_CATEGORIES / 2
        return original(gram, penalty)

    monkeypatch.setattr(reml, "inverse_root", checked)


def confounded(n_columns):
    """Independent noise of variance 1, under a trend that the categories' levels run against."""
    rng = np.random.default_rng(0)
    codes = np.arange(N_CATEGORIES).repeat(ROWS_EACH)
    place = rng.random(N_CATEGORIES)[codes]
    x = place + rng.random(len(codes))
    y = (6 * x - 10 * place)[:, None] + rng.standard_normal((len(codes), n_columns))
    z = pd.DataFrame({"firm": pd.Categorical(codes), "x": x})
    return z, y, z.groupby("firm", observed=True).mean().reset_index()


@pytest.mark.parametrize(("name", "width", "truth"), [("variance", 1, 1), ("kendall_tau", 2, 0)])
def test_the_trend_within_categories_is_taken_out(name, width, truth):
    z, y, at = confounded(width)
    result = cs.estimate(name, z, y, at, groups=np.arange(len(y)) // 5)
    assert result.value.mean() == pytest.approx(truth, abs=0.04)


def test_a_panel_shows_no_memory_where_there_is_none():
    rng = np.random.default_rng(1)
    codes, days = np.divmod(np.arange(N_CATEGORIES * 40), 40)
    z = {"firm": pd.Categorical(codes), "day": np.datetime64("2020-01-01") + days}
    y = 5 * rng.standard_normal(N_CATEGORIES)[codes] + rng.standard_normal(len(codes))
    at = {"firm": np.arange(50), "day": np.datetime64("2020-01-20")}
    serial, plain = (cs.estimate("mean", z, y, at, bandwidth="15D", time=t) for t in ("auto", None))
    assert np.median(serial.stderr / plain.stderr) == pytest.approx(1, abs=0.2)
