"""Divide the queries, and the tuples of costly ones, into shares of about equal work."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from condustat._sums.local import LocalBackend, Queries, used_points
from condustat._types import Indices

# A task of this many evaluations of g lasts a few seconds: little to redo, or to wait for.
_EVALUATIONS_IN_TASK = 4e9
_FEWEST_EVALUATIONS = 1e5
_MOST_TASKS = 4096
# Where windows overlap more than this, parting them would repeat too many evaluations of g.
_MOST_OVERLAP = 1.25
# The most influence values that a task sends back.
_MOST_VALUES = 1 << 22
# The core works on this many neighbouring queries at a time.
_LANES = 8


class Share(NamedTuple):
    """Some queries, the sorted rows that they weigh, and the tasks that their tuples make."""

    ids: Indices
    rows: Indices
    n_shards: int


def divide(
    backend: LocalBackend, queries: Queries, n_workers: int, enumerated: bool, by_row: bool
) -> list[Share]:
    """With `by_row`, each share is small enough for its influence values to be sent whole."""
    points, bandwidths, tuples = queries
    n_tasks = 2 * n_workers
    if backend.evaluations:
        rounds = math.ceil(backend.evaluations / _EVALUATIONS_IN_TASK / n_tasks)
        n_tasks = max(n_tasks, min(n_tasks * rounds, _MOST_TASKS))
    most_shards = max(int(backend.evaluations / _FEWEST_EVALUATIONS), 1) if enumerated else 1
    # Positions in bandwidths. The levels of a covariate that is matched exactly lie far apart.
    positions = points / np.maximum(bandwidths.max(axis=0, initial=0), 1e-100)

    def points_of(ids: Indices) -> Indices:
        return ids[:, None] if tuples is None else tuples[ids].astype(np.intp)

    def share(ids: Indices) -> Share:
        return Share(ids, backend.rows(np.unique(points_of(ids)).tolist()).astype(np.intp), 1)

    def split(whole: Share, count: int) -> Iterator[Share]:
        size = len(whole.ids)
        bulky = by_row and size > _LANES and size * max(size, len(whole.rows)) > _MOST_VALUES
        if bulky or min(size, count) > 1:
            keys = positions[points_of(whole.ids)].reshape(size, -1)
            ids = whole.ids[np.argsort(keys[:, np.ptp(keys, axis=0).argmax()], kind="stable")]
            first = max(count // 2, 1)
            cut = max(size * first // max(count, 2), 1)
            cut -= cut % _LANES if cut > 4 * _LANES else 0
            low, high = share(ids[:cut]), share(ids[cut:])
            apart = len(low.rows) + len(high.rows) <= _MOST_OVERLAP * len(whole.rows)
            if bulky or apart or most_shards == 1:
                yield from split(low, first)
                yield from split(high, max(count - first, 1))
                return
        yield whole._replace(n_shards=min(count, most_shards))

    return list(split(share(np.arange(queries.n_queries)), n_tasks))


def select(queries: Queries, ids: Indices) -> Queries:
    """Some of the queries, with only the points that they use."""
    points, bandwidths, tuples = queries
    used, places = used_points(tuples, ids)
    tuples = None if places is None else places.astype(np.uint32)
    return Queries(points[used], bandwidths if len(bandwidths) == 1 else bandwidths[used], tuples)
