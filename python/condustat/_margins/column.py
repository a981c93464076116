"""One column of y: its ties and its normal scores."""

import numpy as np
from scipy.special import ndtri

from condustat import _core
from condustat._lazy import lazy
from condustat._types import Codes, Flags, Floats, Indices
from condustat._windows.resize import least_rows


class RankedColumn:
    def __init__(self, y: Floats, n_jobs: int | None) -> None:
        self.y, self._n_jobs = np.ascontiguousarray(y), n_jobs

    @lazy
    def _sorted(self) -> tuple[Floats, Codes, Indices | None]:
        """The values in order, their rows, and if some are tied where each distinct one starts."""
        values, order = _core.sort(self.y, self._n_jobs)
        is_new = values[1:] != values[:-1]
        return values, order, None if is_new.all() else np.flatnonzero(np.r_[True, is_new])

    def tie_share(self, but_zeros: bool = False) -> float:
        """The share of the pairs of rows that are tied."""
        values, _, starts = self._sorted
        if starts is None:
            return 0.0
        sizes = np.diff(starts, append=len(values)) * ((values[starts] != 0) | (not but_zeros))
        return float(sizes @ (sizes - 1.0)) / len(values) ** 2

    def is_heaped(self, but_zeros: bool = False) -> bool:
        """Ties that are rarer than 1/√n among pairs can't move θ by a standard error."""
        return self.tie_share(but_zeros) ** 2 * len(self.y) > 1

    def scores(self, rows: Indices | slice) -> Floats:
        """The normal scores of some rows' midranks."""
        y, values = self.y[rows], self._sorted[0]
        order, scores = np.argsort(y), np.empty(len(y))
        y = y[order]
        below = values.searchsorted(y)
        twice = below + (below + 1 if self._sorted[2] is None else values.searchsorted(y, "right"))
        scores[order] = ndtri(twice / (2 * len(values)))
        return scores

    def broken_line(self, knots: Floats, heights: Floats) -> Floats:
        """A piecewise linear function of the normal scores, at every row."""
        n, (_, order, starts) = len(self.y), self._sorted
        # Scores are smooth in the rank but for the tails, so they are needed at few ranks.
        tails = np.unique(np.geomspace(1, n, 4000).round().astype(np.intp)) - 1
        ranks = np.unique(np.r_[tails, n - 1 - tails])
        line, gaps = np.interp(ndtri((ranks + 0.5) / n), knots, heights), np.diff(ranks)
        ordered = np.repeat(np.r_[line[0], np.diff(line) / gaps], np.r_[1, gaps])
        np.cumsum(ordered, out=ordered)
        if starts is not None:
            sizes = np.diff(starts, append=n)
            ordered = np.repeat(np.add.reduceat(ordered, starts) / sizes, sizes)
        values = np.empty(n)
        values[order] = ordered
        return values


def in_constant_stretch(y: Floats, location: Floats) -> Flags:
    """Where a window's worth of rows with neighbouring locations share one value, as between rare
    events. Their residuals are only fitting error, and would create a false correlation.
    """
    rows, found = least_rows(len(y), 1), np.zeros(len(y), np.bool_)
    if np.count_nonzero(np.diff(np.sort(y)) == 0) + 1 < rows:
        return found
    order = np.argsort(location)
    starts = np.flatnonzero(np.diff(location[order], prepend=-np.inf))
    low, high = (extreme.reduceat(y[order], starts) for extreme in (np.minimum, np.maximum))
    # Rows of one location have no order, so they count only if all of them are alike.
    runs = np.cumsum(np.diff(np.where(low == high, low, np.nan), prepend=np.nan) != 0)
    sizes = np.diff(starts, append=len(y))
    found[order] = (np.bincount(runs, sizes * (low == high)) >= rows)[runs].repeat(sizes)
    return found
