"""The second step's weighted least squares, in orthonormal coordinates.

With the centred columns scaled to unit length and factored as U·R, the criterion is
|target − R·b|² up to a constant, for target = Uᵀy. Nothing here squares the condition number, so
a cubic in calendar years is solved as well as any other basis.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from condustat._types import Flags, Floats, Indices

# Directions shorter than this, among columns of unit length, are lost in rounding.
_RANK_TOLERANCE = 1e-10
_FAINT = 1e-7
_RIDGE = 1e-3


class Span(NamedTuple):
    """A singular value decomposition without its negligible directions."""

    left: Floats
    values: Floats
    right: Floats

    @classmethod
    def of(cls, columns: Floats) -> "Span":
        left, values, right = np.linalg.svd(columns, full_matrices=False)
        rank = np.count_nonzero(values > _RANK_TOLERANCE)
        return cls(left[:, :rank], values[:rank], right[:rank])

    def pseudo_inverse(self) -> Floats:
        return (self.right.T / self.values) @ self.left.T


@dataclass(frozen=True)
class LeastSquares:
    """The problem reduced to the size of the basis. `b` is a coefficient times its `length`."""

    factor: Floats  # R
    target: Floats
    centre: Floats  # of each column; 0 without an intercept
    length: Floats  # of each centred column; 1 where it vanishes
    spread: Floats  # each column's standard deviation
    level: float  # the mean of y; 0 without an intercept
    remainder: float  # the mean square that no coefficients can explain

    def coefficients(self, b: Floats) -> tuple[Floats, Floats]:
        """The intercept and the coefficients in the basis's own units, for each row of `b`."""
        coef = b / self.length
        return self.level - coef @ self.centre, coef

    def span(self, kept: Flags) -> Span:
        return Span.of(self.factor[:, kept])

    def solve(self) -> Floats:
        """The unpenalised `b`; the shortest one if the columns are collinear."""
        b = Span.of(self.factor).pseudo_inverse() @ self.target
        return np.where(self.factor.any(axis=0), b, 0.0)

    def pilot(self) -> Floats:
        """The `b` behind the adaptive weights: ridge regression where least squares is noise."""
        if not len(self.blurred()):
            return self.solve()
        left, values, right = Span.of(self.factor)
        return np.asarray((self.target @ left * values / (values**2 + _RIDGE)) @ right)

    def blurred(self) -> Indices:
        """The terms of which rounding has erased a combination.

        Repeated columns don't count: they leave a clear gap between the singular values.
        """
        _, values, right = np.linalg.svd(self.factor, full_matrices=False)
        lost = values <= _RANK_TOLERANCE
        if not lost.any() or values[~lost].min(initial=1.0) > _FAINT:
            return np.empty(0, np.intp)
        return np.flatnonzero(np.linalg.norm(right[values <= _FAINT], axis=0) > 0.01)

    def mean_square(self, b: Floats) -> float:
        """RSS / M."""
        residual = self.target - self.factor @ b
        return self.remainder + float(residual @ residual)


def reduce(
    matrix: Floats, y: Floats, weights: Floats, fit_intercept: bool
) -> tuple[LeastSquares, Floats]:
    """The reduced problem, and the (M, 1 + q) map from y to its `level` and `target`."""
    weights = weights / weights.sum()
    root = np.sqrt(weights)
    # Dividing by the largest entry first keeps the squares within range.
    size = np.abs(matrix).max(axis=0, initial=np.finfo(np.float64).tiny)
    scaled = matrix / size
    mean = weights @ scaled
    deviations = scaled - mean
    spread = np.sqrt(weights @ np.square(deviations))
    spread[spread < 1e-14] = 0
    columns = deviations * (spread > 0) if fit_intercept else scaled
    length = np.sqrt(weights @ np.square(columns))
    length[length == 0] = 1
    orthonormal, factor = np.linalg.qr(columns * root[:, None] / length)
    level = float(weights @ y) if fit_intercept else 0.0
    residual = (y - level) * root
    target = residual @ orthonormal
    remainder = float(np.square(residual - orthonormal @ target).sum())
    to_target = orthonormal * root[:, None]
    if fit_intercept:
        to_target -= np.outer(weights, to_target.sum(axis=0))
    centre = mean * size * fit_intercept
    problem = LeastSquares(factor, target, centre, length * size, spread * size, level, remainder)
    return problem, np.column_stack([weights * fit_intercept, to_target])


def check_solvable(problem: LeastSquares, names: list[str], penalised: bool) -> None:
    """Raise if rounding has erased part of the basis, so that least squares can't be optimal.

    A `penalised` fit needs least squares only as a guide, and a redundant basis suits it. It is
    misled only when the loss comes from an offset in z, as with high powers of calendar years.
    """
    if not len(involved := problem.blurred()):
        return
    offset = np.abs(problem.centre[involved]) > 10 * problem.spread[involved]
    if not penalised or offset.mean() > 0.5:
        raise ValueError(
            "basis has terms too nearly collinear for least squares: "
            f"{', '.join(names[j] for j in involved)}. Use Legendre in place of Polynomial, centre "
            "z, take fewer terms, or give a positive lam with adaptive=False."
        )
