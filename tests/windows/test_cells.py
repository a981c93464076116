"""Windows by count."""

import numpy as np
import pytest

from condustat._windows.cells import cells


@pytest.mark.parametrize("n_axes", [1, 2])
def test_cells_do_not_depend_on_the_order_of_the_rows(n_axes):
    rng = np.random.default_rng(0)
    axes = [np.sort(rng.exponential(size=3000).round(2)), rng.random(3000)][:n_axes]
    masses, order = rng.integers(1, 4, 3000).astype(float), rng.permutation(3000)
    labels = cells(axes, masses, 100, None)
    assert labels.max() > 20
    assert np.bincount(labels, masses).min() >= 100
    shuffled = cells([axis[order] for axis in axes], masses[order], 100, None)
    np.testing.assert_array_equal(shuffled, labels[order])
