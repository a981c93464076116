"""The covariance of a fit's total score, and with it the noise in any combination of it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from condustat._checks import probability
from condustat._inference.asymmetry import skewed_steps
from condustat._inference.blocks import BlockModel
from condustat._inference.dependence import Units
from condustat._inference.limits import LEAST_FREEDOM_OF_ROWS, moderate, student
from condustat._types import Flags, Floats, Indices

# A combination has no standard error if this share of it lies where the scores are silent.
_UNKNOWN_SHARE = 1e-3
_CHUNK = 1024


class Loadings(NamedTuple):
    """A sample of the units. Each adds |vectors·m|² to the variance of m·score, up to a factor."""

    vectors: Floats  # (V, r), unit after unit
    starts: Indices
    stands_for: Floats  # how many units each represents

    def effective_units(self, combinations: Floats) -> Floats:
        """Kish's count for each row m, as in Bell and McCaffrey (2002)."""
        counts = np.empty(len(combinations))
        for start in range(0, len(combinations), _CHUNK):
            shares = np.square(self.vectors @ _scaled(combinations[start : start + _CHUNK]).T)
            if len(self.starts) < len(self.vectors):
                shares = np.add.reduceat(shares, self.starts)
            counts[start : start + _CHUNK] = _ratio(
                (self.stands_for @ shares) ** 2, self.stands_for @ np.square(shares)
            )
        return counts

    def joint_units(self, combinations: Floats) -> float:
        """The same for several rows together (Pustejovsky and Tipton, 2018)."""
        sizes = np.diff(self.starts, append=len(self.vectors))
        root = np.sqrt(np.repeat(self.stands_for, sizes))[:, None]
        whitened = np.linalg.qr(root * (self.vectors @ _scaled(combinations).T))[0] / root
        spread = 0.0
        for size in np.unique(sizes):
            rows = whitened[self.starts[sizes == size, None] + np.arange(size)]
            inner = rows @ rows.transpose(0, 2, 1)
            each = np.square(inner).sum(axis=(1, 2)) + np.trace(inner, axis1=1, axis2=2) ** 2
            spread += self.stands_for[sizes == size] @ each
        return float(len(combinations) * (len(combinations) + 1) / spread)


@dataclass(frozen=True)
class Noise:
    """Each method takes combinations m of the score as rows. For c·coef, m is c times the bread."""

    reported: Floats  # the covariance behind standard errors
    robust: Floats  # the same, corrected for leverage
    pooled: Floats  # what independent rows of one variance would give
    kurtosis: float
    loadings: Loadings | None  # None if there are plenty of units for every combination
    units: Units
    unknown: Floats  # (d, r): `gram` in the directions that lie within one cluster
    gram: Floats
    spent: float = 1.0  # the share of a degree of freedom that the fit took from the residuals
    skewness: float = 0.0  # of one cluster's score
    blocks: BlockModel | None = None

    def most_freedom(self, combinations: Floats, jointly: bool = False) -> Floats:
        """That of each combination's variance, or of all together, however many units share it."""
        if self.blocks is None or (memory := self.units.memory) is None:
            return np.full(1 if jointly else len(combinations), float(self.units.freedom))
        whole, within = self.blocks.whole, self.blocks.within
        gains = _ratio(_form(combinations, whole), _form(combinations, within))
        gains = gains.clip(*self.blocks.limits)
        return memory.freedom_of(gains, jointly).clip(1, max(self.units.size - 1, 1))

    def moderate(
        self, variance: Floats, pooled: Floats, units: Floats, most: Floats
    ) -> tuple[Floats, Floats]:
        are_alike = self.units.labels is None or self.units.memory is not None
        least = np.minimum(LEAST_FREEDOM_OF_ROWS if are_alike else 1, most)
        return moderate(variance, pooled, units, self.kurtosis, least, self.spent, most)

    def stderr(self, combinations: Floats) -> Floats:
        return self._deviation(combinations, _form(combinations, self.reported))

    def scale(self, combinations: Floats) -> tuple[Floats, Floats]:
        """The standard errors for limits and tests, and their degrees of freedom."""
        return self._spread(combinations)[:2]

    def limits(
        self, centre: Floats, combinations: Floats, confidence_level: float, of_log: bool = False
    ) -> Floats:
        """Student's intervals, as an (N, 2) array.

        Those `of_log` θ also allow for any skewness beyond a gamma law's, which the log removes.
        """
        scale, freedom, units = self._spread(combinations)
        alpha = 1 - probability("confidence_level", confidence_level)
        normal = student(alpha, np.array([np.inf]))
        skewness = (self.skewness / np.sqrt(units) - 2 * scale).clip(0, 1) * of_log
        steps = skewed_steps(normal, skewness) + np.outer(student(alpha, freedom) - normal, [-1, 1])
        return centre[:, None] + scale[:, None] * steps

    def _spread(self, combinations: Floats) -> tuple[Floats, Floats, Floats]:
        variance = _form(combinations, self.robust)
        freedom, units = self.most_freedom(combinations), np.full(len(variance), np.inf)
        if self.loadings is not None:
            units = np.minimum(self.loadings.effective_units(combinations), freedom + self.spent)
            pooled = _form(combinations, self.pooled)
            variance, freedom = self.moderate(variance, pooled, units, freedom)
        return self._deviation(combinations, variance), freedom, units

    def joint_units(self, combinations: Floats) -> float:
        return np.inf if self.loadings is None else self.loadings.joint_units(combinations)

    def is_unknown(self, combinations: Floats) -> Flags:
        silent = np.square(combinations @ self.unknown.T).sum(axis=1)
        return np.asarray(silent > _UNKNOWN_SHARE * _form(combinations, self.gram))

    def _deviation(self, combinations: Floats, variance: Floats) -> Floats:
        deviation: Floats = np.sqrt(variance)
        if len(self.unknown):
            deviation[self.is_unknown(combinations)] = np.inf
        return deviation


def _form(combinations: Floats, matrix: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", combinations @ matrix, combinations).clip(min=0))


def _scaled(rows: Floats) -> Floats:
    return np.asarray(rows / np.abs(rows).max(axis=1, keepdims=True, initial=1e-300))


def _ratio(above: Floats, below: Floats) -> Floats:
    return np.asarray(np.divide(above, below, out=np.full(len(above), np.inf), where=below > 0))
