"""The tests of a fit whose levels are eliminated: of its terms, and of the levels themselves."""

from dataclasses import replace

import numpy as np

from condustat._additive.frame import ModelFrame
from condustat._additive.plan import Plan
from condustat._additive.reml import bread_of
from condustat._additive.response import Response, equations_of
from condustat._additive.solve import AdditiveFit
from condustat._functionals.statistic import Statistic
from condustat._inference.hypotheses import WaldTest, constancy_test
from condustat._inference.level_test import Agreement, level_test
from condustat._inputs.covariates import Covariates
from condustat._inputs.data import Data
from condustat._links import Link
from condustat._regression.first_step import Solved
from condustat._sums.local import Options
from condustat._sums.within import Levels, ratio
from condustat._types import Floats
from condustat._windows.cells import canonical_order
from condustat._windows.within_levels import jackknife

# Budgets: the rows that are dealt in all, and the deals.
_DEALT_ROWS, _DEALS = 1 << 16, 50


def test_of_terms(
    frame: ModelFrame, first: Plan, response: Response, link: Link, fit: AdditiveFit
) -> WaldTest:
    """As `score_test`, but θ need only be constant within each level."""
    plan, units = (
        replace(first, intervals=fit.plan.intervals).with_products(),
        frame.dependence.units,
    )
    equations = equations_of(frame, response, link, plan)
    rows = equations.rows_at(equations.start)
    values = rows.values - response.weights * (rows.values.sum() / response.weights.sum())
    rows = replace(rows, values=values * (np.ptp(response.values) > 0)).before_centring(units)
    widths = frame.fixed.width, rows.regressors.width
    return constancy_test(rows, units, frame.dependence.serial(rows), widths)


def test_of_levels(
    solved: Solved, frame: ModelFrame, response: Response, fit: AdditiveFit, dealt: Agreement | None
) -> WaldTest | None:
    """From the residuals of a model with one intercept, which is a step of Newton's method away."""
    model, levels = solved.model, frame.levels
    assert levels is not None
    assert model.intercepts is not None
    means = model.intercepts.means
    between = model.by_parameters(np.zeros(levels.size), means)[0]
    between[:, 0] = 1
    index = fit.rows.regressors.times(fit.coef) + (between[:, 1:] @ fit.coef[1:])[levels.codes]
    plain = equations_of(replace(frame, levels=None), response, solved.link, fit.plan)
    scores, weights = plain.scores_at(index, walled=False)
    gram, within = (between.T * levels.totals(weights)) @ between, fit.normal.gram.copy()
    within[0] = within[:, 0] = 0
    bread = bread_of(gram + within, fit.penalties.scaled(fit.lams))
    scores -= weights * (between @ (bread @ (levels.totals(scores) @ between)))[levels.codes]
    observed = Agreement.of(levels, scores, weights, frame.dependence.exact_units.labels)
    return level_test(observed, float(np.vdot(bread, gram)), dealt, *solved.noise.serial_gain)


def dealt_agreement(
    statistic: Statistic,
    data: Data,
    levels: Levels,
    weights: Floats,
    options: Options,
    n_jobs: int | None,
) -> Agreement:
    """That of pseudo-values within levels of the same sizes, to which the rows are dealt at random.

    `data` holds the adjusted y, and the rows without `weights` stay out.
    """
    order = canonical_order(data, n_jobs)
    order = order[weights[order] > 0]
    sizes = np.sort(levels.totals(weights > 0)).astype(np.intp)
    n_deals = int(np.clip(_DEALT_ROWS / len(order), 1, _DEALS))
    sizes = sizes[sizes > 0][:: -(-len(order) // _DEALT_ROWS)]
    rng = np.random.default_rng(0)
    rows = np.concatenate([rng.choice(order, sizes.sum(), replace=False) for _ in range(n_deals)])
    slots = Levels.of(np.arange(n_deals * len(sizes)).repeat(np.tile(sizes, n_deals)))
    own = None if data.sample_weight is None else data.sample_weight[rows]
    some = Data(
        np.zeros((len(rows), 1)), data.y[rows], own, None, Covariates.plain(1), data.y_names
    )
    values, weights, _ = jackknife(statistic, some, slots.labels, options, n_jobs)
    mean = ratio(np.asarray(weights @ values), np.asarray(weights.sum()))
    return Agreement.of(slots, weights * (values - mean), weights, None)
