"""The estimating equations of a comparison over all pairs of rows (Thas and others, 2012).

With d = a_i + b_j on the link's scale and p(d) the chance that row i loses to row j, they are
Σ w_i·w_j·ω(d)·(I_ij − p(d))·∂d = 0. I is 1 if row i does, and ω is p' / (p·(1 − p)).
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import toeplitz
from scipy.sparse import csr_array

from condustat._additive.solve import RUNAWAY, Normal
from condustat._functionals.traits import Win
from condustat._inference.sandwich import RowScores
from condustat._lazy import lazy
from condustat._links import Link
from condustat._regression.pair_grid import Grid, bilinear, convolved
from condustat._regression.pair_outcomes import Ordered, Summand, Sums, Unordered
from condustat._sums.regressors import WIDE, Regressors
from condustat._types import Floats

# Cubics with this many nodes to a logit interpolate the logistic function to 1e-11.
_NODES_PER_LOGIT = 128
_MOST_NODES = 1 << 16
# Cubics with this many give about three digits of the information, which is enough for a step.
_ROUGH_NODES_PER_LOGIT = 4
# Budgets of that rough information: the range of b in logits, and the runs of ties.
_ROUGH_RANGE, _MOST_RUNS = 500, 256
# Row scores come in blocks of about this many numbers, and of whole multiples of these rows.
_BLOCK_SIZE, _BLOCK_ROWS = 1 << 18, 2048

# The grids of a row and of the other in its pairs, and whether it is the first of the two.
Side = tuple[tuple[Grid, Grid], bool]
# From the other rows' regressors to their sums, times ω·(I − p).
Residual = Callable[[Regressors], Sums]
# For each side, those sums and each row's Σ w·ω·p'; then Σ w·w·ω·p'·x·xᵀ on demand, with the raw
# regressors of a pair's two rows.
OverPairs = tuple[list[Residual], list[Floats], Callable[[], Floats]]
# The rows' scores, for some rows at a time.
Scores = Callable[[], Iterator[tuple[slice, Floats]]]


@dataclass(frozen=True)
class Chance:
    """p, p' and ω as functions of Λ(θ)."""

    link: Link
    win: Win

    def index(self, chance: float) -> float:
        return float(self.link(np.array([self.win.theta(chance)]))[0])

    @lazy
    def unit(self) -> float:
        """One logit, on the link's scale."""
        return abs(self.index(0.51) - self.index(0.49)) / (2 * math.log(51 / 49))

    @lazy
    def is_symmetric(self) -> bool:
        ends = [self.index(p) + self.index(1 - p) - 2 * self.index(0.5) for p in (0.1, 0.3)]
        return max(map(abs, ends)) < 1e-12 * self.unit

    @property
    def is_bounded(self) -> bool:
        """Whether the link keeps p within (0, 1)."""
        return tuple(self.link.domain) == self.win.bounds

    def __call__(self, d: Floats) -> tuple[Floats, Floats, Floats]:
        if not self.is_bounded:  # Every pair gets the same weight.
            p, rate = self._chance(d)
            return p, rate, np.full(len(d), math.copysign(1, rate[len(d) // 2]))
        # A small p has all its digits, so a symmetric link is evaluated on that side.
        has_digits = self.is_symmetric and self.win.lowest == 0
        least, middle = self.index(1e-300 if has_digits else 1e-10), self.index(0.5)
        flipped = self.is_symmetric & ((d - middle) * (least - middle) < 0)
        low, high = sorted([least, self.index(0.5 if self.is_symmetric else 1 - 1e-10)])
        p, rate = self._chance(np.where(flipped, 2 * middle - d, d).clip(low, high))
        return np.where(flipped, 1 - p, p), rate, rate / (p * (1 - p))

    def _chance(self, d: Floats) -> tuple[Floats, Floats]:
        with np.errstate(all="ignore"):
            theta = np.asarray(self.link.inverse(d), np.float64)
            rate = np.nan_to_num(1 / self.link.slope(theta))
        if not self.win.odds:
            return (theta - self.win.lowest) / self.win.extent, rate / self.win.extent
        theta = theta.clip(min=0)
        return theta / (1 + theta), rate / (1 + theta) ** 2


@dataclass(frozen=True)
class PairEquations:
    """The rows are in the order of the `outcomes`, and the first regressor is 1.

    `maps` take the parameters to the coefficients of a and of b. If `mirrored`, one is minus the
    other and so are the pairs (i, j) and (j, i). `margin` pulls each I that far towards ½. If
    `rough`, the scores are exact but the information may only be good enough to take steps by.
    """

    regressors: Regressors
    outcomes: Ordered | Unordered
    weights: Floats
    sample_weight: Floats | None
    chance: Chance
    maps: tuple[Floats, Floats]
    offset: float
    mirrored: bool
    start: Floats
    margin: float = 0.0
    on_pass: Callable[[], None] = lambda: None
    rough: bool = False

    def largest_move(self, step: Floats) -> float:
        moves = [self._index(each @ step) for each in self.maps[self.mirrored :]]
        # Such a step has no end, and the sums over dropped ties would lose their digits on the way.
        if self.mirrored and self._drops_ties and not self.margin and self._separates(moves[0]):
            return 2 * RUNAWAY
        moves.append(-moves[0] if self.mirrored else np.zeros(1))
        largest = max(sum(m.max() for m in moves), -sum(m.min() for m in moves))
        return float(largest) / self.chance.unit

    def at(self, coef: Floats) -> Normal:
        x, w, (first, second) = self.regressors, self.weights, self._product_maps
        self.on_pass()
        b = self._index(second @ coef)
        a = -b if self.mirrored else self._index(first @ coef)
        step = max(self.chance.unit / _NODES_PER_LOGIT, (np.ptp(a) + np.ptp(b)) / _MOST_NODES)
        grids = Grid.of(a, step, x.n_jobs), Grid.of(b, step, x.n_jobs)
        nodes = grids[0].first + grids[1].first + np.arange(grids[0].size + grids[1].size - 1)
        p, rate, omega = self.chance(self.offset + nodes * step)
        # p has a kink where the odds reach 0, and the sums over tied pairs need it to be smooth.
        if self._drops_ties and p.min() <= 0:
            raise ValueError(
                f"link {self.chance.link.name!r} takes the win ratio of some pairs of rows to 0 or "
                "below, which can't be fitted when y has ties. Use link='log'."
            )
        tables = omega * (1 - 2 * self.margin), omega * (p - self.margin), omega * rate
        sides = [(grids, True), (grids[::-1], False)][: 2 - self.mirrored]
        residuals, totals, cross = self._over_pairs(sides, tables)

        itself, own_information = self._with_itself(a, b)
        constant = Regressors.constant(len(w), x.n_jobs)
        excesses = [residual(constant).by_row()[:, 0] - itself for residual in residuals]
        ties = [
            Summand.of(own, [(tables[2], 0.0, 1.0)], upwards)
            for own, upwards in sides
            if self._drops_ties
        ]
        for tied, total in zip(ties, totals, strict=False):
            total -= self._sums(tied, constant).by_row()
        informations = [total[:, 0] for total in totals]

        def between_rows() -> Floats:
            raw = cross() - (self._sums(ties[0], x).cross() if ties else 0)
            half = first.T @ x.from_raw(x.from_raw(raw).T).T @ second
            return np.asarray(half + half.T)

        if self.mirrored:
            weights, values = 2 * w * informations[0], -2 * w * excesses[0]
            score = x.sums(values) @ second
            if self.rough and np.ptp(b) < _ROUGH_RANGE * self.chance.unit:
                gram = second.T @ self._rough_information(b) @ second
            else:
                gram = second.T @ x.gram(weights) @ second + between_rows()
        else:
            weights = w * (informations[0] + informations[1])
            values = w * (excesses[1] - excesses[0])
            gram = first.T @ x.gram(w * informations[0]) @ first + between_rows()
            gram += second.T @ x.gram(w * informations[1]) @ second
            gram -= (first + second).T @ x.gram(w * own_information) @ (first + second)
            score = x.sums(w * excesses[0]) @ first + x.sums(w * excesses[1]) @ second
        exact = partial(self._scores, residuals, excesses, itself)
        rows = self._rows(weights, values, exact)
        return Normal(gram, np.asarray(score), rows)

    @lazy
    def _product_maps(self) -> list[Any]:
        """The maps only pick columns, which in a wide model is faster as a sparse product."""
        return [csr_array(each) if len(each) >= WIDE else each for each in self.maps]

    def _index(self, coef: Floats) -> Floats:
        return self.regressors.times(coef)

    def _separates(self, b: Floats) -> bool:
        """Whether b is larger for the winner of every pair that has one."""
        if not (isinstance(self.outcomes, Ordered) and self.chance.is_bounded):
            return False
        starts = np.flatnonzero(np.diff(self.outcomes.codes, prepend=-1))
        low, high = (extreme.reduceat(b, starts) for extreme in (np.minimum, np.maximum))
        return bool((high[:-1] < low[1:]).all() or (low[:-1] > high[1:]).all())

    def _rows(self, weights: Floats, values: Floats, exact: Scores) -> RowScores:
        """A row's score is mostly its excess of wins, times its distance from the mean row."""
        x, (first, second) = self.regressors, self.maps
        centred = (second - first) / 2
        centred[0] -= x.sums(weights) @ centred / weights.sum()
        return RowScores(x.mapped(centred), weights.clip(min=0), values, self.sample_weight, exact)

    def _over_pairs(self, sides: list[Side], tables: tuple[Floats, ...]) -> OverPairs:
        """The totals and the cross products count ties, even if they are dropped."""
        x, w = self.regressors, self.weights
        residuals: list[Residual] = []
        totals = []
        for grids, upwards in sides:
            observed = self._observed(grids, tables, upwards)
            residuals.append(partial(self._residual, observed, tables[1]))
            others = grids[1].rows.raw.sums(w)[:, None]
            totals.append(grids[0].rows.raw.times(convolved(tables[2], others)))

        def cross() -> Floats:
            moments = [grids[1].rows.raw.cross(x.raw, w) for grids, _ in sides]
            return bilinear(
                tables[2], moments[0][::-1] if self.mirrored else moments[1], moments[0]
            )

        return residuals, totals, cross

    def _rough_information(self, b: Floats) -> Floats:
        """Σ w·w·ω·p'·(x_i − x_j)·(x_i − x_j)ᵀ on a coarse grid, for `mirrored` pairs.

        Of the ties that are dropped, it leaves out only the long runs.
        """
        x, w, step = self.regressors, self.weights, self.chance.unit / _ROUGH_NODES_PER_LOGIT
        grid = Grid.of(b, step, x.n_jobs)
        _, rate, omega = self.chance(self.offset + np.arange(grid.size) * step)
        table, parts = toeplitz(omega * rate), [(slice(None), 1)]
        if self._drops_ties:
            assert isinstance(self.outcomes, Ordered)
            parts += [(run, -1) for run in self.outcomes.runs(len(b) / _MOST_RUNS)]
        totals, moments, products = np.zeros(len(b)), [], []
        for rows, sign in parts:
            own = grid.take(rows)
            near = sign * table[: own.size, : own.size]
            totals[rows] += own.rows.raw.times(near @ own.rows.raw.sums(w[rows])[:, None])[:, 0]
            moments.append(x.from_raw(own.rows.raw.cross(x.take(rows).raw, w[rows])))
            products.append(near @ moments[-1])
        half = x.gram(w * totals) - np.vstack(moments).T @ np.vstack(products)
        return np.asarray(half + half.T)

    @property
    def _drops_ties(self) -> bool:
        """Whether there are tied pairs that count as no observation, as in a win ratio."""
        return self.chance.win.tie is None and self.outcomes.has_ties

    def _observed(
        self, grids: tuple[Grid, Grid], tables: tuple[Floats, ...], upwards: bool
    ) -> Summand:
        """ω·I. The sums of ω·p run over all pairs, so dropped ties are added back."""
        parts = [(tables[0], 1.0, self.chance.win.tie or 0.0)]
        if self._drops_ties:
            parts.append((tables[1], 0.0, 1.0))
        return Summand.of(grids, parts, upwards)

    def _sums(self, f: Summand, x: Regressors) -> Sums:
        """For each row, Σ w·f times the other row's raw `x`: all the regressors, or the first."""
        return self.outcomes.sums(f, x, self.weights)

    def _residual(self, observed: Summand, table: Floats, x: Regressors) -> Sums:
        expected = convolved(table, observed.grids[1].rows.raw.cross(x.raw, self.weights))
        return self._sums(observed._replace(expected=expected), x)

    def _with_itself(self, a: Floats, b: Floats) -> tuple[Floats | float, Floats | float]:
        """What the sums hold for each row's pair with itself, which is no observation."""
        tie = self.chance.win.tie
        if self._drops_ties or (self.mirrored and tie == 0.5):
            return 0.0, np.zeros(len(a))
        p, rate, omega = self.chance(
            np.full(1, self.offset) if self.mirrored else self.offset + a + b
        )
        observed = (tie or 0.0) * (1 - 2 * self.margin) + self.margin
        return self.weights * omega * (observed - p), self.weights * omega * rate

    def _scores(
        self, residuals: list[Residual], excesses: list[Floats], itself: Floats | float
    ) -> Iterator[tuple[slice, Floats]]:
        """The derivative of the equations by the log of each row's weight."""
        x = self.regressors
        first, second = (x.transform @ each for each in self.maps)
        sums = [residual(x) for residual in residuals]
        if self.mirrored:
            owns, maps = [-(excesses[0] + itself)], [2 * second]
        else:
            owns, maps = [excesses[1] - itself, excesses[0] - itself], [second, first]
        length = _BLOCK_ROWS * math.ceil(_BLOCK_SIZE / (_BLOCK_ROWS * len(x.transform)))
        for start in range(0, x.n_rows, length):
            stop = min(start + length, x.n_rows)
            scores = sums[0].scores(start, stop, owns[0], maps[0])
            if not self.mirrored:
                scores += sums[1].scores(start, stop, owns[1], maps[1])
            yield slice(start, stop), scores
