"""Every estimate lies in its interval, and every interval in its band and in the range."""

import warnings

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import condustat as cs

ODDS = cs.combine(lambda p: p / (1 - p), "probabilistic_index", range=(0, np.inf))
VARIATION = cs.combine(lambda s, m: s / m, "std", "mean")
# The columns of `outcomes` that each takes, and the range of its true value.
FUNCTIONALS = [
    ("mean", [0], -np.inf, np.inf),
    ("mean", [2], 0, 1),
    ("variance", [0], 0, np.inf),
    ("std", [2], 0, np.inf),
    ("kurtosis", [0], -2, np.inf),
    ("l_kurtosis", [0], -0.25, 1),
    ("gini_index", [0], 0, 1),
    ("theil_index", [0], 0, np.inf),
    ("correlation", [0, 1], -1, 1),
    ("kendall_tau", [0, 1], -1, 1),
    ("spearman_rho", [1, 2], -1, 1),
    ("hoeffding_d", [0, 1], 0, 1),
    ("distance_correlation", [0, 1], 0, 1),
    ("auc", [0, 2], 0, 1),
    ("concordance_index", [0, 1, 2], 0, 1),
    ("probabilistic_index", [0], 0, 1),
    ("win_ratio", [0], 0, np.inf),
    (ODDS, [0], 0, np.inf),
    (VARIATION, [0], -np.inf, np.inf),
]


def outcomes(z, tails, tied, rng):
    """Two positive columns whose level follows z, and a status with both of its values."""
    y = np.exp(z[:, None] + tails * (rng.normal(size=(len(z), 2)) + rng.normal(size=(len(z), 1))))
    status = np.r_[True, False, rng.random(len(z) - 2) < rng.choice([0.02, 0.5])]
    return np.column_stack([np.ceil(y) if tied else y, status])


def dependence(kind, z, rng):
    n = len(z)
    return {
        "rows": {},
        "weights": {"sample_weight": rng.lognormal(size=n)},
        "clusters": {"groups": np.r_[0, 1, rng.geometric(0.2, n - 2)]},
        "regions": {"groups": np.r_[9, np.floor(4 * z[1:])]},
        "strata": {"strata": rng.integers(3, size=n), "groups": np.arange(n) // 3},
        "time": {"time": np.arange(n)},
    }[kind]


@settings(max_examples=5 * settings().max_examples)
@given(
    functional=st.sampled_from(FUNCTIONALS),
    n=st.sampled_from([7, 12, 40, 300]),
    tails=st.sampled_from([0.01, 0.5, 2.0]),
    tied=st.booleans(),
    kind=st.sampled_from(["rows", "weights", "clusters", "regions", "strata", "time"]),
    bandwidth=st.sampled_from(["auto", 0.05, 0.4]),
    degree=st.sampled_from([0, 0, 1]),
    level=st.sampled_from([0.5, 0.95, 0.999]),
    seed=st.integers(0, 2**32),
)
def test_limits_are_nested(functional, n, tails, tied, kind, bandwidth, degree, level, seed):
    (functional, columns, low, high), rng = functional, np.random.default_rng(seed)
    z = rng.random(n)
    y, options = outcomes(z, tails, tied, rng)[:, columns], dependence(kind, z, rng)
    at = np.linspace(0, 1, 5)
    if functional in ("probabilistic_index", "win_ratio", ODDS):
        at = cs.Design.tuples(at, 2)
    with warnings.catch_warnings(action="ignore", category=cs.CondustatWarning):
        curve = cs.estimate(functional, z, y, at, bandwidth=bandwidth, degree=degree, **options)
        interval, band, value = curve.conf_int(level), curve.conf_band(level), curve.value
    chain = np.column_stack([band[:, 0], interval[:, 0], value, interval[:, 1], band[:, 1]])
    defined = ~np.isnan(value)
    assert np.isnan(chain[~defined]).all()
    chain, value = chain[defined], value[defined]
    assert (chain[:, :-1] <= chain[:, 1:]).all()
    # An unbiased or a local-linear estimate may itself leave the range.
    assert (chain[:, 0] >= np.minimum(low, value)).all()
    assert (chain[:, -1] <= np.maximum(high, value)).all()


def test_a_few_events_do_not_narrow_the_automatic_windows():
    for seed in range(60):
        rng, event = np.random.default_rng(seed), np.arange(300) < 3
        y = rng.normal(size=300) + event, event
        assert np.isfinite(cs.estimate("auc", rng.random(300), y, [0.25, 0.5, 0.75]).value).all()
