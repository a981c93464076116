"""An estimate of each bandwidth's mean squared error, up to a constant.

For any reference with little bias, mean[(θ_h − reference)² + 2·Cov(θ_h, reference)] estimates it.
The reference is a pilot with narrow windows, shrunk towards its own trend to quieten it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from condustat._sums.local import Options
from condustat._sums.sample import Sample
from condustat._sums.step import FirstStep
from condustat._types import Flags, Floats, Indices
from condustat._windows.support import category_cells

if TYPE_CHECKING:
    from condustat._functionals.statistic import Statistic

# Above 1, so that a departure from the trend that clearly exceeds the noise is kept nearly whole.
_SHRINKAGE_POWER = 1.5
# Two pilots disagree when their mean squared difference is this multiple of the finer's variance.
_DISAGREEMENT = 2.0


def agreeing_pilots(
    statistics: Sequence[Statistic],
    sample: Sample,
    points: Floats,
    tuples: Indices | None,
    pilots: list[Floats],
    options: Options,
) -> list[Floats]:
    """Return the pilots, from fine to coarse, up to the first that smooths real detail away.

    A seasonal cycle, say, can vanish altogether within the windows of a coarse pilot.
    """
    if len(pilots) == 1:
        return pilots
    finer: list[tuple[Floats, Floats]] = []
    for number, pilot in enumerate(pilots):
        steps = [FirstStep(each, sample, points, tuples, pilot, options) for each in statistics]
        value = np.concatenate([step.value for step in steps])
        for fine, variance in finer:
            if np.nansum((fine - value) ** 2) > _DISAGREEMENT * np.nansum(variance):
                return pilots[:number]
        if number + 1 < len(pilots):
            finer.append((value, np.concatenate([step.influence_sums()[:, 0] for step in steps])))
    return pilots


class Risk:
    """The error of bandwidths at fixed points, averaged over the statistics.

    `pilot` and `floor` are (P, p): the pilot's bandwidths, and the least that any window gets.
    """

    def __init__(
        self,
        statistics: Sequence[Statistic],
        sample: Sample,
        points: Floats,
        tuples: Indices | None,
        pilot: Floats,
        floor: Floats,
        options: Options,
    ) -> None:
        self._statistics, self._sample, self._options = statistics, sample, options
        self._points, self._pilot, self._floor = points, pilot, floor
        self._tuples = None if tuples is None else np.concatenate([tuples, tuples + len(points)])
        slots = [points] if tuples is None else [points[slot] for slot in tuples.T]
        self._trends = _trends(slots, sample.covariates.exact)
        self._smoothers: dict[int, tuple[Flags, Floats]] = {}

    def __call__(self, bandwidth: Floats) -> tuple[float, float]:
        """Return the error, and the part of it that is variance; inf if nothing is defined."""
        points = np.concatenate([self._points, self._points])
        widths = np.concatenate([self._pilot, np.maximum(bandwidth, self._floor)])
        parts = []
        for number, statistic in enumerate(self._statistics):
            step = FirstStep(statistic, self._sample, points, self._tuples, widths, self._options)
            parts.append(self._against_pilot(number, step.value, step.covariance()))
        finite = [part for part in parts if np.isfinite(part).all()]
        error, variance = np.mean(finite, axis=0) if finite else (np.inf, np.inf)
        return float(error), float(variance)

    def _against_pilot(self, number: int, value: Floats, covariance: Floats) -> tuple[float, float]:
        half = len(value) // 2
        if number not in self._smoothers:
            usable = np.isfinite(value[:half] + covariance.diagonal()[:half])
            trends = [trend[usable] for trend in self._trends]
            noise = covariance[:half, :half][np.ix_(usable, usable)]
            self._smoothers[number] = usable, _smoother(value[:half][usable], noise, trends)
        usable, smoother = self._smoothers[number]
        if not usable.any():
            return np.inf, np.inf
        pilot = np.flatnonzero(usable)
        own = pilot + half
        distance = value[own] - smoother @ value[pilot]
        shared = np.sum(smoother * covariance[np.ix_(own, pilot)], axis=1)
        return float(np.mean(distance**2 + 2 * shared)), float(covariance.diagonal()[own].mean())


def _trends(slots: list[Floats], exact: Flags) -> list[Floats]:
    """Return the regressors of a linear and of a quadratic trend, with a level per category."""
    coordinates = np.hstack([slot[:, ~exact] for slot in slots])
    coordinates = coordinates - coordinates.mean(axis=0)
    extent = np.abs(coordinates).max(axis=0)
    coordinates = coordinates / np.where(extent > 0, extent, 1)
    levels = [np.eye(len(slot))[category_cells(slot[:, exact])[1]] for slot in slots]
    linear = np.hstack([*(level[:, level.any(axis=0)] for level in levels), coordinates])
    return [linear, np.hstack([linear, coordinates**2])]


def _smoother(pilot: Floats, noise: Floats, trends: list[Floats]) -> Floats:
    """Return the matrix that keeps the linear trend, and the rest as far as it exceeds noise."""
    linear, quadratic = (trend @ np.linalg.pinv(trend, rtol=1e-8) for trend in trends)
    smoother: Floats = linear
    for part in (quadratic - linear, np.eye(len(pilot)) - quadratic):
        observed, expected = np.sum((part @ pilot) ** 2), max(np.sum(part * noise), 0)
        if observed > expected:
            smoother = smoother + (1 - (expected / observed) ** _SHRINKAGE_POWER) * part
    return smoother
