"""Each group's value before and after balancing, the parts of the change, and their influence."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from condustat._compare.balance import SINGULAR
from condustat._inference.quantiles import rounding_error, thin_tails
from condustat._inference.sandwich import RowScores
from condustat._lazy import lazy
from condustat._sums.population import Population
from condustat._sums.regressors import Regressors
from condustat._types import Codes, Floats

# A row or a cluster with this much leverage is fitted exactly. Its noise is in the slopes.
_FULL = 1 - 1e-6


class Linearised(NamedTuple):
    """A value for each group. A row moves its own group's by `influence`, and every group's through
    the target's means, by the (groups, columns) `slopes`. Limits add `extra_stderr` in quadrature,
    for the error of a quantile that influence values miss.
    """

    value: Floats
    influence: Floats
    slopes: Floats
    extra_stderr: Floats

    def less(self, other: "Linearised") -> "Linearised":
        gaps = (a - b for a, b in zip(self[:3], other[:3], strict=True))
        return Linearised._make([*gaps, np.hypot(self.extra_stderr, other.extra_stderr)])


@dataclass(frozen=True)
class GroupFit:
    """Least squares on one group's rows. The `target` is not reweighted, so it has no leverage."""

    x: Regressors
    shares: Floats
    clusters: Codes | None
    is_target: bool

    @lazy
    def gram(self) -> Floats:
        return self.x.gram(self.shares)

    @lazy
    def bread(self) -> Floats:
        return np.asarray(np.linalg.pinv(self.gram, SINGULAR, hermitian=True), np.float64)

    def regress(self, influence: Floats) -> tuple[Floats, Floats]:
        """The slopes of influence / share, and the residuals of the influence."""
        coef = self.bread @ self.x.sums(influence)
        return np.r_[0, coef[1:]], influence - self.shares * self.x.times(coef)

    @lazy
    def inflation(self) -> Floats | float:
        """The correction for the slopes' leverage on each row, or on its cluster's total. The
        sandwich corrects for the leverage of the group's mean.
        """
        if self.is_target:
            return 1.0
        shares, rows = self.shares, RowScores(self.x, self.shares, self.shares)
        if self.clusters is None:
            leverages, places = rows.leverages(self.bread), np.arange(len(shares))
        else:
            places = np.unique(self.clusters, return_inverse=True)[1]
            totals = rows.sums_by_label(shares, places.astype(np.uint32), places.max() + 1)
            shares = totals[:, 0]
            leverages = np.einsum("ij,ij->i", totals @ self.bread, totals) / shares
        room = np.where(leverages < _FULL, 1 - leverages, np.inf)
        return np.asarray(np.sqrt((1 - shares).clip(min=0) / room)[places])


def as_observed(population: Population, width: int) -> Linearised:
    slopes = np.zeros((len(population.groups), width))
    return Linearised(population.value, population.influence, slopes, _extra_stderr(population))


def as_balanced(population: Population, fits: list[GroupFit]) -> Linearised:
    """Balancing leaves the residuals of the influence values (Deville and Särndal, 1992)."""
    pairs = zip(fits, population.groups, strict=True)
    slopes, residuals = zip(*(f.regress(population.influence[r]) for f, r in pairs), strict=True)
    return Linearised(
        population.value, np.concatenate(residuals), np.array(slopes), _extra_stderr(population)
    )


def parts(
    observed: Population, fits: list[GroupFit], projections: Mapping[str, Floats]
) -> Iterator[Linearised]:
    """For each term, the gap between a group's means and the target's, times their slopes in the
    group's influence values. The gap, the slopes and the influence values are all estimated.
    """
    _, residuals, slopes, _ = as_balanced(observed, fits)
    gaps = np.array([fit.gram[0] for fit in fits])
    for projection in projections.values():
        own = slopes @ projection.T
        value = np.einsum("ij,ij->i", gaps, own)
        influence = np.empty(len(residuals))
        for g, (fit, rows) in enumerate(zip(fits, observed.groups, strict=True)):
            moves = fit.x.times(own[g]) - value[g]
            influence[rows] = fit.shares * moves
            if not fit.is_target:  # The part is the total of direction·influence over the rows.
                direction = fit.x.times(fit.bread @ (gaps[g] @ projection))
                influence[rows] += direction * residuals[rows]
                influence[rows] += fit.shares * observed.drift(g, direction)
        yield Linearised(value, influence, -own, 0 * value)


def _extra_stderr(population: Population) -> Floats:
    """For each group, a quantile's jump to the next heap; or no limit, if a tail has few rows."""
    errors, statistic = np.zeros(len(population.groups)), population.statistic
    for group, rows in enumerate(population.groups if statistic.cuts else ()):
        step = (request := population.request(rows, population.shares[rows])).run()
        is_thin = thin_tails(statistic, step.means, step.n_effective).any()
        errors[group] = np.inf if is_thin else np.sum(rounding_error(request, step))
    return errors
