"""The derivatives behind the standard errors of `combine`."""

import numpy as np
import pytest
from scipy import special, stats

from condustat._functionals.slopes import checked_slope

X = np.array([-0.7, 0.3, 2.0])
pytestmark = pytest.mark.filterwarnings("error")


def doubled_in_place(x):
    x *= 2
    return x * x


@pytest.mark.parametrize(
    ("function", "slope", "tolerance"),
    [
        (lambda x: np.sin(x) / x**2, np.cos(X) / X**2 - 2 * np.sin(X) / X**3, 1e-14),
        (special.ndtr, stats.norm.pdf(X), 1e-14),
        (doubled_in_place, 8 * X, 1e-14),
        (abs, np.sign(X), 1e-9),
        (stats.norm.cdf, stats.norm.pdf(X), 1e-9),
        (lambda x: np.asarray(x, float) ** 3, 3 * X**2, 1e-9),
        (lambda x: np.exp(x.astype(float)), np.exp(X), 1e-9),
        (lambda x: np.where(x > 0, x * x, 3 * x), [3, 0.6, 4], 1e-9),
    ],
)
def test_exact_if_analytic_and_close_otherwise(function, slope, tolerance):
    np.testing.assert_allclose(checked_slope(function, X), slope, rtol=tolerance)
