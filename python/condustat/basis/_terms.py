"""A basis that is fitted to a design: named terms that can be evaluated anywhere."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from condustat._additive.term import Contrasts, Term, Uses, total_of
from condustat._inputs.scales import Categories
from condustat._lazy import lazy
from condustat._types import Columns, Flags, Floats
from condustat.basis._features import Features, Steps
from condustat.basis._variables import Variable

# Functions of different variables, each as (position of the variable, number in its family).
Product = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Products(Term):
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

        return total_of((part(*key, weights) for key, weights in sums.items()), len(columns[0]))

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


def contrasts(variables: list[Variable]) -> list[Term]:
    """The contrasts of each categorical variable against its first category."""
    return [
        Contrasts(v.position, [f"{v.name}={level}" for level in v.scale.levels[1:]])
        for v in variables
        if isinstance(v.scale, Categories)
    ]
