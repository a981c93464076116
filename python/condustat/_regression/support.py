"""The part of z's range that a fit has seen."""

from dataclasses import dataclass, replace

import numpy as np

from condustat._inputs.column import is_indicator
from condustat._inputs.covariates import Covariates
from condustat._inputs.scales import Categories, Numbers
from condustat._lazy import lazy
from condustat._types import Floats
from condustat._warnings import warn
from condustat.basis._variables import Columns


@dataclass(frozen=True)
class Support:
    """The (2, p) range of each covariate, and the categories that have no design row."""

    covariates: Covariates
    ends: Floats
    unseen: dict[int, Floats]
    shown: Covariates  # for tables and plots, in which a column of 0 and 1 is two categories

    @classmethod
    def of(cls, covariates: Covariates, points: Floats, seen: Floats | None) -> "Support":
        """`seen` holds the design's points, if it may lack some categories."""
        unseen = {
            int(j): np.setdiff1d(np.arange(len(covariates.levels(int(j)))), seen[:, j])
            for j in np.flatnonzero(covariates.exact)
            if seen is not None
        }
        ends, scales = np.array([(c.min(), c.max()) for c in points.T]).T, list(covariates.scales)
        for j in np.flatnonzero((ends.T == (0, 1)).all(axis=1)):
            if type(scales[j]) is Numbers and is_indicator(points[:, j]):
                scales[j] = Categories((0, 1))
        return cls(covariates, ends, unseen, replace(covariates, scales=tuple(scales)))

    @lazy
    def limits(self) -> Floats:
        """The ends, widened by their rounding. A cycle has none."""
        slack = np.where(self.covariates.periods, np.inf, 1e-9 * np.ptp(self.ends, 0))
        return np.asarray(self.ends + np.outer([-1, 1], slack))

    def check(self, columns: Columns) -> None:
        """Warn once if any prediction is an extrapolation."""
        outside = np.zeros(len(columns[0]), np.bool_)
        names: dict[str, None] = {}
        for position, column in enumerate(columns):
            j = position % len(self.covariates.names)
            low, high = self.limits[:, j]
            if j in self.unseen:
                beyond = np.isin(column, self.unseen[j])
            elif column.min(initial=low) >= low and column.max(initial=high) <= high:
                continue
            else:
                beyond = (column < low) | (column > high)
            if beyond.any():
                outside |= beyond
                names[repr(self.covariates.names[j])] = None
        if names:
            warn(
                f"{outside.sum():,} of {len(outside):,} points lie outside the design's range of "
                f"{', '.join(names)}, so their predictions are extrapolations."
            )
