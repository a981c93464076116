"""First-step estimates as the response of the second step, on the link's scale."""

from typing import NamedTuple

import numpy as np

from condustat._links import LINKS, Link
from condustat._regression.least_squares import Span
from condustat._types import Floats

# Estimates this near the edge of a domain, relative to its size, differ from it by rounding.
_EDGE = 1e-12
_ITERATIONS = 40


class Response(NamedTuple):
    """The response, its derivative by θ̂, and the weight of each design row."""

    y: Floats
    slope: Floats
    weights: Floats


class Edge(NamedTuple):
    """How many estimates were pulled inside, and beyond which θ the data allow the edge itself."""

    n_pulled: int = 0
    below: float = -np.inf
    above: float = np.inf


def pull_inside(
    theta: Floats, n_effective: Floats, link: Link, may_overshoot: bool
) -> tuple[Floats, Edge]:
    """Move the estimates on the edge of the link's domain inside it, and count them.

    `may_overshoot` says that noise alone can take an estimate past the edge.
    """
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
    if outside.mean() > (0.5 if may_overshoot and size else 0):
        raise ValueError(
            f"link {link.name!r} needs estimates from {low:g} to {high:g}; got {outside.sum():,} "
            f"of {len(theta):,} outside, reaching {theta[room.argmin()]:.4g}. Choose another link."
        )
    if not (edge := room <= _EDGE * size).any():
        return theta, Edge()
    # One margin for all, or equal estimates would seem to follow the sizes of their windows.
    margin = size / (2 * np.median(n_effective[edge]) + 2)
    lower = theta - low < high - theta
    below = low + 2 * margin if (edge & lower).any() else -np.inf
    above = high - 2 * margin if (edge & ~lower).any() else np.inf
    inside = np.where(lower, low + margin, high - margin)
    return np.where(edge, inside, theta), Edge(int(edge.sum()), below, above)


def transformed(theta: Floats, link: Link, weights: Floats) -> Response:
    """Λ(θ̂), the response of criterion (3)."""
    with np.errstate(all="ignore"):
        y, slope = link(theta), link.slope(theta)
    if y.shape != theta.shape or not np.isfinite(y + slope).all():
        raise ValueError(
            f"link {link.name!r} must give one finite value for each estimate, and these run from "
            f"{theta.min():.4g} to {theta.max():.4g}. Give the Link its domain, or choose another."
        )
    if not np.allclose(link.inverse(y), theta, rtol=1e-6, atol=1e-6 * np.abs(theta).max()):
        raise ValueError(f"The inverse of link {link.name!r} must undo its function, and doesn't.")
    return Response(y, slope, weights)


def linearised(
    theta: Floats, link: Link, weights: Floats, matrix: Floats, fit_intercept: bool
) -> Response:
    """The working response of a quasi-likelihood fit of the basis to θ̂.

    Λ(θ̂) is biased by about Λ''·Var(θ̂)/2, which small windows make large and averaging doesn't
    reduce. Expanding Λ about the fitted values keeps the response linear in θ̂.
    """
    plain = transformed(theta, link, weights)
    if link is LINKS["identity"]:
        return plain
    columns = _orthonormal(matrix, fit_intercept)
    with np.errstate(all="ignore"):
        eta, size = _project(columns, plain), np.inf
        for _ in range(_ITERATIONS):
            mu = link.inverse(eta)
            slope = link.slope(mu)
            precision = 1 / (slope**2 * _variance_function(mu, link))
            working = Response(eta + slope * (theta - mu), slope, weights * precision)
            if not (np.isfinite(working.y + precision).all() and precision.min() > 0):
                return plain
            step = _project(columns, working) - eta
            # Measured against the scatter of the response, so that no link's units matter.
            size = np.abs(step).max() / (np.ptp(plain.y) or 1.0)
            if size < 1e-10:
                return working
            eta += step / max(2 * size, 1)
    # Without convergence, the basis is too far from the estimates to expand about its fit.
    return working if size < 1e-3 else plain


def _variance_function(mu: Floats, link: Link) -> Floats:
    """How the variance of an estimate shrinks towards the edges of the domain."""
    gaps = [np.abs(mu - edge) for edge in link.domain if np.isfinite(edge)]
    return gaps[0] * gaps[-1] if gaps else np.ones_like(mu)


def _orthonormal(matrix: Floats, fit_intercept: bool) -> Floats:
    scaled = matrix / np.abs(matrix).max(axis=0, initial=np.finfo(np.float64).tiny)
    if fit_intercept:
        scaled = np.column_stack([np.ones(len(matrix)), scaled])
    return Span.of(scaled / np.sqrt(len(matrix))).left


def _project(columns: Floats, response: Response) -> Floats:
    weighted = columns.T * response.weights
    return columns @ np.linalg.solve(weighted @ columns, weighted @ response.y)
