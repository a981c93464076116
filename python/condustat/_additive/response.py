"""Additive models of a response that has one value for each row."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from condustat._additive.fit import fit_additive
from condustat._additive.frame import ModelFrame
from condustat._additive.intercepts import intercept_equations
from condustat._additive.plan import Plan
from condustat._additive.quasi import QuasiLikelihood
from condustat._additive.solve import AdditiveFit
from condustat._links import Link
from condustat._types import Floats


class Response(NamedTuple):
    """`weights` are the sample weights times each row's information."""

    values: Floats
    weights: Floats
    tie_odds: float = 0.0  # that two values of y are equal


def edge_margin(n_rows: float) -> float:
    """The share of the domain that half a row of each kind adds, as Jeffreys's prior does."""
    return 1 / (2 * n_rows + 2)


def equations_of(
    frame: ModelFrame, response: Response, link: Link, plan: Plan, margin: float = 0.0
) -> QuasiLikelihood:
    regressors = frame.regressors(plan)
    if not frame.intercept:
        regressors = regressors.mapped(np.eye(regressors.width)[:, 1:])
    kind = (
        QuasiLikelihood
        if frame.levels is None
        else partial(intercept_equations, frame.levels, frame.level_noise)
    )
    return kind(
        regressors,
        response.values,
        response.weights,
        link,
        frame.sample_weight,
        margin,
        frame.intercept,
        response.tie_odds,
    )


def fit_response(
    frame: ModelFrame,
    response: Response,
    link: Link,
    plan: Plan,
    tolerance: float,
    guess: AdditiveFit | None = None,
    covariance: Floats | None = None,
    margin: float | None = None,
    grows: bool = True,
) -> AdditiveFit:
    """By quasi-likelihood. The last five arguments are those of `fit_additive`, and by default θ
    is held half a row inside its domain.
    """
    equations = partial(equations_of, frame, response, link)
    margin = margin or edge_margin(len(response.values))
    fit = fit_additive(equations, frame, plan, tolerance, guess, margin, covariance, grows)
    if not fit.margin:
        return fit
    return replace(fit, normal=equations(fit.plan, fit.margin).without_walls(fit.coef))
