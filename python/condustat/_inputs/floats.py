"""Arrays and frames that hold only float64, and so need no reading column by column."""

from typing import Any, NamedTuple

import numpy as np

from condustat._inputs.column import Column
from condustat._inputs.tables import Table, default_names
from condustat._types import Floats


class FloatMatrix(NamedTuple):
    """`values` is (n, d), perhaps a view of the user's data, and may hold NaN or inf."""

    values: Floats
    labels: list[str | None]
    index: Any  # of pandas, or None

    @property
    def y_names(self) -> tuple[str, ...]:
        defaults = default_names("y", len(self.labels))
        return tuple(label or own for label, own in zip(self.labels, defaults, strict=True))

    def as_complete_y(self) -> Table:
        """For values that are known to be finite."""
        missing, pairs = (
            np.zeros(len(self.values), bool),
            zip(self.values.T, self.labels, strict=True),
        )
        columns = [Column("numbers", values, missing, label) for values, label in pairs]
        return Table("y", columns, [] if self.index is None else [self.index])


def float_matrix(given: Any) -> FloatMatrix | None:
    """None unless it is an array, or a series or frame of pandas or Polars, with only float64."""
    library, kind = type(given).__module__.partition(".")[0], type(given).__name__
    index, labels = None, None
    if library in ("pandas", "polars") and kind in ("Series", "DataFrame"):
        dtypes = [given.dtype] if kind == "Series" else given.dtypes
        if library == "pandas":
            index, is_float = given.index, all(d == np.float64 for d in np.asarray(dtypes, object))
        else:
            is_float = all(type(dtype).__name__ == "Float64" for dtype in dtypes)
        if not is_float:
            return None
        names = [given.name] if kind == "Series" else given.columns
        labels = [None if kind == "Series" and n is None else str(n) or None for n in names]
        given = given.to_numpy()  # The nulls of Polars become NaN.
    if type(given) is not np.ndarray or given.dtype != np.float64:
        return None
    if given.ndim not in (1, 2) or not given.size:
        return None
    values = given if given.flags.aligned else given.copy()
    values = values if values.ndim == 2 else values[:, None]
    return FloatMatrix(values, labels or [None] * values.shape[1], index)
