"""Jumps in the level of y, as at a change of regime. A spline would leave spikes beside each."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from condustat._margins.fitter import Fit, MarginFitter, Step
from condustat._smooth.axes import CategoryAxis
from condustat._smooth.growth import columns_of
from condustat._smooth.plan import FEW_CATEGORIES
from condustat._types import Floats

# Budgets: the jumps, and the ratio between the spans over which they are sought.
_MOST_JUMPS, _SPAN_RATIO = 8, 4


def with_jumps(fitter: MarginFitter, level: Fit, response: Floats) -> MarginFitter | None:
    """A fitter with steps, if Akaike's criterion prefers them to the curves of `level`.

    They are found one by one, as in binary segmentation (Scott and Knott, 1974).
    """
    if not (places := set(_places(fitter, level))):
        return None
    weights, inflation = level.solution.normal.rows.weights, level.solution.design_effect
    # Noise alone stays under the universal threshold (Donoho and Johnstone, 1994).
    n_tried = len(places) * len(weights) * math.log(len(weights), _SPAN_RATIO)
    threshold = 2 * math.log(n_tried) * inflation
    twin, steps, stiff = fitter, set[Step](), fitter.with_first_knots(level, response)
    while len(steps) < _MOST_JUMPS:
        contrast, step = max(_sharpest(place, fitter.columns, stiff) for place in places)
        if contrast < threshold or step in steps:
            break
        twin, steps = twin.with_step(step), {*steps, step}
        stiff = twin.with_first_knots(level, response)

    def aic(fit: Fit, n_cuts: int) -> float:
        """The search for a cut costs three degrees of freedom (Ninomiya, 2005)."""
        charge = 2 * inflation * (fit.solution.freedom.sum() + 3 * n_cuts)
        return float(len(weights) * math.log(fit.mean_square or 1e-300) + charge)

    is_better = steps and aic(twin.level(response, weights, stiff), len(steps)) < aic(level, 0)
    return twin if is_better else None


def _places(fitter: MarginFitter, level: Fit) -> Iterator[Step]:
    """The curves that use over half of their first knots, and each category's own among them."""
    axes, freedom = level.plan.axes, level.solution.freedom
    for smooth, own in columns_of(level.plan, len(freedom)):
        for j, k in itertools.product(smooth.key, repeat=2):
            if (
                isinstance(axes[j], CategoryAxis)
                or 2 * freedom[own].sum() < fitter.plan.intervals[j]
            ):
                continue
            yield Step(j)
            if isinstance(axes[k], CategoryAxis) and axes[k].n_values <= FEW_CATEGORIES:
                yield from (Step(j, category=(k, code)) for code in range(axes[k].n_values))


def _sharpest(place: Step, columns: list[Floats], fit: Fit) -> tuple[float, Step]:
    """The greatest χ² between the residuals on the two sides of a cut, and the step there."""
    rows, within = fit.solution.normal.rows, place.passed(columns)
    values, ranks = np.unique(columns[place.column][within], return_inverse=True)
    if len(values) < 2:
        return 0.0, place
    sums = [np.bincount(ranks + 1, each[within]) for each in (rows.values, rows.weights)]
    totals, cuts, best = np.cumsum(sums, 1), np.arange(1, len(values)), np.zeros(len(values) - 1)
    for span in _SPAN_RATIO ** np.arange(1, math.log(len(values), _SPAN_RATIO), dtype=np.intp):
        below = totals[:, cuts] - totals[:, np.maximum(cuts - span, 0)]
        above = totals[:, np.minimum(cuts + span, len(values))] - totals[:, cuts]
        variance = below[1] * above[1] * (below[1] + above[1])
        contrast = np.square(above[0] * below[1] - below[0] * above[1])
        np.maximum(best, contrast / np.where(variance > 0, variance, np.inf), out=best)
    at = int(best.argmax())
    step = place._replace(cut=float(values[at : at + 2].mean()))
    return float(best[at]) / (fit.mean_square or math.inf), step
