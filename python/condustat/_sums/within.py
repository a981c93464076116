"""Regressors less their means in each level of a category.

The levels' indicators make a diagonal block of the normal equations. Eliminating that block leaves
the equations of these regressors, whose cost is linear in the levels.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from condustat import _core
from condustat._lazy import lazy
from condustat._sums.regressors import Factor, Regressors
from condustat._types import Codes, Flags, Floats, Indices

# Raw columns are of order 1, so level means below this show that they are already centred.
_ROUNDING = 1e-13
# Up to here a category's columns cost little, and their leverage is slight beside the noise.
FEW_LEVELS = 12


@dataclass(frozen=True)
class Levels:
    """Each row's level of a category. Some of the `size` levels may have no row."""

    codes: Indices
    size: int

    @classmethod
    def of(cls, codes: Floats | Codes | Indices) -> "Levels":
        places = codes.astype(np.intp)
        return cls(places, int(places.max()) + 1)

    @lazy
    def labels(self) -> Codes:
        """The codes as the core takes them."""
        return self.codes.astype(np.uint32)

    @lazy
    def counts(self) -> Indices:
        return np.bincount(self.codes, minlength=self.size)

    def totals(self, values: Floats | Flags | Indices) -> Floats:
        return _core.totals(self.labels, np.ascontiguousarray(values, np.float64), self.size)

    def means(self, values: Floats, weights: Floats) -> Floats:
        """0 for a level without weight."""
        return ratio(self.totals(weights * values), self.totals(weights))

    def lie_within(self, labels: Codes) -> Flags:
        """The levels whose rows all have one label."""
        member = np.zeros(self.size, labels.dtype)
        member[self.codes] = labels
        return np.asarray(self.totals(labels != member[self.codes]) == 0)

    def crossed(self, labels: Codes) -> tuple["Levels", Indices]:
        """The combinations of a level and a label, and the level of each."""
        stride = int(labels.max()) + 1
        keys, codes = np.unique(self.codes * stride + labels, return_inverse=True)
        return Levels(codes, len(keys)), keys // stride

    def by_unit(
        self, labels: Codes, scores: Floats, weights: Floats
    ) -> tuple["Levels", Floats, Floats]:
        """The rows that share a level and a label become one, with their totals."""
        cells, owners = self.crossed(labels)
        return Levels(owners, self.size), cells.totals(scores), cells.totals(weights)


def has_small_levels(n_levels: int, n_rows: int) -> bool:
    """A level's mean biases θ by about one part in its rows. With more levels than each has rows,
    that is over one part in √n, and so beyond the noise.
    """
    return n_levels > FEW_LEVELS and n_levels**2 > n_rows


def ratio(totals: Floats, weights: Floats) -> Floats:
    """0 where there is no weight."""
    return np.divide(totals, weights, out=np.zeros(totals.shape), where=weights > 0)


class Within(Regressors):
    """The `plain` regressors less the `means` of their raw columns in each row's level."""

    def __init__(self, plain: Regressors, levels: Levels, means: Floats) -> None:
        self.plain, self.levels, self.means = plain, levels, means
        self.blocks, self.transform, self.n_jobs = plain.blocks, plain.transform, plain.n_jobs
        self.n_rows, self.width = plain.n_rows, plain.width
        is_centred = np.abs(means).max(initial=0) < _ROUNDING
        self.raw: Any = plain.raw if is_centred else _Demeaned(plain, levels, means)

    @classmethod
    def of(cls, plain: Regressors, levels: Levels, weights: Floats) -> "Within":
        """The first regressor is the constant, and stays. The others are orthogonal to it."""
        sums = plain.raw.sums_by_label(weights, levels.labels, 0, levels.size)
        means, transform = ratio(sums, sums[:, :1]), plain.transform.copy()
        means[:, 0] = transform[0, 1:] = 0
        return cls(Regressors(plain.blocks, transform, plain.n_jobs), levels, means)

    def mapped(self, transform: Floats) -> "Within":
        return Within(self.plain.mapped(transform), self.levels, self.means)

    def take(self, rows: Indices | slice) -> "Within":
        present, codes = np.unique(self.levels.codes[rows], return_inverse=True)
        return Within(self.plain.take(rows), Levels(codes, len(present)), self.means[present])


@dataclass(frozen=True)
class _Demeaned:
    """The products of the core's `Regressors`, for the raw columns B − means[level]."""

    plain: Regressors
    levels: Levels
    means: Floats

    def gram(self, weights: Floats) -> Floats:
        sums = self.plain.raw.sums_by_label(weights, self.levels.labels, 0, self.levels.size)
        half = self.means.T @ (sums - sums[:, :1] / 2 * self.means)
        return self.plain.raw.gram(weights) - half - half.T

    def sums(self, values: Floats) -> Floats:
        return self.plain.raw.sums(values) - self.levels.totals(values) @ self.means

    def sums_by_label(self, values: Floats, labels: Codes, start: int, stop: int) -> Floats:
        from scipy.sparse import coo_array

        if labels is self.levels.labels:
            sums = self.plain.raw.sums_by_label(values, labels, start, stop)
            return sums - sums[:, :1] * self.means[start:stop]
        own = (
            slice(None)
            if not start and labels.max() < stop
            else (start <= labels) & (labels < stop)
        )
        places = labels[own] - start, self.levels.labels[own]
        table = coo_array((values[own], places), (stop - start, self.levels.size)).tocsr()
        sums = self.plain.raw.sums_by_label(values, labels, start, stop)
        return np.asarray(sums - table @ self.means)

    def times(self, coef: Floats) -> Floats:
        products = self.plain.raw.times(coef)
        products -= (self.means @ coef).take(self.levels.codes, axis=0)
        return products

    def quadratic(self, matrix: Floats) -> Floats:
        # The last two terms of (b − m)ᵀA(b − m) are b times coefficients for each level.
        coef = -2 * self.means @ matrix
        coef[:, 0] -= np.einsum("ij,ij->i", coef, self.means) / 2
        level, n_jobs = (
            Factor(self.levels.codes.astype(np.float64), self.levels.size),
            self.plain.n_jobs,
        )
        blocks = [[level, *block] for block in self.plain.blocks]
        widths = [
            np.prod([f.size + 3 * (f.cubics is not None) for f in b]) for b in self.plain.blocks
        ]
        parts = [part.ravel() for part in np.hsplit(coef, np.cumsum(widths)[:-1])]
        by_level = _core.Regressors(blocks, self.plain.n_rows, n_jobs)
        forms = self.plain.raw.quadratic(matrix)
        forms += by_level.times(np.concatenate(parts)[:, None]).ravel()
        return forms
