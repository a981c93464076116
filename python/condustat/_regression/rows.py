"""The first step on rows: a quasi-likelihood fit to pseudo-values, for any θ on the diagonal."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from condustat._functionals.statistic import Statistic
from condustat._inference.dependence import Dependence, Units
from condustat._inference.hypotheses import WaldTest, constancy_test
from condustat._inference.sandwich import RowScores
from condustat._inputs.data import Data
from condustat._links import Link
from condustat._margins.adjust import Margins, remove_margins
from condustat._regression.first_step import Edge
from condustat._smooth.axes import Axis, Functions, NumberAxis
from condustat._smooth.growth import grow
from condustat._smooth.plan import Plan, penalties_of, with_smooths
from condustat._smooth.quasi import QuasiLikelihood
from condustat._smooth.solve import Solution, solve
from condustat._sums.local import Options
from condustat._sums.regressors import Factor, Regressors
from condustat._types import Floats
from condustat._windows.pseudo_values import PseudoValues, pseudo_values
from condustat.basis._variables import Columns

# In standard errors. The last step is still taken, so the error is far smaller.
_TOLERANCE = 0.03


class RowFitter:
    """Fits responses on the same rows. `fixed` holds the constant, then the linear terms."""

    def __init__(
        self,
        fixed: Regressors,
        intercept: bool,
        columns: Columns,
        link: Link,
        dependence: Dependence,
        sample_weight: Floats | None,
    ) -> None:
        self.fixed, self.columns, self.link, self.dependence = fixed, columns, link, dependence
        self._intercept, self._sample_weight = intercept, sample_weight
        self._factors: dict[Functions, Factor] = {}

    def regressors(self, plan: Plan) -> Regressors:
        return with_smooths(self.fixed, plan.smooths, self.columns, self._factors)

    def fit(
        self, plan: Plan, response: PseudoValues, tolerance: float = _TOLERANCE, grows: bool = True
    ) -> tuple[Plan, Solution, Edge]:
        """If θ runs off to the edge of the link's domain, it is held half a row inside."""
        for margin in (None, 1 / (2 * len(response.values) + 2)):

            def fit(plan: Plan, margin: float | None = margin) -> Solution:
                penalties = penalties_of(self.fixed.width - (not self._intercept), plan.smooths)
                return solve(
                    self.equations(plan, response, margin), penalties, self.dependence, tolerance
                )

            richer, solution = (
                grow(plan, fit, self.columns, self.dependence)
                if grows and plan.smooths
                else (plan, fit(plan))
            )
            if margin is None and solution.converged:
                return richer, solution, Edge()
        assert margin is not None
        normal, count = self.equations(richer, response, margin).without_walls(solution.coef)
        return richer, replace(solution, normal=normal), Edge(count, margin)

    def constancy(self, plan: Plan, response: PseudoValues, units: Units) -> WaldTest:
        """Straight trends and contrasts make one test, and all the plan's terms another."""
        values, weights = response
        residuals = weights * (values - weights @ values / weights.sum())
        if values.min() == values.max():
            residuals[:] = 0
        regressors = self.regressors(plan)
        rows = RowScores(regressors, weights, residuals, self._sample_weight)
        return constancy_test(rows, units, [self.fixed.width, regressors.width])

    def equations(
        self, plan: Plan, response: PseudoValues, margin: float | None
    ) -> QuasiLikelihood:
        regressors = self.regressors(plan)
        if not self._intercept:
            regressors = regressors.mapped(np.eye(regressors.width)[:, 1:])
        return QuasiLikelihood(
            regressors, *response, self.link, self._sample_weight, margin, self._intercept
        )


class RowFit(NamedTuple):
    plan: Plan
    solution: Solution
    edge: Edge
    response: PseudoValues
    margins: Margins


def fit_rows(
    statistic: Statistic,
    data: Data,
    axes: Mapping[int, Axis],
    fitter: RowFitter,
    plan: Plan,
    adjust: bool | None,
    options: Options,
) -> RowFit:
    """If `adjust` is None the margins aren't even fitted, and windows follow the index alone."""
    n_jobs, margins = fitter.fixed.n_jobs, Margins(data.y, [], [False] * data.y.shape[1])
    if not statistic.is_linear and adjust is not None:
        margins = remove_margins(statistic, data, axes, n_jobs, adjust=adjust)
    adjusted = replace(data, y=margins.y)
    # Windows on the levels of two or more columns must be narrow in two directions.
    dimension = 2 if len(margins.axes) > len(statistic.binary_columns) else 1

    def respond(*index: Floats) -> PseudoValues:
        response = pseudo_values(
            statistic, adjusted, [*margins.axes, *index], dimension, options, n_jobs
        )
        _check_link(fitter.link, statistic, data.y, response)
        return response

    if statistic.is_linear:
        response = respond()
    elif len(axes) == 1 and isinstance(axis := next(iter(axes.values())), NumberAxis):
        # θ is a function of the one covariate, so its quantiles serve as the index.
        functions = axis.shapes(plan.intervals.get(axis.column, 16)).functions
        response = respond(
            functions.factor(fitter.columns[axis.column], n_jobs).values.ravel() / functions.size
        )
    else:
        plan, solution, _ = fitter.fit(plan, respond(), tolerance=1.0)
        rows = solution.normal.rows
        noise = np.sqrt(rows.values @ rows.values * len(rows.values)) / rows.weights.sum() or 1.0
        response = respond(rows.regressors.times(solution.coef / noise))
    return RowFit(*fitter.fit(plan, response), response, margins)


def _check_link(link: Link, statistic: Statistic, y: Floats, response: PseudoValues) -> None:
    (low, high), (least, most) = link.domain, statistic.range_for(y).bounds
    values, weights = response
    mean = weights @ values / weights.sum()
    if np.isinf(high - low) and values.min() == values.max() and mean in link.domain:
        raise ValueError(
            f"link {link.name!r} needs estimates inside its domain; every one is {mean:g}, as when "
            "y is constant. Check y, or use link='identity'."
        )
    # Noise alone takes a pseudo-value out of the functional's range, but not their mean far.
    margin = (
        2 * np.sqrt(weights**2 @ (values - mean) ** 2) / weights.sum()
        if least < low or high < most
        else -np.inf
    )
    if (mean - margin < low and values.min() < low) or (
        mean + margin > high and values.max() > high
    ):
        raise ValueError(
            f"link {link.name!r} needs estimates from {low:g} to {high:g}; got {mean:.4g} on "
            "average. Choose another link."
        )
    if low < mean < high:
        link.checked(np.array([mean]))
