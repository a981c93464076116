"""A smooth, unit-free stand-in for the rank of a covariate."""

import numpy as np
from scipy.interpolate import PchipInterpolator

from condustat._inputs.data import Data
from condustat._types import Floats
from condustat.basis._terms import chunks


class QuantileScale:
    """An increasing map of a column onto [0, 1], through a few of its quantiles.

    The ends, `low` and `high`, leave out a few rows on each side, so outliers don't move them.
    Unlike ranks it is smooth, so the fitted curves are too.
    """

    def __init__(self, column: Floats, name: str) -> None:
        ordered, n = np.sort(column), len(column)
        if ordered[0] == ordered[-1]:
            raise ValueError(
                f"z must vary for automatic settings; its column {name!r} is constant."
            )
        tail = min(round(0.035 * n ** (2 / 3)) + 1, n // 20)
        if ordered[tail] == ordered[n - 1 - tail]:
            tail = 0
        # Closer together in the tails, where the distribution function bends most.
        shares = np.sin(np.linspace(0, np.pi / 2, 2 * min(round(n**0.2), 12) + 1)) ** 2
        rows = tail + shares * (n - 1 - 2 * tail)
        # The nearest row, or the mean of two at a tie, so that −z gives the mirror image.
        below, above = ordered[np.add.outer([0.499, 0.501], rows).astype(np.intp)]
        knots = np.unique(below + (above - below) / 2)
        ranks = ordered.searchsorted(knots, "left") + ordered.searchsorted(knots, "right")
        self.low, self.high = float(knots[0]), float(knots[-1])
        self.extremes = float(ordered[0]), float(ordered[-1])
        self._knots, self._levels = self.linear(knots), (ranks - ranks[0]) / np.ptp(ranks)
        self._cubics = np.ascontiguousarray(PchipInterpolator(self._knots, self._levels).c)

    def __call__(self, z: Floats) -> Floats:
        mapped = np.empty(len(z))
        for rows, (part,) in chunks([z]):
            x = self.clipped(part)
            # Counting the knots below is three times as fast as SciPy's search, which branches.
            below = (x >= self._knots[1:-1, None]).view(np.uint8)
            piece = below.sum(axis=0, dtype=np.uint8).astype(np.intp)
            x -= self._knots.take(piece)
            value = self._cubics[0].take(piece)
            for coefficients in self._cubics[1:]:
                value *= x
                value += coefficients.take(piece)
            mapped[rows] = value
        return mapped

    def linear(self, z: Floats) -> Floats:
        """The affine map of [low, high] onto [0, 1]."""
        return (z - self.low) / (self.high - self.low)

    def clipped(self, z: Floats) -> Floats:
        return np.clip(self.linear(z), 0, 1)

    def typical_stretch(self) -> float:
        """Units of z for one unit of this scale, over the middle half."""
        first, third = np.interp([0.25, 0.75], self._levels, self._knots)
        return float(2 * (third - first) * (self.high - self.low))


# The scale of each continuous covariate, by its position.
Scales = dict[int, QuantileScale]


def quantile_scales(data: Data) -> Scales:
    names, exact = data.covariates.names, data.covariates.exact
    return {j: QuantileScale(data.z[:, j], name) for j, name in enumerate(names) if not exact[j]}


def on_scales(z: Floats, scales: Scales) -> Floats:
    """A copy of z with its continuous columns on their quantile scales."""
    mapped = z.copy(order="F")
    for j, scale in scales.items():
        mapped[:, j] = scale(z[:, j])
    return mapped
