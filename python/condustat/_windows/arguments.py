"""Turn the `at` and `bandwidth` arguments into queries, and report those that failed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from condustat._checks import one_of
from condustat._sums.kernels import KERNELS
from condustat._types import Flags, Floats
from condustat._warnings import warn
from condustat._windows.design import Design
from condustat._windows.points import automatic_design

if TYPE_CHECKING:
    from condustat._functionals.statistic import Statistic
    from condustat._inputs.covariates import Covariates
    from condustat._inputs.data import Data
    from condustat._sums.local import Options

_AUTOMATIC = ("diagonal", "tuples")


def is_on_tuples(at: Any, statistic: Statistic) -> bool:
    if isinstance(at, Design):
        return at.indices is not None
    return statistic.comparison if at is None else isinstance(at, str) and at == "tuples"


def read_design(
    at: Any, statistic: Statistic, data: Data, argument: str = "at", reach: Floats | None = None
) -> tuple[Design, Floats]:
    """Return the design that `at` stands for, and its encoded points."""
    if at is None:
        at = "tuples" if statistic.comparison else "diagonal"
    if isinstance(at, str) and not _is_point(at, data.covariates):
        one_of(argument, at, _AUTOMATIC)
        design, points = automatic_design(data, statistic.order if at == "tuples" else None, reach)
    else:
        design, points = at if isinstance(at, Design) else Design.diagonal(at), None
    if design.indices is not None:
        statistic.check(data.y, design.indices.shape[1])
    if points is None:
        points = design.encode(data.covariates, argument)
    if design.indices is None and len(points) != len(design):
        # A flat list of p values was one point.
        design = Design([design.points])
    return design, points


def is_automatic(bandwidth: Any) -> bool:
    return isinstance(bandwidth, str) and bandwidth == "auto"


def read_bandwidth(bandwidth: Any, covariates: Covariates, n_points: int) -> Floats:
    """Return a given bandwidth as a (p,) array, or with one row a point."""
    return for_points(covariates.encode_bandwidth(bandwidth), n_points)


def for_points(widths: Floats, n_points: int) -> Floats:
    if widths.ndim == 2 and len(widths) != n_points:
        raise ValueError(
            "bandwidth must be a number, one for each covariate, or one row for each of the "
            f"{n_points} points; got {len(widths)} rows."
        )
    return widths


def warn_undefined(statistic: Statistic, undefined: Flags, empty: Flags, options: Options) -> None:
    """Give one warning that counts the NaN estimates by cause."""
    total, n_empty = len(undefined), int(empty.sum())
    n_degenerate = int((undefined & ~empty).sum())
    causes = []
    if n_empty:
        causes.append(
            f"{n_empty:,} of {total:,} estimates are NaN because a window holds too few rows "
            f"({statistic.name} needs {statistic.order}). Use a larger bandwidth, or points "
            "nearer the data."
        )
    if n_degenerate:
        signed = options.degree > 0 or KERNELS[options.kernel].order > 2
        negative = (
            ", or when negative weights (degree > 0, kernels of order 4) make a variance negative"
        )
        causes.append(
            f"{n_degenerate:,} of {total:,} estimates are NaN because {statistic.name} is "
            f"undefined in their windows, as when {statistic.undefined_when}{negative * signed}. "
            "Check y, or use a larger bandwidth."
        )
    warn(" ".join(causes))


def _is_point(at: str, covariates: Covariates) -> bool:
    """Text can also be one point: a category or a date."""
    return at not in _AUTOMATIC and bool(covariates.exact.all() or at[:1].isdigit())


class Adjust(NamedTuple):
    """Whether to take out the margins, and the user's regressor for what their splines leave."""

    is_on: bool
    regressor: Any = None


def read_adjust(adjust: object, automatic: bool, on_tuples: bool) -> Adjust:
    """By default the margins go with an `automatic` bandwidth."""
    if isinstance(adjust, str):
        one_of("adjust", adjust, ("auto",))
        return Adjust(automatic and not on_tuples)
    is_regressor = all(hasattr(adjust, name) for name in ("fit", "predict", "get_params"))
    if isinstance(adjust, type) or not (is_regressor or isinstance(adjust, bool | np.bool_)):
        raise TypeError(
            f"adjust must be True, False, 'auto' or a scikit-learn regressor; got {adjust!r}."
        )
    if (is_regressor or adjust) and on_tuples:
        raise ValueError(
            "adjust must be False or 'auto' on tuples of different points, whose value depends on "
            f"the margins of y; got {adjust!r}."
        )
    return Adjust(True, adjust) if is_regressor else Adjust(bool(adjust))
