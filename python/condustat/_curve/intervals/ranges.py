"""The values that a functional can take, given the data."""

from __future__ import annotations

import numpy as np

from condustat._sums.request import Request


def link_and_bounds(request: Request) -> tuple[str, tuple[float, float]]:
    """Return the scale that suits the functional, and the range of its true value."""
    bounds, link = request.statistic.range_for(request.sample.data.y, request.tuples is not None)
    return "logit" if np.isfinite(bounds).all() else link, bounds
