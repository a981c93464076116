"""Penalised splines: their penalties, and how they grow."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import condustat as cs
from condustat._additive.reml import Penalties, reml

RNG = np.random.default_rng(0)
Z, NOISE = RNG.random(4000), RNG.normal(size=4000) / 2


def error(z, truth, **options):
    model = cs.UStatRegression("mean", **options).fit(z, truth + NOISE)
    return np.sqrt(np.mean((model.predict(z) - truth) ** 2))


def test_the_penalties_maximise_the_restricted_likelihood(rng):
    x = rng.normal(size=(300, 13))
    gram, target = x.T @ x, x.T @ (x @ np.r_[5, rng.normal(size=12) / 8] + rng.normal(size=300))
    penalties = Penalties(
        np.r_[0, np.ones(6), np.arange(1.0, 7)], np.repeat([2, 0, 1], [1, 6, 6]), np.ones(2)
    )

    def deviance(logs):
        diagonal = penalties.scaled(np.exp(logs))
        matrix = gram + np.diag(diagonal)
        fit = target @ np.linalg.solve(matrix, target)
        return np.linalg.slogdet(matrix)[1] - np.log(diagonal[1:]).sum() - fit

    found = np.log(reml(gram, target, penalties, np.ones(2), 1.0, None))
    assert deviance(found) == pytest.approx(minimize(deviance, [3, 3]).fun, abs=0.01)


@pytest.mark.parametrize("selects", [False, True])
def test_setting_weak_columns_apart_changes_no_fit(rng, monkeypatch, selects):
    x = rng.normal(size=(3000, 160)) + rng.normal(size=(3000, 1)) / 2
    each, block = np.tile(np.arange(1.0, 9) ** 4, 20), np.arange(20).repeat(8)
    noise = rng.normal(size=3000) * np.exp(x[:, 0] / 4)
    y = x @ (rng.normal(size=160) / np.sqrt(each) * (block < 6) / 5) + noise
    gram, meat, penalties = (
        x.T @ x,
        x.T * noise**2 @ x,
        Penalties(each, block, np.ones(20), selects),
    )

    def fitted():
        lams = reml(gram, y @ x, penalties, penalties.halving(gram)[0], noise.var(), meat)
        return x @ np.linalg.solve(gram + np.diag(penalties.scaled(lams)), y @ x)

    quick = fitted()
    monkeypatch.setattr("condustat._additive.reml._FEWEST_WEAK", 1000)
    assert np.linalg.norm(quick - fitted()) < 0.2 * noise.std()  # a fifth of one standard error


def test_knots_double_for_a_fast_cycle():
    assert error(Z, np.sin(2 * np.pi * Z) + 0.6 * np.sin(24 * np.pi * Z)) < 0.07


@pytest.mark.parametrize("far", [10 + Z, np.full(4000, 999.0), np.full(4000, -1e9)])
def test_distant_rows_do_no_harm(far):
    z = np.where(np.arange(4000) % 6, Z, far)
    assert error(z, np.sin(4 * z)) < 0.04


def test_a_product_is_found_among_many_covariates(rng):
    z = rng.normal(size=(4000, 12))
    model = cs.UStatRegression("mean").fit(z, z[:, 2] * z[:, 7] + np.sin(2 * z[:, 0]) + NOISE)
    assert {term.rpartition("[")[0] for term in model.terms_ if ", " in term} == {"s(z[2], z[7])"}
    assert model.wald_test("s(z[0])").pvalue < 1e-9 < 1e-3 < model.wald_test("s(z[1])").pvalue


def test_a_product_without_a_straight_part_is_found():
    z = np.random.default_rng(1).uniform(-1, 1, (4000, 6))
    assert error(z, 3 * z[:, 1] ** 2 * z[:, 4]) < 0.06


def test_a_periodic_spline_wraps_round():
    hours = 72 * Z
    model = cs.UStatRegression("mean", period=24).fit(hours, np.cos(2 * np.pi * hours / 24) + NOISE)
    assert_allclose(model.predict([0, 6, 12, -0.001, 96]), [1, 0, -1, 1, 1], atol=0.07)
    assert_allclose(model.predict_interval([0]), model.predict_interval([24 - 1e-9]), atol=1e-7)


def test_a_given_basis_sees_the_place_in_the_cycle():
    angle = 2 * np.pi * Z - np.pi
    assert error(angle, np.cos(angle), period=2 * np.pi, basis=cs.basis.Polynomial(4), lam=0) < 0.06
