"""`fit_additive`: the one fitter of penalised models, for θ and for the margins."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from condustat._additive.frame import ModelFrame
from condustat._additive.growth import richer_plan
from condustat._additive.plan import MOST_COLUMNS, Plan, columns_of, penalties_of
from condustat._additive.reml import Penalties, bread_of
from condustat._additive.solve import AdditiveFit, Equations, Start, solve
from condustat._sums.regressors import Regressors
from condustat._types import Floats
from condustat._warnings import warn

# A budget: the refits of one model.
_ROUNDS = 6

# A variance factor that is off by less than this ratio moves a spline's resolution by under 5%.
_SAME_FACTOR = 1.25


def fit_additive(
    equations: Callable[[Plan, float], Equations],
    frame: ModelFrame,
    plan: Plan,
    tolerance: float,
    guess: AdditiveFit | None = None,
    margin: float = 0.0,
    covariance: Floats | None = None,
    grows: bool = True,
) -> AdditiveFit:
    """Fit the plan, and if it `grows` richer ones for as long as the fit calls for them.

    `tolerance` is in standard errors, and `guess` is an earlier fit on the frame. If θ runs off to
    the edge of its domain, the `equations` are asked to hold it a `margin` inside. If the score's
    `covariance` is known, it sets the penalties and the plan stays as it is.
    """

    def fit(plan: Plan, earlier: AdditiveFit | None, factors: Mapping[int, float]) -> AdditiveFit:
        own = equations(plan, held)
        penalties = penalties_of(len(own.start), plan, factors)
        start = Start(own.start, np.zeros(penalties.n_blocks))
        if earlier is not None and earlier.plan is plan:
            start = Start(earlier.coef, earlier.lams)
        elif earlier is not None and earlier is not guess:
            start = _carried_over(earlier, plan, penalties, frame)
        return replace(solve(own, plan, penalties, tolerance, covariance, start), factors=factors)

    for held in dict.fromkeys([0.0, margin]):
        if guess is not None and guess.plan is plan:
            factors = guess.factors
        elif frame.dependence.is_correlated and plan.smooths:
            # A flexible fit would absorb the noise that rows share, so the first factors come from
            # the residuals of a constant.
            constant = equations(replace(plan, intervals={}, degrees={}), held)
            factors = frame.variance_factors(plan, constant.at(constant.start).rows.values)
        else:
            factors = frame.variance_factors(plan, np.empty(0)) if plan.smooths else {}
        found = fit(plan, None if held else guess, factors)
        if covariance is None and (plan.smooths or plan.screens):
            found = _refined(found, fit, frame, grows)
        if found.converged:
            break
    if not found.converged:
        warn(
            "A fit didn't converge, so its estimates and limits are unreliable. Look for outliers "
            "in y or z, use fewer terms, or try link='identity'."
        )
    return replace(found, margin=held)


def _carried_over(fit: AdditiveFit, plan: Plan, penalties: Penalties, frame: ModelFrame) -> Start:
    """The same fit in a richer plan, as nearly as its terms allow."""
    coef, lams = np.zeros(len(penalties.each)), np.zeros(penalties.n_blocks + 1)
    n_fixed = len(coef) - plan.copies * sum(len(smooth.penalty) for smooth in plan.smooths)
    coef[:n_fixed], earlier = fit.coef[:n_fixed], defaultdict(list)
    for smooth, own in columns_of(fit.plan, len(fit.coef)):
        earlier[smooth.key, smooth.block.max() < 0].append((smooth, own))
    for smooth, own in columns_of(plan, len(coef)):
        if not (copies := earlier[smooth.key, smooth.block.max() < 0]):
            continue
        old, its = copies.pop(0)
        if old.functions == smooth.functions and len(old.penalty) == len(smooth.penalty):
            coef[own] = fit.coef[its]
            lams[penalties.block[own]] = np.r_[fit.lams, 0][fit.penalties.block[its]]
            continue
        before, after = (
            Regressors([[*map(frame.factor, each.functions)]], each.transform, frame.fixed.n_jobs)
            for each in (old, smooth)
        )
        gram = after.gram(np.ones(after.n_rows))
        coef[own] = bread_of(gram, 1e-6 * gram.diagonal()) @ after.sums(before.times(fit.coef[its]))
    return Start(coef, lams[:-1])


def _refined(
    found: AdditiveFit,
    fit: Callable[[Plan, AdditiveFit, Mapping[int, float]], AdditiveFit],
    frame: ModelFrame,
    grows: bool,
) -> AdditiveFit:
    room = min(2 * MOST_COLUMNS, frame.fixed.n_rows / 2) * grows
    for _ in range(_ROUNDS):
        if not found.converged:
            break
        factors = frame.variance_factors(found.plan, found.rows.values)
        changes = (abs(math.log(each / found.factors.get(j, 1))) for j, each in factors.items())
        plan = richer_plan(found, frame, factors) if len(found.coef) <= room else found.plan
        if plan.intervals != found.plan.intervals:  # More knots in time leave less as noise.
            factors = frame.variance_factors(plan, found.rows.values)
        if plan is found.plan and max(changes, default=0) <= math.log(_SAME_FACTOR):
            break
        found = fit(plan, found, factors)
    return found
