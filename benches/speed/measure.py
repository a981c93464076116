"""Timing and peak memory for the speed benchmarks. Memory is read as Linux reports it."""

import ctypes
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from time import perf_counter

import numpy as np
from threadpoolctl import threadpool_limits


def timed(call):
    start = perf_counter()
    result = call()
    return perf_counter() - start, result


def best_time(call, budget=0.3, known=()):
    """The least time over as many calls as fit in `budget` seconds, besides `known` times."""
    times = list(known)
    # A first call also pays for fresh pages, so all but the longest get a second.
    while (sum(times) < budget and len(times) < 500) or (len(times) == 1 and times[0] < 3):
        times.append(timed(call)[0])
    return min(times)


def best_times(*calls, budget=1):
    """The least time of each call. They take turns, so that a slow spell affects them alike."""
    rounds = []
    while len(rounds) < 5 or (np.sum(rounds[1:]) < budget and len(rounds) < 500):
        rounds.append([timed(call)[0] for call in calls])
    return np.min(rounds, axis=0)


def best_blas_time(call, budget, known=()):
    """Threads can slow small matrix products down, so a peer gets the better of all and one."""
    budget = min(budget, 1) / 2
    seconds = best_time(call, budget, known)
    if seconds > 2 * budget:
        return seconds
    with threadpool_limits(1, "blas"):
        return min(seconds, best_time(call, budget))


def profile(call, budget=0.3):
    """The best time, the peak resident bytes beyond what is held already, and the result."""
    ctypes.CDLL(None).malloc_trim(0)  # Or freed pages would be reused without being counted.
    Path("/proc/self/clear_refs").write_text("5")  # Resets this process's peak.
    before = _peak_bytes()
    seconds, result = timed(call)
    peak = _peak_bytes() - before
    return best_time(call, budget, [seconds]), peak, result


def _peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def isolated(function, *arguments, **options):
    """Call in a new process. The core keeps freed memory, so a process gives only one true peak."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(function, *arguments, **options).result()


def time_peer(prepare, n_queries, budget):
    """Time a peer on all the queries or, if that takes over `budget` seconds, scale up a sample.

    `prepare(queries)` returns the call to time. Returns the time and whether it was scaled.
    """
    queries = np.random.default_rng(0).permutation(n_queries)
    prepare(queries[:1])()  # Compiles and imports.
    fixed = timed(prepare(queries[:0]))[0]
    count = 1
    while True:
        call = prepare(np.sort(queries[:count]))
        seconds = timed(call)[0]
        if count == n_queries:
            return best_blas_time(call, budget, [seconds]), False
        each = max(seconds - fixed, 1e-9) / count
        if seconds - fixed > budget / 2:
            return fixed + each * n_queries, True
        count = min(n_queries, int(np.clip(budget / each, 2 * count, 20 * count)))
