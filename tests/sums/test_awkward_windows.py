"""Windows whose weights vanish, cancel, or rest on rows far from the point."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import condustat as cs


@pytest.mark.parametrize("others", [[], [1.0], [2.0]])
def test_a_gaussian_slope_reaches_the_next_heap_whatever_else_is_queried(others):
    z = np.repeat([0.0, 1, 2, 3], 10)
    options = {"bandwidth": 0.08, "kernel": "gaussian", "degree": 1}
    assert cs.estimate("mean", z, z**2, [0.1, *others], **options).value[0] == pytest.approx(0.1)


def test_a_gaussian_window_keeps_a_category_with_fewer_rows_than_the_order():
    z = pd.DataFrame({"kind": ["rare"] + ["common"] * 4, "x": 0.0})
    at = cs.Design.explicit(z.iloc[[0]], z.iloc[[1]])
    result = cs.estimate("rank_probability", z, [1, 0, 2, 3, 4], at, bandwidth=1, kernel="gaussian")
    assert result.value == pytest.approx([0.75])


def test_enumeration_differentiates_rows_on_which_the_local_line_is_zero():
    z, y = np.repeat(np.arange(5.0), 20), 100 + np.sin(np.arange(100))
    options = {"bandwidth": 4, "kernel": "uniform", "degree": 1}
    fast, general = (
        cs.estimate("variance", z, y, [0], method=method, **options).influence()
        for method in ("auto", "enumerate")
    )
    assert np.abs(fast).max() > 1e-3
    assert_allclose(general, fast, atol=1e-12)


def test_signed_weights_that_cancel_make_an_empty_window():
    with pytest.warns(cs.CondustatWarning, match="too few rows"):
        result = cs.estimate("variance", [0, 0, 0, 1], [0, 1, 4, 9], [-0.5], bandwidth=5, degree=1)
    assert np.isnan(result.value).all()


def test_the_work_of_a_small_category_is_not_mistaken_for_its_neighbours():
    rng = np.random.default_rng(0)
    z = pd.DataFrame({"kind": pd.Categorical(np.arange(10**5) // 10), "x": rng.random(10**5)})
    y = rng.random(10**5)
    total = cs.Functional(lambda *rows: sum(rows), 6)
    result = cs.estimate(total, z, y, z.iloc[[0]], bandwidth=1, kernel="uniform")
    assert result.value == pytest.approx([6 * y[:10].mean()])


def test_a_huge_covariance_matrix_is_refused():
    data = cs.datasets.paper_example(200, rng=0)
    at = cs.Design.tuples(np.linspace(-0.5, 0.5, 400), 2)
    result = cs.estimate("rank_probability", data.z, data.y, at, bandwidth=0.3)
    with pytest.raises(ValueError, match="max_tuples"):
        result.cov()


@pytest.mark.parametrize("decimals", [1, 12], ids=["tied", "untied"])
@pytest.mark.parametrize(
    "name", ["rank_probability", "probabilistic_index", "gini_mean_difference"]
)
def test_mirrored_pairs_equal_pairs_asked_alone(name, decimals):
    """Large designs work each unordered pair out once, and small ones as they are asked."""
    data = cs.datasets.paper_example(4000, rng=0)
    y, points = data.y.round(decimals), np.linspace(0.8, -0.8, 15)
    design = cs.Design.tuples(points, 2)
    whole = cs.estimate(name, data.z, y, design, bandwidth=0.2)
    some = [0, 14, 100, 209]
    at = cs.Design.explicit(*points[design.indices[some]].T)
    alone = cs.estimate(name, data.z, y, at, bandwidth=0.2)
    assert_allclose(whole.value[some], alone.value, atol=1e-13)
    assert_allclose(whole.stderr[some], alone.stderr, atol=1e-13)
    assert_allclose(whole.cov()[np.ix_(some, some)], alone.cov(), atol=1e-13)
    assert_allclose(whole.influence()[:, some], alone.influence(), atol=1e-13)
