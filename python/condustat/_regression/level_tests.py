"""The tests of a fit whose levels are eliminated: of its terms, and of the levels themselves."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from condustat._additive.frame import ModelFrame
from condustat._additive.plan import Plan
from condustat._additive.reml import bread_of
from condustat._additive.response import Response, equations_of
from condustat._additive.solve import AdditiveFit
from condustat._functionals.statistic import Statistic
from condustat._inference.hypotheses import WaldTest, constancy_test
from condustat._inference.level_test import Agreement, level_test
from condustat._inputs.data import Data
from condustat._links import Link
from condustat._regression.first_step import Solved
from condustat._sums.local import Options
from condustat._sums.within import Levels, ratio
from condustat._types import Codes
from condustat._windows.cells import canonical_order
from condustat._windows.within_levels import FEWEST_ROWS, cut_along, jackknife


class Parts(NamedTuple):
    """Windows that cut each level into independent parts, and the pseudo-values in them."""

    labels: Codes
    response: Response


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
    solved: Solved, frame: ModelFrame, response: Response, fit: AdditiveFit, parts: Parts | None
) -> WaldTest | None:
    """From the residuals of a model with one intercept, which is a step of Newton's method away."""
    model, levels = solved.model, frame.levels
    assert levels is not None
    assert model.intercepts is not None
    means = model.intercepts.means
    between = model.by_parameters(np.zeros(levels.size), means)[0]
    between[:, 0] = 1
    index = fit.rows.regressors.times(fit.coef) + (between[:, 1:] @ fit.coef[1:])[levels.codes]
    if parts is not None:
        response = parts.response
    plain = equations_of(replace(frame, levels=None), response, solved.link, fit.plan)
    scores, weights = plain.scores_at(index, walled=False)
    gram, within = (between.T * levels.totals(weights)) @ between, fit.normal.gram.copy()
    within[0] = within[:, 0] = 0
    bread = bread_of(gram + within, fit.penalties.scaled(fit.lams))
    scores -= weights * (between @ (bread @ (levels.totals(scores) @ between)))[levels.codes]
    spent = float(np.vdot(bread, gram))
    if parts is None:
        observed = Agreement.of(levels, scores, weights, frame.dependence.exact_units.labels)
        return level_test(observed, spent, *solved.noise.serial_gain)
    # The parts of a level are independent, and parts of one size have one distribution.
    cells = Levels.of(parts.labels)
    owners, information = np.zeros(cells.size, np.intp), cells.totals(weights)
    owners[cells.codes] = levels.codes
    means, kept = ratio(cells.totals(scores), information), information > 0
    kinds = np.where(kept, np.floor(2 * np.log2(cells.counts)), -1)
    normal = np.zeros(cells.size)
    for kind in np.unique(kinds[kept]):
        own = np.flatnonzero(kinds == kind)
        normal[own] = ndtri(rankdata(means[own]) / (len(own) + 1))
        normal[own] -= normal[own].mean()
    sizes = np.sqrt(cells.counts) * kept
    return level_test(
        Agreement.of(Levels(owners, levels.size), sizes * normal, sizes**2, None), spent
    )


def independent_parts(
    statistic: Statistic, data: Data, levels: Levels, options: Options, n_jobs: int | None
) -> Parts:
    """Each level is cut along time, between its clusters, or else at random. `data` has the
    adjusted y. The rows of one window share their tuples, so only such parts can show whether a
    level agrees with itself.
    """
    if data.time is not None:
        keys = data.time.astype(np.float64)
    else:
        keys = np.empty(len(data.y))
        keys[canonical_order(data, n_jobs)] = np.random.default_rng(0).random(len(keys))
        if data.groups is not None:
            keys = np.bincount(data.groups, keys)[data.groups] % 1
    counts = (levels.counts // (FEWEST_ROWS * statistic.order)).clip(min=2)
    labels = cut_along(levels, keys, counts, statistic.order, n_jobs)
    return Parts(labels, jackknife(statistic, data, labels, options, n_jobs, statistic.order))
