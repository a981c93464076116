"""The default basis: the form of orthogonal series that suits the first-step estimates.

Legendre polynomials of the quantile scale can follow any curve to the edges, and so give the
intervals and the constancy test. They predict poorly at the edges, where cosines are steady. A
trend that is straight in z or in its quantile needs neither.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from condustat._regression.quantile_scale import QuantileScale, Scales
from condustat._types import Floats
from condustat.basis._base import check_size
from condustat.basis._families import numbered
from condustat.basis._features import Cosines, Features, LegendrePolynomials
from condustat.basis._terms import Product, Products, Terms, contrasts
from condustat.basis._variables import Variable

_HIGHEST_DEGREE = 30
_MOST_TERMS = 150
# A straight trend is likely a priori, and costs more to miss than to keep.
_TREND_CHARGE = 1.5
# A term stays only if this share of its length is new, given the simpler terms.
_NOVELTY = 0.1
_MOST_MAGNIFIED = 3


class _Form(NamedTuple):
    family: type[Cosines | LegendrePolynomials]
    ranked: bool
    highest_degree: int
    # Added to its score, in variances of one term, so that noise seldom favours a richer form.
    handicap: float
    # Cp's charge for a term. Once a curve has proved to bend, more of its terms are real.
    charge: float


_FORMS = (
    _Form(LegendrePolynomials, True, _HIGHEST_DEGREE, 10, 3),
    _Form(Cosines, True, _HIGHEST_DEGREE, 4, 3),
    _Form(LegendrePolynomials, True, 2, 1, 5),
    _Form(LegendrePolynomials, False, 2, 0, 5),
)


class Candidate(NamedTuple):
    """Terms with their values on the design."""

    terms: Terms
    matrix: Floats
    roughness: Floats | None = None  # how much harder the adaptive Lasso penalises each
    charges: Floats | None = None  # for each in Cp, in place of the usual one
    within_slot: list[int] | None = None  # the terms in one argument of g, simplest first
    handicap: float = 0.0


@dataclass(frozen=True)
class _OverRange:
    """The quantile or plain scale, with its `stations` moved to `places`; level beyond them."""

    scale: QuantileScale
    ranked: bool
    stations: tuple[float, ...] = (0.0, 1.0)
    places: tuple[float, ...] = (0.0, 1.0)

    def __call__(self, z: Floats) -> Floats:
        unit = self.scale(z) if self.ranked else self.scale.clipped(z)
        if len(self.stations) == 2 and self.stations[1] - self.stations[0] > 1 - 1e-12:
            return unit
        return np.interp(unit, self.stations, self.places)

    def over(self, variable: Variable, widest: float) -> tuple["_OverRange", float]:
        """Stretch the design's range to [0, 1]; also return the share of it that has points.

        A heap leaves a gap on the quantile scale, in which a series would swing. Gaps are closed
        to the `widest`.
        """
        stations = np.unique(self(np.r_[variable.low, variable.values, variable.high]).round(12))
        gaps = np.diff(stations)
        if not self.ranked or gaps.clip(max=widest).sum() >= 0.9 * gaps.sum():
            return replace(self, stations=(stations[0], stations[-1])), 1.0
        places = np.r_[0, gaps.clip(max=widest).cumsum()]
        closed = replace(self, stations=tuple(stations), places=tuple(places / places[-1]))
        return closed, places[-1] / gaps.sum()


def default_candidates(
    variables: list[Variable], scales: Scales, resolution: float
) -> list[Candidate]:
    """Each form, the reference first. `resolution` counts the windows along an axis."""
    forms = _FORMS if scales else _FORMS[:1]
    return [_candidate(variables, scales, form, resolution) for form in forms]


def simplest_terms(candidate: Candidate, n_informative: float) -> Floats:
    """The columns for the test that θ is constant: as many as the sample can test.

    Products across the arguments of g are left out. If θ is constant they have no first-order
    variance, and would only dilute the test.
    """
    roughness = np.asarray(candidate.roughness)[candidate.within_slot]
    count = min(max(round(n_informative ** (1 / 3)), 1), len(roughness))
    return candidate.matrix[:, candidate.within_slot][:, roughness <= roughness[count - 1]]


def _candidate(
    variables: list[Variable], scales: Scales, form: _Form, resolution: float
) -> Candidate:
    p = len(variables) // (variables[-1].slot + 1)
    features = contrasts(variables)
    check_size(sum(len(family.names) for family in features.values()))
    highest = 1
    for v in variables:
        if not v.categorical:
            scale, filled = _OverRange(scales[v.position % p], form.ranked).over(
                v, 1.6 / resolution
            )
            degree = min(_degree(resolution * filled), form.highest_degree)
            if filled < 1 and form.family is LegendrePolynomials:
                degree = _steady_degree(np.unique(scale(v.values)), degree)
            letter = "C" if form.family is Cosines else "P"
            names = numbered(letter, f"rank({v.name})" if form.ranked else v.name, degree)
            features[v.position], highest = form.family(names, scale), max(highest, degree)
    # Products of two straight lines, or of two contrasts, are always on offer.
    graded = sorted(_hyperbolic_cross(variables, features, max(highest + 1, 4)))
    simplest = sum(cost == 2 for cost, _ in graded)
    graded = graded[: _end_of_tier(graded, simplest + _MOST_TERMS)]
    matrix = Products(features, [term for _, term in graded]).matrix([v.values for v in variables])
    kept = _novel_columns(matrix)
    costs, products = [graded[i][0] for i in kept], [graded[i][1] for i in kept]
    within = [i for i, term in enumerate(products) if len({j // p for j, _ in term}) == 1]
    degrees = np.array(costs) - 1.0
    return Candidate(
        Products(features, products),
        matrix[:, kept],
        roughness=degrees**2,
        charges=np.where(degrees == 1, _TREND_CHARGE, form.charge),
        within_slot=within,
        handicap=form.handicap * (variables[-1].slot + 1),
    )


def _degree(resolution: float) -> int:
    # Polynomials of a degree much above the root of the number of points swing at the edges.
    return max(round(min(0.6 * resolution, max(1.5 * math.sqrt(resolution) + 2, 10))), 1)


def _steady_degree(points: Floats, degree: int) -> int:
    """Lower the degree until a fit to the points can't magnify their noise much between them."""
    at_points, between = (legvander(2 * u - 1, degree) for u in (points, np.linspace(0, 1, 200)))
    for count in range(min(degree + 1, len(points)), 2, -1):
        weights = between[:, :count] @ np.linalg.pinv(at_points[:, :count])
        if np.linalg.norm(weights, axis=1).max() < _MOST_MAGNIFIED:
            return count - 1
    return 1


def _hyperbolic_cross(
    variables: list[Variable], features: dict[int, Features], budget: int
) -> Iterator[tuple[int, Product]]:
    """The products with Π(1 + degree) within the budget, and that cost. A contrast has degree 1."""
    for place, variable in enumerate(variables):
        for number in range(len(features[variable.position].names)):
            cost = 2 if variable.categorical else number + 2
            factor = (variable.position, number)
            if cost <= budget:
                yield cost, (factor,)
            if 2 * cost <= budget:
                rest = _hyperbolic_cross(variables[place + 1 :], features, budget // cost)
                yield from ((cost * more, (factor, *others)) for more, others in rest)


def _end_of_tier(graded: list[tuple[int, Product]], limit: int) -> int:
    """Cut between two costs, so that no covariate or category is favoured for coming first."""
    return len(graded) if len(graded) <= limit else sum(c < graded[limit][0] for c, _ in graded)


def _novel_columns(matrix: Floats) -> list[int]:
    """Gram-Schmidt, skipping what heaps, small categories or correlated covariates can't tell."""
    found = np.empty((matrix.shape[1] + 1, len(matrix)))
    found[0] = len(matrix) ** -0.5
    kept: list[int] = []
    for index, column in enumerate(matrix.T):
        known = found[: len(kept) + 1]
        rest = column - (known @ column) @ known
        if (length := math.sqrt(rest @ rest)) > _NOVELTY * math.sqrt(column @ column):
            kept.append(index)
            found[len(kept)] = rest / length
    return kept
