"""The L-moments, distance correlation and Harrell's C against the usual tools, by their targets.

Run `python benches/speed/functionals.py [PATTERN ...]` on two idle cores. There are 200,000 rows
and 100 windows, each with a fifth of them. The peers get their windows already cut, and a time with
"≈" was scaled up from a sample of the windows. "Error" is the largest distance from the peer.
"""

import time
from functools import partial

import dcor
import measure
import numpy as np
from lifelines.utils import concordance_index
from measure import best_time, duration, error_cell
from scipy import stats

import condustat as cs

N_ROWS = 200_000
POINTS = np.linspace(0.1, 0.9, 100)
BANDWIDTH = 0.1


def skewed(z, rng):
    return rng.gamma(1 + 4 * z)


def dependent(z, rng):
    a, noise = rng.standard_normal((2, len(z)))
    return np.column_stack([a, z * a * a + noise])


def censored(z, rng):
    risk = rng.standard_normal(len(z))
    death, exit = rng.exponential(np.exp(-z * risk)), rng.exponential(2, len(z))
    return np.column_stack([risk, np.minimum(death, exit), death <= exit])


def race(name, draw, peers, target, *, scale):
    """Time `estimate` against the fastest of `peers`, each a function of one window's y."""
    rng = np.random.default_rng(0)
    z = rng.random(round(N_ROWS * scale))
    y = draw(z, rng)
    ours = partial(cs.estimate, name, z, y, POINTS, bandwidth=BANDWIDTH, kernel="uniform")
    seconds, start = best_time(ours, budget=1.5), time.process_time()
    values = ours().value
    cpu_seconds = time.process_time() - start

    def cut(queries):
        return [np.asfortranarray(y[np.abs(z - point) <= BANDWIDTH]) for point in POINTS[queries]]

    def timed(peer):
        def prepare(queries):
            windows = cut(queries)
            return lambda: [peer(window) for window in windows]

        return measure.time_peer(prepare, len(POINTS), budget=3)

    (slower, scaled), label = min((timed(peer), label) for label, peer in peers.items())
    checked = [0, 50, 99]
    error = np.abs(values[checked] - [peers[label](window) for window in cut(checked)]).max()
    ratio = slower / seconds
    cells = [
        duration(seconds),
        duration(cpu_seconds),
        f"{label}, {'≈ ' * scaled}{duration(slower)}",
    ]
    verdict = "met" if ratio >= target else "MISSED"
    return [[*cells, f"{ratio:.3g}×", f"≥ {target}×", verdict, error_cell(error, 1e-9)]]


def l_moment(name, order):
    peers = {"scipy.stats.lmoment": partial(stats.lmoment, order=order)}
    return partial(race, name, skewed, peers, 5)


def by_dcor(y, method):
    return dcor.u_distance_correlation_sqr(*y.T, method=method)


def by_lifelines(y):
    return concordance_index(y[:, 1], -y[:, 0], y[:, 2])


DCOR = {f"dcor ({method})": partial(by_dcor, method=method) for method in ("avl", "mergesort")}
LIFELINES = {"lifelines": by_lifelines}
JOBS = {
    "l_scale": l_moment("l_scale", 2),
    "l_skewness": l_moment("l_skewness", 3),
    "l_kurtosis": l_moment("l_kurtosis", 4),
    "distance_correlation": partial(race, "distance_correlation", dependent, DCOR, 10),
    "concordance_index": partial(race, "concordance_index", censored, LIFELINES, 20),
}
HEADER = ["Functional", "Time", "CPU time", "Peer", "Speed-up", "Target", "Verdict", "Error"]

if __name__ == "__main__":
    measure.main(__doc__, HEADER, JOBS)
