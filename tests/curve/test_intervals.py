"""Standard errors, intervals and bands of `estimate`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from scipy.stats import t as student

import condustat as cs

AT = np.linspace(0, 1, 9)


def half_width(limits):
    return (limits[:, 1] - limits[:, 0]) / 2


def test_influence_is_the_derivative_by_each_input_rows_log_weight():
    data = cs.datasets.dependence(120, rng=0)
    curve = cs.estimate("kendall_tau", data.z, data.y, AT, bandwidth=0.3)
    influence = curve.influence()
    for row in (0, 57, 119):
        nudges = np.exp(np.outer([1e-5, -1e-5], np.arange(120) == row))
        up, down = (
            cs.estimate("kendall_tau", data.z, data.y, AT, bandwidth=0.3, sample_weight=w).value
            for w in nudges
        )
        assert_allclose(influence[row], (up - down) / 2e-5, atol=1e-9)
    assert_allclose(curve.cov(), influence.T @ influence, atol=1e-15)
    assert_allclose(curve.stderr**2, curve.cov().diagonal())


def test_groups_sum_the_influence_within_clusters():
    data = cs.datasets.spread(600, cluster_size=6, rng=0)
    plain, robust = (
        cs.estimate("variance", data.z, data.y, AT, bandwidth=0.3, groups=groups)
        for groups in (None, data.groups)
    )
    totals = plain.influence().reshape(100, 6, -1).sum(axis=1)
    assert_allclose(robust.value, plain.value)
    assert_allclose(robust.influence(), totals, atol=1e-14)
    assert_allclose(robust.cov(), totals.T @ totals * 100 / 99, atol=1e-14)
    assert half_width(robust.conf_int()).mean() > 1.3 * half_width(plain.conf_int()).mean()


def test_few_clusters_get_students_quantile():
    data = cs.datasets.spread(20_000, shape="flat", rng=0)
    groups = np.arange(20_000) % 4
    curve = cs.estimate("mean", data.z, data.y, AT, bandwidth=0.3, degree=2, groups=groups)
    assert (half_width(curve.conf_int()) > student.ppf(0.975, 3) * curve.stderr).all()


def test_a_window_inside_one_cluster_has_unknown_noise():
    data = cs.datasets.dependence(800, rng=0)
    thirds = (3 * data.z).astype(int)
    curve = cs.estimate("kendall_tau", data.z, data.y, [0.5], bandwidth=0.1, groups=thirds)
    with pytest.warns(cs.CondustatWarning, match="1 of 1 .* too few clusters") as caught:
        frame = curve.to_frame()
    assert len(caught) == 1
    assert frame[["lower", "upper"]].to_numpy().tolist() == [[-1, 1]]
    assert np.isnan([curve.stderr[0], curve.cov()[0, 0]]).all()


def test_clusters_that_are_the_categories_have_unknown_noise():
    data = cs.datasets.spread(600, rng=0)
    labels = np.tile(["a", "b", "c"], 200)
    curve = cs.estimate("mean", {"z": data.z, "site": labels}, data.y, groups=labels)
    with pytest.warns(cs.CondustatWarning, match="too few clusters"):
        assert np.isinf(curve.conf_band()).all()


def test_a_few_long_blocks_still_cover():
    hits = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        z = rng.random(800)
        blocks = (10 * z).astype(int)
        y = z + 0.5 * rng.normal(size=10)[blocks] + rng.normal(size=800)
        lower, upper = cs.estimate("mean", z, y, AT, groups=blocks).conf_int().T
        assert np.isfinite(upper - lower).all()
        hits.append((lower < AT) & (upper > AT))
    assert np.mean(hits) > 0.92


def test_windows_without_a_rare_event_keep_some_doubt():
    z = np.linspace(0, 1, 800)
    events = np.arange(800) % 400 == 200
    lower, upper = cs.estimate("mean", z, events, [0.25, 0.5], bandwidth=0.05).conf_int().T
    assert (lower >= 0).all()
    # No event in about 70 effective rows: the rule of three gives 0.04.
    assert 0.03 < upper[1] < 0.07
    assert upper[1] < upper[0] < 1
    for y in events, np.where(z > 0.8, z * 800 // 50 % 3, 0):
        assert 0.03 < cs.estimate("variance", z, y, [0.5], bandwidth=0.05).conf_int()[0, 1] < 1


def test_a_gini_index_of_debts_is_not_confined():
    rng = np.random.default_rng(0)
    curve = cs.estimate("gini_index", rng.random(5000), rng.normal(0.3, 1, 5000), [0.5])
    (lower, upper), *_ = curve.conf_int()
    assert 1 < lower < 1 / np.sqrt(np.pi) / 0.3 < upper


def test_with_many_rows_the_interval_is_the_normal_one_of_degree_two():
    data = cs.datasets.dependence(100_000, rng=0)
    plain, quadratic = (
        cs.estimate("kendall_tau", data.z, data.y, AT, bandwidth=0.3, degree=degree)
        for degree in (0, 2)
    )
    limits = plain.conf_int(0.9)
    reach = norm.ppf(0.95) * quadratic.stderr
    assert_allclose(limits[:, 0], np.minimum(quadratic.value - reach, plain.value), atol=4e-4)
    assert_allclose(limits[:, 1], np.maximum(quadratic.value + reach, plain.value), atol=4e-4)
    # At the edges the plain estimate is many standard errors off, and the quadratic isn't.
    truth = data.theta("kendall_tau", AT)
    assert (np.abs(plain.value - truth) > 5 * plain.stderr)[[0, -1]].all()
    assert (np.abs(quadratic.value - truth) < 2 * reach).all()


def test_the_band_of_disjoint_windows_is_sidaks():
    data = cs.datasets.spread(50_000, rng=0)
    curve = cs.estimate("mean", data.z, data.y, np.arange(0.05, 1, 0.1), bandwidth=0.05)
    assert_allclose(half_width(curve.conf_band()), half_width(curve.conf_int(0.95**0.1)), rtol=0.02)


def test_the_band_of_one_repeated_point_is_its_interval():
    data = cs.datasets.spread(2000, rng=0)
    curve = cs.estimate("mean", data.z, data.y, [0.5] * 20, bandwidth=0.2)
    assert_allclose(half_width(curve.conf_band()), half_width(curve.conf_int()), rtol=0.03)


def test_the_band_barely_depends_on_how_dense_the_grid_is():
    data = cs.datasets.spread(1000, rng=0)
    coarse, dense = (
        cs.estimate("mean", data.z, data.y, np.linspace(0, 1, size), bandwidth=0.2).conf_band()
        for size in (201, 5001)
    )
    assert_allclose(half_width(dense[::25]), half_width(coarse), rtol=0.04)


@pytest.mark.parametrize(
    ("name", "columns", "low", "high"),
    [
        ("kendall_tau", [0, 1], -1, 1),
        ("correlation", [0, 1], -1, 1),
        ("spearman_rho", [0, 1], -1, 1),
        ("hoeffding_d", [0, 1], 0, 1),
        ("variance", 0, 0, np.inf),
        ("std", 0, 0, np.inf),
        ("kurtosis", 0, -np.inf, np.inf),
        ("gini_index", 0, 0, 1),
        ("rank_probability", 0, 0, 1),
    ],
)
def test_limits_are_nested_repeatable_and_in_range(name, columns, low, high):
    rng = np.random.default_rng(0)
    z = rng.random(80)
    y = np.exp(4 * z[:, None] + rng.normal(size=(80, 1)) + 0.2 * rng.normal(size=(80, 2)))
    curve = cs.estimate(name, z, y[:, columns])
    band, wide, tight = curve.conf_band(), curve.conf_int(), curve.conf_int(0.5)
    chain = np.column_stack([band[:, 0], wide[:, 0], tight, wide[:, 1], band[:, 1]])
    assert (np.diff(chain) >= 0).all()
    assert low <= chain.min() < chain.max() <= high
    assert_array_equal(band, curve.conf_band())


def test_perfect_separation_keeps_some_doubt():
    rng = np.random.default_rng(0)
    status = rng.random(200) < 0.5
    y = np.column_stack([status + 0.5 * rng.random(200), status])
    curve = cs.estimate("auc", rng.random(200), y, [0.5], bandwidth=0.3)
    (lower, upper), *_ = curve.conf_int()
    assert curve.value[0] == upper == 1
    assert 0.8 < lower < 0.99


def test_sampled_tuples_widen_the_interval():
    data = cs.datasets.spread(3000, rng=0)
    gap = cs.Functional(lambda a, b: np.abs(a - b), 2)
    exact, sampled = (
        cs.estimate(gap, data.z, data.y, [0.5], bandwidth=0.2, n_tuples=size, rng=0)
        for size in (None, 200)
    )
    assert exact.mc_error is None
    assert half_width(sampled.conf_int()) > 1.96 * sampled.mc_error > half_width(exact.conf_int())


@pytest.mark.parametrize("level", [0, 1, 95, np.nan])
@pytest.mark.parametrize("method", ["conf_int", "conf_band", "to_frame"])
def test_bad_confidence_level(method, level):
    curve = cs.estimate("mean", np.arange(20), np.arange(20) % 3, [10], bandwidth=5)
    with pytest.raises(ValueError, match="confidence_level"):
        getattr(curve, method)(level)


def test_combine_carries_its_parts_limits():
    rng = np.random.default_rng(0)
    z, y, pair = rng.random(60), rng.normal(size=60), cs.Design.explicit([0.2], [0.8])
    index, against = (
        cs.estimate(functional, z, y + 2 * z, pair, bandwidth=0.3).conf_int()
        for functional in (
            "probabilistic_index",
            cs.combine(lambda p: 1 / p - 1, "probabilistic_index"),
        )
    )
    assert_allclose(against, 1 / index[:, ::-1] - 1)


def test_a_ratio_of_several_parts_has_fiellers_shape():
    rng = np.random.default_rng(0)
    y, ratio = rng.normal([50, 0.5], 1, (200, 2)), cs.combine(np.divide, ("mean", 0), ("mean", 1))
    quotient, below = (
        cs.estimate(functional, np.zeros(200), y, [0], bandwidth=1).conf_int()
        for functional in (ratio, cs.Functional(lambda row: row[1], 1))
    )
    assert_allclose(quotient, y[:, 0].mean() / below[:, ::-1], rtol=0.005)


@pytest.mark.parametrize("name", ["hoeffding_d", "distance_correlation"])
def test_independence_is_not_ruled_out(name):
    rng = np.random.default_rng(0)
    lower = [
        cs.estimate(name, rng.random(400), rng.normal(size=(400, 2)), AT, bandwidth=0.3).conf_int()[
            :, 0
        ]
        for _ in range(30)
    ]
    assert np.mean(np.less_equal(lower, 0)) > 0.93


def test_one_positive_supports_no_interval():
    rng = np.random.default_rng(0)
    y = rng.normal(size=300), np.arange(300) == 0
    assert cs.estimate("auc", rng.random(300), y, [0.5], bandwidth=1).conf_int().tolist() == [
        [0, 1]
    ]


def test_limits_of_differences():
    data = cs.datasets.spread(20_000, shape="flat", rng=0)
    curve = cs.estimate("mean", data.z, data.y, [0.4, 0.5], bandwidth=0.3, degree=2)
    pair, intervals = np.array([[0], [1]]), curve._intervals
    limits = intervals.difference_limits(*pair, intervals.paired_correlation(*pair), 0.05)
    stderr = np.sqrt([1, -1] @ curve.cov() @ [1, -1])
    assert_allclose(half_width(limits), norm.ppf(0.975) * stderr, rtol=0.01)
    # Two differences that mirror each other miss together.
    assert_allclose(intervals.difference_alpha(pair[:, 0], pair[::-1, 0], 0.05, 0), 0.05, rtol=0.1)


def test_sparse_events_at_an_edge_borrow_no_certainty_from_the_middle():
    rng = np.random.default_rng(0)
    z, event = np.sqrt(rng.random(800)), np.arange(800) < 15
    curve = cs.estimate("auc", z, (rng.normal(size=800) + event, event), [z[event].min(), 0.7])
    edge, middle = 2 * half_width(curve.conf_int())
    assert edge > 0.9 > middle


@pytest.mark.parametrize("size", [1, [1, 2, 5]])
def test_an_event_at_the_rim_of_a_window_gives_no_certainty(size):
    y = np.zeros(1000)
    y[[0, 950, 990]] = size
    z = np.linspace(0, 1, 1000)
    upper = cs.estimate("mean", z, y, np.linspace(0.05, 0.15, 50), bandwidth=0.1, time=None)
    assert upper.conf_int()[:, 1].min() > 3 / 200


@pytest.mark.parametrize("name", ["correlation", "covariance", "kendall_tau", "kendall_tau_a"])
def test_rare_flags_that_never_meet_are_not_negatively_dependent(name):
    y = np.zeros((1000, 2))
    y[:20, 0] = y[20:40, 1] = 1
    for z in None, np.random.default_rng(0).random(1000):
        lower, upper = cs.estimate(name, z, y).conf_int().T
        assert lower.max() < 0 < upper.min()


def late_events(seed, n=3000):
    """Two flags that are independent given z, and all but absent below z = 0.25."""
    rng = np.random.default_rng(seed)
    z = rng.random(n)
    return z, 1.0 * (rng.random((n, 2)) < 0.9 / (1 + np.exp(-14 * (z[:, None] - 0.55))))


@pytest.mark.filterwarnings("ignore::condustat.CondustatWarning")
@pytest.mark.parametrize("seed", range(3))
def test_a_stretch_without_events_shows_no_correlation(seed):
    z, y = late_events(seed)
    curve = cs.estimate("correlation", z, y, np.linspace(0, 1, 41))
    assert np.nanmax(np.abs(curve.value)) < 0.3
    assert np.abs(cs.UStatRegression("correlation").fit(z, y).predict([0.05, 0.5])).max() < 0.2
    many = np.hstack([y, np.random.default_rng(0).normal(size=(len(z), 8))])
    assert np.isnan(
        cs.pairwise("correlation", z, many, [0.01], bandwidth=0.02, adjust=True)[0, 0, 1]
    )


@pytest.mark.parametrize("name", ["correlation", "kendall_tau"])
@pytest.mark.parametrize("ones_are_rare", [True, False])
def test_flags_that_are_rare_in_one_window_leave_it_in_doubt(name, ones_are_rare):
    z = np.linspace(0, 1, 2000)
    y = 1.0 * (np.random.default_rng(0).random((2000, 2)) < 0.5) * (z[:, None] > 0.5)
    y[[380, 420], 0] = y[[390, 410], 1] = 1
    curve = cs.estimate(name, z, y if ones_are_rare else 1 - y, [0.2, 0.8], bandwidth=0.1)
    rare, common = np.ptp(curve.conf_int(), axis=1)
    assert rare > 0.8 > 2 * common


@pytest.mark.parametrize("name", ["correlation", "kendall_tau"])
def test_counts_that_are_rare_in_one_window_leave_it_in_doubt(name):
    rng = np.random.default_rng(1)
    z = rng.random(2000)
    y = rng.poisson(np.where(z < 0.5, 0.04, 2)[:, None], (2000, 2))
    limits = cs.estimate(name, z, y, [0.12, 0.9], bandwidth=0.1).conf_int()
    assert limits[0, 0] < -0.1 < 0.1 < limits[0, 1]
    assert np.ptp(limits[1]) < 0.4


def test_a_category_without_events_leaves_the_other_rows_adjusted():
    rng = np.random.default_rng(0)
    z = {"x": rng.random(2000), "open": rng.random(2000) > 0.05}
    y = (10 * z["x"][:, None] + rng.normal(size=(2000, 2))) * z["open"][:, None]
    at = {"x": [0.5], "open": [True]}
    curve = cs.estimate("correlation", z, y, at, bandwidth=0.3, adjust=True)
    assert abs(curve.value[0]) < 0.1


def test_tied_items_that_often_meet_have_no_floor():
    first, second = np.random.default_rng(0).normal(size=(2, 200))
    y = np.digitize(np.c_[first, 0.95 * first + 0.31 * second], [-2, -1.5, -1, -0.4])
    overall = cs.estimate("correlation", None, y)
    assert np.ptp(overall.conf_int()) < 5 * overall.stderr[0]
