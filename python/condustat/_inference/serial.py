"""Serial dependence: an autoregression of the scores says how to cut time into blocks."""

import math
from typing import NamedTuple

import numpy as np

from condustat._types import Floats

# A variance from fewer blocks would have too few degrees of freedom to be of use.
_FEWEST_BLOCKS = 10


class Autoregression(NamedTuple):
    """The Yule–Walker fit of the order that AIC picks, up to 10·log10(n) as in R's `ar`."""

    coef: Floats
    covariances: Floats  # at lags 0 to the order
    innovation: float
    deviance: float

    @classmethod
    def of(cls, series: Floats, most: int | None = None) -> "Autoregression":
        n, x = len(series), series - series.mean()
        x /= (unit := np.abs(x).max() or 1.0)
        lags = range(min(int(10 * math.log10(n)), n // 4, most or n) + 1)
        covariances = np.array([x[lag:] @ x[: n - lag] for lag in lags]) / n
        if not covariances[0]:
            return cls(np.empty(0), np.ones(1), 1.0, -math.inf)
        offset = 2 * n * math.log(unit)
        coef, innovation = np.empty(0), float(covariances[0])
        fits = [cls(coef, covariances[:1], innovation, n * math.log(innovation) + offset)]
        for order in lags[1:]:  # Durbin's recursion
            partial = (covariances[order] - coef @ covariances[order - 1 : 0 : -1]) / innovation
            coef = np.append(coef - partial * coef[::-1], partial)
            innovation *= 1 - partial**2
            deviance = n * math.log(innovation) + offset
            fits.append(cls(coef, covariances[: order + 1], innovation, deviance))
        return min(fits, key=lambda fit: fit.deviance + 2 * len(fit.coef))

    @property
    def long_run(self) -> float:
        return float(self.innovation / (1 - self.coef.sum()) ** 2)

    def blocks(self, n_times: int) -> tuple[int, float]:
        """A block length, and the long-run variance over what blocks of that length show of it.

        The length minimises the mean squared error of batch means (Carlstein, 1986).
        """
        order, longest = len(self.coef), max(n_times // _FEWEST_BLOCKS, 1)
        if not order:
            return 1, 1.0
        long_run = self.long_run
        covariances = np.zeros(max(longest, order + 1))
        covariances[: order + 1] = self.covariances
        for lag in range(order + 1, longest):
            recent = covariances[lag - 1 : lag - order - 1 : -1]
            if np.abs(recent).max() < 1e-9 * covariances[0]:
                break
            covariances[lag] = self.coef @ recent
        lags = np.arange(len(covariances))
        memory = 2 * float(lags @ covariances) / long_run
        length = min(max(round((memory**2 * n_times) ** (1 / 3)), 1), longest)
        shown = 2 * (1 - lags[:length] / length) @ covariances[:length] - covariances[0]
        return length, float(long_run / shown)


def short_memory(series: Floats) -> float:
    """The long-run variance over the variance, if the noise is AR(1); at least 1.

    It comes from differences, which a smooth signal hardly moves (Hall and Van Keilegom, 2003).
    """
    if len(series) < 3 or series.min() == series.max():
        return 1.0
    near, far = (float(np.square(series[lag:] - series[:-lag]).mean()) / 2 for lag in (1, 2))
    rho = min(max(far / near - 1, 0), 0.99)
    return max(near * (1 + rho) / (1 - rho) ** 2 / float(series.var()), 1)
