"""Variances of kernel estimates from their influence values, under each kind of dependence."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from condustat._inference.clusters import Overlap, WindowClusters
from condustat._inference.sparse import SparseInfluence, column_products
from condustat._inference.spectrum import freedom_of
from condustat._inference.units import Units
from condustat._lazy import lazy
from condustat._sums.request import Request
from condustat._sums.sample import Sample
from condustat._sums.step import FirstStep
from condustat._sums.strata import Strata
from condustat._types import Flags, Floats, Indices

if TYPE_CHECKING:
    from scipy.sparse import csc_array

    from condustat._functionals.statistic import Statistic

# Beyond so many categories, influence values are so sparse that their products are faster that way.
_MOST_DENSE_CATEGORIES = 16
# Up to so many queries, the core's whole covariance matrix is the faster route to a few entries.
_MOST_DENSE_QUERIES = 1000


class SerialFactors(NamedTuple):
    """What correlation between times multiplies a variance by, in a narrow window and in one that
    holds all the rows. They differ unless z moves as slowly as time does.
    """

    local: float = 1.0
    overall: float = 1.0
    sharing: float = 1.0  # the variance of a time's total, over that of independent rows
    log_errors: tuple[float, float] = (0.0, 0.0)  # the standard errors of the first two's logs


UNCORRELATED = SerialFactors()


class Influence:
    """The variances of a request's estimates. Its sample's groups are the labels of the units."""

    def __init__(
        self,
        request: Request,
        units: Units,
        serial: SerialFactors = UNCORRELATED,
        step: FirstStep | None = None,
    ) -> None:
        """The units' labels are in the order of the input. `step` is the request's, if it ran."""
        sample = request.sample
        if units.labels is not None and sample.data.groups is None:
            grouped = Sample(replace(sample.in_order(), groups=units.labels), sample.n_jobs)
            request, step = request._replace(sample=grouped), None
        self.request, self.units, self.serial = request, units, serial
        self._step = step
        self._found, self._n_powers = np.empty(0), 0

    @lazy
    def step(self) -> FirstStep:
        return self._step or self.request.run()

    def at(self, request: Request) -> Influence:
        """The influence of another request on the same sample."""
        return Influence(request, self.units, self.serial)

    def of(self, statistic: Statistic) -> Influence:
        """The influence of another statistic in the same windows."""
        return self.at(self.request._replace(statistic=statistic))

    def select(self, queries: Indices) -> Influence:
        return self.at(self.request.select(queries))

    @lazy
    def powers(self) -> Floats:
        """(3, N): the sums of φ², φ³ and φ⁴ over the units."""
        return self._sums(3)[:3]

    @lazy
    def overlap(self) -> Overlap:
        return WindowClusters(self.request.sample).in_queries(self.request, self.step.n_effective)

    @lazy
    def in_one_unit(self) -> Flags:
        """Influence values sum to zero over a window, so one cluster gives a variance of 0."""
        clusters = WindowClusters(self.request.sample, plenty=2)
        return np.asarray(
            clusters.in_queries(self.request, self.step.n_effective).count.round() <= 1
        )

    @property
    def centring(self) -> float:
        """G / (G − 1) for G clusters, whose scores sum to zero."""
        return 1.0 if self.units.labels is None else self.units.size / max(self.units.size - 1, 1)

    @lazy
    def factors(self) -> Floats:
        """What correlation between times multiplies each variance by."""
        return self.serial.local + self._common

    @property
    def freedom(self) -> Floats:
        """The most degrees of freedom that each variance can have."""
        local, overall = self.serial.log_errors
        errors = (self.serial.local * local + self._common * overall) / self.factors
        return np.minimum(freedom_of(errors), self.units.freedom)

    @lazy
    def variance(self) -> Floats:
        return self._uncorrelated * self.factors

    def covariance(self, maps: Floats | None = None) -> Floats:
        """The covariance of the estimates; or of `step.value @ maps`, without the `centring`."""
        step, n_jobs = self.step, self.request.sample.n_jobs
        if self._strata is not None:
            if maps is None and (covariance := self._sparse_covariance()) is not None:
                return covariance
            scores = step.influence() if maps is None else step.scores(maps)
            return self._strata.covariance(scores, n_jobs)
        covariance = step.covariance() if maps is None else step.project(maps)
        covariance *= self.serial.local * (self.centring if maps is None else 1)
        if self.serial.overall > self.serial.local:
            common = self._common_error
            common = common if maps is None else np.nan_to_num(common) @ maps
            covariance += np.outer(common, common)
        return covariance

    def paired_covariance(self, first: Indices, second: Indices) -> Floats:
        """`covariance()[first, second]` for distinct queries, in linear time and memory."""
        covariance = self._common_error[first] * self._common_error[second]
        sparse = SparseInfluence(self.request, np.union1d(first, second))
        share_rows = (sparse.categories[first] == sparse.categories[second]).any()
        if self.units.labels is None and self._strata is None and not share_rows:
            return covariance
        if self._strata is None and len(self.step.value) <= _MOST_DENSE_QUERIES:
            return np.asarray(self.covariance()[first, second])
        for batch in sparse.batches(second):
            queries, places = np.unique(np.r_[first[batch], second[batch]], return_inverse=True)
            for factor, scores in self._summands(sparse.values(queries)):
                covariance[batch] += factor * column_products(scores, *places.reshape(2, -1))
        return covariance

    def _sparse_covariance(self) -> Floats | None:
        """None if the queries lie in too few categories for that to pay."""
        queries = np.arange(len(self.step.value))
        sparse = SparseInfluence(self.request, queries)
        if sparse.categories.max(initial=0) < _MOST_DENSE_CATEGORIES:
            return None
        covariance = np.outer(self._common_error, self._common_error)
        for factor, scores in self._summands(sparse.values(queries)):
            covariance += factor * (scores.T @ scores).toarray()
        return covariance

    def _summands(self, scores: csc_array) -> list[tuple[float, csc_array]]:
        """Factors c and matrices S, such that the units' scores have the covariance Σ c·SᵀS."""
        from scipy.sparse import csc_array

        if self._strata is None:
            return [(self.serial.local * self.centring, scores)]
        strata, factors = self._strata
        units, roots = np.arange(len(strata)), np.sqrt(factors)[strata]
        scaled = csc_array((roots[:, 0], (units, units))) @ scores
        totals = csc_array((roots[:, 1], (strata, units))) @ scores
        return [(1, scaled), (-1, totals)]

    @lazy
    def _common_error(self) -> Floats:
        """The standard error that all the estimates share. NaN where one is undefined."""
        return np.sqrt(self._uncorrelated * self._common)

    @lazy
    def _uncorrelated(self) -> Floats:
        # On pairs, the higher powers would take a third of the time. Elsewhere they are free.
        sums = self._sums(3 if self.request.tuples is None else 1)
        return np.asarray(sums[0] * self.centring if self._strata is None else sums[-1].clip(min=0))

    @lazy
    def _common(self) -> Floats:
        """The part of each factor that comes from the noise of all the rows' mean."""
        local, overall, sharing, _ = self.serial
        weights, n_rows = self.request.sample.data.sample_weight, self.request.sample.n_rows
        if overall <= local:
            return np.zeros(len(self.step.value))
        if weights is not None:
            n_rows = np.square(weights.sum()) / (weights @ weights)
        shares = np.minimum(self.step.n_effective / n_rows, 1)
        return np.asarray((overall - local) * shares * sharing / (shares * sharing + 1 - shares))

    def _sums(self, n_powers: int) -> Floats:
        """At least so many powers, and then the variance within any strata."""
        if self._n_powers < n_powers:
            self._found = self.step.influence_sums(n_powers, self._strata).T
            self._n_powers = n_powers
        return self._found

    @lazy
    def _strata(self) -> Strata | None:
        """In the order of the sample's influence values."""
        units = self.units
        if units.strata is None:
            return None
        codes = units.stratum_of_unit()
        codes = codes[self.request.sample.original_rows] if units.labels is None else codes
        return Strata(codes, np.column_stack(units.stratum_factors()))
