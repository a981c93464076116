"""Confidence limits for quantiles: Woodruff's method, tied values, and tails with few rows."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from condustat._functionals.statistic import Statistic
from condustat._functionals.terms import CutTerm
from condustat._sums.request import Request
from condustat._sums.step import FirstStep
from condustat._types import Flags, Floats

# Standard errors, and the chance of a miss on one side, in a 95% interval.
_CRITICAL, _MISS = 1.96, 0.025


def level_limits(
    request: Request, term: CutTerm, stderr: Floats, trials: Floats
) -> Callable[[Floats], Floats]:
    """From (N, 2) normal limits to those of the share of the weight below the true quantile.

    The quantile's own `stderr` gives the effect of the design. A constant y doesn't show it, and
    then the rows count as so many `trials`. A cube gives the share a binomial's skewness.
    """
    p, deviation = term.level, _values(request, replace(term, name="deviation"))[:, 0]
    with np.errstate(all="ignore"):
        relative = np.where(
            (deviation > 0) & (stderr < np.inf), stderr / deviation, 1 / np.sqrt(trials)
        )[:, None]
    error, bend = (
        relative * math.sqrt(p * (1 - p)),
        relative * (1 - 2 * p) / math.sqrt(p * (1 - p)) / 6,
    )

    def limits(steps: Floats) -> Floats:
        x = steps - bend
        return np.where(np.isinf(steps), steps, p + error * (x + bend * x**2 + bend**2 * x**3 / 3))

    return limits


def values_at(request: Request, term: CutTerm, levels: Floats) -> Floats:
    """Each query's quantiles at its (N, 2) levels, which are open beyond 0 and 1.

    Limits for the level so become values of y, however y is tied (Woodruff, 1952).
    """
    if not len(levels):
        return levels
    ends = [replace(term, levels=tuple(each)) for each in levels.T.tolist()]
    values = _values(request, *ends)[:, [0, -1]]  # Equal terms are summed once.
    return np.select([levels <= 0, levels >= 1], [-np.inf, np.inf], values)


def rounding_error(request: Request, step: FirstStep) -> Floats | float:
    """What to add in quadrature to the standard errors, for limits that reach the next heap of y.

    Between heaps a quantile jumps, by a gap that no number of rows makes smaller.
    """
    terms, sample = request.statistic.terms, request.sample
    jumps = {
        j: replace(term, name="jump")
        for j, term in enumerate(terms)
        if isinstance(term, CutTerm) and term.is_quantile and sample.core.has_ties(term.columns[0])
    }
    if not jumps:
        return 0.0
    moves = request.statistic.gradient(step.means)[:, list(jumps)] * _values(
        request, *jumps.values()
    )
    return np.asarray(np.nan_to_num(np.hypot.reduce(moves, 1, initial=0)) / _CRITICAL)


def thin_tails(statistic: Statistic, means: Floats, rows: Floats) -> Flags:
    """(N, 2): the limits that rest on a tail which so few rows could have missed altogether."""
    ends = np.zeros((len(means), 2), np.bool_)
    for term, slope in zip(statistic.terms, statistic.gradient(means).T, strict=True):
        if isinstance(term, CutTerm):
            is_thin = (1 - np.array(term.tails)) ** rows[:, None] > _MISS
            ends |= np.where(slope[:, None] < 0, is_thin[:, ::-1], is_thin)
    return ends


def _values(request: Request, *terms: CutTerm) -> Floats:
    return request._replace(statistic=Statistic(request.statistic.name, terms)).run().means
