"""A walk along ladders of bandwidths, towards the least estimated error."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from condustat._curve.bandwidth.risk import Risk, agreeing_pilots
from condustat._sums.local import Options
from condustat._sums.sample import Sample
from condustat._types import Flags, Floats
from condustat._windows.resize import widen

if TYPE_CHECKING:
    from condustat._functionals.statistic import Statistic

_RUNG = 1.5
# In units of the best rung's variance: the excess error at which a rung's vote falls by e, and
# the one at which a walk along the ladder ends.
_TEMPERATURE, _GIVE_UP = 0.3, 3.0


class Limits(NamedTuple):
    """Each covariate's least and greatest useful bandwidth, and whether it has few values."""

    low: Floats
    high: Floats
    heaped: Flags


def search(
    statistics: Sequence[Statistic],
    sample: Sample,
    points: Floats,
    on_tuples: bool,
    limits: Limits,
    least: float,
    options: Options,
) -> Floats:
    """Return the bandwidth of least error within the limits, for windows of `least` rows."""
    smooth = ~sample.covariates.exact
    n, n_points, n_smooth = sample.n_rows, len(points), int(smooth.sum())
    tuples = None
    if on_tuples:
        # An offset near the golden section pairs each point with distant ones.
        offsets = round(0.4 * n_points + 0.5) * np.arange(statistics[0].order)
        tuples = (np.arange(n_points)[:, None] + offsets) % n_points
    low, high, heaped = limits
    # Heaps stay apart until the other covariates have found their scale.
    together = (smooth & ~heaped if (smooth & ~heaped).any() else smooth).astype(float)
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
    fewest = max(2 * least, min(10 * n / (sample.n_groups or n), n / 8))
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
