"""Rare events: their size, and the points where they have run out."""

import math
from dataclasses import replace

import numpy as np

from condustat import _core
from condustat._functionals.built_ins import BUILT_INS
from condustat._inference.limits import PRIOR_FREEDOM
from condustat._inputs.column import is_indicator
from condustat._sums.kernels import KERNELS
from condustat._sums.local import Options
from condustat._sums.request import Request, request_in_cells
from condustat._sums.step import estimate_many
from condustat._types import Flags, Floats

# Budgets: the precision of a floor, and the rows that stand for each cell of a table.
_GRAIN = 1 / 16
_COPIES = 16


def rare_event_size(y: Floats) -> float:
    """If most of y is at its least, as counts and claims are: the variance over the mean that the
    rest give it, as a share of its range. Otherwise 0.
    """
    if not 0 < np.count_nonzero(is_event := y > y.min()) < len(y) / 2:
        return 0.0
    sizes = (y[is_event] - y.min()) / np.ptp(y)
    return float(sizes @ sizes / sizes.sum())


def rates_of_flags(y: Floats) -> Floats | None:
    """The shares of ones, if y is two columns of 0 and 1."""
    return y.mean(axis=0) if y.shape[1] == 2 and all(map(is_indicator, y.T)) else None


def least_error(request: Request, unadjusted: Floats | None, n_effective: Floats) -> Floats | float:
    """For two flags: the standard error that their rare joint events give.

    A window that holds none shows next to no noise. So it counts those that independence would give
    it, and two more (Agresti and Coull, 1998). Flags that were adjusted have the `unadjusted` rates
    in every window.
    """
    statistic, sample, points, tuples, bandwidth, options = request
    if statistic.binary_columns or statistic.enumerated or tuples is not None or not len(points):
        return 0.0
    if (rates := unadjusted) is None:
        if rates_of_flags(sample.data.y) is None:
            return 0.0
        means = [BUILT_INS["mean"].on_columns(j) for j in range(2)]
        plain = replace(options, degree=0, kernel=KERNELS[options.kernel].base, n_tuples=None)
        rates = estimate_many(means, sample, points, bandwidth, plain)[0]
    rows = np.fmax(n_effective, 2)[:, None]
    rarer = np.fmax(np.minimum(rates, 1 - rates), 1 / rows)
    expected = np.minimum(rarer.prod(axis=1) * n_effective, PRIOR_FREEDOM)
    return np.asarray(_joint_event(request, rarer, rates > 0.5, rows) * np.sqrt(expected + 2))


def _joint_event(request: Request, rarer: Floats, is_zero: Flags, rows: Floats) -> Floats:
    """What one row with both rarer values does to a window of otherwise independent flags."""
    # Windows with about the same figures share the work.
    figures = np.rint(np.log(np.hstack([rarer, 1 / rows])) / _GRAIN)
    kinds = np.hstack([figures, np.broadcast_to(is_zero, rarer.shape)])
    firsts, places = _core.distinct_rows(kinds)
    p, q, share = np.exp(figures[firsts].T * _GRAIN)
    before = np.column_stack([(1 - p) * (1 - q), (1 - p) * q, p * (1 - q), p * q])
    weights = np.hstack([before, before + share[:, None] * [0, 0, 0, 1]]).repeat(_COPIES)
    y = np.abs(np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (2, 1)) - kinds[firsts, None, 3:])
    y, sample = y.reshape(-1, 2).repeat(_COPIES, axis=0), request.sample
    tables = replace(sample.data, y=y, sample_weight=weights)
    labels = np.arange(2 * len(firsts), dtype=np.uint32).repeat(4 * _COPIES)
    options = Options(progress=False)
    step = request_in_cells(request.statistic, tables, labels, None, options, sample.n_jobs).run()
    return np.asarray(np.nan_to_num(np.abs(step.value[1::2] - step.value[::2]))[places])


def beyond_class(request: Request, members: Flags) -> Flags:
    """The points so far past the `members` that, spread evenly, they would have reached them.

    A window there widens until it holds some, and its limits then speak of somewhere else.
    """
    covariates, count = request.sample.covariates, np.count_nonzero(members)
    beyond = np.zeros(len(request.points), np.bool_)
    for j in np.flatnonzero(~covariates.exact & (covariates.periods == 0)) if count > 1 else ():
        seen, points = request.sample.data.z[members, j], request.points[:, j]
        reach = np.ptp(seen) / (count - 1) * math.log(20)  # the rule of three
        beyond |= (points < seen.min() - reach) | (points > seen.max() + reach)
    return beyond
