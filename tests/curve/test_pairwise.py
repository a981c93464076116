import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import condustat as cs

RNG = np.random.default_rng(0)
Z = RNG.random(300)
Y = np.round(RNG.normal(size=(300, 3)) + RNG.normal(size=(300, 1)), 1)
AT = [0.2, 0.5, 0.9]
LOPSIDED = cs.Functional(lambda a, b: a[0] * np.sign(a[1] - b[1]), 2)


@pytest.mark.parametrize(
    "functional",
    [
        "kendall_tau",
        "kendall_tau_a",
        "spearman_rho",
        "correlation",
        "covariance",
        "hoeffding_d",
        LOPSIDED,
    ],
)
def test_every_entry_is_the_estimate_of_its_columns(functional):
    options = {"bandwidth": 0.3, "degree": 1, "kernel": "biweight", "sample_weight": 1 + Z}
    matrices = cs.pairwise(functional, Z, Y, AT, **options)
    assert matrices.shape == (3, 3, 3)
    for a, b in itertools.product(range(3), repeat=2):
        expected = cs.estimate(functional, Z, Y[:, [a, b]], AT, **options).value
        assert_allclose(matrices[:, a, b], expected, atol=1e-12)


def test_the_automatic_bandwidth_of_two_columns_is_that_of_estimate():
    matrices = cs.pairwise("kendall_tau", pd.Series(Z), pd.DataFrame(Y[:, :2]), AT)
    assert_allclose(matrices[:, 1, 0], cs.estimate("kendall_tau", Z, Y[:, :2], AT).value)


def test_a_constant_column_spoils_only_its_own_pairs():
    y = np.column_stack([Y[:, :2], np.ones(300)])
    with pytest.warns(cs.CondustatWarning, match="constant") as caught:
        matrices = cs.pairwise("correlation", Z, y, AT)
    assert len(caught) == 1
    assert np.isnan(matrices[:, 2]).all()
    assert_allclose(matrices[:, :2, :2], cs.pairwise("correlation", Z, Y[:, :2], AT))


def test_no_points():
    assert cs.pairwise("kendall_tau", Z, Y, []).shape == (0, 3, 3)


@pytest.mark.parametrize(
    ("functional", "y", "at", "message"),
    [
        ("variance", Y, AT, "two columns"),
        ("kendall_tau", Y[:, 0], AT, "at least 2 columns"),
        ("covariance", Y, cs.Design.tuples(AT, 2), "diagonal"),
    ],
)
def test_bad_arguments(functional, y, at, message):
    with pytest.raises(ValueError, match=message):
        cs.pairwise(functional, Z, y, at, bandwidth=0.3)
