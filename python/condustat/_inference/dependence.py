"""Each kind of dependence between rows, as independent units within strata."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from condustat._inference.blocks import block_of_time
from condustat._inference.serial import Memory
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
    memory: Memory | None = None  # if the units are blocks of time
    time: Codes | None = None  # and then each row's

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
    """Codes from 0, for each row. Clusters are nested in strata, and `time` excludes both.

    `clock` is the column of z that only rises or only falls with time, if there is one.
    """

    groups: Codes | None = None
    strata: Codes | None = None
    time: Codes | None = None
    clock: int | None = None
    memory: Memory | None = None

    @classmethod
    def of(cls, data: Data) -> "Dependence":
        clock = None
        if data.time is not None:
            rows = np.linspace(0, len(data.z) - 1, 1000).astype(np.intp)
            steps = np.diff(data.z[rows[np.argsort(data.time[rows])]], axis=0)
            follows = ((steps >= 0).all(axis=0) ^ (steps <= 0).all(axis=0)) & ~data.covariates.exact
            clock = int(follows.argmax()) if follows.any() else None
        return cls(data.groups, data.strata, data.time, clock)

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
        labels = self.groups, self.strata, self.time
        groups, strata, time = (None if each is None else renumbered(each[rows]) for each in labels)
        return Dependence(groups, strata, time, self.clock)

    def memory_in(self, scores: Floats, has_curve: bool = True) -> Memory:
        """`scores` has a residual for each row, which may still hold a curve in the clock."""
        assert self.time is not None
        totals = np.bincount(self.time, scores).astype(np.float64)
        floor, spare = 0.0, len(scores) - len(totals)
        if spare >= len(totals):  # Enough rows share a time to show their own noise.
            within = scores @ scores - np.square(totals) @ (1 / np.bincount(self.time).clip(min=1))
            floor = float(within / spare * len(scores) / len(totals))
        return Memory.of(totals, has_curve and self.clock is not None, floor)

    def with_memory(self, scores: Floats) -> "Dependence":
        return replace(self, memory=self.memory_in(scores))

    def design_effect_in_time(self, scores: Floats, in_cycles: bool = False) -> float:
        """What sharing times, and the memory across them, multiply a long mean's variance by; or
        at most that of a wave, `in_cycles` of any length.
        """
        assert self.time is not None
        scores = scores - scores.mean()
        memory = self.memory or self.memory_in(scores)
        inflation = memory.inflation * (memory.peak if in_cycles else 1)
        return max(inflation, 1) * max(effect_of_sharing(self.time, scores), 1)

    def units(self, scores: Floats, in_windows: bool = False) -> Units:
        """`scores` has one residual for each row. They show the memory, unless it is known."""
        if self.time is not None:
            memory = self.memory or self.memory_in(scores, has_curve=False)
            is_along = in_windows and self.clock is not None
            return (_single_times if is_along else _blocks)(self.time, memory)
        within = "" if self.strata is None else f" in {int(self.strata.max()) + 1:,} strata"
        if self.groups is None:
            return Units(len(scores), None, self.strata, 1.0, f"independent rows{within}")
        count = int(self.groups.max()) + 1
        return Units(count, self.groups, self.strata, 1.0, f"{count:,} clusters{within}")


def renumbered(codes: Codes) -> Codes:
    """From 0 and without gaps, in the same order."""
    return np.asarray((np.cumsum(np.bincount(codes) > 0) - 1).astype(np.uint32)[codes])


def effect_of_sharing(labels: Codes, scores: Floats) -> float:
    """The variance of the centred scores' totals by label, over that of independent rows."""
    if not (unit := np.ptp(scores)):
        return 1.0
    totals = np.bincount(labels, scores := scores / unit)
    return float(totals @ totals / (scores @ scores))


def _single_times(time: Codes, memory: Memory) -> Units:
    """For windows that are stretches of time. One could lie within a block, where its scores
    cancel, so each time is a unit and the memory gives the long-run variance.
    """
    n_times, most = int(time.max()) + 1, memory.freedom
    labels = None if n_times == len(time) else time
    return Units(
        n_times,
        labels,
        None,
        memory.floored(memory.inflation),
        f"serial dependence, {memory.name}",
        most,
    )


def _blocks(time: Codes, memory: Memory) -> Units:
    n_times = int(time.max()) + 1
    length, inflation = memory.blocks(n_times)
    count = n_times // length
    description = f"serial dependence, {memory.name}, in {count:,} blocks of time"
    labels = block_of_time(n_times, count).astype(np.uint32)[time] if count < len(time) else None
    most = float(memory.freedom_of(np.array(inflation)))
    return Units(count, labels, None, inflation, description, most, memory, time)


INDEPENDENT = Dependence()
