"""The first step in windows: Algorithm 1 of arXiv:1903.10914."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from condustat._additive.frame import ModelFrame
from condustat._additive.plan import axes_of
from condustat._additive.response import Response, edge_margin, equations_of, fit_response
from condustat._functionals.statistic import Statistic
from condustat._inference.dependence import Dependence
from condustat._inference.freedom import LEAST_FREEDOM_OF_ROWS
from condustat._inference.influence import Influence
from condustat._inference.loadings import Loadings
from condustat._inference.noise import Noise
from condustat._inputs.data import Data
from condustat._links import LINKS, Link
from condustat._regression.designs import Cells, automatic_cells, bandwidth_by_count
from condustat._regression.first_step import Edge, Estimates, Solved
from condustat._regression.linear import orthonormalise
from condustat._regression.model import Model
from condustat._regression.settings import Settings
from condustat._regression.terms import expand_basis, variables_of
from condustat._sums.kernels import KERNELS
from condustat._sums.request import Request, request_in_cells
from condustat._sums.sample import Sample
from condustat._sums.step import FirstStep
from condustat._types import Flags, Floats, Indices
from condustat._warnings import warn
from condustat._windows.arguments import is_automatic, read_bandwidth, read_design
from condustat._windows.pilot import serial_factors
from condustat._windows.pseudo_values import without_rounding
from condustat._windows.support import check_covariates

# Estimates this near the edge of a domain, relative to its size, differ from it by rounding.
_EDGE = 1e-12


class Windows(NamedTuple):
    """The first step at a design.

    Overlapping windows count equally, as in criterion (3). Disjoint cells count by their sizes.
    """

    step: FirstStep
    request: Request
    points: Floats
    tuples: Indices | None
    bandwidth: Floats
    weights: Floats
    are_cells: bool


def _run_windows(settings: Settings, data: Data) -> Windows:
    statistic, options, n_jobs = settings.statistic, settings.options, settings.n_jobs
    automatic = is_automatic(settings.bandwidth)
    if automatic:
        check_covariates(data)
    if settings.has_design:
        design, points = read_design(settings.design, statistic, data, "design")
        if not len(design):
            raise ValueError("design must have at least one point; got none.")
        tuples = design.indices
    else:
        statistic.check(data.y, statistic.order if settings.on_tuples else None)
        cells, tuples = automatic_cells(statistic, data, settings.on_tuples, options, n_jobs)
        if automatic:
            return _run_cells(settings, data, cells, tuples)
        points = cells.centroids
    sample = Sample(data, n_jobs)
    if automatic:
        widths = bandwidth_by_count(statistic, sample, points, tuples is not None, options)
    elif settings.has_design:
        widths = read_bandwidth(settings.bandwidth, data.covariates, len(points))
    elif (widths := data.covariates.encode_bandwidth(settings.bandwidth)).ndim == 2:
        raise ValueError("bandwidth can have a row for each point only if design gives the points.")
    request = Request(statistic, sample, points, tuples, widths, options)
    step, shown = request.run(), np.median(widths, axis=0) if automatic else widths
    return Windows(step, request, points, tuples, shown, np.ones(len(step.value)), are_cells=False)


def _run_cells(settings: Settings, data: Data, cells: Cells, tuples: Indices | None) -> Windows:
    """Without `tuples`, each cell fills all the arguments of g."""
    statistic, options = settings.statistic, settings.options
    keys = np.arange(len(cells.sizes))[:, None]
    queries = keys.repeat(statistic.order, axis=1) if tuples is None else tuples
    request = request_in_cells(statistic, data, cells.labels, queries, options, settings.n_jobs)
    weights = (cells.sizes / cells.sizes.mean())[queries].prod(axis=1)
    return Windows(
        request.run(), request, cells.centroids, tuples, cells.bandwidth, weights, are_cells=True
    )


def solve_in_windows(
    settings: Settings, data: Data, link: Link, flat: bool
) -> tuple[Solved, Estimates]:
    dependence = Dependence.of(data)
    units = dependence.exact_units
    serial = serial_factors(settings.statistic, data, units, settings.options, settings.n_jobs)
    windows = _run_windows(settings, replace(data, groups=units.labels))
    influence = Influence(windows.request, units, serial, windows.step)
    used, n_effective = _usable(settings.statistic, windows), windows.step.n_effective
    # The effective rows, or clusters, in each query's smallest window.
    counts = np.minimum(n_effective, influence.overlap.count)[used]
    if data.groups is not None and np.median(counts) < 1.5:
        raise ValueError(
            "groups must vary within a window; a typical one holds 1 cluster. Use smaller clusters "
            "or a larger bandwidth, and no covariate that names the cluster."
        )
    tuples = np.flatnonzero(used)[:, None] if windows.tuples is None else windows.tuples[used]
    theta = without_rounding(windows.step.value[used])
    variables = variables_of(data.covariates, [windows.points[slot] for slot in tuples.T])
    columns = [np.ascontiguousarray(variable.values) for variable in variables]
    axes = axes_of(columns, data.covariates) if settings.basis is None else {}
    terms, plan = expand_basis(settings.basis, variables, axes, len(data.z), flat)
    plan, weights = plan.with_products(len(data.z)), windows.weights[used]
    linear, fixed = orthonormalise(terms, columns, weights, settings.fit_intercept, settings.n_jobs)
    inside, edge = _inside_link(settings, data, link, theta, n_effective[used])

    # Λ(θ̂) is biased in small windows, so cells fit θ̂ itself by quasi-likelihood.
    transformed, slope = link.checked(inside)
    values, own_link = (theta, link) if windows.are_cells else (transformed, LINKS["identity"])
    response, margin = Response(values, weights), edge_margin(len(data.z))
    frame = ModelFrame(columns, fixed, Dependence(len(theta)), None, settings.fit_intercept)
    counts /= influence.factors[used]
    # Bessel's correction, since influence values are centred on their window's estimate.
    correction = np.sum(1 / np.maximum(counts - 1, counts / 2)) / np.sum(1 / counts)

    def maps_at(coef: Floats | None, margin: float) -> Floats:
        """From the estimates to the score."""
        equations = equations_of(frame, response, own_link, plan, margin)
        gains = (
            equations.gains(equations.start if coef is None else coef)
            if windows.are_cells
            else slope
        )
        maps = np.zeros((len(used), equations.regressors.width))
        maps[used] = equations.regressors.dense() * gains[:, None]
        return maps

    known = influence.covariance(maps_at(None, 0)) * correction if plan.smooths else None
    solution = fit_response(frame, response, own_link, plan, 1e-6, None, known, margin, grows=False)
    if solution.margin:
        edge = Edge(max(edge.n_held, int(solution.converged)), margin)
    elif windows.are_cells:
        edge = Edge()

    maps = maps_at(solution.coef, solution.margin)
    reported, maps = influence.covariance(maps), maps[used]
    # Welch's formula, with a variance in each window that falls with its size.
    window_freedom = np.maximum(counts - 1, 0.5)
    loadings = Loadings(maps[:, None] / window_freedom[:, None, None], window_freedom)
    gram = solution.normal.gram
    # Windows have no pooled variance, and their estimates are taken to have a normal kurtosis.
    least = LEAST_FREEDOM_OF_ROWS if data.groups is None else 1
    noise = Noise(
        reported=reported,
        robust=reported * correction,
        pooled=0 * gram,
        kurtosis=3.0,
        loadings=loadings,
        n_units=units.size,
        freedom=influence.freedom.min(),
        least_freedom=least,
        unknown=np.empty((0, len(gram))),
        gram=gram,
        description=dependence.description,
    )
    model = Model(linear, plan.smooths, settings.fit_intercept)
    kept, places = np.unique(tuples, return_inverse=True)
    shown = None if windows.tuples is None else places.reshape(tuples.shape)
    widths = windows.bandwidth[kept] if windows.bandwidth.ndim == 2 else windows.bandwidth
    estimates = Estimates(windows.points[kept], shown, theta, widths)
    return Solved.of(model, link, solution, frame, None, edge, noise), estimates


def _usable(statistic: Statistic, windows: Windows) -> Flags:
    """The design rows that have an estimate. The rest are dropped, with one warning."""
    used, causes = np.isfinite(windows.step.value), []
    if count := windows.step.empty.sum():
        causes.append(
            f"{count:,} have a window with too few rows ({statistic.name} needs "
            f"{statistic.order}): use a larger bandwidth, or points nearer the data."
        )
    if count := (~used & ~windows.step.empty).sum():
        causes.append(
            f"{statistic.name} is undefined in {count:,} windows, as when "
            f"{statistic.undefined_when}: check y, or use a larger bandwidth."
        )
    if used.sum() < 2:
        raise ValueError(
            f"design must have at least 2 rows with an estimate; got {used.sum()}. "
            + (" ".join(causes) or "Use a larger bandwidth, or more points.")
        )
    if causes and not windows.are_cells:
        warn(f"The fit drops {(~used).sum():,} of {len(used):,} design rows. {' '.join(causes)}")
    if statistic.comparison and windows.tuples is None:
        warn(
            f"design is diagonal, where {statistic.name} compares each point with itself. Use "
            "Design.tuples(points, 2) to compare different points."
        )
    return used


def _inside_link(
    settings: Settings, data: Data, link: Link, theta: Floats, n_effective: Floats
) -> tuple[Floats, Edge]:
    """Move the estimates on the edge of the link's domain inside it, and count them."""
    low, high = link.domain
    room = np.minimum(theta - low, high - theta)
    if np.isinf(room).all():
        return theta, Edge()
    size = high - low
    if np.isinf(size):
        size = float(np.median(room[room > 0])) if (room > 0).any() else 0.0
    outside = room < -_EDGE * size
    if size == 0 and not outside.any():
        raise ValueError(
            f"link {link.name!r} needs estimates inside its domain; every one is {theta[0]:g}, as "
            "when y is constant. Check y, or use link='identity'."
        )
    # Noise alone takes an estimate past the edge under signed weights, or out of its own range.
    options = settings.options
    least, most = settings.statistic.range_for(data.y, settings.on_tuples).bounds
    may_overshoot = (
        options.degree > 0 or KERNELS[options.kernel].order > 2 or low <= least <= most <= high
    )
    if outside.mean() > (0.5 if may_overshoot and size else 0):
        raise ValueError(
            f"link {link.name!r} needs estimates from {low:g} to {high:g}; got {outside.sum():,} "
            f"of {len(theta):,} outside, reaching {theta[room.argmin()]:.4g}. Choose another link."
        )
    if not (edge := room <= _EDGE * size).any():
        return theta, Edge()
    # One margin for all, or equal estimates would seem to follow the sizes of their windows.
    margin = edge_margin(float(np.median(n_effective[edge])))
    inside = np.where(theta - low < high - theta, low + margin * size, high - margin * size)
    return np.where(edge, inside, theta), Edge(int(edge.sum()), margin)
