"""The covariance of a total score, from the scores and leverages of its rows.

Residuals are smaller than errors by their leverage. HC2 undoes that for rows, and CR2 for clusters
(Bell and McCaffrey, 2002). Strata take the survey formula instead.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from condustat._inference.level_means import LevelMeans
from condustat._inference.units import Units
from condustat._lazy import lazy
from condustat._sums.regressors import Factor, Regressors
from condustat._sums.within import Levels, Within, ratio
from condustat._types import Codes, Floats, Indices

# A row or a cluster with this much leverage is fitted exactly, and shows no noise.
_FULL = 1 - 1e-6
# Eigenvalues below this share of the largest are rounding.
_SINGULAR = 1e-10

# Below this total leverage, a scalar gives a cluster's correction to within 2%.
_SLIGHT = 0.02


@dataclass(frozen=True)
class RowScores:
    """Row i adds weights[i]·x·xᵀ to the normal equations, and values[i]·x to the score.

    If the scores only approximately have that form, `exact` yields them for some rows at a time.
    With `levels`, the regressors and the values are centred in each, and it has its own intercept.
    """

    regressors: Regressors
    weights: Floats
    values: Floats
    sample_weight: Floats | None = None
    exact: Callable[[], Iterator[tuple[slice, Floats]]] | None = None
    levels: Levels | None = None
    intercepts: LevelMeans | None = None  # less the constant

    @lazy
    def variances(self) -> Floats:
        """Those of `values` under the working model, up to a factor."""
        return self.weights if self.sample_weight is None else self.weights * self.sample_weight

    @lazy
    def n_free(self) -> int:
        """The degrees of freedom before any coefficient is fitted."""
        spent = 0 if self.levels is None else np.count_nonzero(self.levels.totals(self.weights)) - 1
        return int(np.count_nonzero(self.weights) - spent)

    def index(self, coef: Floats) -> Floats:
        """Each row's fitted value, on the link's scale."""
        index = self.regressors.times(coef)
        if self.levels is not None and self.intercepts is not None:
            index += self.intercepts.estimates[self.levels.codes]
        return index

    def leverages(self, bread: Floats) -> Floats:
        leverages = self.regressors.quadratic(bread)
        if self.levels is not None:
            totals = self.levels.totals(self.weights)
            leverages += (ratio(totals**0, totals) - 1 / totals.sum())[self.levels.codes]
        leverages *= self.weights
        return leverages.clip(0, 1, out=leverages)

    def before_centring(self, units: Units) -> "RowScores":
        """Scores with the variance that they had before their levels' means were taken out.

        That shrank each unit's total in a level by its share of the level. A level that lies
        within one unit has no such total, and its slopes' scores lost nothing.
        """
        if (levels := self.levels) is None:
            return self
        values, totals = self.values, levels.totals(self.weights)
        if units.labels is None:
            room = 1 - self.weights * ratio(totals**0, totals)[levels.codes]
            values = values / np.sqrt(np.where(room > 1 - _FULL, room, np.inf))
        elif not levels.lie_within(units.labels).all():
            cells, owners = levels.crossed(units.labels)
            weights = cells.totals(self.weights)
            room = 1 - ratio(weights, totals[owners])
            stretch = 1 / np.sqrt(np.where(room > 1 - _FULL, room, 1)) - 1
            values = (
                values
                + (stretch * ratio(cells.totals(values), weights))[cells.codes] * self.weights
            )
        return replace(self, values=values, levels=None, intercepts=None)

    def sums_by_label(self, values: Floats, labels: Codes, count: int) -> Floats:
        """Each label's total of values·x."""
        parts = self.regressors.sums_by_label(values, labels, count)
        return np.vstack([sums @ self.regressors.transform for _, sums in parts])

    def squares(self, units: Units) -> Floats:
        """Σ s·sᵀ over the units' totals s of values·x."""
        if units.labels is None:
            return self.regressors.gram(np.square(self.values))
        parts = self.regressors.sums_by_label(self.values, units.labels, units.size)
        transform = self.regressors.transform
        return np.asarray(transform.T @ sum(sums.T @ sums for _, sums in parts) @ transform)

    def totals(self, labels: Codes, count: int) -> Iterator[tuple[slice, Floats]]:
        """The total score of each label, for some labels at a time."""
        if self.exact is None:
            for part, sums in self.regressors.sums_by_label(self.values, labels, count):
                yield part, sums @ self.regressors.transform
            return
        totals = np.zeros((count, self.regressors.width))
        for rows, scores in self.exact():
            present, places = np.unique(labels[rows], return_inverse=True)
            dense = Regressors([[Factor.dense(scores.T)]], np.eye(scores.shape[1]), 1).raw
            ones, codes = np.ones(len(places)), places.astype(np.uint32)
            totals[present] += dense.sums_by_label(ones, codes, 0, len(present))
        yield slice(0, count), totals


class Sandwich:
    def __init__(self, rows: RowScores, bread: Floats, units: Units) -> None:
        self.rows, self.bread, self.units = rows, bread, units
        self.leverages = rows.leverages(bread)
        spare = rows.variances.sum() - rows.variances @ self.leverages
        self.dispersion = float(rows.values @ rows.values / spare) if spare > 0 else 0.0

    def covariances(self) -> tuple[Floats, Floats, Floats]:
        """The reported and the corrected covariance, and the directions with unknown variance."""
        unknown = np.empty((0, len(self.bread)))
        if self.units.strata is not None:
            plain = corrected = self._within_strata()
        elif self.units.labels is None:
            plain, corrected = self._over_rows()
        else:
            plain, corrected, unknown = self._over_clusters(self.units.labels)
        if self.leverages.min() > _FULL:
            unknown = np.linalg.inv(np.linalg.cholesky(self.bread))
        return corrected if self.rows.exact is None else plain, corrected, unknown

    def _over_rows(self) -> tuple[Floats, Floats]:
        rows, fitted = self.rows, np.flatnonzero(self.leverages > _FULL)
        factors = 1 - self.leverages
        factors[fitted] = np.inf
        plain, corrected = self._squares(np.reciprocal(factors, out=factors))
        if len(fitted):
            borrowed = rows.regressors.take(fitted).gram(self.dispersion * rows.variances[fitted])
            return plain + borrowed, corrected + borrowed
        return plain, corrected

    def _squares(self, factors: Floats) -> tuple[Floats, Floats]:
        """Σ s·sᵀ over the rows without the factors (if that is needed), and with them."""
        if self.rows.exact is None:
            scaled = self.rows.regressors.gram(factors * np.square(self.rows.values))
            return scaled, scaled
        plain, scaled = np.zeros((2, *self.bread.shape))
        for part, scores in self.rows.exact():
            plain += scores.T @ scores
            scores *= np.sqrt(factors[part, None])
            scaled += scores.T @ scores
        return plain, scaled

    def _within_strata(self) -> Floats:
        rows, units = self.rows, self.units
        assert units.strata is not None
        of_squares, of_total = units.stratum_factors()
        factors = of_squares[units.stratum_of_unit()]
        if units.labels is None:
            covariance = self._squares(factors)[1]
        else:
            covariance = np.zeros(self.bread.shape)
            for part, totals in rows.totals(units.labels, units.size):
                covariance += (totals.T * factors[part]) @ totals
        for part, totals in rows.totals(units.strata, len(of_total)):
            covariance -= (totals.T * of_total[part]) @ totals
        return covariance

    def _over_clusters(self, labels: Codes) -> tuple[Floats, Floats, Floats]:
        leverage = np.bincount(labels, self.leverages, self.units.size)
        plain, corrected = np.zeros((2, *self.bread.shape))
        unknown, room = [np.empty((0, len(self.bread)))], np.ones(self.units.size)
        x = self.rows.regressors
        holds_levels = isinstance(x, Within) and x.levels.lie_within(labels).all()
        if self.rows.exact is not None and not holds_levels:  # Centring takes leverage too.
            room -= np.bincount(labels, self.rows.weights) / self.rows.weights.sum()
        for part, totals in self.rows.totals(labels, self.units.size):
            if self.rows.exact is not None:
                plain += totals.T @ totals
            heavy = leverage[part] > _SLIGHT
            totals /= np.sqrt(1 - np.where(heavy, 0, leverage[part]))[:, None]
            chosen = part.start + np.flatnonzero(heavy)
            for clusters, roots in cluster_roots(self.rows, labels, chosen, self.bread):
                shares, directions = principal(roots, self.bread)
                is_full = shares > _FULL * room[clusters, None]
                rests = np.where(is_full, np.inf, 1 - shares / room[clusters, None])
                stretch = (1 / np.sqrt(rests) - 1) / np.maximum(shares, 1e-12)
                own = clusters - part.start
                along = np.einsum("gkr,gr->gk", directions, totals[own] @ self.bread)
                totals[own] += np.einsum("gk,gkr->gr", stretch * along, directions)
                unknown.append(directions[is_full])
            corrected += totals.T @ totals
        return plain, corrected, np.concatenate(unknown)


def cluster_roots(
    rows: RowScores, labels: Codes, chosen: Indices, bread: Floats
) -> Iterator[tuple[Indices, Floats]]:
    """Batches of the `chosen` clusters, each with a (k, r) root of its part of the Gram matrix."""
    if not len(chosen):
        return
    is_chosen = np.zeros(labels.max() + 1, np.bool_)
    is_chosen[chosen] = True
    members = np.flatnonzero(is_chosen[labels])
    ranks = (np.cumsum(is_chosen) - 1).astype(np.min_scalar_type(len(chosen)))[labels[members]]
    members, sizes = members[np.argsort(ranks, kind="stable")], np.bincount(ranks)
    starts, width = np.cumsum(sizes) - sizes, len(bread)
    regressors, weights = rows.regressors.take(members), rows.weights[members]
    for size in np.unique(sizes[sizes <= width]):
        own = (starts[sizes == size, None] + np.arange(size)).ravel()
        roots = regressors.take(own).dense() * np.sqrt(weights[own, None])
        yield chosen[sizes == size], roots.reshape(-1, size, width)
    if len(large := np.flatnonzero(sizes > width)):
        parts = [slice(starts[g], starts[g] + sizes[g]) for g in large]
        values, vectors = np.linalg.eigh([regressors.take(p).gram(weights[p]) for p in parts])
        yield chosen[large], (vectors * np.sqrt(values.clip(min=0))[:, None]).transpose(0, 2, 1)


def principal(roots: Floats, bread: Floats) -> tuple[Floats, Floats]:
    """Each cluster's leverages in increasing order, and its root turned to match."""
    shares, turn = np.linalg.eigh(roots @ bread @ roots.transpose(0, 2, 1))
    return shares.clip(0, 1), turn.transpose(0, 2, 1) @ roots


def whitening_of(covariance: Floats) -> Floats:
    """Columns that make it the identity, in the directions that have any variance."""
    values, vectors = np.linalg.eigh(covariance)
    kept = values > _SINGULAR * values.max(initial=0)
    return np.asarray(vectors[:, kept] / np.sqrt(values[kept]))


def quadratic_forms(combinations: Floats, covariance: Floats) -> Floats:
    """The variance of each row's combination."""
    return np.asarray(np.einsum("ij,ij->i", combinations @ covariance, combinations).clip(min=0))
