"""Small random problems, and other helpers for the tests of the sums."""

import os
import signal
import threading
import time
import warnings
from dataclasses import dataclass

import numpy as np
import pytest
import reference
from hypothesis import assume
from hypothesis import strategies as st

import condustat as cs

# The most rows that the reference enumerates quickly, by order.
MOST_ROWS = {1: 40, 2: 40, 3: 16, 4: 10, 5: 8}


def uneven(*rows):
    """A g of any order on one column, which no exchange of its arguments leaves the same."""
    total = 0
    for position, row in enumerate(rows, 1):
        total = abs(total - position * row) + total * row
    return total


def uneven_columns(*rows):
    return uneven(*(row[0] for row in rows)) * rows[0][1] - rows[-1][2]


def even(*rows):
    """A symmetric g of any order."""
    low, high, total = rows[0], rows[0], 0
    for row in rows:
        low, high, total = np.minimum(low, row), np.maximum(high, row), total + row
    return (high - low) * total + high


def observations(name, n, rng, levels=None):
    """Valid y for a built-in, or for a g of `name` columns. `levels` sets how tied it is."""
    n_columns = name if isinstance(name, int) else reference.WIDTHS[name]
    shape = (n, n_columns)
    y = rng.integers(1, levels + 1, shape) / 2 if levels else rng.uniform(0.1, 3, shape)
    if name in reference.WITH_STATUS:
        y[:, -1] = rng.permutation(n) % 2
    elif n_columns == 2:
        y[:, 1] = np.where(rng.random(n) < 0.4, y[:, 0], y[:, 1])
    return y[:, 0] if n_columns == 1 else y


def estimate(functional, z, y, points, tuples=None, **options):
    at = points if tuples is None else cs.Design.explicit(*np.asarray(points)[np.transpose(tuples)])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cs.CondustatWarning)  # NaN is checked as a value.
        return cs.estimate(functional, z, y, at, **options)


def seconds_to_stop(call, delay=0.3):
    """Send this process Ctrl-C during `call`, and time how long it takes to raise."""
    timer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT))
    # A shell starts background jobs with SIGINT ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    start = time.monotonic()
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    return time.monotonic() - start - delay


@dataclass
class Problem:
    z: np.ndarray
    y: np.ndarray
    points: np.ndarray
    tuples: np.ndarray | None
    options: dict

    def weights(self):
        return reference.weights(self.z, self.points, **self.options)

    def estimate(self, functional, **options):
        options = self.options | options
        return estimate(functional, self.z, self.y, self.points, self.tuples, **options)


@st.composite
def problems(draw, name, order, tuples=False):
    """Hypothesis picks the structure, and a seed fills it in."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = MOST_ROWS[order] - draw(st.integers(0, MOST_ROWS[order] - order - 1))
    degree = draw(st.sampled_from([0, 0, 1, 2]))
    p = draw(st.integers(1, 3))
    while p > 1 and reference.monomials(np.ones((1, p)), degree).size + 2 > n:
        p -= 1
    n_points = draw(st.integers(1, 10 if order < 4 else 3))
    z, points = rng.random((n, p)), rng.random((n_points, p))
    if draw(st.booleans()):  # Ties in z, and rows exactly on the edge of a window.
        z, points = np.round(z * 8) / 8, np.round(points * 8) / 8
    widths = [0.75, 1.5] if degree or order > 3 else [0.125, 0.375, 0.75, 1.5]
    options = {
        "bandwidth": np.array([draw(st.sampled_from(widths)) for _ in range(p)]),
        "kernel": draw(st.sampled_from(list(reference.KERNELS))),
        "sample_weight": None,
    }
    if draw(st.booleans()):
        options["sample_weight"] = rng.choice([0, 0.5, 1, 1.7, 6], n)
        assume(np.count_nonzero(options["sample_weight"]) > order)
    if degree:
        points = points[[_supports(z, point, degree, options) for point in points]]
        assume(len(points))
    y = observations(name, n, rng, draw(st.sampled_from([None, 2, 5])))
    indices = rng.integers(len(points), size=(len(points) + 1, order)) if tuples else None
    return Problem(z, y, points, indices, options | {"degree": degree})


def _supports(z, point, degree, options):
    """Whether the local polynomial is well determined, with no weight that is zero by chance."""
    w = reference.weights(z, point, **options)[0]
    x = reference.monomials((z - point) / options["bandwidth"], degree)
    if np.count_nonzero(w) <= x.shape[1] or np.linalg.cond((x.T * w) @ x) > 1e4:
        return False
    local = np.abs(reference.weights(z, point, degree=degree, **options)[0, w != 0])
    return local.min() > 1e-6 * local.max()
