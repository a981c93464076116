"""Take out what z does to each column of y, as far as the functional ignores it.

A functional that ignores a shift, a scale or any increasing map of y keeps its θ(z) when that map
depends on z. Rows with different z then have similar laws, and can share a window.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from condustat._functionals.statistic import Statistic
from condustat._functionals.traits import Invariance
from condustat._inputs.data import Data
from condustat._margins.column import Column
from condustat._margins.fitter import MarginFitter
from condustat._margins.invariance import invariances
from condustat._smooth.axes import Axis
from condustat._types import Floats


class Margins(NamedTuple):
    """The adjusted y; and the fitted levels and log scales along which windows must be narrow.

    Levels are in units of the noise.
    """

    y: Floats
    axes: list[Floats]
    adjusted: list[bool]


def remove_margins(
    statistic: Statistic,
    data: Data,
    axes: Mapping[int, Axis],
    n_jobs: int | None,
    *,
    adjust: bool = True,
    levels: bool = True,
) -> Margins:
    """With `levels`, the columns that must be left alone are fitted too, for `Margins.axes`."""
    n, columns = len(data.z), [Column(y, n_jobs) for y in data.y.T]
    kinds = invariances(statistic, data.y) if adjust else [None] * len(columns)
    varies = [bool(axes) and column.y.min() < column.y.max() for column in columns]
    for j, (column, kind) in enumerate(zip(columns, kinds, strict=True)):
        # Ties that are rarer than 1/√n among pairs can't move θ by a standard error. No scale
        # moves a zero, and a smooth g doesn't mind ties.
        minds_ties = kind is not None and not all(term.smooth for term in statistic.terms)
        if not varies[j] or (minds_ties and column.tie_share(kind == "scale") > 1 / math.sqrt(n)):
            kinds[j] = None
    if not any(kinds) and not (levels and any(varies)):
        return Margins(data.y, [], [False] * len(columns))

    fitter = MarginFitter(data, axes, n_jobs)
    reference = weights = np.ones(n) if data.sample_weight is None else data.sample_weight
    # A marker is measured against the commoner class, whose law the other's share doesn't touch.
    for j in statistic.binary_columns[:1]:
        reference = weights * (data.y[:, j] == (data.y[:, j].mean() > 0.5))
    y, windows = np.empty((len(columns), n)), []
    for j, (column, kind) in enumerate(zip(columns, kinds, strict=True)):
        y[j] = column.y if kind is None else _adjusted(fitter, column, kind, reference)
        if kind is None and levels and varies[j]:
            windows += _levels(fitter, column, weights[fitter.rows])
    return Margins(y.T, windows, [kind is not None for kind in kinds])


def _levels(fitter: MarginFitter, column: Column, weights: Floats) -> list[Floats]:
    scores, weights = column.scores(fitter.rows), weights / weights.mean()
    level = fitter.level(scores, weights)
    residuals = level.solution.normal.rows.values
    axes = [
        fitter.predict(level) / (np.sqrt(residuals @ (residuals / weights) / len(weights)) or 1)
    ]
    if column.tie_share() < 0.5:  # Otherwise the level all but decides the scale.
        axes.append(fitter.predict(fitter.scale(level, scores, weights)))
    return axes


def _adjusted(fitter: MarginFitter, column: Column, kind: Invariance, weights: Floats) -> Floats:
    y, values, weights = column.y, column.y, weights[fitter.rows]
    if kind == "scale":
        weights = weights * (y[fitter.rows] != 0)
        values = np.log(np.abs(y), out=np.zeros(len(y)), where=y != 0)
    response = column.scores(fitter.rows) if kind == "monotone" else values[fitter.rows]
    used = response[weights > 0]
    if len(used) < 3 or used.min() == used.max():
        return y
    # Squares must neither overflow nor lose an offset's digits.
    centre, unit = (0.0, 1.0) if kind == "monotone" else (np.median(used), np.ptp(used))
    weights, scores = weights / weights[weights > 0].mean(), (response - centre) / unit
    response, level = scores, fitter.level(scores, weights)
    scale = None
    # A poor map passes for products and for changes of scale, so all three are fitted in turn.
    for _ in range(2 if kind == "monotone" else 1):
        if kind == "monotone":
            line = fitter.transform(scores, level, weights)
            response = np.interp(scores, *line)
            level = fitter.level(response, level.solution.normal.rows.weights, level)
        scale = fitter.scale(level, response, weights, scale)
        level = fitter.level(response, fitter.precisions(scale, weights), level)
    assert scale is not None
    values = column.broken_line(*line) if kind == "monotone" else (values - centre) / unit
    residuals = fitter.residuals(values, level, scale)
    if kind == "scale":
        return np.asarray(np.sign(y) * np.exp(np.minimum(unit * residuals + centre, 700)))
    if kind == "shift":
        residuals *= unit
    else:
        residuals /= np.exp(scales := fitter.predict(scale), out=scales)
    return residuals
