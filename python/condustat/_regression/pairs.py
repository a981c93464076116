"""The first step on pairs: every two rows are an observation of a comparison."""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np

from condustat._additive.fit import fit_additive
from condustat._additive.frame import ModelFrame
from condustat._additive.plan import Plan, axes_of
from condustat._additive.response import Response, edge_margin
from condustat._additive.term import Joined
from condustat._functionals.statistic import ROUNDING
from condustat._inference.dependence import Dependence
from condustat._inputs.data import Data
from condustat._links import Link
from condustat._regression.first_step import TOLERANCE, Absorbed, Edge, Solved, score_test
from condustat._regression.linear import Linear, orthonormalise
from condustat._regression.model import Mirror, Model, on_differences, on_two_points
from condustat._regression.pair_equations import Chance, PairEquations
from condustat._regression.pair_levels import Stratification, StratifiedEquations
from condustat._regression.pair_outcomes import Ordered, read_pairs
from condustat._regression.settings import Settings
from condustat._regression.terms import expand_basis, variables_of
from condustat._sums.progress import progress_bar
from condustat._types import Floats

# In standard errors. Under the logit the steps are Newton's, so the last one squares the error.
_LOGIT_TOLERANCE, _LINEAR_TOLERANCE = 1e-4, 1e-9
# A penalised model with so many columns takes its steps by a rough information.
_ROUGH_COLUMNS = 128


def solve_on_pairs(settings: Settings, data: Data, link: Link) -> Solved:
    statistic, n_jobs, p = settings.statistic, settings.n_jobs, data.z.shape[1]
    assert statistic.win is not None
    absorbed = settings.absorbed(data.covariates)
    data, outcomes = read_pairs(statistic, data, absorbed, settings.options, n_jobs)
    data = replace(data, z=np.asfortranarray(data.z))
    weights = np.ones(len(data.y)) if data.sample_weight is None else data.sample_weight
    chance, tie = Chance(link, statistic.win), statistic.win.tie
    strata = None if outcomes.levels is None else Stratification.of(outcomes.levels, weights, data)
    each_level = "" if absorbed is None else f" in each level of {settings.basis.absorbed!r}"
    ranks, overall = outcomes.ranks(
        weights if strata is None else strata.shares, 0.5 if tie is None else tie
    )
    ranks = ranks if strata is None else strata.centred(ranks)
    if np.ptp(ranks) < ROUNDING:
        raise ValueError(
            f"y is constant{each_level}, or no pair of rows has a winner, so {statistic.name} has "
            "nothing to compare. Check y."
        )
    columns = list(data.z.T)
    axes = axes_of(columns, data.covariates) if settings.basis is None else {}
    if settings.has_formula:
        slots = [variables_of(data.covariates, [data.z])]
    else:  # The terms of one point serve both, under each one's names.
        both = variables_of(data.covariates, [data.z, data.z])
        slots = [
            [replace(v, position=j, slot=0) for j, v in enumerate(each)]
            for each in (both[:p], both[p:])
        ]
    terms, plan = expand_basis(settings.basis, slots[0], axes, len(data.y), False)

    intercept = settings.fit_intercept or settings.has_formula
    mirrored = chance.is_symmetric and (tie in (0.5, None) or not outcomes.has_ties)
    mirrored &= intercept or abs(chance.index(0.5)) < 1e-12
    if settings.has_formula and not mirrored:
        cause = f"{statistic.name} lacks it when y has ties. Use 'probabilistic_index'."
        raise ValueError(
            "A probabilistic index model needs P(z1, z2) + P(z2, z1) = 1, and "
            + (cause if chance.is_symmetric else f"link {link.name!r} lacks that symmetry.")
        )
    codes = None if strata is None else strata.levels.labels
    linear, fixed = orthonormalise(terms, columns, weights, intercept or mirrored, n_jobs, codes)
    if strata and fixed.width == 1 and not any(strata.varies(columns[j]) for j in plan.axes):
        raise ValueError(
            f"formula must have a term that varies within the levels of {settings.basis.absorbed!r}"
            f", since {statistic.name} compares only rows of one level; got none."
        )
    dependence = Dependence.of(data) if strata is None else strata.dependence
    frame = ModelFrame(columns, fixed, dependence, data.sample_weight)
    plan = replace(plan, copies=1 if mirrored else 2)

    is_pooled = strata is None and isinstance(outcomes, Ordered)

    def equations(plan: Plan, margin: float) -> PairEquations:
        regressors = frame.regressors(plan)
        maps = _maps(fixed.width - 1, regressors.width - fixed.width, mirrored, intercept)
        start = np.zeros(maps[0].shape[1])
        start[: intercept and not mirrored] = chance.index(overall)
        offset = chance.index(0.5) * mirrored
        kind = PairEquations if strata is None else partial(StratifiedEquations, strata=strata)
        is_wide = bool(plan.smooths) and regressors.width >= _ROUGH_COLUMNS
        return kind(
            regressors,
            outcomes,
            weights if strata is None else strata.in_pairs,
            data.sample_weight,
            chance,
            maps,
            offset,
            mirrored,
            start,
            margin,
            on_pass,
            rough=is_wide and mirrored and chance.is_bounded and is_pooled,
        )

    is_logit = np.ptp(chance(np.array([-1.0, 0.5]))[2]) < 1e-12 and link.domain[0] == 0
    tolerance = TOLERANCE if plan.smooths else _LOGIT_TOLERANCE if is_logit else _LINEAR_TOLERANCE
    with progress_bar(settings.options.progress) as report:
        passes = itertools.count()

        def on_pass() -> None:
            if report:  # A fit takes about six passes, but how many isn't known in advance.
                report(1 - 0.7 ** next(passes))

        solution = fit_additive(equations, frame, plan, tolerance, margin=edge_margin(len(data.y)))
        if solution.plan.smooths and (last := equations(solution.plan, solution.margin)).rough:
            gram = replace(last, rough=False).at(solution.coef).gram
            solution = replace(solution, normal=solution.normal._replace(gram=gram))
    is_held = solution.margin > 0 and solution.converged
    richer, edge = solution.plan, Edge(len(data.y) * is_held, solution.margin)

    if settings.has_formula:
        model = on_differences(linear, richer.smooths, p, chance.index(0.5))
    else:
        second, other = expand_basis(settings.basis, slots[1], axes, len(data.y), False)
        doubled = {j + k: axis for j, axis in axes.items() for k in (0, p)}
        twice = expand_basis(settings.basis, both, doubled, 0, False, smooths=False).linear
        places = _places(twice, [*terms.names, *second.names])
        smooths = richer.smooths, replace(richer, names=other.names).smooths
        model = on_two_points(linear, smooths, twice, places, p, intercept)
        if mirrored:
            model = replace(model, mirror=_mirror(model, linear, places), offset=chance.index(0.5))
    if strata is not None and absorbed is not None:
        constancy = strata.test(frame, plan, ranks, solution)
        solved = Solved.of(model, link, solution, frame, constancy, edge)
        counts = strata.levels.size, int(strata.idle(solution.rows.weights).sum())
        return replace(solved, absorbed=Absorbed(absorbed, *counts))
    # If θ is constant, a row's score is its rank, as in Kruskal and Wallis's test.
    constancy = score_test(frame, plan, Response(ranks, weights), solution)
    return Solved.of(model, link, solution, frame, constancy, edge)


def _places(both: Joined, names: list[str]) -> list[int]:
    """Where each term of `both` is in `names`, in which some may repeat."""
    places: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        places.setdefault(name, []).append(place)
    return [places[name].pop(0) for name in both.names]


def _maps(n_linear: int, n_smooth: int, mirrored: bool, intercept: bool) -> tuple[Floats, Floats]:
    """From the parameters to each point's coefficients: a constant, linear terms and smooths."""
    own = np.eye(1 + n_linear + n_smooth)
    if mirrored:
        return -own[:, 1:], own[:, 1:]
    level = own[:, : int(intercept)]
    linear, smooth = np.hsplit(own[:, 1:], [n_linear])
    return (
        np.hstack([level, linear, 0 * linear, smooth, 0 * smooth]),
        np.hstack([0 * level, 0 * linear, linear, 0 * smooth, smooth]),
    )


def _mirror(model: Model, linear: Linear, places: list[int]) -> Mirror:
    n_smooth = len(model.smooth_of_column) // 2
    first, second = _maps(len(linear.factor), n_smooth, False, model.intercept)
    readout = np.vstack([sign * np.eye(len(linear.centre)) for sign in (-1, 1)])[places]
    return Mirror(linear, (second - first)[1:].T, readout)
