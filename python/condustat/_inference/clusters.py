"""How clusters and windows overlap, which sets a clustered variance's bias and precision.

The working model is that the rows of a cluster share all their noise (Imbens and Kolesár, 2016).
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from condustat._lazy import lazy
from condustat._sums.kernels import KERNELS
from condustat._sums.local import Options
from condustat._sums.progress import elapsed_bar
from condustat._sums.request import Request
from condustat._sums.sample import Sample
from condustat._types import Floats, Indices

# With this many clusters in a window, their exact number moves a limit by under 2%.
_PLENTY = 100
# A random draw of so many rows stands for a larger window.
_MOST_ROWS = 2048
# In bandwidths. A Gaussian weight is 4e-6 there.
_GAUSSIAN_REACH = 5


class Overlap(NamedTuple):
    """For each window or query. The counts are infinite where there are plenty of clusters."""

    count: Floats  # type: ignore[assignment]  # Kish's effective number of clusters
    variance_bias_factor: Floats  # the expected sum of squared scores, over the true variance
    freedom: Floats  # the degrees of freedom of that sum (Bell and McCaffrey, 2002)


class WindowClusters:
    """The clusters of a sample, if it has any, as its windows meet them.

    A window that is sure to span at least `plenty` clusters is skipped.
    """

    def __init__(self, sample: Sample, plenty: float = _PLENTY) -> None:
        self._sample, self._plenty = sample, plenty
        exact = sample.covariates.exact
        # Sorted by categories and then by one number, the rows near a point lie in one run.
        self._axes = [*np.flatnonzero(exact), *np.flatnonzero(~exact)]
        self._n_sorted = int(exact.sum()) + 1

    def in_queries(self, request: Request, n_effective: Floats) -> Overlap:
        """That of each query's poorest window, which holds `n_effective` rows."""
        _, _, points, tuples, bandwidth, options = request
        if tuples is None:
            return self.in_windows(points, bandwidth, options, n_effective)
        sizes = np.full(len(points), np.inf)
        np.minimum.at(sizes, tuples, n_effective[:, None])
        each = self.in_windows(points, bandwidth, options, sizes)
        return Overlap(*(figure[tuples].min(axis=1) for figure in each))

    def in_windows(
        self, points: Floats, bandwidth: Floats, options: Options, n_effective: Floats
    ) -> Overlap:
        figures = np.repeat([[np.inf], [1.0], [np.inf]], len(points), axis=1)
        if self._sample.data.groups is not None:
            widths = np.broadcast_to(bandwidth, points.shape)
            with elapsed_bar(options.progress):
                for j in np.flatnonzero(n_effective < self._plenty * self._largest):
                    offsets, weights, labels = self._window(points[j], widths[j], options.kernel)
                    if len(labels):
                        x = _monomials(offsets, options.degree)
                        figures[:, j] = _overlap(x, weights, labels)
        return Overlap(*figures)

    @lazy
    def sizes(self) -> Indices:
        assert self._sample.data.groups is not None
        return np.bincount(self._sample.data.groups)

    @lazy
    def _largest(self) -> int:
        return int(self.sizes.max())

    @lazy
    def _sorted(self) -> tuple[Floats, Indices]:
        keys = self._sample.data.z.T[self._axes[: self._n_sorted]]
        order = np.lexsort(keys[::-1])
        return keys.take(order, axis=1), order

    def _window(self, point: Floats, width: Floats, name: str) -> tuple[Floats, Floats, Indices]:
        """The offsets in bandwidths, the weights and the clusters of a window's rows."""
        data, kernel, (keys, order) = self._sample.data, KERNELS[KERNELS[name].base], self._sorted
        assert data.groups is not None
        smooth, periods = ~data.covariates.exact, data.covariates.periods
        reach = np.where(smooth, width, 0) * (1 if kernel.compact else _GAUSSIAN_REACH)

        start, stop = 0, len(order)
        for key, axis in zip(keys, self._axes, strict=False):
            if not periods[axis]:
                run, low, high = (
                    key[start:stop],
                    point[axis] - reach[axis],
                    point[axis] + reach[axis],
                )
                start, stop = start + run.searchsorted(low), start + run.searchsorted(high, "right")
        rows = order[start:stop]

        def offsets_along(axis: int) -> Floats:
            offsets: Floats = data.z[rows, axis] - point[axis]
            period = periods[axis]
            return offsets - period * np.rint(offsets / period) if period else offsets

        for place, axis in enumerate(self._axes):
            if place >= self._n_sorted or periods[axis]:
                rows = rows[np.abs(offsets_along(axis)) <= reach[axis]]
        if len(rows) > _MOST_ROWS:
            rows = rows[np.random.default_rng(0).integers(len(rows), size=_MOST_ROWS)]
        offsets = np.column_stack([*map(offsets_along, range(len(point)))])
        offsets = offsets[:, smooth] / width[smooth]
        weights = kernel(offsets).prod(axis=1)
        if data.sample_weight is not None:
            weights *= data.sample_weight[rows]
        kept = weights > 0
        labels = np.unique(data.groups[rows[kept]], return_inverse=True)[1]
        return offsets[kept], weights[kept], labels


def _monomials(offsets: Floats, degree: int) -> Floats:
    ones, scaled = np.ones(len(offsets)), offsets / np.abs(offsets).max(axis=0, initial=1e-300)
    factors = itertools.combinations_with_replacement([ones, *scaled.T], degree)
    return np.array([math.prod(each, start=ones) for each in factors]).T


def _overlap(x: Floats, weights: Floats, labels: Indices) -> tuple[float, float, float]:
    """The clusters' scores are M·u for their noise u, with M = diag(shares) − loads·fitsᵀ."""

    def totals(columns: Floats) -> Floats:
        return np.array([np.bincount(labels, column) for column in columns.T], np.float64).T

    # As in the core, a monomial that the rows can't tell from the earlier ones is left out.
    pivots = np.zeros(x.shape[1])
    weighted = x * np.sqrt(weights)[:, None]
    pivots[: len(x)] = np.abs(np.diagonal(np.linalg.qr(weighted, "r")))
    x = x[:, pivots > 1e-6 * np.linalg.norm(weighted, axis=0)]
    by_row = (x * weights[:, None]) @ np.linalg.inv((x.T * weights) @ x)
    fits, loads = totals(by_row), totals(by_row[:, :1] * x)
    shares, identity = fits[:, :1], np.eye(x.shape[1])
    # M·Mᵀ = diag(shares²) + sides·middle·sidesᵀ, so its traces take no large matrix.
    sides = np.hstack([loads, shares * fits])
    middle = np.block([[fits.T @ fits, -identity], [-identity, 0 * identity]])
    inner, variance = middle @ (sides.T @ sides), float(np.sum(shares**2))
    trace = variance + np.trace(inner)
    crossed = np.sum(middle * ((shares * sides).T @ (shares * sides)))
    squares = np.sum(shares**4) + 2 * crossed + np.sum(inner * inner.T)
    if trace < 1e-6 * variance or squares <= 0:
        return 1 / variance, 0.0, 0.0
    return 1 / variance, trace / variance, max(trace**2 / squares, 1)
