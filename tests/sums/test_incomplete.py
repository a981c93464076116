"""Incomplete U-statistics: sampled tuples and their Monte Carlo error."""

import numpy as np
import pytest
from problems import estimate, observations, uneven

import condustat as cs

POINTS = np.array([0.1, 0.5, 0.8])
G = cs.Functional(uneven, 3)
RATIO = cs.combine(np.divide, cs.Functional(uneven, 2), cs.Functional(uneven, 3))
# The functional, its kind of y, the rows, the tuples of points and the options.
CASES = {
    "order 3": (G, 1, 200, None, {}),
    "compiled": (cs.Functional(uneven, 3, compile=True), 1, 200, None, {}),
    "tuples": (G, 1, 200, [[0, 1, 2], [1, 1, 0]], {}),
    "negative weights": (G, 1, 200, None, {"degree": 1}),
    "few rows": (cs.Functional(uneven, 4), 1, 9, None, {"bandwidth": 1.0}),
    "a dominant weight": (G, 1, 50, None, {"bandwidth": 1.0, "sample_weight": [1e9] + [1] * 49}),
    "combined": (RATIO, 1, 200, None, {}),
    "built-in": ("hoeffding_d", "hoeffding_d", 200, None, {"method": "enumerate"}),
    "derived": ("kendall_tau", "kendall_tau", 200, None, {"method": "enumerate"}),
}


def run(case, **sampling):
    functional, kind, n, tuples, options = CASES[case]
    rng = np.random.default_rng(0)
    z, y = rng.random(n), observations(kind, n, rng, levels=6)
    return estimate(functional, z, y, POINTS, tuples, **{"bandwidth": 0.3} | options | sampling)


@pytest.mark.parametrize("case", CASES)
def test_mc_error_matches_the_spread_over_seeds(case):
    runs = [run(case, n_tuples=500, rng=seed) for seed in range(400)]
    values, errors = np.array([[r.value, r.mc_error] for r in runs]).swapaxes(0, 1)
    spread = values.std(axis=0, ddof=1)
    np.testing.assert_allclose(np.sqrt((errors**2).mean(axis=0)), spread, rtol=0.2)
    exact = run(case, method="auto").value
    assert np.all(np.abs(values.mean(axis=0) - exact) < 4 * spread / np.sqrt(len(runs)))


def test_nothing_is_sampled_unless_asked():
    assert run("order 3").mc_error is None


def test_the_seed_fixes_the_result():
    first, again, other = (run("order 3", n_tuples=1000, rng=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.value, again.value)
    np.testing.assert_array_equal(first.stderr, again.stderr)
    assert np.all(first.value != other.value)


@pytest.mark.parametrize("case", ["order 3", "tuples", "negative weights", "combined"])
def test_stderr_approaches_the_exact_one(case):
    sampled = run(case, n_tuples=200_000, rng=0)
    np.testing.assert_allclose(sampled.stderr, run(case).stderr, rtol=0.05)


def test_sampling_reaches_work_that_is_too_large_to_enumerate():
    """The range of eight uniform variables has mean 7/9."""

    def spread(*rows):
        return np.ptp(np.broadcast_arrays(*rows), axis=0)

    z, y = np.random.default_rng(0).random((2, 50_000))
    result = cs.estimate(
        cs.Functional(spread, 8), z, y, POINTS, bandwidth=0.3, n_tuples=20_000, rng=0
    )
    np.testing.assert_allclose(result.value, 7 / 9, atol=0.006)


def test_a_thin_window_is_nan():
    with pytest.warns(cs.CondustatWarning):
        result = cs.estimate(G, [0, 0.1, 0.2, 5], [1, 2, 4, 3], [0, 5], bandwidth=1, n_tuples=99)
    assert np.isnan(result.value).tolist() == np.isnan(result.mc_error).tolist() == [False, True]


def test_stderr_counts_the_monte_carlo_error_once():
    runs = [run("order 3", n_tuples=3e2, rng=seed) for seed in range(40)]
    expected = run("order 3").stderr ** 2 + np.mean([r.mc_error**2 for r in runs], axis=0)
    np.testing.assert_allclose(np.mean([r.stderr**2 for r in runs], axis=0), expected, rtol=0.1)
    np.testing.assert_allclose(runs[0].cov().diagonal(), runs[0].stderr ** 2)
