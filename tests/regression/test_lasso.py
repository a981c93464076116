"""With a given design, bandwidth and lam, the fit minimises criterion (3)."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso

import condustat as cs
from condustat._regression import lasso
from condustat.basis import Exponential, Fourier, Indicator, Legendre, Polynomial

DATA = cs.datasets.dependence(3000, shape="bumpy", rng=0)
POINTS = np.linspace(0.02, 0.98, 120)
RESPONSE = np.arctanh(cs.estimate("kendall_tau", DATA.z, DATA.y, POINTS, bandwidth=0.04).value)
CORRELATED = Polynomial(12) + Fourier(8) + Exponential(10) + Indicator(12)


def fit(basis, *, z=DATA.z, design=POINTS, bandwidth=0.04, **options):
    model = cs.UStatRegression(
        "kendall_tau", basis=basis, design=design, bandwidth=bandwidth, **options
    )
    return model.fit(z, DATA.y)


def violation(matrix, intercept, coef, penalty):
    """The worst breach of the optimality conditions, as a share of each term's penalty."""
    pull = 2 * (RESPONSE - intercept - matrix @ coef) @ matrix / len(matrix)
    breach = np.where(coef == 0, np.abs(pull) - penalty, np.abs(pull - penalty * np.sign(coef)))
    return (breach / penalty).max()


@pytest.mark.parametrize("lam", [1e-2, 1e-3, 1e-4, 1e-5, 1e-6])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_optimality_on_fifty_correlated_columns(lam, standardize, fit_intercept):
    options = {"standardize": standardize, "fit_intercept": fit_intercept}
    model = fit(CORRELATED, lam=lam, adaptive=False, **options)
    matrix = model.design_matrix()
    assert matrix.shape == (120, 50)
    assert 0 < np.count_nonzero(model.coef_) < 50
    assert fit_intercept or model.intercept_ == 0
    penalty = lam * (matrix.std(axis=0) if standardize else np.ones(50))
    assert violation(matrix, model.intercept_, model.coef_, penalty) < 1e-6


def test_lam_is_twice_scikit_learns_alpha():
    model = fit(Legendre(6), lam=0.01, adaptive=False, standardize=False)
    peer = Lasso(alpha=0.005, tol=1e-14).fit(model.design_matrix(), RESPONSE)
    assert_allclose([model.intercept_, *model.coef_], [peer.intercept_, *peer.coef_], atol=1e-9)


@pytest.mark.parametrize("delta", [0.5, 1, 2])
@pytest.mark.parametrize("standardize", [True, False])
def test_adaptive_weights_come_from_least_squares(delta, standardize):
    model = fit(Legendre(10), lam=2e-4, delta=delta, standardize=standardize)
    matrix = model.design_matrix()
    pilot = np.linalg.lstsq(np.c_[np.ones(120), matrix], RESPONSE)[0][1:]
    scale = matrix.std(axis=0) if standardize else 1
    assert model.coef_.any()
    penalty = 2e-4 * scale / np.abs(pilot * scale) ** delta
    assert violation(matrix, model.intercept_, model.coef_, penalty) < 1e-6


def test_zero_lam_is_least_squares():
    model = fit(Polynomial(3), lam=0)
    expected = np.polynomial.polynomial.polyfit(POINTS, RESPONSE, 3)
    assert_allclose([model.intercept_, *model.coef_], expected, rtol=1e-9)


def test_every_point_of_the_path_is_optimal():
    model = fit(Polynomial(5), lam=1e-3, adaptive=False)
    path, matrix = model.path_, model.design_matrix()
    assert (np.diff(path.lam) < 0).all()
    assert not path.coef[0].any()
    assert path.coef[1].any()
    assert path.coef[-1].all()
    for lam, intercept, coef in zip(path.lam[:48], path.intercept, path.coef, strict=False):
        assert violation(matrix, intercept, coef, lam * matrix.std(axis=0)) < 1e-6


@pytest.mark.parametrize("rule", ["bic", "cp"])
def test_the_chosen_lam_reproduces_the_fit(rule):
    chosen = fit(Legendre(10), lam=rule)
    assert chosen.lam_ in chosen.path_.lam
    assert 0 < np.count_nonzero(chosen.coef_) < 10
    assert_allclose(fit(Legendre(10), lam=chosen.lam_).coef_, chosen.coef_, atol=1e-12)


def test_more_terms_than_design_rows():
    model = fit(CORRELATED, design=POINTS[::10], lam=1e-4, adaptive=False)
    assert 0 < np.count_nonzero(model.coef_) < 12
    assert_allclose(model.predict(POINTS[::10]), model.first_step_, atol=0.005)


@pytest.mark.parametrize("options", [{"lam": 0}, {"lam": 1e-4, "adaptive": False}])
def test_a_repeated_column_changes_no_prediction(options):
    repeated = fit(Polynomial(3) + Polynomial(1), **options)
    assert_allclose(repeated.predict(POINTS), fit(Polynomial(3), **options).predict(POINTS))


def test_collinear_terms_are_reported():
    model = fit(Polynomial(2) + Polynomial(1), lam=0)
    assert "collinear" in str(model.summary())
    assert model.wald_test().df == 2
    with pytest.raises(ValueError, match="collinear terms together"):
        model.wald_test([0])


def test_degree_ten_monomials_predict_as_legendre_polynomials_do():
    monomials, orthogonal = fit(Polynomial(10), lam=0), fit(Legendre(10), lam=0)
    assert_allclose(monomials.predict(POINTS), orthogonal.predict(POINTS), atol=1e-8)
    assert_allclose(monomials.predict_interval(POINTS), orthogonal.predict_interval(POINTS), 1e-5)


YEARS = {"z": 1990 + 30 * DATA.z, "design": 1990 + 30 * POINTS, "bandwidth": 1.2}


def test_a_cubic_in_calendar_years():
    years, plain = fit(Polynomial(3), lam=0, **YEARS), fit(Polynomial(3), lam=0)
    assert_allclose(years.predict(YEARS["design"]), plain.predict(POINTS), atol=1e-7)
    assert years.wald_test().statistic == pytest.approx(plain.wald_test().statistic, rel=1e-5)
    selected = fit(Polynomial(3), **YEARS)
    assert_allclose(selected.predict(YEARS["design"]), plain.predict(POINTS), atol=0.02)


@pytest.mark.parametrize("lam", [0, "auto"])
def test_terms_lost_to_rounding_are_named(lam):
    with pytest.raises(ValueError, match=r"collinear.*z\^9, z\^10"):
        fit(Polynomial(10), lam=lam, **YEARS)


def test_an_unconverged_fit_warns(monkeypatch):
    monkeypatch.setattr(lasso.Lasso, "_finish", lambda self, start, bound: start)
    with pytest.warns(cs.CondustatWarning, match="didn't converge") as caught:
        fit(CORRELATED, lam=1e-5, adaptive=False)
    assert len(caught) == 1


def test_a_redundant_basis_works_under_the_default_penalty():
    errors = fit(CORRELATED).predict(POINTS) - DATA.theta("kendall_tau", POINTS)
    assert np.sqrt(np.mean(errors**2)) < 0.05
