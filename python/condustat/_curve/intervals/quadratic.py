"""Bias-aware confidence limits for an `Estimate`.

They are centred and scaled by a second estimate with local-quadratic weights, whose bias is of a
smaller order than its noise.
"""

from __future__ import annotations

import dataclasses
import math

import numpy as np
from scipy.special import stdtrit

from condustat._clusters import clusters_per_query, rows_per_cluster
from condustat._curve.intervals.band import MOST_QUERIES, pointwise_alpha
from condustat._curve.intervals.limits import share_limits, skewed_limits
from condustat._curve.intervals.ranges import link_and_bounds
from condustat._sums.kernels import KERNELS
from condustat._sums.request import Request
from condustat._sums.sample import Sample
from condustat._sums.step import FirstStep
from condustat._types import Flags, Floats, Indices, Seed
from condustat._windows.resize import (
    affordable_rows,
    category_rows,
    narrow,
    rows_per_event,
    widen,
)

# Independent rows that a window should hold under plain and under local-quadratic weights.
_PLAIN_ROWS, _QUADRATIC_ROWS = 60, 16
# An automatic window spans about this share of the rows along each covariate, at most; more in a
# small sample. The bandwidth of least error can be wider, but only by smoothing over features
# that the data can neither establish nor rule out.
_WIDEST_SHARE = 0.25


class Intervals:
    """The centre, scale and shape of each query's limits."""

    def __init__(self, request: Request, step: FirstStep, automatic: bool) -> None:
        statistic, sample = request.statistic, request.sample
        cluster_size = rows_per_cluster(sample)
        # How many rows it takes to gain one independent, informative observation.
        unit = cluster_size * rows_per_event(sample)
        self._request = _quadratic_request(request, unit, automatic)
        self._step = quadratic = self._request.run()
        summary = _summary(quadratic)
        # A quadratic all but interpolates a handful of rows, and leaves no residuals to go by.
        n_terms = math.comb(int((~sample.covariates.exact).sum()) + 2, 2)
        plain = ~np.isfinite(summary[:3]).all(axis=0) | (step.n_effective < 2 * n_terms)
        if plain.any():
            summary = np.where(plain, _summary(step), summary)
        summary[:, np.isnan(step.value)] = np.nan
        self._centre, self._n_effective, squares, cubes, fourths = summary
        self._plain, self._variance = plain, squares
        self._link, self._bounds = link_and_bounds(request)
        self._is_share = self._link != "identity" and bool(np.isfinite(self._bounds).all())
        # Pairs from one cluster are alike, so a spread errs low more often than φ shows.
        self._lean = 1.5 - 0.5 / cluster_size

        clusters = clusters_per_query(self._request, self._n_effective)
        # Every term of the quadratic can absorb a cluster that keeps to one stretch of z.
        absorbed = 1 + (n_terms - 1) * (1 - 1 / cluster_size)
        spare = clusters - absorbed
        self.too_few_clusters = (spare < 0.5) & np.isfinite(self._centre)
        spare = np.maximum(spare, 0.5)
        by_rows = 1 + 1 / np.maximum(self._n_effective / unit - 1, 1)
        # Squared, as in the jackknife, because a few clusters have very unequal leverage.
        by_clusters = (1 + absorbed / spare) ** 2
        self._scale = np.sqrt(squares * np.maximum(by_rows, by_clusters))
        # Where the value is exact, the limits still enclose its rounding.
        self._scale = np.maximum(self._scale, 1e-14 * np.abs(self._centre))
        with np.errstate(all="ignore"):
            self._skewness = np.nan_to_num(cubes / squares**1.5, posinf=0, neginf=0)
            # Satterthwaite's factor is 3 for normal influence values. Unbounded ones get half of
            # it, because a sample understates its own tails.
            freedom = (3 if self._is_share else 1.5) * squares**2 / fourths
        self._freedom = np.maximum(np.fmin(freedom, spare), 1)
        # With just k rows no weight changes the estimate: its noise is unknown.
        blind = plain & (step.n_effective < statistic.order + 1e-9)
        if not self._is_share:
            blind |= _locally_constant(sample, step, squares)
        self._unknown = (blind & np.isfinite(self._centre)) | self.too_few_clusters

    def limits(self, alpha: float) -> Floats:
        """Return (N, 2) limits that each miss with probability `alpha`."""
        quantile = -stdtrit(self._freedom, alpha / 2)
        if self._is_share:
            limits = share_limits(
                self._centre, self._scale, quantile, self._n_effective, self._bounds
            )
        else:
            positive = self._link == "log"
            limits = skewed_limits(
                self._centre, self._scale, quantile, self._skewness, positive, self._lean
            )
        limits[self._unknown] = self._bounds
        return np.clip(limits, *self._bounds)

    def band(self, alpha: float, rng: Seed) -> Floats:
        """Return (N, 2) limits of which any misses with probability `alpha`."""
        noisy = np.flatnonzero(self._variance > 0)
        generator = np.random.default_rng(rng)
        chosen = noisy
        if len(noisy) > MOST_QUERIES:
            chosen = generator.choice(noisy, MOST_QUERIES, replace=False)
        return self.limits(pointwise_alpha(self._correlation(chosen), len(noisy), alpha, generator))

    def _correlation(self, queries: Indices) -> Floats:
        if len(self._centre) <= MOST_QUERIES:
            covariance = self._step.covariance()[np.ix_(queries, queries)]
        else:
            covariance = self._request.select(queries).run().covariance()
        deviation = np.sqrt(self._variance[queries])
        correlation: Floats = covariance / np.outer(deviation, deviation)
        # Counting a query as independent of the rest can only widen the band.
        correlation[self._plain[queries]] = correlation[:, self._plain[queries]] = 0
        np.fill_diagonal(correlation, 1)
        return correlation


def _summary(step: FirstStep) -> Floats:
    return np.array([step.value, step.n_effective, *step.influence_sums().T])


def _locally_constant(sample: Sample, step: FirstStep, variance: Floats) -> Flags:
    """Flag the windows that show no noise although y varies, as when they miss a rare event."""
    rounding = (1e-13 * step.value) ** 2
    silent: Flags = variance <= rounding
    if not silent.any() or not np.ptp(sample.data.y, axis=0).all():
        return np.zeros_like(silent)
    # The quadratic alone also leaves nothing of a y that is a parabola in z.
    silent &= step.influence_sums()[:, 0] <= rounding
    return silent


def _quadratic_request(request: Request, unit: float, automatic: bool) -> Request:
    """Return the request with local-quadratic weights, in windows that can carry them."""
    statistic, sample, points, tuples, bandwidth, options = request
    plain = dataclasses.replace(options, degree=0, kernel=KERNELS[options.kernel].base)
    quadratic = dataclasses.replace(plain, degree=2)
    rows = category_rows(sample, points)
    units = rows / unit
    fewest = unit * np.clip(units / 32, _QUADRATIC_ROWS / 2, _QUADRATIC_ROWS)
    affordable = affordable_rows(statistic, sample, options, tuples is not None)
    if automatic:
        n_smooth = (~sample.covariates.exact).sum()
        most = rows * np.maximum(_WIDEST_SHARE, 0.85 * units ** (-1 / (4 + n_smooth))) ** n_smooth
        widths = narrow(sample, points, bandwidth, plain, most)
        widths = widen(sample, points, widths, plain, np.minimum(unit * _PLAIN_ROWS, most))
        widths = widen(sample, points, widths, quadratic, fewest)
    else:
        widths = np.minimum(widen(sample, points, bandwidth, quadratic, fewest), 2 * bandwidth)
    # Whatever the estimate itself could afford, its interval can too.
    widths = np.maximum(
        narrow(sample, points, widths, plain, affordable), np.minimum(widths, bandwidth)
    )
    return request._replace(bandwidth=widths, options=quadratic)
