"""From the `at` and `bandwidth` of `estimate` and `pairwise` to a request."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from condustat import _core
from condustat._curve.windows import automatic_windows
from condustat._functionals.statistic import Statistic
from condustat._inputs.covariates import ONE_CATEGORY, Covariates
from condustat._inputs.data import Data
from condustat._sums.kernels import KERNELS
from condustat._sums.local import Options
from condustat._sums.request import Request
from condustat._sums.sample import Sample
from condustat._types import Flags, Floats, Indices
from condustat._windows.arguments import for_points, is_automatic, read_design
from condustat._windows.design import Design

# For each query of a design, its place among those of a request.
Places = Indices | slice
IN_ORDER = slice(None)


def flags_as_groups(data: Data, bandwidth: Any) -> Data:
    """A frame's column of 0 and 1 is two categories, as booleans are, unless it is given a width.

    An array's stays a number, so that points for an array come back as one.
    """
    flagged = data.covariates.with_flags(data.z) if data.covariates.named else data.covariates
    if flagged is data.covariates:
        return data
    if not is_automatic(bandwidth):
        with suppress(ValueError):
            data.covariates.encode_bandwidth(bandwidth)
            return data
    return replace(data, covariates=flagged)


def read_queries(
    statistic: Statistic,
    sample: Sample,
    at: Any,
    bandwidth: Any,
    options: Options,
    choose: Callable[[], tuple[Floats, Flags]],
) -> tuple[Request, Design, Places]:
    """`choose` gives the automatic bandwidth. Automatic points follow it, and never the reverse.

    The request holds a repeated point once.
    """
    if sample.covariates is ONE_CATEGORY:
        request = Request(statistic, sample, np.zeros((1, 1)), None, np.zeros(1), options)
        return request, Design([*ONE_CATEGORY.levels(0)]), IN_ORDER
    is_given = not (at is None or isinstance(at, str))
    # A mistake in the points shouldn't wait for the search.
    given = read_design(at, statistic, sample.data) if is_given else None
    apart = None
    if is_automatic(bandwidth):
        widths, apart = choose()
    else:
        widths = sample.covariates.encode_bandwidth(bandwidth)
    design, points = given or read_design(at, statistic, sample.data, reach=_reach(widths, options))
    widths = for_points(widths, len(points))
    request = Request(statistic, sample, points, design.indices, widths, options)
    request, places = _without_repeats(request)
    return request if apart is None else automatic_windows(request, apart), design, places


def query_columns(
    covariates: Covariates, points: Floats, tuples: Indices | None, queries: Any
) -> dict[str, Any]:
    """The covariates of some queries, as a table shows them."""
    if tuples is None:
        return dict(covariates.decode(points[queries]))
    return {
        covariates.in_slot(name, slot): column
        for slot, rows in enumerate(tuples[queries].T)
        for name, column in covariates.decode(points[rows]).items()
    }


def _reach(widths: Floats, options: Options) -> Floats | None:
    kernel = KERNELS[options.kernel]
    return widths * (1 if kernel.compact else kernel.reach) if widths.ndim == 1 else None


def _without_repeats(request: Request) -> tuple[Request, Places]:
    _, _, points, tuples, widths, options = request
    # The core merges equal tuples itself, and each query samples tuples of its own.
    if tuples is not None or options.n_tuples is not None:
        return request, IN_ORDER
    firsts, places = _core.distinct_rows(
        points if widths.ndim == 1 else np.hstack([points, widths])
    )
    return (request, IN_ORDER) if len(firsts) == len(points) else (request.select(firsts), places)
