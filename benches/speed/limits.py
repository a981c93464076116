"""How far the main loops are from what one core can do.

Run `python benches/speed/limits.py`. Each job is dominated by one loop, and the whole call is timed
on one thread. The limit is the time that the same core needs for the loop's unavoidable work alone:
copying the input, dividing, or arithmetic at the rate of a large matrix product.
"""

import math
from functools import partial

import measure
import numba
import numpy as np
from measure import best_time, duration
from threadpoolctl import threadpool_limits
from workloads import Job

# For each row of each window: 5 for its weight, 5 to tally that, and 5 for the moments of y.
MOMENT_OPERATIONS = 15
# For each row of each window: 6 at each level of the tree, 7 in each of two phases, and the tally.
LEVEL_OPERATIONS, KENDALL_OPERATIONS = 6, 24


def seconds_per_operation():
    matrix = np.ones((1000, 1000))
    with threadpool_limits(1, "blas"):
        return best_time(lambda: matrix @ matrix) / (2 * len(matrix) ** 3)


@numba.njit(error_model="numpy")
def divide(values, out, repeats):
    for repeat in range(repeats):
        for i in range(len(values)):
            out[i] = repeat / values[i]


def copying(job):
    out = np.zeros((2, job.n))
    return "copying z and y", best_time(lambda: np.stack([job.z, job.y], out=out))


def moment_arithmetic(job):
    operations = job.n_points * window(job) * MOMENT_OPERATIONS
    return "arithmetic", operations * seconds_per_operation()


def tree_arithmetic(job):
    each = math.ceil(math.log(window(job), 4)) * LEVEL_OPERATIONS + KENDALL_OPERATIONS
    return "arithmetic", job.n_points * window(job) * each * seconds_per_operation()


def weighing(job):
    """One multiplication and one addition for each unordered pair in each window."""
    return "arithmetic", job.n_points * window(job) ** 2 * seconds_per_operation()


def dividing(job):
    values, repeats = np.ones(1000), 100_000
    call = partial(divide, values, values.copy(), repeats)
    call()
    return "division", window(job) ** 2 * best_time(call) / (repeats * len(values))


def window(job):
    return 2 * job.bandwidth * job.n


def compare(job, limit, *, scale):
    job = job.scaled(scale)
    seconds = best_time(job.call(n_jobs=1), 1.5)
    what, least = limit(job)
    return [[duration(seconds), f"{what}: {duration(least)}", f"{least / seconds:.0%}"]]


JOBS = {
    "Sorting 10⁷ rows": partial(compare, Job("mean", 10**7, 1, bandwidth=1e-4), copying),
    "Moments": partial(compare, Job("variance", 10**5, 10**4), moment_arithmetic),
    "Kendall's tree": partial(compare, Job("kendall_tau", 10**5, 2000), tree_arithmetic),
    "Weighing tiles of g": partial(compare, Job("compiled_g", 20_000, 2000), weighing),
    "Filling tiles of g": partial(compare, Job("compiled_g", 200_000, 1), dividing),
}

if __name__ == "__main__":
    measure.main(__doc__, ["Loop", "Time", "Limit", "Share of the limit's speed"], JOBS)
