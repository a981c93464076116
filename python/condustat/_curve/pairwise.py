"""`pairwise`: matrices of a two-column functional."""

from __future__ import annotations

import itertools
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from condustat._checks import flag, one_of, thread_count
from condustat._curve.estimate import check_without_covariates
from condustat._curve.margins import for_every_pair
from condustat._curve.queries import IN_ORDER, flags_as_groups, read_queries
from condustat._curve.result import Estimate, Provenance
from condustat._curve.windows import at_most_oversmoothed
from condustat._functionals.catalogue import resolve
from condustat._inference.dependence import Dependence
from condustat._inference.events import Events
from condustat._inference.influence import SerialFactors
from condustat._inputs.covariates import ONE_CATEGORY
from condustat._inputs.data import Data, read_data
from condustat._inputs.frames import beside, build_frame, frame_library
from condustat._inputs.gaps import read_data_with_gaps
from condustat._sums.local import Options
from condustat._sums.matrices import matrix_values
from condustat._sums.pairs import complete_rows
from condustat._sums.progress import progress_bar
from condustat._sums.request import Request
from condustat._sums.sample import Sample
from condustat._types import Flags, Floats, Indices, Seed
from condustat._windows.arguments import is_automatic, is_on_tuples, read_adjust, warn_undefined
from condustat._windows.design import Design
from condustat._windows.periodic import wrap
from condustat._windows.support import check_covariates

if TYPE_CHECKING:
    from condustat._functionals.statistic import Statistic

# Budgets: the pairs that choose a bandwidth, and the pairs and the single columns whose serial
# dependence is measured. Up to 10 columns, that is all of them.
_MOST_PAIRS_TUNED = 6
_MOST_PAIRS_MEASURED, _MOST_COLUMNS_MEASURED = 45, 10


def pairwise(
    functional: str | Statistic,
    z: Any,
    y: Any,
    at: Any = None,
    *,
    bandwidth: Any = "auto",
    kernel: str = "epanechnikov",
    degree: int = 0,
    adjust: Any = "auto",
    period: Any = None,
    sample_weight: Any = None,
    time: Any = "auto",
    nan_policy: str = "raise",
    as_frame: bool = False,
    method: str = "auto",
    n_tuples: int | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    executor: Any = None,
    progress: bool | str = "auto",
) -> Any:
    """Estimate a two-column functional for every pair of columns of `y`.

    All pairs share the same windows. With many columns, covariances and correlations are matrix
    products, and Kendall's tau and Spearman's rho under flat weights are counts of bits.

    Parameters
    ----------
    functional : str or Functional
        One that takes two columns, such as ``"kendall_tau"`` or ``"correlation"``.
    z : array-like of shape (n,) or (n, p), data frame or None
        The covariates. None gives one plain matrix from all the rows.
    y : array-like of shape (n, d), or data frame
        Two or more columns.
    at : array-like of shape (N,) or (N, p), data frame, or Design on the diagonal
        The points, unless `z` is None.
    bandwidth : "auto", float, time span, sequence or dict, default "auto"
        As in `estimate`. One automatic bandwidth serves all pairs, with the least total error.
    time : "auto", array-like of shape (n,) or None, default "auto"
        As in `estimate`: the order of the rows, for serial dependence. Standard errors measure it
        in up to 45 pairs of columns, and any others take the median of its effect on those.
    nan_policy : {"raise", "omit", "pairwise"}, default "raise"
        ``"omit"`` drops a row from every pair if any of its values is missing. With
        ``"pairwise"`` each pair uses the rows that it has, so a matrix need not be positive
        semi-definite.
    as_frame : bool, default False
        Return a long table with standard errors and 95% limits, which take a few passes for each
        pair of columns.
    kernel, degree, adjust, period, sample_weight, method, n_tuples, rng, n_jobs, executor, progress
        As in `estimate`.

    Returns
    -------
    ndarray of shape (N, d, d), or data frame
        Entry ``[q, a, b]`` is the functional of columns a and b at point q. The frame has a row
        for each entry, in that order, with the point, ``a``, ``b``, ``value``, ``stderr``,
        ``lower`` and ``upper``.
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
    one_of("nan_policy", nan_policy, ("raise", "omit", "pairwise"))
    flag("as_frame", as_frame)
    library, has_covariates = frame_library(z, y), z is not None
    if not has_covariates:
        check_without_covariates(statistic, at, bandwidth, period)
        z, bandwidth = ONE_CATEGORY, 0
    elif at is None:
        raise ValueError("at must give the points for pairwise, unless z is None; got None.")
    automatic = is_automatic(bandwidth)
    adjust = read_adjust(adjust, automatic, on_tuples=False)
    if isinstance(time, str) and time == "auto" and not (automatic or adjust.is_on or as_frame):
        time = None  # Nothing would use it, and it may take a sort to find.
    if nan_policy == "pairwise":
        data = read_data_with_gaps(z, y, sample_weight, time, statistic.ordinal)
    else:
        data = read_data(
            z,
            y,
            sample_weight=sample_weight,
            time=time,
            nan_policy=nan_policy,
            ordinal_y=statistic.ordinal,
        )
    d = data.y.shape[1]
    if d < 2:
        raise ValueError(f"y must have at least 2 columns; got {d}.")
    first_pair = statistic.on_columns(0, 1)
    if is_on_tuples(at, first_pair):
        raise ValueError("at must be points on the diagonal for pairwise; got tuples of points.")
    data, n_jobs = wrap(flags_as_groups(data, bandwidth), period), thread_count(n_jobs)
    if automatic:
        check_covariates(data)
    given, data = data, for_every_pair(statistic, data, adjust, n_jobs, progress)

    sample = Sample(data, n_jobs)
    choose = partial(_shared_bandwidth, statistic, data, sample, options)
    request, design, places = read_queries(first_pair, sample, at, bandwidth, options, choose)
    request = request._replace(statistic=statistic)
    values, empty = matrix_values(request)
    values = values[places]
    undefined = np.isnan(values)
    if undefined.any():
        warn_undefined(statistic, undefined.ravel(), empty[places].ravel(), options)
    if not as_frame:
        return values
    inference = _errors_and_limits(request, design, given, data, automatic)[:, places]
    points = data.covariates.decode(request.points[places]) if has_covariates else {}
    return _long_frame(request, points, np.concatenate([values[None], inference]), library)


def _shared_bandwidth(
    statistic: Statistic, data: Data, sample: Sample, options: Options
) -> tuple[Floats, Flags]:
    """From the choices for a few pairs of columns, each on the rows that it has.

    A pair's squared bias is proportional to its own choice to the power −(4 + p), for p smoothed
    covariates. So that power mean has the least total error, and flat pairs can't hide a steep one.
    """
    from condustat._curve.bandwidth import choose_bandwidth

    present = ~np.isnan(data.y)
    candidates = _distinct_pairs(statistic, present.shape[1])
    if not present.all():
        shared = np.matmul(present.T, present, dtype=np.float32) * candidates
        if not shared.any():
            raise ValueError("No two columns of y have a row in common.")
        candidates &= shared >= shared.max() / 2
    pairs = _in_canonical_order(candidates, data)
    choices = [
        choose_bandwidth(statistic, complete_rows(data, pair), False, options, sample.n_jobs)
        for pair in pairs[:: -(-len(pairs) // _MOST_PAIRS_TUNED)].tolist()
    ]
    widths, apart = np.swapaxes(choices, 0, 1)
    least, power = widths.min(axis=0), 4 + np.count_nonzero(~data.covariates.exact)
    ratios = np.divide(least, widths, out=np.ones_like(widths), where=widths > 0)
    is_apart = apart.any(axis=0)
    shared = least / np.mean(ratios**power, axis=0) ** (1 / power)
    if len(choices) < len(pairs):
        shared = at_most_oversmoothed(sample, shared, options)
    return np.where(is_apart, least, shared), is_apart


def _distinct_pairs(statistic: Statistic, d: int) -> Flags:
    """The entries off the diagonal that don't mirror an earlier one."""
    return np.triu(np.ones((d, d), bool), 1) if statistic.exchangeable else ~np.eye(d, dtype=bool)


def _in_canonical_order(entries: Flags, data: Data) -> Indices:
    """The flagged pairs, in an order that the order and the units of y's columns don't decide."""
    means = np.nansum(data.y, axis=0) / (~np.isnan(data.y)).sum(axis=0).clip(min=1)
    scores = np.nan_to_num(data.y - means)
    scores /= np.abs(scores).max(axis=0).clip(min=1e-300)
    places = np.argsort(np.argsort(np.square(scores).sum(axis=0)))
    pairs = np.argwhere(entries)
    keys = places[pairs]
    return np.asarray(pairs[np.lexsort((keys[:, 0], keys.min(axis=1), keys.max(axis=1)))])


def _errors_and_limits(
    request: Request, design: Design, given: Data, data: Data, automatic: bool
) -> Floats:
    """(3, N, d, d), as `estimate` gives them. `given` and `data` have the request's rows as they
    came, before and after their margins were taken out.
    """
    statistic, d, n_jobs = request.statistic, data.y.shape[1], request.sample.n_jobs
    found = np.full((3, len(request.points), d, d), np.nan)
    options = replace(request.options, progress=False)
    present = ~np.isnan(data.y)
    has_rows = np.matmul(present.T, present, dtype=np.float32) >= statistic.order
    # A column with itself has another autocorrelation, as a variance has beside a covariance.
    kinds = [
        (_distinct_pairs(statistic, d) & has_rows, _MOST_PAIRS_MEASURED),
        (np.eye(d, dtype=bool) & has_rows, _MOST_COLUMNS_MEASURED),
    ]

    def estimate_of(pair: list[int], serial: SerialFactors | None) -> Estimate:
        own = complete_rows(data, pair)
        part = request._replace(sample=Sample(own, n_jobs), options=options)
        events = None
        if data is not given:
            events = Events.of(statistic, complete_rows(given, pair).y, part.sample.original_rows)
        origin = Provenance(
            automatic, False, False, Dependence.of(own), events=events, serial=serial
        )
        return Estimate(part, part.run(), design, IN_ORDER, "pandas", origin)

    done, total = itertools.count(1), sum(entries.sum() for entries, _ in kinds)
    with progress_bar(request.options.progress) as report:
        for entries, most in kinds:
            measured, typical = [], None
            # At random, since a stride could keep to a few columns.
            pairs = np.random.default_rng(0).permutation(_in_canonical_order(entries, data))
            for a, b in pairs.tolist():
                estimate = estimate_of([a, b], typical)
                found[..., a, b] = estimate.stderr, *estimate.conf_int().T
                if statistic.exchangeable:
                    found[..., b, a] = found[..., a, b]
                if typical is None:
                    measured.append(estimate._serial)
                    if len(measured) == most:
                        typical = sorted(measured, key=lambda f: f.local * f.overall)[most // 2]
                if report:
                    report(next(done) / total)
    return found


def _long_frame(request: Request, points: dict[str, Any], results: Floats, library: str) -> Any:
    """One row for each entry of the matrices, in their order."""
    point, a, b = np.indices(results.shape[1:]).reshape(3, -1)
    names = np.array(request.sample.y_names, object)
    columns = {"a": names[a], "b": names[b]}
    columns |= zip(("value", "stderr", "lower", "upper"), results.reshape(4, -1), strict=True)
    return build_frame(beside({n: column[point] for n, column in points.items()}, columns), library)
