"""Splitting whatever holds a user's data into columns, and checking that its rows line up."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from condustat._inputs.column import Column, from_array

_FRAME_LIBRARIES = {"pandas", "polars", "pyarrow", "narwhals", "dask", "modin", "cudf", "duckdb"}


@dataclass(frozen=True)
class Table:
    """The columns of one argument, and the pandas indexes that came with them."""

    argument: str
    columns: list[Column]
    indexes: list[Any]

    @property
    def named(self) -> bool:
        return all(column.name is not None for column in self.columns)

    @property
    def names(self) -> tuple[str, ...]:
        """The columns' own names, with defaults for those that have none."""
        defaults = default_names(self.argument, len(self.columns))
        return tuple(c.name or default for c, default in zip(self.columns, defaults, strict=True))

    def describe(self, position: int) -> str:
        """How an error message refers to a column."""
        return f"{self.argument} (column {self.columns[position].name or position!r})"


@cache
def default_names(argument: str, n_columns: int) -> tuple[str, ...]:
    """Names for unnamed columns. Brackets, because z1 and z2 are the points of a tuple."""
    return (argument,) if n_columns == 1 else tuple(f"{argument}[{j}]" for j in range(n_columns))


def describe_outcome(names: Sequence[str], position: int) -> str:
    """A column of y by its own name, or else in words that don't depend on counting from 0."""
    if names and names[position] != default_names("y", len(names))[position]:
        return f"column {names[position]!r} of y"
    count = position + 1
    ending = "th" if 10 < count % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}.get(count % 10, "th")
    return f"the {count}{ending} column of y"


def read_table(argument: str, values: Any) -> Table:
    """Read an array, list, series or frame, or a tuple or dict of columns."""
    if isinstance(values, Table):
        return values
    if isinstance(values, Column):
        return Table(argument, [values], [])
    parts = split_by_name(values)
    if parts is not None:
        return read_parts(argument, parts)
    if is_sequence_of_columns(values):
        return read_parts(argument, [(None, part) for part in values])
    if _is_from_frame_library(values):
        from condustat._inputs import series

        if (column := series.from_series(values)) is not None:
            index = series.row_labels(values)
            return Table(argument, [column], [] if index is None else [index])
    array = as_array(argument, values)
    if array.ndim not in (1, 2):
        came = f"shape {array.shape}" if array.ndim else f"{values!r:.60}"
        raise ValueError(f"{argument} must have shape (rows,) or (rows, columns); got {came}.")
    columns = [array] if array.ndim == 1 else array.T
    return Table(argument, [from_array(column) for column in columns], [])


def read_parts(argument: str, parts: Iterable[tuple[str | None, Any]]) -> Table:
    """Read columns that come one by one. A part without a name keeps its own."""
    columns, indexes = [], []
    for name, part in parts:
        table = read_table(argument if name is None else f"{argument}[{name!r}]", part)
        if len(table.columns) != 1:
            raise ValueError(
                f"Each part of {argument} must be one column; got one of {len(table.columns)}."
            )
        columns.append(replace(table.columns[0], name=name or table.columns[0].name))
        indexes += table.indexes
    return Table(argument, columns, indexes)


def split_by_name(values: Any) -> list[tuple[str, Any]] | None:
    """The unread columns of a frame, dict or structured array; None for anything else."""
    if isinstance(values, Mapping) and not hasattr(values, "toarray"):  # SciPy's dok is a dict.
        return [(str(name), part) for name, part in values.items()]
    if isinstance(values, np.ndarray) and values.dtype.names:
        return [(name, values[name]) for name in values.dtype.names]
    if _is_from_frame_library(values):
        from condustat._inputs import series

        return series.named_series(values)
    return None


def is_sequence_of_columns(values: Any) -> bool:
    """True for a tuple of arrays or lists, and a list of series. Other nestings hold rows."""
    if isinstance(values, tuple):
        return any(not isinstance(part, tuple) and not is_scalar(part) for part in values)
    if isinstance(values, list) and values:
        return _is_from_frame_library(values[0]) and not is_scalar(values[0])
    return False


def is_scalar(value: Any) -> bool:
    """True for one number, date or label."""
    if isinstance(value, np.ndarray):
        return value.ndim == 0
    if isinstance(value, str | bytes | np.generic):
        return True
    return not (hasattr(value, "__len__") or hasattr(value, "__array__"))


def as_array(argument: str, values: Any) -> NDArray[Any]:
    """Convert to NumPy, keeping a mask and each item's type."""
    if isinstance(values, np.ma.MaskedArray):
        return values
    if hasattr(values, "toarray"):
        raise TypeError(f"{argument} must be dense; got a sparse matrix. Call its toarray().")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"The rows of {argument} must all have the same length.") from error
    if isinstance(values, Sequence) and array.size and _loses_types(values, array):
        return np.array(values, object)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {argument} must be real.")
    return array


def check_aligned(tables: Sequence[Table]) -> None:
    """Raise unless all the columns have the same length, and the same index if they have one."""
    first = tables[0]
    n_rows = len(first.columns[0])
    for table in tables:
        for position, column in enumerate(table.columns):
            if len(column) == n_rows:
                continue
            transposed = len(table.columns) == n_rows or len(first.columns) == len(column)
            raise ValueError(
                f"{first.describe(0)} and {table.describe(position)} must have the same number of "
                f"rows; got {n_rows} and {len(column)}."
                + (" Pass separate columns as a tuple, (a, b)." if transposed else "")
            )
    indexes = [(table.argument, index) for table in tables for index in table.indexes]
    for argument, index in indexes[1:]:
        if not index.equals(indexes[0][1]):
            owners = f"{indexes[0][0]} and {argument}"
            raise ValueError(
                f"{f'The columns of {argument}' if argument == indexes[0][0] else owners} must "
                "have the same pandas index; got different ones. Take them from one frame, "
                "or call to_numpy() to pair the rows by position."
            )


def missing_report(tables: Sequence[Table]) -> str:
    """Name each column that has missing values, with their count. Empty if there are none."""
    return "; ".join(
        f"{table.describe(position)} has {count} missing value{'s' * (count > 1)}"
        for table in tables
        for position, column in enumerate(table.columns)
        if (count := int(np.count_nonzero(column.missing)))
    )


def _loses_types(items: Sequence[Any], array: NDArray[Any]) -> bool:
    """Whether one dtype for all the items may have changed numbers, booleans or large integers."""
    if array.dtype.kind == "f" and (np.abs(array) >= 2.0**53).any():
        return True
    return array.dtype.kind in "US" or (array.ndim == 2 and bool in map(type, items[0]))


def _is_from_frame_library(values: Any) -> bool:
    """Decide by module name, so that arrays and lists never import narwhals."""
    return any(
        parent.__module__.partition(".")[0] in _FRAME_LIBRARIES for parent in type(values).__mro__
    )
