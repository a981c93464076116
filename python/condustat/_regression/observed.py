"""The first step at the usable rows of the design, and the covariance of linear maps of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._first_step import FirstStep
from .._functionals import Statistic
from .._types import Flags, Floats, Indices
from .._warnings import warn
from .placement import Placement
from .precision import Precision, concentration, variance_correction

# Windows this large need no small-sample correction, which saves a pass over the rows.
_FULL_WINDOW = 1000
# Automatic windows may lose this share without a word: they overlap, and lie in sparse corners.
_QUIET_LOSS = 0.1


@dataclass(frozen=True)
class Observed:
    """The M queries that have an estimate. `tuples` has one column on the diagonal."""

    placement: Placement
    step: FirstStep
    used: Flags
    tuples: Indices

    @property
    def automatic(self) -> bool:
        return self.placement.weights is not None

    @property
    def theta(self) -> Floats:
        return self.step.value[self.used]

    @property
    def n_effective(self) -> Floats:
        return self.step.n_effective[self.used]

    @property
    def weights(self) -> Floats:
        if self.placement.weights is None:
            return np.ones(len(self.tuples))
        return np.asarray(self.placement.weights[self.tuples].prod(axis=1))

    def slots(self) -> list[Floats]:
        """The (M, p) points of each argument of g."""
        return [self.placement.points[slot] for slot in self.tuples.T]

    def design(self) -> tuple[Floats, Indices | None]:
        """The points that are used, and their tuples; None on the diagonal."""
        used = np.bincount(self.tuples.ravel(), minlength=len(self.placement.points)) > 0
        tuples = None if self.placement.request.tuples is None else np.cumsum(used)[self.tuples] - 1
        return self.placement.points[used], tuples

    @cached_property
    def precision(self) -> Precision:
        sample, n_slots = self.placement.request.sample, self.tuples.shape[1]
        n_units = sample.n_groups or sample.n_rows
        return Precision.of(*self._shares, self.n_effective, sample.n_rows, n_units, n_slots)

    def covariance(self, maps: Floats) -> Floats:
        """The covariance of `theta @ maps`."""
        if self.automatic:
            maps = maps * np.sqrt(variance_correction(*self._shares))[:, None]
        padded = np.zeros((len(self.used), maps.shape[1]))
        padded[self.used] = maps
        return self.step.project(padded)

    @cached_property
    def _shares(self) -> tuple[Floats, Floats]:
        clustered = self.placement.request.sample.n_groups is not None
        if not clustered and np.median(self.n_effective) > _FULL_WINDOW:
            return 3 / self.n_effective, np.zeros(len(self.tuples))
        return concentration(self.step.influence_sums()[self.used])


def observe(placement: Placement) -> Observed:
    """Run the first step. Drop the rows without an estimate, with one warning."""
    request = placement.request
    step = request.run()
    used = np.isfinite(step.value)
    tuples = np.arange(len(used))[:, None] if request.tuples is None else request.tuples
    causes = _causes(request.statistic, ~used, step.empty)
    if used.sum() < 2:
        raise ValueError(
            f"design must have at least 2 rows with an estimate; got {used.sum()}. "
            + (causes or "Use a larger bandwidth, or more points.")
        )
    if (~used).mean() > (0 if placement.weights is None else _QUIET_LOSS):
        warn(f"The fit drops {(~used).sum():,} of {len(used):,} design rows. {causes}")
    return Observed(placement, step, used, tuples[used])


def _causes(statistic: Statistic, undefined: Flags, empty: Flags) -> str:
    causes = []
    if count := empty.sum():
        causes.append(
            f"{count:,} have a window with too few rows ({statistic.name} needs "
            f"{statistic.order}): use a larger bandwidth, or points nearer the data."
        )
    if count := (undefined & ~empty).sum():
        causes.append(
            f"{statistic.name} is undefined at {count:,}, as when a column of y is constant in the "
            "window: check y, or use a larger bandwidth."
        )
    return " ".join(causes)
