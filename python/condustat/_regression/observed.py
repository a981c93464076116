"""The first step at the usable rows of the design, and the covariance of linear maps of it."""

from dataclasses import dataclass, replace

import numpy as np

from condustat._functionals.statistic import Statistic
from condustat._lazy import lazy
from condustat._regression.clusters import Clusters
from condustat._regression.placement import Placement
from condustat._regression.precision import Precision, concentration, variance_correction
from condustat._sums.step import FirstStep
from condustat._types import Flags, Floats, Indices
from condustat._warnings import warn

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
    clusters: Clusters | None

    @property
    def automatic(self) -> bool:
        return self.placement.weights is not None

    @property
    def theta(self) -> Floats:
        theta = self.step.value[self.used]
        # Estimates that differ by rounding alone must not pass for a trend.
        return np.full_like(theta, theta[0]) if np.ptp(theta) < 1e-13 * abs(theta[0]) else theta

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

    @lazy
    def precision(self) -> Precision:
        sample, n_slots = self.placement.request.sample, self.tuples.shape[1]
        n_units = sample.n_groups or sample.n_rows
        precision = Precision.of(*self._shares, self.n_effective, sample.n_rows, n_units, n_slots)
        if self.clusters is None:
            return precision
        return replace(precision, clusters_in_window=float(np.median(self.units[self.tuples])))

    @lazy
    def units(self) -> Floats:
        """(P,): the effective rows, or clusters, in the window of each point."""
        units = np.zeros(len(self.placement.points))
        np.maximum.at(units, self.tuples, self.n_effective[:, None])
        if self.clusters is None:
            return units
        exact = self.placement.request.sample.covariates.exact
        return self.clusters.in_windows(self.placement.points[:, exact], units)

    def covariance(self, maps: Floats) -> Floats:
        """The covariance of `theta @ maps`."""
        padded = np.zeros((len(self.used), maps.shape[1]))
        padded[self.used] = maps
        if self.automatic:
            correction = variance_correction(*self._shares)
            if self.clusters is not None:  # Each cluster pulls its window's estimate towards it.
                correction *= 1 + 1.2 / self.units[self.tuples].min(axis=1)
            padded[self.used] *= np.sqrt(correction)[:, None]
        return self.step.project(padded) + self._borrowed_covariance(maps)

    def _borrowed_covariance(self, maps: Floats) -> Floats | float:
        """A window with barely enough rows shows no noise, so it takes that of the others."""
        order = 1 if self.clusters is not None else self.placement.request.statistic.order
        units, bare = self.units[self.tuples], self.units < order + 1.5
        if not bare[self.tuples].any():
            return 0.0
        if (full := ~bare[self.tuples].any(axis=1)).any():
            variances = np.nan_to_num(self._influence_sums[full, 0])
            per_unit = np.mean(variances / (1 / (units[full] - order)).sum(axis=1))
        else:  # Only the scatter of the estimates is left, signal and all.
            per_unit = np.var(self.theta, ddof=1) * units.mean()
        # Automatic windows overlap, so that a row counts in two or three of them.
        smooth = not self.placement.request.sample.covariates.exact.all()
        per_unit *= 2.5 if self.automatic and smooth else 1
        shifts = np.zeros((self.tuples.shape[1], len(bare), maps.shape[1]))
        for shift, slot in zip(shifts, self.tuples.T, strict=True):
            np.add.at(
                shift, slot, maps * np.sqrt(bare[slot] * per_unit / self.units[slot])[:, None]
            )
        return np.asarray(np.einsum("spi,spj->ij", shifts, shifts))

    @lazy
    def _influence_sums(self) -> Floats:
        return self.step.influence_sums()[self.used]

    @lazy
    def _shares(self) -> tuple[Floats, Floats]:
        if self.clusters is None and np.median(self.n_effective) > _FULL_WINDOW:
            return 3 / self.n_effective, np.zeros(len(self.tuples))
        return concentration(self._influence_sums)


def observe(placement: Placement, clusters: Clusters | None) -> Observed:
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
    observed = Observed(placement, step, used, tuples[used], clusters)
    if clusters is not None:
        _check_clusters(float(np.median(observed.units[observed.tuples])), clusters)
    return observed


def _check_clusters(in_window: float, clusters: Clusters) -> None:
    remedy = "Use smaller clusters or a larger bandwidth, and no covariate that names the cluster."
    if in_window < 1.5:
        raise ValueError(
            f"groups must vary within a window; a typical one holds 1 cluster. {remedy}"
        )
    if in_window < min(4, clusters.n_clusters.max() / 2):
        warn(
            f"A typical window holds about {in_window:.0f} clusters of groups, so the standard "
            f"errors are too small. {remedy}"
        )


def _causes(statistic: Statistic, undefined: Flags, empty: Flags) -> str:
    causes = []
    if count := empty.sum():
        causes.append(
            f"{count:,} have a window with too few rows ({statistic.name} needs "
            f"{statistic.order}): use a larger bandwidth, or points nearer the data."
        )
    if count := (undefined & ~empty).sum():
        causes.append(
            f"{statistic.name} is undefined in {count:,} windows, as when "
            f"{statistic.undefined_when}: check y, or use a larger bandwidth."
        )
    return " ".join(causes)
