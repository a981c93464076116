"""Rare events: their size, and the points where they have run out."""

import math

import numpy as np

from condustat._inference.limits import PRIOR_FREEDOM
from condustat._inputs.column import is_indicator
from condustat._inputs.covariates import Covariates
from condustat._inputs.data import Data
from condustat._sums.local import Options
from condustat._sums.request import Request
from condustat._sums.sample import Sample
from condustat._sums.step import FirstStep
from condustat._types import Flags, Floats, Indices


def rare_event_size(y: Floats) -> float:
    """If most of y is at its least, as counts and claims are: the variance over the mean that the
    rest give it, as a share of its range. Otherwise 0.
    """
    if not 0 < np.count_nonzero(is_event := y > y.min()) < len(y) / 2:
        return 0.0
    sizes = (y[is_event] - y.min()) / np.ptp(y)
    return float(sizes @ sizes / sizes.sum())


def table_of_flags(y: Floats) -> Indices | None:
    """The counts of (0, 0), (0, 1), (1, 0) and (1, 1), if y is two columns of 0 and 1."""
    if y.shape[1] != 2 or not all(map(is_indicator, y.T)):
        return None
    return np.bincount((2 * y[:, 0] + y[:, 1]).astype(np.intp), minlength=4)


def least_error(request: Request, table: Indices | None, n_effective: Floats) -> Floats | float:
    """For a `table` of two flags: the standard error that their rare joint events give.

    A window that holds none shows next to no noise. So it counts those that independence would give
    it, and two more (Agresti and Coull, 1998).
    """
    statistic, sample = request.statistic, request.sample
    is_exempt = statistic.binary_columns or statistic.enumerated or request.tuples is not None
    if table is None or is_exempt:
        return 0.0
    y = np.repeat([[0.0, 0], [0, 1], [1, 0], [1, 1]], table, axis=0)
    shares, n = y.mean(axis=0), len(y)
    expected = np.prod(np.minimum(shares, 1 - shares)) * n_effective
    # What one more such row does to the estimate of all the rows.
    y, z = np.vstack([y, y, shares < 0.5]), np.repeat([[0.0], [1.0]], [n, n + 1], axis=0)
    both = Sample(Data(z, y, None, None, Covariates.plain(1), sample.y_names), sample.n_jobs)
    flat = Options(kernel="uniform", progress=False)
    before, after = FirstStep(statistic, both, z[[0, -1]], None, np.full(1, 0.25), flat).value
    step = np.nan_to_num(abs(after - before)) * n / n_effective
    return np.asarray(step * np.sqrt(np.minimum(expected, PRIOR_FREEDOM) + 2))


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
