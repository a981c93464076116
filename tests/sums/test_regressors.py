"""The passes over sparse regressors, against the dense matrix."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from condustat._sums.regressors import Factor, Regressors, block_diagonal
from condustat._windows.cells import cells


def factor(kind, size, n, rng):
    """A random factor, and its dense columns."""
    if kind == "dense":
        columns = rng.normal(size=(size, n))
        return Factor.dense(columns), columns.T
    if kind == "levels":
        codes = rng.integers(size, size=n)
        return Factor(codes.astype(float), size), np.eye(size)[codes]
    places, cubics = rng.uniform(0, size, n), rng.normal(size=(size, 4, 4))
    dense = np.zeros((n, size + 3))
    for row, (interval, fraction) in zip(
        dense, zip(*np.divmod(places, 1), strict=True), strict=True
    ):
        row[int(interval) :][:4] = fraction ** np.arange(4) @ cubics[int(interval)]
    return Factor(places, size, cubics), dense


FACTORS = st.tuples(st.sampled_from(["dense", "levels", "cubic"]), st.integers(1, 6))


@given(
    st.lists(st.lists(FACTORS, min_size=1, max_size=2), min_size=1, max_size=7),
    st.integers(1, 200) | st.just(1100),
)
def test_every_pass_matches_the_dense_matrix(layout, n):
    rng = np.random.default_rng(n)
    blocks = [[factor(*each, n, rng) for each in block] for block in layout]
    products = [
        np.einsum("ni,nj->nij", b[0][1], b[1][1] if b[1:] else np.ones((n, 1))) for b in blocks
    ]
    dense = np.hstack([each.reshape(n, -1) for each in products])
    r, values, labels = dense.shape[1], rng.normal(size=n), rng.integers(5, size=n, dtype=np.uint32)
    x, square = (
        Regressors([[f for f, _ in b] for b in blocks], np.eye(r), 1),
        rng.normal(size=(r, r)),
    )
    square += square.T
    totals = x.raw.sums_by_label(values, labels, 1, 5)
    for found, expected in [
        (x.dense(), dense),
        (x.times(square[0]), dense @ square[0]),
        (x.sums(values), values @ dense),
        (x.gram(values), (dense.T * values) @ dense),
        (x.raw.cross(x.raw, values), (dense.T * values) @ dense),
        (x.quadratic(square), np.sum(dense @ square * dense, axis=1)),
        (totals, (np.eye(5)[labels].T * values)[1:] @ dense),
    ]:
        assert_allclose(found, expected, atol=1e-9)


def wide(n, rng, n_jobs=1):
    """Splines and lone columns, each with its own part of the transform; and their dense matrix."""
    kinds = [("cubic", 5)] * 10 + [("dense", 1)] * 6 + [("levels", 40), ("dense", 1)]
    factors, columns = zip(*(factor(*each, n, rng) for each in kinds), strict=True)
    parts = [rng.normal(size=(each.shape[1], max(each.shape[1] - 1, 1))) for each in columns]
    x = Regressors.constant(n, n_jobs).joined([[each] for each in factors], parts)
    return x, np.hstack([np.ones((n, 1)), np.hstack(columns) @ block_diagonal(parts)])


def test_a_wide_model_matches_the_dense_matrix_whatever_it_remembers(rng):
    x, dense = wide(1500, rng)
    weights, square = np.ones(1500), np.cov(rng.normal(size=(x.width, 300)))
    assert_allclose(x.dense(), dense, atol=1e-9)
    assert_allclose(x.quadratic(square), np.sum(dense @ square * dense, axis=1))
    for change in 0, 0, 1, 0, 1, -2:
        weights[7] += change
        gram = x.gram(weights)
        assert_allclose(gram, (dense.T * weights) @ dense, atol=1e-8)
        gram[:] = 0


def test_the_scores_of_products_match_the_dense_matrix(rng):
    (x, dense), values, chosen = wide(1500, rng), rng.normal(size=1500), [3, 50, 9]
    scores, variances = x.raw.product_scores(x.transform, chosen, values)
    terms = dense[:, :, None] * dense[:, None, chosen] * values[:, None, None]
    assert_allclose(variances, np.square(terms).sum(axis=0), rtol=1e-5)
    assert_allclose((scores - terms.sum(axis=0)) / np.sqrt(variances), 0, atol=1e-4)


def test_threads_change_no_bit_of_a_wide_model():
    def passes(n_jobs):
        x, values = wide(20_000, np.random.default_rng(0), n_jobs)[0], np.linspace(0, 1, 20_000)
        return x.gram(values), x.sums(values), x.raw.product_scores(x.transform, [1], values)

    for one, three in zip(passes(1), passes(3), strict=True):
        assert_array_equal(one, three)


def test_threads_change_no_bit():
    rng, n = np.random.default_rng(0), 300_000
    blocks = [[Factor(rng.uniform(0, 9, n), 9, rng.normal(size=(9, 4, 4)))]]
    one, three = (Regressors(blocks, np.eye(12), jobs).gram(np.ones(n)) for jobs in (1, 3))
    assert_array_equal(one, three)


@pytest.mark.parametrize("n_axes", [1, 2])
def test_cells_are_compact_keep_ties_together_and_ignore_the_order(n_axes):
    rng = np.random.default_rng(0)
    axes = rng.lognormal(size=(n_axes, 3000)).round(2)
    labels, order = cells(list(axes), np.ones(3000), 50, 1), rng.permutation(3000)
    assert 50 <= np.bincount(labels).min() <= np.median(np.bincount(labels)) < 100
    assert len({*zip(*axes, labels, strict=True)}) == len({*zip(*axes, strict=True)})
    assert_array_equal(cells(list(axes[:, order]), np.ones(3000), 50, 1), labels[order])
    widths = [np.ptp(axes[0, labels == cell]) for cell in np.unique(labels)]
    assert np.median(widths) < 0.5
