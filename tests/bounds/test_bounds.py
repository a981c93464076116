"""The bounds as formulas: constants, inverses, preconditions and vacuous cases."""

from dataclasses import replace
from math import exp, sqrt

import numpy as np
import pytest
from scipy.linalg import hadamard

from condustat import bounds

PAPER = {
    "bandwidth": 0.2,
    "order": 2,
    "kernel": "epanechnikov",
    "f_min": 0.35,
    "f_max": 0.59,
    "c_k_alpha": 0.2,
}
EXAMPLE = bounds.Setting(**PAPER, c_g_alpha=0.06, g_range=1)
UNBOUNDED = replace(EXAMPLE, g_range=None, bernstein=2, bernstein_at_points=1)
ORTHOGONAL = [[1, -1], [1, 1]]


def theorem_6(n=10**8, setting=EXAMPLE, matrix=ORTHOGONAL, **options):
    options = {"sparsity": 1, "link_slope": 1} | options
    return bounds.coefficient_error(n, setting, matrix, **options)


def test_constants_of_the_example():
    assert 0.25 < EXAMPLE.c1 <= 0.26
    assert EXAMPLE.c2 == 0.75
    assert bounds.min_sample_size(0.99, **PAPER) == 6406


@pytest.mark.parametrize("probability", [0.01, 0.9, 1 - 1e-9])
@pytest.mark.parametrize(
    "change",
    [{}, {"order": 3, "bandwidth": 0.1}, {"n_covariates": 2}, {"kernel": "gaussian4"}],
)
def test_min_sample_size_is_the_least_that_suffices(probability, change):
    n = bounds.min_sample_size(probability, **PAPER | change)
    setting = bounds.Setting(**PAPER | change)
    assert bounds.existence(n, setting).failure_probability <= 1 - probability
    assert bounds.existence(n - 1, setting).failure_probability > 1 - probability


def test_kernel_constants_take_the_power_k_times_p():
    setting = replace(EXAMPLE, kernel="epanechnikov4", order=3, n_covariates=2)
    assert setting.c1 == pytest.approx(2 * 0.59**3 * 1.25**6)
    assert setting.c2 == pytest.approx(4 / 3 * (45 / 32) ** 6)
    assert setting.denominator_bias == pytest.approx(0.2 * 0.2**4 / 24)


def test_lemma_3_formula():
    bound = bounds.denominator_error(20_001, EXAMPLE, t=0.05)
    assert bound.error == pytest.approx(0.1 * 0.2**2 + 0.05)
    assert bound.failure_probability == pytest.approx(
        2 * exp(-10_000 * 0.04 * 0.05**2 / (0.250632 + 0.75 * 0.05))
    )


@pytest.mark.parametrize(
    ("setting", "c6", "c7"),
    [
        (EXAMPLE, 2 * 0.59**2 * 0.6**2 / 0.35**4, 4 / 3 * 0.75**2 / 0.35**2),
        (UNBOUNDED, 4 * 3**2 * 0.59**2 * 0.6**2 / 0.35**4, 2 * 3 * 0.75**2 / 0.35**2),
    ],
)
def test_proposition_5_formula(setting, c6, c7):
    bound = bounds.estimate_error(2_000_000, setting, t=0.005, t_prime=0.2)
    c4 = 4 * 0.59**2 / 0.35**4
    assert bound.error == pytest.approx((1 + c4 * 0.009) * (0.03 * 0.04 / 0.35**2 + 0.2))
    assert bound.failure_probability == pytest.approx(
        2 * exp(-40_000 * 0.005**2 / (0.250632 + 0.75 * 0.005))
        + 2 * exp(-40_000 * 0.2**2 / (c6 + c7 * 0.2))
    )


def test_theorem_6_formula():
    matrix, t, n = 2 * np.array(ORTHOGONAL), 12.0, 100_000
    bound = theorem_6(n, matrix=matrix, sparsity=2, link_slope=3, t=t, gamma=5)
    size, floor, c8 = n / 2 * 0.04, 0.35**2, 2 * 3 * (1 + EXAMPLE.c4 * 0.35**2 / 2)
    thin = exp(-size * floor**2 / (16 * EXAMPLE.c1 + 4 * EXAMPLE.c2 * floor))
    far = exp(-size * t**2 / (4 * c8**2 * EXAMPLE.c6 + 2 * c8 * EXAMPLE.c7 * t))
    assert bound.failure_probability == pytest.approx(2 * 2 * (thin + far))
    assert bound.lam == 5 * t
    assert bound.prediction_error == pytest.approx(4 * 6 * t * sqrt(2) / 2)
    for q in (1, 1.5, 2):
        assert bound.norm_error(q) == pytest.approx(4 ** (2 / q) * 6 * t * 2 ** (1 / q) / 4)


@pytest.mark.parametrize("setting", [EXAMPLE, UNBOUNDED])
def test_a_probability_is_met_exactly(setting):
    for bound in (
        bounds.denominator_error(10**6, setting, probability=0.95),
        bounds.estimate_error(10**6, setting, probability=0.95),
        theorem_6(10**6, setting, probability=0.95),
    ):
        assert bound.probability == pytest.approx(0.95)


def test_the_chosen_deviations_give_the_least_error():
    best = bounds.estimate_error(10**6, EXAMPLE, probability=0.9).error
    others = [
        bounds.estimate_error(10**6, EXAMPLE, t=t, t_prime=t_prime)
        for t in np.linspace(0.006, 0.01, 30)
        for t_prime in np.linspace(0.05, 0.08, 30)
    ]
    least = min(bound.error for bound in others if bound.probability >= 0.9)
    assert best <= least < 1.02 * best


def test_theorem_6_raises_t_to_meet_its_condition_on_the_bandwidth():
    bound = theorem_6(10**10, probability=0.5)
    assert bound.probability > 0.999
    assert theorem_6(10**10, t=bound.lam / 4).error == bound.error
    with pytest.raises(ValueError, match=r"Condition \(5\)"):
        theorem_6(10**10, t=0.999 * bound.lam / 4)


@pytest.mark.parametrize("error", [0.05, 0.5])
def test_sample_size_for_error_is_the_least_that_suffices(error):
    n = bounds.sample_size_for_error(error, EXAMPLE, probability=0.9)
    assert bounds.estimate_error(n, EXAMPLE, probability=0.9).error <= error
    assert bounds.estimate_error(n - 1, EXAMPLE, probability=0.9).error > error


def test_a_loose_error_needs_only_the_denominator():
    n = bounds.sample_size_for_error(1e6, EXAMPLE, probability=0.9)
    with pytest.raises(ValueError, match=f"takes n >= {n:,}"):
        bounds.estimate_error(n - 1, EXAMPLE, probability=0.9)


@pytest.mark.parametrize("field", ["g_range", "bernstein"])
def test_the_error_scales_with_g(field):
    def error(scale):
        setting = bounds.Setting(**PAPER, c_g_alpha=0.06 * scale, **{field: scale})
        return bounds.estimate_error(10**6, setting, probability=0.9).error

    assert error(1e-3) == pytest.approx(1e-3 * error(1))


@pytest.mark.parametrize("setting", [EXAMPLE, UNBOUNDED])
def test_the_bounds_do_not_depend_on_the_units_of_z(setting):
    unit = 1000
    rescaled = replace(
        setting,
        bandwidth=0.2 * unit,
        f_min=0.35 / unit,
        f_max=0.59 / unit,
        c_k_alpha=0.2 / unit**4,
        c_g_alpha=0.06 / unit**4,
    )
    # [n/k]·h^k·f^k counts the tuples in the windows, whatever the units.
    for bound in (bounds.estimate_error, theorem_6):
        assert bound(10**6, rescaled, probability=0.9).error == pytest.approx(
            bound(10**6, setting, probability=0.9).error
        )
    assert bounds.existence(5000, rescaled).probability == pytest.approx(
        bounds.existence(5000, setting).probability
    )


def test_a_vacuous_bound_says_so():
    for bound in (
        bounds.existence(651, EXAMPLE),
        bounds.denominator_error(100, EXAMPLE, t=0.01),
        bounds.denominator_error(2, EXAMPLE, probability=0.9),
        bounds.estimate_error(100, EXAMPLE, t=0.01, t_prime=0.01),
        bounds.estimate_error(20_000, EXAMPLE, probability=0.9),
        theorem_6(100, t=1),
    ):
        assert bound.vacuous
        assert "vacuous" in str(bound)
        assert 0 <= bound.probability < 1


def test_a_useful_bound_reads_as_a_statement():
    assert str(bounds.existence(10**6, EXAMPLE)) == (
        "Corollary 4: N_k > 0 with probability >= 0.999999"
    )
    bound = bounds.denominator_error(10**6, EXAMPLE, t=0.01)
    assert str(bound).startswith("Lemma 3: |N_k - prod f(z_i)| <= 0.014 with probability >= 0.999")


def wide(bandwidth):
    return replace(EXAMPLE, bandwidth=bandwidth)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: bounds.existence(10**6, wide(1.2)), "Corollary 4 needs"),
        (lambda: bounds.min_sample_size(0.9, **PAPER | {"bandwidth": 1.2}), "Corollary 4 needs"),
        (lambda: bounds.estimate_error(10**6, wide(0.8), probability=0.9), "Proposition 5 needs"),
        (lambda: bounds.estimate_error(10**6, EXAMPLE, t=0.06, t_prime=1), "Proposition 5 needs"),
        (lambda: bounds.estimate_error(1000, EXAMPLE, probability=0.9), "Proposition 5 needs"),
        (lambda: bounds.sample_size_for_error(0.01, EXAMPLE, probability=0.9), "bias"),
        (lambda: theorem_6(setting=wide(0.6), t=100), r"Condition \(5\).*at most 0.5534"),
        (lambda: theorem_6(t=0.01), r"Condition \(5\)"),
        (lambda: theorem_6(1000, probability=0.9), "denominators"),
        (lambda: theorem_6(t=1, gamma=3), "gamma"),
        (lambda: theorem_6(t=1, matrix=[[1, 1], [2, 2]]), "restricted eigenvalue"),
        (lambda: theorem_6(t=1, kappa=2), "kappa"),
        (lambda: theorem_6(t=1, sparsity=3), "sparsity"),
        (lambda: theorem_6(t=1, matrix=[1, 2]), "design_matrix"),
        (lambda: theorem_6(t=1, matrix=[[1, np.nan]]), "design_matrix"),
        (lambda: theorem_6(t=1).norm_error(3), "q must"),
        (lambda: theorem_6(t=1, setting=replace(EXAMPLE, c_g_alpha=None)), "Assumption 6"),
        (lambda: theorem_6(t=1, setting=replace(EXAMPLE, g_range=None)), "Assumption 7"),
        (lambda: theorem_6(), "either probability or t"),
        (lambda: theorem_6(t=1, probability=0.9), "either probability or t"),
        (lambda: bounds.estimate_error(10**6, EXAMPLE, t=0.01), "t and t_prime"),
        (lambda: bounds.existence(1, EXAMPLE), "n must"),
        (lambda: bounds.min_sample_size(1, **PAPER), "probability"),
        (lambda: replace(EXAMPLE, f_min=0.6), "f_min"),
        (lambda: replace(EXAMPLE, c_k_alpha=-1), "c_k_alpha"),
        (lambda: replace(EXAMPLE, c_g_alpha=np.nan), "c_g_alpha"),
        (lambda: replace(EXAMPLE, kernel="box"), "kernel"),
        (lambda: replace(EXAMPLE, bernstein=1), "not both"),
        (lambda: replace(EXAMPLE, bernstein_at_points=1), "needs bernstein"),
        (lambda: wide(1e-200), "other units"),
    ],
)
def test_a_broken_precondition_names_itself(call, named):
    with pytest.raises(ValueError, match=named):
        call()


def test_wrong_types_are_named():
    with pytest.raises(TypeError, match="setting"):
        bounds.existence(100, PAPER)
    with pytest.raises(TypeError, match="design_matrix"):
        bounds.restricted_eigenvalue([["a"]], 1)


def ratios_in_the_cone(matrix, sparsity, rng):
    """The ratio that κ minimises, at directions of the cone that tend to cancel."""
    n_rows, n_terms = matrix.shape
    for _ in range(300):
        order = rng.permutation(n_terms)
        inside, outside = order[:sparsity], order[sparsity:]
        delta = np.zeros(n_terms)
        delta[inside] = rng.normal(size=sparsity)
        cancel = -matrix[:, outside].T @ (matrix @ delta)
        budget = rng.uniform(0, 3) * np.abs(delta).sum()
        delta[outside] = cancel * budget / np.abs(cancel).sum()
        yield np.linalg.norm(matrix @ delta) / np.linalg.norm(delta) / sqrt(n_rows)


def test_restricted_eigenvalue_is_a_lower_bound():
    rng = np.random.default_rng(0)
    matrix = np.vander(np.linspace(-0.9, 1.2, 30), 4)
    kappa = bounds.restricted_eigenvalue(matrix, 2)
    assert kappa <= min(ratios_in_the_cone(matrix, 2, rng)) < 2 * kappa
    assert bounds.restricted_eigenvalue(3 * hadamard(8), 2) == pytest.approx(3)


def test_restricted_eigenvalue_with_more_columns_than_rows():
    matrix = np.column_stack([hadamard(512), sqrt(512) * np.eye(512)[:, :3]])
    kappa = bounds.restricted_eigenvalue(matrix, 1)
    assert 0.5 < kappa <= min(ratios_in_the_cone(matrix, 1, np.random.default_rng(1)))


def test_restricted_eigenvalue_of_a_collinear_design_is_zero():
    z = np.linspace(0, 1, 20)
    assert bounds.restricted_eigenvalue(np.column_stack([z, z**2, z / 3 + z**2 / 7]), 2) == 0
