"""Who wins each pair of rows, and the sums over pairs that depend on it.

If one column of y decides, the core sweeps along it. Any other comparison multiplies its matrix of
wins by the columns to be summed. With levels, the rows are in their order, and only two rows of one
level make a pair.
"""

from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from condustat import _core
from condustat._functionals.statistic import Statistic
from condustat._functionals.traits import Win
from condustat._inputs.data import Data, renumbered
from condustat._regression.pair_grid import Grid, low_rank
from condustat._regression.pair_products import Times, products_within
from condustat._sums.local import Options
from condustat._sums.products import products
from condustat._sums.regressors import Regressors
from condustat._sums.within import Levels
from condustat._types import Codes, Floats

# The most values to pass to one product, which limits its memory.
_MOST_VALUES = 1 << 23


class Summand(NamedTuple):
    """A function f of d, to sum over j for each row i of a pair (`upwards`), or over i for each j.

    The fields are those of the core's `PairFunction`, and the grids that it is tabulated on.
    """

    grids: tuple[Grid, Grid]
    factors: tuple[Floats, Floats]
    counts: list[tuple[float, float]]
    upwards: bool
    expected: Floats | None = None

    @classmethod
    def of(
        cls, grids: tuple[Grid, Grid], parts: list[tuple[Floats, float, float]], upwards: bool
    ) -> "Summand":
        """Each part is a table of f, how much a win counts in it, and how much a tie does."""
        u, v = zip(*(low_rank(table, grids[0].size) for table, _, _ in parts), strict=True)
        counts = [part[1:] for part, own in zip(parts, u, strict=True) for _ in own.T]
        return cls(grids, (np.hstack(u), np.hstack(v)), counts, upwards)

    def sweep(self, codes: Codes, x: Regressors, weights: Floats) -> _core.PairSums:
        """The sums if the larger of the sorted `codes` wins."""
        rows = x.raw, (self.grids[0].rows.raw, self.grids[1].rows.raw), codes, weights
        return _core.PairSums(rows, self.factors, self.counts, self.upwards, self.expected)


class Ordered(NamedTuple):
    """For rows in the order of y: the index of each one's distinct value, and whether any tie."""

    codes: Codes
    has_ties: bool
    levels: Levels | None = None

    def ranks(self, weights: Floats, tie: float) -> tuple[Floats, float]:
        """The share of the weight that each row beats, with ties counting half; and the mean
        outcome of a pair.
        """
        shares = np.bincount(self.codes, weights) / weights.sum()
        tied = (shares @ shares - weights @ weights / weights.sum() ** 2) * self.has_ties
        return (np.cumsum(shares) - shares / 2)[self.codes], 0.5 + (tie - 0.5) * tied

    def runs(self, least: float) -> list[slice]:
        """The runs of more than `least` tied rows."""
        sizes = np.bincount(self.codes)
        ends, is_long = np.cumsum(sizes), sizes > max(least, 1)
        return list(map(slice, (ends - sizes)[is_long], ends[is_long]))

    def sums(self, f: Summand, x: Regressors, weights: Floats) -> "Sums":
        sums = f.sweep(self.codes, x, weights)
        if self.levels is None or not (won := [r for r, (win, _) in enumerate(f.counts) if win]):
            return sums
        # That sweep runs on into the other levels, so a second one takes them out.
        factors = f.factors[0][:, won], f.factors[1][:, won]
        others = Summand(f.grids, factors, [(f.counts[r][0], 0.0) for r in won], f.upwards)
        return Less(sums, others.sweep(self.levels.labels, x, weights))


class DenseSums(NamedTuple):
    """The methods of the core's `PairSums`, for sums that are held whole."""

    sums: Floats
    x: Floats
    weights: Floats

    def by_row(self) -> Floats:
        return self.sums

    def cross(self) -> Floats:
        return (self.x.T * self.weights) @ self.sums

    def scores(self, start: int, stop: int, own: Floats, map: Floats) -> Floats:
        rows = slice(start, stop)
        return self.weights[rows, None] * (self.sums[rows] + own[rows, None] * self.x[rows]) @ map


class Less(NamedTuple):
    """Some sums less others."""

    sums: "Sums"
    others: "Sums"

    def by_row(self) -> Floats:
        return self.sums.by_row() - self.others.by_row()

    def cross(self) -> Floats:
        return self.sums.cross() - self.others.cross()

    def scores(self, start: int, stop: int, own: Floats, map: Floats) -> Floats:
        others = self.others.scores(start, stop, np.zeros(len(own)), map)
        return self.sums.scores(start, stop, own, map) - others


Sums = _core.PairSums | DenseSums | Less


@dataclass(frozen=True)
class Unordered:
    """`times` gives the `products` of g with some values, for its two factors."""

    times: Times
    win: Win
    has_ties: bool
    levels: Levels | None = None

    def ranks(self, weights: Floats, tie: float) -> tuple[Floats, float]:
        shares = weights / weights.sum()
        won, lost = (self._counted(shares[:, None], (1.0, tie), up)[:, 0] for up in (False, True))
        return (1 + won - lost) / 2, float(shares @ won)

    def sums(self, f: Summand, x: Regressors, weights: Floats) -> DenseSums:
        own, other = (grid.rows.raw for grid in f.grids)
        dense = x.raw.times(np.eye(len(x.transform)))
        sums = np.zeros(dense.shape) if f.expected is None else -own.times(f.expected)
        at_once = max(_MOST_VALUES // dense.size, 1)
        for (counts, _), group in groupby(
            range(len(f.counts)), lambda r: (f.counts[r], r // at_once)
        ):
            chosen = list(group)
            u, v = own.times(f.factors[0][:, chosen]), other.times(f.factors[1][:, chosen])
            values = (weights[:, None] * v)[:, :, None] * dense[:, None]
            counted = self._counted(values.reshape(len(v), -1), counts, f.upwards)
            sums += np.einsum("ir,irk->ik", u, counted.reshape(values.shape))
        return DenseSums(sums, dense, weights)

    def _counted(self, values: Floats, counts: tuple[float, float], upwards: bool) -> Floats:
        """For each row, the values of those that beat it (`upwards`) or that it beats, and of those
        that it ties with, itself included, times their `counts`.
        """
        (win, tie), total = counts, self._totals(values)
        if self.win.by == "wins":  # g says that its first row wins.
            factors = (-tie, win - tie) if upwards else (win - tie, -tie)
            return np.asarray(tie * total + self.times(values, factors))
        others, extent = total - values, self.win.extent
        scores = self.times(values, (1 / extent, 0.0) if upwards else (0.0, 1 / extent))
        return np.asarray(scores + (0.5 - self.win.centre / extent) * others + tie * values)

    def _totals(self, values: Floats) -> Floats:
        if self.levels is None:
            return np.asarray(values.sum(axis=0))
        counts = self.levels.counts
        return np.add.reduceat(values, np.cumsum(counts) - counts).repeat(counts, axis=0)


def read_pairs(
    statistic: Statistic, data: Data, absorbed: int | None, options: Options, n_jobs: int | None
) -> tuple[Data, Ordered | Unordered]:
    """The rows in the order that the sums need, and the outcomes of their pairs. `absorbed` is the
    column of z that holds the levels.
    """
    assert statistic.win is not None
    order, levels = None, None
    if statistic.win.by == "order":
        order = _core.sort(np.ascontiguousarray(data.y[:, 0]), n_jobs)[1].astype(np.intp)
    if absorbed is not None:
        order = np.arange(len(data.y)) if order is None else order
        codes = renumbered(data.z[order, absorbed].astype(np.uint32))
        by_level = np.argsort(codes, kind="stable")
        order, levels = order[by_level], Levels.of(codes[by_level])
    data = data if order is None else data.take(order)
    if statistic.win.by != "order":
        has_ties = statistic.win.by == "wins" or len(_core.distinct_rows(data.y)[0]) < len(data.y)
        times: Times = partial(products, statistic, data.y, options=options, n_jobs=n_jobs)
        if levels is not None:
            times = products_within(statistic, data.y, levels, options, n_jobs)
        return data, Unordered(times, statistic.win, has_ties, levels)
    is_new = np.r_[True, data.y[1:, 0] != data.y[:-1, 0]]
    if levels is not None:
        is_new[1:] |= np.diff(levels.codes) > 0
    return data, Ordered(np.cumsum(is_new, dtype=np.uint32) - 1, not is_new.all(), levels)
