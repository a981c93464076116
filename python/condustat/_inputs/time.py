"""The order of the rows in time, for serial dependence."""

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


def given_time(column: Column) -> Codes:
    if column.kind == "objects" or (column.levels and not column.ordered):
        raise TypeError(
            "time must hold dates, numbers or ordered categories; got "
            f"{column.describe_content()}. Parse dates that are held as text."
        )
    distinct, codes = column.factorize(np.uint32)
    if len(distinct) < 2:
        raise ValueError("time must have at least 2 distinct values; got 1.")
    return codes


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
    """Each row's position, if the values are distinct and evenly spaced. Up to half of the steps
    may be absent, as when some rows had missing values.
    """
    if len(column) < _FEWEST_TIMES:
        return None
    # Among this many random values, two are nearly sure to lie closer than a step can be.
    some = column[: 4 * math.isqrt(len(column))] / 2
    some.sort()
    gaps = some[1:] - some[:-1]
    if gaps[gaps.argmin()] <= (some[-1] - some[0]) / (2 * len(column)) * (1 - 2 * _SLACK):
        return None
    order = np.argsort(column, kind="stable")
    values = column[order] / 2 - column[order[0]] / 2
    gaps = np.diff(values)
    if not gaps.min() * 2 * len(column) > values[-1]:
        return None
    places = np.r_[0, np.cumsum(np.rint(gaps / gaps.min()))]
    if np.abs(values / values[-1] * places[-1] - places).max() > _SLACK:
        return None
    codes = np.empty(len(column), np.uint32)
    codes[order] = np.arange(len(column))
    return codes
