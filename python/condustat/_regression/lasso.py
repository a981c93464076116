"""The Lasso: minimise |target − R·b|² + lam·Σ penalty_j·|b_j|, exactly.

Coordinate descent finds the neighbourhood of the solution, but stalls on correlated columns.
Active-set steps then finish the job, and the optimality conditions are checked.
"""

from collections.abc import Iterator

import numpy as np

from condustat import _core
from condustat._types import Flags, Floats
from condustat._warnings import warn

_SWEEPS = 50
# Violations of the optimality conditions, as a share of the penalty.
_SOUGHT, _ACCEPTED = 1e-9, 1e-6
_SINGULAR = 1e-12
_EPSILON = float(np.finfo(np.float64).eps)


class Lasso:
    """A problem whose columns have length 1 or 0. An infinite penalty excludes its column."""

    def __init__(self, factor: Floats, target: Floats, penalty: Floats) -> None:
        self._usable = np.isfinite(penalty) & factor.any(axis=0)
        self._factor, self._penalty = factor[:, self._usable], penalty[self._usable]
        self._target = target
        self._last: tuple[bytes, tuple[Floats, Floats, Floats]] | None = None

    def largest_lam(self) -> float:
        """The least lam that drops every penalised column."""
        free, residual = self._penalty == 0, self._target
        if free.any():
            columns = self._factor[:, free]
            residual = residual - columns @ np.linalg.lstsq(columns, residual)[0]
        pull = np.abs(residual @ self._factor[:, ~free]) / self._penalty[~free]
        return 2 * float(pull.max(initial=0.0))

    def solve(self, lams: Floats) -> Iterator[Floats]:
        """Yield the coefficients for each of a decreasing sequence of positive `lams`."""
        if not self._usable.any():
            yield from np.zeros((len(lams), len(self._usable)))
            return
        b, warned = np.zeros(len(self._penalty)), False
        gram, target = self._factor.T @ self._factor, self._target @ self._factor
        for lam in lams:
            bound = lam / 2 * self._penalty
            b = self._finish(_core.descend(gram, target, bound, b, _SWEEPS), bound)
            if not warned and not self._is_optimal(b, bound):
                warned = True
                warn(
                    f"The Lasso didn't converge at lam = {lam:.3g}: the terms are too nearly "
                    "collinear. Use a larger lam or a smaller basis."
                )
            solution = np.zeros(len(self._usable))
            solution[self._usable] = b
            yield solution

    def _finish(self, start: Floats, bound: Floats) -> Floats:
        """Each step lowers the objective, so no set of signs can come back."""
        b, signs = start.copy(), np.sign(start)
        for _ in range(50 * len(b) + 50):
            active = signs != 0
            step, complete = self._step(active, b[active], (bound * signs)[active])
            closing = step * signs[active] < 0
            distances = -b[active][closing] / step[closing]
            if distances.min(initial=np.inf) <= (1 if complete else np.inf) and closing.any():
                b[active] += distances.min() * step
                leaving = np.flatnonzero(active)[closing][distances.argmin()]
                b[leaving] = signs[leaving] = 0
                continue
            b[active] += step
            pull = self._pull(b)
            excess = np.abs(pull) - bound * (1 + _SOUGHT) - self._rounding(b)
            excess[active] = 0
            if excess.max() <= 0:
                break
            signs[excess.argmax()] = np.sign(pull[excess.argmax()])
        return b

    def _step(self, active: Flags, b: Floats, push: Floats) -> tuple[Floats, bool]:
        """The move to the optimum for these signs; or, if the columns are dependent, a direction
        that keeps the fit and doesn't raise the penalty (and False).
        """
        if self._last is None or self._last[0] != active.tobytes():
            self._last = active.tobytes(), np.linalg.svd(self._factor[:, active])
        left, values, right = self._last[1]
        if np.count_nonzero(values > _SINGULAR) < len(b):
            slope = right[-1] @ push or right[-1] @ np.sign(b)
            return (-right[-1] if slope > 0 else right[-1]), False
        residual = self._target - self._factor[:, active] @ b
        return ((residual @ left[:, : len(b)] - right @ push / values) / values) @ right, True

    def _pull(self, b: Floats) -> Floats:
        return (self._target - self._factor @ b) @ self._factor

    def _rounding(self, b: Floats) -> float:
        """The error of `_pull`, below which no violation can be told from zero."""
        return 4 * _EPSILON * float(np.abs(b).sum() + np.abs(self._target).sum())

    def _is_optimal(self, b: Floats, bound: Floats) -> bool:
        pull = self._pull(b)
        violation = np.where(b == 0, np.abs(pull) - bound, np.abs(pull - bound * np.sign(b)))
        return bool((violation <= _ACCEPTED * bound + 4 * self._rounding(b)).all())
