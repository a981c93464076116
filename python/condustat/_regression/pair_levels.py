"""A comparison of rows within the levels of a category: a stratified analysis.

A pair has the weight w_i·w_j / W, where W is the weight of its level, so that a level counts by its
rows and not by their square.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from condustat._additive.frame import ModelFrame
from condustat._additive.plan import Plan
from condustat._additive.solve import AdditiveFit
from condustat._inference.dependence import Dependence
from condustat._inference.hypotheses import WaldTest, constancy_test
from condustat._inference.sandwich import RowScores, whitening_of
from condustat._inference.units import Units
from condustat._inputs.data import Data
from condustat._lazy import lazy
from condustat._regression.pair_equations import OverPairs, PairEquations, Scores, Side
from condustat._regression.pair_grid import RESOLVED_NODES, Grid, convolved
from condustat._regression.pair_outcomes import DenseSums, Less, Summand, Sums
from condustat._sums.regressors import Regressors
from condustat._sums.within import Levels, Within, ratio
from condustat._types import Flags, Floats

# A level with this share of the others' information per row has only the grid's rounding.
_NO_INFORMATION = 1e-9
# At this logit, a probability rounds to 1.
_CERTAIN = 37
# On a larger grid, a convolution for each of a few levels is cheaper than one sweep.
_CHEAP_NODES, _FEW_LEVELS = 1 << 13, 200


@dataclass(frozen=True)
class Stratification:
    """The rows' levels, which are sorted and none of which is empty, and their weights."""

    levels: Levels
    weights: Floats
    dependence: Dependence

    @classmethod
    def of(cls, levels: Levels, weights: Floats, data: Data) -> "Stratification":
        dependence = Dependence.of(data)
        # A survey's strata have nothing left to remove if they are the levels, and centring the
        # two equal scores of a matched pair would leave no variance at all.
        if data.sampled is not None and len(data.sampled) == levels.size > 1:
            assert data.strata is not None
            if levels.lie_within(data.strata).all():
                dependence = replace(dependence, strata=None, sampled=None)
        return cls(levels, weights, dependence)

    @lazy
    def shares(self) -> Floats:
        """Each row's share of its level's weight."""
        return self.weights / self.levels.totals(self.weights)[self.levels.codes]

    @lazy
    def in_pairs(self) -> Floats:
        """The factor that each row gives to the weight of a pair."""
        return self.weights / np.sqrt(self.levels.totals(self.weights))[self.levels.codes]

    @lazy
    def paired(self) -> Floats:
        """The weights, with none for a row that is alone in its level."""
        return self.weights * (self.levels.counts > 1)[self.levels.codes]

    def centred(self, values: Floats) -> Floats:
        return values - self.levels.means(values, self.weights)[self.levels.codes]

    def varies(self, column: Floats) -> bool:
        """Whether the column varies within some level."""
        return bool(np.diff(column)[np.diff(self.levels.codes) == 0].any())

    def centring_correction(self, rows: RowScores, units: Units) -> Floats:
        """What to add to values that sum to 0 in each level, so that the units' squared scores are
        unbiased. As in a fit without levels, centring on the overall mean is not corrected.
        """
        rows, whole = replace(rows, weights=self.paired), Levels(0 * self.levels.codes, 1)
        within, overall = (
            replace(rows, levels=each).before_centring(units).values
            for each in (self.levels, whole)
        )
        return within - overall

    def idle(self, information: Floats) -> Flags:
        """The levels without information: those of one row, or with only ties that are dropped."""
        means = ratio(self.levels.totals(information), self.levels.totals(self.paired))
        return np.asarray(means < _NO_INFORMATION * means.max())

    def as_clusters(self, rows: RowScores) -> Floats:
        """The share of each level's variance to take from the square of its total score.

        That square is unbiased, while the squared scores of a few rows are too large. The share is
        near 1 if the levels far outnumber the rows of each, and 0 for a level with leverage 1.
        """
        dependence, levels = self.dependence, self.levels
        if dependence.is_correlated or dependence.strata is not None:
            return np.zeros(levels.size)
        whitening = whitening_of(rows.regressors.gram(rows.weights))
        leverages = levels.totals(rows.leverages(whitening @ whitening.T)).clip(max=1)
        return np.asarray((1 - leverages) / (1 + levels.counts * leverages))

    def test(self, frame: ModelFrame, first: Plan, ranks: Floats, fit: AdditiveFit) -> WaldTest:
        """As `score_test`, for ranks that are centred in each level."""
        plan, units = replace(first, intervals=fit.plan.intervals), self.dependence.units
        x = Within.of(frame.regressors(plan.with_products()), self.levels, self.weights)
        rows = RowScores(x, self.paired, self.weights * ranks, frame.sample_weight)
        total = x.sums(rows.values)
        rows = replace(rows, values=rows.values + self.centring_correction(rows, units))
        serial, widths = self.dependence.serial(rows), (frame.fixed.width, x.width)
        return constancy_test(rows, units, serial, widths, total)


@dataclass(frozen=True)
class StratifiedEquations(PairEquations):
    """The equations over pairs within levels. Always `mirrored`, with `strata.in_pairs` weights."""

    strata: Stratification = field(kw_only=True)

    def _index(self, coef: Floats) -> Floats:
        """Only its differences within levels matter, and `low_rank` needs a short range. So it is
        centred, and the gaps that outliers leave are narrowed to where p has stopped changing.
        """
        index, widest = self.strata.centred(super()._index(coef)), _CERTAIN * self.chance.unit
        if np.ptp(index) <= 2 * widest or not self.chance.is_bounded:
            return index
        order = np.lexsort((index, self.strata.levels.codes))
        excess = (np.diff(index[order], prepend=0) - widest).clip(min=0)
        index[order] -= np.cumsum(excess)
        return self.strata.centred(index)

    def _over_pairs(self, sides: list[Side], tables: tuple[Floats, ...]) -> OverPairs:
        ((grids, upwards),), x = sides, self.regressors
        observed = self._observed(grids, tables, upwards)
        expected, information = (self._in_levels(grids, table) for table in tables[1:])

        def residual(x: Regressors) -> Sums:
            return Less(self._sums(observed, x), expected(x))

        totals = information(Regressors.constant(x.n_rows, x.n_jobs)).by_row()
        return [residual], [totals], lambda: information(x).cross()

    def _in_levels(self, grids: tuple[Grid, Grid], table: Floats) -> Callable[[Regressors], Sums]:
        """For each row, Σ w·f·x over all the rows of its level."""
        levels, w = self.strata.levels, self.weights
        if grids[0].size <= (_CHEAP_NODES if levels.size <= _FEW_LEVELS else RESOLVED_NODES):
            # In a sweep along the levels, a row is tied with just those of its own.
            tied = Summand.of(grids, [(table, 0.0, 1.0)], upwards=True)
            return partial(tied.sweep, levels.labels, weights=w)

        def by_convolution(x: Regressors) -> Sums:
            dense = x.raw.times(np.eye(len(x.transform)))
            sums, ends = np.empty(dense.shape), np.cumsum(levels.counts)
            for rows in map(slice, ends - levels.counts, ends):
                own, other = (grid.take(rows) for grid in grids)
                part = table[own.first + other.first - grids[0].first - grids[1].first :]
                moments = other.rows.raw.cross(x.take(rows).raw, w[rows])
                sums[rows] = own.rows.raw.times(
                    convolved(part[: own.size + other.size - 1], moments)
                )
            return DenseSums(sums, dense, w)

        return by_convolution

    def _rows(self, weights: Floats, values: Floats, exact: Scores) -> RowScores:
        strata = self.strata
        informs = ~strata.idle(weights)[strata.levels.codes]
        weights = weights.clip(min=0) * informs
        regressors = Within.of(self.regressors, strata.levels, weights).mapped(self.maps[1])
        rows = RowScores(regressors, weights, values, self.sample_weight)
        values = (values + strata.centring_correction(rows, Units(len(values)))) * informs
        return replace(rows, values=values, exact=partial(self._exact, rows, exact))

    def _exact(self, rows: RowScores, over_pairs: Scores) -> Iterator[tuple[slice, Floats]]:
        """The derivative of the equations by the log of each row's weight: the sum over the row's
        pairs, less its share of the level's score, since that weight is also part of W.
        """
        strata, levels = self.strata, self.strata.levels
        x = Within.of(self.regressors, levels, strata.weights).mapped(self.maps[1])
        totals = rows.sums_by_label(rows.values, levels.labels, levels.size)
        # The totals add up to the penalty's gradient. As without levels, that part isn't removed.
        totals -= np.outer(levels.totals(strata.paired) / strata.paired.sum(), totals.sum(axis=0))
        correction = strata.centring_correction(rows, strata.dependence.units)
        clustered = strata.as_clusters(rows)
        for part, scores in over_pairs():
            codes, shares = levels.codes[part], strata.shares[part, None]
            scores += correction[part, None] * x.take(part).dense() - shares * totals[codes]
            yield part, np.sqrt(1 - clustered[codes, None]) * scores
            if clustered.any():  # The caller sums squares, so this adds the levels' squared totals.
                yield part, np.sqrt(clustered[codes, None] * shares) * totals[codes]
