"""The quasi-likelihood equations of a response with one value for each row (Wedderburn, 1974)."""

import math

import numpy as np

from condustat._additive.solve import Normal
from condustat._inference.sandwich import RowScores
from condustat._links import LINKS, Link
from condustat._sums.regressors import Regressors
from condustat._types import Flags, Floats

# A fitted value keeps this share of its start's distance from the edge of the link's domain.
_NEAREST = 1e-12
# Rows at a time, so that NumPy's temporary arrays stay in the cache.
_CHUNK = 1 << 14


class QuasiLikelihood:
    """The variance falls towards the edges of the link's domain: like θ² for the log, and like
    θ(1 − θ) for the logit. With `margin`, θ is held that far inside the domain, by a quadratic
    penalty on any Λ(θ) beyond two limits, the walls.

    If y is mostly one value, its spread depends on the count of the other rows. So under the log
    the variance is θ·(θ + `tie_odds`·mean), between a gamma's and a Poisson's.

    The first regressor is the constant 1, if it `has_constant`.
    """

    def __init__(
        self,
        regressors: Regressors,
        response: Floats,
        weights: Floats,
        link: Link,
        sample_weight: Floats | None = None,
        margin: float = 0.0,
        has_constant: bool = True,
        tie_odds: float = 0.0,
    ) -> None:
        self.regressors, self._response, self._weights = regressors, response, weights
        self._link, self._sample_weight, self._walled = link, sample_weight, margin > 0
        self.gram: Floats = np.empty(0)  # at `weights`, once it is known
        (low, high), mean = link.domain, weights @ response / weights.sum()
        self._edges = [edge for edge in link.domain if math.isfinite(edge)]
        self._poisson = max(tie_odds * mean, 0) * link.is_log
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
        regressors, rows = self.regressors, self.rows_at(coef)
        # Under the identity and the log, the information doesn't depend on the fit.
        if rows.weights is not self._weights:
            gram = regressors.gram(rows.weights)
        else:
            gram = self.gram = self.gram if self.gram.size else regressors.gram(rows.weights)
        return Normal(gram, regressors.sums(rows.values), rows)

    def index_at(self, coef: Floats) -> Floats:
        return self.regressors.times(coef)

    def rows_at(self, coef: Floats, walled: bool = True) -> RowScores:
        values, weights = self.scores_at(self.index_at(coef), walled)
        return RowScores(self.regressors, weights, values, self._sample_weight)

    def largest_move(self, step: Floats) -> float:
        if math.isinf(self._unit):
            return 0.0
        moves = self.regressors.times(step)
        return float(max(moves.max(), -moves.min())) / self._unit

    def held(self, coef: Floats) -> Flags:
        """The rows that the walls hold back."""
        index = self.index_at(coef)
        return np.asarray(index != index.clip(*self._walls))

    def without_walls(self, coef: Floats) -> Normal:
        """The equations for inference, which leave out the walls' penalty."""
        rows = self.rows_at(coef, walled=False)
        return Normal(self.regressors.gram(rows.weights), np.zeros(len(coef)), rows)

    def gains(self, coef: Floats) -> Floats:
        """The derivative of each row's score by its response."""
        index = self.index_at(coef).clip(*self._walls)
        return self._weights * self._gains(np.asarray(self._link.inverse(index), np.float64))[0]

    def scores_at(self, index: Floats, walled: bool) -> tuple[Floats, Floats]:
        """Each row's score and information at these values of Λ(θ), which it overwrites."""
        if self._link is LINKS["identity"]:
            values = np.subtract(self._response, index, out=index)
            return np.multiply(values, self._weights, out=values), self._weights
        walled &= self._walled
        keeps_weights = self._link.is_log and not walled and not self._poisson
        weights = self._weights if keeps_weights else np.empty(len(index))
        for start in range(0, len(index), _CHUNK):
            rows = slice(start, start + _CHUNK)
            inside = index[rows].clip(*self._walls)
            theta = np.asarray(self._link.inverse(inside), np.float64)
            if keeps_weights:
                values = self._response[rows] / theta - 1
            else:
                values, information = self._gains(theta)
                values *= self._response[rows] - theta
                if walled:
                    values -= self._stiffness * (index[rows] - inside)
                    information[index[rows] != inside] = self._stiffness
                np.multiply(information, self._weights[rows], out=weights[rows])
            np.multiply(values, self._weights[rows], out=index[rows])
        return index, weights

    def _gains(self, theta: Floats) -> tuple[Floats, Floats]:
        """dθ/dΛ over the variance, and its square over the variance."""
        slope = self._link.slope(theta)
        gain = np.array(slope, np.float64)
        if self._edges:
            gain *= np.abs((theta - self._edges[0]) * (theta - self._edges[-1] + self._poisson))
        np.reciprocal(gain, out=gain)
        return gain, gain / slope
