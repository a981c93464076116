"""Lemma 3 and Corollary 4: the denominator N_k of equation (1)."""

from math import ceil, nan

from condustat import _checks
from condustat.bounds._bound import Bound
from condustat.bounds._setting import Setting
from condustat.bounds._tails import allowed_failure, denominator_tail, effective_size


def denominator_error(
    n: int, setting: Setting, *, probability: float | None = None, t: float | None = None
) -> Bound:
    """Lemma 3: how far N_k (`Estimate.denominator`) is from f(z1)···f(zk) at one tuple.

    Parameters
    ----------
    n : int
        The number of rows.
    setting : Setting
        The estimator's settings and the constants of the distribution.
    probability : float, optional
        The probability with which the bound must hold.
    t : float, optional
        In place of `probability`, the deviation to allow beyond the bias.

    Returns
    -------
    Bound
    """
    size, tail = effective_size(n, setting), denominator_tail(setting)
    failure = allowed_failure(probability, t=t)
    t = _checks.positive_number("t", t) if failure is None else tail.deviation(size, failure)
    return Bound(
        "Lemma 3",
        "|N_k - prod f(z_i)|",
        setting.denominator_bias + t,
        min(tail.failure(size, t), 1.0),
        trivial_error=max(setting.peak / setting.volume, setting.f_max**setting.order),
    )


def existence(n: int, setting: Setting) -> Bound:
    """Corollary 4: the chance that N_k > 0 at one tuple, so that the estimate exists there.

    Parameters
    ----------
    n : int
        The number of rows.
    setting : Setting
        The estimator's settings and the constants of the distribution.

    Returns
    -------
    Bound

    Raises
    ------
    ValueError
        If the bias of N_k can reach f_min^k.
    """
    size = effective_size(n, setting)
    failure = denominator_tail(setting).failure(size, _margin(setting))
    return Bound("Corollary 4", "N_k > 0", nan, min(failure, 1.0))


def min_sample_size(
    probability: float,
    *,
    bandwidth: float,
    order: int,
    kernel: str,
    f_min: float,
    f_max: float,
    c_k_alpha: float,
    n_covariates: int = 1,
) -> int:
    """The fewest rows for which Corollary 4 says that the estimate exists with this probability.

    Parameters
    ----------
    probability : float
        Between 0 and 1.
    bandwidth, order, kernel, f_min, f_max, c_k_alpha, n_covariates
        As for `Setting`.

    Returns
    -------
    int

    Raises
    ------
    ValueError
        If the bias of N_k can reach f_min^k, so that no number of rows is enough.
    """
    failure = 1 - _checks.probability("probability", probability)
    setting = Setting(
        bandwidth=bandwidth,
        order=order,
        kernel=kernel,
        f_min=f_min,
        f_max=f_max,
        c_k_alpha=c_k_alpha,
        n_covariates=n_covariates,
    )
    size = denominator_tail(setting).size(_margin(setting), failure)
    return setting.order * ceil(size / setting.volume)


def _margin(setting: Setting) -> float:
    """The deviation that N_k can take and stay positive."""
    if setting.denominator_bias >= setting.density_floor:
        raise ValueError(
            "Corollary 4 needs c_k_alpha * h^alpha/alpha! < f_min^k; got "
            f"{setting.denominator_bias:.4g} and {setting.density_floor:.4g}. "
            "Use a smaller bandwidth."
        )
    return setting.density_floor - setting.denominator_bias
