"""Serial dependence: a model of the scores' memory says how to cut time into blocks."""

import math
from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from condustat._detail import CURVE_TERMS
from condustat._types import Floats

# A variance from fewer blocks would have too few degrees of freedom to be of use.
_FEWEST_BLOCKS = 10
# A budget. A longer series is added up in batches, which keeps its long-run variance.
_MOST_TIMES = 1 << 14
# A budget: the changes of regime that are told from a memory.
_MOST_STEPS = 4
# In twice the log likelihood (Kass and Raftery, 1995).
_STRONG_EVIDENCE = 6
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
    def of(cls, series: Floats, has_curve: bool = False, floor: float = 0.0) -> "Memory":
        """AIC's choice among AR(p) and ARMA(1, 1) models.

        If the series `has_curve`, part of it may be signal, and then tells nothing of the memory.
        In a panel, `floor` is the variance that independent rows give each time's total.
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
        best = _best_model(rest, has_curve, floor * batch / unit / unit)
        variance = best.covariances[0]
        if batch > 1:  # What batches hide of the variance is too fast to be signal.
            variance = batch * np.var(series / unit) - (x.var() - variance) / batch
        return best._replace(
            inflation=float(best.long_run / variance),
            peak=_peak(best.recursion, math.sqrt(n)),
            curve_terms=CURVE_TERMS * has_curve,
            batch=batch,
        )

    def autocovariances(self, count: int) -> Floats:
        from scipy.linalg.lapack import dtbtrs

        # The recursion is a triangular system, whose first rows hold the known covariances.
        order, known = len(self.recursion), len(self.covariances)
        bands = np.repeat(np.r_[1, -self.recursion][:, None], max(count, known), axis=1)
        bands[1:, :known] *= np.add.outer(np.arange(1, order + 1), np.arange(known)) >= known
        start = np.pad(self.covariances, (0, bands.shape[1] - known))
        return np.asarray(dtbtrs(bands, start, uplo="L")[0])

    def blocks(self, n_times: int) -> tuple[int, float]:
        """A block length, and the long-run variance over what blocks of that length show of it.

        The length minimises the mean squared error of batch means (Carlstein, 1986).
        """
        # Batches that show no memory, within them or between, need no blocks.
        if self.batch > 1 and abs(self.inflation - 1) < _SLIGHT:
            return 1, self.floored(self.inflation)
        if not self.n_parameters:
            return self.batch, 1.0
        n_steps = n_times // self.batch
        # A curve takes its degrees of freedom from the blocks, and must leave most of them.
        longest = max(
            n_steps // max(_FEWEST_BLOCKS, 4 * max(self.curve_terms, self.signal_terms)), 1
        )
        covariances = self.autocovariances(longest)
        lags = np.arange(len(covariances))
        mean_lag = 2 * float(lags @ covariances) / self.long_run
        length = min(max(round((mean_lag**2 * n_steps) ** (1 / 3)), 1), longest)
        shown = 2 * (1 - lags[:length] / length) @ covariances[:length] - covariances[0]
        return length * self.batch, self.floored(float(self.long_run / shown))

    def freedom_of(self, gains: Floats, jointly: bool = False) -> Floats:
        """The change to the blocks' variance is only as certain as the model."""
        shares = np.maximum(1 - np.minimum(gains, 1 / gains), 1e-6)
        return np.asarray(
            self.freedom / np.square(shares.mean(keepdims=True) if jointly else shares)
        )

    def floored(self, inflation: float) -> float:
        """A curve leaves a hole in its residuals' spectrum, which is no negative memory."""
        return max(inflation, 1) if self.signal_terms else inflation


def _best_model(rest: Floats, has_curve: bool, floor: float) -> Memory:
    """The signal may be the slowest octaves of these residuals, or some steps.

    A short series seldom shows which it is, and noise that passes for signal makes limits too
    narrow. So octaves pay Schwarz's (1978) charge for their band and their size, or strong evidence
    if that is more. Each step pays 3·log n (Zhang and Siegmund, 2007).
    """
    n, power = len(rest), _power(rest)
    edges = [2**j for j in range(1, int(math.log2(n / 4)) * has_curve + 1)] or [1]
    fit = partial(_beyond, has_shocks=not has_curve or _shows_shocks(power, floor))
    plain, *curves = (fit(power, edges[: j + 1], e == edges[-1]) for j, e in enumerate(edges))
    charge = max(2 * (math.log(n) - 2), _STRONG_EVIDENCE)
    models = [plain, *(each._replace(aic=each.aic + charge) for each in curves)]
    if has_curve and plain.long_run > plain.covariances[0]:
        for count, left in enumerate(_less_steps(rest), 1):
            model, squares = fit(_power(left), edges[:1], True), np.square(left) + 1e-100
            # Heavy tails exaggerate a ratio of variances (Box, 1953): a burst would pass for steps.
            tails = max(squares.var() / squares.mean() ** 2 / 2, 1)
            aic = plain.aic + (model.aic - plain.aic) / tails
            aic += 3 * count * math.log(n)
            models.append(model._replace(aic=aic, signal_terms=edges[0]))
    if (best := min(models, key=lambda model: model.aic)) is plain and plain.n_parameters:
        # The next octave understates a memory's slowest noise, so the model fills that in.
        return fit(power, edges[:1], len(edges) == 1, plain.long_run)
    return best


def _shows_shocks(power: Floats, floor: float) -> bool:
    """Whether the fastest octave exceeds a panel's floor, by AIC.

    If not, the noise is that floor and at most a slow decay. An autoregression would only mimic a
    smooth curve.
    """
    if floor <= 0:
        return True
    excess = max(power[len(power) // 2 :].mean() / floor, 1)
    return bool(len(power) // 2 * (excess - 1 - math.log(excess)) > 2)


def _power(series: Floats) -> Floats:
    from scipy import fft

    # A pure wave would make the covariances singular.
    return np.asarray(np.square(fft.dct(series, norm="ortho")) + 1e-14)


def _less_steps(rest: Floats) -> Iterator[Floats]:
    """The residuals of a line, less one step after another, each at its least-squares place."""
    counts = np.arange(1, len(rest) + 1)
    basis = np.linalg.qr(np.vander(counts - counts.mean(), 2))[0]
    for _ in range(min(_MOST_STEPS, len(rest) // (2 * CURVE_TERMS))):
        room = (counts - np.square(np.cumsum(basis, axis=0)).sum(axis=1)).clip(min=0.1)
        step = 1.0 * (counts <= 1 + np.argmax(np.square(np.cumsum(rest)) / room))
        step -= basis @ (step @ basis)
        step /= np.linalg.norm(step) or 1.0
        basis, rest = np.column_stack([basis, step]), rest - step * (step @ rest)
        yield rest


def _beyond(
    power: Floats, edges: list[int], is_last: bool, level: float = 0.0, *, has_shocks: bool
) -> Memory:
    """The best model, by Whittle's likelihood, if each octave between `edges` has its own variance.

    A memory of over √n steps would leave fewer than n^(1/3) of Carlstein's blocks. It is left to
    the signal, while there are octaves to take it. `level` is the variance of the noise under that.
    """
    from scipy import fft

    n, edge, noise = len(power), edges[-1], power.copy()
    # By default the noise continues that of the next octave.
    noise[:edge] = level = level or power[edge : edge + max(edge, _FEWEST_BLOCKS)].mean()
    covariances, longest = fft.irfft(noise, 2 * n)[:n], math.sqrt(n)
    best = _autoregression(covariances, math.inf if is_last else longest, has_shocks)
    if (decay := _slow_decay(covariances, longest)) is not None and decay.aic < best.aic:
        best = decay
    octaves = sum(k * math.log(power[k : 2 * k].mean() / level) + 2 for k in edges[:-1])
    return best._replace(aic=best.aic + octaves, signal_terms=edge * (len(edges) > 1))


def _autoregression(covariances: Floats, longest: float, has_lags: bool) -> Memory:
    """The Yule–Walker fit, up to the order 10·log10(n) as in R's `ar`.

    Beyond the first order, its mean lag is at most `longest`.
    """
    from scipy.linalg.lapack import dtrtri

    n = len(covariances)
    orders = np.arange(min(int(10 * math.log10(n)), n // 4) * has_lags + 1)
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


def _slow_decay(covariances: Floats, longest: float) -> Memory | None:
    """The best ARMA(1, 1) fit: a regression on a mean of the past that fades, at one of some rates.

    Squares under GARCH have such a memory (Bollerslev, 1986). Each of its correlations is too weak
    for an autoregression to pay for, and together they are most of the long-run variance.
    """
    n, variance, fits = len(covariances), float(covariances[0]), []
    for span in (2.0 ** np.arange(1, math.log2(longest), 0.5)).tolist():
        fading, weights = 1 - 1 / span, _fading_weights(span)[: n - 1]
        shared = float(covariances[1 : len(weights) + 1] @ weights)
        own = (variance + 2 * fading * shared) / (1 - fading**2)
        if (slope := min(shared / own, 1 / span - 1 / longest)) > 0:
            fits.append((variance - slope * (2 * shared - slope * own), span, slope))
    if not fits:
        return None
    innovation, span, slope = min(fits)
    decay = (fading := 1 - 1 / span) + slope
    first = np.array([1 - decay**2 + slope**2, (1 - decay * fading) * slope])
    first *= innovation / (1 - decay**2)
    long_run = innovation * ((1 - fading) / (1 - decay)) ** 2
    aic = n * math.log(innovation) + 4
    freedom = _freedom(n, 2, decay / (1 - decay) + span - 1)
    return Memory("ARMA(1, 1)", 2, np.array([decay]), first, long_run, aic, freedom)


@cache
def _fading_weights(span: float) -> Floats:
    return np.asarray((1 - 1 / span) ** np.arange(round(16 * span) - 1))


def _freedom(n: int, n_roots: int, lags: float) -> float:
    """Each root r adds 4·(1 + r) / (1 − r) / n to the variance of the long-run variance's log.

    `lags` is the sum of r / (1 − r).
    """
    return n / (2 * max(n_roots + 2 * lags, n_roots))
