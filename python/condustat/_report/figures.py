"""The figures of a fit: what to draw in each."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import condustat._plots._drawing as drawing
from condustat._checks import one_of
from condustat._inputs.covariates import Covariates
from condustat._inputs.scales import Categories
from condustat._plots import Drawable, plot_estimate
from condustat._plots._layout import Dimension, Layout, TooManyDimensions, lay_out
from condustat._regression.fitted import Fitted
from condustat._report.averages import Averages
from condustat._report.effects import category_position
from condustat._types import Floats
from condustat._windows.design import Design

_CURVE_STEPS, _MAP_STEPS = 200, 80
# More curves than matplotlib has colours can't be told apart.
_MOST_CURVES, _MOST_PANELS = 10, 12
# The characters that fit along a panel's side.
_PANEL_LABEL = 32


@dataclass(frozen=True)
class Figures:
    """`values` are the estimates in the windows of `design`, which have these `widths`."""

    fitted: Fitted
    design: Design
    values: Floats
    widths: Floats
    profiles: Floats
    title: str
    comparison: bool
    neutral: float | None  # θ between equal points, if the fit compares them

    @property
    def _covariates(self) -> Covariates:
        return self.fitted.support.covariates

    def plot(
        self,
        covariate: str | None,
        ax: Any,
        by: str | None = None,
        *,
        band: str | None = "pointwise",
        confidence_level: float = 0.95,
        fixed: Mapping[str, Any] | None = None,
        **style: Any,
    ) -> Any:
        if band is not None:
            one_of("band", band, ("pointwise",))
        level = None if band is None else confidence_level
        if covariate is None and by is None and (layout := self._whole_layout(fixed)):
            return self._whole(drawing.axes_for(ax, layout), layout, level, style)
        names, held = self._covariates.names, self._held(fixed or {})
        split = None if by is None else category_position(self.fitted, by)
        free = [j for j in range(len(names)) if j != split and j not in held]
        if covariate is None and len(free) > 1:
            free = [j for j in free if j != self.fitted.hidden]
        if covariate is not None:
            free = [names.index(one_of("covariate", covariate, tuple(names[j] for j in free)))]
        elif not free:
            raise ValueError("by and fixed must leave a covariate to plot along; they leave none.")
        panels = [ax] if ax is not None else drawing.get_panels(min(len(free), _MOST_PANELS))
        for panel, j in zip(panels, free, strict=False):
            self._along(panel, j, split, held, level, dict(style))
            for label in (panel.xaxis.label, panel.yaxis.label) * (len(panels) > 1):
                lines = label.get_text().splitlines()
                label.set_text("\n".join(textwrap.fill(line, _PANEL_LABEL) for line in lines))
        if ax is None and (rest := [names[j] for j in free[_MOST_PANELS:]]):
            listed = textwrap.shorten(", ".join(rest), 200, placeholder=" ...")
            remark = f"Not shown: {listed}. Draw one with plot({rest[0]!r})."
            panels[0].figure.suptitle(drawing.as_typed(remark), fontsize="medium", wrap=True)
        return panels[0]

    def check(self, estimate: Drawable | None, ax: Any, options: dict[str, Any]) -> Any:
        if estimate is None:
            queries = lay_out(self.design, self._covariates, None, any_shape=True).queries
            ax, theta = drawing.get_axes(ax), self._predict(queries, None)[0]
            drawing.draw_agreement(ax, theta, self.values, self.title, options)
            return ax
        if not hasattr(estimate, "conf_band"):
            raise TypeError(f"estimate must be a result of estimate(); got {estimate!r:.60}.")
        own, title = estimate.covariates, drawing.quantity(estimate.functional, estimate.y_names)
        if set(own.names) != set(self._covariates.names) or title != self.title:
            raise ValueError(
                f"estimate must be of the fit's own quantity and covariates ({self.title}, on "
                f"{list(self._covariates.names)}); got {title}, on {list(own.names)}. With many "
                "covariates, leave it out."
            )
        layout = lay_out(estimate.design, own, options.get("fixed"))
        slots = np.hsplit(layout.queries, layout.queries.shape[1] // len(own.names))
        theta = self.fitted.predict(tuple(map(own.decode, slots)))
        ax = drawing.get_axes(ax)
        if len(layout.axes) == 2:
            options.pop("fixed", None)
            drawing.draw_agreement(ax, theta, estimate.value[layout.rows], title, options)
        else:
            drawing.draw_over(plot_estimate(estimate, ax, **options), layout, theta)
        return ax

    def _whole_layout(self, fixed: Mapping[str, Any] | None) -> Layout | None:
        """None if one plot can't show all the covariates."""
        if self.fitted.hidden is not None and len(self._covariates.names) > 1 and not fixed:
            return None
        reach = np.median(np.atleast_2d(self.widths), axis=0) / 2
        try:
            layout = lay_out(self.design, self._covariates, fixed, reach)
        except TooManyDimensions:
            if set(fixed or ()) - set(self._covariates.names):
                raise
            return None
        is_crowded = layout.axes and len([*layout.cells()]) > _MOST_CURVES and not fixed
        return None if is_crowded else layout

    def _whole(self, ax: Any, layout: Layout, level: float | None, style: dict[str, Any]) -> Any:
        """The fitted curves or surface, with the estimates in windows as dots."""
        # A few rows' pseudo-values may leave θ's range.
        values = self.values[layout.rows].clip(*self.fitted.bounds)
        if len(layout.axes) == 2:
            grid = _grid(layout.queries, layout.axes, _MAP_STEPS)
            theta = self._predict(grid, None)[0]
            style = drawing.colour_scale(theta, self.comparison, style)
            x, y = (grid[:, dimension.columns[0]] for dimension in layout.axes)
            image = drawing.draw_map(ax, layout, x, y, theta, self.title, style)
            drawing.draw_map_dots(ax, layout, values, image)
        elif layout.axes:
            (axis,), label = layout.axes, style.pop("label", None)
            for labels, members in layout.cells():
                grid = _grid(layout.queries[members], layout.axes, _CURVE_STEPS)
                x = drawing.positions(axis, grid[:, axis.columns[0]])
                entry = drawing.curve_label(layout, labels, label)
                colour = drawing.draw_curve(ax, x, *self._predict(grid, level), entry, style)
                dots = drawing.positions(axis, layout.along(axis)[members]), values[members]
                ax.scatter(*dots, s=12, color=colour, alpha=0.55, linewidths=0)
            drawing.finish_curves(ax, layout, self.title)
        else:
            theta, limits = self._predict(layout.queries, level)
            places = drawing.draw_categories(ax, layout, theta, limits, self.title, style)
            ax.scatter(values, places + 0.2, s=12, color="0.5", linewidths=0)
            if self.neutral is not None:
                drawing.draw_neutral(ax, self.neutral)
        return ax

    def _along(
        self,
        ax: Any,
        j: int,
        by: int | None,
        held: dict[int, float],
        level: float | None,
        style: dict[str, Any],
    ) -> None:
        """θ along one covariate, averaged over the others. On tuples, the last point moves."""
        covariates, fitted = self.fitted.support.shown, self.fitted
        shown = [j] if by is None else [j, by]
        steps = [self._steps(each) for each in shown]
        queries = np.column_stack([each.ravel() for each in np.meshgrid(*steps, indexing="ij")])
        settings = {
            position: np.broadcast_to(values, len(queries))
            for k, values in (held | dict(zip(shown, queries.T, strict=True))).items()
            for position in fitted.positions(k)
        }
        title, scale = self.title, covariates.scales[j]
        if fitted.n_slots > 1:
            start = (
                0.0
                if covariates.exact[j]
                else np.sort(self.profiles[:, j])[len(self.profiles) // 2]
            )
            settings |= dict.fromkeys(fitted.positions(j)[:-1], np.full(len(queries), start))
            title += "\nagainst " + drawing.setting(covariates.names[j], scale, start)
        weights = np.full(len(self.profiles), 1 / len(self.profiles))
        columns = list(self.profiles.T) * fitted.n_slots
        result = Averages(fitted, columns, weights, are_profiles=True).at(settings)
        limits = None if level is None else result.inference(fitted, level)[1]
        dimensions = [
            Dimension(covariates.names[k], covariates.scales[k], [i]) for i, k in enumerate(shown)
        ]
        n_axes = int(not covariates.exact[j])
        layout = Layout(np.arange(len(queries)), queries, dimensions[:n_axes], dimensions[n_axes:])
        drawing.draw_values(ax, layout, result.value, limits, title, style)
        if self.neutral is not None and not n_axes:
            drawing.draw_neutral(ax, self.neutral)

    def _steps(self, j: int) -> Floats:
        scale, period = self.fitted.support.shown.scales[j], self._covariates.periods[j]
        if isinstance(scale, Categories):
            return np.arange(len(scale.levels), dtype=np.float64)
        # The profiles leave out the far tails, whose intervals would dwarf the rest of the plot.
        (least, most), column = self.fitted.support.ends[:, j], self.profiles[:, j]
        low, high = np.clip([column.min(), column.max()], least, most)
        if period and most - least > 0.9 * period:  # Close the cycle.
            low, high = least, least + period
        elif low == high:
            low, high = least, most
        return np.linspace(low, high, _CURVE_STEPS)

    def _held(self, fixed: Mapping[str, Any]) -> dict[int, float]:
        names, scales = self._covariates.names, self._covariates.scales
        if unknown := [key for key in fixed if key not in names]:
            raise ValueError(f"fixed must have keys among {list(names)}; got {unknown[0]!r}.")
        return {
            j: Covariates((name,), True, (scales[j],)).encode({name: fixed[name]}, "fixed")[0, 0]
            for j, name in enumerate(names)
            if name in fixed
        }

    def _predict(self, queries: Floats, level: float | None) -> tuple[Floats, Floats | None]:
        points = tuple(map(self._covariates.decode, np.hsplit(queries, self.fitted.n_slots)))
        limits = None if level is None else self.fitted.predict_interval(points, level)
        return self.fitted.predict(points), limits


def _grid(queries: Floats, axes: list[Dimension], steps: int) -> Floats:
    """Even steps over the range of `queries` along `axes`; other columns stay as they are."""
    ends = [queries[:, axis.columns[0]] for axis in axes]
    mesh = np.meshgrid(*(np.linspace(each.min(), each.max(), steps) for each in ends))
    grid = np.tile(queries[0], (mesh[0].size, 1))
    for axis, values in zip(axes, mesh, strict=True):
        grid[:, axis.columns] = values.reshape(-1, 1)
    return grid
