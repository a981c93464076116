"""Products with an (n, r) matrix of regressors that is never stored."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from condustat import _core
from condustat._lazy import lazy
from condustat._types import Codes, Floats, Indices

# The most totals by label to hold at a time.
_MOST_TOTALS = 1 << 23
# With so many columns, a Gram matrix costs far more than the bookkeeping that saves work on it.
WIDE = 64


class Factor(NamedTuple):
    """Functions of one covariate, at each row.

    `values` is (width, n) for dense columns. Otherwise it is (n,): the codes of `size` categories
    or, with `cubics`, places among `size` intervals of a spline.
    """

    values: Floats
    size: int
    cubics: Floats | None = None

    @classmethod
    def dense(cls, columns: Floats) -> "Factor":
        return cls(np.ascontiguousarray(columns), len(columns))


class Regressors:
    """X = B·`transform`, where B joins blocks that are row-wise Kronecker products of factors."""

    def __init__(
        self, blocks: Sequence[Sequence[Factor]], transform: Floats, n_jobs: int | None
    ) -> None:
        self.blocks, self.transform, self.n_jobs = blocks, transform, n_jobs
        self.n_rows: int = blocks[0][0].values.shape[-1]
        self.width: int = transform.shape[1]
        self.raw = _core.Regressors(blocks, self.n_rows, n_jobs)

    @classmethod
    def constant(cls, n_rows: int, n_jobs: int | None) -> "Regressors":
        return cls([[Factor.dense(np.ones((1, n_rows)))]], np.eye(1), n_jobs)

    def mapped(self, transform: Floats) -> "Regressors":
        """X·`transform`."""
        return Regressors(self.blocks, self._to_raw(transform), self.n_jobs)

    def joined(self, blocks: Sequence[Sequence[Factor]], parts: Sequence[Floats]) -> "Regressors":
        """With more blocks, each with its own part of the transform.

        Several responses are fitted on the same terms in turn, so the first and the last results
        are kept, and with them their Gram matrices.
        """
        key = [*map(id, parts), *(id(factor) for block in blocks for factor in block)]
        for known, _, regressors in self._joined:
            if known == key:
                return regressors
        transform = block_diagonal([self.transform, *parts])
        regressors = Regressors([*self.blocks, *blocks], transform, self.n_jobs)
        self._joined[1:] = [(key, parts, regressors)]  # Holding the parts keeps their ids unique.
        return regressors

    def take(self, rows: Indices | slice) -> "Regressors":
        def part(factor: Factor) -> Factor:
            values = factor.values
            taken = values[..., rows] if isinstance(rows, slice) else values.take(rows, axis=-1)
            return Factor(np.ascontiguousarray(taken), *factor[1:])

        return Regressors([[*map(part, b)] for b in self.blocks], self.transform, self.n_jobs)

    def dense(self) -> Floats:
        return self.from_raw(self.raw.times(np.eye(len(self.transform))))

    def times(self, coef: Floats) -> Floats:
        return self.raw.times((self.transform @ coef)[:, None]).ravel()

    def sums(self, values: Floats) -> Floats:
        """Xᵀv."""
        return self.raw.sums(values) @ self.transform

    def gram(self, weights: Floats) -> Floats:
        """XᵀWX."""
        if self.width < WIDE:
            return self.transform.T @ self.raw.gram(weights) @ self.transform
        for known, gram in self._grams:
            if np.array_equal(known, weights):
                return gram.copy()
        gram = self.from_raw(self.from_raw(self.raw.gram(weights)).T)
        self._grams[1:] = [(weights.copy(), gram.copy())]
        return gram

    def quadratic(self, matrix: Floats) -> Floats:
        """xᵀAx for each row x."""
        return self.raw.quadratic(self._to_raw(self._to_raw(matrix).T))

    def from_raw(self, rows: Floats) -> Floats:
        """`rows @ transform`."""
        products = np.empty((len(rows), self.width))
        for raw, own in self._pieces:
            np.matmul(rows[:, raw], self.transform[raw, own], out=products[:, own])
        later = self._pieces[0][1].stop
        if self.transform[0, later:].any():
            products[:, later:] += rows[:, :1] * self.transform[0, later:]
        return products

    def sums_by_label(
        self, values: Floats, labels: Codes, count: int
    ) -> Iterator[tuple[slice, Floats]]:
        """Bᵀv over the rows of each label, for a range of labels at a time."""
        step = max(_MOST_TOTALS // len(self.transform), 1)
        for start in range(0, count, step):
            stop = min(start + step, count)
            yield slice(start, stop), self.raw.sums_by_label(values, labels, start, stop)

    def _to_raw(self, columns: Floats) -> Floats:
        """`transform @ columns`."""
        products = np.empty((len(self.transform), columns.shape[1]))
        for raw, own in self._pieces:
            np.matmul(self.transform[raw, own], columns[own], out=products[raw])
        later = self._pieces[0][1].stop
        products[0] += self.transform[0, later:] @ columns[later:]
        return products

    @lazy
    def _pieces(self) -> list[tuple[slice, slice]]:
        """The rows and columns of the blocks on the transform's diagonal. Outside them it is 0, but
        for the first row, which centres the columns.
        """
        height, ends = len(self.transform), [(0, 0)]
        if self.width >= WIDE:
            is_used = self.transform != 0
            is_used[0] &= ~is_used[1:].any(axis=0)
            firsts = np.minimum.accumulate(is_used.argmax(axis=0)[::-1])[::-1]
            lasts = np.maximum.accumulate(height - is_used[::-1].argmax(axis=0))
            for j in np.flatnonzero(lasts[:-1] <= firsts[1:]):
                if j + 1 - ends[-1][1] >= WIDE // 4:
                    ends.append((int(lasts[j]), int(j) + 1))
        ends.append((height, self.width))
        return [(slice(a, c), slice(b, d)) for (a, b), (c, d) in itertools.pairwise(ends)]

    @lazy
    def _grams(self) -> list[tuple[Floats, Floats]]:
        """The first and the last, after their weights."""
        return []

    @lazy
    def _joined(self) -> list[tuple[list[int], Sequence[Floats], "Regressors"]]:
        return []


def block_diagonal(parts: Sequence[Floats]) -> Floats:
    ends = np.cumsum([part.shape for part in parts], axis=0).tolist()
    whole = np.zeros(ends[-1])
    for part, (row, column) in zip(parts, ends, strict=True):
        whole[row - part.shape[0] : row, column - part.shape[1] : column] = part
    return whole
