"""The routes that only windows of thousands of rows take."""

import itertools

import numpy as np
import pytest
import reference
from problems import estimate, observations
from scipy.stats import kendalltau

import condustat as cs
from condustat._sums import folding

COVARIATES = {
    "uniform": lambda rng, n: rng.random(n),
    "skewed": lambda rng, n: rng.random(n) ** 6,
    "tied": lambda rng, n: rng.integers(12, size=n) / 11,
}


@pytest.mark.parametrize("covariate", COVARIATES)
@pytest.mark.parametrize("kernel", ["epanechnikov", "uniform"])
@pytest.mark.parametrize("name", ["variance", "correlation", "gini_mean_difference"])
def test_runs_of_rows_weigh_as_single_rows_do(name, kernel, covariate):
    """Sample weights, even equal ones, are applied row by row."""
    rng = np.random.default_rng(0)
    z, y = COVARIATES[covariate](rng, 30_000), observations(name, 30_000, rng) + 1e9
    y[np.abs(z - 0.6).argmin()] = 1e13
    arguments = name, z, y, np.linspace(-0.3, 1.1, 15)
    runs, rows = (
        estimate(*arguments, bandwidth=0.2, kernel=kernel, sample_weight=weight)
        for weight in (None, np.ones(len(z)))
    )
    np.testing.assert_allclose(runs.value, rows.value, rtol=1e-9)
    np.testing.assert_allclose(runs.n_effective, rows.n_effective, rtol=1e-12)


@pytest.mark.parametrize("covariate", COVARIATES)
@pytest.mark.parametrize("kernel", ["epanechnikov", "uniform"])
def test_runs_of_rows_that_two_windows_share(kernel, covariate):
    rng = np.random.default_rng(0)
    z, y = COVARIATES[covariate](rng, 30_000), rng.standard_normal(30_000)
    at = cs.Design.tuples(np.linspace(-0.3, 1.1, 15), 2)
    runs, rows = (
        estimate("variance", z, y, at, bandwidth=0.2, kernel=kernel, sample_weight=weight)
        for weight in (None, np.ones(len(z)))
    )
    np.testing.assert_allclose(runs.denominator, rows.denominator, rtol=1e-12)


@pytest.mark.parametrize("n", [60, 200, 1000, 4000, 70_000])
def test_kendall_in_trees_of_each_depth(n):
    y = np.random.default_rng(3).standard_normal((n, 2)).cumsum(axis=1)
    result = estimate("kendall_tau_a", np.zeros(n), y, [0.0], bandwidth=1.0)
    tau = kendalltau(*y.T).statistic
    np.testing.assert_allclose(result.value, tau, rtol=1e-12)
    own = np.sign(y[:20, None] - y).prod(axis=2).sum(axis=1) / (n - 1)
    np.testing.assert_allclose(result.influence()[:20, 0] * n / 2, own - tau, atol=1e-12)


@pytest.mark.parametrize("levels", [None, 3])
@pytest.mark.parametrize("n", [50, 5000])
@pytest.mark.parametrize("name", ["kendall_tau_a", "somers_d"])
def test_a_dominant_weight_cancels_nothing_in_a_tree(name, n, levels):
    rng = np.random.default_rng(3)
    z, y, weight = rng.random(n), rng.standard_normal((n, 2)), np.ones(n)
    weight[0] = 1e15
    if levels:
        y[:, 0] = rng.integers(levels, size=n)
        y[1, 0], weight[1] = y[0, 0], 1e12
    fast, general = (
        estimate(name, z, y, [0.4, 0.6], bandwidth=1.0, sample_weight=weight, method=method)
        for method in ("auto", "enumerate")
    )
    np.testing.assert_allclose(fast.value, general.value, rtol=1e-10)
    np.testing.assert_allclose(fast.stderr, general.stderr, rtol=1e-9)


@pytest.mark.parametrize("degree", [0, 2])
@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("bandwidth", [0.02, 0.2])
@pytest.mark.parametrize("name", ["covariance", "kendall_tau_a", "probabilistic_index"])
def test_tiles_of_pairs_share_their_derivatives(name, bandwidth, clustered, degree):
    rng = np.random.default_rng(5)
    z, y = rng.random(4500), observations(name, 4500, rng)
    options = {"bandwidth": bandwidth, "degree": degree}
    options["groups"] = rng.integers(200, size=len(z)) if clustered else None
    at = cs.Design.tuples(np.linspace(0, 1, 27), 2)
    one, two = (cs.estimate(name, z, y, at, n_jobs=n_jobs, **options) for n_jobs in (1, 2))
    np.testing.assert_array_equal(one.stderr, two.stderr)
    general = cs.estimate(name, z, y, at, method="enumerate", **options)
    np.testing.assert_allclose(one.stderr, general.stderr, rtol=1e-9)


@pytest.mark.parametrize("levels", [None, 1])
@pytest.mark.parametrize("trend", [0, 15])
@pytest.mark.parametrize("name", ["win_odds", "win_ratio"])
def test_odds_of_a_reversed_pair(name, trend, levels, monkeypatch):
    """With the trend, some odds are extreme, 0 or undefined. The last window is empty."""
    rng = np.random.default_rng(6)
    z = rng.random(5000)
    y = rng.standard_normal(len(z)) + trend * z
    arguments = name, z, y.round(levels or 15), cs.Design.tuples(np.linspace(0, 1.2, 12), 2)
    folded = estimate(*arguments, bandwidth=0.1)
    monkeypatch.setattr(folding, "_WORTHWHILE", np.inf)
    plain = estimate(*arguments, bandwidth=0.1)
    assert len(folded._step.means) < len(plain._step.means)
    np.testing.assert_allclose(folded.value, plain.value, rtol=1e-11)
    np.testing.assert_allclose(folded.n_effective, plain.n_effective, rtol=1e-12)
    np.testing.assert_allclose(folded.stderr, plain.stderr, rtol=1e-9, atol=1e-13)
    np.testing.assert_allclose(folded.influence(), plain.influence(), rtol=1e-7, atol=1e-12)


ROWS = np.arange(9000)
UNITS = {
    "rows": {},
    "small clusters": {"groups": ROWS // 3},
    "clusters": {"groups": ROWS % 300},
    "long clusters": {"groups": np.sqrt(ROWS).astype(int) // 20},
    "strata": {"strata": ROWS % 7},
    "clusters in strata": {"groups": ROWS % 300, "strata": ROWS % 3},
}


@pytest.mark.parametrize("units", UNITS)
@pytest.mark.parametrize(
    ("name", "degree"),
    [("variance", 0), ("gini_mean_difference", 1), ("win_ratio", 0), ("win_ratio", 2)],
)
def test_powers_of_influence_values_on_pairs(name, degree, units):
    rng = np.random.default_rng(4)
    z, y = rng.random(len(ROWS)), observations(name, len(ROWS), rng, 300)
    at = cs.Design.tuples(np.linspace(0, 1, 19), 2)
    result = estimate(name, z, y, at, bandwidth=0.15, degree=degree, **UNITS[units])
    values = result._step.influence()
    squares = values * values
    expected = np.column_stack([(squares * each).sum(axis=0) for each in (1, values, squares)])
    scale = np.abs(expected).max(axis=0)
    for n_powers in 1, 3:
        found = result._step.influence_sums(n_powers) / scale[:n_powers]
        np.testing.assert_allclose(found, (expected / scale)[:, :n_powers], atol=1e-11)
    np.testing.assert_allclose(result.stderr**2, result.cov().diagonal(), rtol=1e-9, atol=1e-18)


def by_rows(name, y, w):
    """The mean of g, from every row's comparisons with all the others."""
    total, w2 = 0.0, w * w
    for rows in np.array_split(np.arange(len(y)), 20):
        a, b = (np.sign(column[rows, None] - column) for column in y.T)
        if name == "spearman_rho":
            total += w[rows] @ ((a @ w) * (b @ w) - (a * b) @ w2)
            continue
        quadrants = [p & q for p, q in itertools.product((a >= 0, a < 0), (b >= 0, b < 0))]
        quadrants[0][np.arange(len(rows)), rows] = False
        sums = [quadrant @ w for quadrant in quadrants]
        pairs = [s * s - quadrant @ w2 for s, quadrant in zip(sums, quadrants, strict=True)]
        inner = 30 * (pairs[0] * pairs[3] + pairs[1] * pairs[2]) - 60 * np.prod(sums, axis=0)
        total += w[rows] @ inner
    return total / reference.distinct_sum(*[w[None]] * reference.ORDERS[name])[0]


@pytest.mark.parametrize("decimals", [4, 15])
@pytest.mark.parametrize("name", ["spearman_rho", "hoeffding_d"])
def test_more_ranks_than_one_tree_holds(name, decimals):
    rng = np.random.default_rng(1)
    z, y = rng.random(5000), rng.standard_normal((5000, 2)).cumsum(axis=1).round(decimals)
    w = reference.weights(z, [0.5], 0.6)[0]
    expected = by_rows(name, y, w)
    if name == "spearman_rho":
        expected /= np.sqrt(by_rows(name, y[:, [0, 0]], w) * by_rows(name, y[:, [1, 1]], w))
    result = estimate(name, z, y, [0.5], bandwidth=0.6)
    np.testing.assert_allclose(result.value, expected, rtol=1e-11)

    step = 1e-5 * rng.standard_normal(len(z))
    up, down = (
        estimate(name, z, y, [0.5], bandwidth=0.6, sample_weight=np.exp(s)) for s in (step, -step)
    )
    np.testing.assert_allclose(step @ result.influence(), (up.value - down.value) / 2, rtol=1e-6)


@pytest.mark.parametrize("heavy", [1, 1e15])
@pytest.mark.parametrize("levels", [None, 2, 300])
@pytest.mark.parametrize("name", ["rank_probability", "probabilistic_index"])
def test_pairs_of_points_across_blocks_of_sorted_rows(name, levels, heavy):
    rng = np.random.default_rng(2)
    z, y, weight = rng.random(2500), observations(name, 2500, rng, levels), np.ones(2500)
    weight[0] = heavy
    options = {"bandwidth": 0.15, "sample_weight": weight}
    at = cs.Design.tuples(np.linspace(0, 1, 21), 2)
    fast, general = (
        cs.estimate(name, z, y, at, method=method, **options) for method in ("auto", "enumerate")
    )
    np.testing.assert_allclose(fast.value, general.value, atol=1e-12)
    np.testing.assert_allclose(fast.stderr, general.stderr, rtol=1e-9, atol=1e-13)
    np.testing.assert_allclose(fast.conf_int(), general.conf_int(), atol=1e-9)
