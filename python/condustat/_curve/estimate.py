"""`estimate`: equation (1) at a set of queries."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from condustat import _core
from condustat._checks import thread_count
from condustat._curve.margins import for_windows
from condustat._curve.queries import flags_as_groups, read_queries
from condustat._curve.result import Estimate, Provenance
from condustat._functionals.catalogue import resolve
from condustat._functionals.recognise import recognised
from condustat._inference.dependence import Dependence
from condustat._inference.events import Events
from condustat._inputs.covariates import ONE_CATEGORY
from condustat._inputs.data import read_data
from condustat._inputs.frames import frame_library
from condustat._sums.local import Options
from condustat._sums.sample import Sample
from condustat._types import Flags, Floats, Seed
from condustat._windows.arguments import is_automatic, is_on_tuples, read_adjust, warn_undefined
from condustat._windows.periodic import wrap
from condustat._windows.support import check_covariates

if TYPE_CHECKING:
    from condustat._functionals.statistic import Statistic


def estimate(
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
    groups: Any = None,
    strata: Any = None,
    time: Any = "auto",
    nan_policy: str = "raise",
    method: str = "auto",
    n_tuples: int | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    executor: Any = None,
    progress: bool | str = "auto",
) -> Estimate:
    """Estimate a conditional functional by a kernel-weighted U-statistic.

    This is equation (1) of arXiv:1903.10914: an average of g over tuples of distinct rows, each
    weighted by how near its covariates lie to the query.

    Parameters
    ----------
    functional : str or Functional
        A built-in name such as ``"kendall_tau"``, a `Functional`, or the result of `combine`.
    z : array-like of shape (n,) or (n, p), data frame or None
        The covariates. Boolean, string and categorical columns are matched exactly. None gives
        one estimate from all the rows.
    y : array-like of shape (n,) or (n, d), or data frame
        The observations that g takes.
    at : array-like, data frame, Design, "diagonal" or "tuples", optional
        Points, each used for all the arguments of g; or a `Design`; or the kind of automatic
        points. The default is ``"tuples"`` for a comparison and ``"diagonal"`` otherwise.
    bandwidth : "auto", float, time span, sequence or dict, default "auto"
        In the units of `z`: the half-width of a compact kernel, or the standard deviation of a
        Gaussian one. One for all covariates, one for each, or one row for each point. ``"auto"``
        minimises an estimate of the squared error, with a width for each covariate.
    kernel : str, default "epanechnikov"
        Or ``"uniform"``, ``"triangular"``, ``"biweight"``, ``"gaussian"``, or, of order 4,
        ``"epanechnikov4"`` and ``"gaussian4"``.
    degree : {0, 1, 2}, default 0
        0 is the paper's estimator. 1 and 2 use local-polynomial weights, which remove the bias
        at the edges of `z`.
    adjust : bool, "auto" or regressor, default "auto"
        Take out what `z` does to the mean and the scale of each column of `y`, as far as the
        functional ignores them, so that a trend doesn't pass for spread or dependence. ``"auto"``
        does so on the diagonal if the bandwidth is automatic. A scikit-learn regressor is cloned
        and cross-fitted in five folds, for what splines leave of the mean. See `adjusted`.
    period : float, time span or dict, optional
        The length of the cycle of a covariate that wraps round, such as 24 for hours or ``"7D"``
        for dates. With several covariates, a dict by column. Windows then reach across the ends.
    sample_weight : array-like of shape (n,), optional
        Sampling weights. Their scale is irrelevant; they are not repeat counts.
    groups : array-like of shape (n,), optional
        Cluster labels. Standard errors then allow for any dependence within a cluster.
    strata : array-like of shape (n,), optional
        Survey strata. Clusters are nested in them, so their labels may repeat.
    time : "auto", array-like of shape (n,) or None, default "auto"
        The order of the rows, for serial dependence. Without `groups` or `strata`, ``"auto"``
        takes a column of `z` that holds dates, or distinct and evenly spaced numbers. None means
        independent rows.
    nan_policy : {"raise", "omit"}, default "raise"
        Whether missing values are an error, or their rows are dropped.
    method : {"auto", "enumerate"}, default "auto"
        ``"enumerate"`` uses the general engine even where a faster algorithm exists.
    n_tuples : int, optional
        Sample this many tuples for each query. The result then has ``mc_error``.
    rng : int or numpy.random.Generator, optional
        The seed for `n_tuples`.
    n_jobs : int, optional
        The number of threads. By default every core that the process may use, unless
        ``RAYON_NUM_THREADS`` or ``OMP_NUM_THREADS`` says fewer.
    executor : distributed.Client or concurrent.futures.Executor, optional
        Workers to spread the queries over.
    progress : bool or "auto", default "auto"
        ``"auto"`` shows a bar in a terminal or notebook once work lasts a couple of seconds.

    Returns
    -------
    Estimate
        The values. Standard errors and intervals are computed when first read.

    Warns
    -----
    CondustatWarning
        Once, if any estimate is NaN, with the count and the cause.

    Examples
    --------
    >>> import condustat as cs
    >>> data = cs.datasets.dependence(2000, rng=0)
    >>> curve = cs.estimate("kendall_tau", data.z, data.y, at=[0.25, 0.5, 0.75])
    >>> curve.conf_int().shape
    (3, 2)
    """
    statistic = resolve(functional)
    options = Options(
        kernel=kernel,
        degree=degree,
        method=method,
        n_tuples=n_tuples,
        rng=rng,
        executor=executor,
        progress=progress,
    )
    if z is None:
        check_without_covariates(statistic, at, bandwidth, period)
        bandwidth = 0
    data = read_data(
        ONE_CATEGORY if z is None else z,
        statistic.outcomes(y),
        sample_weight=sample_weight,
        groups=groups,
        strata=strata,
        time=time,
        nan_policy=nan_policy,
        ordinal_y=statistic.ordinal_columns,
    )
    statistic = statistic if z is None else recognised(statistic, data.y)
    automatic, on_tuples = is_automatic(bandwidth), is_on_tuples(at, statistic)
    setting, n_jobs = read_adjust(adjust, automatic, on_tuples), thread_count(n_jobs)
    given = wrap(flags_as_groups(data, bandwidth), period)
    if automatic or setting.is_on:
        statistic.check(given.y, None, given.y_names)  # The sums check it too, but only later.
    if automatic:
        check_covariates(given)
    data = for_windows(statistic, given, setting, n_jobs, progress)

    def choose() -> tuple[Floats, Flags]:
        from condustat._curve.bandwidth import choose_bandwidth

        return choose_bandwidth(statistic, data, on_tuples, options, n_jobs)

    sample = Sample(data, n_jobs)
    request, design, places = read_queries(statistic, sample, at, bandwidth, options, choose)
    trend = None
    if setting.is_on and statistic.equivariant and not data.covariates.exact.all():
        from condustat._curve.trend import detrended

        request, trend = detrended(request, data)
    step = request.run()
    if math.isnan(_core.largest_size(step.value)):
        warn_undefined(statistic, np.isnan(step.value)[places], step.empty[places], options)
    changed = data is not given
    events = Events.of(statistic, given.y, sample.original_rows) if changed else None
    adjust = setting.is_on if setting.regressor is None else adjust
    provenance = Provenance(
        automatic, adjust, changed, Dependence.of(data), z is None, events, trend
    )
    return Estimate(request, step, design, places, frame_library(z, y), provenance)


def check_without_covariates(statistic: Statistic, at: Any, bandwidth: Any, period: Any) -> None:
    if statistic.comparison:
        raise ValueError(f"z must not be None for {statistic.name}, which compares two points.")
    if at is not None or period is not None or not is_automatic(bandwidth):
        raise ValueError("at, bandwidth and period need covariates; got them with z=None.")
