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
from condustat._risk import Risk
from condustat._support import check_covariates
from condustat._types import Floats
from condustat._windows import affordable_rows, fewest_rows, narrow, widen

if TYPE_CHECKING:
    from condustat._functionals import Statistic

# The search runs on at most this many rows, and its result is scaled to the full sample.
_MOST_ROWS = 2**15
_POINTS_PER_COVARIATE = 32
_PILOT_ROWS = 40
_RUNG = 1.5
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
    bandwidth = _common_bandwidth(statistics, sample, on_tuples, options)
    rows = fewest_rows(statistics[0], sample, options)
    widths = widen(sample, points, bandwidth, options, rows)
    if len(widths) == 0:
        return bandwidth
    return widths[0] if (widths == widths[0]).all() else widths


def _common_bandwidth(
    statistics: Sequence[Statistic], sample: Sample, on_tuples: bool, options: Options
) -> Floats:
    n_smooth = int((~sample.covariates.exact).sum())
    most_rows = affordable_rows(statistics[0], sample, options)
    small = _subsample(sample, min(_MOST_ROWS, max(2 * most_rows, 500)))
    points = representative_points(small.data.z, _POINTS_PER_COVARIATE * n_smooth)
    low, high = _limits(small, options.kernel)
    bandwidth = high
    # Where only tiny windows are affordable, the widest of them is the best.
    if most_rows > 2 * _PILOT_ROWS:
        high = np.maximum(narrow(small, points, high, options, most_rows).min(axis=0), low)
        bandwidth = _search(statistics, small, points, on_tuples, low, high, options)
        bias_order = 4 if options.degree == 2 else KERNELS[options.kernel].order
        bandwidth *= (small.n_rows / sample.n_rows) ** (1 / (2 * bias_order + n_smooth))
    affordable = narrow(sample, points, bandwidth, options, most_rows).min(axis=0)
    return np.maximum(affordable, low * (small is sample))


def _search(
    statistics: Sequence[Statistic],
    sample: Sample,
    points: Floats,
    on_tuples: bool,
    low: Floats,
    high: Floats,
    options: Options,
) -> Floats:
    """Return the bandwidth of least error between `low` and `high`."""
    smooth = ~sample.covariates.exact
    n, n_points, n_smooth = sample.n_rows, len(points), int(smooth.sum())
    tuples = None
    if on_tuples:
        # An offset near the golden section pairs each point with distant ones.
        offsets = round(0.4 * n_points + 0.5) * np.arange(statistics[0].order)
        tuples = (np.arange(n_points)[:, None] + offsets) % n_points
    least = fewest_rows(statistics[0], sample, options)
    start = np.maximum(high * (least / n) ** (1 / n_smooth) / 16, low)
    floor = widen(sample, points, start, options, least)
    # A pilot's variance is only credible from a handful of clusters.
    fewest = max(min(_PILOT_ROWS, 2 * least), min(10 * n / (sample.n_groups or n), n / 8))
    rows = max(1.6 * n / n_points, fewest)
    while True:
        pilot = widen(sample, points, floor, options, rows)
        risk = Risk(statistics, sample, points, tuples, pilot, floor, options)
        typical = np.median(pilot, axis=0)
        lowest = np.clip(np.quantile(pilot, 0.1, axis=0) / _RUNG, low, high)
        bandwidth = _walk(risk, typical, smooth * 1.0, lowest, high)
        # A choice as narrow as the pilot hints at detail that the pilot itself smooths away.
        if rows <= 2 * fewest or np.any(bandwidth > typical) or np.all(typical <= low):
            break
        rows = max(rows / 4, fewest)
    if n_smooth > 1:
        for axis in np.flatnonzero(smooth)[: 1 if n_smooth == 2 else None]:
            stretch = np.where(np.arange(len(smooth)) == axis, 1, smooth / (1 - n_smooth))
            bandwidth = _walk(risk, bandwidth, stretch, lowest / _RUNG, high)
        bandwidth = _walk(risk, bandwidth, smooth * 1.0, lowest / _RUNG, high)
    return bandwidth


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
        # Below the gap between heaps, narrower windows hold the same rows.
        low[axis] = 0.6 * np.quantile(np.diff(values), 0.5, method="lower")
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
    weights, groups = data.sample_weight, data.groups
    if groups is not None:
        groups = np.unique(groups[kept], return_inverse=True)[1].astype(np.uint32)
    data = dataclasses.replace(
        data,
        z=data.z[kept],
        y=data.y[kept],
        sample_weight=None if weights is None else weights[kept],
        groups=groups,
    )
    return Sample(data, sample.n_jobs)
