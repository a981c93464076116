"""Categories where θ is undefined. Their rows would get the θ of the others in their windows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from condustat._additive.axes import Axis
from condustat._additive.response import Response
from condustat._functionals.statistic import Statistic
from condustat._inference.noise import Noise
from condustat._inference.sandwich import RowScores
from condustat._inputs.data import Data
from condustat._sums.local import Options
from condustat._sums.request import request_in_cells
from condustat._types import Flags, Floats, Indices
from condustat._windows.resize import least_rows

# These mostly show that y varies in every category, which spares a pass over the rest.
_FIRST_ROWS = 1 << 13

# A budget: a number with so many values may stand for categories, as a month does.
_FEW_VALUES = 64


def groupings(data: Data, axes: Mapping[int, Axis]) -> Iterator[tuple[int, Floats, Indices]]:
    """Each covariate that has categories, or so few values that each has a window's worth of rows;
    with those values and each row's code.
    """
    for j, column in enumerate(data.z.T):
        if data.covariates.exact[j]:
            yield (
                j,
                np.arange(len(data.covariates.levels(j)), dtype=np.float64),
                column.astype(np.intp),
            )
        elif j in axes and axes[j].n_values <= min(
            _FEW_VALUES, len(column) / least_rows(len(column), 1)
        ):
            values = np.unique(column)
            yield j, values, values.searchsorted(column)


def in_constant_categories(
    statistic: Statistic, data: Data, axes: Mapping[int, Axis], options: Options, n_jobs: int | None
) -> Flags:
    """The rows of categories, each a window's worth, where a constant column leaves θ undefined."""
    found = np.zeros(len(data.z), np.bool_)
    least = max(round(least_rows(len(data.z), 1)), statistic.order)
    # Only a function of several means can be 0/0.
    for _, values, codes in groupings(data, axes) if statistic.func else ():
        count = len(values)
        if not _has_constant_column(codes[:_FIRST_ROWS], data.y[:_FIRST_ROWS], count).any():
            continue
        sizes = np.bincount(codes, minlength=count)
        is_constant = _has_constant_column(codes, data.y, count)
        if not len(tried := np.flatnonzero(is_constant & (sizes >= least))):
            continue
        starts = (np.cumsum(sizes) - sizes)[tried, None]
        rows = np.argsort(codes, kind="stable")[starts + np.arange(least)].ravel()
        labels = np.arange(len(tried), dtype=np.uint32).repeat(least)
        step = request_in_cells(statistic, data.take(rows), labels, None, options, n_jobs).run()
        found |= np.isin(codes, tried[np.isnan(step.value)])
    return found


def _has_constant_column(codes: Indices, y: Floats, count: int) -> Flags:
    member = np.zeros(count, np.intp)
    member[codes] = np.arange(len(codes))
    changes = [np.bincount(codes, column != column[member][codes], count) for column in y.T]
    return np.asarray(np.min(changes, axis=0) == 0)


def without_undefined_categories(
    response: Response, data: Data, axes: Mapping[int, Axis], known: Flags
) -> tuple[Response, Flags]:
    """The rows of each such category share the mean and the weight of one row; and those rows.

    They are the `known` ones, and those of categories without weight.
    """
    values, weights, _ = response
    shares = np.zeros(len(values))
    for _, _, codes in groupings(data, axes) if known.any() or not weights.all() else ():
        is_undefined = np.bincount(codes, weights * ~known) == 0
        shares = np.maximum(shares, (is_undefined / np.bincount(codes).clip(min=1))[codes])
    undefined = shares > 0
    if not undefined.any() or not (kept := weights * ~undefined).any():
        return response, undefined & False
    values = np.where(undefined, kept @ values / kept.sum(), values)
    weights = kept + shares * kept[~undefined].mean()
    return response._replace(values=values, weights=weights), undefined


def with_borrowed_noise(noise: Noise, rows: RowScores, undefined: Flags) -> Noise:
    """The `undefined` rows have no residual variance, so they get that of the other rows."""
    if not undefined.any():
        return noise
    dispersion = rows.values @ rows.values / rows.weights.sum()
    own = np.flatnonzero(undefined)
    borrowed = rows.regressors.take(own).gram(dispersion * rows.weights[own])
    return replace(noise, reported=noise.reported + borrowed, robust=noise.robust + borrowed)
