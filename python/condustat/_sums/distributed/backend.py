"""The methods of `LocalBackend`, spread over an executor's workers."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from condustat import _core
from condustat._functionals.statistic import Statistic
from condustat._inputs.data import Data
from condustat._sums.distributed.allocator import REUSING_MEMORY
from condustat._sums.distributed.executors import count_workers, run_tasks
from condustat._sums.distributed.shares import Share, divide, select
from condustat._sums.local import Linearisation, LocalBackend, Options, Queries
from condustat._sums.progress import progress_bar
from condustat._sums.sample import Sample
from condustat._sums.strata import Strata
from condustat._types import Floats, Indices

# Influence values of different shares are multiplied this many rows at a time.
_SLAB = 4096


@dataclass(frozen=True, eq=False)
class _Task:
    """All that a worker gets, and what it can do. The results of a share's shards add up."""

    statistic: Statistic
    data: Data
    queries: Queries
    options: Options
    ids: Indices
    shard: tuple[int, int]
    n_jobs: int
    linearisation: Any
    combinations: Floats | None

    def _open(self) -> tuple[Sample, LocalBackend]:
        sample, ids = Sample(self.data, self.n_jobs), self.ids.astype(np.uint64)
        backend = LocalBackend(self.statistic, sample, self.queries, self.options, self.shard, ids)
        return sample, backend

    def means(self) -> Floats:
        means, mass, n_effective = self._open()[1].means()
        if self.data.sample_weight is not None:  # A sample scales its largest weight to 1.
            mass *= self.data.sample_weight.max() ** self.statistic.order
        first = self.shard[0] == 0
        return np.column_stack([means, mass * first, n_effective * first])

    def sampling_variance(self) -> Floats:
        return self._open()[1].sampling_variance(self.linearisation)

    def scores(self) -> Floats:
        """For each cluster, or each row in the order of `data`. By default, φ itself."""
        sample, backend = self._open()
        scores = backend.scores(self.linearisation, self.combinations)
        return scores if self.data.groups is not None else scores[np.argsort(sample.original_rows)]

    def influence(self, n_powers: int) -> Floats:
        """The sums of powers of φ; or, from one of several shards, its part of φ."""
        return (
            self.scores()
            if self.shard[1] > 1
            else self._open()[1].influence_sums(self.linearisation, n_powers)
        )


def _perform(method: Callable[[_Task], Floats], task: _Task) -> Floats:
    with REUSING_MEMORY:
        return method(task)


class _Result(NamedTuple):
    share: Share
    # The sorted rows, or the clusters, that scores belong to.
    units: Indices
    values: Floats


class ExecutorBackend:
    """Each task takes some neighbouring queries, or part of their tuples, and only their rows."""

    def __init__(
        self, statistic: Statistic, sample: Sample, queries: Queries, options: Options
    ) -> None:
        # This refuses too much work, and a g that is unfit, before anything is sent.
        self._local = LocalBackend(statistic, sample, queries, options)
        self._terms = Statistic(statistic.name, statistic.terms)
        self._sample, self._queries, self._options = sample, queries, options

    def means(self) -> tuple[Floats, Floats, Floats]:
        table = np.empty((self._queries.n_queries, len(self._terms.terms) + 2))
        for share, _, values in self._run(_Task.means):
            table[share.ids] = values
        return table[:, :-2].copy(), table[:, -2].copy(), table[:, -1].copy()

    def sampling_variance(self, linearisation: Linearisation) -> Floats:
        variance = np.empty(self._queries.n_queries)
        for share, _, values in self._run(_Task.sampling_variance, linearisation):
            variance[share.ids] = values
        return variance

    def influence_sums(
        self, linearisation: Linearisation, n_powers: int, strata: Strata | None = None
    ) -> Floats:
        has_strata = strata is not None
        sums = np.empty((self._queries.n_queries, n_powers + has_strata))
        method = _Task.scores if has_strata else partial(_Task.influence, n_powers=n_powers)
        by_row = self._enumerated or has_strata
        for share, units, values in self._run(method, linearisation, by_row=by_row):
            if share.n_shards > 1 or has_strata:
                squares = values * values
                powers = (squares, squares * values, squares * squares)
                columns = [power.sum(axis=0) for power in powers[:n_powers]]
                if strata is not None:
                    columns.append(strata._replace(of_unit=strata.of_unit[units]).variance(values))
                values = np.column_stack(columns)
            sums[share.ids] = values
        return sums

    def scores(self, linearisation: Linearisation, combinations: Floats | None) -> Floats:
        width = self._queries.n_queries if combinations is None else combinations.shape[1]
        scores = np.zeros((self._sample.n_groups or self._sample.n_rows, width))
        for share, units, values in self._run(_Task.scores, linearisation, combinations):
            scores[np.ix_(units, share.ids) if combinations is None else units] += values
        return scores

    def project(self, linearisation: Linearisation, combinations: Floats) -> Floats:
        if not self._local.evaluations:
            return self._local.project(linearisation, combinations)  # As for `covariance`.
        return _core.gram(self.scores(linearisation, combinations), self._sample.n_jobs)

    def covariance(self, linearisation: Linearisation) -> Floats:
        if not self._local.evaluations:
            # Influence values must meet in one place, and a near-linear algorithm computes them
            # here in less time than they would take to arrive.
            return self._local.covariance(linearisation)
        results = list(self._run(_Task.scores, linearisation, by_row=True))
        return _cross_products(results, self._queries.n_queries, self._sample.n_jobs)

    @property
    def _enumerated(self) -> bool:
        return self._local.evaluations > 0 and self._options.n_tuples is None

    def _run(
        self,
        method: Callable[[_Task], Floats],
        linearisation: Linearisation | None = None,
        combinations: Floats | None = None,
        by_row: bool = False,
    ) -> Iterator[_Result]:
        """Yield each share's result, summed over its shards."""
        executor = self._options.executor
        options = replace(self._options, executor=None, progress=False)
        n_workers, n_jobs = count_workers(executor), self._sample.n_jobs or 1
        shares = divide(self._local, self._queries, n_workers, self._enumerated, by_row)
        units: list[Indices] = []

        def tasks() -> Iterator[Callable[[], Floats]]:
            for ids, rows, n_shards in shares:
                data, its_units = self._take(rows)
                units.append(its_units)
                job = (self._terms, data, select(self._queries, ids), options, ids)
                its_linearisation = linearisation and (linearisation[0][ids], linearisation[1][ids])
                its_combinations = None if combinations is None else combinations[ids]
                for index in range(n_shards):
                    task = _Task(
                        *job, (index, n_shards), n_jobs, its_linearisation, its_combinations
                    )
                    yield partial(_perform, method, task)

        n_done, n_tasks = 0, sum(share.n_shards for share in shares)
        with progress_bar(self._options.progress) as report:

            def show() -> None:
                if report:
                    report(n_done / n_tasks)

            with closing(run_tasks(executor, tasks(), 4 * n_workers + 4, show)) as results:
                for share in shares:
                    total: Any = 0.0
                    for _ in range(share.n_shards):
                        total += next(results)
                        n_done += 1
                        show()
                    yield _Result(share, units.pop(0), total)

    def _take(self, rows: Indices) -> tuple[Data, Indices]:
        """The data of these sorted rows, and the rows or clusters that its scores belong to."""
        if not len(rows):  # A sample needs a row, and this one is outside the windows.
            rows = np.zeros(1, dtype=np.intp)
        # In the order of the input, ties sort as they did here, so the same tuples are sampled.
        rows = rows[np.argsort(self._sample.original_rows[rows])]
        data = self._sample.take(rows)
        if data.groups is None:
            return data, rows
        clusters, codes = np.unique(data.groups, return_inverse=True)
        return replace(data, groups=codes.astype(np.uint32)), clusters.astype(np.intp)


def _cross_products(results: list[_Result], n_queries: int, n_jobs: int | None) -> Floats:
    """φᵀφ from the shares' blocks of φ, without building its zeros."""
    slabs: dict[int, list[tuple[_Result, Indices]]] = {}
    for result in results:
        order = np.argsort(result.units)
        numbers, starts = np.unique(result.units[order] // _SLAB, return_index=True)
        for number, inside in zip(numbers.tolist(), np.split(order, starts[1:]), strict=True):
            slabs.setdefault(number, []).append((result, inside))
    products = np.zeros((n_queries, n_queries))
    for parts in slabs.values():
        ids = np.concatenate([result.share.ids for result, _ in parts])
        slab, start = np.zeros((_SLAB, len(ids))), 0
        for (share, units, values), inside in parts:
            slab[units[inside] % _SLAB, start : start + len(share.ids)] = values[inside]
            start += len(share.ids)
        products[np.ix_(ids, ids)] += _core.gram(slab, n_jobs)
    return products
