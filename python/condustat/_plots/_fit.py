"""The plots of a fitted `UStatRegression`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from condustat._checks import one_of
from condustat._functionals.catalogue import resolve
from condustat._plots import _drawing as drawing
from condustat._plots._layout import Dimension, Layout, lay_out
from condustat._types import Floats

if TYPE_CHECKING:
    from condustat._regression.estimator import UStatRegression

_CURVE_STEPS, _MAP_STEPS = 200, 80
_MOST_NAMED_TERMS = 10


def plot_fit(
    model: UStatRegression,
    ax: Any = None,
    *,
    band: str | None = "pointwise",
    confidence_level: float = 0.95,
    fixed: Mapping[str, Any] | None = None,
    **style: Any,
) -> Any:
    """Draw the fitted curves or surface, with the first-step estimates as dots."""
    if band is not None:
        one_of("band", band, ("pointwise",))
    widths = np.atleast_2d(model.covariates_.encode_bandwidth(model.bandwidth_))
    layout = lay_out(model.design_, model.covariates_, fixed, reach=np.median(widths, axis=0) / 2)
    ax = drawing.get_axes(ax)
    statistic, first_step = resolve(model.functional), model.first_step_[layout.rows]
    title = drawing.quantity(statistic, model.y_names_)

    def predict(queries: Floats) -> tuple[Floats, Floats | None]:
        slots = np.hsplit(queries, queries.shape[1] // len(model.covariates_.names))
        points = [model.covariates_.decode(slot) for slot in slots]
        if band is None or len(layout.axes) == 2:
            return model.predict(*points), None
        limits = model.predict_interval(*points, confidence_level=confidence_level)
        return model.predict(*points), limits

    if len(layout.axes) == 2:
        grid = _grid(layout.queries, layout.axes, _MAP_STEPS)
        fitted = predict(grid)[0]
        style = drawing.colour_scale(fitted, statistic.comparison, style)
        x, y = (grid[:, dimension.columns[0]] for dimension in layout.axes)
        image = drawing.draw_map(ax, layout, x, y, fitted, title, style)
        _draw_map_dots(ax, layout, first_step, image)
    elif layout.axes:
        (axis,), label = layout.axes, style.pop("label", None)
        for labels, members in layout.cells():
            grid = _grid(layout.queries[members], layout.axes, _CURVE_STEPS)
            fitted, limits = predict(grid)
            x = drawing.positions(axis, grid[:, axis.columns[0]])
            (line,) = ax.plot(x, fitted, label=drawing.curve_label(layout, labels, label), **style)
            if limits is not None:
                ax.fill_between(x, *limits.T, color=line.get_color(), **drawing.BAND)
            dots = drawing.positions(axis, layout.along(axis)[members]), first_step[members]
            ax.scatter(*dots, s=12, color=line.get_color(), alpha=0.55, linewidths=0)
        drawing.finish_curves(ax, layout, title)
    else:
        places = drawing.draw_categories(ax, layout, *predict(layout.queries), title, style)
        ax.scatter(first_step, places + 0.2, s=12, color="0.5", linewidths=0)
    return ax


def plot_path(model: UStatRegression, ax: Any = None) -> Any:
    """Draw each coefficient against the penalty, and mark the penalty that was used."""
    path = model.path_
    # Scaled, the coefficients of terms in different units can share an axis.
    lam, coef = path.lam[path.lam > 0], path.coef[path.lam > 0] * path.scale
    # Leave out most of the tail, where the fit has reached least squares.
    moving = np.abs(coef - coef[-1:]).max(axis=1) > 0.002 * np.abs(coef).max(initial=0)
    shown = moving | (lam >= model.lam_ / 10) if model.lam_ > 0 else moving
    lam, coef = lam[shown], coef[shown]
    ax = drawing.get_axes(ax)
    # Name the terms of the fit, then those that enter the path first.
    ranking = np.lexsort((-np.count_nonzero(coef, axis=0), model.coef_ == 0))
    for term in np.sort(ranking[:_MOST_NAMED_TERMS]):
        look = {"linewidth": 2} if model.coef_[term] else {"linewidth": 1, "linestyle": "--"}
        ax.plot(lam, coef[:, term], label=drawing.as_typed(str(model.terms_[term])), **look)
    ax.plot(lam, coef[:, ranking[_MOST_NAMED_TERMS:]], color="0.75", linewidth=0.8, zorder=1)
    if model.lam_ > 0:
        ax.axvline(model.lam_, color="0.3", linestyle=":", label=f"lam = {model.lam_:.3g}")
    ax.set(
        xscale="log", xlabel="Penalty (lam)", ylabel="Coefficient × standard deviation of its term"
    )
    ax.legend(frameon=False, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))
    return ax


def _grid(queries: Floats, axes: list[Dimension], steps: int) -> Floats:
    """Even steps over the range of `queries` along `axes`; other columns stay as they are."""
    ends = [queries[:, axis.columns[0]] for axis in axes]
    mesh = np.meshgrid(*(np.linspace(each.min(), each.max(), steps) for each in ends))
    grid = np.tile(queries[0], (mesh[0].size, 1))
    for axis, values in zip(axes, mesh, strict=True):
        grid[:, axis.columns] = values.reshape(-1, 1)
    return grid


def _draw_map_dots(ax: Any, layout: Layout, values: Floats, image: Any) -> None:
    """Dots share the surface's colours, so one that stands out is one that the fit misses."""
    x, y = (drawing.positions(axis, layout.along(axis)) for axis in layout.axes)
    size = min(30.0, 8000 / len(values))
    colours = {"c": values, "cmap": image.cmap, "norm": image.norm}
    outline = 0.3 if size > 8 else 0.0  # Dense outlines would hide the surface.
    ax.scatter(x, y, s=size, edgecolors="0.25", linewidths=outline, **colours)
