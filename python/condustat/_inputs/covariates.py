"""What the columns of z are, so that points and bandwidths can come in the user's own terms."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from condustat import _core
from condustat._checks import positive_number
from condustat._inputs.column import Column, Recipe, from_array, is_indicator
from condustat._inputs.scales import Categories, Numbers, Scale, Spans
from condustat._inputs.tables import (
    Table,
    as_array,
    check_aligned,
    default_names,
    is_scalar,
    is_sequence_of_columns,
    missing_report,
    read_parts,
    read_table,
    split_by_name,
)
from condustat._lazy import lazy
from condustat._types import Flags, Floats


@dataclass(frozen=True)
class Covariates:
    """The name and the scale of each column of z. It holds no observations.

    `named` is True when all the names are the user's own. `cycles` holds the `periods`, if any.
    `recipes` compute the covariates that are no columns of the user's, such as x.fillna(0).
    """

    names: tuple[str, ...]
    named: bool
    scales: tuple[Scale, ...]
    cycles: tuple[float, ...] = ()
    recipes: tuple[tuple[str, Recipe], ...] = ()

    @staticmethod
    @cache
    def plain(n_columns: int) -> "Covariates":
        """Unnamed columns of numbers."""
        return Covariates(default_names("z", n_columns), False, (Numbers(),) * n_columns)

    def with_flags(self, points: Floats) -> "Covariates":
        """The same, with each column of 0 and 1 as two categories."""
        if Numbers() not in self.scales:
            return self
        scales = tuple(
            Categories((0, 1)) if type(s) is Numbers and is_indicator(z) and np.ptp(z) else s
            for s, z in zip(self.scales, points.T, strict=True)
        )
        return self if scales == self.scales else replace(self, scales=scales)

    @lazy
    def exact(self) -> Flags:
        """Which columns are categories: held as codes 0, 1, ... and matched exactly."""
        exact = np.array([isinstance(scale, Categories) for scale in self.scales])
        exact.flags.writeable = False
        return exact

    @lazy
    def periods(self) -> Floats:
        """The period of each column that wraps round, and 0 for the rest."""
        periods = np.array(self.cycles or [0.0] * len(self.names))
        periods.flags.writeable = False
        return periods

    @lazy
    def numeric(self) -> bool:
        """Whether every column holds plain numbers."""
        return all(isinstance(scale, Numbers) for scale in self.scales)

    def in_slot(self, name: str, slot: int) -> str:
        """A covariate in one slot of a tuple, from 0: z1 and z2[0] if unnamed, or else age_1."""
        if name == "z" or (not self.named and name.startswith("z[")):
            return f"z{slot + 1}{name[1:]}"
        return f"{name}_{slot + 1}"

    def levels(self, column: int) -> tuple[Hashable, ...]:
        """The labels of a column's codes; empty unless it is matched exactly."""
        scale = self.scales[column]
        return scale.levels if isinstance(scale, Categories) else ()

    def encode(self, points: Any, argument: str = "at") -> Floats:
        """The user's points as (N, p), perhaps a view. Named columns are matched by name."""
        n_columns = len(self.names)
        if self.numeric and (plain := as_plain(points)) is not None and plain.shape[1] == n_columns:
            return plain
        table = self.read_points(points, argument)
        if not table.columns or not any(map(len, table.columns)):
            return np.empty((0, n_columns))
        if len(table.columns) != n_columns:
            raise ValueError(
                f"{argument} must have one column for each covariate ({self._listed}); "
                f"got {len(table.columns)}."
            )
        check_aligned([table])
        if report := missing_report([table]):
            raise ValueError(f"{report} (NaN, inf or null). Every point must be complete.")
        pairs = enumerate(zip(self.scales, table.columns, strict=True))
        return np.column_stack([scale.encode(c, table.describe(j)) for j, (scale, c) in pairs])

    def decode(self, points: Floats) -> dict[str, NDArray[Any]]:
        """The columns of (N, p) points by name, with their dates and labels."""
        columns = zip(self.names, self.scales, points.T, strict=True)
        return {name: scale.decode(values) for name, scale, values in columns}

    def encode_bandwidth(self, bandwidth: Any) -> Floats:
        """The user's bandwidth as (p,), or (N, p) with a row for each point; 0 for categories."""
        if self.numeric and isinstance(bandwidth, float) and 0 < bandwidth < math.inf:
            return np.array([bandwidth] * len(self.names))
        entries = self._bandwidth_entries(bandwidth)
        widths = []
        for name, scale, entry in zip(self.names, self.scales, entries, strict=True):
            where = "bandwidth" if len(self.names) == 1 else f"bandwidth for {name!r}"
            column = from_array(np.ravel(entry))
            if isinstance(scale, Categories):
                widths.append(scale.encode_width(column, where))
            elif column.missing.any() or any((width := scale.encode_width(column, where)) <= 0):
                raise ValueError(f"{where} must be positive and finite; got {entry}.")
            else:
                widths.append(width)
        table = np.column_stack(np.broadcast_arrays(*widths))
        return table[0] if all(map(is_scalar, entries)) else table

    def encode_period(self, period: Any) -> Floats:
        """The user's period as (p,), with 0 for each covariate that doesn't wrap round."""
        smooth = [name for name, exact in zip(self.names, self.exact, strict=True) if not exact]
        if period is None or isinstance(period, Mapping):
            by_name = {str(name): entry for name, entry in (period or {}).items()}
        elif len(smooth) == 1:
            by_name = {smooth[0]: period}
        else:
            by_name = {"": period}
        if not set(by_name) <= set(smooth) or not all(map(is_scalar, by_name.values())):
            raise ValueError(
                "period must be one value if z has one column of numbers or dates, and otherwise "
                f"a dict with keys among those columns, {smooth}; got {period!r}."
            )
        periods = np.zeros(len(self.names))
        for name, entry in by_name.items():
            j, column = self.names.index(name), from_array(np.ravel(entry))
            where = "period" if len(self.names) == 1 else f"period for {name!r}"
            scale = Spans(0.0) if isinstance(self.scales[j], Spans) else Numbers()
            if column.missing.any() or (length := scale.encode_width(column, where)[0]) <= 0:
                raise ValueError(f"{where} must be positive and finite; got {entry}.")
            periods[j] = length
        return periods

    def decode_bandwidth(self, bandwidth: Floats) -> Any:
        """The inverse of `encode_bandwidth`, with no axis for a single covariate."""
        if len(self.names) == 1:
            widths = self.scales[0].decode_width(bandwidth).ravel()
            return widths.item() if bandwidth.ndim == 1 else widths
        if self.numeric:
            return bandwidth
        columns = [s.decode_width(bandwidth[..., [j]]) for j, s in enumerate(self.scales)]
        if len({column.dtype for column in columns}) > 1:
            columns = [column.astype(object) for column in columns]
        return np.concatenate(columns, axis=-1)

    @property
    def _listed(self) -> str:
        return ", ".join(map(repr, self.names))

    def read_points(self, points: Any, argument: str) -> Table:
        """The columns of the user's points, in the order of z."""
        several = len(self.names) > 1
        if (parts := split_by_name(self._row_as_dict(points) if several else points)) is not None:
            return self._read_named(parts, argument)
        if is_sequence_of_columns(points):
            names = [getattr(part, "name", None) for part in points]
            if any(n in self.names and n != o for n, o in zip(names, self.names, strict=False)):
                return self._read_named(list(zip(names, points, strict=True)), argument)
            return _read_repeating_scalars(argument, [(None, part) for part in points])
        if is_scalar(points):
            points = np.ravel(points)
        elif several and (array := as_array(argument, points)).shape == (len(self.names),):
            points = array[None]  # One point.
        return read_table(argument, points)

    def _row_as_dict(self, row: Any) -> Any:
        """One row of a pandas frame is a series, labelled by the names of the columns."""
        if getattr(row, "ndim", None) == 1 and hasattr(row, "keys"):
            return dict(row) if set(map(str, row.keys())) & set(self.names) else row
        return row

    def _read_named(self, parts: Sequence[tuple[Any, Any]], argument: str) -> Table:
        names = [name for name, _ in parts]
        recipes = {name: recipe for name, recipe in self.recipes if name not in names}
        needed = [
            n for own in self.names for n in (recipes[own].columns if own in recipes else [own])
        ]
        if all(names.count(name) == 1 for name in needed):
            table = _read_repeating_scalars(argument, [parts[names.index(n)] for n in needed])
            given = dict(zip(needed, table.columns, strict=True))
            given |= {name: recipe.derive(given) for name, recipe in recipes.items()}
            return replace(table, columns=[given[name] for name in self.names])
        if self.names == default_names("z", len(self.names)):
            return _read_repeating_scalars(argument, parts)  # Without names, position decides.
        lacking = [f" It lacks {name!r}." for name in needed if name not in names]
        raise ValueError(
            f"{argument} must have a column for each covariate ({self._listed}), once; got {names}."
            + "".join(lacking[:1])
        )

    def _bandwidth_entries(self, bandwidth: Any) -> list[Any]:
        """One entry for each covariate: a scalar, or a column with a value for each point."""
        smooth = [name for name, exact in zip(self.names, self.exact, strict=True) if not exact]
        bandwidth = self._row_as_dict(bandwidth)
        if isinstance(bandwidth, Mapping):
            by_name = {str(name): entry for name, entry in bandwidth.items()}
            if not set(smooth) <= set(by_name) <= set(self.names):
                raise ValueError(f"bandwidth must have the keys {smooth}; got {list(by_name)}.")
        elif isinstance(bandwidth, str) and not any(isinstance(s, Spans) for s in self.scales):
            raise ValueError(
                'bandwidth must be "auto", a positive number, or for dates a time span such as '
                f'"30D"; got {bandwidth!r}, and z holds no dates.'
            )
        elif is_scalar(bandwidth):
            if not smooth and bandwidth != 0:
                positive_number("bandwidth, when z holds only categories or text,", bandwidth)
            by_name = dict.fromkeys(smooth, bandwidth)
        else:
            is_list = isinstance(bandwidth, list | tuple) and all(map(is_scalar, bandwidth))
            # As an array, a list of a time span and a number would become two time spans.
            entries = bandwidth if is_list else as_array("bandwidth", bandwidth).T
            if len(self.names) == 1 != len(entries) and np.ndim(entries) == 1:
                entries = [entries]  # One for each point.
            if np.ndim(entries[:1]) > 2 or len(entries) not in (len(smooth), len(self.names)):
                raise ValueError(
                    f"bandwidth must be one value, or one for each covariate ({self._listed}); "
                    f"got shape {np.shape(bandwidth)}."
                )
            names = smooth if len(entries) == len(smooth) else self.names
            by_name = dict(zip(names, entries, strict=True))
        return [by_name.get(name, 0.0) for name in self.names]


# In place of z: a covariate under which one window holds every row.
ONE_CATEGORY = Covariates(("rows",), True, (Categories(("all",)),))


def as_plain(values: Any) -> Floats | None:
    """A two-dimensional view of a finite float64 array that needs no conversion; else None."""
    if (
        type(values) is np.ndarray
        and values.dtype == np.float64
        and 1 <= values.ndim <= 2
        and values.flags.aligned
        and values.size > 0
        and _core.largest_size(values) < math.inf
    ):
        return values if values.ndim == 2 else values[:, None]
    return None


def _read_repeating_scalars(argument: str, parts: Sequence[tuple[Any, Any]]) -> Table:
    """Read columns of which some may be one value, as in {"age": grid, "sex": "female"}."""
    table = read_parts(argument, [(n, np.ravel(v) if is_scalar(v) else v) for n, v in parts])
    pairs: list[tuple[Column, bool]] = [
        (column, is_scalar(part)) for column, (_, part) in zip(table.columns, parts, strict=True)
    ]
    first = np.zeros(max((len(c) for c, scalar in pairs if not scalar), default=1), np.intp)
    return Table(argument, [c.take(first) if scalar else c for c, scalar in pairs], table.indexes)
