"""The automatic bandwidth: the one that brings the estimate nearest to a pilot spline.

The spline is a posterior mean of θ, so that bandwidth has the least posterior squared error.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from condustat._additive.axes import NumberAxis
from condustat._additive.blas import ONE_BLAS_THREAD
from condustat._additive.solve import AdditiveFit
from condustat._curve.windows import at_most_oversmoothed
from condustat._functionals.statistic import Statistic
from condustat._inference.dependence import Dependence
from condustat._inputs.data import Data
from condustat._margins.outliers import for_pilot
from condustat._sums.kernels import KERNELS
from condustat._sums.local import Options
from condustat._sums.progress import elapsed_bar
from condustat._sums.sample import Sample
from condustat._sums.step import FirstStep
from condustat._sums.within import Levels
from condustat._types import Flags, Floats, Indices
from condustat._windows.categories import sampled_by_level, widest_category
from condustat._windows.cells import canonical_order
from condustat._windows.pilot import mean_rank, pilot_fit
from condustat._windows.points import representative_rows
from condustat._windows.resize import (
    affordable_rows,
    least_rows,
    narrow,
    rare_rows,
    rows_for_tails,
    rows_per_event,
    widen,
)
from condustat._windows.support import LEAST_UNITS

# The search runs on a subsample of at most so many rows, and for a costly g on at least so many.
_MOST_ROWS, _FEWEST_ROWS = 2**15, 500
# The rows at which the error is measured, for one, two or three smoothed covariates. With fewer,
# the draw of those rows would decide between bandwidths.
_PROBES = 64, 192, 256
# A category with many levels is subsampled to about so many rows, but at least so many levels.
_ROWS_OF_LEVELS, _FEWEST_LEVELS = 2**12, 48
# In doublings of the bandwidth.
_FINEST_STEP = 0.25

_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def choose_bandwidth(
    statistic: Statistic, data: Data, on_tuples: bool, options: Options, n_jobs: int | None
) -> tuple[Floats, Flags]:
    """A width for each covariate, 0 for categories; and where it keeps distinct values apart."""
    if data.covariates.exact.all():
        return np.zeros(data.z.shape[1]), data.covariates.exact & False
    # The search makes many short runs, and only a long one deserves a bar.
    options = replace(options, progress="auto" if options.progress else False)
    affordable = affordable_rows(statistic, len(data.z), options, on_tuples)
    data, chances = _subsample(
        _some_levels(data, n_jobs), min(_MOST_ROWS, max(affordable / 2, _FEWEST_ROWS)), n_jobs
    )
    targets = [] if statistic.comparison else [(statistic, for_pilot(statistic, data))]
    if on_tuples or statistic.comparison:  # There θ also depends on the location of y.
        targets += [mean_rank(data, j, n_jobs) for j in range(data.y.shape[1])]
    with ONE_BLAS_THREAD, elapsed_bar(options.progress):
        low, high, spread = _extents(data, options.kernel)
        choices = [
            _nearest(*target, chances, (low, high, spread), options, n_jobs) for target in targets
        ]
    bandwidth = np.maximum(np.min(choices, axis=0), low)
    return bandwidth, (bandwidth < math.sqrt(2) * low) & ~data.covariates.exact


def _nearest(
    statistic: Statistic,
    data: Data,
    chances: Floats | None,
    extents: tuple[Floats, Floats, Floats],
    options: Options,
    n_jobs: int | None,
) -> Floats:
    sample, (low, high, spread) = Sample(data, n_jobs), extents
    smooth, n = ~data.covariates.exact, len(data.z)
    affordable = affordable_rows(statistic, n, options, on_tuples=False)
    # Where only tiny windows are affordable, two doublings of the least, the widest is the best.
    pilot = None if affordable < 4 * LEAST_UNITS else pilot_fit(statistic, data, options, n_jobs)
    if pilot is None:
        return high
    rows = pilot.normal.rows
    probes = representative_rows(data, _PROBES[min(smooth.sum(), 3) - 1], chances)
    # Where y has no events θ is undefined, and no window should stretch to give it a value.
    if (is_defined := rows.weights[probes] > 0).any():
        probes = probes[is_defined]
    points, target = data.z[probes], rows.regressors.take(probes).times(pilot.coef)
    if rows.levels is not None and (own := rows.intercepts) is not None:
        target += own.shrunk(own.reliability)[rows.levels.codes[probes]]
    least = min(max(least_rows(n, rows_per_event(data.y)), rows_for_tails(statistic)), affordable)
    # An undefined estimate is as bad as that of a single row.
    worst = n * np.sum(np.square(rows.values / rows.weights.sum()))

    def error(bandwidth: Floats) -> float:
        widths = narrow(sample, points, bandwidth, options, affordable)
        widths = widen(sample, points, widths, options, least, bandwidth < math.sqrt(2) * low)
        value = FirstStep(statistic, sample, points, None, widths, options).value
        return float(np.nan_to_num(np.square(value - target), nan=worst).mean())

    start = spread * (least / n) ** (1 / smooth.sum()) / 2
    bandwidth, squares = _minimise(error, start, low, high), np.square(rows.values)
    if squares.max() > squares.sum() / 2 and not rare_rows(data.y).any():
        # One outlier dominates the residuals, and flattens the pilot whatever θ is. Limit the
        # width, so that this row doesn't enter every window.
        bandwidth = at_most_oversmoothed(sample, bandwidth, options)
    if chances is None:
        return bandwidth
    bias_order = 4 if options.degree == 2 else KERNELS[options.kernel].order
    local = max(int((bandwidth < spread).sum()), 1)
    return np.asarray(bandwidth * _variance_ratio(pilot, chances) ** (1 / (2 * bias_order + local)))


def _minimise(error: Callable[[Floats], float], start: Floats, low: Floats, high: Floats) -> Floats:
    """Double all the widths from `start` on, and then each alone; then take ever finer steps."""

    @cache
    def score(widths: tuple[float, ...]) -> float:
        return error(np.array(widths))

    def best(candidates: list[Floats]) -> Floats:
        clipped = [tuple(each.clip(low, high)) for each in candidates]
        return np.array(min(clipped, key=score))

    axes = np.eye(len(start))[high > 0]
    start = start.clip(low, high)
    doublings = np.arange(math.ceil(np.log2(high[high > 0] / start[high > 0]).max()) + 1)
    chosen = best([start * 2.0**count for count in doublings])
    moves = [*axes, *(a - b for a, b in itertools.combinations(axes, 2))]
    step = 1.0 if len(axes) > 1 else 0.5
    while step >= _FINEST_STEP:
        before = chosen
        # The best of all the moves, so that the order of the covariates doesn't matter.
        chosen = best(
            [chosen, *(chosen * 2 ** (s * step * move) for move in moves for s in (1, -1))]
        )
        if np.array_equal(chosen, before):
            step /= 2
    return chosen


def _extents(data: Data, kernel: str) -> tuple[Floats, Floats, Floats]:
    """For each covariate: the least and the greatest useful width, and the interquartile range of
    its distinct values. The least keeps neighbouring values apart, yet reaches their midpoint.
    """
    low, high, spread = extents = np.zeros((3, data.z.shape[1]))
    for j in np.flatnonzero(~data.covariates.exact):
        values = np.unique(data.z[:, j])
        if len(values) == 1:  # The subsample missed a very rare second value.
            values = np.array([0.0, 1.0])
        low[j] = np.quantile(np.diff(values), 0.5, method="lower") / math.sqrt(2)
        # Long gaps are shortened, so that a distant code stays out of every window.
        high[j] = 2 * np.ptp(NumberAxis(int(j), values).position.images)
        spread[j] = np.subtract(*np.quantile(values, [0.75, 0.25]))
    extents /= KERNELS[kernel].reach
    return low, high, spread


def _some_levels(data: Data, n_jobs: int | None) -> Data:
    """All the rows of some of a category's many levels, whose windows are as full as before."""
    if (j := widest_category(data.covariates)) is None:
        return data
    levels, n = Levels.of(data.z[:, j]), len(data.z)
    if (step := min(n / _ROWS_OF_LEVELS, levels.size / _FEWEST_LEVELS)) <= 1:
        return data
    drawn = sampled_by_level(levels, canonical_order(data, n_jobs), step, np.zeros(n, np.bool_), n)
    return _taken(data, np.flatnonzero(drawn))


def _taken(data: Data, rows: Indices) -> Data:
    dependence = Dependence.of(data).take(rows)
    return replace(
        data.take(rows), groups=dependence.groups, strata=None, sampled=None, time=dependence.time
    )


def _subsample(data: Data, n_rows: float, n_jobs: int | None) -> tuple[Data, Floats | None]:
    """About `n_rows` random rows and as many of a rare label's, with each one's chance."""
    n = len(data.z)
    if n <= n_rows:
        return data, None
    rare = rare_rows(data.y)
    common, n_rare = n_rows / n, int(rare.sum())
    chances = np.where(rare, max(min(n_rows / max(n_rare, 1), 1), common), common)
    # Multiples of the golden ratio are evenly spread. A seeded stream might be the user's data.
    draws = np.empty(n)
    draws[canonical_order(data, n_jobs)] = np.arange(n) * _GOLDEN_RATIO % 1
    kept = np.flatnonzero(draws < chances)
    part, chances = _taken(data, kept), chances[kept]
    if n_rare:
        weights = chances.min() / chances
        weights *= 1 if part.sample_weight is None else part.sample_weight
        part = replace(part, sample_weight=weights)
    return part, chances


def _variance_ratio(pilot: AdditiveFit, chances: Floats) -> float:
    """The whole sample's variance over the subsample's, which adds that of its own drawing."""
    rows = pilot.normal.rows
    squares = np.square(rows.values)
    return float(1 - squares @ (1 - chances) / squares.sum() / pilot.design_effect)
