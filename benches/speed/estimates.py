"""Cases of `estimate`: against peers, with standard errors, and as the job or the machine grows."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import formulas
import numpy as np
import pandas as pd
import peers
import table
from distributed import Client, LocalCluster
from measure import best_time, isolated, profile, timed
from table import Case, check, faster, relative
from workloads import BUILT_INS, Job

import condustat as cs

MILLION = 10**6


def against_peer(job, least=2, most_bytes=None):
    budget = 0.2 if least == 2 else 0.7  # A target of its own deserves a steadier figure.
    seconds, peak, result = profile(job.call(), budget)
    job.check(result if job.columns else result.value)
    row = faster(seconds, *job.time_peer(2 * budget), least=least)
    return [row, table.memory(peak, most_bytes * job.n)] if most_bytes else [row]


def stderr_against_peer(job):
    call, formula = job.call(), formulas.WITH_STDERR[job.functional]

    def both():
        result = call()
        return np.column_stack([result.value, result.stderr])

    job.check(both(), formula)
    return [faster(best_time(both), *job.time_peer(0.5, formula))]


def stderr_cost(job):
    call, estimates, readings = job.call(), [], []
    while len(readings) < 2 or (sum(readings) < 0.5 and len(readings) < 10):
        seconds, result = timed(call)
        estimates.append(seconds)
        readings.append(timed(partial(getattr, result, "stderr"))[0])
    job.check(result.value)
    assert np.all(result.stderr > 0)
    return [relative(min(readings), "estimate", best_time(call, known=estimates), most=3)]


def under_defaults(job):
    small = replace(job, n=1000)
    cs.estimate(job.functional, small.z, small.y)
    call = partial(cs.estimate, job.functional, job.z, job.y, progress=False)
    seconds, _, result = profile(call)
    points, indices = np.asarray(result.design.points), result.design.indices
    slots = [points] if indices is None else [points[slot] for slot in indices.T]
    job.check_against_truth(result.value, *slots)
    return [table.within(seconds)]


def repeated_points(job):
    """Whole-number ages, with a query at every row."""
    ages = np.floor(18 + 60 * job.z)
    call = partial(cs.estimate, job.functional, ages, job.y, bandwidth=5.0, progress=False)

    def with_limits(at):
        result = call(at)
        return result.stderr, result.conf_int()

    weights = peers.kernel_weights(ages, ages[-1], 5, "epanechnikov")
    expected = formulas.EXACT[job.functional](job.y[weights > 0], weights[weights > 0])
    check(call(ages).value[-1], expected)
    rows = []
    for aspect, function in ("", call), ("with limits", with_limits):
        repeated, once = (best_time(partial(function, at)) for at in (ages, np.unique(ages)))
        rows.append(relative(repeated, "distinct", once, most=3, aspect=aspect))
    return rows


def at_every_row(job):
    def seconds(job):
        call = partial(cs.estimate, job.functional, job.z, job.y, job.z, bandwidth=0.1)
        first, result = timed(call)
        weights = peers.kernel_weights(job.z, job.z[0], 0.1, "epanechnikov")
        expected = formulas.EXACT[job.functional](job.y[weights > 0], weights[weights > 0])
        check(result.value[0], expected)
        return best_time(call, known=[first])

    return [relative(seconds(job), "", seconds(replace(job, n=job.n // 10)), most=20)]


def _cost(job):
    """The time and the peak memory."""
    seconds, peak, result = profile(job.call())
    if job.n <= MILLION:
        job.check(result.value)
    else:  # The exact formulas are too slow for whole windows, and check narrow ones.
        narrow = replace(job, bandwidth=job.bandwidth / 100, points=3)
        vars(narrow).update(z=job.z, y=job.y)
        narrow.check(narrow.call()().value)
    return seconds, peak


def growth_in_rows(job):
    return table.growth(isolated(_cost, replace(job, n=job.n // 10)), isolated(_cost, job))


def engine_memory(job):
    """Twice the rows make eight times the triples. Less than a megabyte is noise."""
    small, large = (isolated(_cost, replace(job, n=n))[1] for n in (job.n // 2, job.n))
    return [relative(large, "", max(small, 1e6), most=2, show=table.megabytes)]


def _cost_in_categories(job, bandwidth):
    """The estimate and its standard errors, with 100 rows in each category."""
    codes = np.random.default_rng(3).integers(job.n // 100, size=job.n)
    z = pd.DataFrame({"label": pd.Categorical(codes), "x": job.z})

    def call(rows=slice(None)):
        result = cs.estimate(job.functional, z[rows], job.y[rows], bandwidth=bandwidth)
        assert np.nanmin(result.stderr) >= 0
        return result

    call(codes < 5)
    seconds, peak, result = profile(call)
    points = pd.DataFrame(result.design.points)
    if bandwidth == "auto":  # One category says little, so this compares the mean of them all.
        truth = job.simulation.theta(job.functional, points.x)
        check(result.value.mean(), truth.mean(), 0.1)
    else:
        own = codes == points.label[0]
        weights = peers.kernel_weights(job.z[own], points.x[0], bandwidth, "epanechnikov")
        check(result.value[0], formulas.EXACT[job.functional](job.y[own], weights))
    return seconds, peak


def growth_in_categories(job, bandwidth):
    jobs = replace(job, n=job.n // 10), job
    return table.growth(*(isolated(_cost_in_categories, each, bandwidth) for each in jobs))


def threads(job):
    (one, _, first), (two, _, second) = (profile(job.call(n_jobs=n), 1) for n in (1, 2))
    check(first.value, second.value, 0)
    return [faster(two, "one", one, least=1.7)]


def dask_workers(job):
    local, times = job.call()().value, []
    for n_workers in 1, 2:
        settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        settings["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # Its status page.
        with LocalCluster(n_workers=n_workers, **settings) as cluster, Client(cluster) as client:
            replace(job, n=job.n // 4).call(executor=client)()  # The workers import the package.
            seconds, result = timed(job.call(executor=client, n_jobs=1))
        times.append(seconds)
        check(result.value, local, 1e-12)
    return [faster(times[1], "one", times[0], least=1.6)]


def _cases(prefix, run, jobs):
    return [Case(f"{prefix}{job}", partial(run, job)) for job in jobs]


_HAS_AVX_512 = "avx512_vbmi2" in Path("/proc/cpuinfo").read_text()

# The least speed-up over the peer, and the most bytes for each row.
_TARGETS = {
    Job("kendall_tau", MILLION): (120 if _HAS_AVX_512 else 85, 150),
    Job("spearman_rho", MILLION): (20,),
    Job("hoeffding_d", MILLION): (100,),
    Job("variance", MILLION): (7,),
    Job("rank_probability", MILLION): (12, 150),
    Job("gini_mean_difference", MILLION): (10,),
    Job("kendall_tau", 1000): (10,),
    Job("kendall_tau", 10**5): (25,),
    Job("hoeffding_d", 10**5): (25,),
    **{Job(name, 200_000): (5,) for name in ("l_scale", "l_skewness", "l_kurtosis")},
    Job("distance_correlation", 200_000): (10,),
    Job("concordance_index", 200_000): (20,),
    Job("numpy_g", 30_000): (5,),
    Job("compiled_g", 30_000): (2,),
    Job("order_3_g", 2500): (20,),
}

_SURFACE = [
    *(Job(name, 130_000, 37, bandwidth=0.07) for name in BUILT_INS),
    *(Job(name, 700, 45, bandwidth=0.15) for name in BUILT_INS),
    *(Job(name, 23_000, frames=("pandas", "polars")[i % 2]) for i, name in enumerate(BUILT_INS)),
    # Rows
    Job("kendall_tau", 200),
    Job("numpy_g", 200),
    Job("order_3_g", 1000),
    Job("rank_probability", 1000, 20),
    Job("mean", 10**7),
    # Queries
    Job("kendall_tau", MILLION, 1),
    Job("variance", MILLION, 1),
    Job("compiled_g", 10**5, 1),
    Job("kendall_tau", 10**5, 10**4),
    Job("variance", 10**5, 10**4),
    # Windows
    Job("kendall_tau", MILLION, bandwidth=0.002),
    Job("gini_mean_difference", MILLION, 10**4, bandwidth=0.0005),
    Job("kendall_tau", 10**5, bandwidth=1.0),
    Job("correlation", MILLION, bandwidth=1.0),
    Job("kendall_tau", 10**5, bandwidth=0.05, kernel="gaussian"),
    Job("variance", MILLION, bandwidth=0.05, kernel="gaussian"),
    Job("gini_mean_difference", 10**5, degree=1),
    Job("variance", MILLION, degree=2),
    # Covariates
    Job("kendall_tau", MILLION, covariates=2),
    Job("variance", MILLION, 1000, covariates=2),
    Job("gini_mean_difference", MILLION, bandwidth=0.2, covariates=3),
    Job("compiled_g", 10**5, covariates=2),
    # Tuples
    Job("variance", MILLION, tuples=True),
    Job("gini_mean_difference", 10**5, tuples=True),
    Job("kendall_tau_a", 10**5, 20, tuples=True),
    Job("rank_probability", 10**5, 300),
    # Data
    Job("kendall_tau", MILLION, data="tied"),
    Job("probabilistic_index", MILLION, data="tied"),
    Job("kendall_tau", MILLION, data="sorted"),
    Job("variance", MILLION, data="sorted"),
    Job("kendall_tau", MILLION, data="skewed"),
]

_STDERR = [
    *(Job(name, MILLION) for name in ("kendall_tau", "rank_probability", "variance", "auc")),
    Job("gini_mean_difference", MILLION),
    *(Job(name, 10**5) for name in ("spearman_rho", "hoeffding_d", "kurtosis", "l_kurtosis")),
    *(Job(name, 10**5) for name in ("distance_correlation", "concordance_index", "win_ratio")),
    *(Job(f, 10**5, tuples=True) for f in ("gini_mean_difference", "kendall_tau_a", "variance")),
    Job("rank_probability", 10**5, groups=1000),
    Job("rank_probability", 10**5, degree=1),
    Job("compiled_g", 30_000),
    Job("numpy_g", 10**4),
]

_DEFAULTS = [
    Job("kendall_tau", 1000),
    Job("kendall_tau", MILLION),
    Job("rank_probability", 10**5),
    Job("variance", 10**5, covariates=2),
]

# One functional for each family of sums. The rest are formulas of the same sums.
_GROWING = [
    *(Job(name, 10**7) for name in ("variance", "kurtosis", "gini_index", "auc", "kendall_tau")),
    *(Job(name, 10**7) for name in ("spearman_rho", "hoeffding_d", "rank_probability")),
    *(Job(name, MILLION) for name in ("l_kurtosis", "distance_correlation", "concordance_index")),
]

_THREADED = [
    Job("kendall_tau", MILLION),
    Job("hoeffding_d", MILLION),
    Job("rank_probability", 3 * MILLION),
    Job("variance", 10**7),
    Job("numpy_g", 30_000),
    Job("compiled_g", 300_000, 1),
]

_AT_EVERY_ROW = "variance", "correlation", "kurtosis", "gini_index", "kendall_tau"
_MANY_CATEGORIES = Job("variance", 500_000), Job("kendall_tau", 500_000)

CASES = [
    *(Case(str(job), partial(against_peer, job, *targets)) for job, targets in _TARGETS.items()),
    *_cases("", against_peer, _SURFACE),
    *_cases("stderr ", stderr_cost, _STDERR),
    *_cases("with stderr ", stderr_against_peer, [Job(f, 300_000) for f in formulas.WITH_STDERR]),
    *_cases("defaults ", under_defaults, _DEFAULTS),
    *_cases("repeated ", repeated_points, [Job("variance", MILLION), Job("kendall_tau", 10**5)]),
    *_cases("10× rows ", growth_in_rows, _GROWING),
    *_cases("10× rows at=z ", at_every_row, [Job(name, MILLION) for name in _AT_EVERY_ROW]),
    *_cases("8× tuples ", engine_memory, [Job("order_3_g", 2000, 8)]),
    *_cases("10× categories ", partial(growth_in_categories, bandwidth=0.3), _MANY_CATEGORIES),
    *_cases(
        "10× categories defaults ",
        partial(growth_in_categories, bandwidth="auto"),
        _MANY_CATEGORIES,
    ),
    *_cases("threads ", threads, _THREADED),
    *_cases("dask ", dask_workers, [Job("numpy_g", 80_000), Job("numpy_g", 250_000, 1)]),
]
