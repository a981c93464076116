"""The simulators against plain Monte Carlo averages, which use none of the estimators."""

import pickle
from functools import partial

import numpy as np
import pytest
from scipy import special, stats

from condustat import datasets

positive_spread = partial(datasets.spread, positive=True)
SIMULATORS = [
    datasets.dependence,
    datasets.spread,
    positive_spread,
    datasets.location,
    datasets.marker,
]
LINKS = {
    "identity": lambda x: x,
    "log": np.log,
    "logit": special.logit,
    "probit": special.ndtri,
    "atanh": np.arctanh,
}


def concordance(y1, y2):
    return np.sign(y1 - y2).prod(axis=1)


@pytest.mark.parametrize(
    ("simulate", "functional", "g"),
    [
        (datasets.dependence, "kendall_tau_a", concordance),
        (datasets.dependence, "covariance", lambda a, b: a[:, 0] * (a[:, 1] - b[:, 1])),
        (datasets.spread, "variance", lambda a, b: a * (a - b)),
        (datasets.spread, "gini_mean_difference", lambda a, b: abs(a - b)),
        (positive_spread, "variance", lambda a, b: a * (a - b)),
        (positive_spread, "gini_mean_difference", lambda a, b: abs(a - b)),
        (datasets.location, "rank_probability", np.less_equal),
        (datasets.location, "probabilistic_index", np.less),
        (None, "rank_probability", np.less_equal),
        (None, "variance", lambda a, b: a * (a - b)),
    ],
)
@pytest.mark.parametrize("cluster_size", [1, 4])
def test_theta_is_the_conditional_mean_of_g(simulate, functional, g, cluster_size):
    n = 100_000
    if simulate is None:
        data = datasets.paper_example(2 * n, rng=cluster_size)
    else:
        data = simulate(2 * n, shape="oscillating", cluster_size=cluster_size, rng=0)
    theta = data.theta(functional, data.z[:n], data.z[n:])
    residual = g(data.y[:n], data.y[n:]) - theta
    for instrument in (1, theta - theta.mean()):
        by_cluster = (residual * instrument).reshape(-1, cluster_size).sum(axis=1)
        assert abs(stats.ttest_1samp(by_cluster, 0).statistic) < 4


def gini_index(y):
    return np.abs(y - np.roll(y, 1)).mean() / (2 * y.mean())


def auc(y):
    cases, controls = y[y[:, 1] == 1, 0], y[y[:, 1] == 0, 0]
    return stats.mannwhitneyu(cases, controls).statistic / (len(cases) * len(controls))


@pytest.mark.parametrize(
    ("simulate", "functional", "statistic"),
    [
        (datasets.dependence, "kendall_tau", lambda y: stats.kendalltau(*y.T).statistic),
        (datasets.dependence, "spearman_rho", lambda y: stats.spearmanr(*y.T).statistic),
        (datasets.dependence, "correlation", lambda y: np.corrcoef(y.T)[0, 1]),
        (datasets.spread, "mean", np.mean),
        (datasets.spread, "std", np.std),
        (positive_spread, "mean", np.mean),
        (positive_spread, "std", np.std),
        (positive_spread, "gini_index", gini_index),
        (datasets.marker, "auc", auc),
    ],
)
def test_theta_matches_the_statistic_of_a_slice(simulate, functional, statistic):
    data = simulate(400_000, rng=1)
    for centre in (0.1, 0.9):
        inside = abs(data.z - centre) < 0.05
        assert statistic(data.y[inside]) == pytest.approx(
            data.theta(functional, centre)[0], rel=0.02, abs=0.01
        )


@pytest.mark.parametrize(
    ("simulate", "functional", "n_points"),
    [
        (datasets.dependence, "kendall_tau", 1),
        (datasets.dependence, "kendall_tau_a", 1),
        (datasets.spread, "mean", 1),
        (datasets.spread, "variance", 1),
        (datasets.spread, "std", 1),
        (datasets.spread, "gini_mean_difference", 1),
        (positive_spread, "gini_index", 1),
        (datasets.location, "rank_probability", 2),
        (datasets.marker, "auc", 1),
    ],
)
def test_coefficients_reproduce_theta(simulate, functional, n_points):
    for covariate in ("uniform", "normal", "lognormal"):
        for shape in ("flat", "linear", "quadratic"):
            data = simulate(40, shape=shape, covariate=covariate, n_covariates=2, rng=2)
            points = np.split(data.z, n_points)
            link, intercept, linear, quadratic = data.coefficients(functional)
            z = np.hstack(points)
            expected = intercept + z @ linear + z**2 @ quadratic
            assert LINKS[link](data.theta(functional, *points)) == pytest.approx(expected)
            assert (linear.any() or quadratic.any()) == (shape != "flat")
            assert quadratic.any() == (shape == "quadratic")


def test_paper_example():
    data = datasets.paper_example(20_000, rng=3)
    assert stats.kstest(data.z, stats.truncnorm(-1, 1).cdf).pvalue > 0.01
    truth = data.coefficients("rank_probability")
    assert (truth.link, truth.intercept) == ("probit", 0)
    assert truth.linear == pytest.approx([-(0.5**0.5), 0.5**0.5])


def test_clusters_share_z_and_noise():
    data = datasets.spread(30_001, shape="flat", cluster_size=3, rng=4)
    assert np.bincount(data.groups).tolist() == [3] * 10_000 + [1]
    assert np.array_equal(data.z[:-1:3], data.z[1::3])
    assert np.corrcoef(data.y[:-1:3], data.y[1::3])[0, 1] == pytest.approx(0.7, abs=0.02)


@pytest.mark.parametrize("simulate", SIMULATORS)
def test_seeded_finite_and_picklable(simulate):
    for shape in ("linear", "quadratic", "bumpy"):
        data = simulate(50_000, shape=shape, covariate="lognormal", rng=5)
        again = simulate(50_000, shape=shape, covariate="lognormal", rng=5)
        assert np.isfinite(data.y).all()
        assert data.groups is None
        assert np.array_equal(pickle.loads(pickle.dumps(data)).y, again.y)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: datasets.dependence(0), "n must"),
        (lambda: datasets.dependence(5, shape="cubic"), "shape"),
        (lambda: datasets.dependence(5, covariate="cauchy"), "covariate"),
        (lambda: datasets.dependence(5, cluster_size=0), "cluster_size"),
        (lambda: datasets.dependence(5).theta("auc", 0.5), "functional"),
        (lambda: datasets.dependence(5).theta("kendall_tau", 0.1, 0.5), "points"),
        (lambda: datasets.dependence(5, n_covariates=2).theta("correlation", [0, 1, 2]), "points"),
        (lambda: datasets.dependence(5).coefficients("correlation"), "polynomial"),
        (lambda: datasets.marker(5, shape="bumpy").coefficients("auc"), "polynomial"),
    ],
)
def test_bad_input_is_named(call, named):
    with pytest.raises(ValueError, match=named):
        call()
