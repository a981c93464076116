"""What blocks of time miss of a score's variance, under the model of the memory.

That depends on the regressor. A trend's scores are alike in neighbouring blocks, so the blocks show
too little of their variance. A season's cancel between blocks, which then show too much.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from condustat._types import Floats, Indices

if TYPE_CHECKING:
    from condustat._inference.dependence import Units
    from condustat._inference.sandwich import RowScores

# A budget: the times by the terms. A longer series has blocks so long that one factor serves.
_MOST_ENTRIES = 1 << 20
# Eigenvalues below this share of the largest are rounding.
_SINGULAR = 1e-10
# Residuals that keep less of a variance are mostly a fit's tolerance.
_LOST = 1e-3


class BlockModel(NamedTuple):
    """The covariance of a total score; the part that lies within blocks; and what a fit leaves of
    that in its residuals, as in Bell and McCaffrey (2002).
    """

    whole: Floats
    within: Floats
    left: Floats
    limits: tuple[float, float]  # of the first over the second, in any direction
    is_rough: bool  # whether the rows only approximate the scores, so that ratios alone count

    @classmethod
    def of(cls, rows: RowScores, units: Units, bread: Floats | None = None) -> BlockModel | None:
        """None if `units.inflation` serves for every regressor."""
        from scipy.linalg import matmul_toeplitz, toeplitz

        memory, time, width = units.memory, units.time, rows.regressors.width
        if memory is None or time is None or memory.batch > 1 or not memory.n_parameters:
            return None
        weights, totals = np.bincount(time, rows.weights), np.bincount(time, rows.values)
        if (n_times := len(totals)) * width > _MOST_ENTRIES or not totals.any():
            return None
        parts = rows.regressors.sums_by_label(rows.weights, time, n_times)
        sums = np.vstack([part for _, part in parts]) @ rows.regressors.transform
        weights = np.maximum(weights, 1e-300)
        means, covariances = sums / weights[:, None], memory.autocovariances(n_times)
        covariances *= np.mean(np.square(totals)) / covariances[0]
        own = np.zeros((width, width))
        if n_times < len(time):  # What the rows of one time don't share has no memory.
            shares = rows.weights / weights[time]
            noise = np.square(rows.values - shares * totals[time]).sum()
            noise /= max(rows.weights @ (1 - shares), 1e-300)
            own = noise * (rows.regressors.gram(rows.weights) - sums.T @ means)
        spread = matmul_toeplitz(covariances, means)
        whole, blocks = means.T @ spread + own, block_of_time(n_times, units.size)
        places = np.arange(n_times) - blocks.searchsorted(blocks)

        def by_block(values: Floats) -> Floats:
            apart = np.zeros((units.size, places.max() + 1, width))
            apart[blocks, places] = values
            return apart

        x, across = by_block(means), ((0, 1), (0, 1))
        within = left = np.tensordot(x, toeplitz(covariances[: x.shape[1]]) @ x, across) + own
        if bread is not None:
            pulls = sums @ bread
            taken = by_block(pulls) @ (by_block(spread - pulls @ whole / 2).swapaxes(1, 2) @ x)
            taken = np.tensordot(x, taken, across)
            left = within - taken - taken.T
        # A cycle that keeps its phase is a season, and raises no variance.
        limits = memory.floored(_SINGULAR), max(units.inflation, 1) * memory.peak
        return cls(whole, within, left, limits, rows.exact is not None)

    def gains(self, directions: Floats) -> tuple[Floats, Floats]:
        """The ratios of `whole` to `within` among some directions, and these turned to match."""
        gains, turned = _ratios(self.whole, self.within, directions)
        return gains.clip(*self.limits), turned

    def covariance(self, most_gain: float = np.inf) -> Floats:
        """`whole`, within the limits."""
        gains, directions = self.gains(np.eye(len(self.whole)))
        root = self.within @ directions
        return np.asarray((root * gains.clip(max=most_gain)) @ root.T)

    def corrected(self, squares: Floats) -> Floats:
        """That covariance, estimated from the squares of the blocks' residual scores.

        A term that lies within one block, as a brief event's does, leaves it no residual. There the
        model stands in.
        """
        covariance = self.covariance()
        shares, directions = _ratios(self.left, covariance, np.eye(len(covariance)))
        is_lost = shares < _LOST
        stretched = directions / np.sqrt(np.where(is_lost, np.inf, shares))
        root = covariance @ directions
        return np.asarray(root @ (stretched.T @ squares @ stretched + np.diag(is_lost)) @ root.T)


def _ratios(above: Floats, below: Floats, directions: Floats) -> tuple[Floats, Floats]:
    """The principal ratios of two covariances, and their directions, in which the second is 1."""
    directions = directions @ whitening_of(directions.T @ below @ directions)
    ratios, turn = np.linalg.eigh(directions.T @ above @ directions)
    return ratios, directions @ turn


def block_of_time(n_times: int, n_blocks: int) -> Indices:
    return np.arange(n_times) * n_blocks // n_times


def whitening_of(covariance: Floats) -> Floats:
    """Columns that make it the identity, in the directions that have any variance."""
    values, vectors = np.linalg.eigh(covariance)
    kept = values > _SINGULAR * values[-1]
    return np.asarray(vectors[:, kept] / np.sqrt(values[kept]))
