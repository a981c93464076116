"""Groups, and other windows whose rows all weigh the same, have sums of their own."""

import numpy as np
import pandas as pd
import pytest
import reference
from problems import estimate, observations

import condustat as cs

NAMES = (
    *("mean", "variance", "covariance", "correlation", "gini_index"),
    *("kendall_tau", "somers_d", "auc", "spearman_rho"),
)
each_name = pytest.mark.parametrize("name", NAMES)


def in_groups(name, sizes, levels=None):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return labels, observations(name, len(labels), rng, levels)


@each_name
@pytest.mark.parametrize("levels", [None, 2, 9])
def test_groups_of_any_size_match_the_definition(name, levels):
    sizes = [0, 1, 2, 3, 7, 8, 9, 17, 33]
    labels, y = in_groups(name, sizes, levels)
    points = np.arange(len(sizes))
    expected = reference.built_in(name, y, 1.0 * (labels == points[:, None]))
    found = estimate(name, labels, y, points, bandwidth=0.5)
    np.testing.assert_allclose(found.value, expected, rtol=1e-12, atol=1e-13)
    np.testing.assert_array_equal(found.n_effective, sizes)


@each_name
@pytest.mark.parametrize("levels", [None, 50])
def test_large_groups_match_the_weighted_sums_on_any_threads(name, levels):
    labels, y = in_groups(name, [70_001, 5000, 130], levels)
    z = pd.Categorical(labels)
    one, three = (cs.estimate(name, z, y, n_jobs=n) for n in (1, 3))
    weighted = cs.estimate(name, z, y, sample_weight=np.ones(len(y)))
    np.testing.assert_array_equal(one.value, three.value)
    np.testing.assert_allclose(one.value, weighted.value, rtol=1e-11, atol=1e-13)
    np.testing.assert_allclose(one.stderr, weighted.stderr, rtol=1e-9)


@each_name
@pytest.mark.parametrize("kernel", ["uniform", "epanechnikov", "gaussian"])
@pytest.mark.parametrize("shift", [0, 0.3])
def test_only_flat_windows_count_as_flat(name, kernel, shift):
    labels, y = in_groups(name, [9, 12, 10, 8])
    z, points = np.c_[labels % 2, labels // 2] * 1.0, np.array([[0, 1], [1, shift]])
    for columns in [0], [1], [0, 1]:
        options = {"bandwidth": 0.9 if kernel != "gaussian" else 0.1, "kernel": kernel}
        w = reference.weights(z[:, columns], points[:, columns], **options)
        found = estimate(name, z[:, columns], y, points[:, columns], **options)
        np.testing.assert_allclose(found.value, reference.built_in(name, y, w), 1e-9, 1e-12)


@pytest.mark.parametrize("name", ["variance", "correlation", "gini_mean_difference"])
def test_an_offset_and_a_first_outlier_cost_no_digits(name):
    _, y = in_groups(name, [30])
    y += 1e12
    y[0] += 1e7
    expected = reference.built_in(name, y, np.ones((1, 30)), exact=True)
    np.testing.assert_allclose(cs.estimate(name, None, y).value, expected, rtol=1e-14)


def test_a_constant_has_exactly_no_spread():
    y = np.full(1001, 0.1)
    assert cs.estimate("mean", None, y).value == 0.1
    assert cs.estimate("variance", None, y).value == 0
