"""Validators for scalar arguments. Each returns the value as a plain Python object."""

import math
from collections.abc import Collection
from numbers import Integral, Real

import numpy as np


def one_of(name: str, value: object, options: Collection[str]) -> str:
    """Return `value` if it is one of the strings in `options`."""
    if isinstance(value, str) and value in options:
        return value
    error = ValueError if isinstance(value, str) else TypeError
    raise error(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")


def positive_number(name: str, value: object) -> float:
    """Return `value` if it is finite and above zero."""
    return _between(name, value, math.inf, "a positive, finite number")


def probability(name: str, value: object) -> float:
    """Return `value` if it lies strictly between 0 and 1."""
    return _between(name, value, 1.0, "a number strictly between 0 and 1")


def integer(name: str, value: object, minimum: int, maximum: int | None = None) -> int:
    """Return `value` if it is an integer from `minimum` to `maximum`, both included."""
    error: type[Exception] = TypeError
    if isinstance(value, (int, Integral)) and not isinstance(value, bool):
        number = int(value)
        if minimum <= number and (maximum is None or number <= maximum):
            return number
        error = ValueError
    allowed = f"of at least {minimum}" if maximum is None else f"from {minimum} to {maximum}"
    raise error(f"{name} must be an integer {allowed}; got {value!r}.")


def flag(name: str, value: object) -> bool:
    """Return `value` if it is True or False."""
    if isinstance(value, (bool, np.bool_)):
        return bool(value)
    raise TypeError(f"{name} must be True or False; got {value!r}.")


def thread_count(n_jobs: object) -> int | None:
    """Return a number of threads, or None for every core, which scikit-learn spells -1."""
    return None if n_jobs in (None, -1) else integer("n_jobs", n_jobs, 1, 1024)


def _between(name: str, value: object, limit: float, allowed: str) -> float:
    error: type[Exception] = TypeError
    # NumPy counts a time span as an integer.
    if isinstance(value, (float, Real)) and not isinstance(value, (bool, np.timedelta64)):
        if 0.0 < (number := float(value)) < limit:
            return number
        error = ValueError
    raise error(f"{name} must be {allowed}; got {value!r}.")
