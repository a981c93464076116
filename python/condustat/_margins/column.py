"""One column of y: its ties and its normal scores."""

import numpy as np
from scipy.special import ndtri

from condustat import _core
from condustat._lazy import lazy
from condustat._types import Floats, Indices


class Column:
    def __init__(self, y: Floats, n_jobs: int | None) -> None:
        self.y, self._n_jobs = np.ascontiguousarray(y), n_jobs

    @lazy
    def _sorted(self) -> tuple[Floats, Indices, Indices | None]:
        """The values in order, their rows, and if some are tied where each distinct one starts."""
        values, order = _core.sort(self.y, self._n_jobs)
        is_new = values[1:] != values[:-1]
        starts = None if is_new.all() else np.flatnonzero(np.r_[True, is_new])
        return values, order.astype(np.intp), starts

    def tie_share(self, but_zeros: bool = False) -> float:
        """The share of the pairs of rows that are tied."""
        values, _, starts = self._sorted
        if starts is None:
            return 0.0
        sizes = np.diff(starts, append=len(values)) * ((values[starts] != 0) | (not but_zeros))
        return float(sizes @ (sizes - 1.0)) / len(values) ** 2

    def scores(self, rows: Indices | slice) -> Floats:
        """The normal scores of some rows."""
        return ndtri((self._ranks[rows] + 0.5) / len(self.y))

    def broken_line(self, knots: Floats, heights: Floats) -> Floats:
        """A broken line in the normal scores, at every row."""
        n = len(self.y)
        # Scores are smooth in the rank but for the tails, so they are needed at few ranks.
        tails = np.unique(np.geomspace(1, n, 4000).round()) - 1
        ranks = np.unique(np.r_[tails, n - 1 - tails])
        line = np.interp(ndtri((ranks + 0.5) / n), knots, heights)
        return self._by_row(np.interp(self._midranks, ranks, line))

    @lazy
    def _midranks(self) -> Floats:
        """From 0, in order."""
        values, _, starts = self._sorted
        if starts is None:
            return np.arange(len(values), dtype=np.float64)
        sizes = np.diff(starts, append=len(values))
        return np.repeat(starts + (sizes - 1) / 2, sizes)

    @lazy
    def _ranks(self) -> Floats:
        return self._by_row(self._midranks)

    def _by_row(self, ordered: Floats) -> Floats:
        values = np.empty(len(ordered))
        values[self._sorted[1]] = ordered
        return values
