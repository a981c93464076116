"""Input outside a functional's domain, and values at the edge of its range."""

import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from problems import observations

import condustat as cs
from condustat._functionals.built_ins import BUILT_INS

Z = np.zeros(4)
RISK, TIME = [4, 3, 2, 1], [1, 2, 3, 4]


def value(functional, y):
    return cs.estimate(functional, Z, y, [0], bandwidth=1).value[0]


@pytest.mark.parametrize(
    ("functional", "y", "message"),
    [
        ("theil_index", [1, -2, 3, -1], "1st column of y must be non-negative; 2 .* such as -2"),
        ("atkinson_index", [1, 0, 3, 2], "1st column of y must be positive; 1 .* such as 0"),
        (cs.combine(np.sqrt, ("theil_index", 1)), (TIME, [1, 2, 3, -4]), "2nd column of y"),
        ("concordance_index", (RISK, TIME), "3 column.*in order: risk, time, event"),
        ("concordance_index", (RISK, [0, 1, 1, 0], TIME), "1, in the 3rd col.*risk, time, event"),
        ("concordance_index", (RISK, TIME, [1, 2, 2, 1]), "pass status == 2"),
        ("auc", (RISK, [1, 2, 2, 1]), "pass status == 2"),
        ("variance", np.array(RISK) * 1e200, r"range of float64.* 4e\+200. Change the unit"),
        ("kurtosis", np.array(RISK) * -1e80, "range of float64"),
        ("correlation", (RISK, np.array(TIME) * 1e-200), "range of float64.* 2nd column"),
        ("auc", {"score": RISK, "ill": TIME}, "0 or 1, in column 'ill' of y"),
    ],
)
def test_the_error_names_the_cause(functional, y, message):
    with pytest.raises(ValueError, match=message):
        value(functional, y)


def test_a_status_in_words_gets_its_conversion():
    status = np.array(["dead", "dead", "alive", "alive"])
    with pytest.raises(TypeError, match="pass status == 'dead'"):
        value("auc", (RISK, status))
    assert value("auc", (RISK, status == "dead")) == 1


@pytest.mark.parametrize(
    "status",
    [
        ["Yes", "yes", "No", "NO"],
        ["TRUE", "TRUE", "FALSE", "FALSE"],
        pd.Categorical(["Yes", "Yes", "No", "No"], ["Yes", "No", "Unknown"], ordered=True),
    ],
)
def test_yes_and_no_are_a_flag(status):
    assert value("auc", (RISK, pd.Series(status))) == 1
    assert value("mean", np.array(status)[[0, 1, 1, 2]]) == 0.75


@pytest.mark.parametrize(
    ("name", "columns"), [("auc", [RISK]), ("concordance_index", [RISK, TIME])]
)
def test_no_events_are_named_as_the_cause(name, columns):
    with pytest.warns(cs.CondustatWarning, match="hold no event") as caught:
        assert np.isnan(value(name, (*columns, Z)))
    assert "negative weights" not in str(caught[0].message)


def test_negative_weights_are_blamed_where_there_are_some():
    with pytest.warns(cs.CondustatWarning, match="negative weights"):
        cs.estimate("skewness", TIME, Z, [0], bandwidth=9, degree=1)


def test_income_may_be_ordered_classes_but_the_outcome_may_not():
    income = pd.Categorical(["rich", "poor", "poor", "middle"], ["poor", "middle", "rich"], True)
    expected = value("concentration_index", (RISK, [9, 1, 1, 5]))
    assert value("concentration_index", (RISK, income)) == expected
    with pytest.raises(TypeError, match=r"column 0.*must hold numbers"):
        value("concentration_index", (income, RISK))


def test_an_ordered_status_in_which_all_are_events():
    status = pd.Categorical(["dead"] * 4, ["alive", "dead"], ordered=True)
    assert value("concordance_index", (RISK, TIME, status)) == 1


def test_a_zero_income_counts_in_the_theil_index():
    assert value("theil_index", [0, 0, 0, 7]) == pytest.approx(np.log(4))


@pytest.mark.parametrize("name", ["theil_index", "atkinson_index", "l_scale"])
@pytest.mark.parametrize("income", [1e-30, 0.3, 7e40])
def test_equal_incomes_give_exactly_zero(name, income):
    assert value(name, [income] * 4) == 0


def test_an_event_precedes_a_censoring_at_its_time_but_not_another_event():
    assert value("concordance_index", ([2, 3, 1, 0], [5, 5, 5, 1], [1, 1, 0, 0])) == 1


@pytest.mark.parametrize("name", reference.ODDS)
def test_odds_of_groups_that_do_not_overlap(name):
    rng = np.random.default_rng(0)
    arm, design = np.arange(40) >= 20, cs.Design.explicit([True, False], [False, True])
    with pytest.warns(cs.CondustatWarning, match="1 of 2 estimates are NaN"):
        odds = cs.estimate(name, arm, arm + rng.random(40), design, sample_weight=rng.random(40))
    assert_array_equal(odds.value, [0, np.nan])


MAPS = {
    "shift": lambda y: y + 7,
    "scale": lambda y: 3 * y,
    "affine": lambda y: 3 * y + 7,
    "monotone": np.exp,
    None: lambda y: y,
}


@pytest.mark.parametrize("name", reference.BUILT_INS)
def test_the_declared_invariance_holds(name):
    rng, kinds = np.random.default_rng(0), BUILT_INS[name].invariance
    z, y = rng.random(60), observations(name, 60, rng).reshape(60, -1)
    kinds = kinds if isinstance(kinds, tuple) else (kinds,) * y.shape[1]
    mapped = tuple(MAPS[kind](column) for kind, column in zip(kinds, y.T, strict=True))
    at = cs.Design.explicit([0.3], [0.6]) if BUILT_INS[name].comparison else [0.5]
    before, after = (cs.estimate(name, z, each, at, bandwidth=0.4).value for each in (y, mapped))
    assert_allclose(after, before, rtol=1e-9, equal_nan=False)


@pytest.mark.parametrize("name", ["somers_d", "concentration_index", "distance_correlation"])
def test_in_a_matrix(name):
    rng = np.random.default_rng(0)
    z, y = rng.random(200), rng.integers(1, 30, (200, 3))
    matrix = cs.pairwise(name, z, y, [0.5], bandwidth=0.3)[0]
    for a, b in np.ndindex(3, 3):
        expected = cs.estimate(name, z, y[:, [a, b]], [0.5], bandwidth=0.3).value[0]
        assert matrix[a, b] == pytest.approx(expected, abs=1e-12)
