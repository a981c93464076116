"""What serial dependence does to the noise of trailing windows, from the whole series."""

from dataclasses import replace

import numpy as np

from condustat._curve.units import serial_units
from condustat._functionals.statistic import Statistic
from condustat._inference.dependence import Units, effect_of_sharing
from condustat._inputs.data import Data
from condustat._sums.local import Options
from condustat._windows.pseudo_values import UndefinedError, pseudo_values
from condustat._windows.resize import is_costly

# Centring a stretch of so many memories takes out a change in θ, and only 3% of the noise.
_STRETCH = 30
# A budget. With far fewer, the noise of sampling would hide the memory.
_TUPLES_PER_ROW = 1000


def rows_with_memory(
    statistic: Statistic, data: Data, options: Options, n_jobs: int | None
) -> Units:
    """The rows stay the units where times repeat, since a window may end within a time."""
    options = _within_budget(statistic, len(data.y), options)
    units = serial_units(statistic, data, options, n_jobs)
    if units.labels is None:
        return units
    stretch = round(_STRETCH * max(units.inflation, 1))
    inflation = units.inflation * _effect_of_shared_times(statistic, data, stretch, options, n_jobs)
    return units._replace(
        size=len(data.y), labels=None, inflation=inflation, most_freedom=units.freedom
    )


def _within_budget(statistic: Statistic, n_rows: int, options: Options) -> Options:
    """Pseudo-values come from windows of about n^(2/3) rows, however short the user's are."""
    exact, rows = replace(options, n_tuples=None), n_rows ** (2 / 3)
    if is_costly(statistic, exact, False) and rows ** (statistic.order - 1) > _TUPLES_PER_ROW:
        return replace(options, n_tuples=round(_TUPLES_PER_ROW * rows), rng=0)
    return exact


def _effect_of_shared_times(
    statistic: Statistic, data: Data, stretch: int, options: Options, n_jobs: int | None
) -> float:
    assert data.time is not None
    try:
        values, weights = pseudo_values(statistic, data, [data.z[:, 0]], 1, options, n_jobs)
    except UndefinedError:
        return 1.0
    stretches = data.time // stretch
    means = np.bincount(stretches, weights * values) / np.bincount(stretches, weights).clip(1e-300)
    return effect_of_sharing(data.time, weights * (values - means[stretches]))
