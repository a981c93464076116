"""The intercepts of an eliminated category, as a fit keeps them."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from condustat._inference.level_means import LevelMeans
from condustat._inference.uncertainty import Uncertainty
from condustat._sums.within import ratio
from condustat._types import Columns, Floats, Indices

# The (N, levels) derivatives of some quantities by the levels' estimates, if a fit has those.
ByLevel = csr_array | None


class Eliminated(NamedTuple):
    """A category with an intercept for each level. If it is an ordinary term, its contrasts have
    `names`, and stand at `place` among the other terms.
    """

    position: int
    names: list[str]
    place: int = 0

    def spliced(self, terms: Any, contrasts: Any) -> Any:
        """Entries for the other terms, with those for any contrasts in their place."""
        parts = [terms[: self.place], contrasts[: len(self.names)], terms[self.place :]]
        return np.concatenate(parts)


@dataclass(frozen=True)
class Intercepts:
    """Λ(θ) is the model's index at the terms less their level's `means`, plus its estimate.

    The estimates' errors are taken as independent of each other, and of the slopes'.
    """

    category: Eliminated
    own: LevelMeans
    means: Floats  # (levels, terms), less the terms' centres
    variances: Floats
    freedom: Floats
    shares: Floats  # of each level in the constant

    def codes(self, columns: Columns) -> Indices:
        return columns[self.category.position].astype(np.intp)

    def shrunk(self, coef: Floats, for_intervals: bool = False) -> "Intercepts":
        """The best linear predictors, and their posterior variances, given the terms' `coef`.

        Intervals allow for twice the levels' estimated spread, and keep half of any difference.
        """
        explained = self.means @ coef
        rest = self.own._replace(estimates=self.own.estimates - explained)
        # One level may differ where the rest don't, if it passes the universal threshold.
        squares = np.square(rest.estimates - rest.centre)
        excess = squares - 2 * np.log(len(squares)) * self.variances
        shares = np.maximum(rest.reliability, ratio(excess, squares))
        if for_intervals:
            shares = np.maximum(4 * shares / (1 + 3 * shares), 0.5)
        own = self.own._replace(estimates=rest.shrunk(shares) + explained)
        # Only that share of a posterior variance is the level's own, and so uncertain.
        shares = np.where(own.information > 0, shares, 1).clip(min=1e-9)
        return replace(
            self, own=own, variances=shares * self.variances, freedom=self.freedom / shares**2
        )

    def listed(self, coefficients: Floats, estimates: Floats | float) -> Floats:
        """From the constant and the terms' coefficients, the first level's intercept and then
        the coefficients with the contrasts among them. Each may be a row.
        """
        shifts = estimates - self.means @ coefficients[1:]
        others = self.category.spliced(coefficients[1:], shifts[1:] - shifts[0])
        return np.concatenate([coefficients[:1] + shifts[0], others])

    def of_contrasts(self, n_coefficients: int) -> csr_array:
        """The derivatives of what is `listed`."""
        codes = np.arange(len(self.shares))
        places = np.r_[0, self.category.place + codes[1:], self.category.place + codes[1:]]
        entries = np.repeat([1.0, -1.0], [len(codes), len(codes) - 1])
        shape = n_coefficients + len(codes) - 1, len(codes)
        return csr_array((entries, (places, np.r_[codes, 0 * codes[1:]])), shape)

    def at(self, codes: Indices, rates: Floats) -> csr_array:
        """The derivatives of quantities that each lie in one level."""
        return csr_array((rates, codes, np.arange(len(codes) + 1)), (len(codes), len(self.shares)))

    def widened(self, uncertainty: Uncertainty, gradient: csr_array) -> Uncertainty:
        """Add the variance of the levels' estimates, less the part that is in the constant's."""
        squares, before = gradient.power(2), np.square(uncertainty.stderr)
        own = squares @ self.variances
        common = gradient.sum(axis=1) ** 2 * (self.shares**2 @ self.variances)
        with np.errstate(all="ignore"):
            total = np.maximum(before + own - common, np.minimum(own, before))
            share = np.nan_to_num(1 - before / total).clip(min=0)
            # Satterthwaite's degrees of freedom: among the levels, and then of the two parts.
            spread = np.nan_to_num(squares.power(2) @ (self.variances**2 / self.freedom) / own**2)
            freedom = 1 / (share**2 * spread + (1 - share) ** 2 / uncertainty.freedom + 1e-300)
        return uncertainty._replace(stderr=np.sqrt(total), freedom=freedom)
