"""An expression fitted to the data: formulaic's `ModelSpec`, on our encoded columns."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor, Term

from condustat._additive.term import Undefined
from condustat._formula.expression import Expression, evaluation_error
from condustat._inputs.column import Column, from_array
from condustat._inputs.scales import Categories, Numbers, Scale, learn_scale
from condustat._inputs.tables import check_aligned, read_parts, read_table
from condustat._inputs.text import check_labels
from condustat._types import Columns, Floats

# Columns reach formulaic by its context, which spares building a frame for each call.
NO_DATA = pd.DataFrame()
_TRIAL_ROWS = 64
_ANY_LABELS = Categories(())


def model_spec(terms: Sequence[Sequence[str]]) -> Any:
    """For terms given as the code of their factors. One with no factor is the intercept."""
    one = [Factor("1", eval_method="literal")]
    formula = [Term([Factor(code, eval_method="python") for code in t] or one) for t in terms]
    return formulaic.ModelSpec(
        formulaic.Formula(formula), materializer="pandas", output="numpy", na_action="ignore"
    )


@dataclass(eq=False)
class Transform:
    """From columns on the scales `inputs` to a table on `scale`, with NaN for a missing value.

    The first call settles `scale` and `spec`, which keeps what center() and the like learn.
    """

    expression: Expression
    inputs: Sequence[Scale]
    is_categorical: bool = False
    scale: Scale = field(default_factory=Numbers)
    spans_intercept: bool = False
    spec: Any = field(init=False)

    def __post_init__(self) -> None:
        self.spec = model_spec([[self._code]])

    @property
    def columns(self) -> tuple[str, ...]:
        return self.expression.columns

    @property
    def names(self) -> list[str]:
        return [n.replace(self._code, self.expression.label, 1) for n in self.spec.column_names]

    @property
    def _code(self) -> str:
        return f"_encoded({self.expression.code or '_column'})"

    def __call__(self, columns: Columns) -> Floats:
        """A row for each column of the result."""
        expression, count = self.expression, len(columns[0])
        series = map(_as_series, self.inputs, columns)
        context = dict(zip(expression.aliases or ["_column"], series, strict=True))
        context |= {**expression.context(), "_encoded": self._encoded}
        try:
            with np.errstate(all="ignore"):
                matrix = self.spec.get_model_matrix(NO_DATA, context=context)
        except (FormulaicError, ValueError) as error:
            raise evaluation_error(expression.label, error.__cause__ or error) from error
        if len(matrix) != count:
            raise ValueError(
                f"{expression.label} must give one value for each row; got {len(matrix)}."
            )
        if self.spec.structure is None:
            self.spec = matrix.model_spec
        table = np.asarray(matrix, np.float64).T
        if not expression.with_gaps and not np.isfinite(table).all():
            rows = np.asarray(~np.isfinite(table).all(axis=0))
            raise Undefined(
                f"{expression.label} is NaN or infinite in {rows.sum():,} of {count:,} rows whose "
                "columns have values. Change the term, or leave those rows out.",
                rows,
            )
        return table

    def _encoded(self, result: Any) -> Any:
        """One column as floats. formulaic unpacks and names several."""
        metadata = getattr(result, "__formulaic_metadata__", None)
        if isinstance(result, Mapping) or np.ndim(result) == 2:
            self.spans_intercept = bool(metadata and metadata.spans_intercept)
            return result
        result, label = getattr(result, "__wrapped__", result), self.expression.label
        (column,) = read_table(label, result if np.ndim(result) else [result]).columns
        if self.spec.structure is None:
            if self.is_categorical or (metadata and metadata.kind.value == "categorical"):
                column = as_categories(column)
            self.scale, values = _learn_with_gaps(column, label)
            self.spans_intercept = isinstance(self.scale, Categories)
            return values
        if column.is_boolean and isinstance(self.scale, Numbers):
            column = replace(column, kind="numbers")
        return _encode_with_gaps(self.scale, column, label)

    def check_rowwise(self, columns: Columns, table: Floats) -> None:
        """Raise unless some rows keep their values in `table`, both together and alone.

        Rows at the extremes of the columns and of the result are tried alone, since a use of the
        column's mean, quantiles or ranks would change them.
        """
        if self.expression.is_elementwise:
            return
        # With missing values, argmin finds the first of them.
        picks = np.argmin, lambda row: np.argmax(np.nan_to_num(row, nan=-np.inf))
        ends = {int(pick(row)) for row in [*columns, table[0]] for pick in picks}
        some = np.linspace(table.shape[1] - 1, 0, min(_TRIAL_ROWS, table.shape[1])).astype(np.intp)
        tolerance = 1e-9 * np.nanmax(np.abs(table), initial=0)
        for rows in (some, *np.array([*ends])[:, None]):
            try:
                again = self([column[rows] for column in columns])
            except ValueError:
                again = np.full((1, 1), np.inf)
            if not np.allclose(again, table[:, rows], rtol=0, atol=tolerance, equal_nan=True):
                raise ValueError(
                    f"formula has {self.expression.label}, whose value depends on the other rows, "
                    "so new rows couldn't be predicted. Use center() or scale(), write the number "
                    "that it takes from them, or add it to data as a column."
                )

    def derive(self, given: Mapping[str, Column]) -> Column:
        """The result at new rows."""
        own = copy.copy(self)
        own.inputs = [
            _learn_with_gaps(given[name], f"Column {name!r}")[0] if scale == _ANY_LABELS else scale
            for name, scale in zip(self.columns, self.inputs, strict=True)
        ]
        pairs = zip(own.inputs, self.columns, strict=True)
        values = [_encode_with_gaps(s, given[name], f"Column {name!r}") for s, name in pairs]
        return own.results(values, False)[self.expression.label]

    def results(self, columns: Columns, for_new_rows: bool) -> dict[str, Column]:
        """A row that lacks a column has no result, even if a comparison would give False."""
        absent = np.zeros(len(columns[0]), np.bool_)
        for name, values in zip(self.columns, columns, strict=True):
            absent |= np.isnan(values) & (name not in self.expression.with_gaps)
        if absent.all():
            return {self.expression.label: from_array(np.full(len(absent), np.nan))}
        columns = [values[~absent] for values in columns] if absent.any() else columns
        table = self(columns)
        if for_new_rows:
            self.check_rowwise(columns, table)
        return {
            name: replace(_as_column(self.scale, row).with_gaps(absent), name=name, recipe=self)
            for name, row in zip(self.names, table, strict=True)
        }


def compute_columns(
    expression: Expression, data: Mapping[str, Any], for_new_rows: bool = False
) -> dict[str, Column]:
    """The columns that an expression gives, from unread ones that may have missing values."""
    table = read_parts("data", [(name, data[name]) for name in expression.columns])
    check_aligned([table])
    scales, values = [], []
    for j, column in enumerate(table.columns):
        if column.is_text and not expression.parses_text:
            check_labels(column.levels, table.describe(j))
        scale, own = _learn_with_gaps(column, table.describe(j))
        scales.append(scale)
        values.append(own)
    transform = Transform(expression, scales)
    results = transform.results(values, for_new_rows)
    # Labels without an order may be new in new rows, and as many as the rows.
    transform.inputs = [
        _ANY_LABELS if isinstance(s, Categories) and not s.order else s for s in scales
    ]
    return results


def as_categories(column: Column) -> Column:
    """The column with each of its distinct values as a label."""
    if column.kind in ("categories", "objects") or column.missing.all():
        return replace(column, is_text=False)
    distinct, codes = column.take(~column.missing).factorize()
    complete = np.zeros(len(codes), np.bool_)
    if column.kind == "numbers":  # A gap turns a column of integers into floats.
        labels = [int(value) if value % 1 == 0 else value for value in distinct.tolist()]
    else:
        scale, days = learn_scale(replace(column, values=distinct), f"Column {column.name!r}")
        labels = scale.decode(days).tolist()
    coded = Column("categories", codes, complete, column.name, tuple(labels), recipe=column.recipe)
    return coded.with_gaps(column.missing)


def _learn_with_gaps(column: Column, where: str) -> tuple[Scale, Floats]:
    if not column.missing.any():
        return learn_scale(column, where)
    scale = (
        Numbers() if column.missing.all() else learn_scale(column.take(~column.missing), where)[0]
    )
    return scale, _encode_with_gaps(scale, column, where)


def _encode_with_gaps(scale: Scale, column: Column, where: str) -> Floats:
    if len(column) and not column.missing.any():
        return scale.encode(column, where)
    values, present = np.full(len(column), np.nan), ~column.missing
    if present.any():
        values[present] = scale.encode(column.take(present), where)
    return values


def _as_column(scale: Scale, values: Floats) -> Column:
    missing = np.isnan(values)
    if isinstance(scale, Categories):
        levels = scale.order or scale.levels
        codes = np.array([*map(levels.index, scale.levels)])[np.nan_to_num(values).astype(np.intp)]
        return Column("categories", codes, missing, levels=levels, ordered=bool(scale.order))
    return from_array(scale.decode(values[~missing])).with_gaps(missing)


def _as_series(scale: Scale, values: Floats) -> Any:
    """The same pandas series whichever library held the column, and float64 for any number."""
    if isinstance(scale, Numbers):
        return pd.Series(values, copy=False)
    if isinstance(scale, Categories) and scale.order:
        column = _as_column(scale, values)
        if not column.is_boolean:
            codes = np.where(column.missing, -1, column.values)
            return pd.Series(pd.Categorical.from_codes(codes, scale.order, ordered=True))
    present = ~np.isnan(values)
    decoded = scale.decode(values[present])
    dtype = decoded.dtype if isinstance(scale, Categories) else None
    series = pd.Series(decoded, dtype=dtype, copy=False)
    if present.all():
        return series
    return series.set_axis(np.flatnonzero(present)).reindex(range(len(values)))
