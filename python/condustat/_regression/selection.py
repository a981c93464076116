"""The Lasso path, and the choice of lam along it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from condustat._regression.inference import Inference
from condustat._regression.lasso import Lasso
from condustat._regression.least_squares import LeastSquares
from condustat._types import Floats

# Eight steps a decade. The adaptive path is long: a term enters at the square of its size.
_PATH = np.logspace(0, -8, 65)
# Twice Mallows's charge for a term, because the terms were also searched for.
_CP_CHARGE = 4
# The search stops once the charge for the terms alone is this many times the best score.
_PATIENCE = 1.5


class Path(NamedTuple):
    """The Lasso solutions for a decreasing sequence of `lam`.

    Attributes
    ----------
    lam : ndarray of shape (L,)
    coef : ndarray of shape (L, r)
    intercept : ndarray of shape (L,)
    scale : ndarray of shape (r,)
        The standard deviation of each term over the design, to compare coefficients by.
    """

    lam: Floats
    coef: Floats
    intercept: Floats
    scale: Floats


@dataclass(frozen=True)
class Penalised:
    """A least-squares problem with a penalty on each `b`."""

    problem: LeastSquares
    penalty: Floats

    @classmethod
    def of(
        cls, problem: LeastSquares, standardize: bool, delta: float | None, roughness: Floats | None
    ) -> "Penalised":
        """`delta` is the exponent of the adaptive weights, or None for the plain Lasso."""
        penalty = (problem.spread if standardize else 1) / problem.length
        if delta is not None:
            pilot = np.abs(problem.pilot())
            # A coefficient that is zero but for rounding, as symmetry makes some, never enters.
            null = pilot <= 1e-13 * np.linalg.norm([problem.level, *problem.target])
            size = np.where(null | (penalty == 0), 1, pilot * penalty)
            penalty = np.where(null, np.inf, penalty / size**delta)
            penalty *= 1 if roughness is None else roughness
        return cls(problem, penalty)

    def solve(self, lam: float) -> Floats:
        if lam == 0:
            return self.problem.solve()
        lasso = self._lasso()
        # A few warm starts on the way down are faster than one cold one.
        above = lasso.largest_lam() * _PATH[4::8]
        return [*lasso.solve(np.r_[above[above > lam], lam])][-1]

    def trace(self) -> tuple[Floats, Iterator[Floats]]:
        """The lams of the path, and `b` for each."""
        lasso = self._lasso()
        lams = (lasso.largest_lam() or 1.0) * _PATH
        return lams, lasso.solve(lams)

    def path(self) -> Path:
        lams, b = self.trace()
        intercept, coef = self.problem.coefficients(np.array([*b]))
        return Path(lams, coef, intercept, self.problem.spread)

    def _lasso(self) -> Lasso:
        return Lasso(self.problem.factor, self.problem.target, self.penalty)


def best_basis(inferences: list[Inference], handicaps: list[float]) -> int:
    """The basis with the least Cp, when each of its orthogonal directions is kept or dropped."""
    variances = [np.diag(inference.covariance)[1:] for inference in inferences]
    scores = [
        inference.problem.remainder
        + np.minimum(inference.problem.target**2, _CP_CHARGE * variance).sum()
        + handicap * np.median(variances[0][:4])
        for inference, variance, handicap in zip(inferences, variances, handicaps, strict=True)
    ]
    return int(np.argmin(scores))


def choose(
    penalised: Penalised, inference: Inference, rule: str, charges: Floats | None
) -> tuple[float, Floats]:
    """The best lam of the path by "bic" or "cp", and its `b`.

    Design rows share observations, so both rules take the noise from the influence values.
    """
    problem, support = penalised.problem, None
    # The part of the score that no point of the path escapes.
    floor = problem.mean_square(problem.solve()) if rule == "cp" else 0.0
    least, best = math.inf, (0.0, np.empty(0))
    for lam, b in zip(*penalised.trace(), strict=True):
        kept = b != 0
        if support != (support := kept.tobytes()):
            if rule == "cp":
                each = _CP_CHARGE if charges is None else charges @ kept / max(kept.sum(), 1)
                charge = each * inference.variance_of_fit(kept)
            else:
                charge = math.log(inference.precision.n_units) * kept.sum()
                misfit = inference.wald(~kept, kept)[0]
            # Later points keep more terms, give or take a few, so none of them can win.
            if charge > _PATIENCE * (least - floor):
                break
        if rule == "cp":
            misfit = problem.mean_square(b)
        if misfit + charge <= least:  # Among equal scores, the one that shrinks least.
            least, best = misfit + charge, (float(lam), b)
    return best
