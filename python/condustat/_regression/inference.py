"""Standard errors, intervals and Wald tests, from the covariance of the reduced problem."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from condustat._checks import probability
from condustat._regression.least_squares import LeastSquares
from condustat._regression.precision import Precision
from condustat._types import Flags, Floats

# Variances below this share of the largest are zero but for rounding.
_NO_VARIANCE = 1e-10
_VISIBLE = 1e-5


class WaldTest(NamedTuple):
    """The result of `UStatRegression.wald_test`.

    Attributes
    ----------
    statistic : float
        The Wald statistic, about χ² with `df` degrees of freedom under the null hypothesis.
    df : int
        The number of independent restrictions.
    pvalue : float
        From Hotelling's distribution, which allows for the noise in the covariance and tends to
        that χ² as the sample grows.
    """

    statistic: float
    df: int
    pvalue: float


@dataclass(frozen=True)
class Refit:
    """An unpenalised fit, as Λ(θ) = level + (ψ − centre)·coef with errors `noise`·N(0, I)."""

    level: float
    coef: Floats
    centre: Floats
    noise: Floats  # one row for the level, then one for each coefficient
    directions: Floats  # (q, r): each coefficient as a combination of the target
    length: Floats  # of each term over the design
    blind: Floats  # (r, d): combinations of the terms that vanish on the design

    def estimates(self) -> tuple[Floats, Floats]:
        """The intercept and the coefficients, and their standard errors."""
        intercept, stderr = self.at(np.zeros((1, len(self.coef))))
        errors = np.linalg.norm(self.noise[1:], axis=1)
        errors[np.linalg.norm(self.blind * self.length[:, None], axis=1) > _VISIBLE] = np.inf
        return np.r_[intercept, self.coef], np.r_[stderr, errors]

    def at(self, matrix: Floats) -> tuple[Floats, Floats]:
        """Λ(θ) and its standard error for each row of a basis matrix."""
        centred = matrix - self.centre
        noise = centred @ self.noise[1:] + self.noise[0]
        stderr = np.sqrt(np.einsum("ij,ij->i", noise, noise))
        if self.blind.size:  # Where such a combination doesn't vanish, the design says nothing.
            size = np.linalg.norm(centred / self.length, axis=1)
            stderr[np.linalg.norm(centred @ self.blind, axis=1) > _VISIBLE * (size + 1)] = np.inf
        return self.level + centred @ self.coef, stderr


@dataclass(frozen=True)
class Inference:
    """A reduced problem with the covariance of its level and target."""

    problem: LeastSquares
    covariance: Floats
    precision: Precision

    def refit(self, kept: Flags) -> Refit:
        """Least squares on the kept terms; the other coefficients are 0."""
        problem, span = self.problem, self.problem.span(kept)
        to_coef = np.zeros((len(kept), len(problem.target)))
        to_coef[kept] = span.pseudo_inverse() / problem.length[kept, None]
        variances, directions = np.linalg.eigh(self.covariance)
        root = directions * np.sqrt(variances.clip(min=0))
        noise = np.vstack([root[0], to_coef @ root[1:]])
        blind = np.zeros((len(kept), kept.sum() - len(span.values)))
        blind[kept] = np.linalg.qr(span.right.T, mode="complete")[0][:, len(span.values) :]
        coef, length = to_coef @ problem.target, problem.length
        return Refit(
            problem.level, coef, problem.centre, noise, to_coef.T, length, blind / length[:, None]
        )

    def variance_of_fit(self, kept: Flags) -> float:
        """trace(G⁻¹S) over the kept terms: the mean variance of their fitted values."""
        left = self.problem.span(kept).left
        return float(np.sum(left * (self.covariance[1:, 1:] @ left)))

    def wald(self, tested: Flags, given: Flags) -> tuple[float, Floats]:
        """The statistic for what the `tested` terms add to the `given` ones, and its directions."""
        both, base = self.problem.span(tested | given).left, self.problem.span(given).left
        added = both @ np.linalg.qr(both.T @ base, mode="complete")[0][:, base.shape[1] :]
        variances, directions = np.linalg.eigh(added.T @ self.covariance[1:, 1:] @ added)
        squares = np.square(self.problem.target @ added @ directions)
        # A direction without variance is no evidence if its estimate is 0, as for the symmetric
        # terms of a comparison; it is decisive otherwise, as under perfect separation.
        rounding = (1e-14 * self.problem.level) ** 2 + 1e-20 * np.square(self.problem.target).sum()
        floor = _NO_VARIANCE * np.trace(self.covariance) + rounding or 1.0
        counted = np.maximum(variances, squares) > floor
        statistic = np.sum((squares / variances.clip(min=floor))[counted])
        return float(statistic), added @ directions[:, counted]

    def test(self, tested: Flags, given: Flags) -> WaldTest:
        statistic, directions = self.wald(tested, given)
        df = directions.shape[1]
        if df >= self.precision.n_units:
            raise ValueError(
                f"A test of {df} restrictions needs more than {df} groups; got "
                f"{self.precision.n_units}. Test fewer terms."
            )
        if df == 0:
            return WaldTest(0.0, 0, 1.0)
        freedom = max(self.precision.joint(directions), min(df + 2, self.precision.n_units - 1))
        ratio = statistic * (freedom - df + 1) / (freedom * df)
        return WaldTest(statistic, df, float(special.fdtrc(df, freedom - df + 1, ratio)))


def limits(
    centre: Floats, stderr: Floats, freedom: float | Floats, confidence_level: float
) -> Floats:
    """Student's intervals, as an (N, 2) array."""
    level = probability("confidence_level", confidence_level)
    half_width = special.stdtrit(freedom, (1 + level) / 2) * stderr
    return np.column_stack([centre - half_width, centre + half_width])
