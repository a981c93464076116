"""Where the first step is evaluated, and the case of a design that the user gives."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from condustat._inputs.data import Data
from condustat._regression.clusters import Clusters
from condustat._regression.quantile_scale import Scales, on_scales
from condustat._regression.settings import Settings
from condustat._regression.windows import grid_steps, quantile_widths, size_windows
from condustat._sums.request import Request
from condustat._sums.sample import Sample
from condustat._types import Floats
from condustat._windows.arguments import is_automatic, read_bandwidth, read_design


class Placement(NamedTuple):
    """The first step to run, and what its queries mean to the second."""

    request: Request  # its points may be on the quantile scale
    points: Floats  # (P, p), in the units of z
    weights: Floats | None  # (P,) for an automatic design; a given one weighs its rows equally
    bandwidth: Floats  # in the units of z; a typical value if it varies
    resolution: float  # the number of windows along an axis


def place_given(
    settings: Settings, data: Data, scales: Scales, clusters: Clusters | None
) -> Placement:
    statistic, exact = settings.statistic, data.covariates.exact
    automatic = is_automatic(settings.bandwidth)
    sample = Sample(
        replace(data, z=on_scales(data.z, scales)) if automatic else data, settings.n_jobs
    )
    design, points = read_design(settings.design, statistic, sample, "design")
    if not len(design):
        raise ValueError("design must have at least one point; got none.")
    cells, p = size_windows(statistic, data, clusters), max(len(scales), 1)
    along_axis = (len(points) / len(np.unique(points[:, exact], axis=0))) ** (1 / p)
    if automatic:
        # Wide enough to cover the data between the points, while that costs little bias.
        half_width = np.clip(0.6 / along_axis, 1.5 * cells.half_width, 3 * cells.half_width)
        cell = (points[:, None, exact] == cells.codes).all(axis=2).argmax(axis=1)
        widths, shown = quantile_widths(half_width[cell], scales, data, settings.options.kernel)
        centres = on_scales(points, scales)
        for j, scale in scales.items():  # A point far beyond the data gets an empty window.
            beyond = points[:, j] - np.clip(points[:, j], *scale.extremes)
            centres[:, j] += beyond / (scale.high - scale.low)
    else:
        centres = points
        widths = shown = read_bandwidth(settings.bandwidth, data.covariates, len(points))
    request = Request(statistic, sample, centres, design.indices, widths, settings.options)
    resolution = min(along_axis, grid_steps(cells, p, on_tuples=False, flexible=True)[0].max())
    return Placement(request, points, None, shown, resolution)
