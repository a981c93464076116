"""The window at each point, for an automatic estimate and for the centre of its limits."""

import math
from dataclasses import replace

import numpy as np

from condustat._inference.clusters import WindowClusters
from condustat._sums.kernels import KERNELS
from condustat._sums.local import Options
from condustat._sums.request import Request
from condustat._sums.sample import Sample
from condustat._sums.step import window_sizes
from condustat._types import Flags, Floats
from condustat._windows.points import representative_rows, thin
from condustat._windows.resize import (
    affordable_rows,
    category_rows,
    check_cost,
    least_rows,
    narrow,
    rows_for_tails,
    rows_per_event,
    widen,
)

# A budget: each row of a window costs the square of a local polynomial's coefficients.
_MOST_TERMS = 32
# The oversmoothed window of a density, as an effective share of uniform rows times n^(1/5): the
# Epanechnikov half-width is 3·(3/7)^(1/5) standard deviations, and Kish's count 5/3 half-widths.
_OVERSMOOTHED = 3 * (3 / 7) ** 0.2 / math.sqrt(12) * 5 / 3


def automatic_windows(request: Request, apart: Flags) -> Request:
    """Fit the chosen bandwidth to each point: enough rows, and no more than g can afford."""
    statistic, sample, points, tuples, bandwidth, options = request
    affordable = affordable_rows(statistic, sample.n_rows, options, tuples is not None)
    if affordable >= sample.n_rows and sample.covariates.exact.all():
        return request
    if affordable < sample.n_rows:
        narrowed = narrow(sample, _typical_points(sample), bandwidth, options, affordable)
        bandwidth = np.where(apart, bandwidth, narrowed.min(axis=0))
    least = least_rows(sample.n_rows, rows_per_event(sample.data.y))
    least = min(max(least, rows_for_tails(statistic)), affordable)
    widths = widen(sample, points, bandwidth, options, max(least, statistic.order + 0.5), apart)
    if affordable < sample.n_rows:
        check_cost(statistic, window_sizes(sample, points, widths, options), affordable)
    else:
        widths = _with_clusters(sample, points, widths, options, apart)
    first = widths[0] if len(widths) else bandwidth
    return request._replace(bandwidth=first if (widths == first).all() else widths)


def unbiased_windows(request: Request, automatic: bool, factor: float) -> tuple[Request, int]:
    """The request under local-quadratic weights, and the number of their coefficients.

    Their bias is of a smaller order than their noise (Calonico, Cattaneo and Farrell, 2018).
    Some are negative, so a quantile gets plain weights at half the width: along one covariate that
    has the same variance, and a quarter of the plain bias. Serial dependence multiplies a window's
    variance by `factor`.
    """
    statistic, sample, points, tuples, bandwidth, options = request
    n_smooth = int((~sample.covariates.exact).sum())
    degree = max(d for d in range(3) if math.comb(n_smooth + d, d) <= _MOST_TERMS)
    degree, shrinkage = (0, 0.5) if statistic.cuts else (degree, 1.0)
    plain = replace(options, degree=0, kernel=KERNELS[options.kernel].base)
    local = replace(plain, degree=degree)
    rows, unit = category_rows(sample, points), factor * rows_per_event(sample.data.y)
    least = np.maximum(least_rows(rows, unit), factor * rows_for_tails(statistic))
    widths = bandwidth
    if automatic:
        # The best bandwidth may smooth over features that the data neither show nor rule out.
        widths = narrow(sample, points, bandwidth, plain, _oversmoothed(rows, unit, n_smooth))
    widths = widen(sample, points, shrinkage * widths, local, least)
    if automatic or factor > 1:
        widths = _with_clusters(sample, points, widths, local, factor=factor)
    widths = widths if automatic else np.minimum(widths, 2 * shrinkage * bandwidth)
    # Whatever the estimate itself could afford, its interval can too.
    affordable = affordable_rows(statistic, sample.n_rows, options, tuples is not None)
    widths = np.maximum(
        narrow(sample, points, widths, plain, affordable), np.minimum(widths, bandwidth)
    )
    return request._replace(bandwidth=widths, options=local), math.comb(n_smooth + degree, degree)


def at_most_oversmoothed(sample: Sample, bandwidth: Floats, options: Options) -> Floats:
    """The bandwidth, narrowed to suit curves that it wasn't chosen for."""
    points, n_smooth = _typical_points(sample), int((~sample.covariates.exact).sum())
    rows = _oversmoothed(category_rows(sample, points), 1, n_smooth)
    return np.asarray(np.median(narrow(sample, points, bandwidth, options, rows), axis=0))


def _oversmoothed(rows: Floats, unit: float, n_smooth: int) -> Floats:
    """The effective rows of that window, among `rows` of which `unit` are worth one."""
    return np.asarray(rows * (_OVERSMOOTHED * (rows / unit) ** (-1 / (4 + n_smooth))) ** n_smooth)


def _typical_points(sample: Sample) -> Floats:
    some = sample.take(thin(np.arange(sample.n_rows)))
    return np.asarray(some.z[representative_rows(some, 32)])


def of_lower_degree(request: Request) -> Request:
    options = request.options
    return request._replace(options=replace(options, degree=max(options.degree - 1, 0)))


def _with_clusters(
    sample: Sample,
    points: Floats,
    widths: Floats,
    options: Options,
    apart: Flags | None = None,
    factor: float = 1,
) -> Floats:
    """Widen the windows until each has as many clusters as it would need rows."""
    if sample.data.groups is None:
        return widths
    clusters = WindowClusters(sample)
    total = sample.n_rows**2 / np.square(clusters.sizes, dtype=np.float64).sum()

    def count(sample: Sample, points: Floats, widths: Floats, options: Options) -> Floats:
        rows = window_sizes(sample, points, widths, options)
        return clusters.in_windows(points, widths, options, rows).count

    return widen(sample, points, widths, options, least_rows(total, factor), apart, count)
