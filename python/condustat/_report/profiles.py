"""A few made-up rows with the data's covariate distribution, for plots to average over."""

import numpy as np

from condustat._inputs.data import Data
from condustat._regression.fitted import Fitted
from condustat._types import Floats, Indices

_PROFILES, _LEAST_ROWS_EACH = 256, 4
# Quantiles from so many rows are off by less than the width of a plotted line.
_MOST_ROWS = 1 << 15


def profiles_of(data: Data, fitted: Fitted) -> Floats:
    """Each column holds the means of equal slices of a covariate, or the categories at their
    middles. The columns are joined in the order of some sampled rows' ranks. That preserves their
    dependence, without storing any observation.
    """
    weights = data.sample_weight
    if len(data.z) > _MOST_ROWS:
        z, weights = data.z[stratified_rows(weights, len(data.z), _MOST_ROWS)], None
    else:
        z = data.z
    intercepts = fitted.model.intercepts
    if intercepts is not None:  # Code the levels by the rank of their effect, to take quantiles.
        z, ranked = z.copy(), np.argsort(fitted.level_shifts)
        z[:, intercepts.category.position] = np.argsort(ranked)[intercepts.codes(list(z.T))]
    count = min(_PROFILES, max(len(z) // _LEAST_ROWS_EACH, 1))
    # An arbitrary order that doesn't depend on the rows' own.
    scaled = z / np.maximum(np.abs(z).max(axis=0), 1e-300)
    order = np.argsort(np.sin(1e4 * scaled) @ np.sqrt(2.0 + np.arange(z.shape[1])))
    z, weights = z[order], None if weights is None else weights[order]
    some = z[stratified_rows(weights, len(z), _PROFILES)]
    profiles = np.empty((_PROFILES, z.shape[1]))
    edges = np.linspace(0, 1, count + 1)
    places = (2 * np.arange(_PROFILES) + 1) * count // (2 * _PROFILES)
    for j, (column, exact) in enumerate(zip(z.T, data.covariates.exact, strict=True)):
        if weights is None:
            values, shares = np.sort(column), np.full(len(z), 1 / len(z))
        else:
            order = np.argsort(column)
            values, shares = column[order], weights[order] / weights.sum()
        below = np.r_[0, np.cumsum(shares)]
        if exact:
            slices = values[below.searchsorted((edges[1:] + edges[:-1]) / 2) - 1]
        else:
            totals = np.interp(edges, below, np.r_[0, np.cumsum(shares * (values - values[0]))])
            slices = (np.diff(totals) * count + values[0]).clip(values[0], values[-1])
        profiles[np.argsort(some[:, j], kind="stable"), j] = slices[places]
    if intercepts is not None:
        profiles[:, intercepts.category.position] = ranked[intercepts.codes(list(profiles.T))]
    return profiles


def stratified_rows(weights: Floats | None, n_rows: int, count: int) -> Indices:
    """One row from each of `count` equal slices of the weight; the same ones every time."""
    places = (np.arange(count) + np.random.default_rng(0).random(count)) / count
    if weights is None:
        return (places * n_rows).astype(np.intp)
    totals = np.cumsum(weights)
    return np.asarray(totals.searchsorted(places * totals[-1]))
