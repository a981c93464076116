"""The Lasso on a model's linear terms, its path, and the choice of lam.

With the constant and the smooths profiled out, the first step's equations leave the criterion
|target − factor·b|², where b is each coefficient times its term's length.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from condustat._inference.hypotheses import wald_statistic
from condustat._lazy import lazy
from condustat._regression.first_step import Solved
from condustat._regression.lasso import Lasso
from condustat._regression.linear import TruncatedSVD
from condustat._types import Flags, Floats

# The adaptive path is long, since a term enters at the square of its size.
_PATH_STEPS, _PATH_DECADES = 65, 8
_RIDGE = 1e-3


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
class SecondStep:
    """`delta` is the exponent of the adaptive weights, or None for the plain Lasso."""

    solved: Solved
    standardize: bool
    delta: float | None

    @lazy
    def _to_target(self) -> Floats:
        """From the parameters to the target."""
        own, bread = self.solved.model.free_parameters, self.solved.fit.bread
        root = np.linalg.inv(np.linalg.cholesky(bread[own, own] * self.solved.total_weight))
        return np.asarray(root @ np.eye(len(bread))[own])

    @lazy
    def _from_target(self) -> Floats:
        """How all the parameters follow a change in the fitted target."""
        return self.solved.fit.bread @ self._to_target.T * self.solved.total_weight

    @lazy
    def _factor(self) -> Floats:
        model = self.solved.model
        return self._to_target[:, model.free_parameters] @ model.free.factor

    @lazy
    def _target(self) -> Floats:
        return self._to_target @ self.solved.fit.parameters

    @lazy
    def rounding(self) -> float:
        """The rounding error of the target."""
        parameters, gram = self.solved.fit.parameters, self.solved.noise.gram
        return 1e-13 * math.sqrt(abs(parameters @ gram @ parameters) / self.solved.total_weight)

    @lazy
    def _covariance(self) -> Floats:
        combinations = self._to_target @ self.solved.fit.bread
        return combinations @ self.solved.noise.robust @ combinations.T

    @lazy
    def _least_squares(self) -> Floats:
        """The unpenalised b; the shortest one if the columns are collinear."""
        b = TruncatedSVD.of(self._factor).pseudo_inverse() @ self._target
        return np.where(self._factor.any(axis=0), b, 0.0)

    @lazy
    def _penalty(self) -> Floats:
        linear = self.solved.model.free
        penalty = (linear.spread if self.standardize else 1) / linear.length
        if self.delta is None:
            return penalty
        pilot = np.abs(self._least_squares)
        if len(linear.ill_conditioned):  # Least squares is noise there, so a ridge stands in.
            left, values, right = TruncatedSVD.of(self._factor)
            pilot = np.abs((self._target @ left * values / (values**2 + _RIDGE)) @ right)
        # A coefficient that is zero but for rounding, as symmetry makes some, never enters.
        null = pilot <= self.rounding
        size = np.where(null | (penalty == 0), 1, pilot * penalty)
        return np.where(null, np.inf, penalty / size**self.delta)

    def coefficients(self, b: Floats) -> Floats:
        """The intercept, and then each term's coefficient."""
        model = self.solved.model
        parameters = self.solved.fit.parameters + self._from_target @ (
            self._factor @ b - self._target
        )
        smooth = parameters[model.free_parameters.stop :]
        smooth[np.abs(smooth) <= self.rounding] = 0
        coefficients = model.coefficients(parameters, b / model.free.length)
        coefficients[0] += model.offset
        return coefficients

    def refit(self, kept: Flags) -> tuple[Floats, Flags]:
        """From the parameters to the coefficients of the fit on the kept terms alone, and the kept
        terms that the design can't tell from the others.
        """
        model, span = self.solved.model, TruncatedSVD.of(self._factor[:, kept])
        to_b, unknown = np.zeros((len(kept), len(self._from_target))), np.zeros(len(kept), np.bool_)
        to_b[kept] = span.pseudo_inverse() @ self._to_target
        unknown[kept] = np.linalg.norm(span.null_space(), axis=1) > 1e-5
        moved = self._from_target @ (self._factor @ to_b - self._to_target)
        return model.coefficients(
            np.eye(len(moved)) + moved, to_b / model.free.length[:, None]
        ), unknown

    def restrictions(self, tested: Flags) -> Floats:
        """The combinations of the parameters that are 0 if the tested terms add nothing."""
        return self._beyond(~tested).T @ self._to_target

    def solve(self, lam: float) -> Floats:
        if lam == 0:
            return self._least_squares
        lasso = self._lasso()
        # A few warm starts on the way down are faster than one cold one.
        above = lasso.largest_lam() * np.logspace(-0.5, 0.5 - _PATH_DECADES, _PATH_DECADES)
        return [*lasso.solve(np.r_[above[above > lam], lam])][-1]

    def choose(self, rule: str) -> tuple[float, Floats]:
        """The best lam by "bic" or "cp", and its b. Both take the noise from the scores."""
        support, least, best = None, math.inf, (0.0, np.empty(0))
        for lam, b in zip(*self._trace(), strict=True):
            kept = b != 0
            if support != (support := kept.tobytes()):
                dropped = self._beyond(kept)
                covariance = dropped.T @ self._covariance @ dropped
                if rule == "cp":
                    charge = 2 * float(np.trace(self._covariance) - np.trace(covariance))
                else:
                    charge = math.log(self.solved.noise.n_units) * kept.sum()
                    misfit = wald_statistic(self._target @ dropped, covariance, self.rounding**2)[0]
                # Later points keep more terms, give or take a few, so none of them can win.
                if charge > 2 * least:
                    break
            if rule == "cp":
                misfit = float(np.square(self._target - self._factor @ b).sum())
            if misfit + charge <= least:  # Among equal scores, the one that shrinks least.
                least, best = misfit + charge, (float(lam), b)
        return best

    def path(self) -> Path:
        lams, solutions = self._trace()
        table, model = np.array([*map(self.coefficients, solutions)]), self.solved.model
        scale = np.r_[model.linear.spread, np.ones(len(model.smooth_of_column))]
        return Path(lams, table[:, 1:], table[:, 0], scale)

    def _beyond(self, kept: Flags) -> Floats:
        """The directions of the target that the kept terms can't fit."""
        base = TruncatedSVD.of(self._factor[:, kept]).left
        return np.asarray(np.linalg.qr(base, mode="complete")[0][:, base.shape[1] :])

    def _trace(self) -> tuple[Floats, Iterator[Floats]]:
        """The path runs on until the penalty moves the fit by far less than the noise does."""
        lasso = self._lasso()
        first = lasso.largest_lam() * (1 + 1e-9) or 1.0  # Rounding must let no term in.
        push = np.where(np.isfinite(self._penalty), self._penalty, 0) * np.sign(self._least_squares)
        shift = np.linalg.norm(push @ TruncatedSVD.of(self._factor).pseudo_inverse()) * first
        noise = math.sqrt(max(np.trace(self._covariance), 0))
        decades = (
            math.log10(100 * shift / noise)
            if shift and noise and not len(self.solved.model.free.ill_conditioned)
            else 0
        )
        lams = first * np.logspace(0, -np.clip(decades, _PATH_DECADES, 24), _PATH_STEPS)
        return lams, lasso.solve(lams)

    def _lasso(self) -> Lasso:
        return Lasso(self._factor, self._target, self._penalty)
