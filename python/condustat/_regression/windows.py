"""How many rows an automatic window holds, and the grid of such windows."""

import math
from typing import NamedTuple

import numpy as np

from condustat._functionals.statistic import Statistic
from condustat._inputs.data import Data
from condustat._regression.clusters import Clusters
from condustat._regression.quantile_scale import Scales
from condustat._sums.kernels import KERNELS
from condustat._types import Floats, Indices
from condustat._windows.support import category_cells

# Half-width over spacing. Near these two ratios, every row gets the same total weight from the
# windows. The second takes fewer points, which counts on tuples and with three covariates.
_DENSE, _SPARSE = 1.23, 0.8
_MOST_POINTS = 2000
_MOST_POINTS_ON_TUPLES = 400
# Along one axis on tuples, where the cost is rows × points: for a given basis, and the default.
_MOST_STEPS_ON_TUPLES = (32, 48)
_MOST_TUPLES = 6400
# Evaluations of g that the windows of an enumerated functional aim to stay within.
_MOST_WORK = 1e9


class Cells(NamedTuple):
    """The combinations of categories that occur, each with its windows' half-width on [0, 1]."""

    codes: Floats
    n_rows: Indices
    half_width: Floats


def size_windows(statistic: Statistic, data: Data, clusters: Clusters | None) -> Cells:
    """Undersmooth: the second step averages the noise away, but not the bias."""
    exact, n = data.covariates.exact, len(data.z)
    codes, n_rows = np.empty((1, 0)), np.array([n])
    if exact.any():
        codes, cell = category_cells(data.z[:, exact])
        n_rows = np.bincount(cell)
    p = max(int((~exact).sum()), 1)
    informative = n_rows * _informative_share(statistic, data)
    # h ∝ n^(−1/(p + 2)); the floor leaves enough rows for a standard error in every window.
    in_window = np.maximum(0.6 * informative ** (2 / (p + 2)), 15 * max(statistic.order, 2))
    if statistic.diagonal_only and not statistic.ordinal and statistic.order > 2:
        # A ratio of high moments, such as the kurtosis, is much biased in a small window.
        in_window = np.maximum(in_window, np.minimum(statistic.order * in_window, informative / 4))
    if data.groups is not None:
        # Pairs from one cluster bias a window's estimate by their share of its pairs.
        in_window *= min(math.sqrt(n / (data.groups.max() + 1)), 3)
    if statistic.enumerated and statistic.order > 1:
        affordable = (_MOST_WORK / n) ** (1 / (statistic.order - 1))
        in_window = np.minimum(in_window, max(affordable, 6 * statistic.order))
    if clusters is not None:
        in_window = np.maximum(in_window, clusters.least_share() * informative)
    return Cells(codes, n_rows, np.minimum(in_window / informative, 1) ** (1 / p) / 2)


def grid_steps(
    cells: Cells, n_continuous: int, on_tuples: bool, flexible: bool
) -> tuple[Indices, float]:
    """The number of points along each axis of each cell, and the half-width over their spacing."""
    overlap = _SPARSE if on_tuples or n_continuous > 2 else _DENSE
    steps, most = overlap / cells.half_width + 1, _MOST_POINTS
    if on_tuples:
        steps, most = steps.clip(max=_MOST_STEPS_ON_TUPLES[flexible]), _MOST_POINTS_ON_TUPLES
    if n_continuous:
        steps *= min(most / (steps**n_continuous).sum(), 1) ** (1 / n_continuous)
    return np.maximum(steps + 0.499, 3).astype(np.intp), overlap


def grid(cells: Cells, steps: Indices, data: Data) -> tuple[Floats, Indices]:
    """Even points on [0, 1] along each continuous axis of each cell, and the cell of each."""
    exact = data.covariates.exact
    p, blocks = int((~exact).sum()), []
    for codes, count in zip(cells.codes, steps, strict=True):
        block = np.empty((count**p, len(exact)))
        block[:, exact] = codes
        block[:, ~exact] = np.indices((count,) * p).reshape(p, len(block)).T / (count - 1)
        blocks.append(block)
    return np.concatenate(blocks), np.repeat(np.arange(len(steps)), steps**p)


def balanced_tuples(n_points: int, order: int, n_rows: int) -> Indices:
    """Every tuple, or a subset in which each point fills each slot equally often.

    Points may repeat: with two categories, θ(a, a) can't be had from θ(a, b) and θ(b, a).
    """
    if n_points**order <= _MOST_TUPLES:
        return np.indices((n_points,) * order).reshape(order, -1).T.copy()
    half = max(min(_MOST_TUPLES, 2 * n_rows) // (2 * n_points), 6)
    shifts = np.random.default_rng(0).integers(n_points, size=(half, order))
    shifts = np.vstack([shifts, shifts[:, ::-1]])  # Each tuple comes with its mirror image.
    shifts = np.unique((shifts - shifts[:, :1]) % n_points, axis=0)
    return ((np.arange(n_points)[:, None, None] + shifts) % n_points).reshape(-1, order)


def quantile_widths(
    half_width: Floats, scales: Scales, data: Data, kernel: str
) -> tuple[Floats, Floats]:
    """Each point's bandwidth on the quantile scale, and a typical one in the units of z."""
    # Half-widths are for the Epanechnikov kernel; another one matches its variance.
    factor = math.sqrt(KERNELS["epanechnikov"].moment / KERNELS[KERNELS[kernel].base].moment)
    widths = np.outer(half_width * factor, ~data.covariates.exact)
    typical = np.median(widths, axis=0)
    for j, scale in scales.items():
        typical[j] *= scale.typical_stretch()
    return widths, typical


def _informative_share(statistic: Statistic, data: Data) -> float:
    """Uneven sampling weights, or a rare status in an AUC, make the rows worth fewer."""
    share = 1.0
    if data.sample_weight is not None:
        weights = data.sample_weight / data.sample_weight.max()
        share = weights.sum() ** 2 / (weights @ weights) / len(weights)
    if statistic.binary_columns:
        prevalence = float(np.mean(data.y[:, -1] == 1))
        share *= 3 * prevalence * (1 - prevalence) or 1.0
    return float(share)
