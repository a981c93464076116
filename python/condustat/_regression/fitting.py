"""From validated data to a model that holds no observations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from condustat._additive.axes import Axis
from condustat._additive.plan import axes_of
from condustat._additive.response import Response, equations_of
from condustat._curve.text import brief
from condustat._functionals.quantiles import logarithm
from condustat._functionals.traits import UNBOUNDED
from condustat._inputs.data import Data
from condustat._links import LINKS, Link, resolve_link
from condustat._margins.adjust import remove_margins
from condustat._regression.designs import Cells, balanced_tuples, cells_in_z
from condustat._regression.elimination import with_intercepts
from condustat._regression.first_step import Edge, Estimates, Solved
from condustat._regression.fitted import Fitted
from condustat._regression.level_tests import equality_of_levels
from condustat._regression.marginal import solve_marginal
from condustat._regression.model import Model
from condustat._regression.pairs import solve_on_pairs
from condustat._regression.row_design import RowDesign, check_categories
from condustat._regression.rows import fit_rows
from condustat._regression.second_step import SecondStep
from condustat._regression.settings import Settings
from condustat._regression.support import Support
from condustat._regression.undefined import groupings, with_borrowed_noise
from condustat._regression.windows import solve_in_windows
from condustat._sums.local import Options
from condustat._sums.request import request_in_cells
from condustat._types import Flags, Indices
from condustat._warnings import warn
from condustat._windows.support import check_varying, uneven_weights

# The margins' cost is cubic in the number of covariates, and their error grows with it.
MAX_COVARIATES = 200
# The estimates that a fit on rows or pairs shows come from at most so many rows and windows.
_SHOWN_ROWS, _SHOWN_WINDOWS, _SHOWN_IN_PAIRS = 1 << 16, 200, 20


class Outcome(NamedTuple):
    fitted: Fitted
    estimates: Estimates
    adjusted: list[bool]  # for each column of y


def fit_model(settings: Settings, data: Data, flat: bool) -> Outcome:
    """`flat` says that z came as one plain column."""
    statistic, covariates = settings.statistic, data.covariates
    if settings.route != "windows":  # Those routes pass over whole columns.
        data = replace(data, z=np.asfortranarray(data.z))
    _check_data(settings, data)
    if data.sample_weight is not None:
        relative = data.sample_weight / data.sample_weight.max()
        data = replace(data, sample_weight=relative / relative.mean())
    if covariates.periods.any():  # Predictions take each point's place in the cycle from 0.
        cycles = np.where(covariates.periods > 0, covariates.periods, np.nan)
        data = replace(data, z=np.where(covariates.periods > 0, data.z % cycles, data.z))
    formula_terms = None
    if settings.has_formula:
        formula = settings.basis.learn(data, settings.fit_intercept or settings.on_tuples)
        settings, formula_terms = replace(settings, basis=formula), formula.formula_terms()
    bounds, natural = statistic.range_for(data.y, settings.on_tuples)
    link, adjusted = resolve_link(settings.link, natural), [False] * data.y.shape[1]
    if settings.route == "rows":
        solved, estimates, adjusted = _solve_on_rows(settings, data, link, flat)
    elif settings.route == "marginal":
        solved, response = solve_marginal(settings, data, flat)
        estimates, bounds = _shown_rows(data, response, settings.n_jobs), UNBOUNDED
    elif settings.route == "pairs":
        solved, estimates = solve_on_pairs(settings, data, link), _shown_pairs(settings, data)
    else:
        if settings.adjust.is_on:
            axes = axes_of(list(data.z.T), covariates)
            y, _, adjusted = remove_margins(
                statistic, data, axes, settings.adjust, settings.n_jobs, settings.options.progress
            )
            data = replace(data, y=y)
        solved, estimates = solve_in_windows(settings, data, link, flat)
    _warn_of_edge(
        solved, settings, len(estimates.values if settings.route == "windows" else data.z)
    )
    linear = solved.model.free
    if settings.delta or isinstance(settings.lam, str) or settings.lam == 0:
        linear.check_solvable(penalised=settings.lam != 0)
    if settings.route != "windows" and not len(linear.ill_conditioned):
        _warn_of_collinearity(solved, covariates.names)

    second_step = SecondStep(solved, settings.standardize, settings.delta)
    if isinstance(settings.lam, str):
        lam, b = second_step.choose(settings.lam)
    else:
        lam, b = settings.lam, second_step.solve(settings.lam)
    support = Support.of(
        covariates,
        estimates.points if settings.has_design else data.z,
        estimates.points if settings.route == "windows" else None,
    )
    n_slots = 1 if estimates.tuples is None else estimates.tuples.shape[1]
    # With a given basis, a mean stays least squares, and windows stay the paper's Algorithm 1.
    is_plain = settings.statistic.is_linear or settings.route == "windows"
    is_bounded = settings.basis is None or (settings.link == "auto" and not is_plain)
    fitted = Fitted(second_step, lam, b, support, n_slots, bounds, is_bounded, formula_terms)
    return Outcome(fitted, estimates, adjusted)


def _check_data(settings: Settings, data: Data) -> None:
    settings.statistic.check(data.y, None, data.y_names)
    if len(data.z) == 1:
        raise ValueError("z and y must have at least 2 rows; got 1 sample.")
    weights = data.sample_weight
    if weights is not None and np.square(weights / weights.sum()).sum() > 0.5:
        raise ValueError(
            f"z and y must have at least 2 rows' worth of weight.{uneven_weights(data)}"
        )
    if settings.route == "windows" and settings.has_design:
        return
    check_varying(data)
    if settings.route in ("windows", "pairs"):
        check_categories(data, settings.absorbed(data.covariates))
    if settings.route != "windows" and data.z.shape[1] > MAX_COVARIATES:
        raise ValueError(
            f"z must have at most {MAX_COVARIATES} covariates; got {data.z.shape[1]:,}."
        )


def _solve_on_rows(
    settings: Settings, data: Data, link: Link, flat: bool
) -> tuple[Solved, Estimates, list[bool]]:
    statistic, columns = settings.statistic, list(data.z.T)
    is_one_spline = settings.has_formula and len(columns) == 1 and settings.basis.splines
    needs_axes = settings.basis is None or not statistic.is_linear or is_one_spline
    axes = axes_of(columns, data.covariates) if needs_axes else {}
    design = RowDesign.of(settings, data, axes, flat)
    linear, frame, _, category = design
    # Most pseudo-values of a range or a ratio of quantiles may be negative, and under the log link
    # a small category of those would drag the whole fit to the edge.
    in_logs = bool(statistic.cuts) and link.is_log and statistic.range_for(data.y).link == "log"
    fitted, its_link = (logarithm(statistic), LINKS["identity"]) if in_logs else (statistic, link)
    fit = fit_rows(fitted, data, axes, design, its_link, settings.adjust, settings.options)
    solution, edge = fit.solution, Edge()
    model = Model(linear, solution.plan.smooths, settings.fit_intercept)
    if margin := solution.margin:
        held, near = (
            equations_of(frame, fit.response, link, solution.plan, each).held(solution.coef)
            for each in (margin, 2 * margin)
        )
        edge = Edge(int(held.sum()), margin, _mostly(near, data, {}) if held.any() else ())
    solved = Solved.of(model, link, solution, fit.frame, fit.constancy, edge)
    noise = with_borrowed_noise(solved.noise, fit.solution.normal.rows, fit.undefined)
    solved = replace(solved, noise=noise)
    if category is not None:
        solved = with_intercepts(solved, category, solution, fit.frame, frame.dependence)
        test = equality_of_levels(
            replace(solved, link=its_link), frame, fit.response, solution, fit.halves
        )
        solved = replace(solved, level_test=test)
    if fit.undefined.any():
        warn(
            f"{statistic.name} is undefined for all or most rows of "
            f"{', '.join(_mostly(fit.undefined, data, axes)[:5])}, as when "
            f"{statistic.undefined_when}. They get the other rows' mean, with wide limits, which "
            "also widens averages. Leave them out, or merge categories."
        )
    shown = _shown_rows(data, fit.response, settings.n_jobs)
    shown = shown._replace(values=np.exp(shown.values)) if in_logs else shown
    return solved, shown, fit.margins.adjusted


def _mostly(flags: Flags, data: Data, axes: Mapping[int, Axis]) -> tuple[str, ...]:
    """The categories, and the common values along the `axes`, in which most rows are flagged."""
    covariates, names = data.covariates.with_flags(data.z), []
    for j, values, codes in groupings(replace(data, covariates=covariates), axes):
        chosen = values[np.bincount(codes, flags - 0.5, len(values)) > 0]
        labels = covariates.scales[j].decode(chosen)
        names += [f"{covariates.names[j]}={brief(label)}" for label in labels]
    return tuple(names)


def _warn_of_edge(solved: Solved, settings: Settings, total: int) -> None:
    edge = solved.edge
    # A spline may reach the edge at a few outlying rows, which needs no warning.
    strays = total**0.5 if settings.route == "rows" and solved.model.smooths else 0
    if edge.n_held <= strays and not edge.categories:
        return
    advice = ""
    if edge.categories:
        advice = (
            f" Most rows of {', '.join(edge.categories[:5])} are that near it, so contrasts with "
            "those have huge errors: merge each with a neighbouring category."
        )
    warn(
        f"{edge.n_held:,} of {total:,} first-step values lie on the edge of the {solved.link.name} "
        "link's domain, and were held inside it. How near the edge the fit comes then depends on "
        f"the sample size; link='identity' avoids this.{advice}"
    )


def _warn_of_collinearity(solved: Solved, covariates: Sequence[str]) -> None:
    linear = solved.model.free
    if solved.absorbed is not None and linear.absorbed.any():
        names = ", ".join(compress(linear.terms.names, linear.absorbed))
        category = covariates[solved.absorbed.position]
        warn(
            f"These terms are constant within each level of {category!r}, so the data can't "
            f"tell their effects from the levels', and their coefficients are NaN: {names}."
        )
    involved = (np.linalg.norm(linear.undetermined, axis=1) > 1e-5) & ~linear.absorbed
    if involved.any():
        names = ", ".join(compress(linear.terms.names, involved))
        warn(
            f"These terms are collinear or constant: {names}. The data can't determine their "
            "coefficients, nor theta where a point breaks the pattern, as at a combination that "
            "no row has. Leave one of them out, or merge categories."
        )


def _shown_cells(data: Data, count: int, n_jobs: int | None) -> tuple[slice, Data, Cells, Indices]:
    """Windows in z over some of the rows, and the largest of them."""
    rows = slice(None, None, -(-len(data.z) // _SHOWN_ROWS))
    weights = None if data.sample_weight is None else data.sample_weight[rows]
    some = Data(data.z[rows], data.y[rows], weights, None, data.covariates, data.y_names)
    least = max(len(some.z) / count, len(some.z) ** (2 / 3) / 3)
    cells = Cells.of(some, cells_in_z(some, least, n_jobs))
    return rows, some, cells, np.sort(np.argsort(-cells.sizes, kind="stable")[:count])


def _shown_rows(data: Data, response: Response, n_jobs: int | None) -> Estimates:
    rows, _, cells, kept = _shown_cells(data, _SHOWN_WINDOWS, n_jobs)
    values, weights = response.values[rows], response.weights[rows]
    totals, sums = np.bincount(cells.labels, weights), np.bincount(cells.labels, weights * values)
    kept = kept[totals[kept] > 0]
    return Estimates(
        cells.centroids[kept], None, sums[kept] / totals[kept], cells.bandwidth, response
    )


def _shown_pairs(settings: Settings, data: Data) -> Estimates:
    _, some, cells, kept = _shown_cells(data, _SHOWN_IN_PAIRS, settings.n_jobs)
    tuples, options = balanced_tuples(len(kept), 2), Options(progress=False)
    if (j := settings.absorbed(data.covariates)) is not None:
        tuples = tuples[np.equal(*cells.centroids[kept, j][tuples.T])]
    step = request_in_cells(
        settings.statistic, some, cells.labels, kept[tuples], options, settings.n_jobs
    ).run()
    defined = np.isfinite(step.value)
    return Estimates(cells.centroids[kept], tuples[defined], step.value[defined], cells.bandwidth)
