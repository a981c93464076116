"""Confidence limits for what each trailing window estimates."""

from __future__ import annotations

import numpy as np
from scipy.special import stdtrit

from condustat._curve.intervals.band import MOST_QUERIES, pointwise_alpha
from condustat._curve.intervals.limits import share_limits, skewed_limits
from condustat._curve.intervals.ranges import link_and_bounds
from condustat._sums.request import Request
from condustat._types import Floats, Seed


def window_limits(
    request: Request, value: Floats, influence_sums: Floats, n_effective: Floats, alpha: float
) -> Floats:
    """Return (N, 2) limits that each miss with probability `alpha`."""
    link, bounds = link_and_bounds(request)
    squares, cubes, _ = influence_sums.T
    # With no more rows than g takes, no weight changes the estimate, so its noise is unknown.
    spare = n_effective - request.statistic.order
    with np.errstate(all="ignore"):
        scale = np.sqrt(squares * n_effective / spare)
        quantile = -stdtrit(np.maximum(spare, 1), alpha / 2).astype(np.float64)
        if np.isfinite(bounds).all():
            limits = share_limits(value, scale, quantile, n_effective, bounds)
        else:
            skewness = np.nan_to_num(cubes / squares**1.5, posinf=0, neginf=0)
            limits = skewed_limits(value, scale, quantile, skewness, link == "log", 1.0)
    limits[spare < 1e-9] = bounds
    limits = np.clip(limits, *bounds)
    return np.column_stack([np.minimum(limits[:, 0], value), np.maximum(limits[:, 1], value)])


def band_alpha(request: Request, value: Floats, alpha: float, rng: Seed) -> float:
    """Return each window's miss rate, such that any of them misses with rate `alpha`."""
    defined, generator = np.flatnonzero(~np.isnan(value)), np.random.default_rng(rng)
    chosen = generator.permutation(defined)[:MOST_QUERIES]
    covariance = request.select(chosen).run().covariance()
    noisy = covariance.diagonal() > 0
    deviation = np.sqrt(covariance.diagonal()[noisy])
    correlation = covariance[np.ix_(noisy, noisy)] / np.outer(deviation, deviation)
    n_noisy = round(len(defined) * noisy.mean()) if len(defined) else 0
    return pointwise_alpha(correlation, n_noisy, alpha, generator)
