"""A category with many small levels, after | or as an ordinary term."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import condustat as cs
from condustat._functionals.built_ins import BUILT_INS


def panel(rng, sizes, slope=0.3, spread=0.3):
    """The levels move x, the means of a and b, the log variance of a, and b's tie to c."""
    firm = np.arange(len(sizes)).repeat(sizes)
    own, (e, f, x) = rng.normal(size=len(sizes))[firm], rng.normal(size=(3, len(firm)))
    x += 0.5 * own
    index, mean = spread * own + slope * x, 2 * own + 0.5 * x
    rho = np.tanh(0.3 + index)
    y = {"a": e * np.exp(index / 2), "b": e, "c": rho * e + np.sqrt(1 - rho**2) * f}
    others = {"year": rng.integers(4, size=len(x)), "size": own, "weight": 0.5 + rng.random(len(x))}
    return pd.DataFrame({"firm": firm, "x": x, **others} | {n: mean + v for n, v in y.items()})


@pytest.mark.parametrize("weights", [None, "weight"])
def test_a_mean_is_least_squares_with_an_indicator_for_each_level(rng, weights):
    data = panel(rng, rng.integers(2, 9, 60))
    dummies = smf.wls("a ~ x + C(year) + C(firm)", data, weights=data.get(weights, 1.0))
    expected, order = dummies.fit(cov_type="HC2"), ["x", *(f"C(year)[T.{k}]" for k in (1, 2, 3))]
    fit = cs.regress("mean", "a ~ x + C(year) | firm", data, sample_weight=weights)
    assert fit.terms_ == [*fit.to_frame()["term"]] == ["x", "year=1", "year=2", "year=3"]
    assert_allclose(fit.coef_, expected.params[order], atol=1e-10)
    assert_allclose(fit.stderr_, expected.bse[order], rtol=0.02)
    assert_allclose(fit.predict(data), expected.fittedvalues, atol=1e-10)

    listed = cs.regress("mean", "a ~ C(year) + C(firm) + x", data, sample_weight=weights)
    assert listed.terms_[2:5] == ["year=3", "firm=1", "firm=2"]
    assert_allclose(np.r_[listed.intercept_, listed.coef_], expected.params, atol=1e-10)
    assert_allclose(listed.predict_interval(data), fit.predict_interval(data), atol=1e-8)
    assert listed.design_matrix().shape[1] == listed.path_.coef.shape[1] == len(listed.terms_)
    effects = listed.effects(data).set_index("term").loc[listed.terms_]
    assert_allclose(effects[["value", "stderr"]].T, [listed.coef_, listed.stderr_], atol=1e-7)
    assert listed.wald_test("firm=1").pvalue == listed.wald_test(3).pvalue


def test_clustered_errors_are_those_of_the_within_estimator(rng):
    data = panel(rng, rng.integers(2, 9, 200))
    within = data[["a", "x"]] - data.groupby("firm")[["a", "x"]].transform("mean")
    expected = smf.ols("a ~ 0 + x", within).fit(cov_type="cluster", cov_kwds={"groups": data.firm})
    for formula in "a ~ x | firm", "a ~ x + C(firm)":
        fit = cs.regress("mean", formula, data, groups="firm")
        assert fit.stderr_[0] == pytest.approx(expected.bse["x"], rel=0.02)
        assert np.isfinite(fit.stderr_).all()
        # The levels count as sampled, as in a clustered mean.
        mean = (
            smf.ols("I(a - 0.5 * x) ~ 1", data)
            .fit()
            .get_robustcov_results("cluster", groups=data.firm)
        )
        assert fit.average(data)["stderr"][0] == pytest.approx(mean.bse[0], rel=0.3)
        with pytest.raises(ValueError, match="more than one cluster"):
            fit.wald_test("firm")


def test_the_clusters_are_eliminated_before_a_category_with_more_levels(rng):
    data = panel(rng, np.full(15, 30)).assign(year=np.tile(np.arange(30), 15))
    fit = cs.regress("mean", "a ~ x + C(firm) + C(year)", data, groups="firm")
    assert np.isfinite([*fit.stderr_, fit.average(data)["stderr"][0]]).all()


@pytest.mark.parametrize("size", [2, 4])
def test_a_median_takes_levels_of_very_few_rows(rng, size):
    fit = cs.regress("median", "b ~ x | firm", panel(rng, np.full(500, size)))
    assert fit.coef_[0] == pytest.approx(0.5, abs=min(3 * fit.stderr_[0], 0.2))


def test_a_steep_variance_converges_on_four_rows_a_level(rng):
    fits = [cs.regress("variance", "a ~ x | firm", panel(rng, [4] * 100, 1.2)) for _ in range(10)]
    assert_allclose([fit.coef_[0] for fit in fits], 1.2, atol=0.7)


def test_the_margins_give_each_level_its_own_trend(rng):
    firm, year = np.divmod(np.arange(50 * 20), 20)
    data = {"firm": firm, "year": year, "y": rng.normal(rng.normal(size=50)[firm] * year)}
    fit = cs.regress("variance", "y ~ year | firm", data)
    assert fit.average(data)["value"][0] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(("name", "y"), [("variance", "a"), ("correlation", "b + c")])
def test_slopes_from_twelve_rows_a_level_have_little_bias(rng, name, y):
    fit = cs.regress(name, f"{y} ~ x | firm", panel(rng, np.full(4000, 12)))
    # Removing each level's mean would alone shrink the slope by 1/11, to 0.273.
    assert fit.coef_[0] == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize("name", [name for name, each in BUILT_INS.items() if not each.comparison])
def test_every_functional_takes_levels_of_any_size(rng, name):
    data, statistic = panel(rng, rng.integers(1, 30, 80), slope=0, spread=0), BUILT_INS[name]
    data = data.assign(a=np.exp(data.a / 4), event=rng.random(len(data)) < 0.5)
    y = ["a", "c", "b"][: statistic.n_columns]
    for j in statistic.binary_columns:
        y[j] = "event"
    fit = cs.regress(name, f"{' + '.join(y)} ~ weight | firm", data)
    assert abs(fit.coef_[0]) < 4 * fit.stderr_[0] < np.inf
    assert np.isfinite(fit.predict(data)).all()
    assert np.isfinite(fit.average(data)["stderr"][0])
    shuffled = cs.regress(
        name, f"{' + '.join(y)} ~ weight | firm", data.sample(frac=1, random_state=0)
    )
    assert_allclose(shuffled.coef_, fit.coef_, atol=0.01 * fit.stderr_[0])


def test_each_large_level_has_its_own_statistic(rng):
    data = panel(rng, np.full(60, 50), slope=0)
    own = cs.estimate("std", data.firm.astype("category"), data.a, np.arange(60))
    predicted = cs.regress("std", "a ~ 1 | firm", data).predict({"firm": np.arange(60)})
    assert (np.abs(predicted - own.value) < own.stderr / 4).all()


@pytest.mark.parametrize(("name", "y"), [("mean", "e"), ("std", "a"), ("correlation", "b + c")])
def test_the_test_of_the_levels_holds_its_size_and_has_power(rng, name, y):
    def pvalue(size, spread):
        data = panel(rng, np.full(60, size), slope=0, spread=spread)
        data["e"] = rng.exponential(size=len(data)) + spread * data["size"]
        return cs.regress(name, f"{y} ~ C(firm)", data).wald_test("firm").pvalue

    assert np.mean([pvalue(4, 0) < 0.05 for _ in range(60)]) < 0.15
    assert pvalue(30, 0.6) < 0.001


def test_a_term_that_is_constant_within_the_levels_is_nan(rng):
    data = panel(rng, np.r_[np.ones(7, int), np.full(40, 6)])
    with pytest.warns(cs.CondustatWarning, match="constant within each level of 'firm'.*: size"):
        fit = cs.regress("variance", "a ~ x + size | firm", data)
    assert np.isnan([fit.coef_[1], fit.stderr_[1], *fit.conf_int()[1]]).all()
    assert np.isfinite(fit.predict_interval(data)).all()
    summary = str(fit.summary())
    assert "47 levels of firm (7 can't inform slopes)" in summary
    assert "constant within each level of firm: size" in summary
    with pytest.warns(cs.CondustatWarning, match="can't determine size"):
        assert np.isnan(fit.predict(data[:1].assign(size=0.0)))


def test_levels_of_zeros_keep_their_own_intercept(rng):
    data = panel(rng, np.full(200, 8))
    data["count"] = rng.poisson(np.exp(data["size"] - 1 + 0.3 * data.x))
    fit = cs.regress("mean", "count ~ x | firm", data, link="log")
    assert fit.coef_[0] == pytest.approx(0.3, abs=3 * fit.stderr_[0])
    assert fit.average(data)["value"][0] == pytest.approx(data["count"].mean(), rel=0.03)
    assert fit.predict(data[data.groupby("firm")["count"].transform("max") == 0]).mean() < 0.1


def test_thousands_of_ordinary_levels_fit_in_linear_space(rng):
    data = panel(rng, np.full(3000, 5))
    fit = cs.regress("variance", "a ~ x + C(firm)", data)
    assert len(fit.effects(data)) == len(fit.terms_) == 3000
    assert len(str(fit.summary()).splitlines()) < 30
    assert len(pickle.dumps(fit)) < 300 * 3000


def test_the_default_basis_shrinks_many_levels(rng):
    data = panel(rng, np.full(40, 30), spread=0).assign(firm=lambda d: d.firm.astype(str))
    z, at = data[["x", "firm"]], {"x": 0.0, "firm": [*map(str, range(40))]}
    shrunk, own = (cs.UStatRegression("std", lam=lam).fit(z, data.a) for lam in ("auto", 0))
    assert shrunk.predict(at).std() < own.predict(at).std() / 2
    limits = shrunk.predict_interval(at)
    assert np.ptp(limits, axis=1).mean() < 0.9 * np.ptp(own.predict_interval(at), axis=1).mean()
    assert ((limits[:, 0] < 1) & (limits[:, 1] > 1)).mean() >= 0.9


def test_one_level_that_differs_is_hardly_shrunk(rng):
    firm = np.arange(60).repeat(30)
    y = rng.normal(size=len(firm)) + 2 * (firm == 7)
    fit = cs.UStatRegression("mean").fit(pd.Categorical(firm), y)
    assert fit.predict([7])[0] == pytest.approx(y[firm == 7].mean(), abs=30**-0.5)


def test_scan_and_score_work_within_levels(rng):
    data = panel(rng, np.full(100, 40))
    found = cs.scan("variance", "a ~ weight + x + C(year) | firm", data)
    assert found["term"][0] == "x"
    assert (found["adjusted_pvalue"] < 0.01).sum() == 1
    data = data[["a", "x", "weight", "firm"]]
    train, test = data[::2], data[1::2].query("abs(x) < 2 and 0.6 < weight < 1.4")
    true, idle = (cs.regress("variance", f"a ~ {x} | firm", train) for x in ("x", "weight"))
    assert true.score(test) > idle.score(test)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: cs.regress("variance", "a ~ x | firm", d[::3]), "at least 3 rows"),
        (lambda d: cs.regress("mean", "a ~ x | firm", d, bandwidth=1), "no design or bandwidth"),
        (lambda d: cs.regress("mean", "a ~ year | year", d), "as numbers in a term"),
        (lambda d: cs.regress("mean", "a ~ x | firm", d).predict(d.assign(firm=-1)), "known categ"),
        (lambda d: cs.compare("mean", "a ~ x | firm", d, by="year"), r"compare takes no \|"),
        (
            lambda d: cs.regress("win_ratio", "a ~ x | firm", d).predict(d[:1], d[-1:]),
            "same 'firm'",
        ),
    ],
)
def test_refusals(rng, call, message):
    with pytest.raises(ValueError, match=message):
        call(panel(rng, np.full(30, 6)))
