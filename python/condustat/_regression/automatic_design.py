"""The automatic design: windows that cover the data, each placed at its centroid."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from condustat._functionals.catalogue import resolve
from condustat._inputs.data import Data
from condustat._regression.clusters import Clusters
from condustat._regression.placement import Placement
from condustat._regression.quantile_scale import Scales, on_scales
from condustat._regression.settings import Settings
from condustat._regression.windows import (
    Cells,
    balanced_tuples,
    grid,
    grid_steps,
    quantile_widths,
    size_windows,
)
from condustat._sums.local import Options
from condustat._sums.request import Request
from condustat._sums.sample import Sample
from condustat._sums.step import FirstStep
from condustat._types import Floats, Indices
from condustat._windows.arguments import is_automatic
from condustat._windows.support import category_cells, uneven_weights

# A window with fewer effective rows is left out: its neighbours hold the same rows.
_THIN = 6
_MOST_ROWS_AS_POINTS = 400


class _Windows(NamedTuple):
    sample: Sample
    z: Floats  # the sample's covariates in their own units, in its order
    centres: Floats
    widths: Floats
    shown: Floats  # the bandwidth to report
    fewest: Floats | float  # effective rows for a window to be used
    most: Floats | float  # that it can count for


def place_automatic(
    settings: Settings, data: Data, scales: Scales, clusters: Clusters | None
) -> Placement:
    statistic = settings.statistic
    on_tuples = statistic.comparison if settings.design is None else settings.design == "tuples"
    statistic.check(data.y, statistic.order if on_tuples else None)
    cells = size_windows(statistic, data, clusters)
    steps, overlap = grid_steps(cells, len(scales), on_tuples, settings.basis is None)
    if is_automatic(settings.bandwidth):
        windows = _on_grid(settings, data, scales, cells, steps, overlap)
    else:
        windows = _at_rows(settings, data, cells, steps.astype(np.float64) ** len(scales))
    centroids, sizes = _centroids(windows, list(scales), settings.options)
    usable = np.flatnonzero(np.isfinite(centroids).all(axis=1) & (sizes >= windows.fewest))
    # Windows that hold one and the same heap are one row of the design.
    points, first, merged = np.unique(
        centroids[usable], axis=0, return_index=True, return_inverse=True
    )
    if len(points) < 2:
        raise ValueError(
            f"z must have enough rows for 2 different windows; its {len(data.z):,} rows fill "
            f"{len(points)}.{uneven_weights(data)}"
        )
    weights = np.bincount(merged, np.minimum(sizes, windows.most)[usable]).astype(np.float64)
    order = np.argsort(first)
    kept = usable[first[order]]
    tuples = balanced_tuples(len(kept), statistic.order, len(data.z)) if on_tuples else None
    request = Request(
        statistic,
        windows.sample,
        windows.centres[kept],
        tuples,
        windows.widths[kept],
        settings.options,
    )
    return Placement(request, points[order], weights[order], windows.shown, steps.max())


def _on_grid(
    settings: Settings, data: Data, scales: Scales, cells: Cells, steps: Indices, overlap: float
) -> _Windows:
    """An even grid of windows on the quantile scale."""
    centres, cell = grid(cells, steps, data)
    half_width = overlap / (steps[cell] - 1)
    widths, shown = quantile_widths(half_width, scales, data, settings.options.kernel)
    mapped = on_scales(data.z, scales)
    if settings.basis is not None:
        # A basis in the units of z also needs windows that are narrow in those units.
        for j, scale in scales.items():
            mapped[:, j] = (mapped[:, j] + scale.linear(data.z[:, j])) / 2
    sample = Sample(replace(data, z=mapped), settings.n_jobs)
    z = data.z.take(sample.original_rows, axis=0)
    if settings.basis is None:  # The end windows hold the outliers, which mustn't move them.
        for j, scale in scales.items():
            z[:, j] = z[:, j].clip(scale.low, scale.high)
    fewest = np.minimum(_THIN, cells.n_rows[cell] / 4)
    return _Windows(sample, z, centres, widths, shown, fewest, np.inf)


def _at_rows(settings: Settings, data: Data, cells: Cells, wanted: Floats) -> _Windows:
    """Windows of the user's bandwidth, about evenly spaced rows of each category."""
    shown, exact = data.covariates.encode_bandwidth(settings.bandwidth), data.covariates.exact
    if shown.ndim == 2:
        raise ValueError("bandwidth can have a row for each point only if design gives the points.")
    sample = Sample(data, settings.n_jobs)
    z = sample.data.z
    counts = np.minimum(wanted.clip(max=_MOST_ROWS_AS_POINTS), cells.n_rows).astype(np.intp)
    rows_each = np.repeat(cells.n_rows / counts, counts)
    rows = (rows_each.cumsum() - 0.499 * rows_each).astype(np.intp)
    if exact.any():
        rows = np.argsort(category_cells(z[:, exact])[1], kind="stable")[rows]
    return _Windows(sample, z, z[rows], np.tile(shown, (len(rows), 1)), shown, 0, rows_each)


def _centroids(windows: _Windows, continuous: list[int], options: Options) -> tuple[Floats, Floats]:
    """The weighted mean of z in each window, and the window's effective size.

    A window's estimate belongs to that point up to second order, even at an edge, on a steep
    density or between heaps.
    """
    options = Options(kernel=options.kernel, degree=options.degree, progress=False)
    sample, points = windows.sample, windows.centres.copy()
    for j in continuous or [0]:
        rows = replace(sample.data, y=windows.z[:, j, None], y_names=("z",), groups=None)
        of_z = Sample(rows, sample.n_jobs)
        step = FirstStep(resolve("mean"), of_z, windows.centres, None, windows.widths, options)
        if continuous:
            points[:, j] = _snapped(step.value, windows.z[:, j])
    return points, step.n_effective


def _snapped(means: Floats, column: Floats) -> Floats:
    """Undo the rounding in the mean of a heap, which could move it across a step of the basis."""
    values = np.sort(column[:: len(column) // 4096 + 1])
    slack = 1e-13 * (np.abs(means) + np.abs(np.quantile(values, [0.01, 0.99])).max())
    nearest = values[values.searchsorted(means - slack).clip(max=len(values) - 1)]
    return np.where(np.abs(nearest - means) <= slack, nearest, means)
