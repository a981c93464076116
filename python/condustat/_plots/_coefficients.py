"""Plots of a model's coefficients."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from condustat._plots import _drawing as drawing
from condustat._types import Floats

_MOST_NAMED_TERMS = 10


def plot_coefficients(
    ax: Any, names: Sequence[str], coef: Floats, limits: Floats, title: str, style: dict[str, Any]
) -> Any:
    """Draw a dot and an interval for each term, beside a line at zero."""
    ax = drawing.get_axes(ax, n_rows=len(names))
    drawing.draw_rows(ax, names, np.arange(len(names)), coef, limits, style)
    ax.axvline(0, **drawing.REFERENCE)
    ax.set_xlabel(title)
    return ax


def plot_path(
    ax: Any, names: Sequence[str], lam: Floats, path: Floats, used: float, coef: Floats
) -> Any:
    """Draw each column of `path` against the penalty. Mark the one `used`, which gave `coef`."""
    lam, path = lam[lam > 0], path[lam > 0]
    # Leave out most of the tail, where the fit has reached least squares.
    moving = np.abs(path - path[-1:]).max(axis=1) > 0.002 * np.abs(path).max(initial=0)
    shown = moving | (lam >= used / 10) if used > 0 else moving
    lam, path = lam[shown], path[shown]
    ax = drawing.get_axes(ax)
    # Name the terms of the fit, then those that enter the path first.
    ranking = np.lexsort((-np.count_nonzero(path, axis=0), coef == 0))
    for term in np.sort(ranking[:_MOST_NAMED_TERMS]):
        look = {"linewidth": 2} if coef[term] else {"linewidth": 1, "linestyle": "--"}
        ax.plot(lam, path[:, term], label=drawing.as_typed(names[term]), **look)
    ax.plot(lam, path[:, ranking[_MOST_NAMED_TERMS:]], color="0.75", linewidth=0.8, zorder=1)
    if used > 0:
        ax.axvline(used, color="0.3", linestyle=":", label=f"lam = {used:.3g}")
    ax.set(
        xscale="log", xlabel="Penalty (lam)", ylabel="Coefficient × standard deviation of its term"
    )
    ax.legend(frameon=False, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))
    return ax
