"""How many clusters a window holds.

Influence values sum to 0 over a window, so they cancel within a cluster that fills it, as a block
of days can. A standard error needs several clusters in each window.
"""

from dataclasses import dataclass

import numpy as np

from condustat import _core
from condustat._inputs.data import Data
from condustat._types import Floats, Indices
from condustat._windows.support import category_cells

# Clusters that an automatic window aims to meet, if there are so many.
_WANTED = 10


@dataclass(frozen=True)
class Clusters:
    """The clusters of each cell (a combination of categories), and how far they stretch."""

    codes: Floats
    n_rows: Indices
    n_clusters: Indices
    extent: Floats  # along each continuous covariate, as a share of its quantile scale

    @classmethod
    def of(cls, data: Data) -> "Clusters | None":
        if data.groups is None:
            return None
        exact, groups, n = data.covariates.exact, data.groups.astype(np.intp), len(data.z)
        sizes = np.bincount(groups)
        codes, n_rows, n_clusters = np.empty((1, 0)), np.array([n]), np.array([len(sizes)])
        if exact.any():
            codes, cell = category_cells(data.z[:, exact])
            n_rows = np.bincount(cell)
            n_clusters = np.bincount(np.unique(cell * len(sizes) + groups) // len(sizes))
        extent = []
        for column in data.z.T[~exact]:
            shares = _core.midranks(column, None) / n
            within = shares - (np.bincount(groups, shares) / sizes)[groups]
            extent.append(np.sqrt(12 * np.square(within).sum() / max(n - len(sizes), 1)))
        return cls(codes, n_rows, n_clusters, np.array(extent))

    def least_share(self) -> Floats:
        """The share of each cell's rows that a window needs, to meet enough clusters."""
        shares = np.geomspace(1e-6, 1, 200)
        wanted = np.minimum(_WANTED / self.n_clusters, 0.8)
        return shares[self._met(shares).searchsorted(wanted)]

    def in_windows(self, codes: Floats, n_effective: Floats) -> Floats:
        """About how many clusters are in windows of these categories and sizes."""
        cell = (codes[:, None] == self.codes).all(axis=2).argmax(axis=1)
        met = self.n_clusters[cell] * self._met(n_effective / self.n_rows[cell])
        return np.asarray(np.minimum(met, n_effective).clip(min=1))

    def _met(self, shares: Floats) -> Floats:
        """The share of a cell's clusters that a window with this share of its rows meets."""
        side = shares[:, None] ** (1 / max(len(self.extent), 1))
        return np.asarray(np.minimum(side + self.extent, 1).prod(axis=1))
