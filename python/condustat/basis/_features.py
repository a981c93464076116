"""Families of functions of one variable, from which the terms of a basis are built."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from condustat._types import Floats


@dataclass(frozen=True)
class Features(ABC):
    """A numbered family of functions, one for each name."""

    names: tuple[str, ...]

    @abstractmethod
    def table(self, x: Floats, count: int) -> Floats:
        """The first `count` functions at x, as a (count, N) array."""

    def combine(self, x: Floats, coef: Floats) -> Floats:
        """The sum of the first functions, times `coef`."""
        return coef @ self.table(x, len(coef))


@dataclass(frozen=True)
class Unit:
    """The affine map of [low, high] onto [0, 1]."""

    low: float
    high: float

    def __call__(self, x: Floats) -> Floats:
        return (x - self.low) / (self.high - self.low or 1.0)


@dataclass(frozen=True)
class Powers(Features):
    def table(self, x: Floats, count: int) -> Floats:
        return _powers(x, count)

    def combine(self, x: Floats, coef: Floats) -> Floats:
        total: Floats = coef[-1] * x
        for value in coef[-2::-1]:  # Horner's rule
            total += value
            total *= x
        return total


@dataclass(frozen=True)
class LegendrePolynomials(Features):
    """Degrees 1, 2, ... of the variable, once `to_unit` has mapped it onto [0, 1]."""

    to_unit: Callable[[Floats], Floats]

    def table(self, x: Floats, count: int) -> Floats:
        rows = np.empty((count + 1, len(x)))
        rows[0], rows[1] = 1, 2 * self.to_unit(x) - 1
        # Bonnet's recurrence, in place.
        for degree in range(2, count + 1):
            row = np.multiply(rows[1], rows[degree - 1], out=rows[degree])
            row *= (2 * degree - 1) / (degree - 1)
            row -= rows[degree - 2]
            row *= (degree - 1) / degree
        return rows[1:]


@dataclass(frozen=True)
class Waves(Features):
    """The sine and the cosine of each harmonic in turn."""

    to_cycles: Unit

    def table(self, x: Floats, count: int) -> Floats:
        harmonics = _powers(np.exp(2j * np.pi * self.to_cycles(x)), (count + 1) // 2)
        return np.stack([harmonics.imag, harmonics.real], axis=1).reshape(-1, len(x))[:count]


@dataclass(frozen=True)
class BSplines(Features):
    """All the B-splines but the first, which the intercept replaces. Constant beyond the ends."""

    knots: Floats
    degree: int

    def table(self, x: Floats, count: int) -> Floats:
        return self._evaluate(x, np.eye(len(self.names) + 1)[:, 1 : count + 1]).T

    def combine(self, x: Floats, coef: Floats) -> Floats:
        return self._evaluate(x, np.pad(coef, (1, len(self.names) - len(coef))))

    def _evaluate(self, x: Floats, coef: Floats) -> Floats:
        from scipy.interpolate import BSpline

        spline = BSpline.construct_fast(self.knots, np.ascontiguousarray(coef), self.degree)
        return np.asarray(spline(np.clip(x, self.knots[0], self.knots[-1])))


@dataclass(frozen=True)
class Steps(Features):
    cuts: Floats

    def table(self, x: Floats, count: int) -> Floats:
        return (x >= self.cuts[:count, None]).astype(np.float64)


@dataclass(frozen=True)
class Exponentials(Features):
    rates: Floats
    to_unit: Unit

    def table(self, x: Floats, count: int) -> Floats:
        return np.exp(self.rates[:count, None] * self.to_unit(x))


def _powers(x: Floats, count: int) -> Floats:
    rows = np.empty((count, len(x)), x.dtype)
    rows[0] = x
    for power in range(1, count):
        np.multiply(rows[power - 1], x, out=rows[power])
    return rows
