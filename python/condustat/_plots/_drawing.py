"""The matplotlib calls that the plots share."""

from __future__ import annotations

from typing import Any

import numpy as np

from condustat._extras import require
from condustat._functionals.statistic import Statistic
from condustat._inputs.scales import Dates, Spans
from condustat._inputs.tables import default_names
from condustat._plots._layout import Dimension, Layout
from condustat._types import Floats

BAND = {"alpha": 0.2, "linewidth": 0}


def get_axes(ax: Any) -> Any:
    if ax is not None:
        return ax
    return require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]


def as_typed(text: str) -> str:
    """Keep matplotlib from reading $...$ as a formula, or hiding a label that starts with _."""
    return "\N{ZERO WIDTH SPACE}" * text.startswith("_") + text.replace("$", r"\$")


def quantity(statistic: Statistic, y_names: tuple[str, ...]) -> str:
    """The label of the estimated quantity, such as "Gini index of wage"."""
    title = statistic.title or statistic.name
    if y_names == default_names("y", len(y_names)):
        return as_typed(title.partition(" of {")[0])
    if statistic.title and "{" in title:
        return as_typed(title.format(*y_names))
    return as_typed(f"{title} of {' and '.join(y_names)}")


def positions(dimension: Dimension, values: Floats) -> Any:
    """Encoded values as matplotlib takes them."""
    return dimension.scale.decode(values) if isinstance(dimension.scale, Dates) else values


def label_axis(axis: Any, dimension: Dimension) -> None:
    scale, name = dimension.scale, as_typed(dimension.name)
    if isinstance(scale, Dates):
        dates = require("matplotlib.dates", "plot")
        locator = dates.AutoDateLocator(scale.zone, minticks=3, maxticks=7)
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator, scale.zone))
    axis.set_label_text(f"{name} (days)" if type(scale) is Spans else name)


def curve_label(layout: Layout, labels: list[str], label: str | None) -> str | None:
    """The legend entry of one curve: the caller's `label`, then its categories."""
    parts = [f"{d.name} = {text}" for d, text in zip(layout.categories, labels, strict=True)]
    return ", ".join([*filter(None, [label]), *map(as_typed, parts)]) or None


def finish_curves(ax: Any, layout: Layout, title: str) -> None:
    label_axis(ax.xaxis, layout.axes[0])
    ax.set_ylabel(title)
    ax.margins(x=0.01)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False)


def draw_categories(
    ax: Any, layout: Layout, values: Floats, limits: Floats | None, title: str, style: Any
) -> Floats:
    """Draw a row for each category, with a dot and its interval. Return each query's row."""
    places, ticks = np.empty(len(values)), []
    for place, (labels, members) in enumerate(layout.cells()):
        places[members] = place
        ticks.append(as_typed(", ".join(labels)))
    (dots,) = ax.plot(values, places, **{"marker": "o", "linestyle": "none", **style})
    if limits is not None:
        ax.hlines(places, *limits.T, color=dots.get_color())
    ax.set_yticks(range(len(ticks)), ticks)
    ax.set_ylim(len(ticks) - 0.5, -0.5)
    ax.set_ylabel(as_typed(", ".join(dimension.name for dimension in layout.categories)))
    ax.set_xlabel(title)
    if style.get("label"):
        ax.legend(frameon=False)
    return places


def colour_scale(values: Floats, comparison: bool, style: dict[str, Any]) -> dict[str, Any]:
    """Diverging colours where values lie on both sides of the neutral one; `style` overrides."""
    finite, neutral = values[np.isfinite(values)], 0.5 if comparison else 0.0
    if "norm" in style or not len(finite):
        return style
    low, high = finite.min(), finite.max()
    if low < neutral < high:
        reach = max(neutral - low, high - neutral)
        return {"cmap": "RdBu_r", "vmin": neutral - reach, "vmax": neutral + reach, **style}
    return {"vmin": low, "vmax": high, **style}


def draw_map(
    ax: Any, layout: Layout, x: Floats, y: Floats, values: Floats, title: str, style: Any
) -> Any:
    """Draw a heat map if the points fill most of a grid, and coloured dots otherwise."""
    across, up = layout.axes
    (xs, column), (ys, row) = (np.unique(v, return_inverse=True) for v in (x, y))
    if len(xs) * len(ys) <= 2 * len(values):
        grid = np.full((len(ys), len(xs)), np.nan)
        grid[row, column] = values
        edges = positions(across, _edges(xs)), positions(up, _edges(ys))
        image = ax.pcolormesh(*edges, grid, **{"rasterized": True, **style})
    else:
        image = ax.scatter(positions(across, x), positions(up, y), c=values, **style)
    ax.figure.colorbar(image, ax=ax, label=title)
    label_axis(ax.xaxis, across)
    label_axis(ax.yaxis, up)
    return image


def _edges(centres: Floats) -> Floats:
    middles = (centres[1:] + centres[:-1]) / 2
    return np.hstack([2 * centres[0] - middles[0], middles, 2 * centres[-1] - middles[-1]])
