"""Work spread over an executor gives the local results, and fails as it does locally."""

import functools
import multiprocessing
import os
import pickle
import re
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
import reference
from distributed import Client, LocalCluster
from problems import estimate, even, observations, seconds_to_stop, uneven

import condustat as cs

POINTS = np.linspace(0.1, 0.9, 21)
PAIRS = np.random.default_rng(0).integers(len(POINTS), size=(30, 2))
G = cs.Functional(lambda a, b: abs(a - 2 * b) + a * b, 2)
COMPILED = cs.Functional(lambda a, b: np.where(a > b, a, b * b), 2, compile=True)
NESTED = cs.combine(lambda a, b, c: a * b / c, G, cs.combine(np.log, G), "gini_mean_difference")


class Recorder(Executor):
    """Runs each task at once, through pickle, and notes its size."""

    _max_workers = 3

    def __init__(self):
        self.sizes = []

    def submit(self, task):
        message, future = pickle.dumps(task), Future()
        self.sizes.append(len(message))
        future.set_result(pickle.loads(message)())
        return future


@pytest.fixture(scope="module")
def client():
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    # Without an address of its own, the scheduler's status page would listen on every interface.
    settings["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.fixture(params=["client", "processes"])
def workers(request):
    return request.getfixturevalue(request.param)


def sample(kind=1, n=1500, p=1):
    rng = np.random.default_rng(0)
    return rng.random((n, p)).round(2), observations(kind, n, rng, levels=50)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12 * np.nanmax(np.abs(expected)))


def assert_as_local(executor, *arguments, **options):
    options = {"bandwidth": 0.1} | options
    local, spread = (estimate(*arguments, executor=e, **options) for e in (None, executor))
    assert np.isfinite(local.stderr).any()
    for name in ("value", "stderr", "n_effective", "mc_error"):
        if getattr(local, name) is not None:
            assert_close(getattr(spread, name), getattr(local, name))
    assert_close(spread.cov(), local.cov())
    assert_close(spread.influence(), local.influence())
    return local, spread


@pytest.mark.parametrize("name", reference.BUILT_INS)
def test_each_built_in(name):
    tuples = PAIRS if name in ("rank_probability", "probabilistic_index") else None
    assert_as_local(Recorder(), name, *sample(name), POINTS, tuples)


SETTINGS = {
    "plain": {},
    "one query": {"points": [0.5], "bandwidth": 0.4},
    "tuples": {"tuples": PAIRS},
    "one tuple": {"tuples": [[3, 9]], "bandwidth": 0.4},
    "clusters": {"groups": np.arange(1500) % 200, "bandwidth": 0.05},
    "one query with clusters": {"points": [0.5], "groups": np.arange(1500) // 3, "bandwidth": 0.4},
    "strata": {"strata": np.arange(1500) % 7, "bandwidth": 0.05},
    "clusters in strata": {"groups": np.arange(1500) % 200, "strata": np.arange(1500) % 4},
    "one tuple in strata": {"tuples": [[3, 9]], "strata": np.arange(1500) % 7, "bandwidth": 0.4},
    "weights": {"sample_weight": np.arange(1500) % 7, "degree": 2},
    "gaussian": {"kernel": "gaussian", "bandwidth": 0.02},
    "empty windows": {"points": [-3, 0.5, 4, 5, 6, 7]},
    "bandwidth by point": {"bandwidth": np.linspace(0.03, 0.3, len(POINTS))[:, None]},
    "two covariates": {"p": 2, "points": POINTS[PAIRS], "bandwidth": 0.2, "degree": 1},
    "sampled": {"n_tuples": 3000, "rng": 1},
    "sampled tuples": {"n_tuples": 3000, "rng": 1, "tuples": PAIRS, "kernel": "gaussian"},
    "sampled in a plane": {"n_tuples": 3000, "rng": 1, "p": 2, "points": POINTS[PAIRS]},
}


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("functional", [G, NESTED, "kendall_tau_a"], ids=["g", "nested", "tau"])
def test_each_setting(functional, setting):
    options = {"points": POINTS} | SETTINGS[setting]
    z, y = sample(2 if isinstance(functional, str) else 1, p=options.pop("p", 1))
    assert_as_local(Recorder(), functional, z, y, **options)


@pytest.mark.parametrize("functional", [cs.Functional(uneven, 3), cs.Functional(even, 3, True)])
def test_the_tuples_of_one_query_are_split(functional):
    executor = Recorder()
    estimate(functional, *sample(n=200), [0.5], bandwidth=1, executor=executor)
    assert len(executor.sizes) >= executor._max_workers
    assert_as_local(executor, functional, *sample(n=200), [0.5], bandwidth=1)


def test_influence_values_too_many_for_one_task(monkeypatch):
    monkeypatch.setattr("condustat._sums.distributed.shares._MOST_VALUES", 20_000)
    assert_as_local(Recorder(), G, *sample(), np.linspace(0, 1, 60), bandwidth=0.4)


def test_no_queries():
    assert estimate(G, *sample(), [], bandwidth=0.1, executor=Recorder()).cov().shape == (0, 0)


@pytest.mark.parametrize("functional", ["variance", G])
def test_a_task_gets_only_the_rows_that_it_needs(functional):
    z, y = np.random.default_rng(0).random((2, 200_000))
    executor = Recorder()
    estimate(functional, z, y, [0.2, 0.8, 0.5], bandwidth=0.005, executor=executor)
    assert max(executor.sizes) < 1.3 * 0.01 * (z.nbytes + y.nbytes)


@pytest.mark.parametrize(
    ("functional", "kind", "options"),
    [
        ("kendall_tau", 2, {"points": POINTS, "groups": np.arange(1500) // 5}),
        ("rank_probability", 1, {"points": POINTS, "tuples": PAIRS}),
        (G, 1, {"points": [0.5], "bandwidth": 0.5}),
        (COMPILED, 1, {"points": POINTS}),
    ],
    ids=["clusters", "tuples", "one query", "compiled"],
)
def test_on_worker_processes(workers, functional, kind, options):
    local, spread = assert_as_local(workers, functional, *sample(kind), **options)
    assert_close(spread.conf_int(), local.conf_int())


def test_the_defaults_on_a_cluster(client):
    data = cs.datasets.spread(600, rng=0)
    local, spread = (cs.estimate(G, data.z, data.y, executor=e) for e in (None, client))
    assert_close(spread.value, local.value)
    models = [cs.UStatRegression(G, executor=e).fit(data.z, data.y) for e in (None, client)]
    assert_close(models[1].predict(POINTS), models[0].predict(POINTS))
    np.testing.assert_allclose(models[1].stderr_, models[0].stderr_, rtol=1e-9)


def test_a_worker_reuses_the_memory_of_temporary_arrays(client):
    resource = pytest.importorskip("resource")

    def page_faults():
        return sum(client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_minflt).values())

    estimate(G, *sample(), [0.5], bandwidth=1, executor=client)
    before, n = page_faults(), 10_000
    estimate(G, *sample(n=n), [0.5], bandwidth=1, executor=client)
    assert page_faults() - before < n * n * 8 / 4096 / 2  # Half the pages of one temporary.


def test_pairwise_on_a_cluster(client):
    call = functools.partial(cs.pairwise, "kendall_tau", *sample(3), POINTS, bandwidth=0.1)
    assert_close(call(executor=client), call())


def test_an_exception_in_g_reaches_the_caller(workers):
    def g(a, b):
        raise KeyError("no such thing")

    with pytest.raises(KeyError, match="no such thing"):
        estimate(cs.Functional(g, 2), *sample(), POINTS, bandwidth=0.1, executor=workers)
    logarithm = cs.Functional(lambda a, b: np.log(a - b), 2)
    with pytest.raises(ValueError, match=r"NaN|inf"):
        estimate(logarithm, *sample(), POINTS, bandwidth=0.1, executor=workers)
    assert_as_local(workers, "mean", *sample(), POINTS)


def slow(seconds, n=1500):
    """A g that takes about this long over all the pairs of n rows."""

    def g(a, b):
        time.sleep(seconds * np.broadcast(a, b).size / n**2)
        return a * b

    return cs.Functional(g, 2)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_ctrl_c(workers):
    call = functools.partial(estimate, slow(3), *sample(), [0.5], bandwidth=1, executor=workers)
    assert seconds_to_stop(call) < 1
    assert_as_local(workers, "mean", *sample(), POINTS)


def test_progress_advances_with_the_tasks(capsys):
    with ThreadPoolExecutor(1) as pool:
        estimate(slow(0.8), *sample(), [0.5], bandwidth=1, executor=pool, progress=True)
    percentages = [int(number) for number in re.findall(r"(\d+)%", capsys.readouterr().err)]
    assert percentages == sorted(percentages)
    assert 50 in percentages


def test_too_much_work_is_refused_before_anything_is_sent():
    executor = Recorder()
    with pytest.raises(ValueError, match="n_tuples"):
        estimate(cs.Functional(uneven, 5), *sample(), POINTS, bandwidth=1, executor=executor)
    assert not executor.sizes


@pytest.mark.parametrize("kind", ["threads", "dask"])
def test_standard_errors_after_the_executor_has_closed(kind, client):
    def open_executor():
        return (
            Client(client.cluster, set_as_default=False)
            if kind == "dask"
            else ThreadPoolExecutor(2)
        )

    with open_executor() as executor:
        spread = estimate(G, *sample(), POINTS, bandwidth=0.1, executor=executor)
    local = estimate(G, *sample(), POINTS, bandwidth=0.1)
    assert_close(spread.stderr, local.stderr)
    assert_close(spread.conf_int(), local.conf_int())

    with open_executor() as unused:
        pass
    with pytest.raises(Exception, match=r"shutdown|closed"):
        estimate(G, *sample(), POINTS, bandwidth=0.1, executor=unused)


def test_a_worker_lost_mid_run(client, tmp_path):
    marker, caller, calls = tmp_path / "lost", os.getpid(), []

    def g(a, b):
        calls.append(None)
        if os.getpid() != caller and len(calls) == 3:
            try:
                marker.touch(exist_ok=False)
            except FileExistsError:
                return a * np.sqrt(b)
            os._exit(1)  # The first worker to get here dies in the middle of its task.
        return a * np.sqrt(b)

    before = set(client.nthreads())
    spread = estimate(cs.Functional(g, 2), *sample(), POINTS, bandwidth=0.3, executor=client)
    assert marker.exists()
    assert before - set(client.nthreads())
    local = estimate(cs.Functional(g, 2), *sample(), POINTS, bandwidth=0.3)
    assert_close(spread.value, local.value)
    assert_close(spread.stderr, local.stderr)
    client.wait_for_workers(2)
