"""How each kind of covariate maps to the floats that the sums use, and back."""

import datetime as dt
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from condustat._inputs.column import Column, from_array
from condustat._inputs.spans import parse_span
from condustat._types import Floats

_DAY = np.timedelta64(1, "D")
_EPOCH = np.datetime64("1970-01-01")
_MICROSECONDS_A_DAY = 86_400e6


@dataclass(frozen=True)
class Numbers:
    """Numbers stand for themselves."""

    def encode(self, column: Column, where: str) -> Floats:
        if column.kind != "numbers":
            raise TypeError(f"{where} must hold numbers; got {column.describe_content()}.")
        return column.values.astype(np.float64, copy=False)

    def decode(self, values: Floats) -> NDArray[Any]:
        return values

    def encode_width(self, column: Column, where: str) -> Floats:
        return self.encode(column, where)

    def decode_width(self, widths: Floats) -> NDArray[Any]:
        return widths


@dataclass(frozen=True)
class Spans:
    """Time spans are held in days.

    Hours are no exact fraction of a day. `slack` widens a window by their rounding error, so that
    a row exactly one bandwidth away is always inside.
    """

    slack: float

    def encode(self, column: Column, where: str) -> Floats:
        return _span_in_days(column, where)

    def decode(self, values: Floats) -> NDArray[Any]:
        return _days_as_span(values)

    def encode_width(self, column: Column, where: str) -> Floats:
        days = _span_in_days(column, where)
        return np.where(days > 0, days + self.slack, days)

    def decode_width(self, widths: Floats) -> NDArray[Any]:
        return _days_as_span(widths - self.slack)


@dataclass(frozen=True)
class Dates(Spans):
    """Dates are held as the span since 1970-01-01, in UTC if they have a time zone.

    If `local`, they are held as that zone's clock shows them, which is what a cycle follows.
    """

    zone: dt.tzinfo | None
    local: bool = False

    def encode(self, column: Column, where: str) -> Floats:
        if column.levels:
            column = _parse_dates(column, where)
        if column.kind != "dates":
            raise TypeError(f"{where} must hold dates; got {column.describe_content()}.")
        if (column.zone is None) != (self.zone is None):
            raise TypeError(
                f"{where} must hold dates {'with' if self.zone else 'without'} a time zone, like "
                f"the data; got dates {'in ' + str(column.zone) if column.zone else 'without one'}."
            )
        days = _in_days(column.values)
        return self.on_local_clock(days)[1] if self.local else days

    def on_local_clock(self, instants: Floats) -> tuple["Dates", Floats]:
        """The local scale, and days in UTC on it."""
        spans = _days_as_span(instants)
        days = _in_days(spans + self._offsets(_EPOCH + spans))
        return Dates(_slack(days), self.zone, local=True), days

    def decode(self, values: Floats) -> NDArray[Any]:
        dates: NDArray[Any] = _EPOCH + _days_as_span(values)
        if self.zone is None:
            return dates
        if self.local:  # The offset is that of the instant, which a first guess comes near.
            dates = dates - self._offsets(dates - self._offsets(dates))
        return np.array(self._in_zone(dates))

    def _in_zone(self, instants: NDArray[Any]) -> list[dt.datetime]:
        return [d.replace(tzinfo=dt.UTC).astimezone(self.zone) for d in instants.tolist()]

    def _offsets(self, instants: NDArray[Any]) -> NDArray[np.timedelta64]:
        """The local clock less UTC. Only on days when it changes is each instant looked up."""

        def look_up(moments: NDArray[Any]) -> NDArray[np.timedelta64]:
            dates = self._in_zone(moments.astype("datetime64[us]"))
            return np.array([date.utcoffset() for date in dates], "timedelta64[us]")

        days, places = np.unique(instants.astype("datetime64[D]"), return_inverse=True)
        at_start = look_up(days)
        offsets, changing = at_start[places], (at_start != look_up(days + _DAY))[places]
        offsets[changing] = look_up(instants[changing])
        return offsets


@dataclass(frozen=True)
class Categories:
    """Labels are held as their positions in `levels`, and matched exactly.

    `order` ranks all the declared labels, if the categories are ordered.
    """

    levels: tuple[Hashable, ...]
    order: tuple[Hashable, ...] = field(default=(), compare=False)

    def encode(self, column: Column, where: str) -> Floats:
        distinct, positions = column.factorize()
        if column.levels:
            labels = [column.levels[code] for code in distinct]
        elif column.kind == "dates":
            labels = Dates(0.0, column.zone).decode(_in_days(distinct)).tolist()
        else:
            labels = distinct.tolist()
        code_of = {level: code for code, level in enumerate(self.levels)}
        for label in labels:
            if not isinstance(label, Hashable) or label not in code_of:
                shown = ", ".join(map(repr, self.levels[:10])) + ", ..." * (len(self.levels) > 10)
                raise ValueError(f"{where} must hold known categories ({shown}); got {label!r}.")
        return np.array([code_of[label] for label in labels], np.float64).take(positions)

    def decode(self, values: Floats) -> NDArray[Any]:
        plain = all(issubclass(kind, int | float) for kind in {*map(type, self.levels)})
        levels = np.array(self.levels) if plain else np.fromiter(self.levels, object)
        return levels[values.astype(np.intp)]

    def encode_width(self, column: Column, where: str) -> Floats:
        if column.kind != "numbers" or column.values[~column.missing].any():
            raise ValueError(f"{where} must be 0 or left out: categories are matched exactly.")
        return np.zeros(len(column))

    def decode_width(self, widths: Floats) -> NDArray[Any]:
        return widths


Scale = Numbers | Spans | Dates | Categories


def learn_scale(column: Column, where: str) -> tuple[Scale, Floats]:
    """The scale of a complete column of z, and the column on that scale."""
    if column.kind == "numbers":
        return Numbers(), exact_floats(column, where)
    if column.kind == "categories":
        used, codes = column.factorize(np.float64)
        order = (column.order or column.levels) if column.ordered else ()
        levels = tuple(map(column.levels.__getitem__, used.tolist()))
        return Categories(levels, order), codes
    if column.kind == "objects":
        raise TypeError(
            f"{where} holds {column.describe_content()}. This argument must be all strings, all "
            "numbers or all dates."
        )
    days = _in_days(column.values)
    slack = _slack(days)
    if np.ptp(days) < 1e6 * slack and column.values.min() != column.values.max():
        raise ValueError(
            f"{where} spans {np.ptp(column.values)}, but dates are held to about a microsecond. "
            "Subtract the first date, and pass the time spans."
        )
    return (Dates(slack, column.zone) if column.kind == "dates" else Spans(slack)), days


def is_rounded(column: Column) -> bool:
    """Whether a column of numbers has integers that float64 can't hold."""
    values = column.values
    return values.dtype.kind != "f" and max(int(values.max()), -int(values.min())) > 2**53


def exact_floats(column: Column, where: str) -> Floats:
    """A complete column of numbers as float64, unless rounding would change the results."""
    if is_rounded(column):
        low, high = int(column.values.min()), int(column.values.max())
        if 0 < (high - low) * 2**53 < max(high, -low) * 10**9:
            raise ValueError(
                f"{where} has integers from {low} to {high}, too close together for float64 at "
                f"that size. Subtract {low} first."
            )
    return np.require(column.values, np.float64, "A")


def _slack(days: Floats) -> float:
    return 0.0 if (days == np.rint(days)).all() else 2 * float(np.spacing(np.abs(days).max()))


def _parse_date(text: str) -> dt.datetime:
    """A month stands for its first day, as a period does."""
    return dt.datetime.fromisoformat(text + "-01" * (len(text) == len("2024-12")))


def _parse_dates(column: Column, where: str) -> Column:
    try:
        levels = [_parse_date(v) if isinstance(v, str) else v for v in column.levels]
    except ValueError as error:
        raise ValueError(f"{where} must hold dates, or text like '2024-12-31': {error}.") from None
    return from_array(np.fromiter(levels, object)).take(column.values)


def _span_in_days(column: Column, where: str) -> Floats:
    if column.levels and all(isinstance(level, str) for level in column.levels):
        spans = np.array([parse_span(str(level), where) for level in column.levels])
        return _in_days(spans[column.values])
    if column.kind != "time spans" or np.datetime_data(column.values.dtype)[0] == "generic":
        raise TypeError(
            f"{where} must be a time span with a unit, such as '30D' or "
            f"datetime.timedelta(days=30); got {column.describe_content()}."
        )
    return _in_days(column.values)


def _in_days(times: NDArray[Any]) -> Floats:
    """Whole days and the rest apart, so that the result doesn't depend on NumPy's unit."""
    if np.datetime_data(times.dtype)[0] in ("Y", "M"):
        times = times.astype(f"{times.dtype.kind}8[s]")
    days, rest = np.divmod(times - _EPOCH if times.dtype.kind == "M" else times, _DAY)
    return np.asarray(days + rest / _DAY)


def _days_as_span(days: Floats) -> NDArray[np.timedelta64]:
    whole = np.floor(days)
    rest = np.rint((days - whole) * _MICROSECONDS_A_DAY)
    return np.asarray(whole.astype("timedelta64[D]") + rest.astype("timedelta64[us]"))
