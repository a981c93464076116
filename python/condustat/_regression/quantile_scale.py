"""A smooth, unit-free stand-in for the rank of a covariate."""

import numpy as np
from scipy.interpolate import PchipInterpolator

from .._types import Floats


class QuantileScale:
    """An increasing map of a column onto [0, 1], through a few of its quantiles.

    The ends, `low` and `high`, leave out a few rows on each side, so outliers don't move them.
    Unlike ranks it is smooth, so the fitted curves are too.
    """

    def __init__(self, column: Floats, name: str) -> None:
        ordered, n = np.sort(column), len(column)
        if ordered[0] == ordered[-1]:
            raise ValueError(f"The default basis needs covariates that vary; {name!r} is constant.")
        tail = min(round(0.035 * n ** (2 / 3)) + 1, n // 20)
        if ordered[tail] == ordered[n - 1 - tail]:
            tail = 0
        # Closer together in the tails, where the distribution function bends most.
        shares = np.sin(np.linspace(0, np.pi / 2, 2 * round(n ** (1 / 5)) + 1)) ** 2
        knots = np.unique(ordered[tail + (shares * (n - 1 - 2 * tail) + 0.499).astype(np.intp)])
        ranks = ordered.searchsorted(knots, "left") + ordered.searchsorted(knots, "right")
        self.low, self.high = float(knots[0]), float(knots[-1])
        self.extremes = float(ordered[0]), float(ordered[-1])
        self._curve = PchipInterpolator(self.linear(knots), (ranks - ranks[0]) / np.ptp(ranks))

    def __call__(self, z: Floats) -> Floats:
        return np.asarray(self._curve(self.clipped(z)))

    def linear(self, z: Floats) -> Floats:
        """The affine map of [low, high] onto [0, 1]."""
        return (z - self.low) / (self.high - self.low)

    def clipped(self, z: Floats) -> Floats:
        return np.clip(self.linear(z), 0, 1)

    def typical_stretch(self) -> float:
        """Units of z for one unit of this scale, over the middle half."""
        first, third = np.interp([0.25, 0.75], self._curve(self._curve.x), self._curve.x)
        return float(2 * (third - first) * (self.high - self.low))
