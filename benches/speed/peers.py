"""Whole jobs done without condustat: sort by z once, then work on each window.

Each peer does its untimed preparation and returns the call to time.
"""

from functools import partial

import formulas
import numpy as np

# Past this many standard deviations a Gaussian weight is below 1e-13.
GAUSSIAN_REACH = 7.8


def kernel_weights(z, points, bandwidth, kernel):
    """Unscaled weights for one covariate, in place on one array. Flat ones need a window's rows."""
    if kernel == "uniform":
        return np.ones(len(z))
    u = z - points
    u *= u
    if kernel == "gaussian":
        u *= -0.5 / bandwidth**2
        return np.exp(u, out=u)
    np.subtract(bandwidth**2, u, out=u)
    return np.maximum(u, 0, out=u)


def local_polynomial(degree, offsets, w):
    powers = np.vander(offsets, degree + 1, increasing=True)
    return w * (powers @ np.linalg.inv((powers.T * w) @ powers)[0])


def windows(job, queries):
    """Yield the observations and the weights of each query on the diagonal."""
    z = job.z.reshape(len(job.z), -1)
    order = np.argsort(z[:, 0])
    (first, *others), y = [column[order] for column in z.T], np.take(job.y, order, axis=0)
    points = job.at.reshape(len(job.at), -1)[queries]
    reach = job.bandwidth * (GAUSSIAN_REACH if job.kernel_name == "gaussian" else 1)
    bounds = np.searchsorted(first, points[:, :1] + [-reach, reach])
    for point, (start, stop) in zip(points, bounds, strict=True):
        rows = slice(start, stop)
        w = kernel_weights(first[rows], point[0], job.bandwidth, job.kernel_name)
        if others:
            for column, centre in zip(others, point[1:], strict=True):
                w *= kernel_weights(column[rows], centre, job.bandwidth, job.kernel_name)
            inside = np.flatnonzero(w)
            rows, w = start + inside, w[inside]
        if job.degree:
            w = local_polynomial(job.degree, first[rows] - point[0], w)
        yield y[rows], w


def on_windows(job, formula, queries, precut=False):
    """With `precut`, sorting, cutting and weighting are left out of the peer's time."""
    if precut:
        cut = [(np.asfortranarray(y), w) for y, w in windows(job, queries)]
        return lambda: np.array([formula(y, w) for y, w in cut])
    return lambda: np.array([formula(y, w) for y, w in windows(job, queries)])


def on_pairs(job, points):
    """All ordered pairs of points, from a dense weight matrix, a cumsum and matrix products."""

    def call():
        z, y = job.z, job.y
        if job.functional not in ("variance", "kendall_tau_a"):
            order = np.argsort(y)
            z, y = z[order], y[order]
        w = kernel_weights(z, points[:, None], job.bandwidth, job.kernel_name)
        if job.degree:
            w = np.array([*map(partial(local_polynomial, job.degree), z - points[:, None], w)])
        totals, repeats = w.sum(axis=1), w @ w.T
        ratios = _pair_sums(job.functional, y, w, repeats) / (np.outer(totals, totals) - repeats)
        ratios = ratios[~np.eye(len(w), dtype=bool)]
        # Without ties, the win ratio is the win odds.
        return ratios / (1 - ratios) if job.functional.startswith("win") else ratios

    return call


def _pair_sums(functional, y, w, repeats):
    if functional == "variance":
        return np.outer(w @ (y * y), w.sum(axis=1)) - np.outer(w @ y, w @ y)
    if functional == "kendall_tau_a":
        return np.array([formulas.concordances(y, row) for row in w]) @ w.T
    running = np.cumsum(w, axis=1)
    if functional == "gini_mean_difference":
        one_way = (running * y - np.cumsum(w * y, axis=1)) @ w.T
        return one_way + one_way.T
    if (y[1:] == y[:-1]).any():
        running = running[:, np.searchsorted(y, y, side="right") - 1]
    at_most = running @ w.T - repeats
    if functional == "rank_probability":
        return at_most
    return (at_most + np.outer(running[:, -1], running[:, -1]) - repeats - at_most.T) / 2
