"""Influence values as a sparse matrix, for estimates in many categories.

A row has no influence outside its category. So one pass over the rows finds the values for a query
of every category at once, and the work doesn't grow with the number of categories.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from condustat import _core
from condustat._lazy import lazy
from condustat._sums.request import Request
from condustat._sums.sample import Sample
from condustat._types import Floats, Indices

if TYPE_CHECKING:
    from scipy.sparse import csc_array

# The core works on so many points at once. Larger batches take more memory, and more time.
_BATCH = 8


class SparseInfluence:
    """Here a category combines the categorical covariates that are constant within each query."""

    def __init__(self, request: Request, queries: Indices) -> None:
        """Only these queries of the request may be asked for later."""
        points, tuples = request.points, request.tuples
        slots = points[:, None] if tuples is None else points[tuples]
        is_constant = (slots[queries] == slots[queries, :1]).all(axis=(0, 1))
        self._columns = request.sample.covariates.exact & is_constant
        self._request, self._points = request, slots[:, 0]
        self.categories = self._codes(self._points)

    def batches(self, queries: Indices) -> list[Indices]:
        """Positions in `queries`, split so that each batch has only a few points of a category."""
        distinct, places = np.unique(queries, return_inverse=True)
        batch = _ranks_within(self.categories[distinct])[places] // _BATCH
        return np.split(np.argsort(batch, kind="stable"), np.cumsum(np.bincount(batch))[:-1])

    def values(self, queries: Indices) -> csc_array:
        """φ, with a row for each sorted row or each cluster, and a column for each query."""
        from scipy.sparse import csc_array

        sample, units, of_query, of_row = self._rows
        of_query = of_query[queries]
        ranks = _ranks_within(of_query)
        step = self._request.select(queries)._replace(sample=sample).run()
        values = step.scores(np.asarray(ranks[:, None] == np.arange(ranks.max() + 1), np.float64))
        owners = np.zeros((of_query.max() + 1, values.shape[1]), np.intp)
        owners[of_query, ranks] = np.arange(len(queries))
        rows, columns = np.nonzero(values)
        entries = values[rows, columns], (units[rows], owners[of_row[rows], columns])
        return csc_array(entries, (units.max() + 1, len(queries)))

    @lazy
    def _rows(self) -> tuple[Sample, Indices, Indices, Indices]:
        """The sample without clusters, whose totals would mix categories; its rows' units; and the
        categories of the queries and of those rows.
        """
        sample = self._request.sample
        units = np.arange(sample.n_rows)
        if sample.data.groups is not None:
            # The same input is sorted the same way, so any sampled tuples stay the same too.
            units = sample.data.groups.astype(np.intp)
            sample = Sample(replace(sample.in_order(), groups=None), sample.n_jobs)
        codes = self._codes(np.vstack([self._points, sample.data.z]))
        return sample, units, codes[: len(self._points)], codes[len(self._points) :]

    def _codes(self, points: Floats) -> Indices:
        if not self._columns.any():
            return np.zeros(len(points), np.intp)
        return np.asarray(_core.distinct_rows(points.compress(self._columns, axis=1))[1], np.intp)


def column_products(matrix: csc_array, first: Indices, second: Indices) -> Floats:
    """The inner product of each `first` column with its `second`.

    Only the first's entries are visited, so a long column may be the second of many.
    """
    matrix.sum_duplicates()
    height, width = matrix.shape
    keys = np.repeat(np.arange(width) * height, np.diff(matrix.indptr)) + matrix.indices
    own = matrix[:, first]
    pairs = np.repeat(np.arange(len(first)), np.diff(own.indptr))
    wanted = second[pairs] * height + own.indices
    found = keys.searchsorted(wanted).clip(max=len(keys) - 1)
    products = np.where(keys[found] == wanted, own.data * matrix.data[found], 0)
    return np.bincount(pairs, products, len(first)).astype(np.float64)


def _ranks_within(codes: Indices) -> Indices:
    """How many earlier entries have the same code."""
    order = np.argsort(codes, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(codes)) - codes[order].searchsorted(codes[order])
    return ranks
