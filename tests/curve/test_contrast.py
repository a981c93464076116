"""Differences between the curves of categories, and estimates without covariates."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import condustat as cs
from condustat._inference import influence

RNG, N = np.random.default_rng(0), 3000
Z = pd.DataFrame({"x": RNG.random(N), "g": RNG.choice([*"abc"], N)})
SCHOOL = (Z.x * 150).astype(int) * 7 % 60
Y = Z.x * (Z.g == "b") + RNG.normal(0, 0.5, N) + RNG.normal(0, 0.5, 60)[SCHOOL]
AT = {"x": np.tile([0.3, 0.7], 3), "g": np.repeat([*"abc"], 2)}


@pytest.mark.parametrize("labels", [{}, {"groups": SCHOOL}, {"strata": SCHOOL}])
def test_a_contrast_is_a_difference_with_its_own_error(labels):
    curve = cs.estimate("mean", Z, Y, AT, bandwidth=0.25, **labels)
    contrast = pickle.loads(pickle.dumps(curve.contrast("g", reference="b")))
    maps = np.eye(6)[[0, 1, 4, 5]] - np.eye(6)[[2, 3, 2, 3]]
    table = contrast.to_frame()
    assert list(table) == ["x", "g", "value", "stderr", "lower", "upper"]
    assert (list(table["g"]), list(table["x"])) == ([*"aacc"], [0.3, 0.7] * 2)
    assert_allclose(table["value"], maps @ curve.value)
    assert_allclose(table["stderr"] ** 2, np.diag(maps @ curve.cov() @ maps.T))


def many_categories(dependence, sizes=(20, 1), n=2000):
    """A positive y in categories `g` and `h`, the points of their curves, and keyword arguments."""
    rng = np.random.default_rng(1)
    z = pd.DataFrame({"x": rng.random(n)})
    z[["g", "h"]] = rng.integers(sizes, size=(n, 2)).astype(str)
    school, persistent = (
        rng.integers(80, size=n),
        np.convolve(rng.normal(size=n), [0.2] * 9, "same"),
    )
    y = np.exp(0.4 * (rng.normal(size=n) + rng.normal(size=80)[school] + persistent))
    at = pd.DataFrame({"x": np.linspace(0.1, 0.9, 10)}).merge(
        z[["g", "h"]].drop_duplicates(), how="cross"
    )
    labels = {
        "rows": {},
        "weights": {"sample_weight": rng.random(n) + 0.2},
        "groups": {"groups": school},
        "strata": {"strata": school},
        "survey": {"groups": school, "strata": school % 7, "sample_weight": rng.random(n) + 0.2},
        "series": {"time": np.arange(n)},
        "panel": {"time": np.arange(n) // 5},
    }
    return z, y, at.sample(frac=0.9, random_state=0), labels[dependence]


@pytest.mark.parametrize("sizes", [(20, 1), (2, 10)])
@pytest.mark.parametrize(
    "dependence", ["rows", "weights", "groups", "strata", "survey", "series", "panel"]
)
def test_contrasts_of_many_curves_follow_from_the_whole_covariance(dependence, sizes, monkeypatch):
    z, y, at, labels = many_categories(dependence, sizes)
    at.iloc[0, 0] = 9  # An empty window must spoil no other.
    with pytest.warns(cs.CondustatWarning):
        curve = cs.estimate("mean", z, y, at, bandwidth=0.3, degree=2, **labels)
    monkeypatch.setattr(influence, "_MOST_DENSE_CATEGORIES", np.inf)
    covariance, correlation = curve.cov(), curve._intervals._correlation(np.arange(len(at)))
    monkeypatch.undo()
    assert_allclose(curve.cov(), covariance, atol=1e-14)

    monkeypatch.setattr(influence, "_MOST_DENSE_QUERIES", 0)
    contrast, numbered = curve.contrast("g"), at.assign(query=range(len(at)))
    table = contrast.to_frame()
    i, j = (each.merge(numbered)["query"].to_numpy() for each in (table, table.assign(g="0")))
    assert_allclose(table.stderr**2, covariance[i, i] + covariance[j, j] - 2 * covariance[i, j])
    assert_allclose(contrast._correlation, correlation[i, j], atol=1e-12)


def test_a_contrast_keeps_the_asymmetry_of_the_curves_limits():
    z, y, _, labels = many_categories("groups", (5, 1))
    curve = cs.estimate("mean", z[["g"]], y**3, **labels)
    below, above = np.abs(curve.conf_int().T - curve.value)
    correlation = curve.cov()[0, 1:] / curve.stderr[0] / curve.stderr[1:]
    contrast = curve.contrast("g")
    for side, (a, b) in enumerate([(below[1:], above[0]), (above[1:], below[0])]):
        reach = np.abs(contrast.conf_int()[:, side] - contrast.value)
        assert_allclose(reach**2, a**2 + b**2 - 2 * correlation * a * b)


def test_sampled_tuples_are_the_same_in_the_sparse_covariance(monkeypatch):
    z, y, at, labels = many_categories("survey")
    curve = cs.estimate("l_scale", z, y, at, bandwidth=0.3, n_tuples=200, rng=0, **labels)
    sparse = curve.cov()
    monkeypatch.setattr(influence, "_MOST_DENSE_CATEGORIES", np.inf)
    assert_allclose(sparse, curve.cov(), atol=1e-14)


def test_a_contrast_takes_more_points_than_a_covariance_matrix_does():
    z, y, _, labels = many_categories("strata", (500, 1), 20_000)
    at = pd.DataFrame({"x": np.linspace(0, 1, 41)}).merge(z[["g", "h"]].drop_duplicates(), "cross")
    every, few = (
        cs.estimate("mean", z, y, points, bandwidth=1, **labels).contrast("g").to_frame()
        for points in (at, at[at.g.isin(["0", "7"])])
    )
    assert_allclose(every.stderr[every.g == "7"], few.stderr)
    assert ((every.lower <= every.value) & (every.value <= every.upper)).all()


def test_the_band_holds_the_intervals_and_finds_the_true_difference():
    contrast = cs.estimate("mean", Z, Y, groups=SCHOOL).contrast("g")
    table, (low, high) = contrast.to_frame(), contrast.conf_band().T
    assert ((low < table["lower"]) & (table["upper"] < high)).all()
    truth = table["x"] * (table["g"] == "b")
    assert ((low < truth) & (truth < high)).all()
    assert (low[truth > 0.6] > 0).mean() > 0.8


def test_categories_alone_give_welchs_interval():
    contrast = cs.estimate("mean", pl.from_pandas(Z[["g"]]), Y.to_numpy()).contrast("g")
    welch = stats.ttest_ind(Y[Z.g == "b"], Y[Z.g == "a"], equal_var=False)
    assert_allclose(contrast.conf_int()[0], welch.confidence_interval(), atol=1e-3)
    assert isinstance(contrast.to_frame(), pl.DataFrame)


def test_the_plot_says_what_is_subtracted():
    contrast = cs.estimate("mean", Z.assign(g=Z.g == "b"), Y).contrast("g")
    ax = contrast.plot(Figure().subplots())
    curve, zero = ax.lines
    assert_allclose(curve.get_ydata(), contrast.value)
    assert (list(zero.get_ydata()), ax.get_ylabel()) == ([0, 0], "Mean\ng: True minus False")


def test_a_contrast_needs_categories_with_common_points():
    curve = cs.estimate("mean", Z, Y, {"x": [0.3, 0.7], "g": ["a", "b"]})
    with pytest.raises(ValueError, match="shares a point with 'a'"):
        curve.contrast("g")
    with pytest.raises(ValueError, match=r"among \['g'\]; got 'x'"):
        curve.contrast("x")
    with pytest.raises(ValueError, match=r"reference .*got 'd'"):
        curve.contrast("g", "d")
    with pytest.raises(ValueError, match="tuples whose points all have one category"):
        cs.estimate("probabilistic_index", Z[["g"]], Y).contrast("g")


def test_without_covariates_there_is_one_number():
    tau = cs.estimate("kendall_tau", None, (Z.x, Y))
    assert_allclose(tau.value, [stats.kendalltau(Z.x, Y).statistic])
    assert list(tau.to_frame()) == ["value", "stderr", "lower", "upper", "n_effective"]
    assert f"{tau.value[0]:.4g}, with a 95% interval" in repr(tau)
    mean = cs.estimate("mean", None, Y.where(Y.index > 0), nan_policy="omit")
    assert_allclose(
        mean.conf_int()[0], stats.ttest_1samp(Y[1:], 0).confidence_interval(), atol=1e-3
    )


def test_one_number_allows_for_dependence():
    plain = cs.estimate("mean", None, Y).stderr
    assert cs.estimate("mean", None, Y, groups=SCHOOL).stderr > 3 * plain
    assert cs.estimate("mean", None, Y, time=Z.x).stderr > 2 * plain


def test_one_number_takes_no_points_and_no_comparison():
    with pytest.raises(ValueError, match="need covariates"):
        cs.estimate("mean", None, Y, bandwidth=1)
    with pytest.raises(ValueError, match="compares two points"):
        cs.estimate("probabilistic_index", None, Y)


def test_a_column_of_0_and_1_gives_two_curves_and_their_contrast():
    curve = cs.estimate("mean", Z.assign(g=1 * (Z.g == "b")), Y, groups=SCHOOL)
    contrast = curve.contrast("g").to_frame()
    assert_allclose(contrast.value, contrast.x, atol=0.3)
    assert len(curve.plot(Figure().subplots()).lines) == 2
    assert curve.contrast("g").plot(Figure().subplots()).get_xlabel() == "x"


def test_windows_that_mix_0_and_1_give_no_contrast():
    with pytest.raises(ValueError, match="mix the 0 and the 1 of 'g'"):
        cs.estimate("mean", Z.assign(g=1 * (Z.g == "b")), Y, bandwidth=2).contrast("g")


def test_0_and_1_give_the_curve_of_booleans_which_its_bandwidth_reproduces():
    flag = Z.g == "b"
    numbers, booleans = (cs.estimate("std", Z.assign(g=g), Y) for g in (1.0 * flag, flag))
    assert_allclose(numbers.conf_int(), booleans.conf_int())
    settings = {"at": numbers.design, "bandwidth": numbers.bandwidth, "adjust": numbers.adjust}
    assert_allclose(cs.estimate("std", Z.assign(g=1.0 * flag), Y, **settings).value, numbers.value)
