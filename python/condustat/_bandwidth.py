"""The automatic bandwidth of `estimate`: a search for the least estimated error."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from condustat._first_step import Options, Sample
from condustat._kernels import KERNELS
from condustat._points import representative_points
from condustat._risk import Risk, agreeing_pilots
from condustat._support import check_covariates
from condustat._types import Flags, Floats
from condustat._windows import affordable_rows, fewest_rows, narrow, widen

if TYPE_CHECKING:
    from condustat._functionals import Statistic

# The search runs on at most this many rows, and its result is scaled to the full sample.
_MOST_ROWS = 2**15
_POINTS_PER_COVARIATE = 32
_PILOT_ROWS = 40
_RUNG = 1.5
# Any bandwidth below the gap between heaps keeps them apart. This one reaches the midpoints too.
_SHARE_OF_GAP = 0.6
# With a ratio of the widest to the narrowest bandwidth below this, z has a dozen values at most.
_HEAPED_RANGE = 40
# In units of the best rung's variance: the excess error at which a rung's vote falls by e, and
# the one at which a walk along the ladder ends.
_TEMPERATURE, _GIVE_UP = 0.3, 3.0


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
    check_covariates(sample)
    if sample.covariates.exact.all():
        return np.zeros(points.shape[1])
    bandwidth, heaped = _common_bandwidth(statistics, sample, on_tuples, options)
    rows = fewest_rows(statistics[0], sample, options)
    widths = widen(sample, points, bandwidth, options, rows, heaped)
    if len(widths) == 0:
        return bandwidth
    return widths[0] if (widths == widths[0]).all() else widths


def _common_bandwidth(
    statistics: Sequence[Statistic], sample: Sample, on_tuples: bool, options: Options
) -> tuple[Floats, Flags]:
    """Return the bandwidth for windows with enough rows, and where it keeps heaps apart."""
    n_smooth = int((~sample.covariates.exact).sum())
    most_rows = affordable_rows(statistics[0], sample, options)
    small = _subsample(sample, min(_MOST_ROWS, max(2 * most_rows, 500)))
    points = representative_points(small.data.z, _POINTS_PER_COVARIATE * n_smooth)
    low, high = _limits(small, options.kernel)
    heaped = (low > 0) & (high < _HEAPED_RANGE * low)
    bandwidth = high
    # Where only tiny windows are affordable, the widest of them is the best.
    if most_rows > 2 * _PILOT_ROWS:
        top = np.maximum(narrow(small, points, high, options, most_rows).min(axis=0), low)
        bandwidth = _search(statistics, small, points, on_tuples, (low, top), heaped, options)
        bias_order = 4 if options.degree == 2 else KERNELS[options.kernel].order
        bandwidth *= (small.n_rows / sample.n_rows) ** (1 / (2 * bias_order + n_smooth))
    affordable = narrow(sample, points, bandwidth, options, most_rows).min(axis=0)
    if small is not sample:
        # The subsample has wider gaps between its values, unless they are heaps.
        low = np.where(heaped, low, 0)
    return np.maximum(affordable, low), heaped & (affordable * _SHARE_OF_GAP < low)


def _search(
    statistics: Sequence[Statistic],
    sample: Sample,
    points: Floats,
    on_tuples: bool,
    limits: tuple[Floats, Floats],
    heaped: Flags,
    options: Options,
) -> Floats:
    """Return the bandwidth of least error within the limits."""
    smooth = ~sample.covariates.exact
    n, n_points, n_smooth = sample.n_rows, len(points), int(smooth.sum())
    tuples = None
    if on_tuples:
        # An offset near the golden section pairs each point with distant ones.
        offsets = round(0.4 * n_points + 0.5) * np.arange(statistics[0].order)
        tuples = (np.arange(n_points)[:, None] + offsets) % n_points
    low, high = limits
    together = (smooth & ~heaped if (smooth & ~heaped).any() else smooth).astype(float)
    least = fewest_rows(statistics[0], sample, options)
    start = np.where(heaped, low, high * (least / n) ** (1 / n_smooth) / 16)
    floor = widen(sample, points, start, options, least, heaped)
    pilots = [floor]
    for rows in _pilot_rows(sample, n_points, least):
        pilots.append(widen(sample, points, pilots[-1], options, rows, heaped))
    for pilot in reversed(agreeing_pilots(statistics, sample, points, tuples, pilots[1:], options)):
        risk = Risk(statistics, sample, points, tuples, pilot, floor, options)
        typical = np.median(pilot, axis=0)
        lowest = np.clip(np.quantile(pilot, 0.1, axis=0) / _RUNG, low, high)
        bandwidth = _walk(risk, typical, together, lowest, high)
        # A choice as narrow as the pilot hints at detail that the pilot itself smooths away.
        if np.any(bandwidth > 1.001 * np.maximum(typical, low)):
            break
    if n_smooth > 1:
        for axis in np.flatnonzero(smooth)[: 1 if n_smooth == 2 else None]:
            stretch = np.where(np.arange(len(smooth)) == axis, 1, smooth / (1 - n_smooth))
            bandwidth = _walk(risk, bandwidth, stretch, lowest / _RUNG, high)
        bandwidth = _walk(risk, bandwidth, together, lowest / _RUNG, high)
    return bandwidth


def _pilot_rows(sample: Sample, n_points: int, least: float) -> list[float]:
    """Return the sizes of the pilots' windows, rising to those that cover the data."""
    n = sample.n_rows
    # A pilot's variance is only credible from a handful of clusters.
    fewest = max(min(_PILOT_ROWS, 2 * least), min(10 * n / (sample.n_groups or n), n / 8))
    sizes = [max(1.6 * n / n_points, fewest)]
    while sizes[0] > 2 * fewest:
        sizes.insert(0, max(sizes[0] / 4, fewest))
    return sizes


def _walk(
    risk: Callable[[Floats], tuple[float, float]],
    start: Floats,
    direction: Floats,
    low: Floats,
    high: Floats,
) -> Floats:
    """Step both ways along a geometric ladder, and average the rungs by how well they did.

    The average varies less from sample to sample than the single best rung does.
    """

    def rung(height: float) -> Floats:
        return np.clip(start * _RUNG ** (height * direction), low, high)

    scores = {0: risk(rung(0))}
    for sign in (1, -1):
        height = 0
        while not np.allclose(rung(height + sign), rung(height), rtol=1e-6, atol=0):
            height += sign
            scores[height] = risk(rung(height))
            best, variance = min(scores.values())
            if scores[height][0] > best + _GIVE_UP * variance:
                break
    best, variance = min(scores.values())
    if not 0 < variance < math.inf:
        # Without noise every tied rung is exact; without any value, width is the only hope.
        return rung(max(height for height, score in scores.items() if score[0] == best))
    errors = np.array([error for error, _ in scores.values()])
    votes = np.exp((best - errors) / (_TEMPERATURE * variance))
    return rung(float(np.average(list(scores), weights=votes)))


def _limits(sample: Sample, kernel: str) -> tuple[Floats, Floats]:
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
    return ratio * low, ratio * high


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
