"""A basis once it has met a design: named terms that can be evaluated anywhere."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from condustat._inputs.scales import Categories
from condustat._lazy import lazy
from condustat._types import Flags, Floats
from condustat.basis._features import Features, Steps
from condustat.basis._variables import Columns, Variable

# Functions of different variables, each as (position of the variable, number in its family).
Product = tuple[tuple[int, int], ...]

# For each term, the positions of the variables that it depends on; None if they aren't known.
Uses = Sequence[set[int] | None]

# Rows evaluated at a time, so that the tables stay in the cache.
_CHUNK = 16384


class Terms(ABC):
    """r named functions of the variables."""

    names: list[str]

    @abstractmethod
    def matrix(self, columns: Columns) -> Floats:
        """The (N, r) values of the terms."""

    def combine(self, columns: Columns, coef: Floats) -> Floats:
        """`matrix(columns) @ coef`."""
        return self.matrix(columns) @ coef

    def some(self, columns: Columns, wanted: Flags) -> Floats:
        """`matrix(columns)[:, wanted]`."""
        return self.matrix(columns) if wanted.all() else self.matrix(columns)[:, wanted]

    def sums(self, columns: Columns, values: Floats, wanted: Flags) -> Floats:
        """`values @ some(columns, wanted)`."""
        return values @ self.some(columns, wanted)

    @property
    def uses(self) -> Uses:
        return [None] * len(self.names)

    @property
    def jumps(self) -> set[int]:
        """The variables in which some term is known to move in steps."""
        return set()


@dataclass(frozen=True)
class Products(Terms):
    """Terms that are products of functions of single variables."""

    features: dict[int, Features]
    products: Sequence[Product]

    @classmethod
    def additive(cls, features: dict[int, Features]) -> "Products":
        """Every function of every variable, on its own."""
        singles = [((j, i),) for j, family in features.items() for i in range(len(family.names))]
        return cls(features, singles)

    @lazy
    def names(self) -> list[str]:
        return ["*".join(self.features[j].names[i] for j, i in term) for term in self.products]

    def matrix(self, columns: Columns) -> Floats:
        tables = self._tables(columns, self.products)
        rows = np.ones((len(self.products), len(columns[0])))
        for row, term in zip(rows, self.products, strict=True):
            for j, i in term:
                row *= tables[j][i]
        return rows.T

    def combine(self, columns: Columns, coef: Floats) -> Floats:
        """Skip the terms that the Lasso dropped, and never form the matrix."""
        kept = {self.products[index]: coef[index] for index in np.flatnonzero(coef).tolist()}
        # Terms that differ only in their last factor share one matrix-vector product.
        sums: dict[tuple[Product, int], Floats] = {}
        for (*lead, (j, i)), value in sorted(kept.items(), reverse=True):
            sums.setdefault((tuple(lead), j), np.zeros(i + 1))[i] = value
        crossed = {j for term in kept if len(term) > 1 for j, _ in term}
        tables = self._tables(columns, [term for term in kept if term[0][0] in crossed])

        def part(factors: Product, j: int, weights: Floats) -> Floats:
            if j not in crossed:
                return self.features[j].combine(columns[j], weights)
            last = weights @ tables[j][: len(weights)]
            return math.prod((tables[v][i] for v, i in factors), start=last)

        return _total((part(*key, weights) for key, weights in sums.items()), len(columns[0]))

    def some(self, columns: Columns, wanted: Flags) -> Floats:
        return replace(self, products=[*compress(self.products, wanted)]).matrix(columns)

    @property
    def uses(self) -> Uses:
        return [{j for j, _ in term} for term in self.products]

    @property
    def jumps(self) -> set[int]:
        return {j for j, family in self.features.items() if isinstance(family, Steps)}

    def _tables(self, columns: Columns, products: Sequence[Product]) -> dict[int, Floats]:
        counts = {j: i + 1 for j, i in sorted(factor for term in products for factor in term)}
        return {j: self.features[j].table(columns[j], count) for j, count in counts.items()}


@dataclass(frozen=True)
class Joined(Terms):
    """Several sets of terms, side by side."""

    parts: list[Terms]

    @lazy
    def names(self) -> list[str]:
        return [name for part in self.parts for name in part.names]

    def matrix(self, columns: Columns) -> Floats:
        return self.some(columns, np.ones(len(self.names), np.bool_))

    def combine(self, columns: Columns, coef: Floats) -> Floats:
        parts = (part.combine(columns, share) for part, share in self._shares(coef))
        return _total(parts, len(columns[0]))

    def some(self, columns: Columns, wanted: Flags) -> Floats:
        rows = [part.some(columns, share).T for part, share in self._shares(wanted)]
        return (rows[0] if len(rows) == 1 else np.vstack([np.empty((0, len(columns[0]))), *rows])).T

    def sums(self, columns: Columns, values: Floats, wanted: Flags) -> Floats:
        totals = [part.sums(columns, values, share) for part, share in self._shares(wanted)]
        return np.concatenate([np.empty(0), *totals])

    @property
    def uses(self) -> Uses:
        return [each for part in self.parts for each in part.uses]

    @property
    def jumps(self) -> set[int]:
        return {j for part in self.parts for j in part.jumps}

    def _shares(self, entries: Any) -> Iterator[tuple[Terms, Any]]:
        """Each part with its entries, unless they are all zero."""
        end = 0
        for part in self.parts:
            share = entries[end : (end := end + len(part.names))]
            if share.any():
                yield part, share


@dataclass(frozen=True)
class Contrasts(Terms):
    """An indicator for each category of one variable but the first."""

    position: int
    names: list[str]

    def matrix(self, columns: Columns) -> Floats:
        codes = columns[self.position][:, None]
        return np.asarray(codes == np.arange(1, len(self.names) + 1), np.float64)

    def combine(self, columns: Columns, coef: Floats) -> Floats:
        return np.asarray(np.r_[0, coef][columns[self.position].astype(np.intp)])

    def sums(self, columns: Columns, values: Floats, wanted: Flags) -> Floats:
        totals = np.bincount(columns[self.position].astype(np.intp), values, len(wanted) + 1)
        return totals[1:][wanted].astype(np.float64)

    @property
    def uses(self) -> Uses:
        return [{self.position}] * len(self.names)


@dataclass(frozen=True)
class Difference(Terms):
    """The terms of the second of two points, less those of the first."""

    terms: Terms
    n_covariates: int

    @lazy
    def names(self) -> list[str]:
        return self.terms.names

    def matrix(self, columns: Columns) -> Floats:
        return self.across(self.terms.matrix, columns)

    def combine(self, columns: Columns, coef: Floats) -> Floats:
        return self.across(self.terms.combine, columns, coef)

    def some(self, columns: Columns, wanted: Flags) -> Floats:
        return self.across(self.terms.some, columns, wanted)

    def sums(self, columns: Columns, values: Floats, wanted: Flags) -> Floats:
        return self.across(self.terms.sums, columns, values, wanted)

    @property
    def uses(self) -> Uses:
        return [each and self.in_both(each) for each in self.terms.uses]

    @property
    def jumps(self) -> set[int]:
        return self.in_both(self.terms.jumps)

    def in_both(self, positions: Iterable[int]) -> set[int]:
        return {j + shift for j in positions for shift in (0, self.n_covariates)}

    def across(self, method: Callable[..., Floats], columns: Columns, *others: Any) -> Floats:
        first, second = columns[: self.n_covariates], columns[self.n_covariates :]
        return method(second, *others) - method(first, *others)


def contrasts(variables: list[Variable]) -> list[Terms]:
    """The contrasts of each categorical variable against its first category."""
    return [
        Contrasts(v.position, [f"{v.name}={level}" for level in v.scale.levels[1:]])
        for v in variables
        if isinstance(v.scale, Categories)
    ]


def _total(parts: Iterator[Floats], size: int) -> Floats:
    """The sum of some new arrays, in the first of them."""
    total = next(parts, None)
    if total is None:
        return np.zeros(size)
    for part in parts:
        total += part
    return total


def chunks(columns: Columns) -> Iterator[tuple[slice, Columns]]:
    """Cut long columns into pieces, each with its place."""
    for start in range(0, len(columns[0]), _CHUNK):
        rows = slice(start, start + _CHUNK)
        yield rows, [column[rows] for column in columns]
