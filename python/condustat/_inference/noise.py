"""The covariance of a fit's total score, and the standard errors of its linear combinations."""

from dataclasses import dataclass, replace

import numpy as np

from condustat._inference.freedom import moderate
from condustat._inference.loadings import Loadings
from condustat._inference.sandwich import quadratic_forms
from condustat._inference.serial import Serial
from condustat._inference.uncertainty import Uncertainty
from condustat._types import Flags, Floats

# A combination has no standard error if this share of it lies in `unknown` directions.
_UNKNOWN_SHARE = 1e-3

# A variance below this share of the pooled one is 0, up to the solver's tolerance.
_NO_VARIANCE = 1e-12
_ROUNDING = 1e-15


@dataclass(frozen=True)
class Noise:
    """Each method takes combinations m of the score as rows. For c·coef, m is c times the bread."""

    reported: Floats  # the covariance behind standard errors
    robust: Floats  # the same, corrected for leverage
    pooled: Floats  # what independent rows of one variance would give
    kurtosis: float
    loadings: Loadings | None  # None if there are plenty of units for every combination
    n_units: int
    freedom: float  # the most degrees of freedom that a variance can have
    least_freedom: float
    unknown: Floats  # (d, r): `gram` in the directions that lie within one cluster
    gram: Floats
    spent: float = 1.0  # the share of a degree of freedom that the fit took from the residuals
    serial: Serial | None = None
    description: str = ""

    def correlated(self, serial: Serial) -> "Noise":
        """The covariances, corrected for autocorrelation between the units."""
        stretch, loadings = serial.stretch(np.eye(len(self.gram))), self.loadings
        return replace(
            self,
            reported=stretch @ self.reported @ stretch.T,
            robust=stretch @ self.robust @ stretch.T,
            pooled=stretch @ self.pooled @ stretch.T,
            loadings=loadings and loadings._replace(vectors=loadings.vectors @ stretch.T),
            serial=serial,
        )

    @property
    def serial_gain(self) -> tuple[float, float]:
        """What autocorrelation multiplies the constant's variance by; its degrees of freedom."""
        if (serial := self.serial) is None:
            return 1.0, np.inf
        gain = serial.correlated[0, 0] / (serial.uncorrelated[0, 0] or np.inf)
        return max(float(gain), 1.0), serial.freedom(np.eye(len(self.gram))[:1]).item()

    def most_freedom(self, combinations: Floats, jointly: bool = False) -> Floats:
        """An upper limit on the degrees of freedom of each combination, or of all `jointly`."""
        if self.serial is None:
            return np.full(1 if jointly else len(combinations), float(self.freedom))
        return np.minimum(self.serial.freedom(combinations, jointly), self.freedom)

    def moderate(
        self, variance: Floats, pooled: Floats, units: Floats, most: Floats
    ) -> tuple[Floats, Floats]:
        least = np.minimum(self.least_freedom, most)
        return moderate(variance, pooled, units, self.kurtosis, least, self.spent, most)

    def stderr(self, combinations: Floats) -> Floats:
        """A combination whose rows are fitted exactly gets the pooled variance."""
        own, pooled = (quadratic_forms(combinations, each) for each in (self.reported, self.pooled))
        return self._deviation(combinations, np.where(own < _NO_VARIANCE * pooled, pooled, own))

    def uncertainty(self, centre: Floats, combinations: Floats) -> Uncertainty:
        variance = quadratic_forms(combinations, self.robust)
        freedom = self.most_freedom(combinations)
        if self.loadings is not None:
            units = np.minimum(self.loadings.effective_units(combinations), freedom + self.spent)
            pooled = quadratic_forms(combinations, self.pooled)
            variance, freedom = self.moderate(variance, pooled, units, freedom)
        return Uncertainty(centre, self._deviation(combinations, variance), freedom)

    def joint_units(self, combinations: Floats) -> float:
        return np.inf if self.loadings is None else self.loadings.joint_units(combinations)

    def is_unknown(self, combinations: Floats) -> Flags:
        """Whether a combination's variance is unknown: one cluster decides it, or no row does."""
        information = quadratic_forms(combinations, self.gram)
        rounding = (
            _ROUNDING * np.trace(self.gram) * np.einsum("ij,ij->i", combinations, combinations)
        )
        silent = np.square(combinations @ self.unknown.T).sum(axis=1)
        return np.asarray((silent > _UNKNOWN_SHARE * information) | (information < rounding))

    def _deviation(self, combinations: Floats, variance: Floats) -> Floats:
        return np.where(self.is_unknown(combinations), np.inf, np.sqrt(variance))
