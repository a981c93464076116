import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import condustat as cs


@pytest.mark.parametrize(("n_points", "order"), [(1, 1), (4, 2), (5, 3), (5, 5), (8, 8)])
def test_tuples_follow_itertools(n_points, order):
    design = cs.Design.tuples(np.arange(n_points), order)
    assert list(map(tuple, design.indices)) == list(itertools.permutations(range(n_points), order))
    assert len(design) == len(design.indices)


@pytest.mark.parametrize(("n_points", "order"), [(7, 3), (10**4, 4), (10**6, 8)])
def test_a_subset_is_distinct_ordered_and_seeded(n_points, order):
    points = np.arange(float(n_points))
    indices = cs.Design.tuples(points, order, max_tuples=200, rng=1).indices
    rows = list(map(tuple, indices))
    assert rows == sorted(set(rows))
    assert len(rows) == 200
    assert all(len(set(row)) == order for row in rows)
    assert indices.max() < n_points
    assert np.array_equal(indices, cs.Design.tuples(points, order, 200, rng=1).indices)
    assert not np.array_equal(indices, cs.Design.tuples(points, order, 200, rng=2).indices)


def test_a_subset_of_a_huge_space_is_uniform():
    indices = cs.Design.tuples(np.arange(1000.0), 8, max_tuples=4000, rng=0).indices
    assert np.abs(indices.mean(axis=0) - 499.5).max() < 4 * 289 / np.sqrt(4000)


@pytest.mark.parametrize("max_tuples", [None, 10**9])
def test_too_many_tuples_are_refused(max_tuples):
    with pytest.raises(ValueError, match="max_tuples"):
        cs.Design.tuples(np.arange(10_000.0), 3, max_tuples)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: cs.Design.tuples([1, 2, 3], 9), "order"),
        (lambda: cs.Design.tuples([1, 2], 3), "at least order=3"),
        (lambda: cs.Design.tuples([1, 2], 2, max_tuples=0), "max_tuples"),
        (lambda: cs.Design.explicit(), "1 to 8"),
        (lambda: cs.Design.explicit([1, 2], [1, 2, 3]), "same length"),
        (lambda: cs.Design.explicit([[1, 2]], [[1, 2, 3]]), "same columns"),
        (lambda: cs.Design.explicit({"a": [1]}, {"b": [1]}), "same columns"),
    ],
)
def test_bad_designs(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_explicit_stores_equal_points_once_and_repeats_a_single_one():
    design = cs.Design.explicit([0.3, 0.1, 0.3, 0.5], 0.5)
    assert len(design.points) == 3
    assert design.points[design.indices].tolist() == [[z, 0.5] for z in (0.3, 0.1, 0.3, 0.5)]
    assert repr(pickle.loads(pickle.dumps(design))) == "<Design: 4 tuples of order 2 from 3 points>"


def test_explicit_takes_points_in_every_form():
    rng = np.random.default_rng(0)
    z = pd.DataFrame({"age": rng.uniform(20, 60, 300), "sex": rng.choice(["f", "m"], 300)})
    y = rng.normal(size=300)

    def compare(first, second):
        design = cs.Design.explicit(first, second)
        return cs.estimate("rank_probability", z, y, design, bandwidth=10).value

    women, men = {"age": [30, 40], "sex": ["f", "f"]}, {"sex": ["m", "m"], "age": [30, 50]}
    expected = compare(women, men)
    assert np.isfinite(expected).all()
    for first, second in [
        (pd.DataFrame(women), pd.DataFrame(men)),
        (pl.DataFrame(women), pl.LazyFrame(men)),
        ([[30, "f"], [40, "f"]], [[30, "m"], [50, "m"]]),
        (([30, 40], "f"), ([30, 50], "m")),
    ]:
        assert np.array_equal(compare(first, second), expected)
    rows = pd.DataFrame(women).iloc[1], pd.DataFrame(men).iloc[1]
    assert compare(*rows) == pytest.approx(expected[1:])


def test_a_design_keeps_its_own_points():
    points = np.array([0.1, 0.2])
    designs = cs.Design.diagonal(points), cs.Design.tuples(points, 2)
    points[:] = 9
    assert [design.points.tolist() for design in designs] == [[0.1, 0.2]] * 2
