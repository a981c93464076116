"""Pseudo-values: each row's share of its window's estimate.

Their mean over a window is that estimate. Their mean given z is θ(z), up to the square of the gap
between the row's distribution and its window's, so a window may hold any rows that are alike.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from condustat._additive.response import Response
from condustat._detail import CURVE_TERMS
from condustat._functionals.statistic import Statistic
from condustat._inference.dependence import Dependence
from condustat._inputs.data import Data
from condustat._sums.invariance import invariances
from condustat._sums.local import Options
from condustat._sums.request import request_in_cells
from condustat._types import Codes, Flags, Floats, Indices
from condustat._windows.cells import canonical_order, cells, dealt
from condustat._windows.points import thin
from condustat._windows.resize import is_costly, rare_by_column, rows_for_tails
from condustat._windows.support import LEAST_UNITS, category_cells

# Evaluations of g that automatic windows aim to stay within, if a sum has no fast algorithm.
MOST_EVALUATIONS = 1e9
# An untied rank statistic is unbiased, and windows of this many rows add under 1% to its variance.
_ENOUGH_FOR_RANKS = 256
# So many independent units keep a window's relative bias, about 1/m, to 3%.
_FEWEST_UNITS = 30
# Events get most of the weight only if there are this many. A spline could interpolate fewer.
_FEWEST_EVENTS = 4 * CURVE_TERMS


class UndefinedError(ValueError):
    """No window has an estimate."""


class Location(NamedTuple):
    """A column's fitted location in units of its typical noise, and the log of each row's noise."""

    location: Floats
    log_scale: Floats | None


def pseudo_values(
    statistic: Statistic,
    data: Data,
    dependence: Dependence,
    axes: Sequence[Floats | Codes],
    dimension: int,
    options: Options,
    n_jobs: int | None,
    locations: Sequence[Location] = (),
    unadjusted: Floats | None = None,
) -> Response:
    """From windows that are narrow along the axes and `locations`, in about `dimension` directions.

    If y was adjusted, its `unadjusted` columns show which values are rare.
    """
    y = data.y if unadjusted is None else unadjusted
    rare = rare_values(statistic, y)
    axes = [] if statistic.is_linear else axes
    axes = [*axes, *(axis for each in locations for axis in each if axis is not None)]
    windows = partial(_windows, statistic, data, axes, dimension, options, n_jobs, rare)
    labels = windows(1.0)
    if (factor := _variance_factor(dependence, data.y, labels)) > 2:
        # Tuples of dependent rows bias a window of m rows by about (factor − 1) / m. But a trend
        # that is still in y raises the factor too, and wider windows would take in more of it.
        fewest = 0.0 if unadjusted is None else _FEWEST_UNITS * (factor - 1)
        windows = partial(windows, variance_factor=factor, fewest_rows=fewest)
        labels = windows(1.0)
    # A window's bias is about the variance of the locations in it, and its noise about 1/√m. Where
    # the first is the greater, as in a long tail, it gets fewer rows and then less weight.
    bias = _mixing_bias(labels, locations)
    if bias.max() > 1:
        labels = windows(np.maximum(bias, 1)[labels])
        bias = _mixing_bias(labels, locations)
    request = request_in_cells(statistic, data, labels, None, options, n_jobs)
    step = request.run()
    theta, defined = step.value, np.isfinite(step.value)
    if not defined.any():
        raise UndefinedError(
            f"{statistic.name} is undefined in every window, as when {statistic.undefined_when}. "
            "Check y."
        )
    weights = np.ones(len(labels)) if data.sample_weight is None else data.sample_weight
    cell = labels.astype(np.intp)  # NumPy would convert the codes at each use.
    totals = np.bincount(cell, weights)
    # With this factor the values are the jackknife's, for a plain U-statistic.
    sizes = step.n_effective
    for j in statistic.binary_columns:
        events = np.bincount(labels, data.y[:, j])
        sizes = np.minimum(sizes, np.minimum(events, np.bincount(labels) - events))
    for flags in rare if statistic.func else ():
        sizes = np.minimum(sizes, np.bincount(labels, flags))
    factor = (sizes - 1).clip(min=1) / (sizes - statistic.order).clip(min=1)
    values = np.empty(len(labels))
    values[request.sample.original_rows] = step.scores((totals * factor)[:, None])[:, 0]
    if data.sample_weight is not None:
        values /= weights
    for j in statistic.binary_columns[:1]:
        if np.count_nonzero(is_rarer_class(data.y[:, j])) >= _FEWEST_EVENTS:
            shares = _shares_of_information(cell, data.y[:, j], weights, values)
            values, weights = values / shares, weights * shares
    values += np.where(defined, theta, theta[defined][0])[cell]
    information = (
        np.where(defined, statistic.information_in(step.means), 0) / np.maximum(bias, 1) ** 2
    )
    weights = weights * (information * (len(labels) / (information @ totals)))[cell]
    return Response(without_rounding(values), weights, tie_odds(y))


def without_rounding(values: Floats) -> Floats:
    """Make estimates equal if only rounding separates them, or a test might find a trend."""
    is_rounding = np.ptp(values) < 1e-14 * math.sqrt(len(values) + 100) * abs(values[0])
    return np.full_like(values, values[0]) if is_rounding else values


def tie_odds(y: Floats) -> float:
    """The odds that two rows are tied in the first column, or 0 if that is rarer than 1/√n."""
    counts = np.unique(column := thin(y[:, 0]), return_counts=True)[1]
    share = float(counts @ (counts - 1)) / len(column) ** 2
    return share / (1 - share) if share > 1 / math.sqrt(len(y)) else 0.0


def is_rarer_class(label: Floats) -> Flags:
    return np.asarray(label != (label.mean() > 0.5))


def rare_values(statistic: Statistic, y: Floats) -> list[Flags]:
    """For each column that is mostly one value, the other rows. A ratio depends on those few."""
    others = [j for j in range(y.shape[1]) if j not in statistic.binary_columns]
    return [rare for j in others for rare in rare_by_column(y[:, j : j + 1]) if rare.any()]


def _shares_of_information(
    cell: Indices, label: Floats, weights: Floats, influence: Floats
) -> Floats:
    """Each row's information, over the mean in its window.

    A comparison of two classes takes its variance from each in proportion to the other's size.
    So a stretch of z without events has almost no information. Where the smaller class has less of
    the variance, as a few censored rows do, the rows count equally.
    """
    classes, size = 2 * cell + label.astype(np.intp), 2 * (cell.max() + 1)
    mass, variance = (
        np.bincount(classes, each, size).reshape(-1, 2)
        for each in (weights, weights * np.square(influence))
    )
    is_informative = (np.diff(mass) * np.diff(variance) <= 0) & mass.all(axis=1, keepdims=True)
    odds = np.divide(mass[:, ::-1], mass, out=np.ones(mass.shape), where=is_informative)
    return np.asarray(odds.ravel()[classes])


def _variance_factor(dependence: Dependence, y: Floats, labels: Codes) -> float:
    """A tuple of dependent rows is biased, so windows that hold many such tuples must be larger.

    This is the variance factor of a contrast between alternate windows. It is 1 if the units span
    the windows, since larger ones would then hold the same share of such tuples.
    """
    if not dependence.is_correlated or not labels.any():
        return 1.0
    shares = dependence.shares_of_stripes(labels)
    if dependence.effective_units(shares) > len(y) / 2 and dependence.time is None:
        return 1.0
    sizes = np.bincount(cell := labels.astype(np.intp))
    residuals = (each - (np.bincount(cell, each) / sizes)[cell] for each in y.T)
    return max(dependence.variance_factors(each, len(sizes)).along(shares) for each in residuals)


def _mixing_bias(labels: Codes, locations: Sequence[Location]) -> Floats:
    """Each window's bias from mixing locations, relative to the noise of its estimate."""
    if not locations:
        return np.zeros(int(labels.max()) + 1)
    sizes = np.bincount(labels)
    variances = [np.zeros(len(sizes))]
    for location, log_scale in locations:
        if log_scale is not None:
            squares = np.square(location - (np.bincount(labels, location) / sizes)[labels])
            noises = np.bincount(labels, np.exp(2 * log_scale))
            variances.append(np.bincount(labels, squares) / noises)
    mixing = np.sum(variances, axis=0) / max(len(variances) - 1, 1)
    return np.asarray(2 * mixing * np.sqrt(sizes))


def _windows(
    statistic: Statistic,
    data: Data,
    axes: Sequence[Floats | Codes],
    dimension: int,
    options: Options,
    n_jobs: int | None,
    rare: list[Flags],
    crowding: Floats | float,
    variance_factor: float = 1.0,
    fewest_rows: float = 0.0,
) -> Codes:
    n, order = len(data.y), statistic.order
    masses = np.ones(n)
    for j in statistic.binary_columns[:1]:  # The rarer class holds the information.
        masses = is_rarer_class(data.y[:, j]).astype(np.float64)
    units = total = max(masses.sum(), 1)
    if data.sample_weight is not None:
        weights = data.sample_weight / data.sample_weight.max()
        units *= weights.sum() ** 2 / (weights @ weights) / n
    units, fewest = units / variance_factor, max(4.0 * order, fewest_rows * total / n)
    has_means = not (statistic.is_linear or statistic.is_robust)
    if has_means and invariances(statistic, data.y)[0] == "scale":  # It divides by a noisy mean.
        y = data.y[:, 0] / (np.abs(data.y[:, 0]).max() or 1.0)
        fewest = max(fewest, _FEWEST_UNITS * float(y.var() / max(y.mean() ** 2, 1e-12)))
    fewest = max(fewest, rows_for_tails(statistic) * total / units)
    for flags in rare:
        fewest = max(fewest, 8 * order * total / np.count_nonzero(flags))
    # A ratio's bias falls like 1/m in a window of m units, and that of unlike rows grows like
    # (m/n)^(2/dimension). Halving leaves cells of one to two times the least size.
    least = max(total * units ** (-dimension / (dimension + 2)) / np.sqrt(2), fewest)
    if data.covariates.exact.all() and (
        data.z.shape[1] == 1 or len(category_cells(data.z)[0]) * least <= total
    ):  # Merging categories would gain nothing, so each keeps its own statistic.
        least = min(least, max(LEAST_UNITS * variance_factor * total / n, fewest / 4))
    if statistic.ordinal and dimension == 1:
        least = min(least, max(_ENOUGH_FOR_RANKS * variance_factor, fewest))
    masses = masses * np.minimum(crowding, least / (3 * order))
    if not is_costly(statistic, options, on_tuples=False):
        return cells(axes, masses, least, n_jobs)
    most = max((MOST_EVALUATIONS / n) ** (1 / (order - 1)), 2 * order + 4)
    labels = cells(axes, masses, min(least, most / 2), n_jobs)
    most = min(most, 4 * least * n / total)
    if np.bincount(labels).max() <= most:
        return labels
    return dealt(labels, canonical_order(data, n_jobs), most)
