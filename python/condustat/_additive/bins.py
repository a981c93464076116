"""A spline in one covariate, fitted to the means of many rows in narrow bins."""

from dataclasses import replace

import numpy as np

from condustat._additive.axes import NumberAxis
from condustat._additive.frame import ModelFrame
from condustat._additive.plan import Plan
from condustat._additive.response import Response, equations_of, fit_response
from condustat._additive.solve import AdditiveFit
from condustat._inference.dependence import Dependence
from condustat._inputs.data import renumbered
from condustat._links import Link
from condustat._sums.regressors import Factor, Regressors
from condustat._types import Codes, Floats

_MANY_ROWS, _MANY_VALUES, _BINS = 1 << 16, 2048, 1 << 14

# The intervals between quantiles that place the rows, if the model has no spline.
_QUANTILES = 16


def quantile_index(frame: ModelFrame, plan: Plan, axis: NumberAxis) -> tuple[Floats, Codes | None]:
    """About each row's quantile; and its bin, if rows and distinct values are many."""
    functions = axis.shapes(plan.intervals.get(axis.column, _QUANTILES)).functions
    index = frame.factor(functions).values.ravel() / functions.size
    is_large = len(index) > _MANY_ROWS and axis.n_values > _MANY_VALUES
    return index, (index * _BINS).astype(np.uint32) if is_large else None


def fit_in_bins(
    frame: ModelFrame,
    response: Response,
    link: Link,
    plan: Plan,
    tolerance: float,
    bins: Codes | None,
    needs_rows: bool = False,
) -> tuple[ModelFrame, Response, AdditiveFit]:
    """The frame and the response to which the fit's scores belong, and `fit_response`'s fit.

    The bins' scores stand for the rows', unless units or strata cut across the bins.
    """
    if bins is None or not plan.smooths or len(frame.fixed.blocks) > 1 or frame.levels:
        return frame, response, fit_response(frame, response, link, plan, tolerance)

    def on_rows(fit: AdditiveFit) -> AdditiveFit:
        rows = equations_of(frame, response, link, fit.plan, fit.margin).rows_at(fit.coef)
        return replace(fit, normal=fit.normal._replace(rows=rows))

    (binned, means), dependence = _means(frame, response, bins), frame.dependence
    cuts_across = dependence.is_correlated and dependence.clock is None
    fit = fit_response(binned, means, link, plan, tolerance)
    if not (needs_rows or cuts_across or dependence.strata is not None):
        return binned, means, fit
    fit = on_rows(fit)
    factors = frame.variance_factors(plan, fit.rows.values) if cuts_across else {}
    if max(factors.values(), default=1) > 2:
        binned = replace(binned, known_factors=factors)
        fit = on_rows(fit_response(binned, means, link, plan, tolerance))
    return frame, response, fit


def _means(frame: ModelFrame, response: Response, bins: Codes) -> tuple[ModelFrame, Response]:
    places, weights = bins.astype(np.intp), response.weights
    totals = np.bincount(places, weights).astype(np.float64)
    used = totals > 0

    def means(values: Floats) -> Floats:
        return np.asarray(np.bincount(places, weights * values)[used] / totals[used])

    table = Factor.dense(np.array([*map(means, frame.fixed.blocks[0][0].values)]))
    fixed = Regressors([[table]], frame.fixed.transform, frame.fixed.n_jobs)
    sample_weight = None if frame.sample_weight is None else means(frame.sample_weight)
    dependence, time = Dependence(fixed.n_rows), frame.dependence.time
    if time is not None and (clock := frame.dependence.clock) is not None:
        # Time now goes in equal steps, each long enough to hold a bin, and at most 2¹² of them.
        times = means(time.astype(np.float64))
        steps = (times - times.min()) / max(np.abs(np.diff(times)).max(), np.ptp(times) / 4095.5)
        dependence = replace(dependence, time=renumbered(steps.astype(np.uint32)), clock=clock)
    binned = ModelFrame(
        [*map(means, frame.columns)], fixed, dependence, sample_weight, frame.intercept
    )
    return binned, Response(means(response.values), totals[used], response.tie_odds)
