"""Threads, forks, pickles, Ctrl-C, and the limits on work and memory."""

import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference
from problems import estimate, even, observations, seconds_to_stop, uneven
from sklearn.base import clone

import condustat as cs

POINTS = np.linspace(0.1, 0.9, 21)
COMPILED = cs.Functional(uneven, 2, compile=True)
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and POSIX signals")


def sample(kind, n):
    rng = np.random.default_rng(0)
    return rng.random(n), observations(kind, n, rng, levels=500)


def assert_same_bits(*arguments, **options):
    groups = np.arange(len(arguments[1])) % 97
    for more in ({}, {"groups": groups}):
        one, four = (estimate(*arguments, n_jobs=n, **options, **more) for n in (1, 4))
        np.testing.assert_array_equal(one.value, four.value)
        np.testing.assert_array_equal(one.stderr, four.stderr)
    np.testing.assert_array_equal(one.cov(), four.cov())


@pytest.mark.parametrize("name", reference.BUILT_INS)
def test_threads_give_the_same_bits_for_a_built_in(name):
    assert_same_bits(name, *sample(name, 70_000), POINTS, bandwidth=0.05)


@pytest.mark.parametrize("name", ["rank_probability", "variance", "kendall_tau_a"])
def test_threads_give_the_same_bits_on_tuples(name):
    tuples = np.random.default_rng(1).integers(len(POINTS), size=(30, 2))
    assert_same_bits(name, *sample(name, 70_000), POINTS, tuples, bandwidth=0.05)


@pytest.mark.parametrize(
    ("functional", "n", "points", "options"),
    [
        (cs.Functional(uneven, 2), 4000, POINTS, {}),
        (COMPILED, 8000, [0.5], {}),
        (cs.Functional(even, 3, symmetric=True), 400, POINTS, {}),
        (cs.Functional(uneven, 4), 4000, POINTS[:3], {"n_tuples": 50_000, "rng": 0}),
    ],
    ids=["numpy", "one query", "symmetric", "sampled"],
)
def test_threads_give_the_same_bits_for_a_user_g(functional, n, points, options):
    assert_same_bits(functional, *sample(1, n), points, bandwidth=0.15, **options)


def fitted(functional, n):
    model = cs.UStatRegression(functional, design=POINTS, bandwidth=0.1, lam=0)
    return model.set_params(basis=cs.basis.Polynomial(2)).fit(*sample(1, n))


def coefficients(functional, n):
    return fitted(functional, n).coef_


def test_calls_from_several_threads_do_not_interfere():
    jobs = [("gini_mean_difference", 50_000), (cs.Functional(uneven, 2), 2000), (COMPILED, 2000)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(coefficients, *zip(*jobs * 2, strict=True)))
    np.testing.assert_array_equal(together, [coefficients(*job) for job in jobs] * 2)


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("job", [("gini_mean_difference", 100_000), (COMPILED, 4000)])
def test_fit_fork_fit(job):
    before = coefficients(*job)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(coefficients, job).get(timeout=60), before)
    np.testing.assert_array_equal(coefficients(*job), before)


def test_a_compiled_g_survives_pickle_and_clone():
    model = fitted(COMPILED, 1000)
    restored = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(restored.predict(POINTS[1:-1]), model.predict(POINTS[1:-1]))
    for copy in (restored, clone(model)):
        np.testing.assert_array_equal(copy.fit(*sample(1, 1000)).coef_, model.coef_)


def test_an_estimate_with_a_compiled_g_survives_pickle():
    result = estimate(COMPILED, *sample(1, 1000), POINTS, bandwidth=0.1)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).stderr, result.stderr)


MANY = np.linspace(0, 1, 40_000)
# Each would take far longer than the test allows.
LONG_CALLS = {
    "numpy g": (cs.Functional(uneven, 2), 1, 500_000, [0.5], {}),
    "compiled g": (COMPILED, 1, 1_000_000, [0.5], {}),
    "order 5": (cs.Functional(uneven, 5), 1, 200, [0.5], {}),
    "enumerated": ("kendall_tau", 2, 500_000, [0.5], {"method": "enumerate"}),
    "sampled": (COMPILED, 1, 100_000, [0.5], {"n_tuples": 10**11}),
    "sweep": ("hoeffding_d", 2, 500_000, MANY, {}),
    "moments": ("kurtosis", 1, 1_000_000, MANY, {"kernel": "gaussian", "degree": 2}),
    "pairs": ("rank_probability", 1, 1_000_000, cs.Design.tuples(MANY[::40], 2), {}),
}


@posix_only
@pytest.mark.parametrize("case", LONG_CALLS)
def test_ctrl_c_stops_a_long_call_within_a_second(case):
    functional, kind, n, at, options = LONG_CALLS[case]
    z, y = sample(kind, n)

    def small():
        return cs.estimate(functional, z[:12], y[:12], [0.5], bandwidth=1).value

    before = small()
    assert seconds_to_stop(lambda: cs.estimate(functional, z, y, at, bandwidth=1, **options)) < 1
    np.testing.assert_array_equal(small(), before)


@posix_only
def test_ctrl_c_stops_the_standard_errors():
    slow = threading.Event()

    def g(a, b):
        time.sleep(0.05 * slow.is_set())
        return a * b

    z, y = sample(1, 6000)
    result, plain = (cs.estimate(cs.Functional(g, 2), z, y, [0.5], bandwidth=1) for _ in range(2))
    slow.set()
    assert seconds_to_stop(lambda: result.stderr) < 1
    slow.clear()
    np.testing.assert_array_equal(result.stderr, plain.stderr)


def test_an_order_above_eight_is_refused():
    with pytest.raises(ValueError, match=r"order.*8"):
        cs.Functional(uneven, 9)


@pytest.mark.parametrize(
    ("functional", "kind", "n", "at", "options"),
    [
        (cs.Functional(uneven, 3), 1, 100_000, POINTS, {}),
        (cs.Functional(uneven, 8), 1, 1_000_000, POINTS, {}),
        (cs.Functional(uneven, 4), 1, 1_000_000, MANY, {"kernel": "gaussian"}),
        ("hoeffding_d", 2, 5000, POINTS, {"method": "enumerate"}),
        ("hoeffding_d", 2, 5000, cs.Design.tuples(POINTS[:5], 5), {}),
        (cs.Functional(uneven, 3), 1, 100, POINTS, {"n_tuples": 10**13}),
    ],
    ids=["order 3", "order 8", "many points", "enumerated", "tuples", "sampled"],
)
def test_too_much_work_is_refused_at_once(functional, kind, n, at, options):
    z, y = sample(kind, n)
    start = time.monotonic()
    with pytest.raises(ValueError, match="n_tuples"):
        cs.estimate(functional, z, y, at, bandwidth=0.4, **options)
    assert time.monotonic() - start < 1


PEAK_MEMORY = """
import re, numpy as np, condustat as cs
for n in (300, 900):
    z = np.linspace(0, 1, n)
    cs.estimate(cs.Functional(lambda a, b, c: a * b - c, 3), z, z, [0.5], bandwidth=1, n_jobs=1)
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_memory_does_not_grow_with_the_number_of_tuples():
    """All 900³ values of g would take 5.8 GB. The allocator alone moves the peak by a few MB."""
    output = subprocess.check_output([sys.executable, "-c", PEAK_MEMORY])
    small, large = map(int, output.split())
    assert large - small < 20_000  # kB
