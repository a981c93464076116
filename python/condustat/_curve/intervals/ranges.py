"""The values that a functional can take, given the data."""

from __future__ import annotations

import math

import numpy as np

from condustat._first_step.request import Request


def link_and_bounds(request: Request) -> tuple[str, tuple[float, float]]:
    """Return the scale that suits the functional, and the range of its true value."""
    statistic, y = request.statistic, request.sample.data.y
    link = statistic.link if request.tuples is None else statistic.tuple_link
    if statistic.name == "mean":
        low, high = float(y.min()), float(y.max())
        # The mean of two values is a proportion.
        if low < high and np.all((y == low) | (y == high)):
            return "logit", (low, high)
    # The index of incomes that can be negative is not confined to [0, 1].
    debts = statistic.name == "gini_index" and y.min() < 0
    if debts or (request.tuples is not None and link == "identity"):
        return "identity", (-math.inf, math.inf)
    return link, statistic.bounds
