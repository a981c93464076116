"""Algorithm 1, from validated data to a model that holds no observations."""

from functools import partial

import numpy as np

from condustat._inputs.data import Data
from condustat._links import Link, resolve_link
from condustat._regression.automatic_design import place_automatic
from condustat._regression.clusters import Clusters
from condustat._regression.default_basis import Candidate, default_candidates, simplest_terms
from condustat._regression.fitted import Fitted, Unpenalised
from condustat._regression.inference import Inference
from condustat._regression.least_squares import check_solvable, reduce
from condustat._regression.observed import Observed, observe
from condustat._regression.placement import place_given
from condustat._regression.quantile_scale import Scales, quantile_scales
from condustat._regression.reach import Reach
from condustat._regression.response import Edge, Response, linearised, pull_inside, transformed
from condustat._regression.selection import Penalised, best_basis, choose
from condustat._regression.settings import Settings
from condustat._sums.kernels import KERNELS
from condustat._types import Floats
from condustat._warnings import warn
from condustat._windows.arguments import is_automatic
from condustat._windows.support import check_covariates
from condustat.basis._base import expand
from condustat.basis._variables import design_variables

# Small automatic windows reach the edge of a link's domain now and then, and that is no news.
_QUIET_EDGE_SHARE = 0.25


def fit_model(settings: Settings, data: Data, flat: bool) -> tuple[Fitted, Observed]:
    """`flat` says that z came as one plain column."""
    flexible = settings.basis is None
    automatic_design = settings.design is None or isinstance(settings.design, str)
    automatic_bandwidth = is_automatic(settings.bandwidth)
    settings.statistic.check(data.y, None)
    if len(data.z) == 1:
        raise ValueError("z and y must have at least 2 rows; got 1 sample.")
    if automatic_bandwidth or (flexible and automatic_design):
        check_covariates(data)
    scales = quantile_scales(data) if flexible or automatic_design or automatic_bandwidth else {}
    place, clusters = place_automatic if automatic_design else place_given, Clusters.of(data)
    observed = observe(place(settings, data, scales, clusters), clusters)
    if settings.statistic.comparison and observed.tuples.shape[1] == 1:
        warn(
            f"design is diagonal, where {settings.statistic.name} compares each point with itself "
            "and is 1/2 but for ties. Use Design.tuples(points, 2) to compare different points."
        )

    candidates, reach = _candidates(settings, observed, scales, flat)
    link, theta, edge = _inside_link(settings, observed)
    respond = partial(_response, theta, link, observed, settings.fit_intercept)
    response = respond(candidates[0].matrix)
    problems = [(candidate.matrix, response) for candidate in candidates]
    if flexible:
        # The test has its own small model: expanding about a rich fit would make it timid.
        simple = simplest_terms(candidates[0], observed.precision.count())
        problems.append((simple, respond(simple)))
    inferences = _reduce(problems, observed, settings.fit_intercept)
    best = best_basis(inferences[: len(candidates)], [c.handicap for c in candidates])
    chosen, problem = candidates[best], inferences[best].problem
    if not flexible and (settings.delta or settings.lam in (0, "bic", "cp")):
        check_solvable(problem, chosen.terms.names, penalised=settings.lam != 0)
    penalised = Penalised.of(problem, settings.standardize, settings.delta, chosen.roughness)
    if isinstance(settings.lam, str):
        lam, b = choose(penalised, inferences[best], settings.lam, chosen.charges)
    else:
        lam, b = settings.lam, penalised.solve(settings.lam)
    intercept, coef = problem.coefficients(b)

    margin = np.ptp(response.y) / 2
    fitted = Fitted(
        link=link,
        penalised=penalised,
        lam=lam,
        intercept=float(intercept),
        coef=coef,
        chosen=Unpenalised(chosen.terms, inferences[best]),
        reference=Unpenalised(candidates[0].terms, inferences[0]),
        constancy=inferences[-1],
        reach=reach,
        bounds=(response.y.min() - margin, response.y.max() + margin) if flexible else None,
        n_slots=observed.tuples.shape[1],
        edge=edge,
    )
    return fitted, observed


def _candidates(
    settings: Settings, observed: Observed, scales: Scales, flat: bool
) -> tuple[list[Candidate], Reach]:
    """The bases on offer, richest first, and the range of z in which predictions are sound."""
    covariates = observed.placement.request.sample.covariates
    points = observed.design()[0]
    span = np.array([points.min(axis=0), points.max(axis=0)])
    limits = span.copy()
    for j, scale in scales.items() if observed.automatic else ():
        # The windows reach further than their centres: to every row but the outliers.
        fence = 3 * (scale.high - scale.low)
        limits[:, j] = np.clip(scale.extremes, scale.low - fence, scale.high + fence)
        if settings.basis is not None or is_automatic(settings.bandwidth):
            span[:, j] = min(span[0, j], scale.low), max(span[1, j], scale.high)
    variables = design_variables(covariates, observed.slots(), span)
    reach = Reach.of(covariates, points, limits)
    if observed.automatic and (unseen := reach.describe_unseen()):
        warn(f"The fit leaves out {unseen}, for want of rows with an estimate.")

    if settings.basis is None:
        candidates = default_candidates(variables, scales, observed.placement.resolution)
    else:
        terms = expand(settings.basis, variables, flat)
        with np.errstate(all="ignore"):
            candidates = [Candidate(terms, terms.matrix([v.values for v in variables]))]
    terms, matrix = candidates[0][:2]
    if not terms.names:
        raise ValueError(
            "basis must have a term that varies over the design; got none. z may have too few "
            "rows away from its most common value."
        )
    if len(broken := np.flatnonzero(~np.isfinite(matrix).all(axis=0))):
        names = ", ".join(terms.names[j] for j in broken)
        raise ValueError(f"basis must be finite at every design point; these aren't: {names}.")
    return candidates, reach


def _inside_link(settings: Settings, observed: Observed) -> tuple[Link, Floats, Edge]:
    """The link, the estimates within its domain, and those that had to be pulled inside."""
    statistic, options = settings.statistic, settings.options
    on_tuples = observed.tuples.shape[1] > 1
    link = resolve_link(settings.link, statistic.tuple_link if on_tuples else statistic.link)
    fits = link.domain[0] <= statistic.bounds[0] and statistic.bounds[1] <= link.domain[1]
    signed = options.degree > 0 or KERNELS[options.kernel].order > 2
    may_overshoot = signed or (fits and not on_tuples)
    theta, edge = pull_inside(observed.theta, observed.n_effective, link, may_overshoot)
    if edge.n_pulled > observed.automatic * _QUIET_EDGE_SHARE * len(theta):
        warn(
            f"{edge.n_pulled:,} of {len(theta):,} first-step estimates lie on the edge of the "
            f"{link.name} link's domain, and were pulled inside it. How near the edge the fit "
            "comes then depends on the sample size; link='identity' avoids this."
        )
    return link, theta, edge


def _response(
    theta: Floats, link: Link, observed: Observed, fit_intercept: bool, matrix: Floats
) -> Response:
    if observed.automatic:
        return linearised(theta, link, observed.weights, matrix, fit_intercept)
    return transformed(theta, link, observed.weights)


def _reduce(
    problems: list[tuple[Floats, Response]], observed: Observed, fit_intercept: bool
) -> list[Inference]:
    """Reduce each basis matrix, with one pass through the influence values for them all."""
    reduced = [reduce(matrix, r.y, r.weights, fit_intercept) for matrix, r in problems]
    maps = [m * r.slope[:, None] for (_, m), (_, r) in zip(reduced, problems, strict=True)]
    covariance = observed.covariance(np.hstack(maps))
    inferences, start = [], 0
    for problem, to_target in reduced:
        own = slice(start, start := start + to_target.shape[1])
        precision = observed.precision.for_target(to_target[:, 1:])
        inferences.append(Inference(problem, covariance[own, own], precision))
    return inferences
