"""One column of a user's data, in a form that doesn't depend on the library that held it."""

import datetime as dt
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Literal, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from condustat import _core
from condustat._inputs.spans import parse_span
from condustat._inputs.text import all_composed, describe_labels, misread
from condustat._types import Flags, Indices

Kind = Literal["numbers", "dates", "time spans", "categories", "objects"]


class Recipe(Protocol):
    """Computes a column from some others, which may have missing values."""

    @property
    def columns(self) -> tuple[str, ...]: ...

    def derive(self, given: Mapping[str, "Column"]) -> "Column": ...


@dataclass(frozen=True)
class Column:
    """Values at full precision, with what is needed to interpret them.

    `values` holds numbers, datetime64 (in UTC if there is a `zone`), timedelta64, or for categories
    codes into `levels`. It is arbitrary where `missing` is set. "objects" are a mix of types, held
    like categories, that only group labels may be.
    """

    kind: Kind
    values: NDArray[Any]
    missing: Flags
    name: str | None = None
    levels: tuple[Hashable, ...] = ()
    ordered: bool = False
    zone: dt.tzinfo | None = None
    is_text: bool = False  # categories that the user didn't declare as such
    order: tuple[Hashable, ...] = ()  # of ordered categories, if `levels` has another
    recipe: Recipe | None = None  # how new rows get this column

    def __len__(self) -> int:
        return len(self.values)

    @property
    def is_boolean(self) -> bool:
        """Whether the codes are 0 for False and 1 for True."""
        return self.levels == (False, True) and isinstance(self.levels[0], bool)

    def take(self, rows: Flags | Indices) -> Self:
        """The same column, at some of its rows."""
        return replace(self, values=self.values[rows], missing=self.missing[rows])

    def with_gaps(self, missing: Flags) -> Self:
        """This column spread over the rows where `missing` isn't set."""
        if not missing.any():
            return self
        values, gaps = np.zeros(len(missing), self.values.dtype), missing.copy()
        values[~missing], gaps[~missing] = self.values, self.missing
        return replace(self, values=values, missing=gaps)

    def keeping_infinities(self) -> Self:
        """The same column, with inf and -inf as values rather than as missing."""
        if self.values.dtype.kind != "f" or not self.missing.any():
            return self
        return replace(self, missing=self.missing & ~np.isinf(self.values))

    def with_composed_labels(self) -> Self:
        """The same column, with one label for all the Unicode forms of each."""
        if self.kind != "categories" or (labels := all_composed(self.levels)) == self.levels:
            return self
        levels = tuple(sorted({*labels}) if self.is_text else dict.fromkeys(labels))
        code_of = {level: code for code, level in enumerate(levels)}
        codes = np.array([code_of[label] for label in labels])[self.values]
        return replace(self, values=codes, levels=levels)

    def describe_content(self) -> str:
        """How an error message refers to what this column holds."""
        if (self.is_text or self.kind == "objects") and (content := misread(self.levels)):
            return content
        if self.kind == "objects":
            return "values of type " + ", ".join(sorted({type(v).__name__ for v in self.levels}))
        if self.is_boolean:
            return "booleans"
        if self.kind == "categories" and self.levels:
            return describe_labels(self.levels)
        return self.kind

    def factorize(self, dtype: type = np.intp) -> tuple[NDArray[Any], NDArray[Any]]:
        """The distinct values in order, and each row's position among them."""
        values = self.values
        if values.dtype.kind in "iu" and len(values) and values.min() >= 0:  # noqa: SIM102
            if values.max() <= min(4 * len(values), 2**31):  # A table is much faster than sorting.
                used = _core.first_positions(np.require(values, np.uint32, ["C", "A"])) >= 0
                if used.all():
                    return np.arange(len(used)), values.astype(dtype)
                return np.flatnonzero(used), (np.cumsum(used) - 1).astype(dtype)[values]
        distinct, places = np.unique(values, return_inverse=True)
        return distinct, places.astype(dtype, copy=False)


def is_identifier(codes: NDArray[Any]) -> bool:
    """Whether these labels have under two rows each."""
    return 2 * len(np.unique(codes)) > len(codes)


def is_indicator(values: NDArray[Any]) -> bool:
    """Whether these numbers are all 0 or 1."""
    return bool(len(values) and values[0] in (0, 1) and ((values == 0) | (values == 1)).all())


def from_array(array: NDArray[Any]) -> Column:
    """Read a one-dimensional NumPy array, masked or not."""
    if type(array) is not np.ndarray:
        masked = np.ma.getmaskarray(array)
        return from_array(np.asarray(array)[~masked]).with_gaps(masked)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    complete = np.zeros(len(array), bool)
    match array.dtype.kind:
        case "f":
            return Column("numbers", array, ~np.isfinite(array))
        case "i" | "u":
            return Column("numbers", array, complete)
        case "b":
            codes = array.astype(np.uint8)
            return Column("categories", codes, complete, levels=(False, True), ordered=True)
        case "M":
            return Column("dates", array, np.isnat(array))
        case "m":
            return Column("time spans", array, np.isnat(array))
    return _from_objects(array.tolist())


def _from_objects(items: list[Any]) -> Column:
    types = set(map(type, items))
    if types <= {str, int, bool}:
        return _from_present(items, types)
    missing = np.fromiter(map(_is_missing, items), bool, len(items))
    present = [item for item, gap in zip(items, missing.tolist(), strict=True) if not gap]
    return _from_present(present, set(map(type, present))).with_gaps(missing)


def _is_missing(item: Any) -> bool:
    if item is None or item is np.ma.masked or type(item).__name__ == "NAType":
        return True
    return (item != item) is True or (item != item) is np.True_  # NaN and NaT


def _from_present(items: list[Any], types: set[type]) -> Column:
    def all_are(*classes: type) -> bool:
        return all(issubclass(each, classes) for each in types)

    if not items:
        return from_array(np.empty(0))
    if all_are(bool, np.bool_):
        return from_array(np.array(items, bool))
    if all_are(dt.timedelta, np.timedelta64):
        # NumPy would read a pandas Timedelta as a `timedelta`, without its nanoseconds.
        spans = [item.to_numpy() if hasattr(item, "to_numpy") else item for item in items]
        return from_array(np.array([np.timedelta64(span) for span in spans]))
    if all(hasattr(each, "nanos") for each in types):  # The offsets of pandas.
        return from_array(np.array([parse_span(item.freqstr, "An offset") for item in items]))
    if all_are(Integral) and np.timedelta64 not in types:
        integers = np.array(items)
        if integers.dtype.kind not in "iu":  # Past 64 bits, only Python's integers are exact.
            integers = np.array(items, object)
        return Column("numbers", integers, np.zeros(len(items), bool))
    if all_are(Real, Decimal, np.bool_) and np.timedelta64 not in types:
        return from_array(np.array(items, np.float64))
    if all(each.__name__ == "Period" for each in types):
        return _from_dates([item.start_time for item in items])
    if all_are(dt.date, np.datetime64):
        return _from_dates(items)
    if all_are(dt.time):  # A time of day is the span since midnight.
        moments = [dt.datetime.combine(dt.date.min, item, None) for item in items]
        return from_array(np.array([m - dt.datetime.min for m in moments], "timedelta64[us]"))
    # Text, enumerations and intervals are categories; a mix, or complex numbers, is a mistake.
    uniform = all_are(str) or (len(types) == 1 and not all_are(complex))
    column = _from_labels(items, "categories" if uniform else "objects")
    return replace(column, is_text=types <= {str, np.str_}).with_composed_labels()


def _from_dates(items: Sequence[Any]) -> Column:
    zones = [getattr(item, "tzinfo", None) for item in items]
    if not any(zones):
        return from_array(np.array(items, "datetime64[us]"))
    if not all(zones):
        return _from_labels(items, "objects")
    in_utc = [item.astimezone(dt.UTC).replace(tzinfo=None) for item in items]
    return replace(from_array(np.array(in_utc, "datetime64[us]")), zone=zones[0])


def _from_labels(items: Sequence[Any], kind: Kind) -> Column:
    complete = np.zeros(len(items), bool)
    try:
        levels = list(dict.fromkeys(items))
    except TypeError:  # Lists, dicts and the like: no two rows count as equal.
        return Column("objects", np.arange(len(items)), complete, levels=tuple(items))
    with suppress(TypeError):  # Labels without an order stay in order of appearance.
        levels = sorted(levels)
    code_of = {level: code for code, level in enumerate(levels)}
    codes = np.fromiter(map(code_of.__getitem__, items), np.intp, len(items))
    labels = tuple(str(level) if isinstance(level, np.str_) else level for level in levels)
    return Column(kind, codes, complete, levels=labels)
