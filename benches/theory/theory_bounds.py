"""The rows of theory.py on the finite-sample bounds: whether they hold, and by how much."""

from dataclasses import replace

import numpy as np
from scipy import stats
from study import replicate
from theory_example import DENSITY, smoothing_bias, theta

import condustat as cs

EXAMPLE = {"order": 2, "kernel": "epanechnikov", "f_min": 0.35, "f_max": 0.59, "c_k_alpha": 0.2}
UNIFORM = {"f_min": 1, "f_max": 1, "c_k_alpha": 0}
SETTING = cs.bounds.Setting(bandwidth=0.3, c_g_alpha=0.04, g_range=1, **EXAMPLE)
PROBABILITY = 0.9


def rows(scale):
    for check in (lemma_3, corollary_4, bounded, bernstein, bias, theorem_6):
        yield check(scale)


def at_pair(n, rng, bandwidth, point=0.5):
    data = cs.datasets.paper_example(n, rng=rng)
    pair = cs.Design.explicit([-point], [point])
    return cs.estimate("rank_probability", data.z, data.y, pair, bandwidth=bandwidth)


def compare(bound, error, label, replications):
    """The predicted and measured cells for a bound on the size of `error(rng)`."""
    assert not bound.vacuous
    errors = np.abs(replicate(lambda rng: {"error": error(rng)}, label, replications)["error"])
    actual = np.quantile(errors, bound.probability)
    return (
        f"Error above {bound.error:.3g} in at most {bound.failure_probability:.0%} of runs",
        f"{np.sum(~(errors <= bound.error))} of {len(errors):,} runs. The 90% quantile is "
        f"{actual:.2g}, {bound.error / actual:.2g} times smaller",
    )


def lemma_3(scale, n=20_000):
    def error(rng):
        return at_pair(n, rng, SETTING.bandwidth).denominator[0] - DENSITY(0.5) ** 2

    bound = cs.bounds.denominator_error(n, SETTING, probability=PROBABILITY)
    return "Lemma 3", f"N_k; n = {n:,}, h = 0.3", *compare(bound, error, "lemma", 1000 * scale)


def corollary_4(scale):
    n = cs.bounds.min_sample_size(0.99, bandwidth=0.2, **EXAMPLE)

    def trial(rng):
        return {"exists": at_pair(n, rng, 0.2, point=0.8).denominator[0] > 0}

    exists = replicate(trial, "corollary", 1000 * scale)["exists"]
    # The estimate exists when neither window is empty, which has a closed form.
    share, sizes = stats.truncnorm(-1, 1).sf(0.6), np.arange(n)
    chance = 1 - 2 * (1 - share) ** sizes + (1 - 2 * share) ** sizes
    return (
        "Corollary 4",
        f"n = {n:,}, h = 0.2, at (−0.8, 0.8)",
        "No estimate in at most 1% of runs",
        f"{np.sum(~exists)} of {len(exists):,} runs. By the exact law, "
        f"n = {np.argmax(chance >= 0.99)} is enough",
    )


def bounded(scale, n=200_000):
    h = SETTING.bandwidth
    assert abs(smoothing_bias(-0.5, 0.5, h)[0]) <= SETTING.c_g_alpha * h**2 / 2

    def error(rng):
        return at_pair(n, rng, h).value[0] - theta(-0.5, 0.5)[0]

    bound = cs.bounds.estimate_error(n, SETTING, probability=PROBABILITY)
    cells = compare(bound, error, "bounded", 500 * scale)
    return "Proposition 5, bounded g", f"n = {n:,}, h = {h}", *cells


def bernstein(scale, n=20_000):
    def error(rng):
        data = cs.datasets.spread(n, shape="flat", rng=rng)
        estimate = cs.estimate("variance", data.z, data.y, [0.5], bandwidth=0.5)
        return estimate.value[0] - data.theta("variance", 0.5)[0]

    # For standard normal y, Cauchy-Schwarz gives E|y1·(y1 − y2)|^l ≤ (2√2)^l·l!.
    setting = replace(
        SETTING, bandwidth=0.5, c_g_alpha=0, g_range=None, bernstein=8**0.5, **UNIFORM
    )
    bound = cs.bounds.estimate_error(n, setting, probability=PROBABILITY)
    return (
        "Proposition 5, Bernstein",
        f"`variance` of a standard normal y, uniform z; n = {n:,}, h = 0.5",
        *compare(bound, error, "bernstein", 1000 * scale),
    )


def bias(scale, n=500_000, bandwidths=(0.4, 0.2)):
    def trial(rng):
        data = cs.datasets.paper_example(n, rng=rng)
        options = {"z": data.z, "y": data.y, "at": cs.Design.explicit([-0.5], [0.5])}
        return {
            h: cs.estimate("rank_probability", bandwidth=h, **options).value for h in bandwidths
        }

    values = replicate(trial, "bias", 200 * scale)
    scaled = [(values[h][:, 0] - theta(-0.5, 0.5)) / h**2 for h in bandwidths]
    return (
        "Proposition 5, bias",
        f"n = {n:,}; h = {'; '.join(map(str, bandwidths))}",
        f"Bias / h² near {np.divide(*smoothing_bias(-0.5, 0.5, 0.01)) / 0.01**2:.3f}. As printed, "
        "it would fall fourfold",
        "; ".join(f"{ratio.mean():.4f} ± {stats.sem(ratio):.4f}" for ratio in scaled),
    )


def theorem_6(scale, n=500_000):
    points, truth = np.array([0.25, 0.75]), np.array([stats.norm.sf(-1.5), 0])
    options = {"bandwidth": 0.25, "kernel": "uniform"}

    def basis(z):
        return np.column_stack([np.ones(len(z)), 4 * z - 2])

    setting = cs.bounds.Setting(order=1, c_g_alpha=0, g_range=1, **options, **UNIFORM)
    bound = cs.bounds.coefficient_error(
        n, setting, basis(points), sparsity=1, link_slope=1, probability=PROBABILITY
    )
    plain = {"adaptive": False, "fit_intercept": False, "standardize": False}
    model = cs.UStatRegression(
        "mean", basis=basis, design=points, lam=bound.lam, **plain, **options
    )

    def error(rng):
        data = cs.datasets.spread(n, shape="flat", rng=rng)
        return np.linalg.norm(model.fit(data.z, data.y > -1.5).coef_ - truth)

    return (
        "Theorem 6",
        f"`mean` of a 0/1 response, uniform z, β = ({truth[0]:.2f}, 0); n = {n:,}, h = 0.25",
        *compare(bound, error, "theorem 6", 200 * scale),
    )
