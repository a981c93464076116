"""Quick, seeded samples of the accuracy benchmark. The limits allow for their few runs."""

import numpy as np
import pytest

import condustat as cs
from condustat.basis import Polynomial

POINTS = np.linspace(0.02, 0.98, 13)


def covered(limits, truth):
    return (limits[:, 0] <= truth) & (truth <= limits[:, 1])


@pytest.mark.parametrize(
    "options", [{}, {"design": cs.Design.tuples(np.linspace(-0.9, 0.9, 10), 2), "bandwidth": 0.1}]
)
def test_probit_slopes_of_the_papers_example(options):
    data = cs.datasets.paper_example(50_000, rng=0)
    model = cs.UStatRegression("rank_probability", basis=Polynomial(3), link="probit", **options)
    model.fit(data.z, data.y)
    assert np.flatnonzero(model.coef_).tolist() == [0, 1]
    assert (model.stderr_[:2] < 0.01).all()
    assert (np.abs(model.coef_[:2] - [-(0.5**0.5), 0.5**0.5]) < 3 * model.stderr_[:2]).all()


def test_the_two_true_terms_are_selected():
    model = cs.UStatRegression("rank_probability", basis=Polynomial(3), link="probit")
    samples = (cs.datasets.paper_example(2000, rng=seed) for seed in range(30))
    exact = [np.flatnonzero(model.fit(d.z, d.y).coef_).tolist() == [0, 1] for d in samples]
    assert np.mean(exact) >= 0.9


@pytest.mark.parametrize(
    ("functional", "simulate", "cluster_size"),
    [("kendall_tau", cs.datasets.dependence, 1), ("variance", cs.datasets.spread, 5)],
)
def test_default_intervals_cover_a_bump(functional, simulate, cluster_size):
    hits = []
    for seed in range(80):
        data = simulate(2000, shape="bumpy", cluster_size=cluster_size, rng=seed)
        model = cs.UStatRegression(functional, lam=0).fit(data.z, data.y, groups=data.groups)
        hits.append(covered(model.predict_interval(POINTS), data.theta(functional, POINTS)))
    assert 0.93 <= np.mean(hits) <= 0.97


def test_small_windows_do_not_bias_a_log_variance():
    model = cs.UStatRegression("variance", basis=Polynomial(1), lam=0)
    samples = (cs.datasets.spread(500, shape="flat", rng=seed) for seed in range(150))
    levels = [np.log(model.fit(d.z, d.y).predict(0.5)) for d in samples]
    # The log of each window's estimate is too low by 0.03, and this mean is good to 0.005.
    assert abs(np.mean(levels)) < 0.016


def test_the_constancy_test_holds_its_size_and_has_power():
    def rejects(shape, seed):
        data = cs.datasets.dependence(500, shape=shape, covariate="lognormal", rng=seed)
        return (
            cs.UStatRegression("kendall_tau", lam=0).fit(data.z, data.y).wald_test().pvalue < 0.05
        )

    assert 0.02 <= np.mean([rejects("flat", seed) for seed in range(300)]) <= 0.08
    assert np.mean([rejects("oscillating", seed) for seed in range(20)]) >= 0.9


@pytest.mark.parametrize(("shape", "limit"), [("quadratic", 1), ("oscillating", 1.25)])
def test_error_against_the_best_fixed_bandwidth(shape, limit):
    own, fixed = [], []
    for seed in range(30):
        data = cs.datasets.dependence(2000, shape=shape, rng=seed)
        truth = data.theta("kendall_tau", POINTS)
        own.append(cs.UStatRegression("kendall_tau").fit(data.z, data.y).predict(POINTS) - truth)
        curves = [
            cs.estimate("kendall_tau", data.z, data.y, POINTS, bandwidth=h).value - truth
            for h in np.geomspace(0.04, 0.3, 8)
        ]
        fixed.append(np.square(curves).mean(axis=1))
    assert np.mean(np.square(own)) < limit**2 * np.mean(fixed, axis=0).min()
