"""Steps for central differences along one variable, each short enough for its own row."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from condustat._additive.term import Undefined
from condustat._regression.fitted import Fitted
from condustat._regression.linear import Linear
from condustat._types import Columns, Floats

# The first step is this share of the variable's spread, unless rounding needs a longer one.
_STEP, _LEAST_FIRST_STEP = 1e-5, 1e-8
# A step shrinks by this factor until the slope settles, down to that share of the row's value.
_SHRINK, _SETTLED, _LEAST_STEP = 8, 1e-5, 1e-13
# A slope that moves by this much at every step is infinite.
_UNSETTLED = 0.02
# The relative error that differences may have.
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Steps:
    """A step stays within the data's `ends`: beyond them a spline is constant, and a transform may
    be undefined. Rows outside the `limits` are extrapolations, and step freely.
    """

    linear: Linear
    position: int
    spread: float
    ends: Floats
    limits: Floats

    @classmethod
    def along(cls, fitted: Fitted, position: int, values: Floats) -> Self:
        j = position % len(fitted.support.covariates.names)
        ends, limits = fitted.support.ends[:, j], fitted.support.limits[:, j]
        spread = np.ptp(np.quantile(values, [0.25, 0.75])) or np.ptp(ends) or 1.0
        if np.isinf(limits[0]) or not np.ptp(ends):
            ends = np.array([-np.inf, np.inf])
        return cls(fitted.model.linear, position, float(spread), ends, limits)

    def around(self, columns: Columns) -> tuple[Columns, Columns, Floats]:
        """The rows a step below and above, and the distances between them."""
        sizes = np.abs(columns[self.position])
        steps = np.maximum(_STEP * self.spread, _LEAST_FIRST_STEP * sizes)
        least = _LEAST_STEP * np.where(sizes > 0, sizes, self.spread)
        rows, trial, changes = np.arange(len(steps)), steps.copy(), np.full(len(steps), np.inf)
        some, slopes = columns, self._slopes(columns, steps)
        # Where a slope is 0, its change is judged against those of the other rows.
        floor = 1e-3 * float(np.abs(slopes).sum(where=np.isfinite(slopes))) / len(slopes) + 1e-300
        while len(rows):
            finer = self._slopes(some, trial / _SHRINK)
            change = np.abs(finer - slopes) / (np.abs(finer) + floor)
            better = change < changes[rows]
            steps[rows[better]], changes[rows[better]] = trial[better], change[better]
            again = ~(change <= _SETTLED) & (trial > _SHRINK**2 * least[rows])
            rows, trial, slopes = rows[again], trial[again] / _SHRINK, finer[again]
            some = [column[again] for column in some]
        if (changes > _UNSETTLED).any():
            raise Undefined(
                "A term has no finite slope at some rows, as a square root has none at 0. Compare "
                "average() at two values instead.",
                changes > _UNSETTLED,
            )
        return self._sides(columns, steps)

    def without_rounding(self, derivatives: Floats) -> Floats:
        """Remove a component in the design's null space, if it is only finite-difference error."""
        linear, count = self.linear, len(self.linear.centre)
        scaled = derivatives[:count] / linear.length
        lost = linear.undetermined @ (scaled @ linear.undetermined) * linear.factor.any(axis=0)
        is_rounding = np.linalg.norm(lost) < _ROUNDING * np.linalg.norm(scaled)
        return np.append(
            derivatives[:count] - is_rounding * lost * linear.length, derivatives[count:]
        )

    def _sides(self, columns: Columns, steps: Floats) -> tuple[Columns, Columns, Floats]:
        x, (low, high), (least, most) = columns[self.position], self.ends, self.limits
        below, above = x - steps, x + steps
        np.maximum(below, low, out=below, where=x >= least)
        np.minimum(above, high, out=above, where=x <= most)
        before, after = columns[: self.position], columns[self.position + 1 :]
        return [*before, below, *after], [*before, above, *after], above - below

    @np.errstate(all="ignore")
    def _slopes(self, columns: Columns, steps: Floats) -> Floats:
        below, above, widths = self._sides(columns, steps)
        return (self._total(above) - self._total(below)) / widths

    def _total(self, columns: Columns) -> Floats:
        """The sum of the variable's terms in standard units; NaN where one is undefined."""
        own = [each is None or self.position in each for each in self.linear.terms.uses]
        try:
            return self.linear.terms.combine(columns, own / self.linear.length)
        except Undefined as error:
            total, defined = np.full(len(columns[0]), np.nan), ~error.rows
            if defined.any():
                total[defined] = self._total([column[defined] for column in columns])
            return total
