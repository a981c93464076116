"""Quasi-likelihood equations with an intercept for each level of a category.

The regressors are centred within the levels, so a slope's equation is free of the intercepts but
for the link's curvature. There a working intercept stands in, because a few rows' own estimate is
noisy enough to bias the slopes, and may lie beyond the link's domain.
"""

from typing import Any

import numpy as np

from condustat._additive.quasi import QuasiLikelihood
from condustat._additive.solve import Normal
from condustat._inference.level_means import LevelMeans
from condustat._inference.sandwich import RowScores
from condustat._links import LINKS, Link
from condustat._sums.regressors import Regressors
from condustat._sums.within import Levels, Within, ratio
from condustat._types import Floats

# A level's mean size below this share of the overall one is 0 but for rounding.
_ROUNDING = 1e-20


class WithIntercepts(QuasiLikelihood):
    """The `others` are the last arguments of `QuasiLikelihood`."""

    def __init__(
        self,
        levels: Levels,
        noise: float,
        regressors: Regressors,
        response: Floats,
        weights: Floats,
        link: Link,
        *others: Any,
    ) -> None:
        self._levels, self._totals = levels, levels.totals(weights)
        self._noise = noise
        self._is_zero = np.zeros(levels.size, np.bool_)
        if link.is_log:
            sizes = ratio(levels.totals(weights * np.abs(response)), self._totals)
            self._is_zero = (sizes < _ROUNDING * sizes.max()) & (self._totals > 0)
            if self._is_zero.any():  # Every slope fits such a level.
                weights = weights * ~self._is_zero[levels.codes]
            own = LevelMeans.of(levels, response * ratio(sizes**0, sizes)[levels.codes], weights)
            self._shares = ratio(own.information, own.information + own.dispersion)
            self._sizes, self._totals = weights * np.abs(response), own.information
        super().__init__(Within.of(regressors, levels, weights), response, weights, link, *others)

    def at(self, coef: Floats) -> Normal:
        normal = super().at(coef)
        if self._link.is_log or self._link is LINKS["identity"]:
            return normal
        # The working intercepts hold each level's mean θ as the slopes change.
        assert isinstance(self.regressors, Within)
        weights = normal.rows.weights
        return normal._replace(
            gram=Within.of(self.regressors.plain, self._levels, weights).gram(weights)
        )

    def index_at(self, coef: Floats) -> Floats:
        return self._working(coef)[0]

    def rows_at(self, coef: Floats, walled: bool = True) -> RowScores:
        link, levels, codes = self._link, self._levels, self._levels.codes
        index, offsets = self._working(coef)
        values, weights = self.scores_at(index, walled)
        scores = levels.totals(values)
        information = self._totals if weights is self._weights else levels.totals(weights)
        # The constant keeps its own score, and sets the mean of the working values.
        means = ratio(scores, self._totals)
        values -= (means - scores.sum() / self._totals.sum())[codes] * self._weights
        squares = levels.totals(np.square(values))
        freedom = max(1 - np.count_nonzero(information) / np.count_nonzero(weights), 1e-9)
        dispersion = float(squares.sum() / information.sum() / freedom)

        # One step of Newton's method on θ's scale gives each level its own intercept.
        working, steps = np.asarray(link.inverse(coef[0] + offsets)), ratio(scores, information)
        theta = (working + steps / link.slope(working)) * ~self._is_zero
        estimates = link(self._inside(theta, working)) - coef[0]
        own = LevelMeans(estimates, information, dispersion)
        if link.is_log:
            # A working intercept follows the slopes, and so takes some of their information.
            relative = (1 + steps).clip(min=0.5)
            own = own._replace(
                dispersion=float((squares / relative**2).sum() / information.sum() / freedom)
            )
            spread = (squares / relative).sum() / self._totals.sum() / freedom
            lost = spread * ratio(self._shares, self._totals)
            weights = weights * (1 - lost.clip(max=0.75))[codes]
        return RowScores(self.regressors, weights, values, self._sample_weight, None, levels, own)

    def _working(self, coef: Floats) -> tuple[Floats, Floats]:
        """Each row's index, and the part of it that each level adds."""
        index = self.regressors.times(coef)
        if self._link is LINKS["identity"]:
            return index, np.zeros(self._levels.size)
        offsets = (self._log_offsets if self._link.is_log else self._offsets)(index - coef[0])
        index += offsets[self._levels.codes]
        return index, offsets

    def _log_offsets(self, centred: Floats) -> Floats:
        """Under the log an intercept only weighs its level, by one over its size."""
        sizes = ratio(self._levels.totals(self._sizes * np.exp(-centred)), self._totals)
        logs = np.log(sizes, out=np.zeros(len(sizes)), where=sizes > 0)
        return np.asarray(self._shares * (logs - self._totals @ logs / self._totals.sum()))

    def _offsets(self, centred: Floats) -> Floats:
        """Means that are shrunk until they vary as the true ones do give the link's mean slope."""
        link, levels, weights, start = self._link, self._levels, self._weights, self.start[:1]
        typical = np.asarray(link.inverse(start))
        moved = np.asarray(link.inverse(start + centred))
        dispersion = LevelMeans.of(levels, self._response - moved, weights).dispersion
        own = LevelMeans(
            levels.means(self._response, weights), self._totals, dispersion * self._noise
        )
        targets = link(self._inside(own.shrunk(np.sqrt(own.reliability)), typical))
        # The link's curvature moves a level's mean θ away from θ at its mean terms.
        means = levels.means(np.asarray(link.inverse(targets[levels.codes] + centred)), weights)
        return np.asarray(2 * targets - link(self._inside(means, typical)) - start)

    def _inside(self, theta: Floats, typical: Floats) -> Floats:
        """Held within the domain by half a row of the `typical` value, as Jeffreys's prior does."""
        share = 1 / (2 * self._levels.counts + 2)
        low, high = (
            edge + share * (typical - edge) if np.isfinite(edge) else edge
            for edge in self._link.domain
        )
        return np.asarray(theta.clip(low, high))
