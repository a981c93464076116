"""Each bound, at a setting where it says something, fails no more often than it allows."""

import numpy as np
import pytest
from scipy import stats

import condustat as cs
from condustat import bounds, datasets

EXAMPLE = {"order": 2, "kernel": "epanechnikov", "f_min": 0.35, "f_max": 0.59, "c_k_alpha": 0.2}
UNIFORM = {"f_min": 1, "f_max": 1, "c_k_alpha": 0}
PAIR = cs.Design.explicit([-0.5], [0.5])


def samples(simulate, n, runs, **options):
    rng = np.random.default_rng(n)
    return (simulate(n, rng=rng, **options) for _ in range(runs))


def assert_holds(bound, errors):
    assert not bound.vacuous
    # A NaN counts as a failure.
    assert 1 - np.mean(np.abs(errors) <= bound.error) <= bound.failure_probability


@pytest.mark.parametrize("probability", [0.2, 0.95])
def test_lemma_3(probability):
    setting = bounds.Setting(bandwidth=0.4, **EXAMPLE)
    bound = bounds.denominator_error(2000, setting, probability=probability)
    target = stats.truncnorm(-1, 1).pdf(0.5) ** 2
    errors = [
        cs.estimate("rank_probability", s.z, s.y, PAIR, bandwidth=0.4).denominator[0] - target
        for s in samples(datasets.paper_example, 2000, 200)
    ]
    assert bound.error < target / 2
    assert_holds(bound, errors)


def test_lemma_3_with_two_covariates_and_negative_weights():
    options = {"bandwidth": 0.5, "kernel": "epanechnikov4"}
    setting = bounds.Setting(order=2, n_covariates=2, **options, **UNIFORM)
    bound = bounds.denominator_error(5000, setting, probability=0.9)
    errors = [
        cs.estimate("variance", s.z, s.y, [[0.5, 0.5]], **options).denominator[0] - 1
        for s in samples(datasets.spread, 5000, 100, n_covariates=2)
    ]
    assert bound.error < 0.5
    assert_holds(bound, errors)


def test_corollary_4():
    n = bounds.min_sample_size(0.99, bandwidth=0.2, **EXAMPLE)
    bound = bounds.existence(n, bounds.Setting(bandwidth=0.2, **EXAMPLE))
    edges = cs.Design.explicit([-0.8], [0.8])
    exists = [
        cs.estimate("rank_probability", s.z, s.y, edges, bandwidth=0.2).denominator[0] > 0
        for s in samples(datasets.paper_example, n, 200)
    ]
    assert not bound.vacuous
    assert np.mean(exists) >= bound.probability


def test_proposition_5_for_a_bounded_g():
    # θ = expit(1.2·(z2 − z1)), |expit''| < 0.1, and (u2 − u1)² has mean 0.4 under the kernel.
    setting = bounds.Setting(
        bandwidth=0.25, order=2, c_g_alpha=1.2**2 * 0.1 * 0.4, g_range=1, **UNIFORM
    )
    bound = bounds.estimate_error(10_000, setting, probability=0.9)
    pair = cs.Design.explicit([0.25], [0.75])
    errors = [
        cs.estimate("rank_probability", s.z, s.y, pair, bandwidth=0.25).value
        - s.theta("rank_probability", 0.25, 0.75)
        for s in samples(datasets.location, 10_000, 100)
    ]
    assert bound.error < 0.2
    assert_holds(bound, errors)


def test_proposition_5_under_the_bernstein_assumption():
    # For standard normal y, Cauchy-Schwarz gives E|y1·(y1 − y2)|^l ≤ (2√2)^l·l!.
    setting = bounds.Setting(bandwidth=0.5, order=2, c_g_alpha=0, bernstein=8**0.5, **UNIFORM)
    bound = bounds.estimate_error(20_000, setting, probability=0.9)
    errors = [
        cs.estimate("variance", s.z, s.y, [0.5], bandwidth=0.5).value - s.theta("variance", 0.5)
        for s in samples(datasets.spread, 20_000, 100, shape="flat")
    ]
    assert bound.error < 0.4
    assert_holds(bound, errors)


def test_theorem_6():
    # The chance that y > −1.5 is the same at every z, so one term of the two is true.
    n, points, truth = 500_000, np.array([0.25, 0.75]), np.array([stats.norm.sf(-1.5), 0])
    options = {"bandwidth": 0.25, "kernel": "uniform"}

    def basis(z):
        return np.column_stack([np.ones(len(z)), 4 * z - 2])

    setting = bounds.Setting(order=1, c_g_alpha=0, g_range=1, **options, **UNIFORM)
    bound = bounds.coefficient_error(
        n, setting, basis(points), sparsity=1, link_slope=1, probability=0.9
    )
    model = cs.UStatRegression(
        "mean",
        basis=basis,
        design=points,
        lam=bound.lam,
        adaptive=False,
        fit_intercept=False,
        standardize=False,
        **options,
    )
    errors = np.array(
        [
            model.fit(s.z, s.y > -1.5).coef_ - truth
            for s in samples(datasets.spread, n, 30, shape="flat")
        ]
    )
    assert bound.error < truth[0]
    assert_holds(bound, np.linalg.norm(errors, axis=1))
    assert np.abs(errors).sum(axis=1).max() <= bound.norm_error(1)
    assert np.sqrt(np.mean((errors @ basis(points).T) ** 2, axis=1)).max() <= bound.prediction_error
