"""Which penalised terms a model has: a spline for each covariate, and products of two."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from condustat._additive.axes import Axis, CategoryAxis, Functions, NumberAxis, Shapes
from condustat._additive.reml import Penalties
from condustat._additive.term import Term, Uses
from condustat._detail import CURVE_TERMS
from condustat._inputs.covariates import Covariates
from condustat._lazy import lazy
from condustat._sums.regressors import Factor, Regressors, block_diagonal
from condustat._types import Columns, Flags, Floats, Indices

# Where no residuals can choose among products, up to this many covariates get them all.
FEW_COVARIATES = 3
# The cost of REML is cubic in the number of penalised columns.
MOST_COLUMNS = 400
MOST_IN_PRODUCT = 120
# More categories share one penalty for their curves.
FEW_CATEGORIES = 6

Pair = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Smooth(Term):
    """A penalised term: `transform` combines the products of its `functions` into columns.

    Each column has a penalty, and a block within which REML scales the penalties together. An
    unpenalised one has 0 and -1. The columns are numbered from `first`.
    """

    name: str
    functions: tuple[Functions, ...]
    transform: Floats
    penalty: Floats
    block: Indices
    first: int = 0

    @lazy
    def names(self) -> list[str]:
        return [f"{self.name}[{self.first + j}]" for j in range(len(self.penalty))]

    @property
    def key(self) -> tuple[int, ...]:
        """The columns of z that it depends on."""
        return tuple(each.column for each in self.functions)

    @property
    def uses(self) -> Uses:
        return [set(self.key)] * len(self.penalty)

    def matrix(self, columns: Columns) -> Floats:
        return self._at(columns).dense()

    def combine(self, columns: Columns, coef: Floats) -> Floats:
        return self._at(columns).times(coef)

    def sums(self, columns: Columns, values: Floats, wanted: Flags) -> Floats:
        return self._at(columns).sums(values)[wanted]

    def _at(self, columns: Columns) -> Regressors:
        return with_smooths(None, [self], columns, n_jobs=1)


def with_smooths(
    fixed: Regressors | None,
    smooths: Sequence[Smooth],
    columns: Sequence[Floats],
    factors: dict[Functions, Factor] | None = None,
    n_jobs: int | None = None,
) -> Regressors:
    """`fixed`, and then the smooths at the same rows. `factors` remembers work on these rows."""
    factors = {} if factors is None else factors
    n_jobs = n_jobs if fixed is None else fixed.n_jobs
    for functions in {each for smooth in smooths for each in smooth.functions} - factors.keys():
        factors[functions] = functions.factor(columns[functions.column], n_jobs)
    blocks: list[Sequence[Factor]] = [
        [factors[each] for each in smooth.functions] for smooth in smooths
    ]
    transforms = [smooth.transform for smooth in smooths]
    if fixed is not None:
        return fixed.joined(blocks, transforms)
    return Regressors(blocks, block_diagonal(transforms), n_jobs)


def penalties_of(width: int, plan: "Plan", factors: Mapping[int, float]) -> Penalties:
    """For so many columns, of which the smooths' come last. `factors` are the covariates' variance
    factors, and a product varies as fast as the faster of its two.
    """

    def factor_of(smooth: Smooth) -> float:
        # θ is conditional on a category, however few clusters it holds.
        is_category = all(each.position is None for each in smooth.functions)
        return 1.0 if is_category else min(factors.get(j, 1.0) for j in smooth.key)

    smooths = plan.smooths * plan.copies
    counts = [smooth.block.max() + 1 for smooth in smooths]
    firsts, n_fixed = np.cumsum([0, *counts]), width - sum(len(s.penalty) for s in smooths)
    blocks = [
        np.where(s.penalty, s.block + first, firsts[-1])
        for s, first in zip(smooths, firsts, strict=False)
    ]
    return Penalties(
        np.concatenate([np.zeros(n_fixed), *(smooth.penalty for smooth in smooths)]),
        np.concatenate([np.full(n_fixed, firsts[-1]), *blocks]),
        np.repeat([*map(factor_of, smooths)], counts),
        plan.selects,
    )


def axes_of(columns: Sequence[Floats], covariates: Covariates) -> dict[int, Axis]:
    """An axis for each column that varies. On tuples, `columns` repeats the covariates."""
    axes: dict[int, Axis] = {}
    for j, column in enumerate(columns):
        own = j % len(covariates.names)
        if column[0] == column[-1] and column.min() == column.max():
            continue
        if covariates.exact[own]:
            axes[j] = CategoryAxis(j, column, len(covariates.levels(own)))
        else:
            axes[j] = NumberAxis(j, column, covariates.periods[own] or None)
    return axes


@dataclass(frozen=True)
class Plan:
    """`intervals` sizes the spline of each covariate, and `degrees` the product of each pair.

    With `trends`, straight lines and contrasts are penalised terms too, and not left to the
    caller. With `screens`, products that the residuals call for may be added.
    """

    axes: Mapping[int, Axis]
    names: Sequence[str]
    intervals: Mapping[int, int]
    degrees: Mapping[Pair, int] = field(default_factory=dict)
    trends: bool = False
    screens: bool = False
    selects: bool = True  # whether to drop a block that adds little to the restricted likelihood
    copies: int = 1  # of each smooth: a comparison may have one for each of its points

    @classmethod
    def automatic(cls, axes: Mapping[int, Axis], names: Sequence[str], n_rows: float) -> "Plan":
        numbers = sum(isinstance(axis, NumberAxis) for axis in axes.values())
        intervals = dict.fromkeys(axes, starting_intervals(n_rows, numbers))
        return cls(axes, names, intervals, screens=True)

    def with_products(self, n_rows: float | None = None) -> "Plan":
        """All the products of a few covariates, not screened. Without `n_rows`, straight ones."""
        if not self.screens or len(self.axes) > FEW_COVARIATES:
            return self
        pairs = itertools.combinations(self.axes, 2)
        degrees = {pair: self.starting_degree(pair, n_rows) if n_rows else 2 for pair in pairs}
        return replace(self, degrees=degrees, screens=False)

    def starting_degree(self, pair: Pair, n_rows: float) -> int:
        """A category gets a whole curve. A surface grows at the optimal rate in two dimensions."""
        if any(isinstance(self.axes[j], CategoryAxis) for j in pair):
            return max(starting_intervals(n_rows, 1), 2)
        return round(math.pow(n_rows, 1 / 6)) + 2

    @lazy
    def smooths(self) -> tuple[Smooth, ...]:
        terms = [each for j, count in self.intervals.items() for each in self._main(j, count)]
        terms += [self._product(pair, degree) for pair, degree in self.degrees.items()]
        return tuple(term for term in terms if term is not None)

    def _main(self, j: int, n_intervals: int) -> list[Smooth | None]:
        axis, name = self.axes[j], f"s({self.names[j]})"
        shapes = axis.shapes(n_intervals)
        terms = [_smooth(name, [shapes], [_ridge(shapes.trends)] * self.trends + shapes.curves)]
        if isinstance(axis, NumberAxis) and (line := axis.across_gaps()) is not None:
            # Unpenalised, so that the rows beyond a gap can't pull on the rest.
            first, free = len(terms[0].penalty) if terms[0] else 0, (np.zeros(1), np.full(1, -1))
            terms.append(Smooth(name, (line.functions,), line.trends, *free, first))
        return terms

    def _product(self, pair: Pair, degree: int) -> Smooth | None:
        shapes = [self.axes[j].shapes(degree if degree > 2 else 0) for j in pair]
        (left, first), (right, second) = map(by_degree, shapes)
        totals = np.add.outer(first, second).ravel()
        # Whole degrees are kept, from the lowest, as far as there is room.
        counts = np.cumsum(np.bincount(totals))
        is_kept = (totals <= degree) & (counts[totals] <= MOST_IN_PRODUCT)
        kept = np.flatnonzero(is_kept)
        kept = kept[np.argsort(np.add.outer(first**2, second**2).ravel()[kept], kind="stable")]
        i, j = np.divmod(kept, len(second))
        columns = (left[:, None, i] * right[None, :, j]).reshape(len(left) * len(right), -1)
        straight, roughness = totals[kept] == 2, (first[i] ** 2.0 + second[j] ** 2) ** 2
        families = [
            _ridge(columns[:, straight]),
            # The smoothest curved product, of degrees 1 and 2, gets a penalty of 1.
            (columns[:, ~straight], roughness[~straight] / (1**2 + 2**2) ** 2),
        ]
        for side in 0, 1:
            axis, other = self.axes[pair[side]], shapes[1 - side]
            if isinstance(axis, CategoryAxis) and axis.n_values <= FEW_CATEGORIES and other.curves:
                families[1:] = _own_curves(axis, other, degree, first=side == 0)
        return _smooth(f"s({self.names[pair[0]]}, {self.names[pair[1]]})", shapes, families)


def columns_of(plan: Plan, width: int) -> Iterator[tuple[Smooth, slice]]:
    """The smooths come last among the columns."""
    for smooth in reversed(plan.smooths * plan.copies):
        yield smooth, slice(width - len(smooth.penalty), width)
        width -= len(smooth.penalty)


def starting_intervals(n_rows: float, n_splines: int) -> int:
    """2·n^(1/5), the optimal rate for a second derivative, unless the splines must share."""
    room = min(MOST_COLUMNS, n_rows / 10) / max(n_splines, 1) - 1
    return max(round(min(max(2 * n_rows**0.2, CURVE_TERMS - 1), room)), 1)


def _own_curves(
    axis: CategoryAxis, shapes: Shapes, degree: int, first: bool
) -> list[tuple[Floats, Floats]]:
    """A curve for each category, with its own penalty and as much detail as its rows allow."""
    (curves, penalty), families = shapes.curves[0], []
    for indicator, share in zip(np.eye(axis.n_values)[:, :, None], axis.shares, strict=True):
        count = min(round(degree * share**0.2), MOST_IN_PRODUCT // axis.n_values)
        parts = indicator / math.sqrt(share), curves[:, :count]
        families.append((np.kron(*parts[:: 1 if first else -1]), penalty[:count]))
    return families


def _ridge(columns: Floats) -> tuple[Floats, Floats]:
    return columns, np.ones(columns.shape[1])


def by_degree(shapes: Shapes) -> tuple[Floats, Indices]:
    """The shapes in order of their detail, with the degrees of polynomials that have as much."""
    curves = shapes.curves[0][0] if shapes.curves else shapes.trends[:, :0]
    n_trends, numbers = shapes.trends.shape[1], np.arange(curves.shape[1])
    degrees = numbers + 2 if n_trends else numbers // 2 * 2 + 1  # A sine goes with its cosine.
    return np.hstack([shapes.trends, curves]), np.r_[np.ones(n_trends, np.intp), degrees]


def _smooth(
    name: str, shapes: Sequence[Shapes], families: Sequence[tuple[Floats, Floats]]
) -> Smooth | None:
    families = [family for family in families if len(family[1])]
    if not families:
        return None
    return Smooth(
        name,
        tuple(each.functions for each in shapes),
        np.hstack([columns for columns, _ in families]),
        np.concatenate([penalty for _, penalty in families]),
        np.repeat(np.arange(len(families)), [len(penalty) for _, penalty in families]),
    )
