"""Bernstein's tail for U-statistics, on which every bound rests, and its inverses."""

from dataclasses import dataclass
from math import exp, hypot, log, sqrt

from condustat import _checks
from condustat.bounds._setting import Setting


@dataclass(frozen=True)
class Tail:
    """P(deviation > t) ≤ 2·exp(−size·t² / (variance + scale·t)), with size = [n/k]·h^(kp)."""

    variance: float
    scale: float

    def failure(self, size: float, t: float) -> float:
        return 2 * exp(-size * t / (self.variance / t + self.scale))

    def deviation(self, size: float, failure: float) -> float:
        """The t at which the tail equals `failure`."""
        level = log(2 / failure) / size
        half = level * self.scale / 2
        return half + hypot(half, sqrt(level * self.variance))

    def size(self, t: float, failure: float) -> float:
        """The size at which the tail at t equals `failure`."""
        return log(2 / failure) * (self.variance / t + self.scale) / t


def denominator_tail(setting: Setting) -> Tail:
    return Tail(setting.c1, setting.c2)


def numerator_tail(setting: Setting) -> Tail:
    return Tail(setting.c6, setting.c7)


def effective_size(n: int, setting: Setting) -> float:
    """[n/k]·h^(kp), after checking the two arguments that every bound takes."""
    check_setting(setting)
    return _checks.integer("n", n, setting.order) // setting.order * setting.volume


def check_setting(setting: object) -> None:
    if not isinstance(setting, Setting):
        raise TypeError(f"setting must be a condustat.bounds.Setting; got {setting!r}.")


def allowed_failure(probability: float | None, **deviations: float | None) -> float | None:
    """1 − probability, or None if the caller gave the paper's deviations in its place."""
    given = [value is not None for value in deviations.values()]
    if probability is None and all(given):
        return None
    if probability is not None and not any(given):
        return 1 - _checks.probability("probability", probability)
    raise ValueError(
        f"Give either probability or {' and '.join(deviations)}; got probability={probability!r}, "
        + ", ".join(f"{name}={value!r}" for name, value in deviations.items())
        + "."
    )
