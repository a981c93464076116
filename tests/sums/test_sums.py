"""Every path to equation (1) against the reference, on small random problems."""

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from problems import estimate, even, observations, problems, uneven, uneven_columns

import condustat as cs

ORDERS = range(1, 6)
on_both_designs = pytest.mark.parametrize("tuples", [False, True], ids=["diagonal", "tuples"])
half_the_examples = settings(max_examples=settings().max_examples // 2)


def assert_agrees(problem, functional, function, parts, methods=("auto",)):
    w = problem.weights()
    means = [reference.values(g, k, problem.y, w, problem.tuples) for g, k in parts]
    with np.errstate(all="ignore"):
        expected = function(*means)
    # Rounding decides the value where negative weights all but cancel a denominator.
    stable = np.ones(len(expected), dtype=bool)
    if signed := (w < 0).any():
        for order in {order for _, order in parts}:
            stable &= reference.cancellation(w, problem.tuples, order) < 100
    for mean in means[1:]:
        stable &= np.isnan(mean) | (mean > 1e-4) | ((mean == 0) & (means[0] == 0) & ~signed)
    for method in methods:
        actual = problem.estimate(functional, method=method).value
        np.testing.assert_allclose(actual[stable], expected[stable], rtol=1e-9, atol=1e-9)


def assert_g_agrees(problem, g, order, **options):
    assert_agrees(problem, cs.Functional(g, order, **options), lambda mean: mean, [(g, order)])


@pytest.mark.parametrize("name", reference.BUILT_INS)
@given(data=st.data())
def test_built_in_on_the_diagonal(name, data):
    problem = data.draw(problems(name, reference.ORDERS[name]))
    assert_agrees(problem, name, *reference.BUILT_INS[name], methods=("auto", "enumerate"))


@pytest.mark.parametrize("name", reference.ON_TUPLES)
@given(data=st.data())
def test_built_in_on_tuples(name, data):
    problem = data.draw(problems(name, reference.ORDERS[name], tuples=True))
    assert_agrees(problem, name, *reference.BUILT_INS[name], methods=("auto", "enumerate"))


@on_both_designs
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(("g", "n_columns"), [(uneven, 1), (uneven_columns, 3)])
@half_the_examples
@given(data=st.data())
def test_user_g(g, n_columns, order, tuples, data):
    assert_g_agrees(data.draw(problems(n_columns, order, tuples)), g, order)


@on_both_designs
@pytest.mark.parametrize("order", ORDERS)
@half_the_examples
@given(data=st.data())
def test_symmetric_g(order, tuples, data):
    assert_g_agrees(data.draw(problems(1, order, tuples)), even, order, symmetric=True)


@on_both_designs
@pytest.mark.parametrize("order", ORDERS)
@half_the_examples
@given(data=st.data())
def test_compiled_g(order, tuples, data):
    assert_g_agrees(data.draw(problems(1, order, tuples)), uneven, order, compile=True)


@on_both_designs
@half_the_examples
@given(data=st.data())
def test_compiled_symmetric_g(tuples, data):
    assert_g_agrees(data.draw(problems(1, 3, tuples)), even, 3, symmetric=True, compile=True)


@given(problems(1, 3))
def test_combine_mixes_orders_and_kinds(problem):
    def function(own, variance, mean):
        return own / (1 + variance) + np.exp(-mean)

    functional = cs.combine(function, cs.Functional(uneven, 3), "variance", "mean")
    parts = [(uneven, 3), reference.PLAIN["variance"], reference.PLAIN["mean"]]
    assert_agrees(problem, functional, function, parts)


@given(problems(2, 2))
def test_combine_takes_a_derived_built_in(problem):
    tau, parts = reference.BUILT_INS["kendall_tau"]
    functional = cs.combine(lambda tau: np.sin(np.pi / 2 * tau), "kendall_tau")
    assert_agrees(problem, functional, lambda *means: np.sin(np.pi / 2 * tau(*means)), parts)


@on_both_designs
@pytest.mark.parametrize(("g", "symmetric"), [(uneven, False), (even, True)])
def test_order_eight(g, symmetric, tuples):
    rng = np.random.default_rng(0)
    z, y, points = rng.random(8), rng.random(8) / 8, np.array([0.2, 0.5, 0.9])
    indices = [[0, 1, 2, 2, 1, 0, 0, 1]] if tuples else None
    w = reference.weights(z, points, 1.0)
    expected = reference.values(g, 8, y, w if tuples else w[:1], indices)
    functional = cs.Functional(g, 8, symmetric=symmetric)
    actual = estimate(functional, z, y, points, indices, bandwidth=1.0).value
    np.testing.assert_allclose(actual[0], expected, rtol=1e-11)


@pytest.mark.parametrize("name", reference.BUILT_INS)
def test_the_two_references_agree(name):
    rng = np.random.default_rng(1)
    y, w = observations(name, 8, rng, levels=5), rng.uniform(-0.1, 1, (2, 8))
    quadratic = reference.built_in(name, y, w, values=reference.quadratic_values)
    assert np.isfinite(quadratic).all()
    np.testing.assert_allclose(quadratic, reference.built_in(name, y, w), rtol=1e-10, atol=1e-12)
