"""Additive models of the location and the scale of a column."""

import copy
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from condustat._additive.axes import Axis, CategoryAxis, Functions
from condustat._additive.frame import ModelFrame
from condustat._additive.plan import Plan, columns_of, with_smooths
from condustat._additive.response import Response, fit_response
from condustat._additive.solve import AdditiveFit
from condustat._inference.dependence import Dependence
from condustat._inference.level_means import LevelMeans
from condustat._inputs.data import Data, renumbered
from condustat._lazy import lazy
from condustat._links import LINKS
from condustat._sums.regressors import Factor, Regressors
from condustat._sums.within import Levels, ratio
from condustat._types import Codes, Flags, Floats, Indices
from condustat._windows.categories import sampled_by_level, widest_category
from condustat._windows.cells import canonical_order

# The margins' error counts by its square, so n^(3/4) rows keep it below the standard error of θ.
# Smaller samples are used whole, and so are rare categories and the far tails.
_PILOT_ROWS, _ROWS_IN_CATEGORY = 1 << 15, 64
# In standard errors of the margins.
_TOLERANCE = 1.0
# No row's scale counts as less than this share of the typical one.
_LEAST_SCALE = 0.03
# A level with this many times the median spread is far out, as in a box plot.
_FAR_OUT = 3
# A term with fewer effective degrees of freedom changes nothing.
_NEGLIGIBLE = 0.05


class MarginFitter:
    """Fits on the pilot's `rows`, and predicts for all. One serves every column of y.

    `within` is the position of a category whose levels no window crosses. That one, or else one
    with many levels, is eliminated, and has these `levels`.
    """

    def __init__(
        self, data: Data, axes: Mapping[int, Axis], n_jobs: int | None, within: int | None = None
    ) -> None:
        widest = widest_category(data.covariates)
        apart = widest if within is None else within
        # Fewer levels keep their axis, for the products that give each its own curve.
        axes = {j: axis for j, axis in axes.items() if j != apart or j != widest}
        self._data, self.covariates, self.all_columns = data, axes, list(data.z.T)
        self.levels = None if apart is None else Levels.of(data.z[:, apart])
        self._is_nested, fitted = within is not None, self.levels
        if fitted and not self._is_nested and 2 * fitted.size > len(data.z):
            fitted = None  # Levels of one row would leave the terms nothing to fit.
        chosen, dependence = _pilot_rows(data, axes, fitted, n_jobs), Dependence.of(data)
        self.rows = slice(None) if chosen is None else chosen
        self.columns = [column[self.rows] for column in self.all_columns]
        if chosen is not None:
            dependence = dependence.take(chosen)
            fitted = fitted and Levels.of(renumbered(fitted.labels[chosen]))
        constant = Regressors.constant(dependence.n_rows, n_jobs)
        self.frame = ModelFrame(self.columns, constant, dependence, levels=fitted)
        self._all_factors: dict[Functions, Factor] = {}
        plan = Plan.automatic(axes, data.covariates.names, dependence.n_rows)
        self.plan = replace(plan, trends=True, selects=False)

    @lazy
    def order(self) -> Codes:
        """A canonical order of the pilot's rows."""
        data = self._data if isinstance(self.rows, slice) else self._data.take(self.rows)
        return canonical_order(data, self.frame.fixed.n_jobs)

    def tempered(self, response: Floats, weights: Floats) -> Floats:
        """The pilot's weights, lowered for levels that would drown the others by their spread.

        No level gains weight, since its few rows may be alike by chance.
        """
        if (levels := self.frame.levels) is None:
            return weights
        sizes = levels.means(
            np.abs(response - levels.means(response, weights)[levels.codes]), weights
        )
        most = _FAR_OUT * np.median(sizes[sizes > 0]) if sizes.any() else 1.0
        return np.asarray(weights / np.square(np.maximum(sizes / most, 1))[levels.codes])

    def location(
        self, response: Floats, weights: Floats, start: AdditiveFit | None = None
    ) -> AdditiveFit:
        """The conditional mean, from the terms of an earlier fit if there is one."""
        plan, own = self.plan if start is None else start.plan, Response(response, weights)
        return fit_response(self.frame, own, LINKS["identity"], plan, _TOLERANCE, start)

    def with_first_knots(self, location: AdditiveFit, response: Floats) -> AdditiveFit:
        """The same fit with its screened products, but with no knots added."""
        plan = replace(self.plan, degrees={**location.plan.degrees, **self.plan.degrees})
        if (plan.intervals, plan.degrees) == (location.plan.intervals, location.plan.degrees):
            return location
        own = Response(response, location.rows.weights)
        return fit_response(self.frame, own, LINKS["identity"], plan, _TOLERANCE, grows=False)

    def scale(self, location: AdditiveFit, response: Floats, weights: Floats) -> AdditiveFit:
        """The log of the mean absolute residual."""
        room = (1 - location.rows.leverages(location.bread)).clip(1e-6)
        sizes = _floored(np.abs(response - location.fitted) / np.sqrt(room), weights)
        if (levels := self.frame.levels) is not None:  # A level of one row has no residual.
            weights = weights * (levels.totals(weights > 0) > 1)[levels.codes]
        own = Response(sizes, weights)
        return fit_response(self.frame, own, LINKS["log"], self.plan, _TOLERANCE, grows=False)

    def reweighted(
        self, location: AdditiveFit, response: Floats, weights: Floats
    ) -> tuple[AdditiveFit, AdditiveFit]:
        """The location, weighted by the scale of an earlier fit's residuals; and that scale."""
        scale = self.scale(location, response, weights)
        return self.location(response, weights * _precisions(scale), location), scale

    def with_step(self, is_past: Flags, is_within: Flags) -> "MarginFitter":
        """The same models, with a category for each side of a cut among some rows."""
        values = np.where(is_within, is_past, 2.0)
        twin, j, n_values = copy.copy(self), len(self.all_columns), 3 - bool(is_within.all())
        twin.all_columns = [*self.all_columns, values]
        twin.columns = [*self.columns, values[self.rows]]
        twin.frame = self.frame.with_columns(twin.columns)
        axes, names = (
            {**self.plan.axes, j: CategoryAxis(j, values, n_values)},
            [*self.plan.names, "step"],
        )
        twin.plan = replace(
            self.plan, axes=axes, names=names, intervals={**self.plan.intervals, j: 0}
        )
        return twin

    def predict(self, fit: AdditiveFit) -> Floats:
        """At every row, without the levels' intercepts."""
        if isinstance(self.rows, slice) and self.frame.levels is None:
            return fit.fitted.copy()
        kept = [
            replace(smooth, transform=smooth.transform @ fit.coef[own, None])
            for smooth, own in columns_of(fit.plan, len(fit.coef))
            if fit.freedom[own].sum() > _NEGLIGIBLE
        ]
        if not kept:
            return np.full(len(self.all_columns[0]), fit.coef[0])
        n_jobs = self.frame.fixed.n_jobs
        regressors = with_smooths(None, kept, self.all_columns, self._all_factors, n_jobs)
        values = regressors.times(np.ones(len(kept)))
        values += fit.coef[0]
        return values

    def located(
        self, location: AdditiveFit, values: Floats, weights: Floats
    ) -> tuple[Floats, Floats | float]:
        """The location of the `values` at every row, with its level's intercept; and the variance
        that this intercept leaves a row's residual, as a window that crosses levels sees it.
        """
        fitted = self.predict(location)
        if (levels := self.levels) is None:
            return fitted, 1.0
        means = LevelMeans.of(levels, values - fitted, weights)
        if self._is_nested:
            return fitted + means.estimates[levels.codes], 1.0
        shares = means.reliability
        taken = ratio(shares, means.information)[levels.codes]
        variances = np.where(
            weights > 0, 1 - taken * weights, 1 + taken * weights[weights > 0].mean()
        )
        return fitted + means.shrunk(shares)[levels.codes], variances.clip(min=1e-6)

    def standardised(self, residuals: Floats, scale: AdditiveFit, weights: Floats) -> Floats:
        """Divided by their scale, in place."""
        residuals /= np.exp(scales := self.predict(scale), out=scales)
        if (levels := self.levels) is not None:
            weights = weights * (levels.counts > 1)[levels.codes]
            sizes = _floored(np.abs(residuals), weights)
            means = levels.means(sizes, weights)
            means[means == 0] = 1
            logs = LevelMeans.of(levels, sizes / means[levels.codes], weights)
            logs = logs._replace(estimates=np.log(means))
            residuals /= np.exp(logs.shrunk(logs.reliability))[levels.codes] if weights.any() else 1
        return residuals

    def residuals(
        self,
        values: Floats,
        location: AdditiveFit,
        scale: AdditiveFit,
        leverages: Floats | float,
        all_weights: Floats,
    ) -> Floats:
        """At every row, with the variance of the errors: a fit takes its leverage out of a row's
        own residual, and adds it to that of a row that it never saw. A learner had `leverages`.
        """
        weights = location.rows.weights
        shares = location.rows.regressors.quadratic(location.bread)
        unseen = location.design_effect * shares * _precisions(scale)
        # Rows that share their noise lose more than their own leverage.
        room = (1 - shares * weights) * (1 - leverages)
        room /= 1 + (location.design_effect - 1) * (1 - room)
        variances = np.where(weights > 0, room, 1 + unseen)
        # A penalty that REML found near its boundary has cost about half a degree of freedom too.
        unused = 1 - location.penalties.by_block(location.freedom).clip(0, 1)
        variances *= max(1 - unused.sum() / 2 / np.count_nonzero(weights), 0.5)
        fitted, left = self.located(location, values, all_weights)
        residuals = np.subtract(values, fitted, out=fitted)
        if np.ndim(left):
            residuals /= np.sqrt(left)
        own = residuals[self.rows] / np.sqrt(variances.clip(min=1e-6))
        if not isinstance(self.rows, slice):
            residuals *= 1 / np.sqrt(1 + np.median(unseen))
        residuals[self.rows] = own
        return residuals


def _floored(sizes: Floats, weights: Floats) -> Floats:
    return np.asarray(
        np.hypot(sizes, _LEAST_SCALE * (weights @ sizes / (weights.sum() or 1.0) or 1.0))
    )


def _precisions(scale: AdditiveFit) -> Floats:
    """One over the pilot's squared scales, apart from what their levels add."""
    logs = scale.fitted if scale.rows.levels is None else scale.rows.regressors.times(scale.coef)
    return np.asarray(np.exp(-2 * logs))


def mean_square(fit: AdditiveFit) -> float:
    """Of the weighted residuals."""
    used = fit.rows.weights > 0
    return float(np.mean(np.square(fit.rows.values[used]) / fit.rows.weights[used]))


def _pilot_rows(
    data: Data, axes: Mapping[int, Axis], levels: Levels | None, n_jobs: int | None
) -> Indices | None:
    n = len(data.z)
    step = int(n / max(_PILOT_ROWS, n**0.75))
    if step < 2:
        return None
    chosen, order = np.zeros(n, np.bool_), canonical_order(data, n_jobs)
    for j, axis in axes.items():
        chosen |= axis.is_rare(data.z[:, j], _ROWS_IN_CATEGORY * step)
    if levels is not None:
        return np.flatnonzero(sampled_by_level(levels, order, step, chosen))
    chosen[order[step // 2 :: step]] = True
    return np.flatnonzero(chosen)
