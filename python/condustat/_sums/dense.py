"""Very many points along one covariate, as windows that slide over the sorted rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

import numpy as np

from condustat import _core
from condustat._functionals.statistic import Statistic
from condustat._functionals.terms import One
from condustat._sums.local import Options, Queries
from condustat._sums.sample import Sample
from condustat._sums.sliding import Parabola, Series, can_slide, slide
from condustat._types import Floats, Indices

# Sliding costs, for each row and each point, about as much as this many visits to a row do.
_VISITS_IN_A_STEP = 200

_POLYNOMIAL_KERNELS = ("uniform", "epanechnikov", "biweight")


class _Backend(Protocol):
    def means(self) -> tuple[Floats, Floats, Floats]: ...


def dense_means(
    statistic: Statistic | One,
    sample: Sample,
    queries: Queries,
    options: Options,
    one_by_one: Callable[[Queries], _Backend],
) -> tuple[Floats, Floats] | None:
    """The (N, terms) means and the effective rows, or None unless sliding is the cheaper route.

    `one_by_one` takes the points with a bandwidth of their own, or whose sums would be inexact.
    """
    points, bandwidths, tuples = queries
    if (
        len(points) <= _VISITS_IN_A_STEP
        or tuples is not None
        or sample.covariates.exact.tolist() != [False]
    ):
        return None
    bandwidth = float(np.partition(bandwidths[:, 0], len(bandwidths) // 2)[len(bandwidths) // 2])
    period = float(sample.covariates.periods[0])
    if options.degree or options.kernel not in _POLYNOMIAL_KERNELS or 0 < period <= 2 * bandwidth:
        return None
    is_usual = np.broadcast_to(bandwidths == bandwidth, points.shape)[:, 0]
    series, order = _series(
        sample, points[:, 0], np.flatnonzero(is_usual), bandwidth, options.kernel
    )
    starts, ends = series.ranges()
    steps = len(order) + int(ends[-1] - starts[0])
    if np.sum(ends - starts) < _VISITS_IN_A_STEP * steps or not can_slide(
        statistic, series, options
    ):
        return None

    sizes, doubtful = slide(One(1), series, 1, options, sample.n_jobs)
    found, inexact = sizes, doubtful
    if not isinstance(statistic, One):
        found, inexact = slide(statistic, series, statistic.order, options, sample.n_jobs)
    means, n_effective = np.empty((len(points), len(found))), np.empty(len(points))
    means[order], n_effective[order] = found.T, np.nan_to_num(sizes[0])
    # Even with no points left, this checks a g that claims to be symmetric.
    rest = np.concatenate([np.flatnonzero(~is_usual), order[np.union1d(inexact, doubtful)]])
    own = Queries(points[rest], np.broadcast_to(bandwidths, points.shape)[rest], None)
    means[rest], _, n_effective[rest] = one_by_one(own).means()
    return means, n_effective


def _series(
    sample: Sample, points: Floats, chosen: Indices, bandwidth: float, kernel: str
) -> tuple[Series, Indices]:
    """The windows of the chosen points in increasing order, and that order."""
    z, y, weights = sample.data.z[:, 0], list(sample.data.y.T), sample.data.sample_weight
    if period := sample.covariates.periods[0]:
        # A copy of the cycle on either side lets the windows reach across its ends.
        points = points + period * np.round((z[0] - points) / period)
        z, y = np.concatenate([z - period, z, z + period]), [np.tile(column, 3) for column in y]
        weights = None if weights is None else np.tile(weights, 3)
    order = chosen[np.argsort(points[chosen])]
    points, flat = points[order], kernel == "uniform"
    profile = None if flat else Parabola(z, points, bandwidth, kernel == "biweight")
    return Series(y, weights, _core.centred_ranges(z, points, bandwidth, flat), profile), order
