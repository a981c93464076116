"""A user's g: what it may contain, and what happens when it fails."""

import datetime
import functools

import numba
import numpy as np
import pytest
import reference
from problems import uneven

import condustat as cs
from condustat import _core
from condustat._functionals.compile import compile_tiles

Z, POINTS = np.linspace(0, 1, 60), [0.3, 0.6]
Y = np.random.default_rng(0).normal(size=(60, 2))
both_ways = pytest.mark.parametrize("compiled", [False, True], ids=["numpy", "compiled"])


def values(g, y=Y[:, 0], order=2, **options):
    return cs.estimate(cs.Functional(g, order, **options), Z, y, POINTS, bandwidth=0.25).value


def expected(g, y=Y[:, 0], order=2):
    return reference.values(g, order, y, reference.weights(Z, POINTS, 0.25))


def bounded_square(a, b):
    d = a - b
    return d * d / (1 + d * d)


def bounded_distance(a, b):
    total = 0.0
    for j in range(len(a)):
        total = total + (a[j] - b[j]) ** 2
    return total / (1 + total)


def numpy_idioms(a, b, limit=0.5):
    chosen = np.where(~(a < b) & (b > 0), np.sign(a), np.maximum(a, b))
    steps = (a < limit).astype(float) + np.heaviside(b, 0.5)
    return chosen + np.clip(a - b, -limit, limit) * bounded_square(a, b) + steps


def clips(a, b):
    one_sided = np.clip(a - b, 0, None) + np.clip(a, None, b) + a.clip(-1, None) * b.clip(max=0.2)
    return one_sided + np.clip(a, a_min=0, a_max=1) * np.clip(b, a_max=0.5, a_min=None)


def named_types(a, b):
    return (a < b).astype("float64") + (3 * a).astype("int") + b.astype(np.float64)


SAME_BOTH_WAYS = {
    "idioms": numpy_idioms,
    "partial": functools.partial(numpy_idioms, limit=1.0),
    "ufunc": np.hypot,
    "boolean": lambda a, b: a < b + 1,
    "clips": clips,
    "named types": named_types,
}


@both_ways
@pytest.mark.parametrize("g", SAME_BOTH_WAYS.values(), ids=SAME_BOTH_WAYS)
def test_the_same_g_runs_both_ways(g, compiled):
    np.testing.assert_allclose(values(g, compile=compiled), expected(g), rtol=1e-12)


@both_ways
def test_g_may_ignore_an_argument(compiled):
    def g(a, b):
        return b

    np.testing.assert_allclose(values(g, compile=compiled), expected(g), rtol=1e-12)


def test_a_jitted_g_with_branches_is_accepted():
    g = numba.njit(lambda a, b: a / (a - b) if a >= b else 0.0)
    same = expected(lambda a, b: np.where(a >= b, a / (a - b), 0))
    np.testing.assert_allclose(values(g, compile=True), same, rtol=1e-12)


def test_a_changed_variable_is_not_frozen_into_compiled_code():
    def g(a, b):
        return abs(a - b) < limit

    for limit in (0.5, 1.5):  # noqa: B007
        np.testing.assert_allclose(values(g, compile=True), expected(g), rtol=1e-12)


@pytest.mark.parametrize(("g", "n_columns"), [(bounded_square, 1), (bounded_distance, 2)])
def test_compiled_loops_are_vectorised_and_cached(g, n_columns):
    tiles = compile_tiles(g, 2, n_columns)
    assert "fdiv <" in tiles.code.inspect_llvm()
    assert compile_tiles(g, 2, n_columns) is tiles


@both_ways
@pytest.mark.parametrize(
    "g",
    [lambda a, b: (a[1] - b[1]) / (a[0] - b[0]), lambda a, b: (a[0] - b[0]) ** -2],
    ids=["slope", "power"],
)
def test_a_value_on_a_repeated_row_does_not_count(g, compiled):
    result = cs.estimate(cs.Functional(g, 2, compile=compiled), Z, Y, POINTS, bandwidth=0.25)
    np.testing.assert_allclose(result.value, expected(g, Y), rtol=1e-12)
    assert np.isfinite(result.stderr).all()


@pytest.mark.parametrize("order", [2, 3])
def test_a_value_on_rows_that_share_no_window_does_not_count(order):
    """Tiles are shared between windows, so g also meets pairs that no query weighs."""

    def g(a, *others):
        return np.log(0.5001 - np.abs(a - others[-1]))

    result = cs.estimate(cs.Functional(g, order), Z, Z, POINTS, bandwidth=0.25)
    np.testing.assert_allclose(result.value, expected(g, Z, order), rtol=1e-12)
    assert np.isfinite(result.stderr).all()


def test_a_value_outside_every_window_does_not_count():
    y = np.where(np.abs(Z - 0.45) < 0.4, Z + 1, -1)
    g = cs.Functional(lambda a, b: np.sqrt(a) * b, 2)
    assert np.isfinite(cs.estimate(g, Z, y, POINTS, bandwidth=0.25).value).all()


class Refusal(Exception):
    pass


def refusing(a, b):
    if np.any(a > 1):
        raise Refusal("too large")
    return a * b


@both_ways
def test_an_exception_in_g_reaches_the_caller(compiled):
    with pytest.raises(Refusal, match="too large"):
        values(refusing, compile=compiled)
    assert np.isfinite(values(refusing, y=Z, compile=compiled)).all()


def test_an_exception_in_a_compiled_branch_reaches_the_caller():
    def g(a, b):
        if a > 1:
            raise Refusal("too large")
        return b

    with pytest.raises(Refusal, match="too large"):
        values(g, compile=True)


def test_an_exception_in_a_sampled_g_reaches_the_caller():
    with pytest.raises(Refusal):
        cs.estimate(cs.Functional(refusing, 2), Z, Y[:, 0], POINTS, bandwidth=1, n_tuples=1000)


@both_ways
@pytest.mark.parametrize("g", [lambda a, b: np.log(a - b), lambda a, b: 1 / np.floor(a * b)])
def test_nan_or_infinity_on_a_weighted_tuple_is_an_error(g, compiled):
    with pytest.raises(ValueError, match=r"\bg\b.*(NaN|inf|finite)"):
        values(g, compile=compiled)


@both_ways
@pytest.mark.parametrize(
    "g",
    [lambda a, b: np.ones(7), lambda a, b: (a - b, a + b), lambda a, b: None, lambda a, b: a * 1j],
    ids=["vector", "pair", "none", "complex"],
)
def test_a_result_that_is_not_one_number_is_an_error(g, compiled):
    with pytest.raises(ValueError, match=r"\bg\b.*(shape|number)"):
        values(g, compile=compiled)


def test_a_g_that_reduces_over_tuples_is_an_error():
    with pytest.raises(ValueError, match=r"\bg\b"):
        values(lambda a, b: np.sum((a - b) ** 2), y=Y)


def test_g_cannot_change_the_sample():
    def g(a, b):
        a *= 2
        return a - b

    try:
        actual = values(g)
    except ValueError:  # The arguments are read-only.
        actual = values(lambda a, b: 2 * a - b)
    np.testing.assert_allclose(actual, expected(lambda a, b: 2 * a - b), rtol=1e-12)


def test_a_g_that_numba_cannot_compile_says_so():
    with pytest.raises(TypeError, match="compile=False"):
        values(lambda a, b: np.vectorize(max)(a, b), compile=True)


@both_ways
@pytest.mark.parametrize("order", [2, 3])
def test_a_visibly_asymmetric_g_is_refused(order, compiled):
    with pytest.raises(ValueError, match="symmetric"):
        values(uneven, order=order, symmetric=True, compile=compiled)


def test_a_g_symmetric_in_only_some_arguments_is_refused():
    with pytest.raises(ValueError, match="symmetric"):
        values(lambda a, b, c: a * b + c, order=3, symmetric=True)


def test_symmetry_saves_evaluations():
    counts = []

    def g(a, b):
        counts[-1].append(np.broadcast(a, b).size)
        return np.abs(a - b)

    z, y = np.random.default_rng(0).random((2, 4000))
    for symmetric in (False, True):
        counts.append([])
        cs.estimate(cs.Functional(g, 2, symmetric=symmetric), z, y, [0.5], bandwidth=1)
    assert sum(counts[1]) < 0.6 * sum(counts[0])


def test_g_may_call_the_package():
    def g(a, b):
        return a * b * cs.estimate("mean", Z, np.full(60, 2.0), [0.5], bandwidth=1).value[0]

    np.testing.assert_allclose(values(g), expected(lambda a, b: 2 * a * b), rtol=1e-12)


@pytest.mark.parametrize(
    ("pointer", "error"), [(0xDEAD, TypeError), (datetime.datetime_CAPI, ValueError)]
)
def test_the_core_takes_only_the_capsule_of_a_tile_function(pointer, error):
    with pytest.raises(error, match="Capsule"):
        _core.Term.user(print, 2, [0], False, pointer)


@pytest.mark.parametrize(("order", "n"), [(2, 3000), (3, 300)])
def test_a_lone_window_is_weighed_in_the_compiled_loop(order, n):
    rng = np.random.default_rng(0)
    z, y = rng.random(n), rng.standard_normal((n, 2))

    def g(a, b, c=(0.0, 0.0)):
        return np.abs(a[0] - b[1] + c[0])

    plain, compiled = (
        cs.estimate(cs.Functional(g, order, compile=flag), z, y, [0.5], bandwidth=0.45).value
        for flag in (False, True)
    )
    np.testing.assert_allclose(compiled, plain, rtol=1e-12)
