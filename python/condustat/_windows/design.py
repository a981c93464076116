"""Where a functional is evaluated: points, and tuples of indices into them."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from condustat._checks import integer
from condustat._functionals.catalogue import MAX_ORDER
from condustat._inputs.tables import as_array, is_scalar, is_sequence_of_columns, split_by_name
from condustat._types import Floats, Indices, Seed

if TYPE_CHECKING:
    from condustat._inputs.covariates import Covariates

MAX_TUPLES = 10**7


class Design:
    """A set of points, and the tuples of them at which to estimate.

    Build one with `Design.diagonal`, `Design.tuples` or `Design.explicit`. Points take any form
    that ``z`` takes, and are copied.

    Attributes
    ----------
    points : array-like, data frame or dict of columns
        The points, one a row.
    indices : ndarray of shape (N, k), or None
        For each query, the row of `points` that each argument of g is conditioned on. None on
        the diagonal, where each point is a query and serves all the arguments.
    """

    def __init__(self, points: Any, indices: Indices | None = None) -> None:
        self.points = points
        self.indices = indices

    @classmethod
    def diagonal(cls, points: Any) -> Design:
        """Use each point for all the arguments of g.

        Parameters
        ----------
        points : array-like of shape (N,) or (N, p), or data frame

        Returns
        -------
        Design
        """
        return cls(_copy(points))

    @classmethod
    def tuples(
        cls, points: Any, order: int, max_tuples: int | None = None, rng: Seed = None
    ) -> Design:
        """Take the ordered tuples of distinct points, in `itertools.permutations` order.

        Parameters
        ----------
        points : array-like of shape (P,) or (P, p), or data frame
        order : int
            The number of arguments of g, from 1 to 8.
        max_tuples : int, optional
            If there are more tuples than this, keep a random subset of this size, in the same
            order. A design holds at most 10**7 tuples.
        rng : int or numpy.random.Generator, optional
            The seed of that subset.

        Returns
        -------
        Design
        """
        integer("order", order, 1, MAX_ORDER)
        points, order = _copy(points), int(order)
        n_points = _count(points)
        if 0 < n_points < order:
            raise ValueError(
                f"points must hold at least order={order} points to form a tuple; got {n_points}."
            )
        size = total = math.perm(n_points, order)
        if max_tuples is not None:
            integer("max_tuples", max_tuples, 1)
            size = min(total, int(max_tuples))
        if size > MAX_TUPLES:
            raise ValueError(
                f"A design holds at most {MAX_TUPLES:,} tuples; {n_points:,} points at order "
                f"{order} would give {size:,}. Use fewer points, or set max_tuples to "
                f"{MAX_TUPLES:,} or less for a random subset."
            )
        if size == 0:
            return cls(points, np.empty((0, order), dtype=np.intp))
        radices = tuple(range(n_points, n_points - order, -1))
        if size == total:
            digits = np.indices(radices).reshape(order, -1)
        else:
            digits = _sample_digits(radices, size, np.random.default_rng(rng))
        return cls(points, _permutations(digits))

    @classmethod
    def explicit(cls, *z: Any) -> Design:
        """Take the i-th tuple from the i-th row of each argument.

        Parameters
        ----------
        *z : array-like of shape (N,) or (N, p), or data frame
            One for each argument of g. A single point is repeated, so ``explicit(grid, 0.0)``
            sets every point of ``grid`` against 0. Equal points are stored once.

        Returns
        -------
        Design
        """
        if not 1 <= len(z) <= MAX_ORDER:
            raise ValueError(
                f"Design.explicit takes 1 to {MAX_ORDER} arrays of points, one for each argument "
                f"of g; got {len(z)}."
            )
        blocks = [_copy(_row_as_dict(block)) for block in z]
        counts = [_count(block) for block in blocks]
        if len(set(counts) - {1}) > 1:
            raise ValueError(
                f"The arguments of Design.explicit must have the same length; got {counts}."
            )
        if max(counts) > MAX_TUPLES:
            raise ValueError(f"A design holds at most {MAX_TUPLES:,} tuples; got {max(counts):,}.")
        points, rows = _distinct_rows(blocks)
        slots = np.broadcast_arrays(*np.split(rows, np.cumsum(counts)[:-1]))
        return cls(points, np.stack(slots, axis=1))

    def encode(self, covariates: Covariates, argument: str = "at") -> Floats:
        """Return the points as a (P, p) array of floats, in the columns and codes of ``z``."""
        points = covariates.encode(self.points, argument)
        if self.indices is not None and len(points) != _count(self.points):
            raise ValueError(
                f"{argument} must have one row a point and {points.shape[1]} columns, as z has; "
                f"got {_count(self.points)} single values."
            )
        return points.copy()

    def __len__(self) -> int:
        """Return the number of queries."""
        return _count(self.points) if self.indices is None else len(self.indices)

    def __repr__(self) -> str:
        points = f"{_count(self.points):,} points"
        if self.indices is None:
            return f"<Design: {points} on the diagonal>"
        return f"<Design: {len(self):,} tuples of order {self.indices.shape[1]} from {points}>"


def _copy(points: Any) -> Any:
    if type(points) is np.ndarray and points.ndim:
        return points.copy()
    if not is_scalar(points):
        return copy.deepcopy(points)
    lazy_frame = split_by_name(points)
    return [points] if lazy_frame is None else dict(lazy_frame)


def _row_as_dict(block: Any) -> Any:
    """One row of a pandas frame is a series, labelled by its columns and named by its own label."""
    if getattr(block, "ndim", None) != 1 or not hasattr(block, "keys"):
        return block
    is_row = len(block) and not isinstance(block.name, str | None)
    return dict(block) if is_row and all(isinstance(key, str) for key in block.index) else block


def _count(points: Any) -> int:
    if type(points) is np.ndarray:
        return len(points)
    if isinstance(points, Mapping):
        points = tuple(points.values())
    elif not is_sequence_of_columns(points):
        return len(points)
    return max((len(column) for column in points if not is_scalar(column)), default=1)


def _permutations(digits: Indices) -> Indices:
    """Decode (k, N) Lehmer codes in place: each digit counts among the points not yet taken."""
    for slot in range(len(digits) - 2, -1, -1):
        digits[slot + 1 :] += digits[slot + 1 :] >= digits[slot]
    return np.ascontiguousarray(digits.T)


def _sample_digits(radices: tuple[int, ...], size: int, rng: np.random.Generator) -> Indices:
    """Draw distinct mixed-radix numbers, in increasing order, without listing them all."""
    total = math.prod(radices)
    if total <= np.iinfo(np.intp).max:
        ranks = np.sort(rng.choice(total, size, replace=False, shuffle=False))
        return np.array(np.unravel_index(ranks, radices))
    digits = np.empty((0, len(radices)), dtype=np.intp)
    while len(digits) < size:
        drawn = rng.integers(radices, size=(size - len(digits), len(radices)), dtype=np.intp)
        digits = np.unique(np.concatenate([digits, drawn]), axis=0)
    return digits.T


def _distinct_rows(blocks: list[Any]) -> tuple[Any, Indices]:
    """Stack blocks of points; return the distinct ones and each row's place among them."""
    tables = [_columns(block) for block in blocks]
    if any(table.keys() != tables[0].keys() for table in tables):
        raise ValueError(
            "The arguments of Design.explicit must have the same columns; got "
            f"{[list(table) for table in tables]}."
        )
    stacked = {name: _concatenate([table[name] for table in tables]) for name in tables[0]}
    first, rows = _group_rows(list(stacked.values()))
    columns = [column[first] for column in stacked.values()]
    if 0 not in stacked:
        return dict(zip(stacked, columns, strict=True)), rows
    if len(columns) == 1:
        return columns[0], rows
    numbers = all(column.dtype.kind in "fiu" for column in columns)
    return (np.column_stack(columns) if numbers else tuple(columns)), rows


def _columns(block: Any) -> dict[Any, Any]:
    """Return a block's columns as arrays, by name or else by position."""
    parts: Any = split_by_name(block)
    if parts is None:
        whole = is_sequence_of_columns(block)
        parts = enumerate(block if whole else np.atleast_2d(_array(block).T))
    columns = {name: _array(part) for name, part in parts}
    return dict(zip(columns, np.broadcast_arrays(*columns.values()), strict=True))


def _array(values: Any) -> Any:
    if np.ma.is_masked(values):
        raise ValueError("The arguments of Design.explicit must have no masked values.")
    if getattr(getattr(values, "dtype", None), "time_zone", None):
        values = list(values)  # Polars would drop the zone on the way to NumPy.
    return np.atleast_1d(as_array("points", values))


def _concatenate(arrays: list[Any]) -> Any:
    kinds = {array.dtype.kind for array in arrays}
    if len(kinds) == 1 or kinds <= set("fiu"):
        return np.concatenate(arrays)
    return np.fromiter(itertools.chain(*arrays), object)


def _group_rows(columns: list[Any]) -> tuple[Indices, Indices]:
    """Return the first row of each set of equal rows, and each row's set."""
    rows = first = np.zeros(len(columns[0]), dtype=np.intp)
    for column in columns:
        comparable = column.astype(str) if column.dtype == object else column
        codes = np.unique(comparable, return_inverse=True)[1]
        _, first, rows = np.unique(
            rows * len(column) + codes, return_index=True, return_inverse=True
        )
    return first, rows
