"""`rolling` against equation (1), pandas and SciPy, through each of its algorithms."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import problems
import pytest
import reference
from distributed import Client
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import condustat as cs

pytestmark = pytest.mark.filterwarnings("ignore:.*estimates are NaN:condustat.CondustatWarning")

KINDS = ["count", "span", "expanding", "halflife", "halflife span"]
SLIDING = ["mean", "variance", "correlation", "skewness", "kurtosis", "gini_index", "kendall_tau"]
SLIDING += ["auc", "spearman_rho", "rank_probability", "concordance_index", "theil_index"]


def windows(kind, length, days):
    """The arguments of `rolling`, and the (n, n) weights that they stand for."""
    rows = np.arange(len(days))
    lag = np.subtract.outer(*[days if "span" in kind else rows] * 2)
    size = f"{length}D" if "span" in kind else length
    options = {"on": days.astype("datetime64[D]"), "min_rows": 0}
    if kind.startswith("halflife"):
        return options | {"halflife": size}, np.tril(0.5 ** (np.abs(lag) / length))
    if kind == "expanding":
        return options, np.tril(np.ones(lag.shape))
    return options | {"window": size}, np.tril(1.0 * (lag < length))


def with_gaps(y, rng, share):
    """y with missing values, and its complete rows."""
    gappy, missing = np.array(y, ndmin=2).reshape(len(y), -1), rng.random(len(y)) < share
    gappy[missing, rng.integers(gappy.shape[1], size=missing.sum())] = np.nan
    return gappy, ~missing


@pytest.mark.parametrize("name", reference.BUILT_INS)
@settings(max_examples=12)
@given(st.sampled_from(KINDS), st.sampled_from([None, 3]), st.booleans(), st.integers(0, 10**6))
def test_every_built_in_matches_the_definition(name, kind, levels, weighted, seed):
    rng, order = np.random.default_rng(seed), reference.ORDERS[name]
    n = min(problems.MOST_ROWS[order], 24) - (order > 2)
    y, days = problems.observations(name, n, rng, levels), np.cumsum(rng.integers(0, 3, n))
    options, w = windows(kind, int(rng.integers(max(order, 2), n)), days)
    gappy, complete = with_gaps(y, rng, 0.15 * (seed % 2))
    weights = rng.uniform(0.5, 2, n) if weighted else None
    w = w * complete * (weights if weighted else 1)
    found = cs.rolling(name, gappy, sample_weight=weights, **options).value
    # In floats the reference turns 0/0 into a ratio of rounding errors.
    _, parts = reference.BUILT_INS[name]
    divisors = [reference.values(g, k, y, w) for g, k in parts[1:]]
    clear = ~np.any(np.abs(divisors).reshape(-1, n) < 1e-9, axis=0)
    assert_allclose(found[clear], reference.built_in(name, y, w)[clear], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("order", "n"), [(1, 300), (2, 300), (3, 14)])
@pytest.mark.parametrize("compile", [False, True])
def test_a_users_g_matches_the_definition(kind, order, n, compile):
    rng = np.random.default_rng(order)
    y, days = problems.observations(1, n, rng, 5), np.cumsum(rng.integers(0, 3, n))
    g = [np.sqrt, lambda a, b: abs(a - 2 * b) + a * b, lambda a, b, c: abs(a - b) * c][order - 1]
    options, w = windows(kind, n // 2, days)
    gappy, complete = with_gaps(y, rng, 0.1)
    found = cs.rolling(cs.Functional(g, order, compile=compile), gappy, **options).value
    values = reference.quadratic_values if order == 2 else reference.values
    with np.errstate(invalid="ignore"):
        assert_allclose(found, values(g, order, y, w * complete), rtol=1e-10)


@pytest.mark.parametrize("name", SLIDING)
@pytest.mark.parametrize("levels", [None, 7])
@pytest.mark.parametrize(
    "options",
    [
        {"window": 65},
        {"window": 257},
        {"window": 769},
        {"window": 770},
        {"window": "300D"},
        {"halflife": 8},
        {"halflife": "20D"},
        {"window": 200, "sample_weight": np.arange(7000) % 5 + 0.5},
        {},
    ],
    ids=lambda options: " ".join(map(str, options.items()))[:30],
)
def test_long_series_match_their_windows_one_by_one(name, levels, options):
    rng, n = np.random.default_rng(1), 7000 if "window" in options else 4500
    y = problems.observations(name, n, rng, levels)
    days = np.cumsum(rng.choice([0, 1, 3, 400], n, p=[0.3, 0.6, 0.0995, 0.0005]))
    if name == "spearman_rho" and {"halflife", "sample_weight"} & set(options):
        y, days, options = y[:300], days[:300], {"halflife": 8}
    result = cs.rolling(name, y, on=days.astype("datetime64[D]"), n_jobs=2, **options)
    rows = np.r_[: len(y) : 97, 2990:3010] % len(y)
    alone = result._request.select(rows).run()
    assert_allclose(result.value[rows], alone.value, rtol=1e-9, atol=1e-11)
    assert_allclose(result.n_effective[rows][~alone.empty], alone.n_effective[~alone.empty])
    serial = cs.rolling(name, y, on=days.astype("datetime64[D]"), n_jobs=1, **options)
    assert_array_equal(result.value, serial.value)


def test_a_long_window_of_kendall_matches_scipy():
    y = np.round(np.random.default_rng(2).normal(size=(60_000, 2)).cumsum(axis=1), 2)
    value = cs.rolling("kendall_tau", y, 9000).value
    for end in 9000, 33_333, 60_000:
        assert_allclose(value[end - 1], stats.kendalltau(*y[end - 9000 : end].T)[0], rtol=1e-13)


@pytest.mark.parametrize("window", [40, "36h", pd.Timedelta(days=2), None])
@pytest.mark.parametrize("min_rows", [None, 0, 10])
def test_variance_and_correlation_match_pandas(window, min_rows):
    rng = np.random.default_rng(3)
    hours = pd.Timestamp("2024-03-01", tz="Europe/Paris") + pd.to_timedelta(
        np.cumsum(rng.choice([0, 1, 2, 60], 4000, p=[0.2, 0.6, 0.19, 0.01])), "h"
    )
    frame = pd.DataFrame(with_gaps(rng.normal(size=(4000, 2)), rng, 0.03)[0], hours)

    def theirs(series):
        return (
            series.expanding(min_rows or 1) if window is None else series.rolling(window, min_rows)
        )

    ours = cs.rolling("variance", frame[0], window, min_rows=min_rows).value
    assert_allclose(ours, theirs(frame[0]).var(), atol=1e-9)
    ours = cs.rolling("correlation", frame, window, min_rows=min_rows).value
    expected = theirs(frame[0]).corr(frame[1])
    assert_allclose(ours, expected.where(np.isfinite(expected)), atol=1e-6)


@pytest.mark.parametrize("halflife", [0.3, 7, 500.0])
@pytest.mark.parametrize("share", [0, 0.2])
def test_a_halflife_matches_pandas(halflife, share):
    rng = np.random.default_rng(4)
    series = pd.Series(with_gaps(rng.normal(size=8000).cumsum(), rng, share)[0][:, 0])
    ours = cs.rolling("variance", series, halflife=halflife, min_rows=5).value
    assert_allclose(ours, series.ewm(halflife=halflife, min_periods=5).var(), rtol=1e-8)
    times = pd.to_datetime(np.cumsum(rng.integers(0, 9, 8000)), unit="h")
    span = pd.Timedelta(hours=halflife)
    ours = cs.rolling("mean", series, halflife=span, on=times).value
    assert_allclose(ours, series.ewm(halflife=span, times=times).mean(), atol=1e-9)


@pytest.mark.parametrize("name", ["mean", "variance", "correlation", "kurtosis", "gini_index"])
@pytest.mark.parametrize("window", [30, 4200])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_spike_leaves_no_trace(name, window, weighted):
    rng = np.random.default_rng(5)
    y = problems.observations(name, 10_000, rng)
    spiked, weights = y.copy(), rng.uniform(1, 2, 10_000) if weighted else None
    spiked[4321] = 1e15
    clean, found = (cs.rolling(name, v, window, sample_weight=weights).value for v in (y, spiked))
    outside = np.r_[:4321, 4321 + window : 10_000]
    assert_array_equal(found[outside], clean[outside])
    assert np.all(found[4321 : 4321 + window] != clean[4321 : 4321 + window])


@pytest.mark.parametrize("options", [{"window": 50}, {"halflife": 9}, {}])
def test_an_offset_costs_no_digits_and_a_constant_has_no_spread(options):
    y = np.round(np.random.default_rng(6).normal(size=500) * 1024) / 1024
    for name in "variance", "kurtosis", "gini_mean_difference":
        far, near = (cs.rolling(name, v, **options).value for v in (y + 2**40, y))
        assert_array_equal(far, near)
    assert np.all(cs.rolling("variance", np.full(99, 0.1), **options).value[49:] == 0)


@pytest.mark.parametrize("name", ["correlation", "kendall_tau", "spearman_rho", "hoeffding_d"])
@pytest.mark.parametrize("kind", KINDS)
def test_no_value_uses_a_later_row(name, kind):
    rng = np.random.default_rng(7)
    y, days = rng.normal(size=(200, 2)), np.arange(200) // 3
    options = windows(kind, 12, days)[0]
    whole = cs.rolling(name, y, **options).value
    start = cs.rolling(name, y[:101], **options | {"on": options["on"][:101]}).value
    assert_allclose(whole[:101], start, atol=1e-12)


@pytest.mark.parametrize("name", ["variance", "skewness", "kendall_tau", "spearman_rho"])
def test_rows_before_a_long_gap_still_make_pairs(name):
    y = problems.observations(name, 12, np.random.default_rng(8))
    days = np.r_[:10, 5000, 5001].astype("datetime64[D]")
    w = np.array([np.r_[0.5 ** (np.arange(9, -1, -1) / 2) * 1e-25, 1, 0]])
    found = cs.rolling(name, y, halflife="2D", on=days).value
    assert_allclose(found[10], reference.built_in(name, y, w, exact=True), rtol=1e-9)


@pytest.mark.parametrize("name", ["kendall_tau", "hoeffding_d"])
@pytest.mark.parametrize("kind", KINDS)
def test_workers_give_the_same_results(name, kind):
    rng = np.random.default_rng(9)
    y = with_gaps(rng.normal(size=(150, 2)), rng, 0.1)[0]
    options = windows(kind, 20, np.cumsum(rng.integers(0, 3, 150)))[0]
    alone = cs.rolling(name, y, **options)
    with ThreadPoolExecutor(2) as pool:
        shared = cs.rolling(name, y, executor=pool, **options)
        assert_allclose([shared.value, shared.stderr], [alone.value, alone.stderr], atol=1e-12)


def test_dask_workers_take_large_arrays():
    y = np.random.default_rng(11).normal(size=(30_001, 12))
    calls = [
        lambda **options: cs.rolling("kendall_tau", y[:, :2], halflife=9, **options).value,
        lambda **options: cs.pairwise("covariance", y[:, 0], y, [0, 1], bandwidth=1, **options),
    ]
    cluster = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with Client(host="127.0.0.1", **cluster) as client:
        for call in calls:
            assert_allclose(call(executor=client), call(), atol=1e-12)


def test_a_g_that_fails_or_lies_is_reported():
    y = np.r_[1.0:40, 39]
    ratio = cs.Functional(lambda a, b: 1 / abs(a - b), 2)
    assert np.isfinite(cs.rolling(ratio, np.tile(y[:20], 9), 20).value[19:]).all()
    with pytest.raises(ValueError, match="infinite"):
        cs.rolling(ratio, y, 5)
    with pytest.raises(ValueError, match="not symmetric"):
        cs.rolling(cs.Functional(np.subtract, 2, symmetric=True), y, 5)
    with pytest.raises(ZeroDivisionError):
        cs.rolling(cs.Functional(lambda a, b: 1 / 0, 2), y, 5)
    with pytest.raises(ValueError, match="evaluations"):
        cs.rolling(ratio, np.zeros(4 * 10**6))


@pytest.mark.skipif(os.name == "nt", reason="needs SIGINT")
@pytest.mark.parametrize("functional", ["spearman_rho", "concentration_index"])
def test_ctrl_c_stops_it(functional):
    y = np.random.default_rng(10).random((10**6, 2))
    assert problems.seconds_to_stop(lambda: cs.rolling(functional, y)) < 5


@pytest.mark.parametrize("constant", [slice(0), slice(4000, 4100)])
def test_a_correlation_keeps_no_trace_of_an_outlier_that_has_left(constant):
    y = np.random.default_rng(0).normal(size=(7000, 2)) + 1e8
    y[500], y[constant, 0] = 1e15, 1e8
    deviations = np.lib.stride_tricks.sliding_window_view(y[501:] - 1e8, 30, axis=0)
    a, b = (deviations - deviations.mean(axis=2, keepdims=True)).transpose(1, 0, 2)
    with np.errstate(invalid="ignore"):
        expected = (a * b).sum(axis=1) / np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1))
    one, two = (cs.rolling("correlation", y, 30, n_jobs=n).value for n in (1, 2))
    assert_array_equal(one, two)
    assert_allclose(one[530:], expected, rtol=0, atol=1e-14)


def test_a_perfect_correlation_stays_in_its_range():
    a = np.random.default_rng(0).normal(size=2000)
    values = cs.rolling("correlation", (a, -0.3 * a), 7).value[6:]
    assert -1 <= values.min() <= values.max() < -1 + 1e-13
