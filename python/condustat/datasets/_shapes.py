"""Distributions of the covariates, and the score s(z) through which they move θ."""

from collections.abc import Callable
from dataclasses import dataclass
from math import exp, sqrt

import numpy as np
from scipy.special import ndtr, ndtri

from condustat._types import Floats


@dataclass(frozen=True)
class Distribution:
    """The distribution of one covariate, with the range that holds nearly all of it."""

    draw: Callable[[np.random.Generator, tuple[int, int]], Floats]
    cdf: Callable[[Floats], Floats]
    low: float
    high: float


_TAIL = float(ndtri(0.999))
_TINY = np.finfo(np.float64).tiny

DISTRIBUTIONS = {
    "uniform": Distribution(lambda rng, size: rng.random(size), lambda z: np.clip(z, 0, 1), 0, 1),
    "normal": Distribution(lambda rng, size: rng.standard_normal(size), ndtr, -_TAIL, _TAIL),
    "lognormal": Distribution(
        lambda rng, size: rng.lognormal(size=size),
        lambda z: ndtr(np.log(np.maximum(z, _TINY))),
        exp(-_TAIL),
        exp(_TAIL),
    ),
    # The paper's covariate: a standard normal truncated to [-1, 1].
    "truncated": Distribution(
        lambda rng, size: ndtri(rng.uniform(ndtr(-1), ndtr(1), size)),
        lambda z: (ndtr(np.clip(z, -1, 1)) - ndtr(-1)) / (ndtr(1) - ndtr(-1)),
        -1,
        1,
    ),
}

# Coefficients of 1, x and x², where x runs from -1 to 1 over the distribution's range.
POLYNOMIALS = {"flat": (0, 0, 0), "linear": (0, 1, 0), "quadratic": (1, 0, -2)}

# Functions of the quantile of z, so that the features lie where the data are.
WAVES: dict[str, Callable[[Floats], Floats]] = {
    "bumpy": lambda u: 2 * np.exp(-(((u - 0.4) / 0.12) ** 2) / 2) - 1,
    "oscillating": lambda u: np.sin(4 * np.pi * u),
}


@dataclass(frozen=True)
class Score:
    """s(z): one shape, between about -1 and 1, summed over p covariates and divided by √p."""

    shape: str
    covariate: str
    n_covariates: int

    def __call__(self, z: Floats) -> Floats:
        """The score of each row of an (N, p) array."""
        if self.shape in WAVES:
            terms = WAVES[self.shape](DISTRIBUTIONS[self.covariate].cdf(z))
            return np.asarray(terms.sum(axis=1) / sqrt(self.n_covariates))
        constant, linear, quadratic = self.polynomial()
        return np.asarray(constant + (z * (linear + quadratic * z)).sum(axis=1))

    def draw(self, rng: np.random.Generator, n: int) -> Floats:
        """n independent rows of covariates."""
        return DISTRIBUTIONS[self.covariate].draw(rng, (n, self.n_covariates))

    def polynomial(self) -> tuple[float, float, float]:
        """The constant, and the coefficients of each covariate and its square, in units of z."""
        distribution = DISTRIBUTIONS[self.covariate]
        slope = 2 / (distribution.high - distribution.low)
        offset = -slope * (distribution.high + distribution.low) / 2
        a, b, c = POLYNOMIALS[self.shape]
        root = sqrt(self.n_covariates)
        return (
            (a + b * offset + c * offset**2) * root,
            (b + 2 * c * offset) * slope / root,
            c * slope**2 / root,
        )
