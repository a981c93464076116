"""Serial dependence: a model of the scores' memory says how to cut time into blocks."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from condustat._detail import CURVE_TERMS
from condustat._types import Floats

# A variance from fewer blocks would have too few degrees of freedom to be of use.
_FEWEST_BLOCKS = 10
# A budget. A longer series is added up in batches, which keeps its long-run variance.
_MOST_TIMES = 1 << 14
# Three standard errors of the variance of half so many batches.
_SLIGHT = 3 * math.sqrt(4 / _MOST_TIMES)


class Memory(NamedTuple):
    """An ARMA model, by its first autocovariances and the recursion that continues them."""

    name: str
    n_parameters: int
    recursion: Floats
    covariances: Floats
    long_run: float
    aic: float
    freedom: float = math.inf  # of the long-run variance
    curve_terms: int = 0  # those that a curve in time may have, at least
    signal_terms: int = 0  # the slowest cosines, if a curve explains them better
    inflation: float = 1.0  # the long-run variance over the variance
    peak: float = 1.0  # the height of its spectrum, over that at frequency 0
    batch: int = 1  # the times that one of its steps adds up

    @classmethod
    def of(cls, series: Floats, has_curve: bool = False) -> "Memory":
        """AIC's choice among AR(p) and ARMA(1, 1) models.

        If the series `has_curve`, its slowest octaves may be signal, and then tell nothing of the
        memory. A short series seldom shows which they are, and noise that passes for signal makes
        limits too narrow. So the signal pays Schwarz's (1978) charge for its band and its size,
        and at least what Kass and Raftery (1995) call strong evidence.
        """
        from scipy import fft

        batch = -(-len(series) // _MOST_TIMES)
        n = len(series) // batch
        if n > _MOST_TIMES // 2:  # A long series can spare the few times that would slow its FFTs.
            n = fft.prev_fast_len(n)
        x = series[: n * batch].reshape(-1, batch).sum(axis=1)
        unit = float(np.ptp(x))
        if n < _FEWEST_BLOCKS or not unit:
            return cls("AR(0)", 0, np.empty(0), np.ones(1), 1.0, 0.0, batch=batch)
        x, line = (x - x.mean()) / unit, np.arange(n) - (n - 1) / 2
        rest = x - line * (line @ x / (line @ line)) * has_curve
        # A pure wave would make the covariances singular.
        power = np.square(fft.dct(rest, norm="ortho")) + 1e-14
        n_octaves = int(math.log2(n / 4)) * has_curve
        edges = [2**j for j in range(1, n_octaves + 1)] or [1]
        models = [_beyond(power, edges[: j + 1], edges[j] == edges[-1]) for j in range(len(edges))]
        best = min(models, key=lambda model: model.aic)
        best = best if models[0].aic > best.aic + max(2 * (math.log(n) - 2), 6) else models[0]
        if best is models[0] and best.n_parameters:
            # The next octave understates a memory's slowest noise, so the model fills that in.
            best = _beyond(power, edges[:1], len(edges) == 1, best.long_run)
        variance = best.covariances[0]
        if batch > 1:  # What batches hide of the variance is too fast to be signal.
            variance = batch * np.var(series / unit) - (x.var() - variance) / batch
        return best._replace(
            inflation=float(best.long_run / variance),
            peak=_peak(best.recursion, math.sqrt(n)),
            curve_terms=CURVE_TERMS * has_curve,
            batch=batch,
        )

    def blocks(self, n_times: int) -> tuple[int, float]:
        """A block length, and the long-run variance over what blocks of that length show of it.

        The length minimises the mean squared error of batch means (Carlstein, 1986).
        """
        from scipy.linalg.lapack import dtbtrs

        # Batches that show no memory, within them or between, need no blocks.
        if self.batch > 1 and abs(self.inflation - 1) < _SLIGHT:
            return 1, self.floored(self.inflation)
        if not self.n_parameters:
            return self.batch, 1.0
        n_steps, order, known = n_times // self.batch, len(self.recursion), len(self.covariances)
        # A curve takes its degrees of freedom from the blocks, and must leave most of them.
        longest = max(
            n_steps // max(_FEWEST_BLOCKS, 4 * max(self.curve_terms, self.signal_terms)), 1
        )
        # The recursion is a triangular system, whose first rows hold the known covariances.
        bands = np.repeat(np.r_[1, -self.recursion][:, None], max(longest, known), axis=1)
        bands[1:, :known] *= np.add.outer(np.arange(1, order + 1), np.arange(known)) >= known
        start = np.pad(self.covariances, (0, bands.shape[1] - known))
        covariances = dtbtrs(bands, start, uplo="L")[0]
        lags = np.arange(len(covariances))
        mean_lag = 2 * float(lags @ covariances) / self.long_run
        length = min(max(round((mean_lag**2 * n_steps) ** (1 / 3)), 1), longest)
        shown = 2 * (1 - lags[:length] / length) @ covariances[:length] - covariances[0]
        return length * self.batch, self.floored(float(self.long_run / shown))

    def floored(self, inflation: float) -> float:
        """A curve leaves a hole in its residuals' spectrum, which is no negative memory."""
        return max(inflation, 1) if self.signal_terms else inflation


def _beyond(power: Floats, edges: list[int], is_last: bool, level: float = 0.0) -> Memory:
    """The best model, by Whittle's likelihood, if each octave between `edges` has its own variance.

    A memory of over √n steps would leave fewer than n^(1/3) of Carlstein's blocks. It is left to
    the signal, while there are octaves to take it. `level` is the variance of the noise under that.
    """
    from scipy import fft

    n, edge, noise = len(power), edges[-1], power.copy()
    # By default the noise continues that of the next octave.
    noise[:edge] = level = level or power[edge : edge + max(edge, _FEWEST_BLOCKS)].mean()
    covariances, longest = fft.irfft(noise, 2 * n)[:n], math.sqrt(n)
    autoregression = _autoregression(covariances, math.inf if is_last else longest)
    best = min([autoregression, *_slow_decays(covariances, longest)], key=lambda each: each.aic)
    octaves = sum(k * math.log(power[k : 2 * k].mean() / level) + 2 for k in edges[:-1])
    return best._replace(aic=best.aic + octaves, signal_terms=edge * (len(edges) > 1))


def _autoregression(covariances: Floats, longest: float) -> Memory:
    """The Yule–Walker fit, up to the order 10·log10(n) as in R's `ar`.

    Beyond the first order, its mean lag is at most `longest`.
    """
    from scipy.linalg.lapack import dtrtri

    n = len(covariances)
    orders = np.arange(min(int(10 * math.log10(n)), n // 4) + 1)
    matrix = covariances[np.abs(orders - orders[:, None])]
    # Row p of this inverse is the filter of order p, over its innovations' deviation.
    filters = dtrtri(np.linalg.cholesky(matrix), lower=1)[0]
    totals = filters.sum(axis=1)
    aics = 2 * orders - 2 * n * np.log(filters.diagonal())
    mean_lags = filters @ orders / totals - orders
    order = int(np.argmin(np.where((mean_lags > longest) & (orders > 1), np.inf, aics)))
    coef = -filters[order, :order][::-1] / filters[order, order]
    known = matrix[0, : order + 1]
    freedom = _freedom(n, order, mean_lags[order]) if order else math.inf
    return Memory(f"AR({order})", order, coef, known, totals[order] ** -2, aics[order], freedom)


def _peak(recursion: Floats, longest: float) -> float:
    """That of an autoregression whose cycles lose their phase within `longest` steps, as business
    cycles do. A cycle that keeps it is a season, and left to the signal.
    """
    lag_polynomial = np.r_[1, -recursion]
    if len(recursion) < 2 or np.abs(np.roots(lag_polynomial)).max() > 1 - 1 / longest:
        return 1.0
    gains = np.abs(np.fft.rfft(lag_polynomial, 1024))
    return float(gains[0] / gains.min()) ** 2


def _slow_decays(covariances: Floats, longest: float) -> Iterator[Memory]:
    """ARMA(1, 1) fits: regressions on a mean of the past that fades, ever more slowly.

    Squares under GARCH have such a memory (Bollerslev, 1986). Each of its correlations is too weak
    for an autoregression to pay for, and together they are most of the long-run variance.
    """
    for span in 2.0 ** np.arange(1, math.log2(longest), 0.5):
        fading, lags = 1 - 1 / span, covariances[1 : round(16 * span)]
        shared = float(lags @ fading ** np.arange(len(lags)))
        own = (covariances[0] + 2 * fading * shared) / (1 - fading**2)
        if (slope := min(shared / own, 1 / span - 1 / longest)) > 0:
            decay, innovation = fading + slope, covariances[0] - slope * (2 * shared - slope * own)
            first = np.array([1 - decay**2 + slope**2, (1 - decay * fading) * slope])
            first *= innovation / (1 - decay**2)
            long_run = innovation * ((1 - fading) / (1 - decay)) ** 2
            aic = len(covariances) * math.log(innovation) + 4
            freedom = _freedom(len(covariances), 2, decay / (1 - decay) + span - 1)
            yield Memory("ARMA(1, 1)", 2, np.array([decay]), first, long_run, aic, freedom)


def _freedom(n: int, n_roots: int, lags: float) -> float:
    """Each root r adds 4·(1 + r) / (1 − r) / n to the variance of the long-run variance's log.

    `lags` is the sum of r / (1 − r).
    """
    return n / (2 * max(n_roots + 2 * lags, n_roots))
