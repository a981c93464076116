"""The marginal fit: least squares on recentred influence values (Firpo, Fortin and Lemieux, 2009).

A coefficient says how θ of the whole population moves with the mean of its term.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from condustat._additive.plan import axes_of
from condustat._additive.response import Response, fit_response
from condustat._additive.term import chunks
from condustat._inference.sandwich import RowScores
from condustat._inputs.data import Data
from condustat._links import LINKS
from condustat._regression.elimination import with_intercepts
from condustat._regression.first_step import TOLERANCE, Edge, Solved
from condustat._regression.level_tests import equality_of_levels
from condustat._regression.model import Model
from condustat._regression.row_design import RowDesign
from condustat._regression.settings import Settings
from condustat._sums.population import Population, sorted_rows
from condustat._sums.progress import progress_bar
from condustat._types import Floats


def solve_marginal(settings: Settings, data: Data, flat: bool) -> tuple[Solved, Response]:
    """The response is in the order of the rows."""
    statistic, n_jobs, n = settings.statistic, settings.n_jobs, len(data.z)
    weights = np.ones(n) if data.sample_weight is None else data.sample_weight
    codes = np.zeros(n, np.uint32)
    order = sorted_rows(data, codes, n_jobs)
    by_y, shares = replace(data, y=data.y[order]), weights[order] / weights.sum()
    population = Population(statistic, by_y, codes, shares, settings.options, n_jobs)
    if np.isnan(population.value[0]):
        raise ValueError(
            f"{statistic.name} is undefined for these rows, as when {statistic.undefined_when}."
        )
    response = Response(np.empty(n), weights)
    response.values[order] = population.recentred(0)

    link = LINKS["identity"]
    axes = axes_of(list(data.z.T), data.covariates) if settings.basis is None else {}
    linear, frame, plan, category = RowDesign.of(settings, data, axes, flat)
    fit = fit_response(frame, response, link, plan, TOLERANCE)

    if not statistic.is_linear:
        # The response is itself estimated, so each row also moves the other rows' scores.
        x, drifts = fit.rows.regressors, np.empty((fit.rows.regressors.width, n))
        with progress_bar(settings.options.progress) as report:
            quiet = replace(population, options=replace(settings.options, progress=False))
            for j, unit in enumerate(np.eye(x.width)):
                drifts[j, order] = quiet.drift(0, x.times(unit)[order])
                if report:
                    report((j + 1) / x.width)
        rows = _with_drifts(fit.rows, drifts, weights)
        fit = replace(fit, normal=fit.normal._replace(rows=rows))
    model = Model(linear, fit.plan.smooths, settings.fit_intercept)
    solved = Solved.of(model, link, fit, frame, None, Edge())
    if category is not None:
        solved = with_intercepts(solved, category, fit, frame, frame.dependence)
        solved = replace(solved, level_test=equality_of_levels(solved, frame, response, fit))
    return solved, response


def _with_drifts(rows: RowScores, drifts: Floats, weights: Floats) -> RowScores:
    def exact() -> Iterator[tuple[slice, Floats]]:
        for part, (values, own) in chunks([rows.values, weights]):
            scores = rows.regressors.take(part).dense() * values[:, None]
            yield part, scores + (drifts[:, part] * own).T

    return replace(rows, exact=exact)
