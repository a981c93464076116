"""From a quantity's influence values to its standard error, and on to its interval."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from condustat._functionals.statistic import ROUNDING
from condustat._functionals.traits import Range
from condustat._inference.dependence import Dependence
from condustat._inference.freedom import satterthwaite
from condustat._inference.sandwich import RowScores, Sandwich
from condustat._inference.uncertainty import Uncertainty
from condustat._lazy import lazy
from condustat._sums.regressors import Factor, Regressors
from condustat._types import Floats

# If no unit has one part in this many of its group's weight, leverage moves a limit by under 0.1%.
_PLENTY = 1000


class Measured(NamedTuple):
    """A value and its errors. Limits use `corrected_stderr`, which allows for few units."""

    value: float
    stderr: float
    corrected_stderr: float
    freedom: float
    trials: float


@dataclass(frozen=True)
class StandardErrors:
    """The standard errors of quantities that belong to one group or two.

    Such a quantity is the sum of a mean over each of those groups, with the rows' `shares`. `roles`
    number those groups from 1, and the other rows have a 0.
    """

    dependence: Dependence
    roles: Floats
    shares: Floats
    n_jobs: int | None

    def measure(self, value: float, influence: Floats, size: float) -> Measured:
        """An error that is tiny beside the `size` of the groups' values is rounding."""
        if np.isnan(value):
            return Measured(*[np.nan] * 5)
        units, bread, totals = self.dependence.units, self._bread, self._by_unit(influence)
        variance = squares = float(totals @ totals)
        if units.strata is not None:
            variance = Sandwich(self._rows(influence), bread, units).covariances()[0].sum()
        elif units.labels is not None:
            variance *= units.size / units.freedom  # As in `estimate`.
        if variance <= (ROUNDING * size) ** 2:
            return Measured(value, np.nan, 0.0, units.freedom, self._trials)
        stderr = corrected_stderr = variance**0.5
        if max(self._largest, 1 / units.freedom) < 1 / _PLENTY:
            count, parts = np.array(units.freedom), np.square(totals) / squares
            freedom = float(satterthwaite(count, count * (parts @ parts)))
        else:
            noise = self.dependence.noise(self._rows(influence), np.eye(len(bread)), bread, bread)
            found = noise.uncertainty(np.zeros(1), np.ones((1, len(bread))))
            corrected_stderr, freedom = float(found.stderr[0]), float(found.freedom[0])
        stderr = stderr if corrected_stderr < np.inf else np.nan
        return Measured(value, stderr, corrected_stderr, freedom, self._trials)

    def _rows(self, influence: Floats) -> RowScores:
        return RowScores(self._x, self.shares, influence, self.shares / self.shares.mean())

    def _by_unit(self, values: Floats) -> Floats:
        labels = self.dependence.units.labels
        return values if labels is None else np.bincount(labels, values).astype(np.float64)

    @lazy
    def _bread(self) -> Floats:
        return np.diag(np.sign(np.arange(self.roles.max() + 1)))

    @lazy
    def _x(self) -> Regressors:
        count = len(self._bread)
        return Regressors([[Factor(self.roles, count)]], np.eye(count), self.n_jobs)

    @lazy
    def _largest(self) -> float:
        return float(self._by_unit(self.shares).max())

    @lazy
    def _trials(self) -> float:
        return float(1 / self._x.sums(np.square(self.shares))[1:].max())


def uncertainty_of(measured: list[Measured], allowed: Range) -> Uncertainty:
    """Wilson's limits within a finite range, and limits for the log of a positive value."""
    value, reported, stderr, freedom, trials = np.array(measured).T
    (low, high), link = allowed
    if np.isfinite(high - low) and link != "identity":
        return Uncertainty(value, stderr, freedom, 0.0, (low, high), trials, estimate=value)
    stderr = np.where(np.isnan(reported) & ~np.isnan(value), np.inf, stderr)
    if link != "log":
        return Uncertainty(value, stderr, freedom, bounds=(low, high), estimate=value)
    with np.errstate(all="ignore"):
        centre, stderr = np.log(value.clip(min=0)), np.where(value <= 0, np.inf, stderr / value)
    return Uncertainty(centre, stderr, freedom, transform=np.exp, estimate=value)
