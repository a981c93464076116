"""How clusters and windows overlap, which decides what a clustered variance is worth."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from condustat._sums.kernels import KERNELS
from condustat._types import Floats
from condustat._windows.points import representative_points, thin

if TYPE_CHECKING:
    from condustat._sums.request import Request
    from condustat._sums.sample import Sample

# With this many clusters in a window, their exact number makes no difference.
_PLENTY = 50


def rows_per_cluster(sample: Sample) -> float:
    """Return how many rows of its own cluster a typical row meets in a wide window.

    Only the excess over chance counts, so clusters that span all of z give 1: a wider window
    would bring no more of them.
    """
    z, groups, smooth = sample.data.z, sample.data.groups, ~sample.covariates.exact
    if groups is None:
        return 1.0
    # About a quarter of the rows of a category.
    half_width = np.subtract(*np.quantile(thin(z), [0.75, 0.25], axis=0)) * smooth
    half_width *= 0.25 ** (1 / max(smooth.sum(), 1))
    shares = np.bincount(groups) / len(groups)
    sizes = []
    for point in representative_points(thin(z), 9):
        # The margin keeps rounding from deciding whether a heap on the boundary is in.
        counts = np.bincount(groups[np.all(np.abs(z - point) <= 1.001 * half_width, axis=1)])
        sizes.append(counts @ counts / counts.sum() - shares @ shares * (counts.sum() - 1))
    return max(float(np.mean(sizes)), 1.0)


def clusters_per_query(request: Request, n_effective: Floats) -> Floats:
    """Return Kish's effective number of clusters in each query's poorest window.

    It is infinite without clusters, and where the windows' `n_effective` rows ensure plenty.
    """
    sample, points, tuples = request.sample, request.points, request.tuples
    z, groups, weights = sample.data.z, sample.data.groups, sample.data.sample_weight
    if groups is None:
        return np.full(len(n_effective), math.inf)
    doubtful = np.flatnonzero(n_effective < _PLENTY * np.bincount(groups).max())
    kernel = KERNELS[KERNELS[request.options.kernel].base]
    widths, exact = np.broadcast_to(request.bandwidth, points.shape), sample.covariates.exact
    axis = int(exact.argmin())
    order = np.argsort(z[:, axis], kind="stable")
    keys = z[order, axis]
    counts = np.full(len(points), math.inf)
    for j in doubtful if tuples is None else np.unique(tuples[doubtful]):
        reach = widths[j, axis] * (1 if kernel.compact else 5)
        low, high = points[j, axis] - reach, points[j, axis] + reach
        rows = order[keys.searchsorted(low) : keys.searchsorted(high, "right")]
        offsets = z[rows] - points[j]
        weight = kernel(offsets[:, ~exact] / widths[j, ~exact]).prod(axis=1)
        weight *= np.all(offsets[:, exact] == 0, axis=1)
        totals = np.bincount(groups[rows], weight if weights is None else weight * weights[rows])
        if totals.any():
            counts[j] = 1 / np.sum((totals / totals.sum()) ** 2)
    return counts if tuples is None else counts[tuples].min(axis=1)
