"""Limits for estimates whose noise grows or shrinks with their value. Each is an (N, 2) array."""

import numpy as np
from scipy.special import exprel

from condustat._functionals.traits import Bounds
from condustat._types import Floats

# A share this near 0 or 1, with this little noise, is exactly there but for rounding.
_ROUNDING = 1e-10


def share_limits(
    centre: Floats,
    scale: Floats,
    skewness: Floats,
    quantile: Floats,
    trials: Floats,
    bounds: Bounds,
) -> Floats:
    """Wilson's (1927) limits, for a variance proportional to (θ − low)·(high − θ).

    The standard error gives the effective number of trials. But near a bound it rests on a few
    events, and `trials` takes over by the chance that there would be none.
    Skewness beyond a binomial's, as in a correlation of rare events, lengthens its side.
    """
    low, extent = bounds[0], bounds[1] - bounds[0]
    share, scale = np.clip((centre - low) / extent, 0, 1), scale / extent
    gap = np.minimum(share, 1 - share)
    room = np.maximum(gap, scale.clip(_ROUNDING, 0.5))
    events = np.where(scale < _ROUNDING, 0, np.square(gap / scale))
    per_trial = scale**2 / (room * (1 - room))
    per_trial += np.maximum(1 / trials - per_trial, 0) * np.exp(-events)
    pull = quantile**2 * per_trial
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    ends = np.stack([share + pull / 2 - reach, share + pull / 2 + reach], axis=1)
    ends /= (1 + pull)[:, None]
    binomial = np.sqrt(per_trial / (room * (1 - room))) * (1 - 2 * share)
    for side, sign in enumerate([-1, 1]):
        excess = np.maximum(sign * skewness - np.maximum(sign * binomial, 0), 0)
        ends[:, side] += sign * scale * _johnson(quantile, excess)
    limits: Floats = low + extent * ends
    limits[share == 0, 0], limits[share == 1, 1] = bounds
    return limits


def skewed_steps(quantile: Floats, skewness: Floats) -> Floats:
    """How many standard errors each limit lies from an estimate with this skewness.

    On the short side Johnson's limit would turn back on itself, so there the standard error falls
    with θ at its own slope, half the skewness.
    """
    size = np.abs(skewness)
    long = quantile + _johnson(quantile, size)
    short = quantile * exprel(-quantile * size / 2)
    return np.where(skewness < 0, np.array([-long, short]), np.array([-short, long])).T


def _johnson(quantile: Floats, skewness: Floats) -> Floats:
    """What Johnson's (1978) Cornish–Fisher limit adds to the long side."""
    return skewness * (2 * quantile**2 + 1) / 6


def image(values: Floats, bounds: Bounds) -> Floats:
    """The range of a function, from its (steps, N) values along each interval.

    Where an interval leaves the function's domain, the range runs on to the bound it was nearing.
    """
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    undefined = np.isnan(values)
    last = np.zeros_like(undefined)
    last[1:] |= undefined[:-1]
    last[:-1] |= undefined[1:]
    low = np.where((last & (values == low)).any(axis=0), bounds[0], low)
    high = np.where((last & (values == high)).any(axis=0), bounds[1], high)
    return np.column_stack([low, high])
