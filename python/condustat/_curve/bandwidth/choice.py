"""Set up the search for a bandwidth, and carry its result to the full sample and the points."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from condustat._clusters import rows_per_cluster
from condustat._curve.bandwidth.search import Limits, search
from condustat._sums.kernels import KERNELS
from condustat._sums.local import Options
from condustat._sums.sample import Sample
from condustat._sums.step import window_sizes
from condustat._types import Floats
from condustat._windows.points import representative_points
from condustat._windows.resize import (
    FEWEST_ROWS,
    affordable_rows,
    check_cost,
    narrow,
    rows_per_event,
    widen,
)
from condustat._windows.support import check_covariates

if TYPE_CHECKING:
    from condustat._functionals.statistic import Statistic

# The search runs on at most this many rows, and its result is scaled to the full sample.
_MOST_ROWS = 2**15
_POINTS_PER_COVARIATE = 32
# Any bandwidth below the gap between heaps keeps them apart. This one reaches the midpoints too.
_SHARE_OF_GAP = 0.6
# With a ratio of the widest to the narrowest bandwidth below this, z has a dozen values at most.
_HEAPED_RANGE = 40


def choose_bandwidth(
    statistics: Sequence[Statistic],
    sample: Sample,
    points: Floats,
    on_tuples: bool,
    options: Options,
) -> Floats:
    """Return a (p,) bandwidth, or (P, p) if some of the points need wider windows.

    The search uses points of its own, so an estimate doesn't depend on the other queries.
    """
    check_covariates(sample.data)
    most_rows = affordable_rows(statistics[0], sample, options, on_tuples)
    if sample.covariates.exact.all():
        bandwidth = np.zeros(points.shape[1])
    else:
        bandwidth = _smoothing_bandwidth(statistics, sample, points, on_tuples, options, most_rows)
    if most_rows < sample.n_rows:
        check_cost(statistics[0], window_sizes(sample, points, bandwidth, options), most_rows)
    return bandwidth


def _smoothing_bandwidth(
    statistics: Sequence[Statistic],
    sample: Sample,
    points: Floats,
    on_tuples: bool,
    options: Options,
    most_rows: float,
) -> Floats:
    # The search makes many short runs, and only a long one deserves a bar.
    options = dataclasses.replace(options, progress="auto" if options.progress else False)
    rarity, cluster_size = rows_per_event(sample), rows_per_cluster(sample)

    def fewest_rows(n_rows: int) -> float:
        rows = min(FEWEST_ROWS, max(n_rows / 12, 5))
        rows = max(rows, min(rows * rarity, n_rows / 6), min(4 * cluster_size, n_rows / 3))
        return max(min(rows, most_rows / 2), statistics[0].order + 0.5)

    n_smooth = int((~sample.covariates.exact).sum())
    small = _subsample(sample, min(_MOST_ROWS, max(2 * most_rows, 500)))
    probes = representative_points(small.data.z, _POINTS_PER_COVARIATE * n_smooth)
    low, bandwidth, heaped = _limits(small, options.kernel)
    # Where only tiny windows are affordable, the widest of them is the best.
    if most_rows > 4 * FEWEST_ROWS:
        high = np.maximum(narrow(small, probes, bandwidth, options, most_rows).min(axis=0), low)
        limits, least = Limits(low, high, heaped), fewest_rows(small.n_rows)
        bandwidth = search(statistics, small, probes, on_tuples, limits, least, options)
        bias_order = 4 if options.degree == 2 else KERNELS[options.kernel].order
        bandwidth *= (small.n_rows / sample.n_rows) ** (1 / (2 * bias_order + n_smooth))
    bandwidth = narrow(sample, probes, bandwidth, options, most_rows).min(axis=0)
    bandwidth = np.maximum(bandwidth, low * heaped)
    apart = heaped & (bandwidth * _SHARE_OF_GAP < low)
    widths = widen(sample, points, bandwidth, options, fewest_rows(sample.n_rows), apart)
    first: Floats = widths[0] if len(widths) else bandwidth
    return first if (widths == first).all() else widths


def _limits(sample: Sample, kernel: str) -> Limits:
    """Return the least and the greatest useful bandwidth for each covariate; 0 for categories."""
    low, high = np.zeros((2, len(sample.covariates.names)))
    for axis in np.flatnonzero(~sample.covariates.exact):
        column = np.sort(sample.data.z[:, axis])
        values = np.unique(column)
        if len(values) == 1:
            values = np.array([0.0, 1.0])  # The subsample missed a very rare second value.
        tenth = len(column) // 10
        spread = column[-1 - tenth] - column[tenth] or np.subtract(*np.quantile(values, [0.9, 0.1]))
        low[axis] = _SHARE_OF_GAP * np.quantile(np.diff(values), 0.5, method="lower")
        high[axis] = max(2.5 * spread, low[axis])
    # Kernels smooth alike when their standard deviations agree.
    ratio = math.sqrt(KERNELS["epanechnikov"].moment / KERNELS[KERNELS[kernel].base].moment)
    return Limits(ratio * low, ratio * high, high < _HEAPED_RANGE * low)


def _subsample(sample: Sample, n_rows: float) -> Sample:
    """Return about `n_rows` rows, as whole clusters if there are plenty of clusters."""
    if sample.n_rows <= 1.25 * n_rows:
        return sample
    data, share = sample.data, n_rows / sample.n_rows
    whole = data.groups is not None and (sample.n_groups or 0) * share >= 100
    labels = np.asarray(data.groups if whole else sample.original_rows, dtype=np.uint32)
    # Multiplying by 2³²/φ spreads the labels evenly, whatever period the rows may have.
    kept = np.flatnonzero(labels * np.uint32(2654435769) < int(share * 2**32))
    data = sample.take(kept)
    if data.groups is not None:
        codes = np.unique(data.groups, return_inverse=True)[1]
        data = dataclasses.replace(data, groups=codes.astype(np.uint32))
    return Sample(data, sample.n_jobs)
