"""The increasing map of y under which the covariates' effects add up best."""

import numpy as np

from condustat._inference.sandwich import RowScores
from condustat._sums.regressors import Factor, Regressors
from condustat._types import Floats

# The outermost pieces hold so many rows, so that a long tail can have its own slope.
_ROWS_IN_TAIL = 5
# Beyond any normal score.
_FAR = 10.0


def most_additive(
    scores: Floats, rows: RowScores, bread: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """The knots and heights of a broken line in the normal `scores` of y.

    It maximises the likelihood of a normal linear model for the result, as Box and Cox's (1964)
    power does. `rows` and `bread` are that model's, and `weights` lack its precisions.
    """
    used, regressors = np.sort(scores[weights > 0]), rows.regressors
    tail = min(_ROWS_IN_TAIL, len(used) // 3)
    inner = np.linspace(used[tail], used[-1 - tail], max(round(len(used) ** (1 / 3)) - 1, 1))
    knots = np.unique(np.r_[-_FAR, inner, _FAR])
    pieces = np.clip(scores, knots[:-1, None], knots[1:, None])
    pieces -= (pieces @ rows.weights / rows.weights.sum())[:, None]
    lines = Regressors([[Factor.dense(pieces)]], np.eye(len(pieces)), regressors.n_jobs)
    shared = regressors.transform.T @ regressors.raw.cross(lines.raw, rows.weights)
    total = (pieces * rows.weights) @ pieces.T
    unexplained = total - shared.T @ bread @ shared + 1e-10 * np.diag(total.diagonal() + 1)
    # One more row in each piece keeps its slope positive and finite, in case it holds none.
    counts = np.histogram(scores, knots, weights=weights)[0] + 1
    slopes = np.full(len(pieces), np.sqrt(counts.sum() / unexplained.sum()))
    unexplained += np.diag(1 / slopes**2)
    for _ in range(50):  # Newton's method on ½·slopesᵀ·unexplained·slopes − Σ counts·log(slopes)
        pull = unexplained @ slopes - counts / slopes
        step = np.linalg.solve(unexplained + np.diag(counts / slopes**2), pull)
        slopes = slopes - step / max(2 * (step / slopes).max(), 1)
        if np.abs(step / slopes).max() < 1e-6:
            break
    heights = np.r_[0, np.cumsum(slopes * np.diff(knots))]
    heights -= np.interp(0, knots, heights)
    # Keeping the spread of the scores lets the last fit start the next.
    return knots, heights * (used.std() / np.interp(used, knots, heights).std())
