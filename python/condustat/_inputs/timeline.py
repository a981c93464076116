"""The rows of a series in the order of time, as `rolling` takes them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from condustat import _core
from condustat._inputs.column import Column, Kind
from condustat._inputs.covariates import Covariates
from condustat._inputs.data import Data, Ordinal, read_data, read_outcomes
from condustat._inputs.floats import float_matrix
from condustat._inputs.gaps import columns_with_gaps
from condustat._inputs.scales import Dates
from condustat._inputs.tables import Table, check_aligned, read_table, split_by_name
from condustat._inputs.time import automatic_time
from condustat._types import Floats, Indices


@dataclass(frozen=True)
class Timeline:
    """A private copy of the complete rows: `y` is (d, m), and weights are positive and at most 1.

    `kept` gives their positions among all the `n_rows`, or is None if that is all of them. `times`
    and the pandas `index` cover all the rows.
    """

    y: Floats
    y_names: tuple[str, ...]
    sample_weight: Floats | None
    kept: Indices | None
    n_rows: int
    times: Column | None
    index: Any
    # Whether the times came apart from the index, and so belong in a table of results.
    shows_times: bool

    def along_time(self) -> Data | None:
        """The complete rows with their time as z, or None if there are too few times."""
        if not self.y.size:
            return None
        ticks = np.arange(self.n_rows) if self.times is None else self.times.values
        ticks = ticks if self.kept is None else ticks[self.kept]
        z = np.cumsum(np.r_[False, ticks[1:] != ticks[:-1]], dtype=np.float64)[:, None]
        covariates = Covariates(("time",), True, (Dates(0.0, None),))
        if (time := automatic_time(z, covariates)) is None:
            return None
        return Data(z, self.y.T, self.sample_weight, None, covariates, self.y_names, time=time)


def read_timeline(
    y: Any, on: Any, sample_weight: Any, ordinal: Ordinal, n_jobs: int | None
) -> Timeline:
    """Validate a series. `on` and `sample_weight` may name columns of y, which then leave it."""
    y, given = _take_named(y, {"on": on, "sample_weight": sample_weight})
    if not given and (plain := _plain_timeline(y, n_jobs)) is not None:
        return plain
    outcomes = read_outcomes(y, ordinal)
    tables = {name: read_table(name, values) for name, values in given.items()}
    check_aligned([outcomes, *tables.values()])
    index = next(iter(outcomes.indexes), None)
    times = _read_times(tables.get("on"), index)

    n_rows, weights = len(outcomes.columns[0]), None
    absent = np.logical_or.reduce([column.missing for column in outcomes.columns])
    if "sample_weight" in given and n_rows:
        rows = np.arange(n_rows)
        weighted = read_data(rows, rows, sample_weight=given["sample_weight"], nan_policy="omit")
        weights = np.zeros(n_rows)
        weights[weighted.y[:, 0].astype(np.intp)] = weighted.sample_weight
        weights /= weights.max()
        absent |= weights == 0
    kept = np.flatnonzero(~absent) if absent.any() else None
    columns = (
        columns_with_gaps(outcomes, ordinal) if n_rows else [np.empty(0)] * len(outcomes.names)
    )
    if kept is not None:
        columns, weights = [c[kept] for c in columns], None if weights is None else weights[kept]
    values = np.array(columns)
    return Timeline(values, outcomes.names, weights, kept, n_rows, times, index, "on" in tables)


def _plain_timeline(y: Any, n_jobs: int | None) -> Timeline | None:
    """Finite floats need only one pass, which copies them."""
    floats = float_matrix(y)
    if floats is None or (values := _core.finite_columns(floats.values, n_jobs)) is None:
        return None
    times, n_rows = _read_times(None, floats.index), len(floats.values)
    return Timeline(values, floats.y_names, None, None, n_rows, times, floats.index, False)


def _take_named(y: Any, arguments: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return the rest of y, and the arguments that were given, with columns for their names."""
    given = {name: values for name, values in arguments.items() if values is not None}
    labels = {name: label for name, label in given.items() if isinstance(label, str)}
    if not labels:
        return y, given
    parts = split_by_name(y) or []
    names = [name for name, _ in parts]
    for argument, label in labels.items():
        if names.count(label) != 1:
            raise ValueError(
                f"{argument} must be a column, or the name of one column of y ({names}); got "
                f"{label!r}."
            )
        given[argument] = {label: parts[names.index(label)][1]}
    rest = [(name, part) for name, part in parts if name not in labels.values()]
    if len(dict(rest)) < len(rest):
        raise ValueError(f"The columns of y must have distinct names; got {names}.")
    return dict(rest), given


def _read_times(table: Table | None, index: Any) -> Column | None:
    if table is None:
        dtype = getattr(index, "dtype", None)
        if dtype is None or (dtype.kind not in "Mm" and type(dtype).__name__ != "PeriodDtype"):
            return None
        if isinstance(dtype, np.dtype) and index.is_monotonic_increasing:
            # An index never changes, and this one has no missing time.
            kind: Kind = "dates" if dtype.kind == "M" else "time spans"
            name = None if index.name is None else str(index.name)
            return Column(
                kind, np.ascontiguousarray(index), np.broadcast_to(False, len(index)), name
            )
        table = read_table("The index of y", index)
    where, (times, *others) = table.argument, table.columns
    if others or times.kind not in ("dates", "time spans", "numbers"):
        came = f"{len(table.columns)} columns" if others else times.describe_content()
        raise TypeError(
            f"{where} must be one column of dates, time spans or numbers; got {came}. Dates held "
            "as text need parsing first, as by pandas.to_datetime."
        )
    if times.missing.any():
        raise ValueError(
            f"{where} must have no missing time; row {times.missing.argmax()} has one."
        )
    values = times.values.copy()
    ticks = values if times.kind == "numbers" else values.view(np.int64)
    if (backwards := ticks[1:] < ticks[:-1]).any():
        row = int(backwards.argmax()) + 1
        raise ValueError(
            f"{where} must be sorted from the earliest time to the latest, but row {row} "
            f"({values[row]}) is earlier than the row before it ({values[row - 1]}). Sort the rows "
            "by time first."
        )
    return replace(times, values=values)
