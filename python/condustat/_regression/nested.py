"""The first step where each small level of a category holds its own windows."""

import math
from dataclasses import replace
from functools import partial

from condustat._additive.frame import ModelFrame
from condustat._additive.plan import Plan
from condustat._additive.response import Response, fit_response
from condustat._additive.solve import AdditiveFit
from condustat._functionals.statistic import Statistic
from condustat._inference.level_means import LevelMeans
from condustat._inputs.data import Data
from condustat._links import Link
from condustat._regression.first_step import check_link, rough_tolerance
from condustat._sums.local import Options
from condustat._types import Codes, Floats
from condustat._windows.within_levels import (
    FEWEST_ROWS,
    cut_along,
    parts_along,
    pseudo_values_within,
)


def respond_within_levels(
    statistic: Statistic,
    data: Data,
    unadjusted: Floats,
    frame: ModelFrame,
    link: Link,
    plan: Plan,
    options: Options,
) -> tuple[ModelFrame, Response, AdditiveFit | None]:
    """The model frame, the pseudo-values, and any rough fit to them."""
    levels, n_jobs = frame.levels, frame.fixed.n_jobs
    assert levels is not None
    respond = partial(pseudo_values_within, statistic, data, unadjusted, levels, options, n_jobs)
    whole = respond(levels.labels)
    check_link(link, statistic, unadjusted, whole)
    # With the mean removed, a mixture's moment is the average of its rows', so mixing adds no bias.
    is_moment = statistic.func is None and all(term.smooth for term in statistic.terms)
    if is_moment or levels.counts.max() < 2 * FEWEST_ROWS * statistic.order:
        return frame, whole, None
    guess = fit_response(frame, whole, link, plan, rough_tolerance(len(data.y)))
    if (labels := _finer_windows(guess, statistic.order, n_jobs)) is None:
        return frame, whole, guess
    cut = respond(labels)
    return _with_shared_tuples(frame, whole, cut), cut, guess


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
