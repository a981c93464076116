"""A function f(a + b) of two rows' linear predictors, tabulated on an even grid.

Cubics interpolate it to about 1e-11. A sum over all the other rows is then a convolution on the
grid. For a sum over the rows with a larger y, the core needs f as a sum of products u(a)·v(b).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft

from condustat._sums.regressors import Factor, Regressors
from condustat._types import Floats, Indices

# The cubics through the nodes −1, 0, 1 and 2, on the interval from 0 to 1.
_LAGRANGE = np.linalg.inv(np.vander(np.arange(-1.0, 3), increasing=True))[None].copy()
_RANK_TOLERANCE = 1e-13
# The rank of a table grows with its grid. Beyond this size, `low_rank` loses its accuracy.
RESOLVED_NODES = 30_000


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

    def take(self, rows: slice) -> "Grid":
        """Some of the rows, with only the nodes that they need."""
        part = Grid.of(self.rows.blocks[0][0].values[rows], 1.0, self.rows.n_jobs)
        return part._replace(first=self.first + 1 + part.first)


def convolved(table: Floats, moments: Floats) -> Floats:
    """Σ_l table[k + l]·moments[l], for each node k of the other grid."""
    if _is_wide(table, moments):
        u, v = low_rank(table, len(table) + 1 - len(moments))
        return u @ (v.T @ moments)
    size = fft.next_fast_len(len(table), real=True)
    spectrum = fft.rfft(table, size)[:, None] * fft.rfft(moments[::-1], size, axis=0)
    return np.asarray(fft.irfft(spectrum, size, axis=0)[len(moments) - 1 : len(table)])


def bilinear(table: Floats, own: Floats, other: Floats) -> Floats:
    """Σ_kl table[k + l]·own[k]·other[l]ᵀ."""
    if not _is_wide(table, other):
        return own.T @ convolved(table, other)
    u, v = low_rank(table, len(own))
    return (u.T @ np.ascontiguousarray(own)).T @ (v.T @ other)


def _is_wide(table: Floats, moments: Floats) -> bool:
    """Factorising the table pays if the moments have more columns than it has Chebyshev nodes."""
    size = max(len(moments), len(table) + 1 - len(moments))
    return size <= RESOLVED_NODES and moments.shape[1] >= _n_chebyshev_nodes(size)


def low_rank(table: Floats, n_own: int) -> tuple[Floats, Floats]:
    """u and v with table[k + l] = u[k]·v[l], for k below `n_own`.

    This is a cross approximation on Chebyshev nodes, whose number grows with the range.
    """
    n_other = len(table) + 1 - n_own
    if np.ptp(table) <= _RANK_TOLERANCE * np.abs(table).max():
        return np.full((n_own, 1), table[0]), np.ones((n_other, 1))
    own, other = _chebyshev_nodes(n_own), _chebyshev_nodes(n_other)
    left, values, right = np.linalg.svd(table[own[:, None] + other], full_matrices=False)
    kept = values > _RANK_TOLERANCE * values[0]
    windows = np.lib.stride_tricks.sliding_window_view
    return (
        windows(table, n_own)[other].T @ (right[kept].T / values[kept]),
        windows(table, n_other)[own].T @ left[:, kept],
    )


def _n_chebyshev_nodes(size: int) -> int:
    return min(32 + size // 32, 600)


def _chebyshev_nodes(size: int) -> Indices:
    count = _n_chebyshev_nodes(size)
    return np.unique(
        np.round((size - 1) * np.sin(np.linspace(0, np.pi / 2, count)) ** 2).astype(np.intp)
    )
