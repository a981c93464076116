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


@dataclass(frozen=True)
class Folding:
    """Query i has the estimate of tuple `source[i]`, or 1 minus it where `sign[i]` is −1."""

    tuples: NDArray[np.uint32]
    source: Indices
    sign: Floats

    def values(self, values: Floats) -> Floats:
        return np.where(self.sign > 0, values[self.source], 1 - values[self.source])

    def influence_sums(self, sums: Floats) -> Floats:
        return sums[self.source] * self.sign[:, None] ** [2, 3, 4][: sums.shape[1]]

    def influence(self, values: Floats) -> Floats:
        return values[:, self.source] * self.sign

    def covariance(self, covariance: Floats) -> Floats:
        return covariance[np.ix_(self.source, self.source)] * self.sign * self.sign[:, None]

    def combinations(self, combinations: Floats) -> Floats:
        folded = np.zeros((len(self.tuples), combinations.shape[1]))
        np.add.at(folded, self.source, combinations * self.sign[:, None])
        return folded


def fold(
    statistic: Statistic, sample: Sample, points: Floats, tuples: NDArray[np.integer[Any]]
) -> Folding | None:
    """Put each tuple's points in order, if the statistic's symmetry allows it."""
    if not statistic.enumerated and sample.n_rows * len(points) < _WORTHWHILE:
        return None
    if not (statistic.symmetric or _is_complementary(statistic, sample)):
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
    return Folding(order[places[is_new]], source, np.where(flipped, -1.0, 1.0))


def _is_complementary(statistic: Statistic, sample: Sample) -> bool:
    """Whether θ̂(z1, z2) + θ̂(z2, z1) = 1."""
    if statistic.complementary == "untied":
        return not any(sample.core.has_ties(j) for t in statistic.terms for j in t.columns or ())
    return statistic.complementary == "always"
