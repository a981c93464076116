"""Whether the covariates can carry automatic settings."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from condustat._types import Floats, Indices

if TYPE_CHECKING:
    from condustat._inputs.data import Data

# The rows that a window needs: ten for each parameter, its level and its variance.
LEAST_UNITS = 20
# Cochran's rule of five: so many rows at one value of z stand alone.
TIED_ROWS = 5
# By the number of continuous covariates: the rows that a typical category needs before a window
# can be both local and more than noise.
_ROWS_NEEDED = (3, 5, 40, 200)


def check_varying(data: Data) -> None:
    """Raise for a constant z."""
    names, exact = data.covariates.names, data.covariates.exact
    constant = np.array([_is_constant(column) for column in data.z.T])
    useless = constant if constant.all() else constant & ~exact
    if useless.any():
        which = "z" if len(names) == 1 else f"Column {names[int(useless.argmax())]!r} of z"
        raise ValueError(
            f"{which} is constant, so there is nothing to condition on. Leave it out, or give "
            "the points and the bandwidth."
        )


def check_covariates(data: Data) -> None:
    """Raise for a constant z, or for more covariates than windows in z can hold."""
    check_varying(data)
    names, exact = data.covariates.names, data.covariates.exact
    n_continuous = int((~exact).sum())
    if n_continuous >= len(_ROWS_NEEDED):
        raise ValueError(
            f"z has {n_continuous} continuous covariates, and automatic windows support at most "
            f"{len(_ROWS_NEEDED) - 1}: beyond that, a local window holds too few rows. "
            "Use the regression, with no design and for a comparison no products of terms; or "
            "pass indicators as booleans; or give the points and the bandwidth."
        )
    most_cells = math.prod(len(data.covariates.levels(j)) or 1 for j in range(len(names)))
    if len(data.z) >= _ROWS_NEEDED[n_continuous] * most_cells:
        return
    n_cells = len(category_cells(data.z[:, exact])[0]) if exact.any() else 1
    needed = _ROWS_NEEDED[n_continuous] * n_cells
    if len(data.z) < needed:
        cells = hint = ""
        if n_cells > 1:
            widest = max(range(len(names)), key=lambda j: len(data.covariates.levels(j)))
            cells = f" in {n_cells:,} categories"
            labels = data.covariates.levels(widest)
            if len(labels) > 2 and isinstance(labels[0], str):
                hint = (
                    f" Column {names[widest]!r} has {len(labels):,} labels; if they are numbers or "
                    "dates held as text, parse them."
                )
        raise ValueError(
            f"z has too few rows for its covariates: automatic settings for {n_continuous} "
            f"continuous covariate(s){cells} need at least {needed:,} rows; got {len(data.z):,}. "
            f"Use fewer covariates, or give the points and the bandwidth.{hint}"
        )


def uneven_weights(data: Data) -> str:
    """A sentence for an error about too few rows, if the weights are why; else nothing."""
    if data.sample_weight is None:
        return ""
    shares = data.sample_weight / data.sample_weight.sum()
    effective = 1 / (shares @ shares)
    if effective > len(shares) / 2:
        return ""
    return (
        f" sample_weight is so uneven that they count as {effective:,.1f} rows: its largest value "
        f"is {shares.max():.1%} of the total. Trim the weights."
    )


def category_cells(codes: Floats) -> tuple[Floats, Indices]:
    """Return the distinct rows of an (n, q) array of category codes, and each row's cell."""
    cell = np.zeros(len(codes), dtype=np.intp)
    for column in codes.T:
        # Renumbering after each column keeps the keys small, whatever the number of columns.
        keys = cell * (int(column.max()) + 1) + column.astype(np.intp)
        if keys.max() <= len(keys):
            cell = (np.cumsum(np.bincount(keys) > 0) - 1)[keys]
        else:
            cell = np.unique(keys, return_inverse=True)[1]
    member = np.empty(cell.max() + 1, dtype=np.intp)
    member[cell] = np.arange(len(cell))
    return codes[member], cell


def _is_constant(column: Floats) -> bool:
    return bool(column[0] == column[-1] and column.min() == column.max())
