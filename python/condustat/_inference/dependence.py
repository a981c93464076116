"""Each kind of dependence between rows, as independent units within strata."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from condustat._inference.serial import Autoregression
from condustat._inputs.data import Data
from condustat._types import Codes, Floats, Indices


class Units(NamedTuple):
    """What counts as independent: rows, clusters, or blocks of time."""

    size: int
    labels: Codes | None = None  # each row's unit; None if each is its own
    strata: Codes | None = None  # each row's stratum
    inflation: float = 1.0  # of a variance, for the dependence between neighbouring blocks
    description: str = "independent rows"
    most_freedom: float = math.inf

    @property
    def freedom(self) -> float:
        """The most degrees of freedom that a variance can have."""
        n_strata = 1 if self.strata is None else int(self.strata.max()) + 1
        return max(min(self.size - n_strata, self.most_freedom), 1)

    def stratum_of_unit(self) -> Codes:
        assert self.strata is not None
        if self.labels is None:
            return self.strata
        strata = np.empty(self.size, np.uint32)
        strata[self.labels] = self.strata
        return strata

    def stratum_factors(self) -> tuple[Floats, Floats]:
        """For each stratum, f and g in the variance Σ f·s² − g·(Σ s)², as for a sample drawn with
        replacement. The lone unit of a stratum is measured from the overall mean.
        """
        counts = np.bincount(self.stratum_of_unit())
        spare = np.maximum(counts - 1, 1)
        return counts / spare, (counts > 1) / spare


@dataclass(frozen=True)
class Dependence:
    """Codes from 0, for each row. Clusters are nested in strata, and `time` excludes both."""

    groups: Codes | None = None
    strata: Codes | None = None
    time: Codes | None = None

    @classmethod
    def of(cls, data: Data) -> "Dependence":
        return cls(data.groups, data.strata, data.time)

    @property
    def clustered(self) -> bool:
        """Whether rows may share their noise, so that a fit must smooth more."""
        return self.groups is not None or self.time is not None

    def effective_rows(self, columns: Sequence[Floats]) -> float:
        """What the rows are worth along these covariates, if those of a cluster share their noise.

        This is Moulton's (1986) design effect, for the covariate that varies least in a cluster.
        """
        n, worth = len(columns[0]), float(len(columns[0]))
        for column in () if self.groups is None else columns:
            assert self.groups is not None
            centred = (column - column.mean()) / (np.ptp(column) or 1.0)
            if (totals := np.bincount(self.groups, centred)).any():
                worth = min(worth, n * float(centred @ centred / (totals @ totals)))
        return worth

    def take(self, rows: Indices) -> "Dependence":
        def part(codes: Codes | None) -> Codes | None:
            if codes is None:
                return None
            kept = codes[rows]
            renumbered: Codes = (np.cumsum(np.bincount(kept) > 0) - 1).astype(np.uint32)[kept]
            return renumbered

        return Dependence(part(self.groups), part(self.strata), part(self.time))

    def autoregression(self, scores: Floats, most: int | None = None) -> Autoregression:
        assert self.time is not None
        return Autoregression.of(np.bincount(self.time, scores).astype(np.float64), most)

    def units(self, scores: Floats) -> Units:
        """`scores` has one residual for each row."""
        if self.time is not None:
            return self._blocks(self.time, scores)
        within = "" if self.strata is None else f" in {int(self.strata.max()) + 1:,} strata"
        if self.groups is None:
            return Units(len(scores), None, self.strata, 1.0, f"independent rows{within}")
        count = int(self.groups.max()) + 1
        return Units(count, self.groups, self.strata, 1.0, f"{count:,} clusters{within}")

    def units_along_time(self, scores: Floats) -> Units:
        """For windows that are stretches of time. One could lie within a block, where its scores
        cancel, so each time is a unit and the autoregression gives the long-run variance.
        """
        assert self.time is not None
        n_times, fit = int(self.time.max()) + 1, self.autoregression(scores)
        order, inflation = len(fit.coef), fit.long_run / float(fit.covariances[0])
        # The log of the long-run variance has a variance of about 4·max(order, inflation) / n.
        most = n_times / (2 * max(order, inflation)) if order else math.inf
        labels = None if n_times == len(scores) else self.time
        return Units(n_times, labels, None, inflation, f"serial dependence (order {order})", most)

    def _blocks(self, time: Codes, scores: Floats) -> Units:
        n_times, fit = int(time.max()) + 1, self.autoregression(scores)
        length, inflation = fit.blocks(n_times)
        count = n_times // length
        description = f"serial dependence (order {len(fit.coef)}), in {count:,} blocks of time"
        if count == len(time):
            return Units(count, None, None, inflation, description)
        labels = (np.arange(n_times) * count // n_times).astype(np.uint32)[time]
        return Units(count, labels, None, inflation, description)


INDEPENDENT = Dependence()
