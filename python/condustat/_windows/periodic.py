"""Covariates that wrap round, such as hours of the day and angles."""

from dataclasses import replace
from typing import Any

import numpy as np

from condustat._inputs.data import Data
from condustat._types import Floats


def wrap(data: Data, period: Any) -> Data:
    """Return the data with each periodic covariate in one cycle, and its period recorded.

    Points need no wrapping: windows measure the distance to a row the shorter way round.
    """
    if period is None:
        return data
    periods, z = data.covariates.encode_period(period), data.z.copy(order="F")
    for axis in np.flatnonzero(periods):
        z[:, axis] = _in_one_cycle(z[:, axis], float(periods[axis]))
    return replace(data, z=z, covariates=replace(data.covariates, cycles=tuple(periods.tolist())))


def _in_one_cycle(column: Floats, period: float) -> Floats:
    """Values that fit in one cycle stay, as angles from −π to π do. Others go to the first."""
    low, high = column.min(), column.max()
    if high - low < period:
        return column
    # The remainders of equal phases differ by the rounding of the values, and must stay tied.
    rounding = 4 * np.spacing(max(-low, high))
    if period < 1e6 * rounding:
        raise ValueError(
            "period is too short for the size of z, whose rounding error is "
            f"{rounding / period:.0e} of it. Subtract the first value of z."
        )
    phases = np.mod(column, period)
    phases[(phases < rounding) | (phases > period - rounding)] = 0
    if not np.array_equal(phases, np.rint(phases)):
        order = np.argsort(phases)
        is_new = np.diff(phases[order], prepend=-period) > rounding
        phases[order] = phases[order[is_new]][np.cumsum(is_new) - 1]
    wrapped: Floats = phases + period * np.floor(low / period)
    return wrapped
