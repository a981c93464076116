"""The spectrum of a series' noise, from the cosines that a model's terms in time can't represent.

The noise is taken to be white noise plus an AR(1), which also describes squares under GARCH. We
average over a grid of such models, with weights from Whittle's likelihood.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from condustat._types import Flags, Floats, Indices

# The grid: so many correlation times, up to √n steps, and so many shares of the AR(1) part.
_N_TIMES, _N_SHARES = 64, 20

_SMOOTHINGS = np.array([[0.2], [0.4], [0.6], [0.8]])

# Neighbouring cosines are pooled, in bands whose edges grow by this ratio.
_BAND_RATIO = 1.2

# The significance level for a peak in the spectrum, and the most peaks to remove.
_LEVEL, _MOST_WAVES = 0.05, 8


class Spectrum(NamedTuple):
    """The noise's variance in each band of cosines, over the variance of the series.

    `log_error` is the standard error of each height's log, as far as it moves with the first.
    """

    heights: Floats
    log_error: Floats

    @classmethod
    def fit(cls, cosines: Floats, is_noise: Flags, variance: float = 0.0) -> "Spectrum":
        """`cosines` has a column for each series of one spectrum. Their summed `variance` is by
        default their own.
        """
        from scipy.special import chdtri

        (n, n_series), power = cosines.shape, np.square(cosines).sum(axis=1)
        # Residuals lack the cosines that a fit took, and its sandwich restores their variance.
        variance = max(variance or power[1:].mean(), power @ is_noise / max(is_noise.sum(), 1))
        whole = rest = cosines * is_noise[:, None] / math.sqrt(variance or 1.0)
        # A wave far above the spectrum, as a season is, says nothing of the other frequencies.
        threshold = chdtri(n_series, _LEVEL / n) / n_series
        for _ in range(_MOST_WAVES):
            heights, log_error = _averaged(power := np.square(rest).sum(axis=1), is_noise, n_series)
            if (ratios := power / by_cosine(heights, n)).max() <= threshold:
                break
            rest = _less_wave(rest, is_noise, int(ratios.argmax()))
        waves = in_bands(np.square(whole - rest).sum(axis=1)) / in_bands(np.ones(n))
        return cls(heights + waves, log_error)


def _less_wave(cosines: Floats, is_noise: Flags, nearest: int) -> Floats:
    """Without the sinusoid that fits best within one cosine of the `nearest`."""
    n = len(cosines)
    angles = np.multiply.outer(np.arange(n) * np.pi / n, nearest + np.linspace(-1, 1, 17))
    waves = cosines_of(np.stack([np.cos(angles), np.sin(angles)], axis=2)) * is_noise[:, None, None]
    bases = np.linalg.qr(waves.swapaxes(0, 1))[0]
    best = bases[np.square(bases.swapaxes(1, 2) @ cosines).sum(axis=(1, 2)).argmax()]
    return np.asarray(cosines - best @ (best.T @ cosines))


def _averaged(power: Floats, is_noise: Flags, n_series: int) -> tuple[Floats, Floats]:
    """Each band's geometric mean height over the models, and the standard error of its log."""
    starts, log_shapes, precisions = _candidates(len(power))
    counts, sums = in_bands(is_noise.astype(np.float64)), in_bands(power * is_noise)
    if not sums.any():
        return np.ones(len(starts)), np.zeros(len(starts))
    log_scales = np.log(precisions @ sums / counts.sum())
    likelihood = -(log_shapes @ counts + log_scales * counts.sum()) * n_series / 2
    weights = np.exp(likelihood - likelihood.max())
    weights[0] *= len(weights) - 1  # White noise has half of the prior.
    weights /= weights.sum()

    mean = weights @ log_shapes + weights @ log_scales
    deviations = log_shapes[:, 0] + log_scales - mean[0]
    variance, deviations = weights @ np.square(deviations), weights * deviations
    covariances = deviations @ log_shapes + deviations @ log_scales
    of_shape, of_scale = covariances / math.sqrt(max(variance, 1e-12)), 2 / counts.sum() / n_series
    return np.exp(mean), np.sqrt(np.square(of_shape.clip(min=0)) + of_scale)


def freedom_of(log_error: Floats) -> Floats:
    """The degrees of freedom of a variance whose log has this standard error."""
    return 2 / np.square(np.clip(log_error, 1e-5, 1e5)) + 1


def cosines_of(series: Floats) -> Floats:
    """The coefficients of each column, from the slowest cosine on."""
    from scipy import fft

    return np.asarray(fft.dct(series, norm="ortho", axis=0))


def in_bands(values: Floats) -> Floats:
    """The totals in each band, from a value for each cosine."""
    return np.asarray(np.add.reduceat(values, _candidates(len(values))[0]))


def by_cosine(values: Floats, n_times: int) -> Floats:
    """A value for each cosine, from one for each band."""
    return values.repeat(np.diff(_candidates(n_times)[0], append=n_times))


@lru_cache(16)
def _candidates(n_times: int) -> tuple[Indices, Floats, Floats]:
    """The first cosine of each band, and the log and the reciprocal of each model's spectrum
    there. The first model is white noise.
    """
    edges = _BAND_RATIO ** np.arange(math.log(n_times, _BAND_RATIO))
    starts = np.unique(np.r_[0, edges.astype(np.intp)])
    frequencies = np.pi * (starts + np.r_[starts[1:], n_times] - 1) / (2 * n_times)
    times = np.geomspace(0.3, math.sqrt(n_times), _N_TIMES)
    rates, shares = np.exp(-1 / times)[:, None, None], np.geomspace(0.01, 1, _N_SHARES)[:, None]
    autoregressions = (1 - rates**2) / (1 - 2 * rates * np.cos(frequencies) + rates**2)
    # Less than no white noise describes a smoother series, such as an AR(1) added up in runs.
    smoother = autoregressions - _SMOOTHINGS * autoregressions[..., -1:]
    mixtures = np.hstack([1 - shares + shares * autoregressions, smoother]).reshape(-1, len(starts))
    shapes = np.vstack([np.ones(len(starts)), mixtures])
    return starts, np.log(shapes), 1 / shapes
