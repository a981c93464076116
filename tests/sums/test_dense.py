"""So many points along one covariate that their windows slide."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import problems
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import condustat as cs
from condustat._sums import dense

NAMES = ["mean", "variance", "correlation", "skewness", "kurtosis", "gini_index", "kendall_tau"]
NAMES += ["auc", "probabilistic_index"]
KERNELS = ["uniform", "epanechnikov", "biweight"]


@pytest.fixture
def slides(monkeypatch):
    """Records the number of windows in each call of the sliding sums."""
    calls, slide = [], dense.slide

    def recorded(statistic, series, *rest):
        calls.append(len(series.ranges()[0]))
        return slide(statistic, series, *rest)

    monkeypatch.setattr(dense, "slide", recorded)
    return calls


def in_batches(functional, z, y, at, **options):
    """Few points at a time never slide."""
    batches = np.array_split(at, len(at) // 100 + 1)
    return [problems.estimate(functional, z, y, batch, **options) for batch in batches]


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=10)
@given(st.sampled_from(KERNELS), st.sampled_from([None, 4]), st.booleans(), st.integers(0, 10**6))
def test_sliding_matches_the_reference(name, kernel, levels, weighted, seed):
    rng = np.random.default_rng(seed)
    z = rng.integers(0, 64, 120) / 64 if seed % 2 else rng.random(120)
    z[z > 0.6] += 0.5  # A gap wider than a window.
    y, at = problems.observations(name, 120, rng, levels), np.r_[z, -1, 0.85]
    weights = rng.uniform(0.2, 3, 120) if weighted else None
    options = {"bandwidth": 0.125, "kernel": kernel, "sample_weight": weights}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dense, "_VISITS_IN_A_STEP", 0)
        found = problems.estimate(name, z, y, at, **options).value
    w = reference.weights(z, z, **options)
    expected = reference.built_in(name, y, w, values=reference.quadratic_values)
    assert_allclose(found, [*expected, np.nan, np.nan], rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("name", [*NAMES, "spearman_rho"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_route_is_chosen_by_cost_and_changes_nothing(name, kernel, slides):
    rng = np.random.default_rng(0)
    z, y = np.round(rng.normal(size=3000), 3), problems.observations(name, 3000, rng, 50)
    at = np.r_[z[:1500], np.linspace(-5, 5, 300)]
    options = {"bandwidth": 0.7, "kernel": kernel}
    batches = in_batches(name, z, y, at[::7], **options)
    problems.estimate(name, z, y, at, bandwidth=0.01, kernel=kernel)
    assert not slides
    result = problems.estimate(name, z, y, at, n_jobs=2, **options)
    assert bool(slides) == (name != "spearman_rho" or kernel == "uniform")
    for field in "value", "n_effective":
        expected = np.concatenate([getattr(batch, field) for batch in batches])
        assert_allclose(getattr(result, field)[::7], expected, rtol=1e-9, atol=1e-10)
    assert_array_equal(result.value, problems.estimate(name, z, y, at, n_jobs=1, **options).value)


@pytest.mark.parametrize("name", ["variance", "gini_mean_difference", "fourth_moment"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_spike_is_exact_inside_its_windows_and_absent_outside(name, kernel, slides):
    z, y = np.arange(2048) / 2048, np.random.default_rng(1).normal(size=2048)
    y[1000] = 1e15
    at = np.r_[z, z[1000] + 0.25 - 2.0 ** -np.arange(12, 40)]
    options = {"bandwidth": 0.25, "kernel": kernel}
    expected = np.concatenate([batch.value for batch in in_batches(name, z, y, at, **options)])
    assert_allclose(cs.estimate(name, z, y, at, **options).value, expected, rtol=1e-8)
    assert slides


def test_periods_own_bandwidths_workers_and_a_users_g(slides):
    rng = np.random.default_rng(2)
    z, y = rng.uniform(0, 72, 1500), rng.normal(size=1500)
    g = cs.Functional(lambda a, b: abs(a - 2 * b), 2)
    widths = np.where(np.arange(1500) % 10 == 1, 9.0, 6.0)
    with ThreadPoolExecutor(2) as pool:
        result = cs.estimate(g, z, y, z, bandwidth=widths, period=24, executor=pool)
    assert slides == [1350, 1350]
    few = cs.estimate(g, z, y, z[:60], bandwidth=widths[:60], period=24)
    assert_allclose(result.value[:60], few.value, rtol=1e-11)


def test_standard_errors_follow_a_sliding_estimate(slides):
    z, y = np.random.default_rng(3).random((2, 1200))
    result = cs.estimate("std", z, y, z, bandwidth=0.4)
    assert slides
    assert_allclose(result.stderr[:50], cs.estimate("std", z, y, z[:50], bandwidth=0.4).stderr)
