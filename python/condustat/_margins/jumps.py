"""Jumps in the level of y, as at a change of regime. A spline would leave spikes beside each."""

import math

import numpy as np

from condustat._margins.fitter import Fit, MarginFitter
from condustat._types import Floats

# A budget.
_MOST_JUMPS = 8


def with_jumps(fitter: MarginFitter, level: Fit, response: Floats) -> MarginFitter | None:
    """A fitter with steps, if Schwarz's criterion prefers them to the knots that `level` added.

    They are found one by one, as in binary segmentation (Scott and Knott, 1974).
    """
    grown = [j for j, count in fitter.plan.intervals.items() if level.plan.intervals[j] > count]
    if not grown:
        return None
    weights, twin = level.solution.normal.rows.weights, fitter
    log_n, inflation = math.log(np.count_nonzero(weights)), level.solution.design_effect
    for _ in range(_MOST_JUMPS):
        stiff = twin.ungrown_level(response, weights, level.solution.dependence)
        contrast, cut, j = max((*_sharpest(fitter.columns[j], stiff), j) for j in grown)
        # Noise alone stays under the universal threshold (Donoho and Johnstone, 1994).
        if contrast < 2 * log_n * inflation:
            break
        twin = twin.with_step(j, cut)

    def schwarz(fit: Fit, n_cuts: int) -> float:
        charge = inflation * log_n * (fit.solution.freedom.sum() + n_cuts)
        return float(len(weights) * math.log(fit.mean_square or 1e-300) + charge)

    n_cuts = len(twin.columns) - len(fitter.columns)
    is_better = n_cuts and schwarz(twin.level(response, weights), n_cuts) < schwarz(level, 0)
    return twin if is_better else None


def _sharpest(column: Floats, fit: Fit) -> tuple[float, float]:
    """The greatest χ² between the residuals on the two sides of a value, and that value."""
    rows = fit.solution.normal.rows
    values, places = np.unique(column, return_inverse=True)
    totals = np.cumsum([np.bincount(places + 1, each) for each in (rows.values, rows.weights)], 1)
    cuts, best = np.arange(1, len(values)), np.zeros(len(values) - 1)
    for span in 4 ** np.arange(1, math.log(len(values), 4), dtype=np.intp):
        below = totals[:, cuts] - totals[:, np.maximum(cuts - span, 0)]
        above = totals[:, np.minimum(cuts + span, len(values))] - totals[:, cuts]
        variance = below[1] * above[1] * (below[1] + above[1]) * fit.mean_square
        contrast = np.square(above[0] * below[1] - below[0] * above[1])
        np.maximum(best, contrast / np.where(variance > 0, variance, np.inf), out=best)
    place = int(best.argmax())
    return float(best[place]), float(values[place : place + 2].mean())
