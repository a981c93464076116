"""An estimate for each level of a category, and how much of their spread is noise."""

from typing import NamedTuple

import numpy as np

from condustat._sums.within import Levels, ratio
from condustat._types import Floats


class LevelMeans(NamedTuple):
    """An estimate has the variance `dispersion` / `information`. Without information it is 0."""

    estimates: Floats
    information: Floats
    dispersion: float
    # The scale of each level's scores, relative to that of its estimate's error.
    units: Floats | float = 1.0

    @classmethod
    def of(cls, levels: Levels, values: Floats, weights: Floats) -> "LevelMeans":
        information = levels.totals(weights)
        means = ratio(levels.totals(weights * values), information)
        freedom = np.count_nonzero(weights) - np.count_nonzero(information)
        squares = weights @ np.square(values - means[levels.codes])
        return cls(means, information, float(squares / freedom) if freedom else np.inf)

    @property
    def centre(self) -> float:
        return float(self.information @ self.estimates / self.information.sum())

    @property
    def between(self) -> float:
        """The variance of the levels' true values, by the method of moments."""
        weights, total = self.information, self.information.sum()
        squares = weights @ np.square(self.estimates - self.centre)
        excess = squares - self.dispersion * (np.count_nonzero(weights) - 1)
        return max(float(excess), 0) / max(float(total - weights @ weights / total), 1e-300)

    @property
    def reliability(self) -> Floats:
        """The share of each estimate's variance that lies between the levels' true values."""
        signal = self.between * self.information
        return ratio(signal, signal + self.dispersion)

    def shrunk(self, shares: Floats) -> Floats:
        """The estimates, with their distances from the centre multiplied by `shares`."""
        return self.centre + shares * (self.estimates - self.centre)
