"""How well a sample determines its own covariance, as degrees of freedom.

A variance that rests on a few influential rows is noisy, and if they are skewed it is low just
when the estimate is. Student's and Hotelling's distributions allow for both. The corrections
vanish as the windows fill; their constants were set by simulating null hypotheses at n = 500.
"""

from dataclasses import dataclass, replace

import numpy as np

from condustat._types import Floats


def concentration(influence_sums: Floats) -> tuple[Floats, Floats]:
    """The kurtosis and squared skewness of each estimate's influence values, over their number."""
    second, third, fourth = influence_sums.T
    with np.errstate(all="ignore"):
        shares = np.array([fourth / second**2, np.square(third / second**1.5)])
    kurtosis, skewness = np.where(np.isfinite(shares), shares, 0).clip(max=1)
    return kurtosis, skewness


def variance_correction(kurtosis: Floats, skewness: Floats) -> Floats:
    """Influence values are residuals about a window's own estimate, and so a little too small."""
    return 1 + 0.2 * kurtosis + 0.5 * skewness


@dataclass(frozen=True)
class Precision:
    """`noise` is about the relative variance of a variance estimated from the whole sample."""

    n_units: int  # rows, or clusters
    noise: float
    sizes: Floats  # of the windows, on the diagonal; empty on tuples, which are taken as alike
    clusters_in_window: float = np.inf
    loadings: Floats | None = None  # (M, q): how each window's error moves the target

    @classmethod
    def of(
        cls,
        kurtosis: Floats,
        skewness: Floats,
        sizes: Floats,
        n_rows: int,
        n_units: int,
        slots: int,
    ) -> "Precision":
        per_row = np.average((0.2 * kurtosis + 1.3 * skewness) * sizes, weights=sizes) * slots
        noise = float(per_row / min(sizes.sum(), n_rows))
        return cls(n_units, max(noise, 1e-12), sizes if slots == 1 else np.empty(0))

    def for_target(self, to_target: Floats) -> "Precision":
        if not len(self.sizes):
            return self
        return replace(self, loadings=to_target / np.sqrt(self.sizes)[:, None])

    def count(self) -> float:
        """The number of normal observations that would determine a variance as well."""
        return self._within_limits(1 / self.noise)

    def joint(self, directions: Floats) -> float:
        """Hotelling's degrees of freedom for the (q, k) directions of the target together."""
        return self._within_limits(self._hotelling(directions))

    def pointwise(self, directions: Floats) -> float:
        """Student's for one fitted value, which rests on a part of the rows that the fit uses."""
        n_parts = directions.shape[1] + 1
        clusters = max(self.clusters_in_window, self.n_units / n_parts)
        freedom = self._hotelling(directions) * min(4 / n_parts, 1)
        return self._within_limits(min(freedom, clusters - 2))

    def _hotelling(self, directions: Floats) -> float:
        k = max(directions.shape[1], 1)
        unevenness = 1.0
        if self.loadings is not None:
            # A term that a few small windows decide has few rows behind its variance.
            leverage = np.square(np.linalg.qr(self.loadings @ directions)[0]).sum(axis=1)
            unevenness = max((leverage**2 / self.sizes).sum() * self.sizes.sum() / k**2, 1)
        return (k + 1) / (k * self.noise * unevenness)

    def _within_limits(self, freedom: float) -> float:
        return float(min(max(freedom, 3), self.n_units - 1))
