"""The first step on rows: a quasi-likelihood fit to pseudo-values, for any θ on the diagonal."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from condustat._additive.axes import Axis, NumberAxis
from condustat._additive.bins import fit_in_bins, quantile_index
from condustat._additive.frame import ModelFrame
from condustat._additive.response import Response, fit_response
from condustat._additive.solve import AdditiveFit
from condustat._functionals.statistic import Statistic
from condustat._inference.hypotheses import WaldTest
from condustat._inputs.data import Data
from condustat._links import Link
from condustat._margins.adjust import Margins, remove_margins
from condustat._margins.column import RankedColumn
from condustat._margins.outliers import for_pilot
from condustat._regression.first_step import TOLERANCE, check_link, rough_tolerance, score_test
from condustat._regression.level_tests import constancy_within
from condustat._regression.nested import respond_within_levels
from condustat._regression.recentring import recentred
from condustat._regression.row_design import RowDesign
from condustat._regression.undefined import in_constant_categories, without_undefined_categories
from condustat._sums.local import Options
from condustat._sums.within import has_small_levels
from condustat._types import Codes, Flags, Floats
from condustat._windows.arguments import Adjust
from condustat._windows.pseudo_values import pseudo_values
from condustat._windows.within_levels import (
    Halves,
    halves_of_levels,
    levels_are_alike,
    levels_suffice,
)


class RowFit(NamedTuple):
    frame: ModelFrame  # that of the solution's scores
    solution: AdditiveFit
    constancy: WaldTest | None
    response: Response
    margins: Margins
    undefined: Flags  # the rows of categories that have no θ
    halves: list[Halves] | None  # for the test of small levels


def fit_rows(
    statistic: Statistic,
    data: Data,
    axes: Mapping[int, Axis],
    design: RowDesign,
    link: Link,
    adjust: Adjust,
    options: Options,
) -> RowFit:
    _, frame, plan, category = design
    n, levels = len(data.z), frame.levels
    is_small = levels is not None and has_small_levels(levels.size, n) and not statistic.is_linear
    is_nested = is_small and levels_suffice(statistic, data.y)
    n_jobs, margins = frame.fixed.n_jobs, Margins(data.y, [], [False] * data.y.shape[1])
    if not statistic.is_linear:
        within = category.position if category and is_nested else None
        margins = remove_margins(
            statistic, data, axes, adjust, n_jobs, options.progress, True, within
        )
    adjusted, dependence = replace(data, y=margins.y), frame.dependence
    is_recentred = adjust.is_on and statistic.equivariant
    if is_recentred and not RankedColumn(data.y[:, 0], n_jobs).is_heaped():
        adjusted = for_pilot(statistic, adjusted)  # These pseudo-values are only a start.
    constant = undefined = in_constant_categories(statistic, data, axes, options, n_jobs)
    # Windows on the locations of two or more columns must be narrow in two directions.
    dimension = 2 if len(margins.locations) > len(statistic.binary_columns) else 1

    def respond(*index: Floats | Codes) -> Response:
        nonlocal undefined
        response = pseudo_values(
            statistic,
            adjusted,
            dependence,
            index,
            dimension,
            options,
            n_jobs,
            margins.locations,
            data.y,
        )
        check_link(link, statistic, data.y, response)
        response, undefined = without_undefined_categories(response, data, axes, constant)
        return response

    guess, bins, first = None, None, plan
    if levels is not None and is_nested and levels_are_alike(levels, margins.locations):
        undefined = np.zeros(n, np.bool_)  # Such levels get no weight, and are counted.
        frame, response, guess = respond_within_levels(
            statistic, adjusted, data.y, frame, link, plan, options
        )
        plan = plan if guess is None else guess.plan
    elif len(axes) == 1 and isinstance(axis := next(iter(axes.values())), NumberAxis):
        # θ is a function of the one covariate, so its quantiles serve as the index.
        index, bins = quantile_index(frame, plan, axis)
        response = respond(index if bins is None or margins.locations else bins)
    elif statistic.is_linear:
        response = respond()
    else:
        guess = fit_response(frame, respond(), link, plan, rough_tolerance(n))
        plan, rows = guess.plan, guess.rows
        noise = np.sqrt(rows.values @ rows.values * n) / rows.weights.sum() or 1.0
        response = respond(guess.fitted / noise)
    if is_recentred:
        response, guess = recentred(statistic, data, axes, frame, link, plan, response, options)
        plan = guess.plan
    if guess is None or guess.margin:
        frame, fitted, solution = fit_in_bins(frame, response, link, plan, TOLERANCE, bins)
    else:
        fitted, solution = response, fit_response(frame, response, link, plan, TOLERANCE, guess)
    constancy, halves = None, None
    if levels is None:
        constancy = score_test(frame, first, fitted, solution)
    elif first.smooths:  # Linear terms are left to a Wald test, which takes no pass over the rows.
        constancy = constancy_within(frame, first, fitted, link, solution)
    if levels is not None and is_small:
        halves = halves_of_levels(statistic, adjusted, levels, options, n_jobs)
    return RowFit(frame, solution, constancy, response, margins, undefined, halves)
