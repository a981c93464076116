"""Measure every speed and memory target, and print each beside its target.

Run `python benches/speed/targets.py [PATTERN ...]` on two idle cores. "Error" is the largest
distance from an independent computation, or for a fit the root mean squared distance from the true
θ. A peer's time with "≈" was scaled up from a sample of the queries.
"""

from dataclasses import replace
from functools import partial

import measure
import numpy as np
from distributed import Client, LocalCluster
from measure import best_time, duration, error_cell, profile
from workloads import BUILT_INS, COMPARISONS, TOLERANCE, Job

MILLION = 10**6


def at_least(what, detail, measured, target, error, unit="×"):
    verdict = "met" if measured >= target else "MISSED"
    return [what, detail, f"{measured:.3g}{unit}", f"≥ {target}{unit}", verdict, error]


def at_most(what, detail, measured, target, error, unit="×"):
    verdict = "met" if measured <= target else "MISSED"
    return [what, detail, f"{measured:.3g}{unit}", f"≤ {target}{unit}", verdict, error]


def checked(job, result):
    return error_cell(job.error(result.value), TOLERANCE)


def memory_row(job, peak, target, error):
    return at_most("memory a row", f"{peak / 1e6:.1f} MB", peak / job.n, target, error, " B")


def against_peer(job, speedup, bytes_a_row=None, *, scale):
    job = job.scaled(scale)
    seconds, peak, result = profile(job.call(), budget=1.5)
    error = checked(job, result)
    label, peer, scaled = job.time_peer(budget=6)
    detail = f"{duration(seconds)} against {'≈ ' * scaled}{duration(peer)}"
    rows = [at_least(f"speed-up over {label}", detail, peer / seconds, speedup, error)]
    return [*rows, memory_row(job, peak, bytes_a_row, error)] if bytes_a_row else rows


def measured(job, scale, check=True):
    """The time, the peak memory, the values and their error."""
    job = job.scaled(scale)
    seconds, peak, result = profile(job.call())
    # Long calls get a second try too, since the first also pays for fresh pages.
    seconds = min(seconds, measure.timed(job.call())[0])
    return seconds, peak, result.value, checked(job, result) if check else None


def engine_memory(job, *, scale):
    small = measure.isolated(measured, job, scale)[1]
    _, large, _, error = measure.isolated(measured, job, 2 * max(scale, 1))
    detail = f"{small / 1e6:.1f} MB to {large / 1e6:.1f} MB"
    growth = large / max(small, 1e6)  # Below a megabyte the allocator's noise dominates.
    return [at_most("memory for 8× the tuples", detail, growth, 2, error)]


def predictions(job, *, scale):
    model = job.fit()
    points = np.random.default_rng(0).uniform(0.1, 0.9, (1 + job.on_tuples, int(MILLION * scale)))
    seconds, _, values = profile(partial(model.predict, *points))
    error = error_cell(job.true_error(values, *points), job.statistical_tolerance())
    return [at_most("time", "a million points", seconds * 1e3, 100, error, " ms")]


def stderr_cost(job, *, scale):
    job = job.scaled(scale)
    estimate, reading = best_time(job.call()), []
    while sum(reading) < 0.7 and len(reading) < 5:
        result = job.estimate()
        reading.append(measure.timed(partial(getattr, result, "stderr"))[0])
    assert np.all(result.stderr > 0)
    detail = f"{duration(min(reading))} against {duration(estimate)}"
    ratio = min(reading) / estimate
    return [at_most("stderr over the estimate", detail, ratio, 3, checked(job, result))]


def growth(job, *, scale):
    seconds, peak, values, error = measure.isolated(measured, job, scale)
    more_seconds, more_peak, more_values, _ = measure.isolated(measured, job, 10 * scale, False)
    # The exact formulas are too slow for ten million rows, so hold that result to the first.
    assert np.all(np.abs(more_values - values) < 6 * job.scaled(scale).estimate().stderr)
    times = f"{duration(seconds)} to {duration(more_seconds)}"
    sizes = f"{peak / 1e6:.0f} MB to {more_peak / 1e6:.0f} MB"
    return [
        at_most("time for 10× the rows", times, more_seconds / seconds, 15, error),
        at_most("memory for 10× the rows", sizes, more_peak / max(peak, 1), 11, error),
    ]


def threads(job, *, scale):
    job = job.scaled(scale)
    (one, _, first), (two, _, second) = (profile(job.call(n_jobs=n), 1.5) for n in (1, 2))
    error = error_cell(np.abs(first.value - second.value).max(), 0)
    detail = f"{duration(one)} to {duration(two)}"
    return [at_least("two threads over one", detail, one / two, 1.7, error)]


def workers(job, *, scale):
    job = job.scaled(scale)
    local, times, errors = job.estimate().value, [], []
    for count in (1, 2):
        settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        settings["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # Its status page.
        with LocalCluster(n_workers=count, **settings) as cluster, Client(cluster) as client:
            replace(job, n=job.n // 4).estimate(executor=client)  # The workers import the package.
            seconds, result = measure.timed(job.call(executor=client, n_jobs=1))
        times.append(seconds)
        errors.append(np.abs(result.value - local).max())
    detail = f"{duration(times[0])} to {duration(times[1])}"
    error = error_cell(max(errors), 1e-12)
    return [at_least("two Dask workers over one", detail, times[0] / times[1], 1.6, error)]


def standard(functional, n=MILLION):
    return Job(functional, n, n_points=50 if functional in COMPARISONS else 100)


STDERR = ("kendall_tau", "rank_probability", "gini_mean_difference", "variance", "auc")
JOBS = {
    "kendall_tau 1e3": partial(against_peer, Job("kendall_tau", 10**3), 10),
    "kendall_tau 1e5": partial(against_peer, Job("kendall_tau", 10**5), 25),
    "kendall_tau 1e6": partial(against_peer, Job("kendall_tau", MILLION), 25, 150),
    "rank_probability 1e6": partial(against_peer, standard("rank_probability"), 5, 150),
    "hoeffding_d 1e5": partial(against_peer, Job("hoeffding_d", 10**5), 25),
    "gini_mean_difference 1e6": partial(against_peer, Job("gini_mean_difference", MILLION), 10),
    "variance 1e6": partial(against_peer, Job("variance", MILLION), 5),
    "numpy_g 30,000": partial(against_peer, Job("numpy_g", 30_000), 5),
    "compiled_g 30,000": partial(against_peer, Job("compiled_g", 30_000), 2),
    "order_3_g 2,500": partial(against_peer, Job("order_3_g", 2500), 20),
    "engine memory": partial(engine_memory, Job("order_3_g", 1000, n_points=8)),
    "predict": partial(predictions, Job("kendall_tau", 10**4)),
    "predict pairs": partial(predictions, Job("rank_probability", 10**4)),
    **{f"stderr {name}": partial(stderr_cost, standard(name)) for name in STDERR},
    "stderr spearman_rho": partial(stderr_cost, Job("spearman_rho", 10**5)),
    "stderr hoeffding_d": partial(stderr_cost, Job("hoeffding_d", 10**5)),
    "stderr compiled_g": partial(stderr_cost, Job("compiled_g", 30_000)),
    "threads kendall_tau": partial(threads, Job("kendall_tau", MILLION)),
    "threads hoeffding_d": partial(threads, Job("hoeffding_d", MILLION)),
    "threads rank_probability": partial(threads, standard("rank_probability", 3 * MILLION)),
    "threads variance": partial(threads, Job("variance", 10 * MILLION)),
    "threads numpy_g": partial(threads, Job("numpy_g", 30_000)),
    "threads compiled_g, one query": partial(threads, Job("compiled_g", 200_000, n_points=1)),
    "dask": partial(workers, Job("numpy_g", 80_000)),
    "dask, one query": partial(workers, Job("numpy_g", 250_000, n_points=1)),
    **{f"growth {name}": partial(growth, standard(name)) for name in BUILT_INS},
}

if __name__ == "__main__":
    header = ["Job", "Quantity", "Detail", "Measured", "Target", "Verdict", "Error"]
    measure.main(__doc__, header, JOBS)
