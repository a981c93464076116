"""Which covariates of a design go on the axes, and which tell its curves apart."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from condustat._inputs.covariates import Covariates
from condustat._inputs.scales import Categories, Scale
from condustat._types import Floats, Indices
from condustat._windows.design import Design


class TooManyDimensions(ValueError):
    """One plot can't show all the covariates that vary."""


@dataclass(frozen=True)
class Dimension:
    """A covariate that varies over the queries, in one or several of the points of a tuple."""

    name: str
    scale: Scale
    columns: list[int]


@dataclass(frozen=True)
class Layout:
    """The queries to draw: `rows` of the design, with the points of a tuple side by side."""

    rows: Indices
    queries: Floats
    axes: list[Dimension]
    categories: list[Dimension]

    def along(self, dimension: Dimension) -> Floats:
        return self.queries[:, dimension.columns[0]]

    def cells(self) -> Iterator[tuple[list[str], Indices]]:
        """The labels of each combination of categories, and its positions in `queries`."""
        codes = self.queries[:, [dimension.columns[0] for dimension in self.categories]]
        cells, places, sizes = np.unique(codes, axis=0, return_inverse=True, return_counts=True)
        members = np.split(np.argsort(places.ravel(), kind="stable"), np.cumsum(sizes)[:-1])
        for cell, own in zip(cells, members, strict=True):
            pairs = zip(self.categories, cell[:, None], strict=True)
            labels = [str(dimension.scale.decode(code)[0]) for dimension, code in pairs]
            yield labels, own


def lay_out(
    design: Design,
    covariates: Covariates,
    fixed: Mapping[str, Any] | None,
    reach: Floats | None = None,
    any_shape: bool = False,
) -> Layout:
    """Keep the queries nearest to the `fixed` values, and find what still varies among them.

    Points that form no grid need a `reach`: how far from the nearest one the rest may lie.
    """
    points = design.encode(covariates)
    slots = [points] if design.indices is None else [points[rows] for rows in design.indices.T]
    queries = np.hstack(slots)
    if not len(queries):
        raise ValueError("There is nothing to plot: the design has no points.")
    shown = covariates.with_flags(points) if points.shape[1] > 1 else covariates
    shared, scales = covariates.names * len(slots), shown.scales * len(slots)
    names = list(shared)
    if design.indices is not None:
        names = [covariates.in_slot(name, j // points.shape[1]) for j, name in enumerate(shared)]

    rows = np.arange(len(queries))
    for key, value in (fixed or {}).items():
        columns = [j for j, own in enumerate(names) if key in (own, shared[j])]
        if not columns:
            raise ValueError(f"fixed must have keys among {names}; got {key!r}.")
        for j in columns:
            target = Covariates((key,), True, (scales[j],)).encode({key: value}, "fixed")[0, 0]
            distance = np.abs(queries[rows, j] - target)
            if isinstance(scales[j], Categories) and distance.min() > 0:
                raise ValueError(f"fixed leaves no point: none has {key} = {value!r}.")
            offsets = np.abs(queries[rows, j] - queries[rows[distance.argmin()], j])
            rows = rows[offsets <= (0 if reach is None else reach[j % len(reach)])]
            queries[:, j] = target
    queries = queries[rows]

    # A covariate that is equal in several points of every tuple takes one axis.
    varying: dict[tuple[str, bytes], list[int]] = {}
    for j in np.flatnonzero(np.ptp(queries, axis=0)).tolist():
        varying.setdefault((shared[j], queries[:, j].tobytes()), []).append(j)
    dimensions = [
        Dimension(name if len(js) == len(slots) else names[js[0]], scales[js[0]], js)
        for (name, _), js in varying.items()
    ] or [Dimension(names[0], scales[0], [0])]
    categories = [each for each in dimensions if isinstance(each.scale, Categories)]
    axes = [each for each in dimensions if each not in categories]
    if len(axes) + bool(categories) > 2 and not any_shape:
        raise TooManyDimensions(
            "A plot shows two covariates, or one with any categories; these points vary in "
            f"{[each.name for each in dimensions]}. Hold some still, as in "
            f"plot(fixed={{{(categories or axes)[-1].name!r}: ...}})."
        )
    return Layout(rows, queries, axes, categories)
