"""Each basis has the terms, names and order that it documents."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, SplineTransformer

import condustat as cs
from condustat.basis import Exponential, Fourier, Indicator, Legendre, Polynomial, Spline

RNG = np.random.default_rng(0)
Z = RNG.uniform(2, 6, 600)
Y = np.sin(Z) + RNG.normal(size=600)
POINTS = np.linspace(2, 6, 21)
UNIT = (POINTS - 2) / 4
FRAME = pd.DataFrame({"age": Z, "pay": RNG.random(600), "sex": RNG.choice(["f", "m"], 600)})


def fit(basis, functional="mean", design=POINTS):
    model = cs.UStatRegression(functional, basis=basis, design=design, bandwidth=0.5, lam=0)
    return model.fit(Z, Y)


def on_frame(basis, functional="mean"):
    return cs.UStatRegression(functional, basis=basis, lam=0).fit(FRAME, Y)


def named_columns(z):
    return {"root": np.sqrt(z), "log": np.log(z)}


KNOTS = np.r_[[2] * 3, 3, 5, [6] * 3].astype(float)


@pytest.mark.parametrize(
    ("basis", "names", "columns"),
    [
        (Polynomial(3), ["z", "z^2", "z^3"], [POINTS, POINTS**2, POINTS**3]),
        (
            Legendre(3),
            ["P1(z)", "P2(z)", "P3(z)"],
            np.polynomial.legendre.legvander(2 * UNIT - 1, 3).T[1:],
        ),
        (
            Fourier(2),
            ["sin1(z)", "cos1(z)", "sin2(z)", "cos2(z)"],
            [f(2 * np.pi * k * UNIT) for k in (1, 2) for f in (np.sin, np.cos)],
        ),
        (
            Fourier(1, period=7),
            ["sin1(z)", "cos1(z)"],
            [np.sin(2 * np.pi * POINTS / 7), np.cos(2 * np.pi * POINTS / 7)],
        ),
        (
            Spline([3, 5], degree=2),
            ["B1(z)", "B2(z)", "B3(z)", "B4(z)"],
            BSpline.design_matrix(POINTS, KNOTS, 2).toarray().T[1:],
        ),
        (Indicator([4.5, 3]), ["z>=3", "z>=4.5"], [POINTS >= 3, POINTS >= 4.5]),
        (Indicator(1), ["z>=4.1"], [POINTS >= 4.1]),
        (Exponential(-0.5), ["exp(-0.5*z)"], [np.exp(-POINTS / 2)]),
        (Exponential(2), ["exp(1*unit(z))", "exp(-1*unit(z))"], [np.exp(UNIT), np.exp(-UNIT)]),
        (named_columns, ["root", "log"], [np.sqrt(POINTS), np.log(POINTS)]),
        (lambda z: np.stack([z, 1 / z], axis=1), ["psi[0]", "psi[1]"], [POINTS, 1 / POINTS]),
        (np.log + Polynomial(1), ["log[0]", "z"], [np.log(POINTS), POINTS]),
        (PolynomialFeatures(2), ["1", "z", "z^2"], [POINTS**0, POINTS, POINTS**2]),
        (make_pipeline(FunctionTransformer(np.log)), ["Pipeline[0]"], [np.log(POINTS)]),
    ],
)
def test_terms_and_predictions(basis, names, columns):
    model, matrix = fit(basis), np.column_stack(columns)
    assert model.terms_ == names
    assert_allclose(model.design_matrix(), matrix, atol=1e-12)
    assert_allclose(model.predict(POINTS), model.intercept_ + matrix @ model.coef_, atol=1e-10)


def test_a_cubic_on_pairs():
    design = cs.Design.tuples(POINTS[::3], 2)
    model, slots = fit(Polynomial(3), "variance", design), design.points[design.indices]
    assert model.terms_[:6] == ["z1", "z2", "z1^2", "z1*z2", "z2^2", "z1^3"]
    matrix = PolynomialFeatures(3, include_bias=False).fit_transform(slots)
    assert_allclose(model.design_matrix(), matrix)
    assert_allclose(model.predict(*slots.T), model.intercept_ + matrix @ model.coef_)


def test_a_function_gets_one_array_for_each_argument():
    model = fit(lambda z1, z2: z2 - z1, "rank_probability", cs.Design.tuples(POINTS, 2))
    assert_allclose(model.predict([3], [5]), 1 / (1 + np.exp(-2 * model.coef_[0])))


def test_a_function_gets_arrays_shaped_like_z():
    model = cs.UStatRegression("mean", basis=lambda z: z[:, :1] ** 2, lam=0)
    assert_allclose(model.fit(Z[:, None], Y).coef_, model.fit(FRAME[["age"]], Y).coef_)


def test_the_users_transformer_stays_unfitted():
    transformer = SplineTransformer(sparse_output=True)
    assert len(fit(transformer).terms_) == 7
    assert not hasattr(transformer, "n_features_in_")


def test_column_names_and_one_set_of_contrasts():
    model = on_frame(Polynomial(2) + Indicator([4], columns="age"))
    assert model.terms_ == ["age", "pay", "age^2", "age*pay", "pay^2", "age>=4", "sex=m"]
    assert on_frame(Polynomial(2, interactions=False, columns=[1])).terms_ == [
        "pay",
        "pay^2",
        "sex=m",
    ]
    on_pairs = on_frame(Polynomial(1, columns="age"), "probabilistic_index")
    assert on_pairs.terms_ == ["age_1", "age_2", "sex_1=m", "sex_2=m"]


def test_contrasts_are_differences_from_the_first_category():
    groups = np.array(["a", "b", "c"])[np.arange(600) % 3]
    model = cs.UStatRegression("mean", basis=Polynomial(2), lam=0).fit(groups, Y)
    means = Y.reshape(-1, 3).mean(axis=0)
    assert model.terms_ == ["z=b", "z=c"]
    assert_allclose([model.intercept_, *model.coef_], [means[0], *(means[1:] - means[0])])
    assert_allclose(model.predict(["c", "a"]), means[[2, 0]])


def test_dates_as_cuts_and_time_spans_as_periods():
    days = np.datetime64("2020-01-01") + np.arange(1500)
    cycle = 2 * np.pi * days.astype(float) / 365
    y = np.sin(cycle) + 2 * (days >= np.datetime64("2022-01-01"))
    basis = Fourier(1, period=np.timedelta64(365, "D")) + Indicator(["2022-01-01"])
    model = cs.UStatRegression("mean", basis=basis, lam=0, bandwidth=np.timedelta64(3, "D"))
    model.fit(days, y)
    assert model.terms_ == ["sin1(z)", "cos1(z)", "z>=2022-01-01"]
    assert_allclose(model.coef_, [1, 0, 2], atol=0.02)


def test_bases_show_as_they_were_typed():
    basis = Polynomial(2) + Spline([1, 2], columns="age")
    assert repr(basis) == "Polynomial(degree=2) + Spline(knots=[1, 2], columns='age')"


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda: Polynomial(0), ValueError, "degree"),
        (lambda: Fourier(1.5), TypeError, "n_harmonics"),
        (lambda: Indicator([]), TypeError, "cuts"),
        (lambda: Polynomial(2) + 1, TypeError, "basis"),
        (lambda: fit("cubic"), TypeError, "basis"),
        (lambda: fit(Polynomial), TypeError, "basis"),
        (lambda: fit(Spline([9])), ValueError, "knots"),
        (lambda: fit(Fourier(1, period=0)), ValueError, "period"),
        (lambda: fit(lambda z: np.array([z, z])), ValueError, r"basis must return.*\(2, 21\)"),
        (lambda: fit(Exponential([1000])), ValueError, r"finite.*exp\(1000\*z\)"),
        (lambda: on_frame(Polynomial(1, columns="sex")), ValueError, "columns"),
        (lambda: on_frame(Polynomial(500)), ValueError, "at most 1,000 terms"),
    ],
)
def test_bad_bases(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt()
