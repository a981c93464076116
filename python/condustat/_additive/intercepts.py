"""Quasi-likelihood equations with an intercept for each level of a category.

The regressors are centred within the levels, so the intercepts enter a slope's equation only
through the link's curvature. There we use shrunken working intercepts: an estimate from a few rows
is noisy enough to bias the slopes, and may lie outside the link's domain.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from condustat._additive.quasi import QuasiLikelihood
from condustat._additive.solve import Normal
from condustat._inference.level_means import LevelMeans
from condustat._inference.sandwich import RowScores
from condustat._lazy import lazy
from condustat._links import LINKS, Link
from condustat._sums.regressors import Regressors
from condustat._sums.within import Levels, Within, has_small_levels, ratio
from condustat._types import Floats

# A level's mean size below this share of the largest is 0 but for rounding.
_ROUNDING = 1e-20
# The least share of the slopes' information that the log's intercepts leave. Only levels of 2 or 3
# rows come near it.
_LEAST_KEPT = 0.25
# A budget: the rows that measure what mixing takes of that information.
_SAMPLED_ROWS = 1 << 15


def intercept_equations(
    levels: Levels,
    noise: float,
    x: Regressors,
    response: Floats,
    weights: Floats,
    link: Link,
    *others: Any,
) -> QuasiLikelihood:
    """`noise` is `ModelFrame.level_noise`, and the rest are `QuasiLikelihood`'s arguments."""
    kind = _Log if link.is_log else _Linear if link is LINKS["identity"] else _Curved
    return kind(levels, noise, x, response, weights, link, *others)


class _Linear(QuasiLikelihood):
    """Under the identity the working intercepts drop out, and this is the within estimator."""

    def __init__(
        self,
        levels: Levels,
        noise: float,
        x: Regressors,
        response: Floats,
        weights: Floats,
        *others: Any,
    ) -> None:
        self._levels, self._noise, self._plain = levels, noise, x
        self._totals = levels.totals(weights)
        self._room = max(1 - np.count_nonzero(self._totals) / np.count_nonzero(weights), 1e-9)
        super().__init__(Within.of(x, levels, weights), response, weights, *others)

    def index_at(self, coef: Floats) -> Floats:
        return self._working(coef)[0]

    def rows_at(self, coef: Floats, walled: bool = True) -> RowScores:
        levels, (index, offsets) = self._levels, self._working(coef)
        values, weights = self.scores_at(index, walled)
        scores = levels.totals(values)
        information = self._totals if weights is self._weights else levels.totals(weights)
        # The constant keeps its own score, and sets the mean of the working values.
        means = ratio(scores, self._totals) - scores.sum() / self._totals.sum()
        values -= means.take(levels.codes) * self._weights
        working = np.asarray(self._link.inverse(coef[0] + offsets))
        own = self._intercepts(working, ratio(scores, information), information, values)
        own = own._replace(estimates=own.estimates - coef[0])
        return RowScores(self.regressors, weights, values, self._sample_weight, None, levels, own)

    def _working(self, coef: Floats) -> tuple[Floats, Floats]:
        """Each row's index, and the part of it that each level adds."""
        return self.regressors.times(coef), np.zeros(self._levels.size)

    def _intercepts(
        self, working: Floats, steps: Floats, information: Floats, values: Floats
    ) -> LevelMeans:
        """Each level's own, by one of Newton's `steps` from its `working` θ, on θ's scale."""
        theta = self._inside(working + steps / self._link.slope(working), working)
        dispersion = values @ values / information.sum() / self._room
        return LevelMeans(self._link(theta), information, float(dispersion))

    def _inside(self, theta: Floats, typical: Floats) -> Floats:
        """Held within the domain by half a row of the `typical` value, as Jeffreys's prior does."""
        share = 1 / (2 * self._levels.counts + 2)
        low, high = (
            edge + share * (typical - edge) if np.isfinite(edge) else edge
            for edge in self._link.domain
        )
        return np.asarray(theta.clip(low, high))


class _Curved(_Linear):
    """The levels' means are shrunk to the variance of the true means, so that the link's average
    slope over the levels is about right.
    """

    def at(self, coef: Floats) -> Normal:
        # The working intercepts hold each level's mean θ as the slopes change.
        rows = self.rows_at(coef)
        gram = Within.of(self._plain, self._levels, rows.weights).gram(rows.weights)
        return Normal(gram, self.regressors.sums(rows.values), rows)

    def _working(self, coef: Floats) -> tuple[Floats, Floats]:
        link, levels, weights, start = self._link, self._levels, self._weights, self.start[:1]
        centred, typical = self.regressors.times(coef) - coef[0], np.asarray(link.inverse(start))
        residuals = self._response - link.inverse(start + centred)
        dispersion = LevelMeans.of(levels, residuals, weights).dispersion * self._noise
        own = LevelMeans(levels.means(self._response, weights), self._totals, dispersion)
        targets = link(self._inside(own.shrunk(np.sqrt(own.reliability)), typical))
        # The link's curvature moves a level's mean θ away from θ at its mean terms.
        means = levels.means(np.asarray(link.inverse(targets[levels.codes] + centred)), weights)
        offsets = 2 * targets - link(self._inside(means, typical)) - start
        return centred + (coef[0] + offsets)[levels.codes], offsets


class _Mixing:
    """Mixes each row's value with its level's mean, in which the row keeps its `own` share."""

    def __init__(self, levels: Levels, weights: Floats) -> None:
        self.levels, self.weights = levels, weights
        self.own = 1 - 1 / (levels.counts - 1).clip(min=2)
        self._of_rows, self._rests = (
            self.own.take(levels.codes),
            ratio(1 - self.own, levels.totals(weights)),
        )

    def __call__(self, values: Floats) -> Floats:
        mixed = self.weights * values
        rests = self._rests * self.levels.totals(mixed)
        np.multiply(self._of_rows, values, out=mixed)
        mixed += rests.take(self.levels.codes)
        return mixed

    def attenuation(self, index: Floats) -> tuple[float, float]:
        """The factor by which mixing attenuates a change in the slopes: in general, and along the
        slopes themselves, where a level's mean swamps its rows with the lowest θ.
        """
        theta, squares = np.exp(index), self.weights @ np.square(index)
        shares = self.weights / self(theta)
        across = shares @ (self._of_rows * theta) / self.weights.sum()
        along = (shares * index) @ self(theta * index)
        return float(across), float(along / squares if squares > _ROUNDING else across)


class _Log(_Linear):
    """A working intercept only weighs its level, by one over its shrunken mean size.

    A small window's jackknife values may be negative, and would pull θ to 0. Mixed with their
    level's mean, a variance's are squared residuals again. θ is then mixed to match.
    """

    def __init__(
        self,
        levels: Levels,
        noise: float,
        x: Regressors,
        response: Floats,
        weights: Floats,
        *others: Any,
    ) -> None:
        totals, self._mixing = levels.totals(weights), None
        if has_small_levels(levels.size, len(response)) and response.min() < 0:
            self._mixing = _Mixing(levels, weights)
            response = self._mixing(response)
        self._sizes = weights * np.abs(response)
        sizes = ratio(levels.totals(self._sizes), totals)
        self._is_zero = (sizes < _ROUNDING * sizes.max()) & (totals > 0)
        if self._is_zero.any():  # Every slope fits such a level.
            weights = weights * ~self._is_zero[levels.codes]
        own = LevelMeans.of(levels, response * ratio(sizes**0, sizes)[levels.codes], weights)
        self._shares = ratio(own.information, own.information + own.dispersion)
        super().__init__(levels, noise, x, response, weights, *others)

    def at(self, coef: Floats) -> Normal:
        # The working intercepts depend on the slopes, which lowers the slopes' information.
        gram, score, rows = super().at(coef)
        assert rows.intercepts is not None
        lost = rows.intercepts.dispersion * self._shares.sum() / self._totals.sum()
        kept, slopes = max(1 - lost, _LEAST_KEPT), np.r_[0, coef[1:]]
        across, along = 1.0, 1.0
        if self._mixing is not None:
            x, mixing = self._sample
            across, along = mixing.attenuation(x.times(slopes))
        pull, kept = gram @ slopes, kept * across
        gram = gram - np.outer(pull, pull) * (1 - along / across) / (pull @ slopes or np.inf)
        return Normal(kept * gram, score, replace(rows, weights=kept * rows.weights))

    def _working(self, coef: Floats) -> tuple[Floats, Floats]:
        levels, index = self._levels, self.regressors.times(np.r_[0, coef[1:]])
        mixed = np.exp(index)
        if self._mixing is not None:
            np.log(mixed := self._mixing(mixed), out=index)
        sizes = ratio(levels.totals(np.divide(self._sizes, mixed, out=mixed)), self._totals)
        logs = np.log(sizes, out=np.zeros(len(sizes)), where=sizes > 0)
        logs -= self._totals @ logs / self._totals.sum()
        offsets = np.maximum(
            self._shares * logs, logs - 1
        )  # No level outweighs a typical one by far.
        index += (coef[0] + offsets).take(levels.codes)
        return index, offsets

    @lazy
    def _sample(self) -> tuple[Regressors, _Mixing]:
        """Some whole levels."""
        levels, chosen = self._levels, np.zeros(self._levels.size, np.bool_)
        chosen[np.flatnonzero(self._totals)[:: -(-len(levels.codes) // _SAMPLED_ROWS)]] = True
        rows = np.flatnonzero(chosen.take(levels.codes))
        assert isinstance(self.regressors, Within)
        x = self.regressors.take(rows)
        return x, _Mixing(x.levels, self._weights[rows])

    def _intercepts(
        self, working: Floats, steps: Floats, information: Floats, values: Floats
    ) -> LevelMeans:
        theta = self._inside(working * (1 + steps) * ~self._is_zero, working)
        # Residuals are relative to the working θ, not the level's own, and mixing narrows them.
        units = (1 + steps).clip(min=0.5) * (
            1 if self._mixing is None else np.sqrt(self._mixing.own)
        )
        squares = self._levels.totals(np.square(values)) / np.square(units)
        dispersion = float(squares.sum() / information.sum() / self._room)
        # A level of zeros gets the information of one average row.
        information = information + self._is_zero * information.sum() / len(values)
        return LevelMeans(np.log(theta), information, dispersion, units)
