"""Pseudo-values from windows that lie within the small levels of a category.

Such a window never compares rows of different levels, so it needs no estimate of what a level does
to y, and has none of the bias that its noise would bring.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from condustat import _core
from condustat._additive.response import Response
from condustat._additive.term import total_of
from condustat._functionals.statistic import Statistic
from condustat._inputs.data import Data, renumbered
from condustat._sums.local import Options
from condustat._sums.request import request_in_cells
from condustat._sums.within import Levels
from condustat._types import Codes, Floats, Indices
from condustat._windows.cells import canonical_order
from condustat._windows.pseudo_values import (
    Location,
    UndefinedError,
    rare_values,
    tie_odds,
    without_rounding,
)

# For each row of a tuple. In smaller windows a row's few tuples would be most of its noise.
FEWEST_ROWS = 3
# Budgets: the random splits of the levels, and the rows in all of them.
_SPLITS, _SPLIT_ROWS = 6, 1 << 16
# A budget: the rows of the levels that are tested.
_MOST_TESTED = 1 << 17


class Halves(NamedTuple):
    """Of the `rows` of one level in `step`. The l-th of those has the halves 2·l and 2·l + 1, and
    an estimate is NaN if its half is too small.
    """

    rows: Indices
    step: int
    halves: Levels
    estimates: Floats


def levels_suffice(statistic: Statistic, y: Floats) -> bool:
    """Whether a few rows have an estimate. Tails and rare events need more."""
    needs_events = statistic.binary_columns or (statistic.func and rare_values(statistic, y))
    return not (statistic.cuts or needs_events)


def levels_are_alike(levels: Levels, locations: Sequence[Location]) -> bool:
    """Whether the fitted locations of unadjusted columns vary less within a level than the
    sampling variance of a level's mean. A window within a level then mixes less than one across.
    """
    ones = np.ones(len(levels.codes))
    spreads = [
        (each.location - levels.means(each.location, ones)[levels.codes]).var()
        for each in locations
    ]
    return bool(max(spreads, default=0) <= np.count_nonzero(levels.counts) / len(ones))


def parts_along(index: Floats) -> int:
    """Into how many parts to cut each level, along a fitted index in units of a row's noise.

    Mixing biases a slope by about the share v of itself, the variance of the index in a window.
    The slope is √(n·v) standard errors, and p parts divide v by p². This keeps the bias under a
    quarter of a standard error.
    """
    return math.ceil(float(2 * index.var() ** 0.75 * len(index) ** 0.25))


def cut_along(
    levels: Levels, index: Floats, parts: Indices, order: int, n_jobs: int | None
) -> Codes:
    """Each level in equal parts along the index; or whole, if ties would leave a part too small."""
    codes = levels.codes
    own = (_shares_below(levels, index, n_jobs) * parts[codes]).astype(np.intp)
    labels = (np.cumsum(parts) - parts)[codes] + own
    is_whole = levels.totals(np.bincount(labels)[labels] <= order) > 0
    return renumbered((labels - own * is_whole[codes]).astype(np.uint32))


def pseudo_values_within(
    statistic: Statistic,
    data: Data,
    unadjusted: Floats,
    levels: Levels,
    options: Options,
    n_jobs: int | None,
    labels: Codes,
) -> Response:
    """Each row's jackknife pseudo-value in its window, which takes out a ratio's bias of order 1/m.

    A row has no weight if its window has no estimate without it.
    """
    request = request_in_cells(statistic, data, labels, None, options, n_jobs)
    step, cells = request.run(), Levels.of(labels)
    weights = np.ones(len(labels)) if data.sample_weight is None else data.sample_weight
    defined = np.isfinite(step.value) & (cells.counts > statistic.order)
    if not defined.any():
        raise UndefinedError(
            f"{statistic.name} is undefined in every level, as when {statistic.undefined_when}. "
            "Check y."
        )
    totals, sizes, codes = cells.totals(weights), step.n_effective, cells.codes
    pulls = np.empty((len(statistic.terms), len(labels)))
    for j, term in enumerate(statistic.terms):
        factor = (sizes - 1).clip(min=1) / (sizes - term.order).clip(min=1)
        scores = step.term_scores(j, (totals * factor)[:, None])
        pulls[j, request.sample.original_rows] = scores[:, 0]
    slopes = np.nan_to_num(statistic.gradient(step.means)).T
    linear = total_of(
        (slope[codes] * pull for slope, pull in zip(slopes, pulls, strict=True)), len(codes)
    )
    theta = np.where(defined, step.value, 0)[codes]
    if statistic.func is not None:
        others = np.maximum(totals[codes] - weights, 1e-300)
        without = [
            mean[codes] - pull / others for mean, pull in zip(step.means.T, pulls, strict=True)
        ]
        changes = (theta - statistic.value_by_term(without).clip(*statistic.bounds)) * others
        linear = np.where(np.isfinite(changes), changes, linear)
    information = np.where(defined, statistic.information_in(step.means), 0)
    values = np.where(defined[codes], theta + linear / weights, step.value[defined][0])
    weights = weights * information[codes]
    if statistic.func is not None:
        # A dominant row would take its level's correction past a bound, so that goes half-way at
        # most. The smallest levels need all of theirs.
        plain, corrected = (levels.means(each, weights) for each in (theta, values))
        excess = corrected - corrected.clip(*np.add.outer(statistic.bounds, plain) / 2)
        values -= (excess * (levels.counts > FEWEST_ROWS * statistic.order))[levels.codes]
    return Response(without_rounding(values), weights / weights.mean(), tie_odds(unadjusted))


def halves_of_levels(
    statistic: Statistic, data: Data, levels: Levels, options: Options, n_jobs: int | None
) -> list[Halves]:
    """Splits of each level: in time, between its clusters, or else at random. The pseudo-values of
    a window are dependent, so the test of the levels needs independent estimates from two halves.
    """
    step, rng, splits = -(-len(data.y) // _MOST_TESTED), np.random.default_rng(0), []
    rows = np.flatnonzero((np.arange(levels.size) % step == 0)[levels.codes])
    data, levels, n = (
        data.take(rows),
        Levels(levels.codes[rows] // step, -(-levels.size // step)),
        len(rows),
    )
    order = canonical_order(data, n_jobs)
    for _ in range(np.clip(_SPLIT_ROWS // n, 1, _SPLITS) if data.time is None else 1):
        keys: Floats = np.empty(n)
        keys[order] = rng.random(n)
        if data.time is not None:
            keys = data.time.astype(np.float64)
        elif data.groups is not None:
            keys = Levels.of(data.groups).totals(keys)[data.groups] % 1
        labels = 2 * levels.codes + (_shares_below(levels, keys, n_jobs) > 0.5)
        estimates = np.full(2 * levels.size, np.nan)
        request = request_in_cells(statistic, data, labels.astype(np.uint32), None, options, n_jobs)
        estimates[: labels.max() + 1] = request.run().value
        splits.append(Halves(rows, step, Levels(labels, len(estimates)), estimates))
    return splits


def _shares_below(levels: Levels, keys: Floats, n_jobs: int | None) -> Floats:
    """Each row's midrank in its level, from 0 to 1."""
    ranks = _core.midranks(levels.codes + (keys - keys.min()) / (2 * np.ptp(keys) or 1.0), n_jobs)
    ranks -= (levels.totals(ranks) / levels.counts.clip(min=1))[levels.codes]
    return np.asarray(ranks / levels.counts[levels.codes] + 0.5)
