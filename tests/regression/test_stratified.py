"""A comparison within the levels of a category, against the sum over each level's pairs."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import condustat as cs

MIXED = [1, 2, 2, 1, 3, 5, 5, 12, 20, 35, 40, 45]


def sample(sizes, tied=False, slope=0.5, seed=0):
    """The levels move x and y together, and their rows are shuffled."""
    rng = np.random.default_rng(seed)
    site = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    n, effect = len(site), rng.normal(size=len(sizes))[site]
    x, arm = effect + rng.normal(size=n), rng.random(n) < 0.5
    y = 2 * effect + slope * (x + arm) + rng.gumbel(size=n)
    columns = {"x": x, "arm": 1.0 * arm, "site": site, "w": rng.uniform(0.5, 2, n)}
    return pd.DataFrame({"y": y.round() if tied else y, "other": rng.normal(size=n), **columns})


def pairs_of(data, weighted=False):
    """Each pair of rows in one level, and its weight."""
    site, w = data.site.to_numpy(), data.w.to_numpy() if weighted else np.ones(len(data))
    i, j = np.nonzero(np.triu(site[:, None] == site, 1))
    return i, j, w[i] * w[j] / np.bincount(site, w)[site[i]]


def dense_solution(data, signs, link, drops_ties):
    """The root of the weighted equations, and its standard errors if the levels are clusters."""
    i, j, w = pairs_of(data, weighted=True)
    z, sign, coef = data[["x", "arm"]].to_numpy(), signs(i, j), np.zeros(2)
    d, w = z[j] - z[i], w * ((sign != 0) | (not drops_ties))
    for _ in range(40):
        index = d @ coef
        p, rate = {
            "logit": (special.expit(index), special.expit(index) * special.expit(-index)),
            "probit": (special.ndtr(index), np.exp(-(index**2) / 2) / np.sqrt(2 * np.pi)),
            "identity": (0.5 + index, 1.0),
        }[link]
        gain = w * rate / (p * (1 - p)) if link == "probit" else w
        terms = d * (gain * ((1 + sign) / 2 - p))[:, None]
        bread = np.linalg.inv((d.T * gain * rate) @ d)
        coef = coef + bread @ terms.sum(axis=0)
    scores = pd.DataFrame(terms).groupby(data.site.to_numpy()[i]).sum().to_numpy()
    return coef, np.linalg.norm(scores @ bread, axis=0)


def second_wins(a, b):
    return (a < b) + 0.5 * (a == b)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(
    ("name", "link", "dense_link"),
    [
        *(("probabilistic_index", link, link) for link in ("logit", "probit", "identity")),
        ("win_odds", "auto", "logit"),
        ("win_ratio", "auto", "logit"),
    ],
)
def test_the_fit_solves_the_dense_equations(name, link, dense_link, tied):
    data = sample(MIXED, tied)
    y = data.y.to_numpy()
    fit = cs.regress(name, "y ~ x + arm | site", data, link=link, sample_weight="w", groups="site")
    coef, stderr = dense_solution(
        data, lambda i, j: np.sign(y[j] - y[i]), dense_link, name == "win_ratio"
    )
    assert_allclose(fit.coef_, coef, atol=1e-9, rtol=0)
    assert_allclose(fit.stderr_, stderr, rtol=1e-4)


@pytest.mark.parametrize("statistic", ["win_ratio", "probabilistic_index"])
def test_prioritized_outcomes(statistic):
    data = sample(MIXED, tied=True).assign(other=lambda frame: frame.other > 0)
    y = (data.y + data.other / 2).to_numpy()
    wins = cs.prioritized("higher", "higher", statistic=statistic)
    fit = cs.regress(wins, "y + other ~ x + arm | site", data, sample_weight="w", groups="site")
    coef, stderr = dense_solution(
        data, lambda i, j: np.sign(y[j] - y[i]), "logit", statistic == "win_ratio"
    )
    assert_allclose(fit.coef_, coef, atol=1e-9, rtol=0)
    assert_allclose(fit.stderr_, stderr, rtol=1e-4)


def test_a_users_g_on_an_executor():
    data, g = sample(MIXED, tied=True), cs.Functional(second_wins, order=2, range=(0, 1))
    built_in = cs.regress("probabilistic_index", "y ~ x + arm | site", data)
    with ThreadPoolExecutor(2) as pool:
        for executor in (None, pool):
            fit = cs.regress(g, "y ~ x + arm | site", data, executor=executor)
            assert_allclose([fit.coef_, fit.stderr_], [built_in.coef_, built_in.stderr_], rtol=1e-8)


@pytest.mark.parametrize("name", ["probabilistic_index", "win_ratio"])
@pytest.mark.parametrize("terms", ["x + C(arm)", "s(x)"])
@pytest.mark.parametrize("design", [None, "sample_weight", "groups", "strata", "time"])
def test_one_level_is_the_fit_without_levels(name, terms, design):
    data = sample([200], tied=True).assign(unit=np.arange(200) % 40 + 1)
    arguments = {} if design is None else {design: "unit"}
    one, plain = (cs.regress(name, f"y ~ {terms}{end}", data, **arguments) for end in ("|site", ""))
    assert_allclose(one.coef_, plain.coef_, atol=1e-7)
    assert_allclose(one.conf_int(), plain.conf_int(), atol=1e-7)
    assert_allclose(one.wald_test().statistic, plain.wald_test().statistic, rtol=1e-6)


def test_one_binary_term_gives_the_mantel_haenszel_type_statistics():
    data = sample(MIXED, tied=True)
    (i, j, w), y, arm = pairs_of(data), data.y.to_numpy(), data.arm.to_numpy()
    w, sign = w * (arm[i] != arm[j]), np.sign(y[j] - y[i]) * (arm[j] - arm[i])
    points = data[:1].assign(arm=0), data[:1].assign(arm=1)
    for name, expected in {
        "win_ratio": w @ (sign > 0) / (w @ (sign < 0)),
        "probabilistic_index": w @ (1 + sign) / 2 / w.sum(),
    }.items():
        assert_allclose(cs.regress(name, "y ~ arm | site", data).predict(*points), expected)


@pytest.mark.parametrize("design", [None, "groups", "strata"])
def test_matched_pairs_are_conditional_logistic_regression(design):
    data = sample([2] * 1000)
    data["case"] = data.y > data.groupby("site").y.transform("mean") + (data.site < 100) * 99
    (i, j, _), z, case = pairs_of(data), data[["x", "arm"]].to_numpy(), 1 * data.case.to_numpy()
    d = (z[j] - z[i]) * (case[j] - case[i])[:, None]
    coef = optimize.root(lambda b: special.expit(-d @ b) @ d, np.zeros(2), tol=1e-12).x
    p = special.expit(-d @ coef)
    bread = np.linalg.inv((d.T * p * (1 - p)) @ d)
    fit = cs.regress(
        "win_ratio", "case ~ x + arm | site", data, **({design: "site"} if design else {})
    )
    assert_allclose(fit.coef_, coef, atol=1e-9)
    assert_allclose(fit.stderr_, np.linalg.norm((d * p[:, None]) @ bread, axis=0), rtol=1e-3)


@pytest.mark.parametrize("groups", [None, "site"])
def test_constancy_in_matched_pairs_is_mcnemars_test(groups):
    data = sample([2] * 1000, slope=0.1)
    (i, j, _), y, arm = pairs_of(data), data.y.to_numpy(), data.arm.to_numpy()
    sign = np.sign(y[j] - y[i]) * (arm[j] - arm[i])
    test = cs.regress("probabilistic_index", "y ~ arm | site", data, groups=groups).wald_test()
    assert_allclose(test.statistic, sign.sum() ** 2 / (sign @ sign), rtol=1e-2)


def test_rows_alone_in_their_levels_change_nothing():
    data = sample([4] * 100)
    alone = sample([1] * 400, seed=1).eval("site = site + 100")
    few, more = (
        cs.regress("probabilistic_index", "y ~ x + arm | site", each)
        for each in (data, pd.concat([data, alone], ignore_index=True))
    )
    assert_allclose([more.coef_, more.stderr_], [few.coef_, few.stderr_], rtol=1e-7)
    assert_allclose(more.wald_test(), few.wald_test(), rtol=1e-7)


def test_a_spline_is_not_confounded_by_the_levels():
    data = sample([4] * 1000, slope=0)
    data["y"] += np.sin(data.x)
    fit = cs.regress("probabilistic_index", "y ~ s(x) | site", data)
    first, second = data[:4].assign(x=0.0), data[:4].assign(x=[-2.0, -1, 1, 2])
    (low, high), truth = fit.predict_interval(first, second).T, special.expit(np.sin(second.x))
    assert ((low < truth) & (truth < high) & (high - low < 0.15)).all()


def test_a_term_that_is_constant_within_levels_is_nan():
    data = sample(MIXED).eval("size = site ** 2")
    with pytest.warns(cs.CondustatWarning, match="constant within each level of 'site'"):
        fit = cs.regress("win_odds", "y ~ x + size | site", data)
    assert_allclose(fit.coef_, [*cs.regress("win_odds", "y ~ x | site", data).coef_, np.nan])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ size | site", "term that varies within the levels of 'site'"),
        ("y ~ s(size) | site", "term that varies within the levels of 'site'"),
        ("y ~ 1 | site", "term that varies within the levels of 'site'"),
        ("size ~ x | site", "y is constant in each level of 'site'"),
        ("y ~ x | row", "y is constant in each level of 'row'"),
    ],
)
def test_nothing_to_compare_is_refused(formula, message):
    data = sample(MIXED).assign(size=lambda frame: frame.site**2, row=lambda frame: frame.index)
    with pytest.raises(ValueError, match=message):
        cs.regress("probabilistic_index", formula, data)


def test_a_fit_keeps_no_rows():
    small, large = (
        len(pickle.dumps(cs.regress("win_odds", "y ~ x | site", sample([size] * 5))))
        for size in (1000, 10_000)
    )
    assert large < 1.2 * small


@pytest.mark.parametrize(("sizes", "count"), [([4] * 250, 3), ([1, 200, 300, 250], 150)])
def test_outliers_in_x_spoil_no_other_pair(sizes, count):
    data, far = sample(sizes), np.linspace(2000, 10, count)
    data.loc[: count - 1, ["x", "y"]] += np.c_[far, far / 2]
    y = data.y.to_numpy()
    arguments = {"sample_weight": "w", "groups": "site"}
    fit = cs.regress("probabilistic_index", "y ~ x + arm | site", data, **arguments)
    coef, stderr = dense_solution(data, lambda i, j: np.sign(y[j] - y[i]), "logit", False)
    assert_allclose(fit.coef_, coef, atol=1e-7, rtol=0)
    assert_allclose(fit.stderr_, stderr, rtol=1e-3)


@pytest.mark.parametrize("sizes", [[2] * 50, [100] * 3])
def test_a_term_that_decides_every_pair_is_held_inside_the_link(sizes):
    with pytest.warns(cs.CondustatWarning, match="on the edge"):
        fit = cs.regress("probabilistic_index", "y ~ x | site", sample(sizes).eval("y = x"))
    assert 5 < fit.coef_[0] < np.inf


@pytest.mark.parametrize(("name", "n_idle"), [("win_odds", 2), ("win_ratio", 3)])
def test_levels_that_cannot_inform_are_counted(name, n_idle):
    data = sample(MIXED)
    data.loc[data.site == 5, "y"] = 0.0
    summary = " ".join(str(cs.regress(name, "y ~ x | site", data).summary()).split())
    assert f"12 levels of site ({n_idle} can't inform" in summary
