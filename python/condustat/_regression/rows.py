"""The first step on rows: a quasi-likelihood fit to pseudo-values, for any θ on the diagonal."""

import math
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
from condustat._inference.level_means import LevelMeans
from condustat._inputs.data import Data
from condustat._links import Link
from condustat._margins.adjust import Margins, remove_margins
from condustat._margins.column import RankedColumn
from condustat._margins.outliers import for_pilot
from condustat._regression.first_step import TOLERANCE, score_test
from condustat._regression.level_tests import test_of_terms
from condustat._regression.recentring import recentred
from condustat._regression.row_design import RowDesign
from condustat._regression.undefined import in_constant_categories, without_undefined_categories
from condustat._sums.local import Options
from condustat._types import Codes, Flags, Floats
from condustat._windows.arguments import Adjust
from condustat._windows.categories import has_small_levels
from condustat._windows.pseudo_values import pseudo_values
from condustat._windows.within_levels import (
    FEWEST_ROWS,
    Halves,
    cut_along,
    halves_of_levels,
    levels_are_alike,
    levels_suffice,
    parts_along,
    pseudo_values_within,
)


class RowFit(NamedTuple):
    frame: ModelFrame  # that of the solution's scores
    solution: AdditiveFit
    constancy: WaldTest | None
    response: Response
    margins: Margins
    undefined: Flags  # the rows of categories that have no θ
    halves: list[Halves] | None  # for the test of levels that were their own windows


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
    is_nested = (
        levels is not None
        and has_small_levels(levels.size, n)
        and levels_suffice(statistic, data.y)
    )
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
        _check_link(link, statistic, data.y, response)
        response, undefined = without_undefined_categories(response, data, axes, constant)
        return response

    guess, bins, first, halves = None, None, plan, None
    # The index need only be right to a thirtieth of a row's noise, or √n/30 standard errors.
    roughly = 1 + math.sqrt(n) / 30
    if levels is not None and is_nested and levels_are_alike(levels, margins.locations):
        undefined = undefined & False
        response = pseudo_values_within(statistic, adjusted, levels.labels, options, n_jobs, data.y)
        _check_link(link, statistic, data.y, response)
        halves = halves_of_levels(statistic, adjusted, levels, options, n_jobs)
        # About their common mean, unlike rows have the mean of their moments.
        is_moment = statistic.func is None and all(term.smooth for term in statistic.terms)
        if not is_moment and levels.counts.max() >= 2 * FEWEST_ROWS * statistic.order:
            guess = fit_response(frame, response, link, plan, roughly)
            plan, labels = guess.plan, _finer_windows(guess, statistic.order, n_jobs)
            if labels is not None:
                whole, response = (
                    response,
                    pseudo_values_within(statistic, adjusted, labels, options, n_jobs, data.y),
                )
                frame = _with_shared_tuples(frame, whole, response)
    elif len(axes) == 1 and isinstance(axis := next(iter(axes.values())), NumberAxis):
        # θ is a function of the one covariate, so its quantiles serve as the index.
        index, bins = quantile_index(frame, plan, axis)
        response = respond(index if bins is None or margins.locations else bins)
    elif statistic.is_linear:
        response = respond()
    else:
        guess = fit_response(frame, respond(), link, plan, roughly)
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
    constancy: WaldTest | None
    if levels is None:
        constancy = score_test(frame, first, fitted, solution)
    else:
        constancy = test_of_terms(frame, first, fitted, link, solution) if first.smooths else None
    return RowFit(frame, solution, constancy, response, margins, undefined, halves)


def _finer_windows(fit: AdditiveFit, order: int, n_jobs: int | None) -> Codes | None:
    """The levels cut along the fit, if that is steep."""
    levels, own = fit.rows.levels, fit.rows.intercepts
    assert levels is not None
    assert own is not None
    index = fit.rows.regressors.times(fit.coef) / (math.sqrt(own.dispersion) or 1.0)
    parts = (levels.counts // (FEWEST_ROWS * order)).clip(1, max(parts_along(index), 1))
    return cut_along(levels, index, parts, order, n_jobs) if parts.max() > 1 else None


def _with_shared_tuples(frame: ModelFrame, whole: Response, cut: Response) -> ModelFrame:
    """The rows of a small window share their tuples, so their scatter overstates the noise of its
    mean. A whole level's scatter measures that better, and the sandwich adds up levels.
    """
    levels, dependence = frame.levels, frame.dependence
    assert levels is not None
    before, after = (LevelMeans.of(levels, *each[:2]).dispersion for each in (whole, cut))
    if not dependence.is_correlated and dependence.strata is None:
        dependence = replace(dependence, groups=levels.labels)
    return replace(frame, dependence=dependence, level_noise=min(before / (after or 1.0), 1.0))


def _check_link(link: Link, statistic: Statistic, y: Floats, response: Response) -> None:
    (low, high), (least, most) = link.domain, statistic.range_for(y).bounds
    values, weights, _ = response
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
