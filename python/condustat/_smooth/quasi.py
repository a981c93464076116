"""The quasi-likelihood equations of a response with one value for each row (Wedderburn, 1974)."""

import math

import numpy as np

from condustat._inference.sandwich import RowScores
from condustat._links import LINKS, Link
from condustat._smooth.solve import Normal
from condustat._sums.regressors import Regressors
from condustat._types import Floats

# A fitted value keeps this share of its start's distance from the edge of the link's domain.
_NEAREST = 1e-12


class QuasiLikelihood:
    """The variance falls towards the edges of the link's domain: like θ² for the log, and like
    θ(1 − θ) for the logit. With `margin`, a steep penalty keeps θ that far inside the domain.

    The first regressor is the constant 1, unless `start` gives the coefficients to begin with.
    """

    def __init__(
        self,
        regressors: Regressors,
        response: Floats,
        weights: Floats,
        link: Link,
        sample_weight: Floats | None = None,
        margin: float | None = None,
        has_constant: bool = True,
    ) -> None:
        self.regressors, self._response, self._weights = regressors, response, weights
        self._link, self._sample_weight, self._walled = link, sample_weight, margin is not None
        self._is_linear, self._gram = link is LINKS["identity"], np.empty(0)
        (low, high), mean = link.domain, weights @ response / weights.sum()
        self._edges = [edge for edge in link.domain if math.isfinite(edge)]
        self._unit, self._walls = math.inf, np.array([-np.inf, np.inf])
        if self._edges:
            extent = high - low
            if math.isinf(extent):
                extent = weights @ np.abs(response - self._edges[0]) / weights.sum()
            gap = extent * (margin or _NEAREST)
            mean = np.clip(mean, low + gap, high - gap)
            with np.errstate(all="ignore"):
                self._walls = np.sort(link(np.array([low + gap, high - gap])))
            room = min(mean - low, high - mean)
            self._unit = float(room * abs(link.slope(np.array([mean]))[0]))
            # Beyond a wall, a row has as much information as it would have mid-way.
            middle = np.array([low + extent / 2 if math.isfinite(low) else high - extent / 2])
            self._stiffness = float(self._gains(middle)[1][0])
        level = link(np.array([mean]))[0]
        if has_constant:
            self.start = np.eye(regressors.width)[0] * level
        else:
            sums = regressors.sums(weights * level)
            self.start = np.linalg.lstsq(regressors.gram(weights), sums)[0]

    def at(self, coef: Floats) -> Normal:
        regressors, index = self.regressors, self.regressors.times(coef)
        if self._is_linear:
            values, weights = np.subtract(self._response, index, out=index), self._weights
            values *= weights
            gram = self._gram = self._gram if self._gram.size else regressors.gram(weights)
        else:
            inside = index.clip(*self._walls)
            values, weights = self._scores_at(inside)
            if self._walled:
                values -= self._stiffness * self._weights * (index - inside)
                weights = np.where(index == inside, weights, self._stiffness * self._weights)
            gram = regressors.gram(weights)
        rows = RowScores(regressors, weights, values, self._sample_weight)
        return Normal(gram, regressors.sums(values), rows)

    def reach(self, step: Floats) -> float:
        if math.isinf(self._unit):
            return 0.0
        moves = self.regressors.times(step)
        return float(max(moves.max(), -moves.min())) / self._unit

    def without_walls(self, coef: Floats) -> tuple[Normal, int]:
        """The equations for inference, and the number of rows that the walls hold back."""
        index = self.regressors.times(coef)
        inside = index.clip(*self._walls)
        values, weights = self._scores_at(inside)
        rows = RowScores(self.regressors, weights, values, self._sample_weight)
        normal = Normal(self.regressors.gram(weights), np.zeros(len(coef)), rows)
        return normal, int(np.count_nonzero(index != inside))

    def gains(self, coef: Floats) -> Floats:
        """The derivative of each row's score by its response."""
        index = self.regressors.times(coef).clip(*self._walls)
        return self._weights * self._gains(np.asarray(self._link.inverse(index), np.float64))[0]

    def _scores_at(self, index: Floats) -> tuple[Floats, Floats]:
        """Each row's score and information at these values of Λ(θ)."""
        theta = np.asarray(self._link.inverse(index), np.float64)
        values, weights = self._gains(theta)
        values *= self._response - theta
        values *= self._weights
        weights *= self._weights
        return values, weights

    def _gains(self, theta: Floats) -> tuple[Floats, Floats]:
        """dθ/dΛ over the variance, and its square over the variance."""
        slope = self._link.slope(theta)
        gain = np.array(slope, np.float64)
        if self._edges:
            gain *= np.abs((theta - self._edges[0]) * (theta - self._edges[-1]))
        np.reciprocal(gain, out=gain)
        return gain, gain / slope
