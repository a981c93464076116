"""The unpenalised terms of a model, in orthonormal coordinates.

Nothing here squares a large condition number, so a cubic in calendar years is solved as well as
any other basis. Contrasts stay sparse, however many categories there are.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg

from condustat._additive.term import Contrasts, Joined, Term, chunks
from condustat._lazy import lazy
from condustat._sums.regressors import Factor, Regressors, block_diagonal
from condustat._sums.within import Levels, Within, ratio
from condustat._types import Codes, Columns, Flags, Floats, Indices
from condustat.basis._base import check_size

# Directions shorter than this, among columns of unit length, are lost in rounding.
_RANK_TOLERANCE = 1e-10
# Among the singular values of a polynomial basis, each one's square is up to this times the next.
_POLYNOMIAL_DECAY = 100
# A Gram matrix is accurate enough while its eigenvalues stay above the first, and can't tell one
# below the second from zero.
_WELL_CONDITIONED, _SINGULAR = 1e-5, 1e-11
# Relative to the terms' own sizes: their rounding, and the most that it adds up to in a direction.
_MACHINE, _ROUNDING = 1e-16, 2e-14
# Values of terms to compute at a time. Each call of a formula's transform has a fixed cost.
_ENTRIES = 1 << 19
# The data can't determine a quantity with more than this part in a direction that they lack.
_VISIBLE = 1e-8


def svd(matrix: Floats, full_matrices: bool) -> tuple[Floats, Floats, Floats]:
    """LAPACK's fast method can fail on the many equal singular values that categories give."""
    try:
        return np.linalg.svd(matrix, full_matrices)
    except np.linalg.LinAlgError:
        return scipy.linalg.svd(matrix, full_matrices, lapack_driver="gesvd")


class TruncatedSVD(NamedTuple):
    """A singular value decomposition without its negligible directions."""

    left: Floats
    values: Floats
    right: Floats

    @classmethod
    def of(cls, columns: Floats) -> "TruncatedSVD":
        left, values, right = svd(columns, full_matrices=False)
        rank = np.count_nonzero(values > _RANK_TOLERANCE)
        return cls(left[:, :rank], values[:rank], right[:rank])

    def pseudo_inverse(self) -> Floats:
        return (self.right.T / self.values) @ self.left.T

    def null_space(self) -> Floats:
        """The combinations of the columns that vanish."""
        return np.asarray(np.linalg.qr(self.right.T, mode="complete")[0][:, len(self.values) :])


@dataclass(frozen=True)
class Linear:
    """(terms − centre) / length = F·factor, where F has orthonormal columns over the design."""

    terms: Term
    centre: Floats  # 0 without an intercept
    length: Floats  # 1 for a term that vanishes
    spread: Floats  # each term's standard deviation
    factor: Floats
    ill_conditioned: Indices  # the terms of which rounding has erased a combination
    level_means: Floats | None = None  # of terms − centre, if F is orthonormal within levels

    @property
    def absorbed(self) -> Flags:
        """The terms that don't vary within the levels."""
        return np.asarray(~self.factor.any(axis=0) & (self.level_means is not None))

    @lazy
    def to_coef(self) -> Floats:
        """From coefficients of F to those of the terms; the shortest, if these are collinear."""
        return TruncatedSVD.of(self.factor).pseudo_inverse() / self.length[:, None]

    @lazy
    def undetermined(self) -> Floats:
        """(r, d): the combinations of the scaled terms that vanish on the design."""
        return TruncatedSVD.of(self.factor).null_space()

    def unreached(self, level: Floats, terms: Floats) -> Flags:
        """From N quantities' derivatives by the intercept and the coefficients, the (N, r) terms
        through which each depends on what the design can't determine.
        """
        if not self.undetermined.size:
            return np.zeros(terms.shape, np.bool_)
        centred = terms - level[:, None] * self.centre
        # Their sizes in orthonormal coordinates, which no offset or unit changes.
        scale = np.linalg.norm(centred @ self.to_coef, axis=1) + np.abs(level)
        lost = centred / self.length @ self.undetermined @ self.undetermined.T
        size = np.linalg.norm(lost, axis=1, keepdims=True)
        flags = (size > _VISIBLE * scale[:, None]) & (np.abs(lost) > 1e-4 * size)
        # A term that is 0 in every row, as for an empty cell, has no scale.
        vanishes = ~self.factor.any(axis=0) & (self.centre == 0)
        return np.asarray(flags | ((centred != 0) & vanishes))

    def blame(self, unreached: Flags) -> str:
        """Why some quantities have no value."""
        names = [self.terms.names[j] for j in np.flatnonzero(np.atleast_2d(unreached).any(axis=0))]
        return (
            f"the data can't determine {', '.join(names[:6])}{', ...' * (len(names) > 6)}: no row "
            "has that combination, or the terms are collinear."
        )

    def check_solvable(self, penalised: bool) -> None:
        """Raise if rounding has erased part of the basis, so that least squares can't be optimal.

        A `penalised` fit needs least squares only as a guide, and a redundant basis suits it. It
        is misled only if the loss comes from an offset in z, as with high powers of calendar years.
        """
        involved = self.ill_conditioned
        offset = np.abs(self.centre[involved]) > 10 * self.spread[involved]
        if len(involved) and (not penalised or offset.mean() > 0.5):
            raise ValueError(
                "basis has terms too nearly collinear for least squares: "
                f"{', '.join(self.terms.names[j] for j in involved)}. Centre the covariates, use "
                "poly() in a formula or Legendre in place of Polynomial, take fewer terms, or give "
                "lam > 0 with adaptive=False."
            )


def orthonormalise(
    terms: Joined,
    columns: Columns,
    weights: Floats,
    intercept: bool,
    n_jobs: int | None,
    codes: Codes | None = None,
) -> tuple[Linear, Regressors]:
    """The terms' coordinates, and the regressors [1, F] at the rows of `columns`.

    With the `codes` of some levels, F is orthonormal once it is centred within them.
    """
    check_size(len(terms.names))
    weights, levels = weights / weights.sum(), None if codes is None else Levels.of(codes)
    dense = Joined([part for part in terms.parts if not isinstance(part, Contrasts)])
    table, centre, length, spread = _standardised(dense, columns, weights, intercept)
    # The rounding error of each term, in units of its length, is this times the machine's.
    sizes, level_means = np.maximum(np.hypot(centre, spread) / length, 1), []
    if levels is not None:
        averages, shares = _demean(table[1:], levels, weights)
        level_means.append(averages * length)
        scale = np.where(shares > 0, shares, 1)
        spread, length, sizes = spread * shares, length * scale, sizes / scale
    present = np.flatnonzero(table[1:].any(axis=1))
    factor = np.eye(len(centre))[present]
    if len(present) < len(centre):
        table = table[np.r_[0, 1 + present]]

    blocks, transforms, means = [], [], [np.empty(0)]
    for part in (part for part in terms.parts if isinstance(part, Contrasts)):
        category = Factor(np.ascontiguousarray(columns[part.position]), len(part.names) + 1)
        totals = np.bincount(category.values.astype(np.intp), weights, category.size)
        shares = totals[1:].astype(np.float64)
        deviation = np.sqrt(np.maximum(shares * (1 - shares), 0))
        if levels is not None:
            indicators = Regressors([[category]], np.eye(0), n_jobs).raw
            sums = indicators.sums_by_label(weights, levels.labels, 0, levels.size)
            averages = ratio(sums[:, 1:], sums.sum(axis=1, keepdims=True))
            level_means.append(averages - shares)
            deviation = np.sqrt(np.einsum("ij,ij->j", sums[:, 1:], 1 - averages).clip(min=0))
        deviation[deviation < 1e-7] = 0
        own = deviation if intercept else np.sqrt(shares)
        seen = own > 0
        blocks.append([category])
        transforms.append(np.eye(len(shares) + 1)[:, 1:][:, seen] / own[seen])
        means.append(shares[seen] / own[seen] * intercept)
        centre, spread = np.r_[centre, shares * intercept], np.r_[spread, deviation]
        length = np.r_[length, np.where(seen, own, 1)]
        factor = block_diagonal([factor, np.eye(len(own))[seen]])

    def with_contrasts(table: Floats) -> Regressors:
        transform = block_diagonal([np.eye(len(table)), *transforms])
        transform[0, len(table) :] -= np.concatenate(means)
        return Regressors([[Factor.dense(table)], *blocks], transform, n_jobs)

    def centred(regressors: Regressors) -> Regressors:
        return Within.of(regressors, levels, weights) if levels and blocks else regressors

    regressors, ill_conditioned = with_contrasts(table), np.empty(0, np.intp)
    values, vectors = np.linalg.eigh(centred(regressors).gram(weights)[1:, 1:])
    if len(present) and values[0] < _WELL_CONDITIONED:
        contrasts = centred(regressors).mapped(np.eye(regressors.width)[:, len(table) :])
        rows, explained = _residuals(table[1:], contrasts, weights)
        rows, own_factor, lost = _preconditioned(rows, weights, sizes[present])
        dense_part, sparse_part = np.split(factor, [len(present)])
        factor = np.vstack([own_factor @ dense_part, explained @ dense_part + sparse_part])
        regressors, ill_conditioned = with_contrasts(np.vstack([table[:1], rows])), present[lost]
        values, vectors = np.linalg.eigh(centred(regressors).gram(weights)[1:, 1:])
    root, vectors = np.sqrt(values[values > _SINGULAR]), vectors[:, values > _SINGULAR]
    # The contrasts came last here, wherever they stand among the terms.
    is_sparse = [isinstance(part, Contrasts) for part in terms.parts for _ in part.names]
    order = np.argsort(is_sparse, kind="stable")
    back, factor = np.argsort(order), (vectors * root).T @ factor
    linear = Linear(
        terms,
        centre[back],
        length[back],
        spread[back],
        factor[:, back],
        order[ill_conditioned],
        np.hstack(level_means)[:, back] if levels else None,
    )
    whitening = np.zeros((len(values) + 1, len(root) + 1))
    whitening[0, 0], whitening[1:, 1:] = 1, vectors / root
    return linear, regressors.mapped(whitening)


def _standardised(
    terms: Joined, columns: Columns, weights: Floats, intercept: bool
) -> tuple[Floats, Floats, Floats, Floats]:
    """A row of ones, then a row for each term; and the terms' centres, lengths and spreads."""
    table = np.empty((1 + len(terms.names), len(weights)))
    table[0] = 1
    with np.errstate(all="ignore"):
        for rows, part in chunks(columns, _ENTRIES // len(table)) if terms.names else ():
            table[1:, rows] = terms.matrix(part).T
    centre, length, spread = np.zeros((3, len(terms.names)))
    sizes = [max(row.max(), -row.min(), 1e-300) for row in table[1:]]
    if broken := [name for name, size in zip(terms.names, sizes, strict=True) if not size < np.inf]:
        raise ValueError(
            f"basis must be finite at every design point; these aren't: {', '.join(broken)}."
        )
    for j, (row, size) in enumerate(zip(table[1:], sizes, strict=True)):
        row /= size  # The squares then stay within range.
        mean = weights @ row
        row -= mean
        deviation = np.sqrt(weights @ np.square(row))
        deviation *= deviation > 1e-14
        own = deviation if intercept else np.hypot(deviation, mean)
        if not intercept:
            row += mean
        row *= 1 / own if own else 0
        centre[j], spread[j] = mean * intercept * size, deviation * size
        length[j] = (own or 1) * size if mean or own else 1
    return table, centre, length, spread


def _demean(rows: Floats, levels: Levels, weights: Floats) -> tuple[Floats, Floats]:
    """Centre the rows in each level, and restore their unit length, in place. Return the (levels,
    rows) means, and the share of each row's length that lay within the levels.
    """
    totals = levels.totals(weights)
    means, shares = np.empty((levels.size, len(rows))), np.zeros(len(rows))
    for j, row in enumerate(rows):
        means[:, j] = ratio(levels.totals(weights * row), totals)
        row -= means[:, j][levels.codes]
        share = np.sqrt(weights @ np.square(row))
        shares[j] = share if share > _RANK_TOLERANCE else 0
        row *= 1 / share if shares[j] else 0
    return means, shares


def _residuals(rows: Floats, contrasts: Regressors, weights: Floats) -> tuple[Floats, Floats]:
    """The rows less their least-squares fit by the contrasts, in place; and its coefficients.

    A category's slope in calendar years is nearly its indicator, which a Gram matrix can't resolve.
    """
    explained = np.zeros((contrasts.width, len(rows)))
    if contrasts.width:
        inverse = np.linalg.pinv(contrasts.gram(weights), _SINGULAR, hermitian=True)
        for j in [*range(len(rows))] * 2:  # The second pass removes the rounding of the first.
            coef = inverse @ contrasts.sums(weights * rows[j])
            rows[j] -= contrasts.times(coef)
            explained[:, j] += coef
    return rows, explained


def _preconditioned(rows: Floats, weights: Floats, sizes: Floats) -> tuple[Floats, Floats, Indices]:
    """Orthonormal rows, the factor that gives the old ones, and the ill-conditioned terms.

    Each direction is measured against the rounding of its terms, so that an offset in a covariate
    hides no exact dependence.
    """
    parts = [(rows[:, some] * np.sqrt(w)).T for some, (w,) in chunks([weights])]
    triangle = np.vstack([np.linalg.qr(part, mode="r") for part in parts])
    _, values, right = np.linalg.svd(triangle / sizes, full_matrices=False)
    kept = values > _ROUNDING
    factor = right[kept] * values[kept, None] * sizes
    rank, lost = len(TruncatedSVD.of(factor).values), np.empty(0, np.intp)
    # The singular values of powers decay steadily, so one that was dropped may be real. Exactly
    # collinear terms leave a clear gap instead, and dropping those loses nothing.
    if 0 < rank < len(values):
        weak = values**2 <= _POLYNOMIAL_DECAY * max(values[rank], _MACHINE)
        if weak[rank - 1]:
            lost = np.flatnonzero(np.linalg.norm(right[weak], axis=0) > 0.01)
    return (right[kept] / values[kept, None] / sizes) @ rows, factor, lost
