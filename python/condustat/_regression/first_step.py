"""What every first step hands to the second."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from condustat._additive.frame import ModelFrame
from condustat._additive.plan import Plan, columns_of
from condustat._additive.reml import bread_of
from condustat._additive.response import Response
from condustat._additive.solve import AdditiveFit
from condustat._detail import CURVE_TERMS
from condustat._functionals.statistic import Statistic
from condustat._inference.hypotheses import WaldTest, constancy_test
from condustat._inference.noise import Noise
from condustat._inference.sandwich import RowScores
from condustat._lazy import lazy
from condustat._links import Link
from condustat._regression.model import Model
from condustat._types import Floats, Indices

# Intervals undersmooth, to reduce bias. Their splines have half of REML's bandwidth, which is the
# fourth root of the penalty, and leave at least so many basis functions lightly penalised.
_LEAST_DETAIL = CURVE_TERMS - 2
# In standard errors. The last step is still taken, so the error is far smaller.
TOLERANCE = 0.03

# Eigenvalues below this share of the largest have lost half of their digits.
_SINGULAR = 1e-8


class Estimates(NamedTuple):
    """Estimates in windows, for a fit to show: at points, or at tuples of them."""

    points: Floats
    tuples: Indices | None
    values: Floats
    bandwidth: Floats
    response: Response | None = None  # the rows' values, if the windows average those


class Edge(NamedTuple):
    """How many estimates were held inside the link's domain, and how far inside it."""

    n_held: int = 0
    margin: float = 0.0
    categories: tuple[str, ...] = ()  # those that have most of their rows there


class Absorbed(NamedTuple):
    """A category whose levels each have an intercept, and how many of them can't inform a slope."""

    position: int
    n_levels: int
    n_idle: int


class LinearFit(NamedTuple):
    """Parameters whose error is `bread` times that of the score."""

    parameters: Floats
    bread: Floats


@dataclass(frozen=True)
class Solved:
    """The fit without the Lasso. `reference` hardly penalises smooths, so has little bias."""

    model: Model
    link: Link
    fit: LinearFit
    reference: LinearFit
    score: Floats  # at the fit, where the smooths' penalties balance it
    freedom: Floats  # each parameter's effective degrees of freedom
    total_weight: float
    noise: Noise
    constancy: WaldTest | None  # None leaves it to a Wald test
    edge: Edge
    absorbed: Absorbed | None = None
    level_test: WaldTest | None = None  # that an eliminated category's levels are alike

    @classmethod
    def of(
        cls,
        model: Model,
        link: Link,
        solution: AdditiveFit,
        frame: ModelFrame,
        constancy: WaldTest | None,
        edge: Edge,
        noise: Noise | None = None,
    ) -> "Solved":
        """Without `noise`, it comes from the solution's row scores."""
        (gram, _, rows), penalties = solution.normal, solution.penalties
        fit = reference = LinearFit(solution.coef, solution.bread)
        if penalties.n_blocks:
            detailed = penalties.halving(gram, _least_detail(solution, frame))[0]
            weak = np.minimum(detailed, solution.lams / 2**4)
            bread = bread_of(gram, penalties.scaled(weak))
            pull = penalties.scaled(solution.lams - weak) * solution.coef
            reference = LinearFit(solution.coef + bread @ pull, bread)
        noise = noise or frame.dependence.noise(rows, gram, fit.bread, reference.bread)
        total = float(rows.weights.sum())
        score = penalties.scaled(solution.lams) * solution.coef
        return cls(
            model, link, fit, reference, score, solution.freedom, total, noise, constancy, edge
        )

    @lazy
    def unpenalised(self) -> tuple[LinearFit, Floats]:
        """The fit with no penalty at all, and the directions that it can't determine."""
        values, vectors = np.linalg.eigh(self.noise.gram)
        kept = values > _SINGULAR * values[-1]
        bread = (vectors[:, kept] / values[kept]) @ vectors[:, kept].T
        return LinearFit(self.fit.parameters + bread @ self.score, bread), vectors[:, ~kept]


def rough_tolerance(n_rows: int) -> float:
    """For an index that orders the rows: a thirtieth of a row's noise, in standard errors."""
    return 1 + math.sqrt(n_rows) / 30


def check_link(link: Link, statistic: Statistic, y: Floats, response: Response) -> None:
    (low, high), (least, most) = link.domain, statistic.range_for(y).bounds
    values, weights, _ = response
    mean = weights @ values / weights.sum()
    if np.isinf(high - low) and values.min() == values.max() and mean in link.domain:
        raise ValueError(
            f"link {link.name!r} needs estimates inside its domain; every one is {mean:g}, as when "
            "y is constant. Check y, or use link='identity'."
        )
    # Noise alone takes a pseudo-value out of the functional's range, but not their mean far.
    margin = (
        2 * np.sqrt(weights**2 @ (values - mean) ** 2) / weights.sum()
        if least < low or high < most
        else -np.inf
    )
    if (mean - margin < low and values.min() < low) or (
        mean + margin > high and values.max() > high
    ):
        raise ValueError(
            f"link {link.name!r} needs estimates from {low:g} to {high:g}; got {mean:.4g} on "
            "average. Choose another link."
        )
    if low < mean < high:
        link.checked(np.array([mean]))


def _least_detail(fit: AdditiveFit, frame: ModelFrame) -> Floats:
    """For each column, the curves that its term may have. With few units, each needs ten. A product
    has only what REML gave it.
    """
    detail = np.zeros(len(fit.coef))
    for smooth, own in columns_of(fit.plan, len(detail)):
        if len(smooth.key) == 1:
            units = frame.effective_units(j := smooth.key[0], fit.plan.axes[j])
            detail[own] = np.clip(units / 10, 2, _LEAST_DETAIL)
    return detail


def score_test(frame: ModelFrame, first: Plan, response: Response, fit: AdditiveFit) -> WaldTest:
    """The test of constancy. Straight trends and contrasts make one part, and all terms another.

    Those are the `first` plan's at the fit's knots, without the products that screening found.
    """
    values, weights, _ = response
    residuals = weights * (values - weights @ values / weights.sum())
    if values.min() == values.max():
        residuals[:] = 0
    regressors = frame.regressors(replace(first, intervals=fit.plan.intervals).with_products())
    rows = RowScores(regressors, weights, residuals, frame.sample_weight)
    widths = frame.fixed.width, regressors.width
    return constancy_test(rows, frame.dependence.units, frame.dependence.serial(rows), widths)
