"""What counts as a series' memory, and what that memory does to each term."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import toeplitz
from scipy.signal import lfilter

import condustat as cs
from condustat._inference.blocks import BlockModel
from condustat._inference.dependence import Dependence
from condustat._inference.sandwich import RowScores
from condustat._sums.regressors import Factor, Regressors


def months(n):
    return pd.date_range("2000", periods=n, freq="MS")


def persistent(n, rho, seed=0):
    return lfilter([1], [1, -rho], np.random.default_rng(seed).normal(size=n + 200))[200:]


def test_the_model_of_the_blocks_is_that_of_the_dense_matrices():
    n, y = 203, persistent(203, 0.8)
    x = np.array([np.ones(n), np.arange(n) / n, np.cos(np.arange(n))]).T
    units = Dependence(time=np.arange(n, dtype=np.uint32)).units(y)
    rows = RowScores(Regressors([[Factor.dense(x.T)]], np.eye(3), 1), np.ones(n), y)
    model = BlockModel.of(rows, units, bread := np.linalg.inv(x.T @ x))
    lags, rest = units.memory.autocovariances(n), np.eye(n) - x @ bread @ x.T
    noise, together = (
        toeplitz(lags * np.mean(y**2) / lags[0]),
        units.labels[:, None] == units.labels,
    )
    for found, dense in [
        (model.whole, noise),
        (model.within, noise * together),
        (model.left, rest @ noise @ rest * together),
    ]:
        assert_allclose(found, x.T @ dense @ x, rtol=1e-8)


def test_slow_noise_does_not_mask_a_season():
    t = months(144)
    y = persistent(144, 0.95) + 2 * np.sin(2 * np.pi * t.month / 12)
    fit = cs.regress("mean", 'y ~ s(t, period="365.25D")', {"t": t, "y": y})
    assert fit.wald_test().pvalue < 0.01


@pytest.mark.parametrize("size", [3, 100])
def test_a_large_break_is_no_memory(size):
    y = persistent(100, 0) + size * (np.arange(100) >= 40)
    assert cs.UStatRegression("mean").fit(months(100), y).wald_test().pvalue < 1e-3


def test_a_smooth_hump_in_a_panel_without_shocks_is_no_memory():
    i = np.arange(48).repeat(100)
    y = np.exp(-(((i - 24) / 8) ** 2)) + persistent(len(i), 0)
    model = cs.UStatRegression("mean").fit(months(48)[i], y)
    assert model.wald_test().pvalue < 0.01
    assert np.median(np.diff(model.predict_interval(months(48)))) < 0.3


@pytest.mark.parametrize("start", range(100, 106))
def test_a_brief_event_has_an_error_wherever_the_blocks_fall(start):
    t = np.arange(360)
    event = 1.0 * ((t >= start) & (t < start + 3))
    data = {"y": persistent(360, 0.8) + 15 * event, "event": event}
    assert cs.regress("mean", "y ~ event", data, time=t).wald_test("event").pvalue < 0.02
