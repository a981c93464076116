"""Variances of kernel estimates from their influence values, under each kind of dependence."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from condustat._inference.clusters import Overlap, WindowClusters
from condustat._inference.dependence import Units
from condustat._lazy import lazy
from condustat._sums.request import Request
from condustat._sums.sample import Sample
from condustat._sums.step import FirstStep
from condustat._sums.strata import Strata
from condustat._types import Floats, Indices

if TYPE_CHECKING:
    from condustat._functionals.statistic import Statistic


class Influence:
    """The noise of a request's estimates. Its sample's groups are the labels of the units."""

    def __init__(self, request: Request, units: Units, step: FirstStep | None = None) -> None:
        self.request, self.units = request, units
        self._step = step
        self._found, self._n_powers = np.empty(0), 0

    @lazy
    def step(self) -> FirstStep:
        return self._step or self.request.run()

    def of(self, statistic: Statistic) -> Influence:
        """That of another statistic in the same windows."""
        return Influence(self.request._replace(statistic=statistic), self.units)

    def select(self, queries: Indices) -> Influence:
        return Influence(self.request.select(queries), self.units)

    @lazy
    def powers(self) -> Floats:
        """(3, N): the sums of φ², φ³ and φ⁴ over the units."""
        return self._sums(3)[:3]

    def _sums(self, n_powers: int) -> Floats:
        """At least so many powers, and then the variance within any strata."""
        if self._n_powers < n_powers:
            self._found, self._n_powers = (
                self.step.influence_sums(n_powers, self._strata).T,
                n_powers,
            )
        return self._found

    @lazy
    def _strata(self) -> Strata | None:
        return _strata_of(self.units, self.request.sample)

    @lazy
    def overlap(self) -> Overlap:
        return WindowClusters(self.request.sample).in_queries(self.request, self.step.n_effective)

    @property
    def centring(self) -> float:
        """G / (G − 1) for G clusters, whose scores sum to zero."""
        return 1.0 if self.units.labels is None else self.units.size / max(self.units.size - 1, 1)

    @lazy
    def variance(self) -> Floats:
        # On pairs, the higher powers would take a third of the time. Elsewhere they are free.
        sums = self._sums(3 if self.request.tuples is None else 1)
        if self._strata is None:
            return np.asarray(sums[0] * (self.units.inflation * self.centring))
        return np.asarray(sums[-1].clip(min=0))

    def covariance(self) -> Floats:
        if self._strata is None:
            return self.step.covariance() * (self.units.inflation * self.centring)
        return self._strata.covariance(self.step.influence(), self.request.sample.n_jobs)


def combination_covariance(step: FirstStep, sample: Sample, units: Units, maps: Floats) -> Floats:
    """The covariance of `step.value @ maps`. The sample's groups are the labels of the units."""
    if (strata := _strata_of(units, sample)) is None:
        return step.project(maps) * units.inflation
    return strata.covariance(step.scores(maps), sample.n_jobs)


def _strata_of(units: Units, sample: Sample) -> Strata | None:
    """In the order of the sample's influence values."""
    if units.strata is None:
        return None
    codes = (
        units.stratum_of_unit() if units.labels is not None else units.strata[sample.original_rows]
    )
    return Strata(codes, np.column_stack(units.stratum_factors()))
