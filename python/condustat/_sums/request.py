"""Everything that one evaluation of equation (1) depends on."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from condustat._inputs.covariates import Covariates
from condustat._inputs.data import Data
from condustat._sums.local import Options, used_points
from condustat._sums.sample import Sample
from condustat._sums.step import FirstStep
from condustat._types import Codes, Floats, Indices

if TYPE_CHECKING:
    from condustat._functionals.statistic import Statistic


class Request(NamedTuple):
    """The arguments of a `FirstStep`, kept so that variants of it can be run later."""

    statistic: Statistic
    sample: Sample
    points: Floats
    tuples: Indices | None
    bandwidth: Floats
    options: Options

    def run(self) -> FirstStep:
        return FirstStep(*self)

    def select(self, queries: Indices) -> Request:
        """Return the request for some of the queries, with only the points that they use."""
        used, tuples = used_points(self.tuples, queries)
        bandwidth = self.bandwidth[used] if self.bandwidth.ndim == 2 else self.bandwidth
        return self._replace(points=self.points[used], tuples=tuples, bandwidth=bandwidth)


def request_in_cells(
    statistic: Statistic,
    data: Data,
    labels: Codes,
    tuples: Indices | None,
    options: Options,
    n_jobs: int | None,
) -> Request:
    """Equation (1) with flat weights in each cell."""
    keys = labels.astype(np.float64)[:, None]
    groups = None if tuples is None else data.groups
    cells_as_z = Data(keys, data.y, data.sample_weight, groups, Covariates.plain(1), data.y_names)
    sample, points = Sample(cells_as_z, n_jobs), np.arange(labels.max() + 1.0)[:, None]
    options = replace(options, kernel="uniform", degree=0)
    return Request(statistic, sample, points, tuples, np.full(1, 0.25), options)
