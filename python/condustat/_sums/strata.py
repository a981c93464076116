"""The survey formula for the variance of a total, from the scores of units within strata."""

from typing import NamedTuple

import numpy as np

from condustat import _core
from condustat._types import Codes, Floats


class Strata(NamedTuple):
    """The covariance is the sum over the strata of f·Σ s·sᵀ − g·(Σ s)·(Σ s)ᵀ."""

    of_unit: Codes
    factors: Floats  # (strata, 2): f and g

    def variance(self, scores: Floats) -> Floats:
        squares = np.einsum("ij,ij,i->j", scores, scores, self.factors[self.of_unit, 0])
        return np.asarray(squares - np.square(self._totals(scores)).sum(axis=0))

    def covariance(self, scores: Floats, n_jobs: int | None) -> Floats:
        """This overwrites the scores."""
        totals = self._totals(scores)
        scores *= np.sqrt(self.factors[:, :1])[self.of_unit]
        return _core.gram(scores, n_jobs) - _core.gram(totals, n_jobs)

    def _totals(self, scores: Floats) -> Floats:
        from scipy.sparse import csr_array

        n, shape = len(self.of_unit), (len(self.of_unit), len(self.factors))
        members = csr_array((np.ones(n), self.of_unit, np.arange(n + 1)), shape)
        return np.asarray(members.T @ scores * np.sqrt(self.factors[:, 1:]))
