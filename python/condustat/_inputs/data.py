"""From the user's z, y, weights and groups to validated arrays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from condustat._checks import one_of
from condustat._inputs.column import Column, from_array
from condustat._inputs.covariates import ONE_CATEGORY, Covariates, as_plain
from condustat._inputs.floats import FloatMatrix, float_matrix
from condustat._inputs.scales import exact_floats, is_rounded, learn_scale
from condustat._inputs.tables import Table, check_aligned, missing_report, read_table
from condustat._inputs.text import check_labels, gap_among
from condustat._inputs.time import automatic_time, given_time
from condustat._types import Codes, Floats, Indices

Ordinal = bool | tuple[bool, ...]

# Labels that leave no doubt as to which is the event.
_ANSWERS = {"no": 0.0, "yes": 1.0, "false": 0.0, "true": 1.0}


@dataclass(frozen=True)
class Data:
    """Complete rows as aligned, native float64 of any strides, perhaps views of the user's arrays.

    `z` is (n, p) and `y` is (n, d). Weights are positive, and labels are codes from 0.
    """

    z: Floats
    y: Floats
    sample_weight: Floats | None
    groups: NDArray[np.uint32] | None
    covariates: Covariates
    y_names: tuple[str, ...]
    strata: Codes | None = None
    time: Codes | None = None
    n_missing: int = 0  # rows dropped for a missing value
    sampled: Indices | None = None  # each stratum's units, with those that have no usable row

    def take(self, rows: NDArray[np.integer[Any]]) -> "Data":
        """Some of the rows, in the order given."""
        names = "z", "y", "sample_weight", "groups", "strata", "time"
        arrays = {name: getattr(self, name) for name in names}
        return replace(self, **{name: a[rows] for name, a in arrays.items() if a is not None})


def renumbered(codes: Codes) -> Codes:
    """From 0 and without gaps, in the same order."""
    return np.asarray((np.cumsum(np.bincount(codes) > 0) - 1).astype(np.uint32)[codes])


def read_data(
    z: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    strata: Any = None,
    time: Any = None,
    nan_policy: str = "raise",
    ordinal_y: Ordinal = False,
) -> Data:
    """Validate the observations, and drop the rows that carry no weight.

    `ordinal_y` says that only the order of y matters, so it may be infinite, or hold ordered
    categories or dates. A tuple says so of each column.
    """
    one_of("nan_policy", nan_policy, ("raise", "omit"))
    automatic = isinstance(time, str) and bool(one_of("time", time, ("auto",)))
    labels = {"groups": groups, "strata": strata, "time": None if automatic else time}
    labels = {argument: values for argument, values in labels.items() if values is not None}
    if "time" in labels and len(labels) > 1:
        raise ValueError(
            "time can't be combined with groups or strata. Clusters already allow for any "
            "dependence within them, over time too."
        )
    plain_y = float_matrix(y)
    if plain_y is None or as_plain(plain_y.values) is None:
        plain_y, outcomes = None, read_outcomes(y, ordinal_y)
    elif sample_weight is None and not labels and (plain := _plain_data(z, plain_y, automatic)):
        return plain
    else:
        outcomes = plain_y.as_complete_y()
    tables = {"y": outcomes} if z is ONE_CATEGORY else {"z": _read_columns("z", z), "y": outcomes}
    if sample_weight is not None:
        tables["sample_weight"] = _read_one_column("sample_weight", sample_weight)
    for argument, values in labels.items():
        if isinstance(values, list) and tuple in map(type, values):
            values = np.fromiter(values, object)  # Labels such as (state, year), not rows.
        tables[argument] = _read_one_column(argument, values)
    given, (tables, n_missing) = tables, usable_rows(tables, nan_policy)

    outcomes = tables["y"]
    covariates, z_values = (
        (z, np.zeros((len(outcomes.columns[0]), 1)))
        if z is ONE_CATEGORY
        else _covariates(tables["z"])
    )
    y_values = plain_y.values if plain_y and tables is given else _outcomes(outcomes, ordinal_y)
    layers = None if strata is None else _label_codes("strata", tables["strata"].columns[0])
    clusters = None if groups is None else _cluster_codes(tables["groups"].columns[0], layers)
    order = given_time(tables["time"].columns[0]) if "time" in labels else None
    if automatic and not labels:
        order = automatic_time(z_values, covariates)
    return Data(
        z_values,
        y_values,
        None if sample_weight is None else read_weights(tables["sample_weight"].columns[0]),
        clusters,
        covariates,
        outcomes.names,
        layers,
        order,
        n_missing,
        None if layers is None else _sampled_units(given, tables, layers, clusters),
    )


def _plain_data(z: Any, outcomes: FloatMatrix, finds_time: bool) -> Data | None:
    """The arrays as they are, if z too needs no conversion."""
    y, y_names = outcomes.values, outcomes.y_names
    if z is ONE_CATEGORY:
        return Data(np.zeros((len(y), 1)), y, None, None, z, y_names)
    if (plain := as_plain(z)) is None or len(plain) != len(y):
        return None
    covariates = Covariates.plain(plain.shape[1])
    order = automatic_time(plain, covariates) if finds_time else None
    return Data(plain, y, None, None, covariates, y_names, None, order)


def read_outcomes(y: Any, ordinal: Ordinal) -> Table:
    """The columns of y, with their missing values marked."""
    if y is None:  # In the words that scikit-learn's checks look for.
        raise ValueError("A U-statistic requires y to be passed, but the target y is None.")
    table = _read_columns("y", y)
    columns = enumerate(table.columns)
    return replace(
        table,
        columns=[c.keeping_infinities() if is_ordinal(ordinal, j) else c for j, c in columns],
    )


def is_ordinal(ordinal: Ordinal, column: int) -> bool:
    """Whether only a column's order matters. The functional refuses a y of the wrong width."""
    return ordinal if isinstance(ordinal, bool) else all(ordinal[column : column + 1])


def _read_columns(argument: str, values: Any) -> Table:
    table = read_table(argument, values)
    if not table.columns:
        raise ValueError(f"{argument} must have at least one column; got none.")
    return table


def _read_one_column(argument: str, values: Any) -> Table:
    table = read_table(argument, values)
    if len(table.columns) != 1:
        raise ValueError(f"{argument} must be one column; got {len(table.columns)}.")
    return table


def usable_rows(tables: dict[str, Table], nan_policy: str) -> tuple[dict[str, Table], int]:
    """The rows that are complete and have weight, and how many had a missing value."""
    every, n_missing = list(tables.values()), 0
    check_aligned(every)
    if not len(every[0].columns[0]):
        raise ValueError("z and y must have at least one row; got no rows.")
    if report := missing_report(every):
        if nan_policy == "raise":
            raise ValueError(
                f'{report} (NaN, inf or null). Pass nan_policy="omit" to drop those rows.'
            )
        complete = ~np.logical_or.reduce([c.missing for table in every for c in table.columns])
        if not complete.any():
            raise ValueError(f'nan_policy="omit" leaves no rows: {report}.')
        tables, n_missing = _take(tables, complete), int(np.count_nonzero(~complete))
    if "sample_weight" in tables:
        weights = read_weights(tables["sample_weight"].columns[0])
        if (lowest := weights.min()) < 0:
            raise ValueError(f"sample_weight must not be negative; got {lowest}.")
        if lowest == 0:
            if not weights.any():
                raise ValueError("sample_weight must have a positive weight; got all zero.")
            tables = _take(tables, weights > 0)
    return tables, n_missing


def _take(tables: dict[str, Table], rows: NDArray[np.bool_]) -> dict[str, Table]:
    return {
        argument: replace(table, columns=[column.take(rows) for column in table.columns])
        for argument, table in tables.items()
    }


def _covariates(table: Table) -> tuple[Covariates, Floats]:
    if len(set(table.names)) < len(table.names):
        raise ValueError(f"The columns of z must have distinct names; got {list(table.names)}.")
    for j, column in enumerate(table.columns):
        if column.is_text:
            check_labels(column.levels, table.describe(j))
    learnt = [learn_scale(column, table.describe(j)) for j, column in enumerate(table.columns)]
    recipes = tuple((c.name, c.recipe) for c in table.columns if c.name and c.recipe)
    scales = tuple(scale for scale, _ in learnt)
    covariates = Covariates(table.names, table.named, scales, recipes=recipes)
    return covariates, _side_by_side([values for _, values in learnt])


def _outcomes(table: Table, ordinal: Ordinal) -> Floats:
    columns = enumerate(table.columns)
    return _side_by_side(
        [outcome_values(c, table.describe(j), is_ordinal(ordinal, j)) for j, c in columns]
    )


def outcome_values(column: Column, where: str, ordinal: bool) -> Floats:
    """A complete column of y as floats."""
    if column.kind == "numbers" and not (ordinal and _needs_ranks(column)):
        return exact_floats(column, where)
    labels = []
    if column.levels and not column.is_boolean:
        used, places = column.factorize()
        labels = [column.levels[code] for code in used]
        answers = [_ANSWERS.get(str(label).strip().casefold()) for label in labels]
        if None not in answers:
            return np.array(answers, np.float64).take(places)
    if column.is_boolean or (ordinal and column.ordered and len(column.levels) == 2):
        return column.values.astype(np.float64)
    if ordinal and (column.ordered or not column.levels):  # Ranks keep dates and integers exact.
        return column.factorize(np.float64)[1]
    if ordinal:
        allowed = "numbers, dates or ordered categories (an ordered Categorical, or a Polars Enum)"
    else:
        allowed = "numbers (only the rank statistics take dates and ordered categories)"
    advice = ""
    if 2 <= len(labels) <= 3 and gap_among(labels) is None:  # Any of them could be the event.
        advice = (
            f" It holds {labels}; if {labels[-1]!r} marks an event, pass status == {labels[-1]!r}."
        )
    raise TypeError(f"{where} must hold {allowed}; got {column.describe_content()}.{advice}")


def _needs_ranks(numbers: Column) -> bool:
    """Whether finite floats can't hold these numbers in their order."""
    values = numbers.values
    return bool(np.isinf(values).any()) if values.dtype.kind == "f" else is_rounded(numbers)


def read_weights(column: Column) -> Floats:
    if column.kind != "numbers" and not column.is_boolean:
        where = "sample_weight" + f" (column {column.name!r})" * bool(column.name)
        raise TypeError(f"{where} must hold numbers; got {column.describe_content()}.")
    return np.require(column.values, np.float64, "A")


def _label_codes(argument: str, column: Column) -> Codes:
    if column.kind == "objects" and any(level.__hash__ is None for level in column.levels):
        raise TypeError(f"{argument} must hold labels; got {column.describe_content()}.")
    return column.factorize(np.uint32)[1]


def _cluster_codes(column: Column, strata: Codes | None) -> Codes:
    codes = _label_codes("groups", column)
    if strata is not None:  # Clusters are nested in strata, so their labels may repeat.
        nested = strata * (codes.max() + np.intp(1)) + codes
        codes = _label_codes("groups", from_array(nested))
    if not codes.any():
        raise ValueError("groups must have at least 2 distinct labels; got 1.")
    return codes


def _sampled_units(
    given: dict[str, Table], usable: dict[str, Table], strata: Codes, clusters: Codes | None
) -> Indices:
    """Each stratum's clusters or rows. One without a usable row has a total of 0, and counts."""
    if usable is not given:
        design = {name: table for name, table in given.items() if name in ("strata", "groups")}
        is_known = ~np.logical_or.reduce([table.columns[0].missing for table in design.values()])
        design, is_used = _take(design, is_known), _is_usable(given)[is_known]
        strata = _label_codes("strata", design["strata"].columns[0])
        if clusters is not None:
            clusters = _cluster_codes(design["groups"].columns[0], strata)
        # Strata without a usable row add nothing, and the rest keep their order.
        return np.asarray(_units_in(strata, clusters)[np.unique(strata[is_used])])
    return _units_in(strata, clusters)


def _is_usable(tables: dict[str, Table]) -> NDArray[np.bool_]:
    lost = [column.missing for table in tables.values() for column in table.columns]
    if "sample_weight" in tables:
        lost.append(read_weights(tables["sample_weight"].columns[0]) == 0)
    return np.asarray(~np.logical_or.reduce(lost))


def _units_in(strata: Codes, clusters: Codes | None) -> Indices:
    if clusters is not None:
        of_cluster = np.empty(clusters.max() + 1, np.uint32)
        of_cluster[clusters] = strata
        strata = of_cluster
    return np.bincount(strata)


def _side_by_side(columns: list[Floats]) -> Floats:
    return columns[0][:, None] if len(columns) == 1 else np.stack(columns).T
