"""How many rows an automatic window holds, and the grid of such windows."""

import math
from typing import NamedTuple

import numpy as np

from .._data import Data
from .._functionals import Statistic
from .._kernels import KERNELS
from .._support import category_cells
from .._types import Floats, Indices

# At this ratio of half-width to spacing, overlapping windows give every row the same total weight.
OVERLAP = 1.23
_MOST_POINTS = {"diagonal": 2000, "tuples": 400}
_MOST_POINTS_IN_PAIRS = 80
_MOST_TUPLES = _MOST_POINTS_IN_PAIRS**2
# Evaluations of g that the windows of an enumerated functional aim to stay within.
_MOST_WORK = 1e9


class Cells(NamedTuple):
    """The combinations of categories that occur, each with its windows' half-width on [0, 1]."""

    codes: Floats
    n_rows: Indices
    half_width: Floats


def size_windows(statistic: Statistic, data: Data) -> Cells:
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
    if data.groups is not None:
        # Pairs from one cluster bias a window's estimate by their share of its pairs.
        in_window *= min(math.sqrt(n / (data.groups.max() + 1)), 3)
    if statistic.enumerated and statistic.order > 1:
        affordable = (_MOST_WORK / n) ** (1 / (statistic.order - 1))
        in_window = np.minimum(in_window, max(affordable, 6 * statistic.order))
    return Cells(codes, n_rows, np.minimum(in_window / informative, 1) ** (1 / p) / 2)


def grid_steps(cells: Cells, n_continuous: int, kind: str) -> Indices:
    """The number of points along each axis of each cell."""
    steps = OVERLAP / cells.half_width + 1
    most = _MOST_POINTS[kind]
    if kind == "tuples" and n_continuous == 1:
        most = _MOST_POINTS_IN_PAIRS * min(len(steps), 5)
    if n_continuous:
        steps *= min(most / (steps**n_continuous).sum(), 1) ** (1 / n_continuous)
    return np.maximum(steps + 0.499, 3).astype(np.intp)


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


def balanced_tuples(n_points: int, order: int) -> Indices:
    """Every tuple, or a subset in which each point fills each slot equally often.

    Points may repeat: with two categories, θ(a, a) can't be had from θ(a, b) and θ(b, a).
    """
    if n_points**order <= _MOST_TUPLES:
        return np.indices((n_points,) * order).reshape(order, -1).T.copy()
    count = max(_MOST_TUPLES // n_points, 16)
    shifts = np.random.default_rng(0).integers(n_points, size=(count, order))
    if order == 2:  # Each pair comes with its mirror image.
        shifts[1::2] = shifts[:-1:2, ::-1] if count % 2 else shifts[::2, ::-1]
        shifts = shifts[: count - count % 2]
    shifts = np.unique((shifts - shifts[:, :1]) % n_points, axis=0)
    return ((np.arange(n_points)[:, None, None] + shifts) % n_points).reshape(-1, order)


def kernel_width(kernel: str) -> float:
    """The bandwidth at which a kernel is as wide as the Epanechnikov kernel of bandwidth 1."""
    return math.sqrt(KERNELS["epanechnikov"].moment / KERNELS[KERNELS[kernel].base].moment)


def _informative_share(statistic: Statistic, data: Data) -> float:
    """Uneven sampling weights, or a rare status in an AUC, make the rows worth fewer."""
    share = 1.0
    if data.sample_weight is not None:
        weights = data.sample_weight / data.sample_weight.max()
        share = weights.sum() ** 2 / (weights @ weights) / len(weights)
    if statistic.name == "auc":
        prevalence = float(np.mean(data.y[:, -1] == 1))
        share *= 3 * prevalence * (1 - prevalence) or 1.0
    return float(share)
