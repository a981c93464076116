"""The order of the rows in time, for serial dependence."""

import numpy as np

from condustat._inputs.column import Column
from condustat._inputs.covariates import Covariates
from condustat._inputs.scales import Dates
from condustat._types import Codes, Floats

# Fewer dates are the waves of a survey, and too few to show a memory.
_FEWEST_TIMES = 30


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
    found: list[Codes] = []
    for column, scale in zip(z.T, covariates.scales, strict=True):
        if isinstance(scale, Dates):
            found.append(_codes(column))
    for column in () if found else z.T[~covariates.exact] if covariates.exact.any() else z.T:
        if (steps := _even_steps(column)) is not None:
            found.append(steps)
    best = max(found, key=np.max, default=None)
    return best if best is not None and best.max() + 1 >= _FEWEST_TIMES else None


def _codes(column: Floats) -> Codes:
    steps = np.diff(column, prepend=column[0])
    if steps.min() >= 0:  # A series is usually in order already.
        return np.cumsum(steps > 0, dtype=np.uint32)
    return np.unique(column, return_inverse=True)[1].astype(np.uint32)


def _even_steps(column: Floats) -> Codes | None:
    """Each row's position, if the values are distinct and evenly spaced."""
    if len(column) < _FEWEST_TIMES or len(set(column[:_FEWEST_TIMES].tolist())) < _FEWEST_TIMES:
        return None
    low, high = column.min(), column.max()
    for part in (column[:_FEWEST_TIMES], column):  # The first few rows rule out most columns.
        places = (part / 2 - low / 2) / (high / 2 - low / 2) * (len(column) - 1)
        if np.abs(places - np.rint(places)).max() > 0.01:
            return None
    codes = np.rint(places).astype(np.uint32)
    return codes if np.bincount(codes).all() else None
