"""The distribution of y given the score s = s(z), and each functional's exact value."""

from collections.abc import Callable
from dataclasses import dataclass
from math import log, pi, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import erf, erfinv, expit, log_ndtr, ndtr, ndtri

from condustat._types import Floats


class LinearPredictor(NamedTuple):
    """link(θ) = intercept + Σ slopes[i]·s(z_i), with a single slope on the diagonal."""

    link: str
    intercept: float
    slopes: tuple[float, ...]

    def __call__(self, *scores: Floats) -> Floats:
        terms = (slope * score for slope, score in zip(self.slopes, scores, strict=True))
        return np.asarray(sum(terms, start=self.intercept))


@dataclass(frozen=True)
class Truth:
    """θ as a function of `n_points` scores, and its linear predictor if it has one."""

    function: Callable[..., Floats]
    n_points: int = 1
    predictor: LinearPredictor | None = None


@dataclass(frozen=True)
class Model:
    """`respond` turns the scores and `n_noises` standard normal arrays into y."""

    respond: Callable[..., Floats]
    n_noises: int
    truths: dict[str, Truth]


_KENDALL = LinearPredictor("atanh", 0.4, (0.3,))
_MEAN = LinearPredictor("identity", 0.0, (0.5,))
_LOG_STD = LinearPredictor("log", 0.0, (0.3,))
_GINI_INDEX = LinearPredictor("logit", -0.6, (0.4,))
_AUC = LinearPredictor("logit", 1.0, (0.6,))
_SHIFT = 0.6
_PREVALENCE = 0.4


def _correlation(s: Floats) -> Floats:
    return np.sin(pi / 2 * np.tanh(_KENDALL(s)))


def _correlated_pair(s: Floats, a: Floats, noise: Floats) -> Floats:
    rho = _correlation(s)
    return np.column_stack([a, rho * a + np.sqrt(1 - rho * rho) * noise])


def _kendall(s1: Floats, s2: Floats) -> Floats:
    return 2 / pi * np.arcsin((_correlation(s1) + _correlation(s2)) / 2)


def _std(s: Floats) -> Floats:
    return np.exp(_LOG_STD(s))


def _normal_variance(s1: Floats, s2: Floats) -> Floats:
    return _std(s1) ** 2 + _MEAN(s1) * (_MEAN(s1) - _MEAN(s2))


def _normal_mean_difference(s1: Floats, s2: Floats) -> Floats:
    """The mean of a folded normal."""
    scale = sqrt(2) * np.hypot(_std(s1), _std(s2))
    gap = (_MEAN(s1) - _MEAN(s2)) / scale
    difference: Floats = scale * (np.exp(-gap * gap) / sqrt(pi) + gap * erf(gap))
    return difference


def _log_scale(s: Floats) -> Floats:
    """The σ of a lognormal, whose Gini index is erf(σ/2)."""
    return 2 * erfinv(expit(_GINI_INDEX(s)))


def _unit_mean_lognormal(s: Floats, noise: Floats) -> Floats:
    sigma = _log_scale(s)
    return np.exp(sigma * (noise - sigma / 2))


def _lognormal_mean_difference(s1: Floats, s2: Floats) -> Floats:
    return 2 * erf(np.hypot(_log_scale(s1), _log_scale(s2)) / sqrt(8))


def _gumbel(noise: Floats) -> Floats:
    """The difference of two Gumbel variables is logistic, which suits the logit link."""
    return -np.log(-log_ndtr(noise))


def _marker_and_status(s: Floats, noise: Floats, liability: Floats) -> Floats:
    status = liability < ndtri(_PREVALENCE)
    return np.column_stack([_gumbel(noise) + status * _AUC(s), status])


def _comparisons(
    inverse: Callable[[Floats], Floats], predictor: LinearPredictor
) -> dict[str, Truth]:
    """Without ties the two comparisons are equal."""
    truth = Truth(lambda s1, s2: inverse(predictor(s1, s2)), 2, predictor)
    return {"rank_probability": truth, "probabilistic_index": truth}


MODELS = {
    "paper_example": Model(
        lambda s, noise: s + noise,
        1,
        {
            **_comparisons(ndtr, LinearPredictor("probit", 0.0, (-sqrt(0.5), sqrt(0.5)))),
            "mean": Truth(lambda s: s, 1, LinearPredictor("identity", 0.0, (1.0,))),
            "variance": Truth(
                lambda s1, s2: 1 + s1 * (s1 - s2), 2, LinearPredictor("log", 0.0, (0.0,))
            ),
        },
    ),
    "dependence": Model(
        _correlated_pair,
        2,
        {
            "kendall_tau": Truth(lambda s: np.tanh(_KENDALL(s)), 1, _KENDALL),
            "kendall_tau_a": Truth(_kendall, 2, _KENDALL),
            "spearman_rho": Truth(lambda s: 6 / pi * np.arcsin(_correlation(s) / 2)),
            "correlation": Truth(_correlation),
            "covariance": Truth(lambda s1, s2: _correlation(s1), 2),
        },
    ),
    "spread": Model(
        lambda s, noise: _MEAN(s) + _std(s) * noise,
        1,
        {
            "mean": Truth(lambda s: _MEAN(s), 1, _MEAN),
            "std": Truth(_std, 1, _LOG_STD),
            "variance": Truth(
                _normal_variance, 2, LinearPredictor("log", 0.0, (2 * _LOG_STD.slopes[0],))
            ),
            "gini_mean_difference": Truth(
                _normal_mean_difference,
                2,
                LinearPredictor("log", log(2 / sqrt(pi)), _LOG_STD.slopes),
            ),
        },
    ),
    "positive_spread": Model(
        _unit_mean_lognormal,
        1,
        {
            "mean": Truth(np.ones_like, 1, LinearPredictor("identity", 1.0, (0.0,))),
            "std": Truth(lambda s: np.sqrt(np.expm1(_log_scale(s) ** 2))),
            "variance": Truth(lambda s1, s2: np.expm1(_log_scale(s1) ** 2), 2),
            "gini_mean_difference": Truth(_lognormal_mean_difference, 2),
            "gini_index": Truth(lambda s: expit(_GINI_INDEX(s)), 1, _GINI_INDEX),
        },
    ),
    "location": Model(
        lambda s, noise: _SHIFT * s + _gumbel(noise),
        1,
        _comparisons(expit, LinearPredictor("logit", 0.0, (-_SHIFT, _SHIFT))),
    ),
    "marker": Model(_marker_and_status, 2, {"auc": Truth(lambda s: expit(_AUC(s)), 1, _AUC)}),
}
