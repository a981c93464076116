"""Automatic settings that can't work say why, and at once."""

import numpy as np
import pytest

import condustat as cs

RNG = np.random.default_rng(0)
X, Y = RNG.random((2, 30_000))
COSTLY = cs.Functional(lambda a, b, c: a * b - c, 3)


@pytest.mark.parametrize("z", [np.floor(5 * X), X < 0.5], ids=["five values", "categories"])
def test_tied_z_and_a_costly_g(z):
    with pytest.raises(ValueError, match=r"few distinct values.*n_tuples"):
        cs.estimate(COSTLY, z, Y)
    sampled = cs.estimate(COSTLY, z, Y, z[:2], n_tuples=1000, rng=0)
    assert sampled.value == pytest.approx(-0.25, abs=0.05)


def test_one_dominant_weight_is_named():
    model, weight = cs.UStatRegression("variance", design="diagonal"), np.ones(2000)
    weight[5] = 1e6
    with pytest.raises(ValueError, match=r"sample_weight is so uneven.*99\.8%"):
        model.fit(X[:2000], Y[:2000], sample_weight=weight)


def test_only_text_is_suspected_of_needing_parsing():
    with pytest.raises(ValueError, match=r"too few rows.*the bandwidth\.$"):
        cs.estimate("mean", (X[:15], X[15:30] < 0.5, Y[:15] < 0.5), Y[:15])
    with pytest.raises(ValueError, match="parse them"):
        cs.estimate("mean", X[:15].astype(str), Y[:15])
