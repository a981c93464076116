"""The part of z's range that a fit has seen."""

from dataclasses import dataclass

import numpy as np

from condustat._inputs.covariates import Covariates
from condustat._types import Floats
from condustat._warnings import warn
from condustat.basis._variables import Columns


@dataclass(frozen=True)
class Reach:
    """The (2, p) range of each covariate, and the categories that have no design row."""

    covariates: Covariates
    limits: Floats
    unseen: dict[int, Floats]

    @classmethod
    def of(cls, covariates: Covariates, points: Floats, limits: Floats) -> "Reach":
        unseen = {
            int(j): np.setdiff1d(np.arange(len(covariates.levels(int(j)))), points[:, j])
            for j in np.flatnonzero(covariates.exact)
        }
        slack = 1e-9 * np.ptp(limits, axis=0)
        return cls(covariates, limits + np.outer([-1, 1], slack), unseen)

    def describe_unseen(self) -> str:
        """The categories without a design row, as text; empty if there are none."""
        return ", ".join(
            f"{self.covariates.names[j]}={self.covariates.levels(j)[int(code)]}"
            for j, codes in self.unseen.items()
            for code in codes
        )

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
