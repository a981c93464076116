"""Rare events: their size, and the points where they have run out."""

import math

import numpy as np

from condustat._sums.request import Request
from condustat._types import Flags, Floats


def rare_event_size(y: Floats) -> float:
    """If most of y is at its least, as counts and claims are: the variance over the mean that the
    rest give it, as a share of its range. Otherwise 0.
    """
    if not 0 < np.count_nonzero(is_event := y > y.min()) < len(y) / 2:
        return 0.0
    sizes = (y[is_event] - y.min()) / np.ptp(y)
    return float(sizes @ sizes / sizes.sum())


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
