"""`adjust`: take out what z does to the margins of y before any window is formed."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from condustat._functionals.catalogue import resolve
from condustat._functionals.statistic import Statistic
from condustat._inputs.data import Data, read_data, read_weights
from condustat._inputs.tables import read_table
from condustat._sums.invariance import invariances
from condustat._sums.pairs import complete_rows
from condustat._sums.progress import elapsed_bar
from condustat._sums.within import has_small_levels
from condustat._types import Floats
from condustat._windows.arguments import Adjust, read_adjust
from condustat._windows.categories import (
    level_counts,
    widest_category,
    with_categories_crossed,
)


def adjusted(
    functional: str | Statistic, z: Any, y: Any, *, adjust: Any = True, sample_weight: Any = None
) -> Floats:
    """Return y as the defaults use it, without what z does to its margins.

    A column loses its conditional mean if the functional ignores a shift, is divided by its scale
    if it ignores that, and for a rank statistic is first mapped to where its mean is additive.
    Columns that the functional can't spare, and those with many ties, come back as they are.

    Parameters
    ----------
    functional, z, y, adjust, sample_weight
        As in `estimate`.

    Returns
    -------
    ndarray
        In the shape of `y`. A row of weight zero gets NaN.

    Examples
    --------
    >>> import numpy as np, condustat as cs
    >>> z, noise = np.random.default_rng(0).normal(size=(2, 2000))
    >>> float(cs.adjusted("variance", z, 5 * z + noise).std().round(1))
    1.0
    """
    statistic = resolve(functional)
    setting, ordinal = read_adjust(adjust, True, statistic.comparison), statistic.ordinal_columns
    data = read_data(z, y, sample_weight=sample_weight, time="auto", ordinal_y=ordinal)
    statistic.check(data.y, None, data.y_names)
    values = _without_margins(statistic, data, setting, None, "auto").y.copy()
    if sample_weight is not None:
        has_weight = read_weights(read_table("sample_weight", sample_weight).columns[0]) > 0
        values, known = np.full((len(has_weight), values.shape[1]), np.nan), values
        values[has_weight] = known
    n_axes = np.ndim(y) if isinstance(y, list) else len(getattr(y, "shape", ()))
    return values[:, 0] if values.shape[1] == 1 and n_axes < 2 else values


def for_windows(
    statistic: Statistic, data: Data, adjust: Adjust, n_jobs: int | None, progress: bool | str
) -> Data:
    """The data as windows in z use them; the same object if there is nothing to take out."""
    # The rows of a window that is one category have one distribution already.
    if statistic.invariance is None or statistic.comparison or data.covariates.exact.all():
        return data
    return _without_margins(statistic, data, adjust, n_jobs, progress)


def _without_margins(
    statistic: Statistic, data: Data, adjust: Adjust, n_jobs: int | None, progress: bool | str
) -> Data:
    if not adjust.is_on:
        return data
    from condustat._additive.blas import ONE_BLAS_THREAD
    from condustat._additive.plan import axes_of
    from condustat._margins.adjust import remove_margins

    ordered = with_categories_crossed(replace(data, z=np.asfortranarray(data.z)))
    counts, n = level_counts(ordered.covariates), len(data.z)
    is_apart = widest_category(ordered.covariates) is not None or has_small_levels(counts.max(), n)
    # With under two rows to a level, the column is an identifier, and no window fits in a level.
    within = int(counts.argmax()) if is_apart and 2 * counts.max() <= n else None
    with ONE_BLAS_THREAD, elapsed_bar(progress):
        axes = axes_of(list(ordered.z.T), ordered.covariates)
        margins = remove_margins(statistic, ordered, axes, adjust, n_jobs, progress, within=within)
    return replace(data, y=margins.y) if any(margins.adjusted) else data


def for_every_pair(
    statistic: Statistic, data: Data, adjust: Adjust, n_jobs: int | None, progress: bool | str
) -> Data:
    """Columns may have gaps, and each must serve on either side of a pair."""
    if not adjust.is_on or data.covariates.exact.all():
        return data
    present = ~np.isnan(data.y)
    fullest = np.argsort(-present.sum(axis=0), kind="stable")[:2]
    trial = data.y[:, fullest][present[:, fullest].all(axis=1)]
    kinds = set(invariances(statistic, trial)) if len(trial) else {None}
    if len(kinds) > 1 or (kind := kinds.pop()) is None:
        return data
    patterns = defaultdict(list)
    for j, column in enumerate(present.T):
        patterns[np.packbits(column).tobytes()].append(j)
    either, y = (
        replace(statistic.on_columns(0, 1), invariance=kind, binary_columns=()),
        data.y.copy(order="F"),
    )
    for columns in patterns.values():
        if len(rows := np.flatnonzero(present[:, columns[0]])) > statistic.order:
            part = complete_rows(data, columns)
            y[rows[:, None], columns] = _without_margins(either, part, adjust, n_jobs, progress).y
    return replace(data, y=y)
