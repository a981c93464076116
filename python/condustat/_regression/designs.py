"""Where windows go when the user gives no design, and how wide they are without a bandwidth."""

import math
from typing import NamedTuple

import numpy as np

from condustat._functionals.statistic import Statistic
from condustat._inputs.data import Data
from condustat._sums.local import Options
from condustat._sums.sample import Sample
from condustat._types import Codes, Floats, Indices
from condustat._windows.cells import canonical_order, cells, dealt
from condustat._windows.pseudo_values import MOST_EVALUATIONS
from condustat._windows.resize import affordable_rows, category_rows, is_costly, widen
from condustat._windows.support import category_cells

# On tuples the cost is rows × points, so both are limited: along an axis, and in all.
_MOST_STEPS, _MOST_POINTS, _MOST_TUPLES = 32, 400, 6400
# In a subset of the tuples, each point fills each slot about this many times, or more.
_PARTNERS = 12


class Cells(NamedTuple):
    """Disjoint windows in z. Each one's estimate belongs to its centroid, up to second order."""

    labels: Codes
    centroids: Floats
    sizes: Floats  # the total sample weight
    bandwidth: Floats  # a typical half-width

    @classmethod
    def of(cls, data: Data, labels: Codes) -> "Cells":
        weights = np.ones(len(labels)) if data.sample_weight is None else data.sample_weight
        sizes, exact = np.bincount(labels, weights).astype(np.float64), data.covariates.exact
        member = np.empty(len(sizes), np.intp)
        member[labels] = np.arange(len(labels))
        # Measured from a member, a window of tied values lies exactly on them.
        centroids = data.z[member]
        for j in np.flatnonzero(~exact):
            centroids[:, j] += (
                np.bincount(labels, weights * (data.z[:, j] - centroids[labels, j])) / sizes
            )
        in_category = len(sizes) / len(category_cells(centroids[:, exact])[0])
        steps = in_category ** (1 / max((~exact).sum(), 1))
        extent = np.ptp(centroids, axis=0)
        return cls(labels, centroids, sizes, np.where(extent > 0, extent, 1) / steps / 2 * ~exact)


def cells_in_z(data: Data, least: float, n_jobs: int | None) -> Codes:
    """Cells of at least `least` rows, as far as categories, which they never mix, allow."""
    exact = data.covariates.exact
    axes = [_standardised(column) for column in data.z.T[~exact]]
    if not exact.any():
        return cells(axes, np.ones(len(data.z)), least, n_jobs)
    category = category_cells(data.z[:, exact])[1]
    # Categories lie far apart on their axis, so cells split on them first.
    labels = cells([1e6 * category.astype(np.float64), *axes], np.ones(len(data.z)), least, n_jobs)
    return category_cells(np.column_stack([labels, category]))[1].astype(np.uint32)


def _standardised(column: Floats) -> Floats:
    unit = (column - column[0]) / (np.ptp(column) or 1.0)
    return np.asarray(unit / (unit.std() or 1.0))


def automatic_cells(
    statistic: Statistic, data: Data, on_tuples: bool, options: Options, n_jobs: int | None
) -> tuple[Cells, Indices | None]:
    """As many cells as can be afforded, of the order of √n rows or more; and any tuples of them."""
    n, order, exact = len(data.z), statistic.order, data.covariates.exact
    n_categories = len(category_cells(data.z[:, exact])[0]) if exact.any() else 1
    most = _MOST_POINTS
    if on_tuples:
        most = min(n_categories * _MOST_STEPS ** int((~exact).sum()), most)
    # A cell has from one to two times the least size.
    least = max(math.sqrt(n) / 2, n / most / 1.5, 2 * order)
    if not on_tuples:
        return Cells.of(data, cells_in_z(data, least / 2, n_jobs)), None
    labels = cells_in_z(data, least, n_jobs)
    if is_costly(statistic, options, on_tuples):
        rows = float(np.bincount(labels).max())
        while (
            rows > 2 * order
            and rows**order * min((n / rows) ** order, max(_MOST_TUPLES, _PARTNERS * n / rows))
            > 10 * MOST_EVALUATIONS
        ):
            rows /= 1.25
        labels = dealt(
            cells_in_z(data, min(least, rows / 2), n_jobs), canonical_order(data, n_jobs), rows
        )
    return Cells.of(data, labels), balanced_tuples(int(labels.max()) + 1, order)


def balanced_tuples(n_points: int, order: int) -> Indices:
    """Every tuple, or a subset in which each point fills each slot equally often.

    Points may repeat: with two categories, θ(a, a) can't be had from θ(a, b) and θ(b, a).
    """
    if n_points**order <= _MOST_TUPLES:
        return np.indices((n_points,) * order).reshape(order, -1).T.copy()
    half = max(_MOST_TUPLES // n_points, _PARTNERS) // 2
    shifts = np.random.default_rng(0).integers(n_points, size=(half, order))
    shifts = np.vstack([shifts, shifts[:, ::-1]])  # Each tuple comes with its mirror image.
    shifts = np.unique((shifts - shifts[:, :1]) % n_points, axis=0)
    return ((np.arange(n_points)[:, None, None] + shifts) % n_points).reshape(-1, order)


def bandwidth_by_count(
    statistic: Statistic, sample: Sample, points: Floats, on_tuples: bool, options: Options
) -> Floats:
    """Windows of n^(2/(p + 2)) rows, which undersmooth: the second step averages the noise away,
    but not the bias.
    """
    smooth = ~sample.covariates.exact
    rows = category_rows(sample, points)
    wanted = np.minimum(
        np.maximum(rows ** (2 / (smooth.sum() + 2)), 15 * statistic.order), rows / 2
    )
    wanted = np.minimum(wanted, affordable_rows(statistic, sample.n_rows, options, on_tuples))
    spread = np.subtract(*np.quantile(sample.data.z, [0.75, 0.25], axis=0))
    spread = np.where(spread > 0, spread, np.ptp(sample.data.z, axis=0)) * smooth
    start = spread * (wanted.min() / rows.max()) ** (1 / max(smooth.sum(), 1)) / 4
    return widen(sample, points, start, options, wanted)
