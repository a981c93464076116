"""Take out what z does to each column of y, as far as the functional ignores it.

A functional that ignores a shift, a scale or any increasing map of y keeps its θ(z) when that map
depends on z. Rows with different z then have similar distributions, and can share a window.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from condustat._additive.axes import Axis
from condustat._additive.solve import AdditiveFit
from condustat._functionals.statistic import Statistic
from condustat._functionals.traits import Invariance
from condustat._inputs.data import Data
from condustat._inputs.tables import describe_outcome
from condustat._margins.column import RankedColumn, in_constant_stretch
from condustat._margins.fitter import MarginFitter, mean_square
from condustat._margins.jumps import with_jumps
from condustat._margins.learner import Learnt, by_network, by_regressor
from condustat._margins.outliers import winsorised
from condustat._margins.transform import most_additive
from condustat._sums.invariance import invariances
from condustat._sums.progress import progress_bar
from condustat._types import Floats
from condustat._warnings import warn
from condustat._windows.arguments import Adjust
from condustat._windows.pseudo_values import Location, is_rarer_class

# Shares of a column's variance. A broken line in the ranks can't resolve noise below the first.
# Below the second z all but determines the column, and below the third only rounding is left.
_STEEP, _DETERMINED, _ROUNDING = 0.05, 0.01, 1e-12

# Of a standard normal variable.
_MEDIAN_SQUARE = 0.455

Learner = Callable[[MarginFitter, AdditiveFit, Floats], Learnt | None]


class Margins(NamedTuple):
    """The adjusted y, and the fitted locations of the columns that were left alone."""

    y: Floats
    locations: list[Location]
    adjusted: list[bool]


class Margin(NamedTuple):
    """A column's model, on a scale on which its location is additive."""

    fitter: MarginFitter
    values: Floats  # at every row, less what a learner found
    location: AdditiveFit
    scale: AdditiveFit
    leverages: Floats | float = 0.0  # the learner's

    @property
    def unexplained(self) -> float:
        """The typical squared residual, as a share of the variance."""
        used = self.location.rows.weights > 0
        response, fitted = self.values[self.fitter.rows][used], self.location.fitted[used]
        return float(
            np.median(np.square(response - fitted)) / _MEDIAN_SQUARE / (response.var() or 1)
        )


def remove_margins(
    statistic: Statistic,
    data: Data,
    axes: Mapping[int, Axis],
    adjust: Adjust,
    n_jobs: int | None,
    progress: bool | str = False,
    locations: bool = False,
    within: int | None = None,
) -> Margins:
    """With `locations`, the columns that must be left alone are fitted too. `within` is as for
    `MarginFitter`.
    """
    n, columns = len(data.z), [RankedColumn(y, n_jobs) for y in data.y.T]
    kinds = invariances(statistic, data.y) if adjust.is_on else [None] * len(columns)
    varies = [bool(axes) and column.y.min() < column.y.max() for column in columns]
    for j, (column, kind) in enumerate(zip(columns, kinds, strict=True)):
        # No scale moves a zero, and a smooth g doesn't mind ties.
        minds_ties = kind is not None and not all(term.smooth for term in statistic.terms)
        if not varies[j] or (minds_ties and column.is_heaped(kind == "scale")):
            kinds[j] = None
    if not any(kinds) and not (locations and any(varies)):
        return Margins(data.y, [], [False] * len(columns))

    fitter = MarginFitter(data, axes, n_jobs, within)
    learners: list[Learner] = [by_network]
    if adjust.regressor is not None:
        learners.append(partial(by_regressor, adjust.regressor))
    reference = weights = np.ones(n) if data.sample_weight is None else data.sample_weight
    # A marker is measured against the commoner class, whose distribution the other's share doesn't
    # touch.
    for j in statistic.binary_columns[:1]:
        reference = weights * ~is_rarer_class(data.y[:, j])

    y, found = np.empty((len(columns), n)), []
    with progress_bar(progress and "auto") as report:
        for j, (column, kind) in enumerate(zip(columns, kinds, strict=True)):
            y[j] = column.y
            if kind is not None:
                y[j], unexplained = _adjusted(
                    fitter, learners, column, kind, reference, statistic.is_robust
                )
                if statistic.binary_columns and unexplained < _DETERMINED:
                    warn(
                        f"z all but determines {describe_outcome(data.y_names, j)}. Rows with the "
                        f"same z hardly differ in it, so {statistic.name} given z describes only "
                        "that remainder. Condition on fewer covariates."
                    )
            elif locations and varies[j]:
                found.append(_location(fitter, learners, column, weights))
            if report:
                report((j + 1) / len(columns))
    return Margins(y.T, found, [kind is not None for kind in kinds])


def _location(
    fitter: MarginFitter, learners: list[Learner], column: RankedColumn, all_weights: Floats
) -> Location:
    weights = all_weights[fitter.rows] / all_weights[fitter.rows].mean()
    scores, learnt = column.scores(fitter.rows), np.zeros(1)
    location = fitter.location(scores, weights)
    for learner in learners:
        if (found := learner(fitter, location, scores)) is not None:
            learnt, scores = learnt + found.values, scores - found.values[fitter.rows]
            location = fitter.location(scores, weights, location)
    noise, log_scale = math.sqrt(mean_square(location)) or 1.0, None
    if column.tie_share() < 0.5:  # Otherwise the location all but decides the scale.
        log_scale = fitter.predict(fitter.scale(location, scores, weights))
        log_scale += math.log(math.sqrt(math.pi / 2) / noise)
    if fitter.levels is None:
        fitted = fitter.predict(location)
    else:
        fitted = fitter.located(location, column.scores(slice(None)) - learnt, all_weights)[0]
    return Location((fitted + learnt) / noise, log_scale)


def _adjusted(
    fitter: MarginFitter,
    learners: list[Learner],
    column: RankedColumn,
    kind: Invariance,
    all_weights: Floats,
    is_robust: bool,
) -> tuple[Floats, float]:
    """The adjusted column, and the share of its variance that z leaves."""
    y, rows = column.y, fitter.rows
    all_weights = all_weights * (y != 0) if kind == "scale" else all_weights
    weights = all_weights[rows]
    if np.count_nonzero(weights) < 3 or np.ptp(y[rows][weights > 0]) == 0:
        return y, 1.0
    weights, centre, unit = weights / weights[weights > 0].mean(), 0.0, 1.0
    excess: Floats | float = 0.0  # of the outliers, which a robust functional's fit doesn't see
    if kind == "monotone":
        margin = _most_additive(fitter, column, weights)
    else:
        values = np.log(np.abs(y), out=np.zeros(len(y)), where=y != 0) if kind == "scale" else y
        kept = winsorised(fitter, values, weights, all_weights) if is_robust else values
        excess = values - kept if is_robust else excess
        values, centre, unit = _standardised(kept, kept[rows][weights > 0])
        weights = fitter.tempered(values[rows], weights)
        margin = _fitted(fitter, values, weights)
    margin = _refined(margin, learners, weights)

    fitter, values, location, scale, leverages = margin
    residuals = fitter.residuals(values, location, scale, leverages, all_weights)
    used = weights > 0
    if np.mean(np.square(residuals[rows][used])) < _ROUNDING * values[rows][used].var():
        residuals[np.square(residuals) < _ROUNDING] = 0
    residuals += excess / unit
    if kind == "scale":
        residuals = np.sign(y) * np.exp(np.minimum(unit * residuals + centre, 700))
    elif kind == "shift":
        residuals *= unit
    else:
        residuals = fitter.standardised(residuals, scale, all_weights)
    if kind == "affine" and in_constant_stretch(y[rows], location.fitted).any():
        residuals[in_constant_stretch(y, fitter.located(location, values, all_weights)[0])] = 0
    return residuals, margin.unexplained


def _fitted(
    fitter: MarginFitter, values: Floats, weights: Floats, start: AdditiveFit | None = None
) -> Margin:
    response = values[fitter.rows]
    location = fitter.location(response, weights if start is None else start.rows.weights, start)
    return Margin(fitter, values, *fitter.reweighted(location, response, weights))


def _refined(margin: Margin, learners: list[Learner], weights: Floats) -> Margin:
    """With any jumps, and without what a learner finds in the rest."""
    fitter, values, location, *_ = margin
    if stepped := with_jumps(fitter, location, values[fitter.rows]):
        fitter, location = stepped
        margin = Margin(fitter, values, *fitter.reweighted(location, values[fitter.rows], weights))
    for learner in learners:
        if (found := learner(fitter, margin.location, margin.values[fitter.rows])) is not None:
            leverages = margin.leverages + found.leverages
            margin = _fitted(fitter, margin.values - found.values, weights, margin.location)
            margin = margin._replace(leverages=leverages)
    return margin


def _standardised(values: Floats, used: Floats) -> tuple[Floats, float, float]:
    """Squares must neither overflow nor lose an offset's digits."""
    centre, unit = float(np.median(used)), float(np.ptp(used)) or 1.0
    return (values - centre) / unit, centre, unit


def _most_additive(fitter: MarginFitter, column: RankedColumn, weights: Floats) -> Margin:
    """The model of an increasing map of y."""
    y, scores = column.y[fitter.rows], column.scores(fitter.rows)
    location = fitter.location(scores, weights)
    line = most_additive(scores, location.rows, location.bread, weights)
    candidates = [_fitted(fitter, column.broken_line(*line), weights, location)]
    if candidates[0].unexplained > _STEEP:
        return candidates[0]
    for values in [column.y] + ([np.log(column.y)] if column.y.min() > 0 else []):
        candidates.append(_fitted(fitter, _standardised(values, values[fitter.rows])[0], weights))

    order, step = np.argsort(y), round(math.sqrt(len(y)) / 2)

    def log_error(candidate: Margin) -> float:
        """Of the residuals in the units of y, up to a constant."""
        response = candidate.values[fitter.rows]
        sizes = np.abs(response - candidate.location.fitted)[order][step:-step]
        rises = response[order][2 * step :] - response[order][: -2 * step]
        ratios = np.divide(sizes, rises, out=np.ones(len(sizes)), where=rises > 0)
        return float(np.log(ratios + 1e-12).mean())

    return min(candidates, key=log_error)
