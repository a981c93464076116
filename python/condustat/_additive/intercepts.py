"""Quasi-likelihood equations with an intercept for each level of a category.

The regressors are centred within the levels, so a slope's equation is free of the intercepts but
for the link's curvature. There a working intercept stands in, because a few rows' own estimate is
noisy enough to bias the slopes, and may lie beyond the link's domain.
"""

from dataclasses import replace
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
# Of the slopes' information. Only levels of two or three rows come near it.
_LEAST_KEPT = 0.25


class WithIntercepts(QuasiLikelihood):
    """`noise` is `ModelFrame.level_noise`, and the rest are `QuasiLikelihood`'s arguments."""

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
        self._plain, self._noise = regressors, noise
        self._is_zero = np.zeros(levels.size, np.bool_)
        self._own: Floats | None = None  # the share of its own value that a row keeps
        if link.is_log and response.min() < 0:
            # A small window's jackknife values may be negative, and would pull θ to 0. Mixed with
            # their level's mean, a variance's are squared residuals again. θ is mixed to match.
            self._own = 1 - 1 / (levels.counts - 1).clip(min=2)
            response = self._mixed(response, weights)
        if link.is_log:
            sizes = ratio(levels.totals(weights * np.abs(response)), self._totals)
            self._is_zero = (sizes < _ROUNDING * sizes.max()) & (self._totals > 0)
            if self._is_zero.any():  # Every slope fits such a level.
                weights = weights * ~self._is_zero[levels.codes]
            own = LevelMeans.of(levels, response * ratio(sizes**0, sizes)[levels.codes], weights)
            self._shares = ratio(own.information, own.information + own.dispersion)
            self._sizes, self._totals = weights * np.abs(response), own.information
        self._room = max(1 - np.count_nonzero(self._totals) / np.count_nonzero(weights), 1e-9)
        super().__init__(Within.of(regressors, levels, weights), response, weights, link, *others)

    def at(self, coef: Floats) -> Normal:
        """The working intercepts follow the slopes, and so take some of their information."""
        if self._link is LINKS["identity"]:
            return super().at(coef)
        if not self._link.is_log:
            rows = self.rows_at(coef)
            centred = Within.of(self._plain, self._levels, rows.weights)
            return Normal(centred.gram(rows.weights), self.regressors.sums(rows.values), rows)
        gram, score, rows = super().at(coef)
        own = rows.intercepts
        assert own is not None
        kept = max(1 - own.dispersion * self._shares.sum() / self._totals.sum(), _LEAST_KEPT)
        if self._own is not None:
            across, along = self._after_mixing(coef)
            slopes = np.r_[0, coef[1:]]
            pull, kept = gram @ slopes, kept * across
            gram = gram - np.outer(pull, pull) * (1 - along / across) / (pull @ slopes or np.inf)
        return Normal(kept * gram, score, replace(rows, weights=kept * rows.weights))

    def _after_mixing(self, coef: Floats) -> tuple[float, float]:
        """The share of a change in the slopes that the mixed θ shows: in general, and along the
        slopes themselves, where the lowest rows are all but lost in their level's mean.
        """
        assert self._own is not None
        weights, index = self._weights, self.regressors.times(coef) - coef[0]
        theta = np.exp(index)
        shares = weights / self._mixed(theta, weights)
        across = float(shares @ (self._own[self._levels.codes] * theta) / weights.sum())
        along = (shares * index) @ self._mixed(theta * index, weights)
        squares = weights @ np.square(index)
        return across, float(along / squares) if squares > _ROUNDING else across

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

        # One step of Newton's method on θ's scale gives each level its own intercept.
        working, steps = np.asarray(link.inverse(coef[0] + offsets)), ratio(scores, information)
        theta = (working + steps / link.slope(working)) * ~self._is_zero
        estimates = link(self._inside(theta, working)) - coef[0]
        # Under the log, noise is relative to that intercept.
        units = (1 + steps).clip(min=0.5) if link.is_log else 1.0
        dispersion = (squares / np.square(units)).sum() / information.sum() / self._room
        if self._own is not None:  # Mixing leaves the noise of a level's mean as it was.
            dispersion, units = (
                dispersion / np.average(self._own, weights=self._totals),
                units * np.sqrt(self._own),
            )
        # A level of zeros shows its intercept about as well as one row would.
        information = information + self._is_zero * information.sum() / len(codes)
        own = LevelMeans(estimates, information, float(dispersion), units)
        return RowScores(self.regressors, weights, values, self._sample_weight, None, levels, own)

    def _working(self, coef: Floats) -> tuple[Floats, Floats]:
        """Each row's index, and the part of it that each level adds."""
        index = self.regressors.times(coef)
        if self._link is LINKS["identity"]:
            return index, np.zeros(self._levels.size)
        if self._own is not None:
            index = np.log(self._mixed(np.exp(index - coef[0]), self._weights)) + coef[0]
        offsets = (self._log_offsets if self._link.is_log else self._offsets)(index - coef[0])
        index += offsets[self._levels.codes]
        return index, offsets

    def _mixed(self, values: Floats, weights: Floats) -> Floats:
        assert self._own is not None
        codes, rests = (
            self._levels.codes,
            (1 - self._own) * ratio(self._levels.totals(weights * values), self._totals),
        )
        return self._own[codes] * values + rests[codes]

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
