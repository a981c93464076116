"""Pseudo-values about the fit itself, for a statistic that shifts and scales with y.

Rows then share a window however steep θ is. For a quantile, each round is a step of Newton's method
for quantile regression, in which a row's weight is one over its residual scale.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import ndimage

from condustat._additive.axes import Axis
from condustat._additive.frame import ModelFrame
from condustat._additive.plan import Plan
from condustat._additive.response import Response, fit_response
from condustat._additive.solve import AdditiveFit
from condustat._functionals.statistic import Statistic
from condustat._inference.level_means import LevelMeans
from condustat._inputs.data import Data
from condustat._links import Link
from condustat._margins.column import RankedColumn
from condustat._margins.fitter import MarginFitter
from condustat._margins.outliers import within_fences
from condustat._sums.local import Options
from condustat._sums.within import Levels, has_small_levels, ratio
from condustat._types import Floats
from condustat._windows.pseudo_values import pseudo_values

_MOST_ROUNDS = 8


def recentred(
    statistic: Statistic,
    data: Data,
    axes: Mapping[int, Axis],
    frame: ModelFrame,
    link: Link,
    plan: Plan,
    response: Response,
    options: Options,
) -> tuple[Response, AdditiveFit]:
    """From first pseudo-values to better ones and their rough fit, until a round moves the fit by
    less than its standard error. A y with many ties keeps its pseudo-values, and only gets the
    weights, since the rounds would pull the fit onto the tied values.
    """
    y, n_jobs = data.y[:, 0], frame.fixed.n_jobs
    # A quantile's pseudo-values reach about y's spread over its tail's share. Those far beyond come
    # from a small window full of outliers, and the rounds would not recover from such a start.
    start = within_fences(response.values, y, 1 / min(statistic.cuts[0].tails))
    fit = fit_response(frame, response._replace(values=start), link, plan, 1.0)
    theta = link.inverse(fit.fitted)
    scale = _scale(y - theta, MarginFitter(data, axes, n_jobs), data.sample_weight)
    is_heaped = RankedColumn(y, n_jobs).is_heaped()
    # Newton's steps reach a quantile's fit with one pooled density. Outliers that cluster would
    # raise the scale, and so fill a window along it.
    index = [] if statistic.is_robust else [np.log(scale)]
    levels, unmoved = frame.levels, y
    levels = levels if levels and has_small_levels(levels.size, len(y)) else None
    kept = y if levels is None else _near_their_levels(y, levels)
    for _ in range(_MOST_ROUNDS):
        rows, before = fit.rows, fit.fitted
        leverages = rows.leverages(fit.bread)
        residuals = np.divide(rows.values, rows.weights, out=0 * y, where=rows.weights > 0)
        if levels is None:
            # A row is left out of its own θ, which it would draw near and overstate the density.
            theta = link.inverse(
                before - residuals * leverages / np.maximum(1 - leverages, leverages)
            )
        else:
            theta, y = _shifted(
                link.inverse(rows.regressors.times(fit.coef)), unmoved, kept, levels, rows.weights
            )
        values, weights, _ = response
        if not is_heaped:
            standardised = replace(data, y=((y - theta) / scale)[:, None])
            values, weights, _ = pseudo_values(
                statistic, standardised, frame.dependence, index, 1, options, n_jobs
            )
            values = theta + scale * values
        weights = weights / (scale * np.abs(link.slope(theta)))
        response = Response(values, weights / weights.mean())
        fit = fit_response(frame, response, link, fit.plan, 1.0, fit)
        moved = rows.weights @ np.square(fit.fitted - before)
        if is_heaped or moved <= leverages @ (rows.values * residuals):
            break
    return response, fit


def _near_their_levels(y: Floats, levels: Levels) -> Floats:
    """Within the fences about their levels' medians."""
    medians = np.asarray(ndimage.median(y, levels.codes, np.arange(levels.size)))[levels.codes]
    return medians + within_fences(y - medians, y - medians)


def _shifted(
    theta: Floats, y: Floats, kept: Floats, levels: Levels, weights: Floats
) -> tuple[Floats, Floats]:
    """θ, moved by each level's best predictor of its mean, since Newton's steps diverge on a few
    rows. And y, with the spread that this predictor takes from it put back.
    """
    means = LevelMeans.of(levels, kept - theta, weights)
    shifts = means.shrunk(shares := means.reliability)[levels.codes]
    left = 1 - ratio(shares, means.information)[levels.codes] * weights
    return theta + shifts - means.centre, y + (y - theta - shifts) * (
        left.clip(min=1e-6) ** -0.5 - 1
    )


def _scale(residuals: Floats, fitter: MarginFitter, weights: Floats | None) -> Floats:
    """Each row's residual scale, fitted to the winsorised residuals."""
    response = within_fences(residuals[fitter.rows], residuals[fitter.rows])
    if not (unit := np.ptp(response)):
        return np.ones(len(residuals))
    response /= unit
    weights = np.ones(len(response)) if weights is None else weights[fitter.rows]
    log_scale = fitter.predict(fitter.scale(fitter.location(response, weights), response, weights))
    return np.asarray(unit * np.exp(log_scale))
