"""Proposition 5: the error of equation (1) at one tuple of points."""

from math import ceil, inf

from scipy.optimize import minimize_scalar

from condustat import _checks
from condustat.bounds._bound import Bound
from condustat.bounds._setting import Setting
from condustat.bounds._tails import (
    allowed_failure,
    check_setting,
    denominator_tail,
    effective_size,
    numerator_tail,
)

_CONDITION = "Proposition 5 needs c_k_alpha * h^alpha/alpha! + t < f_min^k / 2"


def estimate_error(
    n: int,
    setting: Setting,
    *,
    probability: float | None = None,
    t: float | None = None,
    t_prime: float | None = None,
) -> Bound:
    """Proposition 5: |θ̂ − θ| ≤ (1 + C3·h^α + C4·t)·(C5·h^α + t') at one tuple.

    Parameters
    ----------
    n : int
        The number of rows.
    setting : Setting
        It must have `c_g_alpha`, and `g_range` or `bernstein`.
    probability : float, optional
        The probability with which the bound must hold. t and t' are chosen for the least error.
    t, t_prime : float, optional
        In place of `probability`, the deviations to allow in the denominator and the numerator.

    Returns
    -------
    Bound

    Raises
    ------
    ValueError
        If N_k can fall to f_min^k / 2: the bandwidth or `t` is too large, or n too small for
        `probability`.
    """
    size = effective_size(n, setting)
    failure = allowed_failure(probability, t=t, t_prime=t_prime)
    margin, tail = _margin(setting), denominator_tail(setting)
    if failure is None:
        t, t_prime = _checks.positive_number("t", t), _checks.positive_number("t_prime", t_prime)
        if t >= margin:
            raise ValueError(f"{_CONDITION}, so t < {margin:.4g}; got t = {t:.4g}.")
    elif tail.failure(size, margin) < failure:
        t, t_prime = _best_deviations(size, setting, failure)
    else:
        enough = setting.order * ceil(tail.size(margin, failure) / setting.volume)
        raise ValueError(
            f"{_CONDITION}, which at probability {probability} takes n >= {enough:,}; "
            f"got n = {n:,}."
        )
    return Bound(
        "Proposition 5",
        "|theta_hat - theta|",
        _error(setting, t, t_prime),
        min(tail.failure(size, t) + numerator_tail(setting).failure(size, t_prime), 1.0),
        trivial_error=setting.g_range or inf,
    )


def sample_size_for_error(error: float, setting: Setting, *, probability: float) -> int:
    """The fewest rows for which Proposition 5 keeps |θ̂ − θ| within `error` at one tuple.

    Parameters
    ----------
    error : float
        The error to allow.
    setting : Setting
        As for `estimate_error`.
    probability : float
        The probability with which the error must stay within it.

    Returns
    -------
    int

    Raises
    ------
    ValueError
        If the bias alone can reach `error`, so that no number of rows is enough.
    """
    check_setting(setting)
    error = _checks.positive_number("error", error)
    failure = 1 - _checks.probability("probability", probability)
    # At this many blocks of k rows the denominator takes the whole chance of failure.
    low = int(denominator_tail(setting).size(_margin(setting), failure) / setting.volume)
    if error <= (bias := _error(setting, 0, 0)):
        raise ValueError(
            f"error must exceed the bias term of Proposition 5, which is {bias:.4g}; got {error}. "
            "Use a smaller bandwidth."
        )

    def enough(blocks: int) -> bool:
        return (
            _error(setting, *_best_deviations(blocks * setting.volume, setting, failure)) <= error
        )

    high = 2 * low + 2
    while not enough(high):
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return setting.order * high


def _margin(setting: Setting) -> float:
    """The limit on t."""
    if setting.denominator_bias >= setting.density_floor / 2:
        raise ValueError(
            f"{_CONDITION}; got {setting.denominator_bias:.4g} for the first term and "
            f"{setting.density_floor / 2:.4g} for the limit. Use a smaller bandwidth."
        )
    return setting.density_floor / 2 - setting.denominator_bias


def _error(setting: Setting, t: float, t_prime: float) -> float:
    ratio = 1 + setting.c3 * setting.bandwidth**setting.alpha + setting.c4 * t
    return ratio * (setting.estimate_bias + t_prime)


def _best_deviations(size: float, setting: Setting, failure: float) -> tuple[float, float]:
    """Share the chance of failure between the two tails so that the error is least."""
    first, second = denominator_tail(setting), numerator_tail(setting)
    spare = failure - first.failure(size, _margin(setting))

    def deviations(share: float) -> tuple[float, float]:
        for_numerator = share * spare
        return first.deviation(size, failure - for_numerator), second.deviation(size, for_numerator)

    best = minimize_scalar(lambda share: _error(setting, *deviations(share)), bounds=(0, 1))
    return deviations(float(best.x))
