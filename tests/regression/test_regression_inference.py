"""Standard errors, intervals, tests and the summary."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import condustat as cs
from condustat.basis import Polynomial

DATA = cs.datasets.dependence(3000, shape="quadratic", rng=1)
POINTS = np.linspace(0.1, 0.9, 9)


def given(**options):
    defaults = {"basis": Polynomial(3), "design": POINTS, "bandwidth": 0.1, "lam": 0}
    return cs.UStatRegression("kendall_tau", **defaults | options)


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("on_tuples", [False, True])
def test_standard_errors_are_derivatives_by_the_sample_weights(on_tuples, clustered):
    data = cs.datasets.spread(60, rng=0)
    design = cs.Design.tuples([0.2, 0.5, 0.8], 2) if on_tuples else [0.2, 0.4, 0.6, 0.8]
    model = cs.UStatRegression(
        "gini_mean_difference", basis=Polynomial(1), design=design, bandwidth=0.3, lam=0
    )
    units = np.arange(60) // (3 if clustered else 1)

    def coef(unit, step):
        return model.fit(data.z, data.y, sample_weight=np.exp(step * (units == unit))).coef_

    influence = [(coef(unit, 1e-5) - coef(unit, -1e-5)) / 2e-5 for unit in set(units)]
    model.fit(data.z, data.y, groups=units if clustered else None)
    assert_allclose(model.stderr_, np.linalg.norm(influence, axis=0), rtol=1e-6)


def test_inference_follows_from_the_first_steps_covariance():
    model = given().fit(DATA.z, DATA.y)
    curve = cs.estimate("kendall_tau", DATA.z, DATA.y, POINTS, bandwidth=0.1)
    matrix = np.vander(POINTS, 4, increasing=True)
    to_coef = np.linalg.pinv(matrix) / (1 - curve.value**2)
    covariance = to_coef @ curve.cov() @ to_coef.T
    assert_allclose(model.stderr_, np.sqrt(np.diag(covariance))[1:])
    assert_allclose(model.conf_int().mean(axis=1), model.coef_)
    assert_allclose(np.ptp(model.conf_int(0.9), axis=1), 2 * 1.645 * model.stderr_, rtol=0.01)
    spread = np.sqrt(np.diag(matrix @ covariance @ matrix.T))
    assert_allclose(np.ptp(np.arctanh(model.predict_interval(POINTS)), axis=1), 3.92 * spread, 0.01)
    for terms, kept in [(None, [1, 2, 3]), (["z^2", 2], [2, 3]), ("z^3", [3])]:
        coef, test = model.coef_[np.subtract(kept, 1)], model.wald_test(terms)
        assert test.statistic == pytest.approx(
            coef @ np.linalg.solve(covariance[kept][:, kept], coef)
        )
        assert test.df == len(kept)
        assert test.pvalue == pytest.approx(stats.chi2.sf(test.statistic, test.df), abs=0.003)


def test_intervals_after_selection_belong_to_the_refit():
    data = cs.datasets.dependence(3000, rng=0)
    model = given(lam=0.01, adaptive=False).fit(data.z, data.y)
    kept = np.flatnonzero(model.coef_)
    refit = given(basis=lambda z: z[:, None] ** (kept + 1)).fit(data.z, data.y)
    assert 0 < len(kept) < 3
    assert_allclose(model.conf_int()[kept], refit.conf_int())
    assert np.isnan(np.delete(model.stderr_, kept)).all()
    assert "refit on the selected terms" in " ".join(str(model.summary()).split())


def test_the_penalty_moves_neither_the_test_nor_the_intervals_but_to_hold_the_estimate():
    free, heavy = given().fit(DATA.z, DATA.y), given(lam=10).fit(DATA.z, DATA.y)
    assert not heavy.coef_.any()
    assert heavy.wald_test() == free.wald_test()
    (lower, upper), theta = free.predict_interval(POINTS).T, heavy.predict(POINTS)
    holding = np.c_[np.minimum(lower, theta), np.maximum(upper, theta)]
    assert_allclose(heavy.predict_interval(POINTS), holding)


def test_symmetric_terms_of_a_comparison_count_for_nothing():
    data = cs.datasets.paper_example(1000, rng=0)
    model = cs.UStatRegression("probabilistic_index", basis=Polynomial(2), lam=0).fit(
        data.z, data.y
    )
    assert model.wald_test().df == 2
    assert model.wald_test("z1*z2") == (0, 0, 1)


def test_copies_of_a_row_in_one_cluster_add_no_information():
    model = cs.UStatRegression("mean", basis=Polynomial(2), design=POINTS, bandwidth=0.1, lam=0)
    rows = np.repeat(np.arange(3000), 4)
    once = model.fit(DATA.z, DATA.y[:, 0]).stderr_
    assert_allclose(model.fit(DATA.z[rows], DATA.y[rows, 0], groups=rows).stderr_, once)


def test_few_clusters_widen_intervals_and_limit_tests():
    groups = np.arange(3000) % 3
    model = given().fit(DATA.z, DATA.y, groups=groups)
    widths = 2 * stats.t.ppf(0.975, 2) * model.stderr_ * np.sqrt(3 / 2)
    assert_allclose(np.ptp(model.conf_int(), axis=1), widths, rtol=0.01)
    with pytest.raises(ValueError, match="more than 3 groups"):
        model.wald_test()
    assert "too few clusters" in str(model.summary())


@pytest.mark.parametrize("terms", ["z^4", [3], [], [0.5]])
def test_unknown_terms(terms):
    with pytest.raises(ValueError, match="terms must"):
        given().fit(DATA.z, DATA.y).wald_test(terms)


def test_the_summary_shows_the_fit_and_keeps_names_as_text():
    z = pd.DataFrame({"<b>x</b>": DATA.z})
    model = given().fit(z, pd.DataFrame(DATA.y, columns=["$x_$", "a&b"]))
    summary = model.summary(0.9)
    text, html = str(summary), summary._repr_html_()
    row = next(line for line in text.splitlines() if line.startswith("<b>x</b>^2")).split()
    expected = [model.coef_[1], model.stderr_[1], *model.conf_int(0.9)[1]]
    assert_allclose(np.array(row[1:5], float), expected, atol=1e-4)
    assert all(part in text for part in ("$x_$", "3,000", "atanh", "95%", "3 df"))
    assert "<b>" not in html
    assert all(part in html for part in ("&lt;b&gt;x&lt;/b&gt;^2", "a&amp;b", row[1]))


def test_an_offset_in_y_leaves_the_test_alone():
    y = DATA.z / 4 + DATA.y[:, 0]
    plain, shifted = (cs.UStatRegression("mean").fit(DATA.z, y + c).wald_test() for c in (0, 1e9))
    assert shifted == pytest.approx(plain, rel=1e-3)


@pytest.mark.parametrize("n_blocks", [10, 50])
def test_blocks_of_z_as_clusters(n_blocks):
    def rejects(seed):
        z, y = np.random.default_rng(seed).random((2, 1000))
        model = cs.UStatRegression("mean", lam=0).fit(z, y, groups=(z * n_blocks).astype(int))
        return model.wald_test().pvalue < 0.05

    assert np.mean([rejects(seed) for seed in range(100)]) <= 0.1


def test_windows_within_one_cluster_are_refused():
    blocks = (DATA.z * 3).astype(int)
    with pytest.raises(ValueError, match="groups must vary"):
        given(bandwidth=0.02).fit(DATA.z, DATA.y, groups=blocks)


def test_what_one_cluster_decides_has_no_limits():
    state = np.arange(3000) % 20
    model = cs.UStatRegression("mean", basis=Polynomial(1), lam=0)
    model.fit({"x": DATA.z, "state": state.clip(max=2).astype(str)}, DATA.y[:, 0], groups=state)
    assert np.isfinite(model.stderr_[0])
    assert np.isinf(model.stderr_[1:]).all()


def test_a_category_of_one_row_borrows_the_variance_of_the_others():
    z = np.array(["a", "b", "c"] * 1000, dtype=object)
    z[0] = "rare"
    model = cs.UStatRegression("mean").fit(z, DATA.y[:, 0])
    width = 2 * stats.t.ppf(0.975, 3)
    assert np.ptp(model.predict_interval(["rare"])) == pytest.approx(width, rel=0.1)


def test_what_the_design_cannot_determine_has_no_limits():
    model = given(design=[0.2, 0.8]).fit(DATA.z, DATA.y)
    assert np.isinf(model.stderr_).all()
    assert_allclose(model.predict_interval([0.5]), [[-1, 1]])
    assert np.ptp(model.predict_interval([0.2])) < 0.2
