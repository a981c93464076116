"""Everything that one evaluation of equation (1) depends on."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from condustat._sums.local import Options, used_points
from condustat._sums.sample import Sample
from condustat._sums.step import FirstStep
from condustat._types import Floats, Indices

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
