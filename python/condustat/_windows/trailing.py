"""A window at each row of a series, over that row and earlier ones."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from condustat import _core
from condustat._checks import integer, positive_number
from condustat._inputs.column import from_array
from condustat._inputs.covariates import Covariates
from condustat._inputs.data import Data
from condustat._inputs.spans import parse_span
from condustat._inputs.tables import is_scalar
from condustat._sums.local import Options
from condustat._sums.request import Request
from condustat._sums.sample import Sample
from condustat._sums.sliding import Decay, Extent, Series

if TYPE_CHECKING:
    from condustat._functionals.statistic import Statistic
    from condustat._inputs.timeline import Timeline

# A row this many half-lives old weighs under 10⁻³⁰, the least that the sums resolve.
_HALF_LIVES = 100


@dataclass(frozen=True)
class Trailing:
    """The windows over a timeline's complete rows, one for each of all its rows."""

    series: Series
    # A window with fewer rows has no value, and nor has any before `first`.
    min_rows: int
    first: int
    description: str

    def request(
        self, statistic: Statistic, y_names: tuple[str, ...], options: Options, n_jobs: int | None
    ) -> Request:
        """The same windows as points along the rows' positions, for sums that don't slide."""
        y, weights, _, decay = self.series
        starts, ends = (rows.astype(np.float64) for rows in self.series.ranges())
        short = (ends - starts < self.min_rows) | (np.arange(len(ends)) < self.first)
        starts[short], ends[short] = -1, 0  # Before the first row.
        if len(y[0]) < statistic.order:  # A sample needs rows, and no window holds these.
            y, weights, decay = [np.ones(statistic.order)] * len(y), None, None
        z = [np.arange(len(y[0]), dtype=np.float64)]
        points, widths = [(starts + ends - 1) / 2], [(ends - starts) / 2]
        if isinstance(decay, Decay):
            z.append(z[0] if decay.clock is None else decay.clock)
            points.append(z[1][np.maximum(ends - 1, 0).astype(np.intp)])
            widths.append(np.full(len(ends), decay.halflife))
        covariates = Covariates.plain(len(z))
        data = Data(np.transpose(z), np.transpose(y), weights, None, covariates, y_names)
        options = replace(options, kernel="uniform", decay=decay is not None)
        windows = np.column_stack(points), None, np.column_stack(widths)
        return Request(statistic, Sample(data, n_jobs), *windows, options)


def read_trailing(
    timeline: Timeline,
    window: Any,
    halflife: Any,
    min_rows: Any,
    statistic: Statistic,
    n_jobs: int | None,
) -> Trailing:
    """Return the windows that the arguments of `rolling` stand for."""
    if window is not None and halflife is not None:
        raise ValueError("Give window or halflife, not both.")
    needed = 0 if min_rows is None else integer("min_rows", min_rows, 0)
    series = Series(list(timeline.y), timeline.sample_weight, timeline.n_rows, None)
    if halflife is not None:
        series, first = _decaying(series, timeline, halflife, statistic.order), needed - 1
        if timeline.kept is not None and needed:
            first = np.append(timeline.kept, timeline.n_rows)[min(first, len(timeline.kept))]
        unit = " rows" * _is_number(halflife)
        return Trailing(series, statistic.order, max(first, 0), f"half-life {halflife}{unit}")

    extent: Extent
    if window is None:
        extent, description = timeline.n_rows, "all rows so far"
    elif _is_number(window):
        extent, description = integer("window", window, 1), f"window of {window} rows"
        if extent < statistic.order:
            raise ValueError(
                f"window must hold the {statistic.order} rows that {statistic.name} needs; got "
                f"{window}."
            )
        if needed > extent:
            raise ValueError(f"min_rows must be at most window, {window}; got {min_rows}.")
        needed = extent if min_rows is None else needed
    else:
        ticks, span = _in_ticks(timeline, window, "window")
        extent = _core.trailing_ranges(ticks, min(math.ceil(span), 2**64 - 1), n_jobs)
        description = f"window of {window}"
    series = series._replace(extent=_among_complete_rows(timeline, extent))
    return Trailing(series, min(max(needed, statistic.order), timeline.n_rows + 1), 0, description)


def _among_complete_rows(timeline: Timeline, extent: Extent) -> Extent:
    """Renumber windows that end at each of all the rows."""
    n = timeline.n_rows
    if timeline.kept is None:
        return min(extent, n) if isinstance(extent, int) else extent
    before = np.zeros(n + 1, np.uint32)
    before[timeline.kept + 1] = 1
    np.cumsum(before, out=before)
    if isinstance(extent, int):
        count = min(extent, n)
        return np.concatenate([np.zeros(count - 1, np.uint32), before[: n + 1 - count]]), before[1:]
    return before[extent[0]], before[1:]


def _decaying(series: Series, timeline: Timeline, halflife: Any, order: int) -> Series:
    """Each window reaches `_HALF_LIVES` behind the oldest row of its heaviest tuple."""
    if _is_number(halflife):
        length = positive_number("halflife", halflife)
        if timeline.kept is None and _HALF_LIVES * length >= 1:
            count = int(min(_HALF_LIVES * length + order, timeline.n_rows))
            return series._replace(extent=count, profile=Decay(None, length))
        ticks = np.arange(timeline.n_rows)
    else:
        ticks, span = _in_ticks(timeline, halflife, "halflife")
        length = float(span)
    ticks = ticks if timeline.kept is None else ticks[timeline.kept]
    # A longer gap would change no digit, and could take the earlier weights out of range.
    steps = np.diff(ticks, prepend=ticks[:1]).view(np.uint64)
    clock = np.cumsum(np.minimum(steps, _HALF_LIVES * length))
    by_oldest = np.searchsorted(clock, clock - _HALF_LIVES * length).astype(np.uint32)
    by_end = np.concatenate([np.zeros(order, np.uint32), by_oldest])
    ends = series._replace(extent=_among_complete_rows(timeline, 1)).ranges()[1]
    return series._replace(extent=(by_end[ends], ends), profile=Decay(clock, length))


def _is_number(length: Any) -> bool:
    # NumPy counts a time span as an integer.
    return isinstance(length, Real) and not isinstance(length, np.timedelta64)


def _in_ticks(timeline: Timeline, span: Any, argument: str) -> tuple[NDArray[np.int64], Fraction]:
    """The times as integers, and a time span in their unit."""
    given = span
    if isinstance(span, str):
        span = parse_span(span, argument)
    column = from_array(np.ravel(span)) if is_scalar(span) else None
    if column is None or column.kind != "time spans" or _unit(column.values) is None:
        raise TypeError(
            f'{argument} must be a number of rows, or a time span such as "30D"; got {given!r}.'
        )
    if timeline.times is None or timeline.times.kind == "numbers":
        raise ValueError(
            f"{argument} is a time span, so the rows need dates: pass them as on, or give y a "
            "pandas date index."
        )
    if column.missing[0] or (count := int(column.values.view(np.int64)[0])) <= 0:
        raise ValueError(f"{argument} must be positive; got {given!r}.")
    times = timeline.times.values
    if _unit(times) is None:  # Months and years.
        times = times.astype(f"{times.dtype.kind}8[s]")
    return times.view(np.int64), count * Fraction(_unit(column.values) or 1) / (_unit(times) or 1)


def _unit(times: NDArray[Any]) -> Fraction | None:
    """The seconds in one tick, or None if that is no fixed length."""
    name, count = np.datetime_data(times.dtype)
    whole = {"W": 604_800, "D": 86_400, "h": 3600, "m": 60, "s": 1}
    parts = ("ms", "us", "ns", "ps", "fs", "as")
    if name in parts:
        return Fraction(count, 1000 ** (1 + parts.index(name)))
    return Fraction(count * whole[name]) if name in whole else None
