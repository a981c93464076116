"""The tests of a fit whose levels are eliminated: of its terms, and of the levels themselves."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from condustat._additive.frame import ModelFrame
from condustat._additive.plan import Plan
from condustat._additive.quasi import QuasiLikelihood
from condustat._additive.reml import bread_of
from condustat._additive.response import Response, equations_of
from condustat._additive.solve import AdditiveFit
from condustat._inference.hypotheses import WaldTest, constancy_test
from condustat._inference.level_test import agreement_of_halves, agreement_of_units
from condustat._links import Link
from condustat._regression.first_step import Solved
from condustat._sums.regressors import Regressors
from condustat._sums.within import ratio
from condustat._types import Floats, Indices
from condustat._windows.within_levels import Halves


def constancy_within(
    frame: ModelFrame, first: Plan, response: Response, link: Link, fit: AdditiveFit
) -> WaldTest:
    """As `score_test`, but θ need only be constant within each level."""
    plan, units = (
        replace(first, intervals=fit.plan.intervals).with_products(),
        frame.dependence.units,
    )
    equations = equations_of(frame, response, link, plan)
    rows, information = equations.rows_at(equations.start), fit.normal.gram.diagonal()
    if information[1:].max(initial=0) < 1e-9 * information[0]:  # No term varies within the levels.
        return WaldTest(np.nan, 0, np.nan)
    values = rows.values - response.weights * (rows.values.sum() / response.weights.sum())
    rows = replace(rows, values=values * (np.ptp(response.values) > 0))
    total, rows = rows.regressors.sums(rows.values), rows.before_centring(units)
    widths = frame.fixed.width, rows.regressors.width
    return constancy_test(rows, units, frame.dependence.serial(rows), widths, total)


def equality_of_levels(
    solved: Solved,
    frame: ModelFrame,
    response: Response,
    fit: AdditiveFit,
    splits: Sequence[Halves] | None = None,
) -> WaldTest | None:
    """From the residuals of a model with one intercept, which is a step of Newton's method away.
    The pseudo-values of a small level depend on each other, so such levels need `splits`.
    """
    model, levels = solved.model, frame.levels
    assert levels is not None
    assert model.intercepts is not None

    def scores_of(values: Floats, weights: Floats, index: Floats) -> tuple[Floats, Floats]:
        x, odds = Regressors.constant(len(values), 1), response.tie_odds
        return QuasiLikelihood(x, values, weights, solved.link, tie_odds=odds).scores_at(
            index, False
        )

    between = model.by_parameters(np.zeros(levels.size), model.intercepts.means)[0]
    index = fit.rows.regressors.times(fit.coef) + (between @ fit.coef)[levels.codes]
    scores, weights = scores_of(response.values, response.weights, index.copy())
    between[:, 0] = 1
    gram, within = (between.T * levels.totals(weights)) @ between, fit.normal.gram.copy()
    within[0] = within[:, 0] = 0
    bread = bread_of(gram + within, fit.penalties.scaled(fit.lams))
    steps = between @ (bread @ (levels.totals(scores) @ between))
    spent = float(np.vdot(bread, gram))
    if splits is None:
        scores -= weights * steps[levels.codes]
        units = frame.dependence.exact_units.labels
        return agreement_of_units(levels, scores, weights, units, spent, solved.noise.serial_gain)
    residuals = []
    for rows, step, halves, estimates in splits:
        values = np.nan_to_num(estimates)[halves.codes]
        scores, weights = scores_of(values, response.weights[rows], index[rows])
        information = halves.totals(weights) * np.isfinite(estimates)
        own = ratio(halves.totals(scores), information) - steps[::step].repeat(2)
        residuals.append(_winsorised(own, halves.counts * (information > 0)).reshape(-1, 2).T)
    return agreement_of_halves(
        np.array(residuals), levels.counts[::step].astype(np.float64), spent / step
    )


def _winsorised(residuals: Floats, sizes: Indices) -> Floats:
    """Centred and standardised among windows of about one size, which share their bias. A size of
    0 gives 0. Unless it is cut back, one outlier would hide any difference.
    """
    kinds, scores = (2 * np.log2(1.0 + sizes)).astype(np.intp), np.zeros(len(sizes))
    for kind in np.unique(kinds[sizes > 0]):
        own = residuals[kinds == kind]
        own = own.clip(*own.mean() + own.std() * np.array([-2, 2]))
        if np.ptp(own) > 1e-9 * np.abs(own).max():
            scores[kinds == kind] = (own - own.mean()) / own.std()
    return scores
