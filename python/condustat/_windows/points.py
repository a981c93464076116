"""Automatic points: where the data are, whatever the units of z."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from condustat._types import Flags, Floats, Indices
from condustat._windows.cells import canonical_order
from condustat._windows.design import Design
from condustat._windows.support import category_cells, check_covariates

if TYPE_CHECKING:
    from condustat._inputs.covariates import Covariates
    from condustat._inputs.data import Data

# Points along each axis, by the number of continuous covariates.
_DIAGONAL_STEPS = (1, 50, 15, 7)
_TUPLE_STEPS = (1, 20, 5, 3)
_MOST_TUPLES = 2500
# A grid that narrow windows refine has at most this many points in each category.
_MOST_POINTS = 4096
# A stretch of an axis without data gets no points if it is more than this share of it.
_WIDEST_GAP = 0.15
# Quantiles of this many rows are precise enough to place points.
_MOST_ROWS = 2**16


def automatic_design(
    data: Data, order: int | None, reach: Floats | None = None
) -> tuple[Design, Floats]:
    """Return an even grid over the bulk of z, or its tuples of the given order; and its points.

    On the diagonal it is fine and long enough for windows of half-width `reach` to miss no rows.
    """
    check_covariates(data)
    z, exact = data.z, data.covariates.exact
    reach = (np.full(len(exact), np.inf) if reach is None or order is not None else reach)[~exact]
    steps = (_DIAGONAL_STEPS if order is None else _TUPLE_STEPS)[int((~exact).sum())]
    periodic = data.covariates.periods[~exact] > 0
    most = round(_MOST_POINTS ** (1 / max(len(reach), 1)))
    columns = zip(thin(z)[:, ~exact].T, periodic, reach, strict=True)
    axes = [_axis(column, wraps, own, steps, most) for column, wraps, own in columns]
    slacks = [np.diff(axis).min(initial=np.ptp(axis)) / 2.01 for axis in axes]
    if exact.all():
        # Sorted rows mostly repeat the one before.
        changes = [np.flatnonzero(column[1:] != column[:-1]) + 1 for column in z.T]
        points = category_cells(z[np.concatenate([[0], *changes])])[0]
    elif exact.any():
        cells, cell = category_cells(z[:, exact])
        members = np.split(np.argsort(cell, kind="stable"), np.cumsum(np.bincount(cell))[:-1])
        smooth = z[:, ~exact]
        grids = [_grid(smooth[thin(rows)], axes, slacks) for rows in members]
        sizes = [len(grid) for grid in grids]
        points = np.empty((sum(sizes), len(exact)))
        points[:, exact], points[:, ~exact] = cells.repeat(sizes, axis=0), np.concatenate(grids)
    else:
        points = _grid(thin(z), axes, slacks)
    shown = as_given(points, data.covariates)
    if not exact.all():  # Dates come back rounded, and must give the same estimates again.
        points = data.covariates.encode(shown).copy()
    if order is None:
        return Design(shown), points
    if len(points) < order:
        raise ValueError(
            f"at='tuples' needs {order} distinct points, and z offers {len(points)}. Give the "
            "tuples with Design.explicit."
        )
    return Design.tuples(shown, order, max_tuples=_MOST_TUPLES, rng=0), points


def representative_rows(data: Data, n_points: int, chances: Floats | None = None) -> Indices:
    """Return rows that are spread evenly over z, whatever its order and its signs.

    Of a subsample, only the rows drawn with the least of the `chances` stand for the rest.
    """
    order = np.argsort(data.z[:, 0]) if data.z.shape[1] == 1 else canonical_order(data, 1)
    order = order if chances is None else order[chances[order] == chances.min()]
    places = ((np.arange((n_points + 1) // 2) + 0.5) / n_points * len(order)).astype(np.intp)
    return np.asarray(order[np.r_[places, -1 - places[::-1]]], np.intp)


def thin(rows: Any) -> Any:
    """Return a view of evenly spaced rows, few enough for quantiles to cost nothing."""
    return rows[:: math.ceil(len(rows) / _MOST_ROWS)]


def _grid(members: Floats, whole_axes: list[Floats], slacks: list[float]) -> Floats:
    """Cross the axes of all rows, and keep the part that one category's members reach."""
    axes = []
    for own, axis, slack in zip(members.T, whole_axes, slacks, strict=True):
        inside = (axis >= own.min() - slack) & (axis <= own.max() + slack)
        axes.append(axis[inside] if inside.any() else np.median(own, keepdims=True))
    if len(axes) == 1:
        return np.reshape(axes[0], (-1, 1))
    grid: Floats = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
    return grid[_near_rows(axes, members).ravel()]


def _near_rows(axes: list[Floats], z: Floats) -> Flags:
    """Flag the nodes with a row in their cell or beside it; correlated z leave empty corners."""
    cells = [
        np.searchsorted(a[:-1] + np.diff(a) * 0.501, c) for a, c in zip(axes, z.T, strict=True)
    ]
    occupied = np.zeros([len(axis) for axis in axes], dtype=bool)
    occupied[tuple(cells)] = True
    near = occupied.copy()
    for number in range(len(axes)):
        source, target = np.moveaxis(occupied, number, 0), np.moveaxis(near, number, 0)
        target[1:] |= source[:-1]
        target[:-1] |= source[1:]
    return near


def _axis(column: Floats, wraps: bool, reach: float, steps: int, most: int) -> Floats:
    """Return the values of a column that has few, and otherwise even steps over its bulk."""
    ordered = np.sort(column)
    n = len(ordered)
    tail = 0 if wraps else min(max(n // 40, 2), n // 10)  # A cycle has no ends.
    first, last = tail, n - 1 - tail
    if math.isfinite(reach):
        # A tail is left out only if it is within reach, or too sparse for a window: with fewer
        # rows than √n, and than half of a typical one's.
        some = ordered[:: math.isqrt(n)]
        typical = np.median(
            ordered.searchsorted(some + reach, "right") - ordered.searchsorted(some)
        )
        rows = max(int(min(math.sqrt(n), typical / 2)), 1)
        dense = np.flatnonzero(ordered[rows:] - ordered[:-rows] <= reach)
        if len(dense) and ordered[dense[0]] <= ordered[first] - reach:
            first = dense[0]
        if len(dense) and ordered[dense[-1] + rows] >= ordered[last] + reach:
            last = dense[-1] + rows
    bulk = ordered[first : last + 1]
    if bulk[0] == bulk[-1]:
        bulk = ordered
    values: Floats = bulk[np.append(True, bulk[1:] > bulk[:-1])]
    if len(values) <= steps:
        return values
    gaps = np.diff(values)
    empty = gaps > max(_WIDEST_GAP, 3 / steps) * (values[-1] - values[0])
    # Steps are even along the axis once its wide, empty stretches are cut out.
    cuts = np.append(0, np.cumsum(gaps * empty))
    position = values - cuts
    steps = max(steps, math.ceil(min((position[-1] - position[0]) / reach + 1, most)))
    if len(values) <= steps:
        return values
    even = np.linspace(position[0], position[-1], steps)
    axis: Floats = (
        even
        + cuts[np.append(0, np.flatnonzero(empty) + 1)][np.searchsorted(position[:-1][empty], even)]
    )
    return axis


def as_given(points: Floats, covariates: Covariates) -> Any:
    """Return encoded points in a form that `at` accepts: an array if they are all numbers."""
    columns = covariates.decode(points)
    if len(columns) == 1:
        return next(iter(columns.values()))
    return points if covariates.numeric else columns
