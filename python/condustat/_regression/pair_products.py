"""The matrix of a g over the pairs of rows within levels, times other columns."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from condustat._functionals.statistic import Statistic
from condustat._sums.local import Options
from condustat._sums.products import products
from condustat._sums.within import Levels
from condustat._types import Floats

# From some values and the factors of g(i, j) and g(j, i), to their `products`.
Times = Callable[[Floats, tuple[float, float]], Floats]

# Levels of up to this many rows store their table of g, which is faster than calling the core.
_MOST_TABULATED = 32


def products_within(
    statistic: Statistic, y: Floats, levels: Levels, options: Options, n_jobs: int | None
) -> Times:
    """The rows are in the order of their levels."""
    counts = levels.counts
    starts, of_each = np.cumsum(counts) - counts, partial(_of_each, statistic, options, n_jobs)
    large = [
        slice(starts[s], starts[s] + counts[s]) for s in np.flatnonzero(counts > _MOST_TABULATED)
    ]
    small = []  # For each size, the (levels, size) rows and their tables of g.
    for size in np.unique(counts[(counts > 1) & (counts <= _MOST_TABULATED)]):
        rows, identity = starts[counts == size, None] + np.arange(size), np.eye(size)
        small.append((rows, np.array(of_each([(own, identity) for own in y[rows]], (1.0, 0.0)))))

    def times(values: Floats, factors: tuple[float, float]) -> Floats:
        sums = np.zeros(values.shape)
        for rows, tables in small:
            sums[rows] = (factors[0] * tables + factors[1] * tables.swapaxes(1, 2)) @ values[rows]
        found = of_each([(y[own], values[own]) for own in large], factors)
        for own, each in zip(large, found, strict=True):
            sums[own] = each
        return sums

    return times


def _of_each(
    statistic: Statistic,
    options: Options,
    n_jobs: int | None,
    parts: list[tuple[Floats, Floats]],
    factors: tuple[float, float],
) -> list[Floats]:
    """The products of each y with its values. An executor's workers share out many levels, or else
    the rows of each.
    """
    if options.executor is not None and statistic.enumerated:
        from condustat._sums.distributed.executors import count_workers, gather

        if len(parts) > (count := count_workers(options.executor)):
            task = partial(_of_each, statistic, replace(options, executor=None), 1)
            tasks = [partial(task, parts[k::count], factors) for k in range(count)]
            found = gather(options.executor, tasks, count, False)
            return [found[k % count][k // count] for k in range(len(parts))]
    return [products(statistic, y, values, factors, options, n_jobs) for y, values in parts]
