"""Variances of kernel estimates from their influence values, under each kind of dependence."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from condustat import _core
from condustat._inference.clusters import Overlap, WindowClusters
from condustat._inference.dependence import Units
from condustat._lazy import lazy
from condustat._sums.request import Request
from condustat._sums.sample import Sample
from condustat._sums.step import FirstStep
from condustat._types import Floats, Indices

if TYPE_CHECKING:
    from condustat._functionals.statistic import Statistic

# The most influence values to hold at a time. Zeros outside the windows take no memory.
_MOST_VALUES = 1 << 26


class Influence:
    """The noise of a request's estimates. Its sample's groups are the labels of the units."""

    def __init__(self, request: Request, units: Units, step: FirstStep | None = None) -> None:
        self.request, self.units = request, units
        self._step = step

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
        powers: Floats = self.step.influence_sums().T
        self._squares = powers[0]
        return powers

    @lazy
    def _squares(self) -> Floats:
        # On pairs, the higher powers would take a third of the time. Elsewhere they are free.
        on_diagonal = self.request.tuples is None
        return np.asarray(self.powers[0] if on_diagonal else self.step.influence_sums(1)[:, 0])

    @lazy
    def overlap(self) -> Overlap:
        return WindowClusters(self.request.sample).in_queries(self.request, self.step.n_effective)

    @property
    def centring(self) -> float:
        """G / (G − 1) for G clusters, whose scores sum to zero."""
        return 1.0 if self.units.labels is None else self.units.size / max(self.units.size - 1, 1)

    @lazy
    def variance(self) -> Floats:
        if self.units.strata is None:
            return np.asarray(self._squares * (self.units.inflation * self.centring))
        n_queries, sample = len(self.step.value), self.request.sample
        n_parts = min(sample.n_rows * n_queries // _MOST_VALUES + 1, max(n_queries, 1))
        variances = []
        for part in np.array_split(np.arange(n_queries), n_parts):
            step = self.step if n_parts == 1 else self.request.select(part).run()
            scores = step.influence()
            factors, totals = _within_strata(scores, sample, self.units)
            squares = np.einsum("ij,ij,i->j", scores, scores, factors)
            variances.append((squares - np.square(totals).sum(axis=0)).clip(min=0))
        return np.concatenate(variances)

    def covariance(self) -> Floats:
        if self.units.strata is None:
            return self.step.covariance() * (self.units.inflation * self.centring)
        return _stratified(self.step.influence(), self.request.sample, self.units)


def combination_covariance(step: FirstStep, sample: Sample, units: Units, maps: Floats) -> Floats:
    """The covariance of `step.value @ maps`. The sample's groups are the labels of the units."""
    if units.strata is None:
        return step.project(maps) * units.inflation
    return _stratified(step.scores(maps), sample, units)


def _stratified(scores: Floats, sample: Sample, units: Units) -> Floats:
    factors, totals = _within_strata(scores, sample, units)
    scores *= np.sqrt(factors)[:, None]
    return _core.gram(scores, sample.n_jobs) - _core.gram(totals, sample.n_jobs)


def _within_strata(scores: Floats, sample: Sample, units: Units) -> tuple[Floats, Floats]:
    """f for each unit and t for each stratum, in the survey formula Σ f·s·sᵀ − Σ t·tᵀ."""
    from scipy.sparse import csr_array

    strata = units.stratum_of_unit()
    if units.labels is None:
        strata = strata[sample.original_rows]
    of_squares, of_total = units.stratum_factors()
    members = csr_array((np.ones(len(strata)), strata, np.arange(len(strata) + 1)))
    return of_squares[strata], np.asarray(members.T @ scores) * np.sqrt(of_total)[:, None]
