"""The public simulators."""

from math import sqrt

import numpy as np

from condustat._checks import flag, integer, one_of
from condustat._types import Seed
from condustat.datasets._models import MODELS
from condustat.datasets._shapes import POLYNOMIALS, WAVES, Score
from condustat.datasets._simulation import Simulation

# The correlation between the normal noises of two rows in one cluster.
_WITHIN_CLUSTER = 0.7


def paper_example(n: int, *, rng: Seed = None) -> Simulation:
    """The example of arXiv:1903.10914, section 4.

    z is standard normal truncated to [-1, 1], and y given z is normal with mean z and variance 1,
    so that `rank_probability` and `probabilistic_index` are Φ((z2 − z1)/√2). `theta` also knows
    `mean` and `variance`.

    Parameters
    ----------
    n : int
        The number of rows.
    rng : int, Generator or None
        The seed.

    Returns
    -------
    Simulation
    """
    return _draw("paper_example", n, Score("linear", "truncated", 1), 1, rng)


def dependence(
    n: int,
    *,
    shape: str = "linear",
    covariate: str = "uniform",
    n_covariates: int = 1,
    cluster_size: int = 1,
    rng: Seed = None,
) -> Simulation:
    """Two standard normal columns whose dependence moves with z.

    atanh(τ) = 0.4 + 0.3·s(z) for `kendall_tau` and `kendall_tau_a`, where s is the shape. `theta`
    also knows `spearman_rho`, `correlation` and `covariance`.

    Parameters
    ----------
    n : int
        The number of rows.
    shape : {"flat", "linear", "quadratic", "bumpy", "oscillating"}
        The score s(z), which lies in [-1, 1] for at least 99.8% of one covariate's values. The
        first three are polynomials in z. The last two are one bump and two full waves on the
        quantile scale of z.
    covariate : {"uniform", "normal", "lognormal"}
        The law of each covariate: uniform on [0, 1], standard normal, or its exponential.
    n_covariates : int
        The number p of independent covariates. Their shapes are added and divided by √p.
    cluster_size : int
        Consecutive rows form clusters of this size, which share z and 70% of the variance of their
        normal noise. The law of each row, and so θ, stays the same.
    rng : int, Generator or None
        The seed.

    Returns
    -------
    Simulation
    """
    return _draw("dependence", n, _score(shape, covariate, n_covariates), cluster_size, rng)


def spread(
    n: int,
    *,
    shape: str = "linear",
    covariate: str = "uniform",
    n_covariates: int = 1,
    cluster_size: int = 1,
    positive: bool = False,
    rng: Seed = None,
) -> Simulation:
    """One column whose spread moves with z.

    y is normal with mean 0.5·s(z) and log standard deviation 0.3·s(z), so that `mean`, `std`,
    `variance` and `gini_mean_difference` all follow the shape s on the scale of their links.

    Parameters
    ----------
    n, shape, covariate, n_covariates, cluster_size, rng
        As for `dependence`.
    positive : bool
        Make y lognormal with mean 1, so positive and heavy-tailed, like incomes. Then
        logit(`gini_index`) = −0.6 + 0.4·s(z), and `theta` knows the other four as well.

    Returns
    -------
    Simulation
    """
    flag("positive", positive)
    model = "positive_spread" if positive else "spread"
    return _draw(model, n, _score(shape, covariate, n_covariates), cluster_size, rng)


def location(
    n: int,
    *,
    shape: str = "linear",
    covariate: str = "uniform",
    n_covariates: int = 1,
    cluster_size: int = 1,
    rng: Seed = None,
) -> Simulation:
    """One column whose location moves with z, for the two comparisons.

    y is 0.6·s(z) plus Gumbel noise, so that logit θ(z1, z2) = 0.6·(s(z2) − s(z1)) for
    `rank_probability` and `probabilistic_index`, where s is the shape.

    Parameters
    ----------
    n, shape, covariate, n_covariates, cluster_size, rng
        As for `dependence`.

    Returns
    -------
    Simulation
    """
    return _draw("location", n, _score(shape, covariate, n_covariates), cluster_size, rng)


def marker(
    n: int,
    *,
    shape: str = "linear",
    covariate: str = "uniform",
    n_covariates: int = 1,
    cluster_size: int = 1,
    rng: Seed = None,
) -> Simulation:
    """A marker and a 0/1 status, which it tells apart better or worse with z.

    40% of the rows have status 1, and logit(`auc`) = 1 + 0.6·s(z), where s is the shape.

    Parameters
    ----------
    n, shape, covariate, n_covariates, cluster_size, rng
        As for `dependence`.

    Returns
    -------
    Simulation
    """
    return _draw("marker", n, _score(shape, covariate, n_covariates), cluster_size, rng)


def _score(shape: str, covariate: str, n_covariates: int) -> Score:
    one_of("shape", shape, (*POLYNOMIALS, *WAVES))
    one_of("covariate", covariate, ("uniform", "normal", "lognormal"))
    integer("n_covariates", n_covariates, 1)
    return Score(shape, covariate, n_covariates)


def _draw(name: str, n: int, score: Score, cluster_size: int, rng: Seed) -> Simulation:
    integer("n", n, 1)
    integer("cluster_size", cluster_size, 1)
    model, generator = MODELS[name], np.random.default_rng(rng)
    n_clusters = -(-n // cluster_size)
    z = score.draw(generator, n_clusters)
    noise = generator.standard_normal((model.n_noises, n))
    groups = None
    if cluster_size > 1:
        groups = np.arange(n) // cluster_size
        z = z[groups]
        shared = generator.standard_normal((model.n_noises, n_clusters))[:, groups]
        noise = sqrt(_WITHIN_CLUSTER) * shared + sqrt(1 - _WITHIN_CLUSTER) * noise
    y = model.respond(score(z), *noise)
    return Simulation(z[:, 0] if score.n_covariates == 1 else z, y, groups, name, score)
