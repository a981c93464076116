import numpy as np
import pytest
from scipy.integrate import quad

from condustat._sums.kernels import KERNELS


@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_constants_match_quadrature(kernel):
    reach = 1 if kernel.compact else 12

    def integral(function):
        return quad(function, -reach, reach, points=[0])[0]

    moments = [integral(lambda u, j=j: u**j * kernel(u)) for j in range(kernel.order + 1)]
    assert moments == pytest.approx([1, *[0] * (kernel.order - 1), kernel.moment], abs=1e-10)
    assert integral(lambda u: kernel(u) ** 2) == pytest.approx(kernel.roughness)
    assert np.abs(kernel(np.linspace(-3, 3, 601))).max() == pytest.approx(kernel.maximum)
    assert (kernel(1.001) == 0) == kernel.compact
    assert KERNELS[kernel.base].order == 2


def test_support_includes_its_ends():
    assert KERNELS["uniform"]([-1, 1]).tolist() == [0.5, 0.5]
