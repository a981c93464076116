"""Terms from the user's own function, or from a scikit-learn transformer."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from condustat._additive.term import Term
from condustat._types import Columns, Floats
from condustat.basis._variables import Variable


class FunctionTerms(Term):
    """A function of one array for each argument of g: (M,) if `flat`, and otherwise (M, p)."""

    def __init__(self, function: Callable[..., Any], variables: list[Variable], flat: bool) -> None:
        self._function, self._flat = function, flat
        self._n_slots = variables[-1].slot + 1
        output = self._call([variable.values for variable in variables])
        width = _as_matrix(output, len(variables[0].values), None).shape[1]
        labels = output if isinstance(output, Mapping) else getattr(output, "columns", None)
        stem = getattr(function, "__name__", "")
        stem = stem if stem.isidentifier() else "psi"
        self.names = (
            [f"{stem}[{j}]" for j in range(width)] if labels is None else [*map(str, labels)]
        )

    def matrix(self, columns: Columns) -> Floats:
        return _as_matrix(self._call(columns), len(columns[0]), len(self.names))

    def _call(self, columns: Columns) -> Any:
        # Stacking copies, so the function can't change the design.
        slots = np.stack(columns).reshape(self._n_slots, -1, len(columns[0]))
        return self._function(*(slot[0] if self._flat else slot.T for slot in slots))


class TransformerTerms(Term):
    """A copy of a transformer, fitted to the design's columns of numbers and dates."""

    def __init__(self, transformer: Any, variables: list[Variable]) -> None:
        from sklearn.base import clone

        self._positions = [variable.position for variable in variables]
        values = np.column_stack([variable.values for variable in variables])
        self._transformer = clone(transformer, safe=False)
        self._transformer.fit(values)
        width = _as_matrix(self._transformer.transform(values), len(values), None).shape[1]
        try:
            labels = self._transformer.get_feature_names_out([v.name for v in variables])
        except AttributeError:  # A pipeline has the method even if one of its steps doesn't.
            labels = [f"{type(transformer).__name__}[{j}]" for j in range(width)]
        self.names = [*map(str, labels)]

    def matrix(self, columns: Columns) -> Floats:
        values = np.column_stack([columns[position] for position in self._positions])
        return _as_matrix(self._transformer.transform(values), len(values), len(self.names))


def _as_matrix(output: Any, n_rows: int, n_terms: int | None) -> Floats:
    if isinstance(output, Mapping):
        output = np.column_stack(np.broadcast_arrays(*output.values()))
    matrix = np.asarray(output.toarray() if hasattr(output, "toarray") else output, np.float64)
    if matrix.shape == (n_rows,):
        matrix = matrix[:, None]
    if matrix.ndim != 2 or len(matrix) != n_rows or n_terms not in (None, matrix.shape[1]):
        raise ValueError(
            "basis must return one row for each point and one column for each term, here "
            f"({n_rows}, {n_terms or 'r'}); got shape {matrix.shape}."
        )
    return matrix
