"""Sums of f(a_i + b_j) over all pairs of rows, or over those in the order of y, in O(n).

f is interpolated by cubics on an even grid, which is exact to about 1e-11. A sum over all j is then
a convolution on the grid. A sum over the j with a larger y splits f into products u(a)·v(b), each
of which takes a running total.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from condustat._sums.regressors import Factor, Regressors
from condustat._types import Codes, Floats, Indices

# The cubics through the nodes −1, 0, 1 and 2, on the interval from 0 to 1.
_LAGRANGE = np.linalg.inv(np.vander(np.arange(-1.0, 3), increasing=True))[None].copy()
_RANK_TOLERANCE = 1e-13
# Numbers in the running totals of one range of rows.
_IN_CACHE = 1 << 18


class Grid(NamedTuple):
    """Interpolation at each row's value, from the nodes at `first`, `first` + 1, ... steps."""

    rows: Regressors
    first: int
    size: int

    @classmethod
    def of(cls, values: Floats, step: float, n_jobs: int | None) -> "Grid":
        places = values / step
        low, high = math.floor(places.min()) - 1, math.ceil(places.max()) + 1
        places -= low
        rows = Regressors([[Factor(places, high - low, _LAGRANGE)]], np.empty((0, 0)), n_jobs)
        return cls(rows, low - 1, high - low + 3)

    def at_rows(self, table: Floats, rows: slice = slice(None)) -> Floats:
        """Interpolate each column of a table on the nodes."""
        return self.rows.take(rows).raw.times(table)


def convolved(table: Floats, moments: Floats) -> Floats:
    """Σ_l table[k + l]·moments[l], for each node k of the other grid."""
    size = fft.next_fast_len(len(table), real=True)
    spectrum = fft.rfft(table, size)[:, None] * fft.rfft(moments[::-1], size, axis=0)
    return np.asarray(fft.irfft(spectrum, size, axis=0)[len(moments) - 1 : len(table)])


class LowRank(NamedTuple):
    """table[k + l] = own[k]·other[l]. A row beyond counts `beyond` times, and a tied one `tied`."""

    own: Floats
    other: Floats
    beyond: float
    tied: float

    @classmethod
    def of(cls, table: Floats, n_own: int, beyond: float, tied: float) -> "LowRank":
        """A cross approximation on Chebyshev's nodes, whose number grows with the range."""
        n_other = len(table) + 1 - n_own
        if np.ptp(table) <= _RANK_TOLERANCE * np.abs(table).max():
            return cls(np.full((n_own, 1), table[0]), np.ones((n_other, 1)), beyond, tied)
        own, other = _chebyshev_nodes(n_own), _chebyshev_nodes(n_other)
        left, values, right = np.linalg.svd(table[own[:, None] + other], full_matrices=False)
        kept = values > _RANK_TOLERANCE * values[0]
        windows = np.lib.stride_tricks.sliding_window_view
        return cls(
            windows(table, n_own)[other].T @ (right[kept].T / values[kept]),
            windows(table, n_other)[own].T @ left[:, kept],
            beyond,
            tied,
        )


class Ties(NamedTuple):
    """For rows in the order of y: each one's distinct value, and where each value's rows start."""

    codes: Codes
    starts: Indices  # and then n

    @classmethod
    def of(cls, ordered: Floats) -> "Ties":
        is_new = np.r_[True, ordered[1:] != ordered[:-1]]
        return cls(
            np.cumsum(is_new, dtype=np.uint32) - 1, np.r_[np.flatnonzero(is_new), len(ordered)]
        )

    @property
    def any(self) -> bool:
        return len(self.starts) <= len(self.codes)

    def ranges(self, length: int) -> Iterator[slice]:
        """Ranges of about `length` rows that split no ties."""
        edges = np.unique(np.r_[self.starts[self.codes[::length]], len(self.codes)])
        return map(slice, edges[:-1].tolist(), edges[1:].tolist())


def ordered_sums(
    parts: Sequence[LowRank],
    grids: tuple[Grid, Grid],
    ties: Ties,
    weights: Floats,
    values: Regressors,
    upwards: bool,
) -> Iterator[tuple[slice, Floats]]:
    """For each row i, Σ weights[j]·f·(raw row j of `values`) over the rows j above it, or below.

    `grids` are those of i and of j. The sums come for a range of rows at a time.
    """
    length = max(_IN_CACHE // (len(values.transform) + 8), 256)
    own, other = (np.hstack([part[side] for part in parts]) for side in (0, 1))
    beyond, tied = (np.concatenate([np.full(p.own.shape[1], p[k]) for p in parts]) for k in (2, 3))
    passed = np.zeros((len(beyond), len(values.transform)))
    totals = other.T @ grids[1].rows.raw.cross(values.raw, weights) if upwards else passed
    for rows in ties.ranges(length):
        codes, inside = ties.codes[rows] - ties.codes[rows.start], values.take(rows).raw
        count, tables = int(codes[-1]) + 1, []
        for f, factor in enumerate(grids[1].at_rows(other, rows).T):
            sums = inside.sums_by_label(weights[rows] * factor, codes, 0, count)
            running = np.cumsum(sums, axis=0)
            running += passed[f]
            passed[f] = running[-1]
            running = np.subtract(totals[f], running, out=running) if upwards else running - sums
            running *= beyond[f]
            running += tied[f] * sums
            tables.append(running)
        for start in range(0, len(codes), length):
            piece = slice(rows.start + start, min(rows.start + start + length, rows.stop))
            local = slice(start, start + length)
            own_codes = local if count == len(codes) else codes[local]
            factors = grids[0].at_rows(own, piece)
            total = factors[:, :1] * tables[0][own_codes]
            for f in range(1, len(tables)):
                total += factors[:, f : f + 1] * tables[f][own_codes]
            yield piece, total


def _chebyshev_nodes(size: int) -> Indices:
    count = min(32 + size // 32, 600)
    return np.unique(
        np.round((size - 1) * np.sin(np.linspace(0, np.pi / 2, count)) ** 2).astype(np.intp)
    )
