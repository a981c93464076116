"""Jumps in the location of y, as at a change of regime. A spline would leave spikes beside each."""

import itertools
import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from condustat._additive.axes import CategoryAxis
from condustat._additive.plan import FEW_CATEGORIES, columns_of
from condustat._additive.solve import AdditiveFit
from condustat._margins.fitter import MarginFitter, mean_square
from condustat._types import Flags, Floats

# Budgets: the jumps, and the ratio between the spans over which they are sought.
_MOST_JUMPS, _SPAN_RATIO = 8, 4


class Region(NamedTuple):
    """The rows whose covariate is above `low`, and at most `high`."""

    column: int
    low: float = -math.inf
    high: float = math.inf

    def holds(self, columns: list[Floats]) -> Flags:
        return (columns[self.column] > self.low) & (columns[self.column] <= self.high)


# The rows past a cut, and those among which it counts.
Step = tuple[Region, Region]


def with_jumps(
    fitter: MarginFitter, location: AdditiveFit, response: Floats
) -> tuple[MarginFitter, AdditiveFit] | None:
    """A fitter with steps, and its location, if Akaike's criterion prefers them to the curves.

    They are found one by one, as in binary segmentation (Scott and Knott, 1974).
    """
    if not (places := set(_places(fitter, location))):
        return None
    weights, inflation = location.rows.weights, location.design_effect
    # Noise alone stays under the universal threshold (Donoho and Johnstone, 1994).
    n_tried = len(places) * len(weights) * math.log(len(weights), _SPAN_RATIO)
    threshold = 2 * math.log(n_tried) * inflation
    twin, steps, stiff = fitter, set[Step](), fitter.with_first_knots(location, response)
    search = _Search(fitter.columns)
    while len(steps) < _MOST_JUMPS:
        contrast, step = max(search.sharpest(j, region, stiff) for j, region in places)
        if contrast < threshold or step in steps:
            break
        twin = twin.with_step(*(each.holds(fitter.all_columns) for each in step))
        steps.add(step)
        stiff = twin.with_first_knots(location, response)

    def aic(fit: AdditiveFit, n_cuts: int) -> float:
        """The search for a cut costs three degrees of freedom (Ninomiya, 2015)."""
        charge = 2 * inflation * (fit.freedom.sum() + 3 * n_cuts)
        return float(len(weights) * math.log(mean_square(fit) or 1e-300) + charge)

    if steps and aic(stepped := twin.location(response, weights, stiff), len(steps)) < aic(
        location, 0
    ):
        return twin, stepped
    return None


def _places(fitter: MarginFitter, location: AdditiveFit) -> Iterator[tuple[int, Region]]:
    """The covariates of the terms that use over half of their first knots, and where each may jump:
    in all rows, in one category, or in part of the term's other covariate.
    """
    axes, freedom = location.plan.axes, location.freedom
    for smooth, own in columns_of(location.plan, len(freedom)):
        for j, k in itertools.product(smooth.key, repeat=2):
            if (
                isinstance(axes[j], CategoryAxis)
                or 2 * freedom[own].sum() < fitter.plan.intervals[j]
            ):
                continue
            if not isinstance(axes[k], CategoryAxis):
                yield j, Region(k)
            elif axes[k].n_values <= FEW_CATEGORIES:
                yield from ((j, Region(k, code - 1, code)) for code in range(axes[k].n_values))


class _Search:
    def __init__(self, columns: list[Floats]) -> None:
        self._columns = columns
        self._distinct = cache(lambda j: np.unique(columns[j], return_inverse=True))

    def sharpest(self, j: int, region: Region, fit: AdditiveFit) -> tuple[float, Step]:
        """The best step in a covariate. In the whole range of another one, it seeks a corner, by
        cutting each in turn on the better side of the other's cut.
        """
        contrast, step = self._cut(j, region, fit)
        for _ in range(2 * (region.column != j and region == Region(region.column))):
            above, k = step[0], step[1].column
            sides = above, Region(above.column, high=above.low)
            contrast, step = max(self._cut(k, side, fit) for side in sides)
        return contrast, step

    def _cut(self, j: int, region: Region, fit: AdditiveFit) -> tuple[float, Step]:
        """The greatest χ² between the residuals on the two sides of a cut, and the step there."""
        rows, within = fit.rows, region.holds(self._columns)
        values, ranks = self._distinct(j)[0], self._distinct(j)[1][within]
        seen = np.flatnonzero(np.bincount(ranks))
        if (n := len(seen)) < 2:
            return 0.0, (Region(j), region)
        sums = [np.bincount(ranks, each[within])[seen] for each in (rows.values, rows.weights)]
        totals = np.pad(np.cumsum(sums, 1), ((0, 0), (1, 0)))
        best, padded = np.zeros(n - 1), np.pad(totals, ((0, 0), (n, n)), "edge")
        for span in _SPAN_RATIO ** np.arange(1, math.log(n, _SPAN_RATIO), dtype=np.intp):
            below = totals[:, 1:n] - padded[:, n + 1 - span : 2 * n - span]
            above = padded[:, n + 1 + span : 2 * n + span] - totals[:, 1:n]
            variance = below[1] * above[1] * (below[1] + above[1])
            contrast = np.square(above[0] * below[1] - below[0] * above[1])
            np.maximum(best, contrast / np.where(variance > 0, variance, np.inf), out=best)
        at = int(best.argmax())
        step = Region(j, float(values[seen[at : at + 2]].mean())), region
        return float(best[at]) / (mean_square(fit) or math.inf), step
