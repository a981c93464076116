"""The increasing map of y under which the covariates' effects add up best."""

import numpy as np

from condustat import _core
from condustat._inference.sandwich import RowScores
from condustat._sums.within import ratio
from condustat._types import Floats

# The outermost pieces hold so many rows, so that a long tail can have its own slope.
_ROWS_IN_TAIL = 5
# Beyond any normal score.
_FAR = 10.0


def most_additive(
    scores: Floats, rows: RowScores, bread: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """The knots and heights of a piecewise linear function of the normal `scores` of y.

    It maximises the likelihood of a normal linear model for the result, with its Jacobian.
    `rows` and `bread` are that model's, and `weights` are the sample weights alone.
    """
    used = np.sort(scores[weights > 0])
    tail = min(_ROWS_IN_TAIL, len(used) // 3)
    inner = np.linspace(used[tail], used[-1 - tail], max(round(len(used) ** (1 / 3)) - 1, 1))
    knots = np.unique(np.r_[-_FAR, inner, _FAR])
    shared, total, counts = _pieces(scores, knots, rows, weights)
    unexplained = total - shared.T @ bread @ shared + 1e-10 * np.diag(total.diagonal() + 1)
    # One more row in each piece keeps its slope positive and finite, in case it holds none.
    counts += 1
    slopes = np.full(
        len(counts), np.sqrt(counts.sum() / max(unexplained.sum(), 1e-10 * total.sum()))
    )
    unexplained += np.diag(1 / slopes**2)
    for _ in range(50):  # Newton's method on ½·slopesᵀ·unexplained·slopes − Σ counts·log(slopes)
        gradient = unexplained @ slopes - counts / slopes
        step = np.linalg.solve(unexplained + np.diag(counts / slopes**2), gradient)
        slopes = slopes - step / max(2 * (step / slopes).max(), 1)
        if np.abs(step / slopes).max() < 1e-6:
            break
    heights = np.r_[0, np.cumsum(slopes * np.diff(knots))]
    heights -= np.interp(0, knots, heights)
    # Keeping the spread of the scores lets the last fit start the next.
    return knots, heights * (used.std() / np.interp(used, knots, heights).std())


def _pieces(
    scores: Floats, knots: Floats, rows: RowScores, weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """The centred pieces' products with the regressors and with each other, and their weights.

    A piece is the score held between two knots, so these follow from totals in each interval.
    """
    regressors, count, widths = rows.regressors, len(knots) - 1, np.diff(knots)
    places = _core.locate(scores, knots, regressors.n_jobs)
    intervals = places.astype(np.intp)
    fractions, labels = places - intervals, intervals.astype(np.uint32)
    masses = rows.weights, rows.weights * fractions, rows.weights * fractions * fractions
    mass, first, second = (np.bincount(intervals, each, count) for each in masses)
    whole, part = (regressors.raw.sums_by_label(each, labels, 0, count) for each in masses[:2])
    # In units of its width, a piece is 0 before its interval, the fraction in it, and then 1.
    later = np.triu(np.ones((count, count)), 1)
    means = (later @ mass + first) / mass.sum()
    shared = (later @ whole + part - np.outer(means, whole.sum(axis=0))) @ regressors.transform
    total = (later + later.T) * means[np.maximum.outer(*[np.arange(count)] * 2)] * mass.sum()
    total += np.diag(later @ mass + second) - np.outer(means, means) * mass.sum()
    if (levels := rows.levels) is not None:  # What their intercepts explain.
        cells, size = levels.codes * count + intervals, levels.size * count
        mass, first = (np.bincount(cells, each, size).reshape(-1, count) for each in masses[:2])
        totals = mass.sum(axis=1, keepdims=True)
        sums = mass @ later.T + first - totals * means
        total -= sums.T @ ratio(sums, totals)
    counts = np.bincount(intervals, weights, count).astype(np.float64)
    return shared.T * widths, total * np.outer(widths, widths), counts
