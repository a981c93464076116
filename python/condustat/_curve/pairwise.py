"""`pairwise`: matrices of a two-column functional."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np

from condustat._curve.bandwidth import choose_bandwidth
from condustat._functionals.catalogue import resolve
from condustat._inputs.data import read_data
from condustat._sums.local import Options
from condustat._sums.sample import Sample
from condustat._sums.step import estimate_many
from condustat._types import Floats, Seed
from condustat._windows.arguments import is_automatic, read_bandwidth, read_design, warn_undefined
from condustat._windows.periodic import wrap

if TYPE_CHECKING:
    from condustat._functionals.statistic import Statistic

_MOST_PAIRS_TUNED = 6


def pairwise(
    functional: str | Statistic,
    z: Any,
    y: Any,
    at: Any,
    *,
    bandwidth: Any = "auto",
    kernel: str = "epanechnikov",
    degree: int = 0,
    period: Any = None,
    sample_weight: Any = None,
    nan_policy: str = "raise",
    method: str = "auto",
    n_tuples: int | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    executor: Any = None,
    progress: bool | str = "auto",
) -> Floats:
    """Estimate a two-column functional for every pair of columns of `y`.

    All pairs share the same windows, so the sorts and the weights are computed once.

    Parameters
    ----------
    functional : str or Functional
        One that takes two columns, such as ``"kendall_tau"`` or ``"correlation"``.
    z : array-like of shape (n,) or (n, p), or data frame
        The covariates.
    y : array-like of shape (n, d), or data frame
        Two or more columns. With ``nan_policy="omit"``, a row is dropped from every pair if any
        of its values is missing.
    at : array-like of shape (N,) or (N, p), data frame, or Design on the diagonal
        The points.
    bandwidth : "auto", float, time span, sequence or dict, default "auto"
        As in `estimate`. One automatic bandwidth serves all pairs.
    kernel, degree, period, sample_weight, nan_policy, method, n_tuples, rng, n_jobs, executor
        As in `estimate`.
    progress
        As in `estimate`.

    Returns
    -------
    ndarray of shape (N, d, d)
        Entry ``[q, a, b]`` is the functional of columns a and b at point q.
    """
    statistic = resolve(functional)
    if statistic.n_columns not in (2, None):
        raise ValueError(
            f"functional must take two columns, as kendall_tau does; {statistic.name} takes "
            f"{statistic.n_columns}."
        )
    options = Options(
        kernel=kernel,
        degree=degree,
        method=method,
        n_tuples=n_tuples,
        rng=rng,
        executor=executor,
        progress=progress,
    )
    data = read_data(
        z, y, sample_weight=sample_weight, nan_policy=nan_policy, ordinal_y=statistic.ordinal
    )
    d = data.y.shape[1]
    if d < 2:
        raise ValueError(f"y must have at least 2 columns; got {d}.")
    sample = Sample(wrap(data, period), n_jobs)
    design, points = read_design(at, statistic.on_columns(0, 1), sample)
    if design.indices is not None:
        raise ValueError("at must be points on the diagonal for pairwise; got tuples of points.")

    mirrored = statistic.exchangeable
    pairs = [(a, b) for a, b in itertools.product(range(d), repeat=2) if a <= b or not mirrored]
    statistics = [statistic.on_columns(a, b) for a, b in pairs]
    if is_automatic(bandwidth):
        distinct = [s for s, (a, b) in zip(statistics, pairs, strict=True) if a != b]
        tuned = distinct[:: -(-len(distinct) // _MOST_PAIRS_TUNED)]
        widths = choose_bandwidth(tuned, sample, points, False, options)
    else:
        widths = read_bandwidth(bandwidth, sample.covariates, len(points))
    values, empty = estimate_many(statistics, sample, points, widths, options)
    undefined = np.isnan(values)
    if undefined.any():
        warn_undefined(statistic, undefined.ravel(), np.repeat(empty, len(pairs)))

    rows, columns = np.transpose(pairs)
    matrices = np.empty((len(points), d, d))
    if mirrored:
        matrices[:, columns, rows] = values
    matrices[:, rows, columns] = values
    return matrices
