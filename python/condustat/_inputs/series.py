"""Series and frames of pandas, Polars and Arrow. Imported only when one of them arrives."""

from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies
from numpy.typing import NDArray

from condustat import _core
from condustat._inputs.column import Column, from_array


def named_series(table: Any) -> list[tuple[str, Any]] | None:
    """The columns of a frame as native series, or None if `table` is no frame."""
    if dependencies.is_pandas_dataframe(table):  # Unlike narwhals, pandas lets names repeat.
        return [(str(name), series) for name, series in table.items()]
    if isinstance(table, _native_series()):
        return None
    if (arrow := dependencies.get_pyarrow()) and isinstance(table, arrow.RecordBatch):
        table = arrow.table(table)
    frame = nw.from_native(table, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        return None
    return [(str(series.name), series.to_native()) for series in frame.iter_columns()]


def _native_series() -> tuple[type[Any], ...]:
    """The series of pandas and Polars, which narwhals takes far longer to recognise."""
    libraries = dependencies.get_pandas(), dependencies.get_polars()
    return tuple(library.Series for library in libraries if library)


def row_labels(values: Any) -> Any:
    """The index of a pandas series; None for anything else."""
    return values.index if dependencies.is_pandas_series(values) else None


def from_series(values: Any) -> Column | None:
    """Read a series, or a pandas index or array. None if `values` is none of these."""
    pandas, arrow = dependencies.get_pandas(), dependencies.get_pyarrow()
    if arrow and isinstance(values, arrow.Array):
        values = arrow.chunked_array([values])
    elif pandas and isinstance(values, pandas.Index):
        values = values.to_series()
    elif pandas and isinstance(values, pandas.api.extensions.ExtensionArray):
        values = pandas.Series(values)
    if pandas and isinstance(values, pandas.Series):
        name, column = values.name, _from_pandas(values, pandas)
    elif isinstance(values, _native_series()) and values.dtype.is_float():
        name, column = values.name, from_array(values.to_numpy())  # Nulls become NaN.
    else:
        series = nw.from_native(values, allow_series=True, pass_through=True)
        if not isinstance(series, nw.Series):
            return None
        name, column = series.name, _from_narwhals(series)
    return replace(column, name=None if name in (None, "") else str(name)).with_composed_labels()


def _from_pandas(series: Any, pandas: Any) -> Column:
    """Read the types that only pandas has, and leave the rest to narwhals."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype | pandas.SparseDtype):
        return from_array(np.asarray(series.values))
    if isinstance(dtype, pandas.PeriodDtype):
        return from_array(series.dt.start_time.to_numpy())
    if isinstance(dtype, pandas.CategoricalDtype):  # Labels of any type, in the user's order.
        codes, levels = series.cat.codes.to_numpy(), tuple(dtype.categories.tolist())
        return Column("categories", codes, codes < 0, levels=levels, ordered=bool(dtype.ordered))
    if isinstance(dtype, pandas.ArrowDtype):
        series = series.array.__arrow_array__()
    return _from_narwhals(nw.from_native(series, series_only=True))


def _from_dictionary(chunks: Any) -> Column:
    """An Arrow dictionary is read as pandas reads it: labels of any type, in the given order."""
    array = chunks.unify_dictionaries().combine_chunks()
    labels = array.dictionary.to_pylist()
    levels = tuple(dict.fromkeys(label for label in labels if label is not None))
    code_of = {level: code for code, level in enumerate(levels)}
    recoded = np.array([*(code_of.get(label, -1) for label in labels), -1])
    codes = recoded[array.indices.cast("int64").fill_null(-1).to_numpy()]
    return Column("categories", codes, codes < 0, levels=levels, ordered=array.type.ordered)


def _from_narwhals(series: nw.Series[Any]) -> Column:
    if series.dtype == nw.Categorical and series.implementation.is_pyarrow():
        return _from_dictionary(series.to_native())
    # With its nulls, an integer column would come out as rounded floats.
    if series.null_count():
        return _from_complete(series.drop_nulls()).with_gaps(series.is_null().to_numpy())
    return _from_complete(series)


def _from_complete(series: nw.Series[Any]) -> Column:
    dtype = series.dtype
    if series.is_empty():
        return from_array(np.empty(0))
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        in_utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return replace(from_array(in_utc.to_numpy()), zone=series.head(1).to_list()[0].tzinfo)
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        # Before 1.32, Polars calls a Categorical ordered, though only by first appearance.
        ordered = dtype == nw.Enum
        levels, codes = _labels_and_codes(series)
        complete = np.zeros(len(codes), bool)
        column = Column("categories", codes, complete, levels=tuple(levels), ordered=ordered)
        return replace(column, is_text=dtype == nw.String)
    if dtype.is_nested() or dtype in (nw.Int128, nw.UInt128):
        return from_array(np.fromiter(series.to_list(), object, len(series)))
    return from_array(series.to_numpy())


def _labels_and_codes(series: nw.Series[Any]) -> tuple[list[str], NDArray[Any]]:
    """An Enum's labels, or else the distinct ones in order; and each row's position among them."""
    declared = series.cat.get_categories().to_list() if series.dtype == nw.Enum else None
    if not series.implementation.is_polars():
        text = series.cast(nw.String)
        levels = declared or sorted(text.unique())
        code_of = {level: code for code, level in enumerate(levels)}
        return levels, text.replace_strict(code_of, return_dtype=nw.Int32).to_numpy()
    polars, native = dependencies.get_polars(), series.to_native()
    if series.dtype == nw.String:
        # From 1.32 on, a plain Categorical would add these labels to those of the user's columns.
        own = [polars.Categories.random()] if hasattr(polars, "Categories") else []
        native = native.cast(polars.Categorical(*own))
    numbers = native.to_physical()
    if declared:
        return declared, numbers.to_numpy()
    # Polars has a number for each label, so only one row of each needs to be read as text.
    firsts = _core.first_positions(numbers.to_numpy())
    used = np.flatnonzero(firsts >= 0)
    labels = native.gather(firsts[used]).cast(polars.String)
    order, positions = labels.arg_sort(), np.zeros(len(firsts), np.uint32)
    positions[used[order.to_numpy()]] = np.arange(len(used))
    return labels.gather(order).to_list(), polars.Series(positions).gather(numbers).to_numpy()
