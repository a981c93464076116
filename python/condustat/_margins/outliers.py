"""A column without its outliers, for the margins of a functional that ignores their size."""

from dataclasses import replace

import numpy as np

from condustat._functionals.statistic import Statistic
from condustat._inputs.data import Data
from condustat._margins.fitter import MarginFitter
from condustat._types import Floats

# A box plot's outer fences, in interquartile ranges.
_FAR_OUT = 3
_MOST_ROUNDS = 3


def within_fences(
    values: Floats, typical: Floats, stretch: float = 1, tail: float = 0.25
) -> Floats:
    """The values, winsorised at the outer fences of a box plot of the `typical` ones.

    The box leaves out the share `tail` on each side.
    """
    low, high = np.quantile(typical, [tail, 1 - tail])
    reach = stretch * _FAR_OUT * (high - low) or np.inf
    return np.asarray(values.clip(low - reach, high + reach))


def for_pilot(statistic: Statistic, data: Data) -> Data:
    """For a quantile's first fit, y within the fences of a box that holds that quantile.

    Where outliers cluster, a window's quantile or its density rests on them, and a fit to the
    pseudo-values would carry their size to every row.
    """
    if not (statistic.is_robust and statistic.equivariant):
        return data
    tail = min(0.25, *statistic.cuts[0].tails)
    return replace(data, y=within_fences(data.y, data.y, tail=tail))


def winsorised(
    fitter: MarginFitter, values: Floats, weights: Floats, all_weights: Floats
) -> Floats:
    """Within the fences about their conditional mean. The `weights` are the pilot's."""
    kept = within_fences(values, values[fitter.rows][weights > 0])
    for _ in range(_MOST_ROUNDS):
        centre, unit = np.median(kept[fitter.rows]), np.ptp(kept) or 1.0
        scaled = (kept - centre) / unit
        location = fitter.location(scaled[fitter.rows], weights)
        residuals = values - (centre + unit * fitter.located(location, scaled, all_weights)[0])
        excess = residuals - within_fences(residuals, residuals[fitter.rows][weights > 0])
        if not excess.any():
            return values
        kept = values - excess
    return kept
