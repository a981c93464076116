"""The order of the rows in time, for serial dependence."""

import itertools
import math

import numpy as np

from condustat._detail import CURVE_TERMS
from condustat._inputs.column import Column
from condustat._inputs.covariates import Covariates
from condustat._inputs.scales import Categories, Dates
from condustat._types import Codes, Floats

# Fewer dates are the waves of a survey: a curve's terms must leave as many to show the noise.
_FEWEST_TIMES = 2 * CURVE_TERMS
# In steps: how far a value of an evenly spaced column may lie from its place.
_SLACK = 0.01
_FEW_ROWS = 8


def given_time(column: Column) -> Codes:
    if column.kind == "objects" or (column.levels and not column.ordered):
        raise TypeError(
            "time must hold dates, numbers or ordered categories; got "
            f"{column.describe_content()}. Parse dates that are held as text."
        )
    distinct, codes = column.factorize()
    if len(distinct) < 2:
        raise ValueError("time must have at least 2 distinct values; got 1.")
    return codes.astype(np.uint32)


def automatic_time(z: Floats, covariates: Covariates) -> Codes | None:
    """From the column of dates with the most values, or else one of evenly spaced numbers."""
    scales = list(enumerate(covariates.scales))
    found = [_codes(z[:, j]) for j, scale in scales if isinstance(scale, Dates)]
    if not found:
        steps = (_even_steps(z[:, j]) for j, scale in scales if not isinstance(scale, Categories))
        found = [codes for codes in steps if codes is not None]
    best = max(found, key=np.max, default=None)
    return best if best is not None and best.max() + 1 >= _FEWEST_TIMES else None


def _codes(column: Floats) -> Codes:
    steps = np.diff(column, prepend=column[0])
    if steps.min() >= 0:  # A series is usually in order already.
        return np.cumsum(steps > 0, dtype=np.uint32)
    return np.unique(column, return_inverse=True)[1].astype(np.uint32)


def _even_steps(column: Floats) -> Codes | None:
    """Each row's position, if the values are distinct and evenly spaced.

    Rows that come in order may lack up to half of the steps, as when some had missing values.
    """
    if len(column) < _FEWEST_TIMES:
        return None
    # Among this many random values, two are nearly sure to lie closer than a step can be.
    some = column[: 4 * math.isqrt(len(column))] / 2
    some.sort()
    gaps = some[1:] - some[:-1]
    if gaps[gaps.argmin()] <= (some[-1] - some[0]) / (2 * len(column)) * (1 - 2 * _SLACK):
        return None
    first = column[:_FEW_ROWS].tolist()
    low, high = float(column.min()) / 2, float(column.max()) / 2
    shortest = min(abs(b / 2 - a / 2) for a, b in itertools.pairwise(first))
    for n_steps in {len(column) - 1, round(min((high - low) / shortest, 2 * len(column)))}:
        if not len(column) - 1 <= n_steps < 2 * len(column):
            continue
        # The first few rows rule out most columns.
        places = ((value / 2 - low) / (high - low) * n_steps for value in first)
        if all(abs(math.remainder(place, 1)) <= _SLACK for place in places):
            exact = (column / 2 - low) / (high - low) * n_steps
            counts = np.bincount(codes := np.rint(exact).astype(np.intp))
            if np.abs(exact - codes).max() <= _SLACK and counts.max() == 1:
                return (np.cumsum(counts) - 1).astype(np.uint32)[codes]
    return None
