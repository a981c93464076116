"""Columns of y that keep their missing values, as NaN."""

from dataclasses import replace
from typing import Any

import numpy as np

from condustat import _core
from condustat._inputs.column import Column
from condustat._inputs.covariates import ONE_CATEGORY
from condustat._inputs.data import (
    Data,
    Ordinal,
    is_ordinal,
    outcome_values,
    read_data,
    read_outcomes,
)
from condustat._inputs.tables import Table, check_aligned, read_table
from condustat._types import Floats


def columns_with_gaps(table: Table, ordinal_y: Ordinal) -> list[Floats]:
    """The columns of y as floats. A complete one may be a view of the user's array."""
    columns = []
    for j, column in enumerate(table.columns):
        ordinal = is_ordinal(ordinal_y, j)
        if not column.missing.any():
            columns.append(outcome_values(column, table.describe(j), ordinal))
            continue
        values, present = np.full(len(column), np.nan), ~column.missing
        if present.any():
            values[present] = outcome_values(column.take(present), table.describe(j), ordinal)
        columns.append(values)
    return columns


def with_gaps_marked(y: Any, ordinal_y: Ordinal) -> Table:
    """y as complete columns, in which the core's `MISSING` stands for each gap."""
    table = read_outcomes(y, ordinal_y)
    marked = (
        np.nan_to_num(each, nan=_core.MISSING) for each in columns_with_gaps(table, ordinal_y)
    )
    pairs = zip(table.columns, marked, strict=True)
    columns = [Column("numbers", each, np.zeros_like(c.missing), c.name) for c, each in pairs]
    return replace(table, columns=columns)


def read_data_with_gaps(z: Any, y: Any, sample_weight: Any, time: Any, ordinal_y: bool) -> Data:
    """Like `read_data`, but a row is dropped only for a missing covariate, weight or time."""
    outcomes = read_outcomes(y, ordinal_y)
    optional = {"sample_weight": sample_weight, "time": None if isinstance(time, str) else time}
    optional = {"z": None if z is ONE_CATEGORY else z} | optional
    given = {name: values for name, values in optional.items() if values is not None}
    check_aligned([outcomes, *(read_table(name, values) for name, values in given.items())])
    positions = np.arange(len(outcomes.columns[0]))
    data = read_data(z, positions, sample_weight=sample_weight, time=time, nan_policy="omit")
    values = np.stack(columns_with_gaps(outcomes, ordinal_y))[:, data.y[:, 0].astype(np.intp)]
    return replace(data, y=values.T, y_names=outcomes.names)
