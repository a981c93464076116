"""The estimating equations of a comparison over all pairs of rows (Thas and others, 2012).

With d = a_i + b_j on the link's scale and p(d) the chance that row i loses to row j, they are
Σ w_i·w_j·ω(d)·(I_ij − p(d))·∂d = 0. I is 1 if row i does, and ω is p' / (p·(1 − p)).
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from condustat._additive.solve import Normal
from condustat._functionals.traits import Win
from condustat._inference.sandwich import RowScores
from condustat._lazy import lazy
from condustat._links import Link
from condustat._regression.pair_grid import Grid, bilinear, convolved
from condustat._regression.pair_outcomes import Ordered, Summand, Sums, Unordered
from condustat._sums.regressors import Regressors
from condustat._types import Floats

# Cubics with this many nodes to a logit interpolate the logistic function to 1e-11.
_NODES_PER_LOGIT = 128
_MOST_NODES = 1 << 16
# Row scores come in blocks of about this many numbers, and of whole multiples of these rows.
_BLOCK_SIZE, _BLOCK_ROWS = 1 << 18, 2048

# The grids of a row and of the other in its pairs, and whether it is the first of the two.
Side = tuple[tuple[Grid, Grid], bool]
# From the other rows' regressors to their sums, times ω·(I − p).
Residual = Callable[[Regressors], Sums]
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
    other and so are the pairs (i, j) and (j, i). `margin` pulls each I that far towards ½.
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

    def largest_move(self, step: Floats) -> float:
        moves = [self._index(each @ step) for each in self.maps[self.mirrored :]]
        moves.append(-moves[0] if self.mirrored else np.zeros(1))
        largest = max(sum(m.max() for m in moves), -sum(m.min() for m in moves))
        return float(largest) / self.chance.unit

    def at(self, coef: Floats) -> Normal:
        x, w, (first, second) = self.regressors, self.weights, self.maps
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
        if self._drops_ties:
            for (own, upwards), total in zip(sides, totals, strict=True):
                tied = Summand.of(own, [(tables[2], 0.0, 1.0)], upwards)
                total -= self._sums(tied, constant).by_row()
                if upwards:
                    cross -= self.outcomes.tied_cross(tied, x, w)
        informations = [total[:, 0] for total in totals]
        cross = first.T @ x.from_raw(x.from_raw(cross).T).T @ second
        if self.mirrored:
            weights, values = 2 * w * informations[0], -2 * w * excesses[0]
            gram, score = second.T @ x.gram(weights) @ second, x.sums(values) @ second
        else:
            weights = w * (informations[0] + informations[1])
            values = w * (excesses[1] - excesses[0])
            gram = first.T @ x.gram(w * informations[0]) @ first
            gram += second.T @ x.gram(w * informations[1]) @ second
            gram -= (first + second).T @ x.gram(w * own_information) @ (first + second)
            score = x.sums(w * excesses[0]) @ first + x.sums(w * excesses[1]) @ second
        exact = partial(self._scores, residuals, excesses, itself)
        rows = self._rows(weights, values, exact)
        return Normal(gram + cross + cross.T, np.asarray(score), rows)

    def _index(self, coef: Floats) -> Floats:
        return self.regressors.times(coef)

    def _rows(self, weights: Floats, values: Floats, exact: Scores) -> RowScores:
        """A row's score is mostly its excess of wins, times its distance from the mean row."""
        x, (first, second) = self.regressors, self.maps
        centring = np.eye(x.width)
        centring[0] -= x.sums(weights) / weights.sum()
        regressors = x.mapped(centring @ (second - first) / 2)
        return RowScores(regressors, weights.clip(min=0), values, self.sample_weight, exact)

    def _over_pairs(
        self, sides: list[Side], tables: tuple[Floats, ...]
    ) -> tuple[list[Residual], list[Floats], Floats]:
        """For each side, the sums of ω·(I − p) and each row's Σ w·ω·p'; then Σ w·w·ω·p'·x·xᵀ, with
        the raw regressors of a pair's two rows. The last two count ties, even if they are dropped.
        """
        x, w = self.regressors, self.weights
        moments = [grids[1].rows.raw.cross(x.raw, w) for grids, _ in sides]
        residuals: list[Residual] = []
        totals = []
        for (grids, upwards), of_other in zip(sides, moments, strict=True):
            observed = self._observed(grids, tables, upwards)
            residuals.append(partial(self._residual, observed, tables[1], of_other))
            totals.append(grids[0].rows.raw.times(convolved(tables[2], of_other[:, :1])))
        of_a = moments[0][::-1] if self.mirrored else moments[1]
        return residuals, totals, bilinear(tables[2], of_a, moments[0])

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

    def _residual(self, observed: Summand, table: Floats, moments: Floats, x: Regressors) -> Sums:
        """Only the last step's scores need more than the first of the `moments`."""
        expected = convolved(table, moments[:, : len(x.transform)])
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
