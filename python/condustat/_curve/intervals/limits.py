"""Confidence limits for estimates whose noise grows or shrinks with their value."""

from __future__ import annotations

import numpy as np
from scipy.special import exprel

from condustat._types import Floats

# A share this near 0 or 1, with this little noise, is exactly there but for rounding.
_ROUNDING = 1e-10


def share_limits(
    centre: Floats,
    scale: Floats,
    quantile: Floats,
    n_effective: Floats,
    bounds: tuple[float, float],
) -> Floats:
    """Return Wilson's limits, for a variance proportional to (θ − low)·(high − θ)."""
    low, extent = bounds[0], bounds[1] - bounds[0]
    share, scale = np.clip((centre - low) / extent, 0, 1), scale / extent
    room = np.maximum(np.minimum(share, 1 - share), np.minimum(scale, 0.5))
    # At a bound the influence values vanish, so the rows themselves are counted.
    with np.errstate(divide="ignore", invalid="ignore"):
        per_trial = np.where(room < _ROUNDING, 1 / n_effective, scale**2 / (room * (1 - room)))
    pull = quantile**2 * per_trial
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    ends = np.stack([share + pull / 2 - reach, share + pull / 2 + reach], axis=1)
    limits: Floats = low + extent * ends / (1 + pull)[:, None]
    limits[share == 0, 0], limits[share == 1, 1] = bounds
    return limits


def skewed_limits(
    centre: Floats, scale: Floats, quantile: Floats, skewness: Floats, positive: bool, lean: float
) -> Floats:
    """Return limits on the scale that steadies a standard error which is linear in θ.

    Its slope is half the skewness of the estimate. For a `positive` functional it is at least
    that of the log scale, where the standard error is proportional to θ, and then times `lean`.
    """
    slope = skewness / 2
    if positive:
        centre = np.maximum(centre, scale)
        relative = np.divide(scale, centre, out=np.zeros_like(scale), where=centre > 0)
        slope = lean * np.maximum(slope, relative)
    steps = np.stack([-quantile, quantile], axis=1)
    # exprel is (e^x − 1) / x. The cap stops a huge quantile from exploding a limit.
    limits: Floats = steps * exprel(np.minimum(steps * slope[:, None], 3))
    return centre[:, None] + scale[:, None] * limits
