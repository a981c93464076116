"""Entropy balancing (Hainmueller, 2012): the weights nearest to a group's own under which its
columns have the target's means.
"""

from collections.abc import Mapping

import numpy as np

from condustat._sums.regressors import Regressors
from condustat._types import Floats

# The gap that may remain between the means, in standard deviations.
_TOLERANCE = 1e-9
# A budget. Where some weights must go to 0, each step only takes them down by a factor of e.
_ITERATIONS = 60
# Eigenvalues below this share of the largest are rounding.
SINGULAR = 1e-13
# The core needs positive weights, and their products must not underflow.
_LEAST_SHARE = 1e-30


def balance(x: Regressors, shares: Floats) -> Floats | None:
    """Reweight the shares until every column but the first, a constant, has a mean of 0.

    This is Newton's method on log Σ share·exp(x·λ). None says that no weights can do it.
    """
    logs = np.log(shares)
    # The minimum is minus the divergence of the new shares, which is greatest if one row has all.
    room = -logs.min()
    for _ in range(_ITERATIONS):
        gram = x.gram(shares)
        gap = gram[0, 1:]
        if np.linalg.norm(gap) < _TOLERANCE:
            return shares.clip(min=_LEAST_SHARE)
        covariance = gram[1:, 1:] - np.outer(gap, gap)
        values, vectors = np.linalg.eigh(covariance)
        varies, along = values > SINGULAR * max(values[-1], 1), gap @ vectors
        if room < 0 or np.linalg.norm(along[~varies]) > 1000 * _TOLERANCE:
            return None
        step = vectors[:, varies] @ (along[varies] / values[varies])
        move, gain = x.times(np.r_[0, -step]), step @ gap
        while (change := _log_total(logs + move)) > SINGULAR - gain / 4:
            move, gain = move / 2, gain / 2
        logs += move - change
        shares, room = np.exp(logs), room + change
    return None


def obstacle(x: Regressors, shares: Floats, projections: Mapping[str, Floats]) -> list[str]:
    """A term that can't be balanced alone, or else some that can't be together."""

    def fails(labels: list[str]) -> bool:
        spans = np.hstack([np.eye(x.width, 1), *(projections[label] for label in labels)])
        columns, sizes, _ = np.linalg.svd(spans[1:], full_matrices=False)
        basis = np.pad(columns[:, sizes > 1e-6], ((1, 0), (1, 0)))
        basis[0, 0] = 1
        return balance(x.mapped(basis), shares) is None

    labels = list(projections)
    if (alone := next((label for label in labels if fails([label])), None)) is not None:
        return [alone]
    for label in projections:
        if fails(others := [each for each in labels if each != label]):
            labels = others
    return labels


def _log_total(logs: Floats) -> float:
    largest = logs.max()
    return float(largest + np.log(np.exp(logs - largest).sum()))
