"""Values that break neighbouring tools: huge counts, integers, ties, offsets, dominant weights."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import condustat as cs

METHODS = ["auto", "enumerate"]
RANK_STATISTICS = ["kendall_tau", "kendall_tau_a", "spearman_rho", "hoeffding_d"]
INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]


def flat(functional, y, **options):
    """The estimate from one window in which every row has the same kernel weight."""
    n_rows = len(y[0]) if isinstance(y, tuple) else len(y)
    return cs.estimate(functional, np.zeros(n_rows), y, at=[0.0], bandwidth=1.0, **options)


def flat_value(functional, y, **options):
    return flat(functional, y, **options).value.item()


@pytest.mark.parametrize("functional", RANK_STATISTICS)
def test_counts_do_not_overflow(functional):
    a = np.arange(300_000, dtype=np.int32)
    result = flat(functional, (a, a))
    assert_allclose(result.value, 1, rtol=1e-9)
    assert np.isfinite(result.stderr).all()


def test_counts_of_tied_pairs_do_not_overflow():
    rng = np.random.default_rng(0)
    a = rng.integers(2, size=300_000)
    b = a ^ (rng.random(len(a)) < 0.25)
    assert_allclose(flat_value("kendall_tau", (a, b)), stats.kendalltau(a, b).statistic, rtol=1e-10)
    sensitivity, specificity = a[b == 1].mean(), 1 - a[b == 0].mean()
    assert_allclose(flat_value("auc", (a, b)), (sensitivity + specificity) / 2, rtol=1e-10)


@pytest.mark.parametrize("method", METHODS)
def test_small_integers_do_not_wrap(method):
    y = np.array([-100, 0, 100], np.int8)
    assert flat_value("gini_mean_difference", y, method=method) == pytest.approx(400 / 3)
    assert flat_value("variance", y, method=method) == pytest.approx(10_000)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_the_extremes_of_each_integer_type_do_not_wrap(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    y = np.array([high, low], dtype)
    distance = cs.Functional(lambda a, b: np.abs(a - b), order=2)
    assert flat_value("gini_mean_difference", y) == pytest.approx(high - low)
    assert flat_value(distance, y) == pytest.approx(high - low)
    means = cs.estimate("mean", y, [1.0, 2.0], at=y, bandwidth=dtype(100))
    assert means.value.tolist() == [1, 2]


@pytest.mark.parametrize("start", [2**53, 2**62, 2**63, 2**80])
def test_rank_statistics_tell_huge_integers_apart(start):
    a, b = [start + step for step in (0, 1, 2, 3)], [0.0, 2.0, 1.0, 3.0]
    assert flat_value("kendall_tau", (a, b)) == pytest.approx(2 / 3)
    assert flat_value("kendall_tau", list(zip(a, b, strict=True))) == pytest.approx(2 / 3)


def test_integers_that_float64_would_merge_are_refused():
    huge = 2**62 + np.array([0, 2, 7])
    with pytest.raises(ValueError, match=rf"y \(column 0\).*Subtract {2**62}"):
        flat("variance", huge)
    with pytest.raises(ValueError, match=r"z \(column 0\).*float64"):
        cs.estimate("mean", huge, [1.0, 2.0, 3.0])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("step", [1, -1])
def test_ties_in_either_column_order(step, method):
    y = ([1, 1, 2, 3], [1, 2, 2, 3])[::step]
    assert flat_value("kendall_tau_a", y, method=method) == pytest.approx(2 / 3)
    assert flat_value("kendall_tau", y, method=method) == pytest.approx(0.8)


@pytest.mark.parametrize("functional", RANK_STATISTICS)
def test_ties_ignore_row_order_and_the_sign_of_zero(functional):
    rng = np.random.default_rng(1)
    y = rng.integers(-1, 2, size=(40, 2)).astype(float)
    signed = np.where(y == 0, rng.choice([0.0, -0.0], y.shape), y)
    assert_allclose(flat_value(functional, rng.permutation(signed)), flat_value(functional, y))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("functional", "expected"),
    [("rank_probability", [1, 0.25]), ("probabilistic_index", [0.875, 0.125])],
)
def test_comparisons_run_from_the_first_point_to_the_second(functional, expected, method):
    z, y = [0, 0, 5, 5], [1, 2, 2, 3]
    for design in cs.Design.explicit([0, 5], [5, 0]), cs.Design.tuples([0, 5], 2):
        result = cs.estimate(functional, z, y, at=design, bandwidth=1, method=method)
        assert_allclose(result.value, expected)


def test_the_regression_and_auc_keep_the_direction():
    data = cs.datasets.paper_example(1000, rng=0)
    model = cs.UStatRegression("rank_probability").fit(data.z, data.y)
    assert model.predict([-0.5], [0.5]) > 0.65 > 0.35 > model.predict([0.5], [-0.5])
    assert flat_value("auc", ([1, 2, 2, 3], [0, 0, 1, 1])) == pytest.approx(0.875)


@pytest.mark.parametrize("method", METHODS)
def test_an_offset_leaves_the_variance(method):
    assert flat_value("variance", 1e9 + np.array([0, 2, 7]), method=method) == pytest.approx(13)


@pytest.mark.parametrize(
    "functional",
    ["std", "third_moment", "kurtosis", "gini_mean_difference", "covariance", "correlation"],
)
def test_an_offset_leaves_every_centred_statistic(functional):
    rng = np.random.default_rng(2)
    shape = (200, 2) if functional in ("covariance", "correlation") else 200
    z, y = rng.random(200), rng.integers(50, size=shape) / 4
    plain, shifted = (
        cs.estimate(functional, z, v, [0.3, 0.7], bandwidth=0.3) for v in (y, y + 1e9)
    )
    assert_allclose(shifted.value, plain.value, rtol=1e-9)
    assert_allclose(shifted.stderr, plain.stderr, rtol=1e-7)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shift", [0, 1, 2])
@pytest.mark.parametrize("tiny", [1e-7, 1e-20, 1e-100])
def test_a_dominant_weight_in_any_position(tiny, shift, method):
    y, weights = np.roll([0, 2, 7], shift), np.roll([1, tiny, tiny], shift)
    small = Fraction(tiny)
    variance, gini = (53 + 25 * small) / (4 + 2 * small), (9 + 5 * small) / (2 + small)
    options = {"sample_weight": weights, "method": method}
    assert flat_value("variance", y, **options) == pytest.approx(float(variance), rel=1e-9)
    assert flat_value("gini_mean_difference", y, **options) == pytest.approx(float(gini), rel=1e-9)


def test_a_dominant_kernel_weight_in_gaussian_tails():
    result = cs.estimate("variance", [0, 9.6, -9.6], [0, 2, 7], [0], bandwidth=1, kernel="gaussian")
    assert_allclose(result.value, 13.25, rtol=1e-9)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_the_scale_of_the_weights_is_irrelevant(scale):
    rng = np.random.default_rng(3)
    y, weights = rng.normal(size=30), rng.uniform(1, 2, 30)
    plain, scaled = (flat("fourth_moment", y, sample_weight=w) for w in (weights, weights * scale))
    assert_allclose([scaled.value, scaled.stderr], [plain.value, plain.stderr], rtol=1e-10)


@pytest.mark.parametrize("hold", [np.array, pd.Series, list])
def test_rank_statistics_place_infinities(hold):
    marker, status = [-np.inf, 2, 1, np.inf, np.nan, -np.inf], [0, 0, 1, 1, 0, 1]
    options = {"at": [0], "bandwidth": 1, "nan_policy": "omit"}
    assert cs.estimate("auc", [0] * 6, (hold(marker), status), **options).value[0] == 3.5 / 6
    assert cs.estimate("mean", [0] * 6, hold(marker), **options).value[0] == 1.5
