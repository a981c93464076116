"""The sums against exact rational arithmetic, where floating point cancels."""

import numpy as np
import pytest
import reference
from problems import estimate, observations, uneven

import condustat as cs
from condustat._functionals.built_ins import BUILT_INS

METHODS = ("auto", "enumerate")
# Dominant weights, as multiples of the rest.
HEAVY = [
    (),
    (1e7,),
    (1e20,),
    (1e12, 3e12),
    (1e20, 1e10),
    (1e16, 2e16, 3e16),
    (1e20, 1e15, 1e7, 1e9),
]


def gaps(*rows):
    """A g that an offset in y leaves as it is."""
    return uneven(*(row - rows[0] for row in rows[1:]), rows[0] - rows[-1])


def sample(name, order, heavy, seed, offset=0.0):
    rng = np.random.default_rng(seed)
    n = 6 if order > 3 else 7
    z, y = rng.random(n), observations(name, n, rng, levels=6)
    y[..., : -1 if name in reference.WITH_STATUS else None] += offset
    weight = rng.uniform(1, 2, n)
    weight[rng.permutation(n)[: len(heavy)]] = heavy
    return z, y, weight


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("name", [n for n in reference.BUILT_INS if n != "distance_correlation"])
@pytest.mark.parametrize("offset", [0.0, 1e9])
def test_built_in_with_ties_offset_and_dominant_weights(name, offset):
    for seed, heavy in enumerate(HEAVY):
        z, y, weight = sample(name, reference.ORDERS[name], heavy, seed, offset)
        options = {"bandwidth": 1.0, "sample_weight": weight}
        expected = reference.built_in(name, y, reference.weights(z, [0.4], **options), exact=True)
        for method in METHODS:
            assert_close(estimate(name, z, y, [0.4], method=method, **options).value, expected)


@pytest.mark.parametrize("part", range(3))
@pytest.mark.parametrize("offset", [0.0, 1e9])
def test_distance_covariances_with_ties_offset_and_dominant_weights(part, offset):
    """Tied heavy rows leave a variance of 10⁻¹⁸, over which the ratio would magnify rounding."""
    functional = BUILT_INS["distance_correlation"].parts[part]
    g, order = reference.BUILT_INS["distance_correlation"][1][part]
    for seed, heavy in enumerate(HEAVY):
        z, y, weight = sample("distance_correlation", order, heavy, seed, offset)
        options = {"bandwidth": 1.0, "sample_weight": weight}
        expected = reference.values(g, order, y, reference.weights(z, [0.4], **options), exact=True)
        for method in METHODS:
            actual = estimate(functional, z, y, [0.4], method=method, **options).value
            np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-13)


def test_one_outlier_costs_distance_correlation_no_digits():
    z, y, _ = sample("distance_correlation", 4, (), 0)
    y[0] = 1e15, -1e12
    expected = reference.built_in(
        "distance_correlation", y, reference.weights(z, [0.4], 1), exact=True
    )
    assert_close(estimate("distance_correlation", z, y, [0.4], bandwidth=1).value, expected)


@pytest.mark.parametrize("name", reference.ON_TUPLES)
def test_built_in_on_tuples_with_dominant_weights(name):
    order = reference.ORDERS[name]
    points, tuples = [0.2, 0.5, 0.8], [[0, 2, 1, 0, 2][:order]]
    for seed, heavy in enumerate(HEAVY):
        z, y, weight = sample(name, order, heavy, seed)
        options = {"bandwidth": 1.0, "sample_weight": weight}
        w = reference.weights(z, points, **options)
        expected = reference.built_in(name, y, w, tuples, exact=True)
        for method in METHODS:
            actual = estimate(name, z, y, points, tuples, method=method, **options)
            assert_close(actual.value, expected)


@pytest.mark.parametrize("name", reference.ON_TUPLES)
def test_built_in_on_tuples_with_an_offset(name):
    order = reference.ORDERS[name]
    points, tuples = [0.2, 0.5, 0.8], [[0, 2, 1, 0, 2][:order]]
    z, y, _ = sample(name, order, (), 0, offset=1e9)
    expected = reference.built_in(name, y, reference.weights(z, points, 1.0), tuples, exact=True)
    for method in METHODS:
        actual = estimate(name, z, y, points, tuples, method=method, bandwidth=1.0)
        assert_close(actual.value, expected)


@pytest.mark.parametrize("order", range(1, 6))
@pytest.mark.parametrize("tuples", [False, True], ids=["diagonal", "tuples"])
def test_user_g_with_ties_offset_and_dominant_weights(order, tuples):
    g = gaps if order > 1 else abs
    points, indices = ([0.3, 0.7], [[0, 1, 1, 0, 1][:order]]) if tuples else ([0.4], None)
    for seed, heavy in enumerate(HEAVY):
        z, y, weight = sample(1, order, heavy, seed, offset=1e9)
        options = {"bandwidth": 1.0, "sample_weight": weight}
        w = reference.weights(z, points, **options)
        actual = estimate(cs.Functional(g, order), z, y, points, indices, **options)
        assert_close(actual.value, reference.values(g, order, y, w, indices, exact=True))


@pytest.mark.parametrize("name", reference.BUILT_INS)
def test_gaussian_tails(name):
    """Far from the data each row outweighs the next by e⁸ or more, and all of them still count."""
    y = observations(name, 6, np.random.default_rng(3))
    z, points = np.array([3.0, 0, 5, 1, 4, 2]), [-9.0, 13.0]
    for kernel in ("gaussian", "gaussian4"):
        expected = reference.built_in(name, y, reference.weights(z, points, 1, kernel), exact=True)
        assert_close(estimate(name, z, y, points, bandwidth=1, kernel=kernel).value, expected)


@pytest.mark.parametrize("name", ["variance", "gini_mean_difference", "kendall_tau_a"])
def test_an_isolated_row_keeps_its_distant_gaussian_neighbours(name):
    z = np.array([0, 12, 12.1, 12.3, 13, -12.05])
    y = observations(name, 6, np.random.default_rng(4))
    expected = reference.built_in(name, y, reference.weights(z, [0], 1, "gaussian"), exact=True)
    assert_close(estimate(name, z, y, [0], bandwidth=1, kernel="gaussian").value, expected)


def test_a_heavy_row_far_out_in_a_gaussian_tail_counts():
    z, y, weight = np.array([0, 0.1, 0.3, 9.5]), np.array([1.0, 2, 4, 9]), np.array([1, 1, 1, 1e20])
    options = {"bandwidth": 1, "kernel": "gaussian", "sample_weight": weight}
    expected = reference.built_in("mean", y, reference.weights(z, [0], **options), exact=True)
    assert_close(estimate("mean", z, y, [0], **options).value, expected)


@pytest.mark.parametrize(
    "name",
    [
        "variance",
        "gini_mean_difference",
        "kurtosis",
        "correlation",
        "l_kurtosis",
        "concentration_index",
        "distance_correlation",
    ],
)
def test_neighbouring_windows_at_very_different_levels(name):
    """No one centre suits both windows, and the outlier that neither holds must not matter."""
    z = np.r_[np.linspace(0, 1, 6), np.linspace(2, 3, 6), 1.5]
    y = observations(name, 13, np.random.default_rng(5), levels=8)
    y[6:] += 1e9
    y[-1] = -1e15
    expected = reference.built_in(name, y, reference.weights(z, [0.5, 2.5], 0.6), exact=True)
    assert_close(estimate(name, z, y, [0.5, 2.5], bandwidth=0.6).value, expected)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_scale_of_the_weights_is_irrelevant(scale):
    z, y, weight = sample("hoeffding_d", 5, (), 0)
    w = reference.weights(z, [0.4], 1.0, sample_weight=weight)
    actual = estimate("hoeffding_d", z, y, [0.4], bandwidth=1.0, sample_weight=weight * scale)
    assert_close(actual.value, reference.built_in("hoeffding_d", y, w))


@pytest.mark.parametrize(
    ("y", "weight", "expected"),
    [(1e9 + np.array([0, 2, 7]), None, 13), ([0, 2, 7], [1, 1e-20, 1e-20], 13.25)],
)
def test_variance_by_hand(y, weight, expected):
    options = {"bandwidth": 2, "kernel": "uniform", "sample_weight": weight}
    assert_close(estimate("variance", [0, 0.5, 1], y, [0.5], **options).value, expected)


@pytest.mark.parametrize("heavy", HEAVY[1:], ids=str)
@pytest.mark.parametrize("name", [name for name, k in reference.ORDERS.items() if k == 2])
def test_dominant_weights_among_many_rows(name, heavy):
    """The heavy rows fall in different chunks. A sum over pairs with no subtraction is accurate."""
    rng = np.random.default_rng(6)
    z, y, weight = rng.random(700), observations(name, 700, rng), np.ones(700)
    weight[np.argsort(z)[[650, 20, 300, 450][: len(heavy)]]] = heavy
    w = reference.weights(z, [0.4], 1.0, sample_weight=weight)[0]
    pairs = np.outer(w, w)
    np.fill_diagonal(pairs, 0)

    def over_pairs(g, order, *_):
        if order == 1:
            return np.average(g(y.T), weights=w)
        return np.average(g(y.T[..., :, None], y.T[..., None, :]), weights=pairs)

    actual = estimate(name, z, y, [0.4], bandwidth=1.0, sample_weight=weight)
    assert_close(actual.value, reference.built_in(name, y, w, values=over_pairs))
