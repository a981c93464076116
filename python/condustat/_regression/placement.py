"""Where the first step is evaluated: the user's design, or an automatic one."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._checks import one_of
from .._data import Data
from .._first_step import FirstStep, Options, Sample
from .._functionals import Statistic, resolve
from .._queries import check_tuples, is_automatic, read_bandwidth, read_design
from .._request import Request
from .._support import check_covariates
from .._types import Flags, Floats, Indices
from .quantile_scale import QuantileScale
from .windows import OVERLAP, balanced_tuples, grid, grid_steps, kernel_width, size_windows

_KINDS = ("diagonal", "tuples")
# An automatic window with fewer effective rows is left out: its neighbours hold the same rows.
_THIN = 6


class Placement(NamedTuple):
    """The first step to run, and what its queries mean to the second."""

    request: Request  # its points may be on the quantile scale
    points: Floats  # (P, p), in the units of z
    weights: Floats | None  # (P,) for an automatic design; a given one weighs its rows equally
    bandwidth: Floats  # in the units of z; a typical value if it varies
    resolution: float  # the number of windows along an axis


@dataclass(frozen=True)
class Placer:
    """Places the windows for one fit. `flexible` says that the basis is the default one."""

    statistic: Statistic
    data: Data
    options: Options
    n_jobs: int | None
    flexible: bool

    def scales(self, check: bool) -> dict[int, QuantileScale]:
        """The quantile scale of each continuous covariate."""
        if check:
            check_covariates(self.data)
        names, exact = self.data.covariates.names, self.data.covariates.exact
        return {
            j: QuantileScale(self.data.z[:, j], name)
            for j, name in enumerate(names)
            if not exact[j]
        }

    def place(self, design: Any, bandwidth: Any, scales: dict[int, QuantileScale]) -> Placement:
        if not is_automatic_design(design):
            return self._given(design, bandwidth, scales)
        default = "tuples" if self.statistic.comparison else "diagonal"
        kind = one_of("design", default if design is None else design, _KINDS)
        if kind == "tuples":
            check_tuples(self.statistic, self.statistic.order, "design")
        return self._automatic(kind, bandwidth, scales)

    def _given(self, given: Any, bandwidth: Any, scales: dict[int, QuantileScale]) -> Placement:
        data, exact = self.data, self.data.covariates.exact
        design, points = read_design(given, self.statistic, data, "design")
        if not len(design):
            raise ValueError("design must have at least one point; got none.")
        centres, cells = points, size_windows(self.statistic, data)
        along_axis = (len(points) / len(np.unique(points[:, exact], axis=0))) ** (
            1 / max(len(scales), 1)
        )
        if not is_automatic(bandwidth):
            widths = shown = read_bandwidth(bandwidth, data.covariates, len(points))
        else:
            cell = (points[:, None, exact] == cells.codes).all(axis=2).argmax(axis=1)
            # Wide enough to cover the data between the points, while that costs little bias.
            half_width = np.clip(0.6 / along_axis, 1.5 * cells.half_width, 3 * cells.half_width)
            widths, shown = self._quantile_widths(half_width[cell], scales)
            data, centres = replace(data, z=_on_scale(data.z, scales)), _on_scale(points, scales)
            for j, scale in scales.items():  # A point far beyond the data gets an empty window.
                beyond = points[:, j] - np.clip(points[:, j], *scale.extremes)
                centres[:, j] += beyond / (scale.high - scale.low)
        sample = Sample(data, self.n_jobs)
        request = Request(self.statistic, sample, centres, design.indices, widths, self.options)
        return Placement(
            request, points, None, shown, min(along_axis, OVERLAP / cells.half_width.min() + 1)
        )

    def _automatic(self, kind: str, bandwidth: Any, scales: dict[int, QuantileScale]) -> Placement:
        data = self.data
        cells = size_windows(self.statistic, data)
        steps = grid_steps(cells, len(scales), kind)
        centres, cell = grid(cells, steps, data)
        located, fewest = data.z, np.minimum(_THIN, cells.n_rows[cell] / 4)
        if is_automatic(bandwidth):
            widths, shown = self._quantile_widths(OVERLAP / (steps[cell] - 1), scales)
            z, overlap = _on_scale(data.z, scales), np.ones(len(centres))
            located = located.copy(order="F")
            for j, scale in scales.items():
                if self.flexible:
                    np.clip(located[:, j], scale.low, scale.high, out=located[:, j])
                else:
                    # A basis in the units of z also needs windows that are narrow in those units.
                    z[:, j] = (z[:, j] + scale.linear(data.z[:, j])) / 2
            data = replace(data, z=z)
        else:
            shown = data.covariates.encode_bandwidth(bandwidth)
            if shown.ndim == 2:
                raise ValueError(
                    "bandwidth can have a row for each point only with a given design."
                )
            widths, fewest = np.broadcast_to(shown, centres.shape).copy(), np.zeros(len(centres))
            overlap = self._to_quantiles(centres, steps[cell], shown, scales)
        sample = Sample(data, self.n_jobs)
        points, sizes = self._centroids(sample, located, centres, widths, scales)
        kept = np.isfinite(points).all(axis=1) & (sizes >= fewest)
        if kept.sum() < 2:
            raise ValueError("z must have enough rows for at least 2 windows; got too few.")
        tuples = (
            balanced_tuples(int(kept.sum()), self.statistic.order) if kind == "tuples" else None
        )
        request = Request(self.statistic, sample, centres[kept], tuples, widths[kept], self.options)
        return Placement(request, points[kept], (sizes / overlap)[kept], shown, steps.max())

    def _quantile_widths(
        self, half_width: Floats, scales: dict[int, QuantileScale]
    ) -> tuple[Floats, Floats]:
        """Each point's bandwidth on the quantile scale, and a typical one in the units of z."""
        widths = np.outer(half_width, ~self.data.covariates.exact) * kernel_width(
            self.options.kernel
        )
        typical = np.median(widths, axis=0)
        for j, scale in scales.items():
            typical[j] *= scale.typical_stretch()
        return widths, typical

    def _to_quantiles(
        self, centres: Floats, steps: Indices, widths: Floats, scales: dict[int, QuantileScale]
    ) -> Floats:
        """Move a grid to the quantiles of z, in place; return how many windows share each row."""
        overlap = np.ones(len(centres))
        for j, scale in scales.items():
            ordered = np.sort(self.data.z[:, j])
            rows = (centres[:, j] * (len(ordered) - 1) + 0.499).astype(np.intp)
            centres[:, j] = ordered[rows].clip(scale.low, scale.high)
            # A window with a share of the rows is met by that share of the points.
            reach = widths[j] / kernel_width(self.options.kernel) * 0.999
            first, last = ordered.searchsorted(centres[:, j] + np.array([[-reach], [reach]]))
            overlap *= np.maximum((last - first) / len(ordered) * steps, 1)
        return overlap

    def _centroids(
        self,
        sample: Sample,
        z: Floats,
        centres: Floats,
        widths: Floats,
        scales: dict[int, QuantileScale],
    ) -> tuple[Floats, Floats]:
        """The weighted mean of z in each window, and the window's effective size.

        A window's estimate belongs to that point up to second order, even at an edge, on a steep
        density or between heaps.
        """
        options = Options(kernel=self.options.kernel, degree=self.options.degree, progress=False)
        points, sizes = centres.copy(), np.zeros(len(centres))
        for j in scales or [0]:
            column = z[sample.original_rows, j]
            rows = replace(sample.data, y=column[:, None], y_names=("z",), groups=None)
            step = FirstStep(
                resolve("mean"), Sample(rows, self.n_jobs), centres, None, widths, options
            )
            points[:, j], sizes = _snapped(step.value, column), step.n_effective
        return points, sizes


def is_automatic_design(design: Any) -> bool:
    return design is None or isinstance(design, str)


def _on_scale(z: Floats, scales: dict[int, QuantileScale]) -> Floats:
    mapped = z.copy(order="F")
    for j, scale in scales.items():
        mapped[:, j] = scale(z[:, j])
    return mapped


def _snapped(means: Floats, column: Floats) -> Floats:
    """Undo the rounding in the mean of a heap, which could move it across a step of the basis."""
    values = np.sort(column[:: len(column) // 4096 + 1])
    slack = 1e-11 * np.abs(means)
    nearest = values[values.searchsorted(means - slack).clip(max=len(values) - 1)]
    close: Flags = np.abs(nearest - means) <= slack
    return np.where(close, nearest, means)
