"""The smoothing kernels and the constants that bandwidth rules and bounds need."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import pi, sqrt

import numpy as np
from numpy.typing import ArrayLike

from condustat._types import Floats


@dataclass(frozen=True)
class Kernel:
    """A symmetric kernel K on the line that integrates to 1."""

    name: str
    order: int  # the first power of u whose moment isn't zero
    compact: bool  # zero outside [-1, 1]
    maximum: float  # sup |K|
    roughness: float  # integral of K²
    moment: float  # integral of u^order K
    base: str  # the order-2 kernel that it derives from
    profile: Callable[[Floats], Floats] = field(repr=False)  # K as a function of |u| on its support

    @property
    def reach(self) -> float:
        """The Epanechnikov half-width that smooths as a bandwidth of 1 does: by equal variance."""
        return sqrt(KERNELS[self.base].moment / KERNELS["epanechnikov"].moment)

    def __call__(self, u: ArrayLike) -> Floats:
        distance = np.abs(np.asarray(u, dtype=np.float64))
        if self.compact:
            return np.where(distance > 1, 0.0, self.profile(np.minimum(distance, 1)))
        return self.profile(distance)


def _epanechnikov(u: Floats) -> Floats:
    return 3 / 4 * (1 - u * u)


def _uniform(u: Floats) -> Floats:
    return np.full_like(u, 1 / 2)


def _triangular(u: Floats) -> Floats:
    return 1 - u


def _biweight(u: Floats) -> Floats:
    return 15 / 16 * (1 - u * u) ** 2


def _gaussian(u: Floats) -> Floats:
    return np.exp(-u * u / 2) / sqrt(2 * pi)


def _epanechnikov4(u: Floats) -> Floats:
    return 15 / 32 * (3 - 7 * u * u) * (1 - u * u)


def _gaussian4(u: Floats) -> Floats:
    return (3 - u * u) / 2 * _gaussian(u)


_PEAK = 1 / sqrt(2 * pi)
_ROUGHNESS = 1 / (2 * sqrt(pi))

KERNELS: dict[str, Kernel] = {
    kernel.name: kernel
    for kernel in (
        Kernel("epanechnikov", 2, True, 3 / 4, 3 / 5, 1 / 5, "epanechnikov", _epanechnikov),
        Kernel("uniform", 2, True, 1 / 2, 1 / 2, 1 / 3, "uniform", _uniform),
        Kernel("triangular", 2, True, 1.0, 2 / 3, 1 / 6, "triangular", _triangular),
        Kernel("biweight", 2, True, 15 / 16, 5 / 7, 1 / 7, "biweight", _biweight),
        Kernel("gaussian", 2, False, _PEAK, _ROUGHNESS, 1.0, "gaussian", _gaussian),
        Kernel("epanechnikov4", 4, True, 45 / 32, 5 / 4, -1 / 21, "epanechnikov", _epanechnikov4),
        Kernel(
            "gaussian4", 4, False, 1.5 * _PEAK, 27 / 16 * _ROUGHNESS, -3.0, "gaussian", _gaussian4
        ),
    )
}
