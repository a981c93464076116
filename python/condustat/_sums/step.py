"""Equation (1) of arXiv:1903.10914: a statistic at some queries, with its influence values."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from condustat._functionals.statistic import Statistic
from condustat._functionals.terms import One
from condustat._lazy import lazy
from condustat._sums.dense import dense_means
from condustat._sums.folding import fold
from condustat._sums.kernels import KERNELS
from condustat._sums.local import Linearisation, LocalBackend, Options, Queries
from condustat._sums.sample import Sample
from condustat._sums.strata import Strata
from condustat._types import Flags, Floats

if TYPE_CHECKING:
    from condustat._sums.distributed.backend import ExecutorBackend


# Their covariance matrix takes 3.2 GB.
MAX_COVARIANCE_QUERIES = 20_000


class FirstStep:
    """The estimates are computed on construction, and everything else on request.

    `tuples` index `points`, or are None on the diagonal. `bandwidth` is (p,) or (P, p), with 0 for
    a covariate that is matched exactly. An undefined estimate is NaN, and has no influence.
    """

    def __init__(
        self,
        statistic: Statistic,
        sample: Sample,
        points: Floats,
        tuples: NDArray[np.integer[Any]] | None,
        bandwidth: Floats,
        options: Options,
    ) -> None:
        statistic.check(sample.data.y, None if tuples is None else tuples.shape[1], sample.y_names)
        options.check(statistic)
        self._statistic, self._sample, self._options = statistic, sample, options
        self._queries = queries = _queries(points, tuples, bandwidth)
        self._folding = None
        # Sampled tuples are drawn for each query as it was asked.
        if queries.tuples is not None and options.n_tuples is None:
            self._folding = fold(statistic, sample, queries.points, queries.tuples)
        if self._folding is not None:
            queries = queries._replace(tuples=self._folding.tuples)
        self._open = partial(_backend, statistic, sample, options=options)
        self._summed = queries
        dense = dense_means(statistic, sample, queries, options, self._open)
        self.means, self.n_effective = dense or self._backend.means()[::2]
        if self._folding is not None and self._folding.odds:
            self._folding = self._folding.at_odds(statistic.value(self.means))
            self._extend(self._folding.tuples)
        self.value = statistic.value(self.means)
        if self._folding is not None:
            self.value = self._folding.values(self.value)
            self.n_effective = self.n_effective[self._folding.source]

    def _extend(self, tuples: NDArray[np.uint32]) -> None:
        """Sum those of the tuples that follow the ones summed so far."""
        if len(added := tuples[len(self.means) :]):
            means, _, n_effective = self._open(self._summed._replace(tuples=added)).means()
            self.means = np.vstack([self.means, means])
            self.n_effective = np.concatenate([self.n_effective, n_effective])
            self._summed = self._summed._replace(tuples=tuples)
            del self._backend

    @lazy
    def _backend(self) -> LocalBackend | ExecutorBackend:
        return self._open(self._summed)

    @lazy
    def empty(self) -> Flags:
        """Where a window has too few rows. Any other NaN is a 0/0, as from a constant y."""
        empty = _empty(self.means)
        return empty if self._folding is None else empty[self._folding.source]

    @lazy
    def _linearisation(self) -> Linearisation:
        return self.means, self._statistic.gradient(self.means)

    @lazy
    def _undefined(self) -> Flags:
        undefined: Flags = ~np.isfinite(self._linearisation[1].sum(axis=1))
        return undefined

    def influence_sums(self, n_powers: int = 3, strata: Strata | None = None) -> Floats:
        """Columns of the first `n_powers` sums of φ², φ³ and φ⁴ over the rows, or over the
        clusters; and then of the variance within any `strata`.
        """
        sums = self._backend.influence_sums(self._linearisation, n_powers, strata)
        sums[:, 0] = self._counting_draws_once(sums[:, 0])
        sums[self._undefined] = np.nan
        if self._folding is None:
            return sums
        return self._folding.influence_sums(sums, [2, 3, 4][:n_powers] + [2] * (strata is not None))

    def covariance(self) -> Floats:
        check_covariance_size(len(self.value))
        covariance = self._backend.covariance(self._linearisation)
        np.fill_diagonal(covariance, self._counting_draws_once(covariance.diagonal()))
        covariance[self._undefined] = covariance[:, self._undefined] = np.nan
        return covariance if self._folding is None else self._folding.covariance(covariance)

    def influence(self) -> Floats:
        """φ, with a row for each sorted row or each cluster, and a column for each query."""
        values = self._backend.scores(self._linearisation, None)
        values[:, self._undefined] = np.nan
        return values if self._folding is None else self._folding.influence(values)

    def project(self, combinations: Floats) -> Floats:
        """The (r, r) covariance of the combinations of the estimates."""
        return self._backend.project(self._linearisation, self._folded(combinations))

    def scores(self, combinations: Floats) -> Floats:
        """φ times the combinations, with a row for each sorted row or each cluster."""
        return self._backend.scores(self._linearisation, self._folded(combinations))

    def term_scores(self, term: int, combinations: Floats) -> Floats:
        """The same on the diagonal, for the mean of one of the statistic's terms."""
        unit = np.zeros_like(self.means)
        unit[:, term] = 1
        return self._backend.scores((self.means, unit), self._folded(combinations))

    def information(self) -> Floats:
        """The share of each query's tuples that inform it."""
        return self._unfolded(self._statistic.information_in(self.means))

    def along_influence(self, distances: Floats) -> Floats:
        """The statistic as the means of its terms move along their regression on it.

        Each row of `distances` says how far its linear approximation moves, at every query.
        """
        means, slopes = self._unfolded(self.means), self._slopes_on_statistic
        return np.array([self._statistic.value(means + d[:, None] * slopes) for d in distances])

    @lazy
    def _slopes_on_statistic(self) -> Floats:
        means, gradient = self._linearisation

        def variance(slopes: Floats) -> Floats:
            return self._backend.influence_sums((means, slopes), 1)[:, 0]

        total, slopes = variance(gradient), np.zeros_like(means)
        for j, unit in enumerate(np.eye(means.shape[1])):
            own = variance(np.ones_like(means) * unit)
            ratio = np.sqrt(np.divide(total, own, out=np.zeros_like(own), where=own > 0))
            # Two estimates of equal variance have a sum whose variance gives their correlation.
            both = variance(gradient + ratio[:, None] * unit)
            np.divide(both - 2 * total, 2 * total * ratio, out=slopes[:, j], where=ratio > 0)
        return self._unfolded(slopes)

    def _unfolded(self, values: Floats) -> Floats:
        return values if self._folding is None else values[self._folding.source]

    def _folded(self, combinations: Floats) -> Floats:
        if self._folding is not None:
            combinations = self._folding.combinations(combinations)
        return np.where(self._undefined[:, None], 0, combinations)

    def mc_error(self) -> Floats | None:
        """The standard deviation over seeds, or None if the sums are exact."""
        if self._options.n_tuples is None:
            return None
        return np.where(self._undefined, np.nan, np.sqrt(self._sampling_variance))

    @lazy
    def _sampling_variance(self) -> Floats:
        return self._backend.sampling_variance(self._linearisation)

    def _counting_draws_once(self, variance: Floats) -> Floats:
        """A sampled tuple's noise enters the influence value of each of its rows."""
        if self._options.n_tuples is None:
            return variance
        repeats = min(term.order for term in self._statistic.terms) - 1
        return np.maximum(variance - repeats * self._sampling_variance, self._sampling_variance)

    def denominator(self) -> Floats:
        """N_k of equation (4), which estimates the product of the densities of z."""
        sample, order, kernel = self._sample, self._statistic.order, self._options.kernel
        points, bandwidths, tuples = self._queries
        mass = LocalBackend(One(order), sample, self._queries, Options(kernel)).means()[1]
        # The core's kernels are 1 at their centre, and its sample weights are at most 1.
        smooth = np.broadcast_to(np.where(bandwidths > 0, bandwidths, np.nan), points.shape)
        scale = np.nanprod(KERNELS[kernel](np.zeros(1)) / smooth, axis=1)
        if sample.data.sample_weight is not None:
            scale /= sample.data.sample_weight.mean()
        scale = scale**order if tuples is None else scale[tuples].prod(axis=1)
        density: Floats = mass * scale / np.prod(sample.n_rows - np.arange(order, dtype=float))
        return density


def check_covariance_size(n_queries: int) -> None:
    if n_queries > MAX_COVARIANCE_QUERIES:
        raise ValueError(
            f"A covariance matrix takes at most {MAX_COVARIANCE_QUERIES:,} queries; "
            f"got {n_queries:,}. Use fewer points, or max_tuples."
        )


def estimate_many(
    statistics: Sequence[Statistic],
    sample: Sample,
    points: Floats,
    bandwidth: Floats,
    options: Options,
) -> tuple[Floats, Flags]:
    """The (N, statistics) values on the diagonal, sharing every sum, and the empty windows."""
    for statistic in statistics:
        statistic.check(sample.data.y, None, sample.y_names)
    together = Statistic("several", tuple(statistics))
    options.check(together)
    means = _diagonal_means(together, sample, points, bandwidth, options)[0]
    column = {term: j for j, term in enumerate(together.terms)}
    values = [s.value(means[:, [column[term] for term in s.terms]]) for s in statistics]
    return np.column_stack(values), _empty(means)


def window_sizes(sample: Sample, points: Floats, bandwidth: Floats, options: Options) -> Floats:
    """Kish's effective number of rows at each point."""
    weights = Options(options.kernel, options.degree, progress=False)
    return _diagonal_means(One(1), sample, points, bandwidth, weights)[1]


def _diagonal_means(
    statistic: Statistic | One, sample: Sample, points: Floats, bandwidth: Floats, options: Options
) -> tuple[Floats, Floats]:
    """The (N, terms) means and the effective rows."""
    queries = _queries(points, None, bandwidth)
    backend = partial(_backend, statistic, sample, options=options)
    dense = dense_means(statistic, sample, queries, options, backend)
    return dense or backend(queries).means()[::2]


def _queries(points: Floats, tuples: NDArray[np.integer[Any]] | None, bandwidth: Floats) -> Queries:
    points, bandwidths = np.array(points, np.float64), np.array(bandwidth, np.float64, ndmin=2)
    if tuples is None:
        return Queries(points, bandwidths, None)
    if tuples.shape[1] == 1:
        chosen = tuples[:, 0]
        return Queries(points[chosen], np.broadcast_to(bandwidths, points.shape)[chosen], None)
    return Queries(points, bandwidths, tuples.astype(np.uint32))


def _backend(
    statistic: Statistic | One, sample: Sample, queries: Queries, options: Options
) -> LocalBackend | ExecutorBackend:
    if options.executor is None or isinstance(statistic, One) or not queries.n_queries:
        return LocalBackend(statistic, sample, queries, options)
    from condustat._sums.distributed.backend import ExecutorBackend

    return ExecutorBackend(statistic, sample, queries, options)


def _empty(means: Floats) -> Flags:
    empty: Flags = np.isnan(means.sum(axis=1))
    return empty
