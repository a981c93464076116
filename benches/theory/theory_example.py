"""The paper's example, and what its limit theorems predict there, by quadrature."""

from itertools import permutations

import numpy as np
from scipy import stats

import condustat as cs

DENSITY = stats.truncnorm(-1, 1).pdf
ROUGHNESS = 3 / 5
_TRUTH = cs.datasets.paper_example(1)
SLOPES = _TRUTH.coefficients("rank_probability").linear


def theta(z1, z2):
    return _TRUTH.theta("rank_probability", z1, z2)


def monomials(degree):
    """The basis z1, z2, z1², z1·z2, ..., whose first two terms are the true ones."""
    powers = [(total - j, j) for total in range(1, degree + 1) for j in range(total + 1)]
    return lambda z1, z2: np.column_stack([z1**i * z2**j for i, j in powers])


LINEAR, CUBIC = monomials(1), monomials(3)


def pairs(points):
    """The two columns of all ordered pairs of distinct points."""
    return np.array(list(permutations(points, 2))).T


def plain_model(points, bandwidth, basis, lam, adaptive=False):
    """Criterion (3) as printed, on all pairs of the points."""
    return cs.UStatRegression(
        "rank_probability",
        basis=basis,
        link="probit",
        design=cs.Design.tuples(points, 2),
        bandwidth=bandwidth,
        lam=lam,
        adaptive=adaptive,
        fit_intercept=False,
        standardize=False,
    )


def smoothing_bias(z1, z2, bandwidth):
    """The integral of (θ(z') − θ(z))·∏K·∏f that `c_g_alpha` bounds, and the mean of N_k."""
    u, weights = np.polynomial.legendre.leggauss(30)
    first, second = np.meshgrid(z1 + bandwidth * u, z2 + bandwidth * u)
    kernel = weights * 0.75 * (1 - u * u)
    mass = (np.outer(kernel, kernel) * DENSITY(first) * DENSITY(second)).ravel()
    return mass @ (theta(first.ravel(), second.ravel()) - theta(z1, z2)), mass.sum()


def limit_covariance(z1, z2, maps):
    """Proposition 14: the limit of n·h·Cov(θ̂ @ maps), for θ̂ at the pairs (z1, z2)."""
    noise, weights = np.polynomial.hermite_e.hermegauss(60)
    weights /= weights.sum()
    covariance = 0
    for point in np.union1d(z1, z2):
        # The mean of g − θ given one observation x at this point, in either slot.
        x, scores = point + noise[:, None], 0
        for slot, other, sign in ((z1, z2, -1), (z2, z1, 1)):
            own = slot == point
            centred = stats.norm.cdf(sign * (x - other[own])) - theta(z1[own], z2[own])
            scores = scores + centred @ maps[own]
        covariance = covariance + ROUGHNESS / DENSITY(point) * (scores.T * weights) @ scores
    return covariance


def limit_score(points, basis):
    """The Gram matrix, and the limit of n·h·Cov of the mean of ψ·Λ(θ̂) over the design."""
    z1, z2 = pairs(points)
    matrix = basis(z1, z2)
    link_slope = 1 / stats.norm.pdf(stats.norm.ppf(theta(z1, z2)))
    maps = matrix * link_slope[:, None] / len(matrix)
    return matrix.T @ matrix / len(matrix), limit_covariance(z1, z2, maps)


def limit_coefficient_covariance(points):
    """Theorem 9 with ℓ = 0: the limit of n·h·Cov(β̂) for the two slopes."""
    gram, score = limit_score(points, LINEAR)
    inverse = np.linalg.inv(gram)
    return inverse @ score @ inverse


def limit_lasso(points, basis, ell, draws=20_000):
    """Theorem 9: draws of the limit of √(n·h)·(β̂ − β), by coordinate descent on its criterion."""
    gram, score = limit_score(points, basis)
    target = np.random.default_rng(0).multivariate_normal(np.zeros(len(gram)), score, draws)
    target[:, :2] -= ell / 2 * np.sign(SLOPES)
    thresholds = np.where(np.arange(len(gram)) < 2, 0, ell / 2)
    u, change = np.zeros_like(target), np.inf
    while change > 1e-7:
        before = u.copy()
        for j, threshold in enumerate(thresholds):
            pull = target[:, j] - u @ gram[j] + gram[j, j] * u[:, j]
            u[:, j] = (pull - pull.clip(-threshold, threshold)) / gram[j, j]
        change = np.abs(u - before).max()
    return u
