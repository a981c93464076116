"""A statistic in trailing windows: by sliding where its terms can, and otherwise one by one."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from condustat._functionals.terms import One
from condustat._lazy import lazy
from condustat._sums.local import Options
from condustat._sums.request import Request
from condustat._sums.sliding import (
    can_slide,
    can_slide_variances,
    slide,
    slide_correlation,
    slide_variances,
)
from condustat._types import Flags, Floats, Indices

if TYPE_CHECKING:
    from condustat._functionals.statistic import Statistic
    from condustat._windows.trailing import Trailing

# Values are formed from this many windows' means at a time, which stay in the cache.
_PIECE = 1 << 14


@dataclass
class RollingSums:
    """Everything that the estimates at a timeline's rows depend on."""

    statistic: Statistic
    y_names: tuple[str, ...]
    windows: Trailing
    options: Options
    n_jobs: int | None

    @lazy
    def request(self) -> Request:
        """The windows one by one, for the sums that don't slide."""
        return self.windows.request(self.statistic, self.y_names, self.options, self.n_jobs)

    def values(self) -> tuple[Floats, int]:
        """The estimates, and how many of them are undefined although their windows have rows."""
        statistic, windows, series = self.statistic, self.windows, self.windows.series
        if len(series.y[0]) < statistic.order:
            return np.full(len(series.ranges()[0]), np.nan), 0
        if not can_slide(statistic, series, self.options):
            step = self.request.run()
            return step.value, _count_undefined(step.value, step.empty)

        value = slide_correlation(statistic, series, windows.min_rows, self.options, self.n_jobs)
        if value is not None:
            value[: windows.first] = np.nan
            return value, 0

        means, inexact = self._slide(statistic)
        value, n_undefined = means[0], 0
        if not statistic.is_one_mean:
            value = np.empty(len(value))
            for start in range(0, len(value), _PIECE):
                piece, out = means[:, start : start + _PIECE], value[start : start + _PIECE]
                out[:] = statistic.value_by_term(list(piece))
                if np.isnan(out.min()):
                    n_undefined += _count_undefined(out, np.isnan(piece[0]))
        # Even with no windows left, this checks a g that claims to be symmetric.
        if len(inexact) or statistic.enumerated:
            step = self.request.select(inexact).run()
            value[inexact] = step.value
            n_undefined += _count_undefined(step.value, step.empty)
        return value, n_undefined

    def variances(self) -> Floats | None:
        """Σφ² in each window, or None if that takes a pass over each."""
        statistic, windows = self.statistic, self.windows
        has_rows = len(windows.series.y[0]) >= statistic.order
        if not (has_rows and can_slide_variances(statistic, windows.series, self.options)):
            return None
        means, inexact = self._slide(statistic)
        gradient = statistic.gradient(means.T)
        variances, doubtful = slide_variances(
            statistic, windows.series, gradient, windows.min_rows, self.options, self.n_jobs
        )
        is_defined = np.isfinite(gradient[doubtful]).all(axis=1)
        rest = np.union1d(inexact, doubtful[is_defined])
        if len(rest):
            variances[rest] = self.request.select(rest).run().influence_sums()[:, 0]
        return variances

    def sizes(self) -> Floats:
        """Kish's effective number of rows in each window; 0 where it has too few."""
        if len(self.windows.series.y[0]) == 0:
            return np.zeros(len(self.windows.series.ranges()[0]))
        sizes, inexact = self._slide(One(1))
        if len(inexact):
            sizes[0, inexact] = self.request.select(inexact).run().n_effective
        return np.where(np.isnan(sizes[0]), 0, sizes[0])

    def _slide(self, statistic: Statistic | One) -> tuple[Floats, Indices]:
        """The means, with NaN in the windows that are too short or inexact, and the latter."""
        windows = self.windows
        means, inexact = slide(
            statistic, windows.series, windows.min_rows, self.options, self.n_jobs
        )
        means[:, : windows.first] = means[:, inexact] = np.nan
        return means, inexact[inexact >= windows.first]

    def __getstate__(self) -> dict[str, Any]:
        # The sums are recomputed if needed, and locally: an executor can't travel.
        state = {name: value for name, value in vars(self).items() if name != "request"}
        return state | {"options": replace(self.options, executor=None)}


def _count_undefined(value: Floats, empty: Flags) -> int:
    return int(np.count_nonzero(np.isnan(value) & ~empty))
