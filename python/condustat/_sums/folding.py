"""Tuples whose estimates follow from one another are worked out once."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from condustat._functionals.statistic import Statistic
from condustat._sums.sample import Sample
from condustat._types import Floats, Indices

# With fewer rows times points, the fast sums are over sooner than the folding would be.
_WORTHWHILE = 50_000

# Odds come with an absolute rounding error, so only those within this factor of 1 are inverted.
_LEAST_ODDS = 1e-3


@dataclass(frozen=True)
class Folding:
    """Query i has the estimate of tuple `source[i]`, or where `slope[i]` is negative, 1 minus it.

    For `odds` that is 1 over it. `slope` is the derivative of the one estimate by the other.
    """

    tuples: NDArray[np.uint32]
    source: Indices
    slope: Floats
    odds: bool

    def at_odds(self, odds: Floats) -> "Folding":
        """Given the tuples' odds, set the slopes, and append the reversed tuples still needed."""
        odds, source, slope = odds[self.source], self.source.copy(), np.ones_like(self.slope)
        inverted = (self.slope < 0) & (odds >= _LEAST_ODDS) & (odds <= 1 / _LEAST_ODDS)
        slope[inverted] = -1 / odds[inverted] ** 2
        apart = (self.slope < 0) & ~inverted
        needed, places = np.unique(source[apart], return_inverse=True)
        source[apart] = len(self.tuples) + places
        return Folding(np.vstack([self.tuples, self.tuples[needed, ::-1]]), source, slope, True)

    def values(self, values: Floats) -> Floats:
        values, flipped = values[self.source], self.slope < 0
        values[flipped] = 1 / values[flipped] if self.odds else 1 - values[flipped]
        return values

    def influence_sums(self, sums: Floats, degrees: list[int]) -> Floats:
        return sums[self.source] * self.slope[:, None] ** degrees

    def influence(self, values: Floats) -> Floats:
        return values[:, self.source] * self.slope

    def covariance(self, covariance: Floats) -> Floats:
        return covariance[np.ix_(self.source, self.source)] * self.slope * self.slope[:, None]

    def combinations(self, combinations: Floats) -> Floats:
        folded = np.zeros((len(self.tuples), combinations.shape[1]))
        np.add.at(folded, self.source, combinations * self.slope[:, None])
        return folded


def fold(
    statistic: Statistic, sample: Sample, points: Floats, tuples: NDArray[np.integer[Any]]
) -> Folding | None:
    """Put each tuple's points in order, if the statistic's symmetry allows it."""
    if not statistic.enumerated and sample.n_rows * len(points) < _WORTHWHILE:
        return None
    odds = statistic.win is not None and statistic.win.odds
    if not (statistic.symmetric or odds or _is_complementary(statistic, sample)):
        return None
    # In this order the tuples that remain fill whole tiles of the core.
    order = np.lexsort(points.T[::-1]).astype(np.uint32)
    places = np.argsort(order)[tuples]
    flipped = (places[:, 0] > places[:, 1]) & (not statistic.symmetric)
    places.sort(axis=1)
    by_place = np.lexsort(places.T)
    places = places[by_place]
    is_new = np.diff(places, axis=0, prepend=-1).any(axis=1)
    source = np.empty_like(by_place)
    source[by_place] = np.cumsum(is_new) - 1
    return Folding(order[places[is_new]], source, np.where(flipped, -1.0, 1.0), odds)


def _is_complementary(statistic: Statistic, sample: Sample) -> bool:
    """Whether θ̂(z1, z2) + θ̂(z2, z1) = 1."""
    if statistic.complementary == "untied":
        return not any(sample.core.has_ties(j) for t in statistic.terms for j in t.columns or ())
    return statistic.complementary == "always"
