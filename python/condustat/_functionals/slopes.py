"""Derivatives of an elementwise function, which is how a statistic depends on each of its means."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from condustat._types import Floats

Function = Callable[[Any], Any]


def complex_step(function: Function, x: Floats) -> Floats:
    """The derivative of an analytic function, exact to rounding (Squire and Trapp, 1998)."""
    step = 1e-20 * _size(x)
    slope: Floats = np.imag(function(x + 1j * step)) / step
    return slope


def checked_slope(function: Function, x: Floats) -> Floats:
    """The derivative of any smooth function: a complex step wherever a difference confirms it."""
    difference = _central_difference(function, x)
    try:
        exact = complex_step(lambda moved: function(_Uncastable(moved)).values, x)
    except Exception:  # It ran on real arrays just now, so it can't take complex ones.
        return difference
    return np.where(np.abs(exact - difference) <= 1e-3 * np.abs(difference), exact, difference)


class _Uncastable(NDArrayOperatorsMixin):
    """Complex values for operators and ufuncs alone. An array would warn if cast to float."""

    def __init__(self, values: Any) -> None:
        self.values = values

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        options.pop("out", None)  # An operator in place makes a new value instead.
        arrays = (each.values if isinstance(each, _Uncastable) else each for each in inputs)
        return _Uncastable(getattr(ufunc, method)(*arrays, **options))

    def __array__(self, *arguments: Any, **options: Any) -> Any:
        raise TypeError("only ufuncs take a complex step")


def _size(x: Floats) -> Floats:
    return np.maximum(np.abs(x), 1e-250)


def _central_difference(function: Function, x: Floats) -> Floats:
    """The step grows where it is too small to change the value, as it is for a mean near zero."""
    slope, step = np.zeros(len(x)), 1e-5 * _size(x)
    pending = np.ones(len(x), dtype=bool)
    for _ in range(8):
        above, below = function(x + step), function(x - step)
        pending &= np.isfinite(above - below)
        slope[pending] = ((above - below) / (2 * step))[pending]
        pending &= np.abs(above - below) < 1e-9 * np.abs(above)
        if not pending.any():
            break
        step = np.where(step < 1e-200, 1e-20, step * 1e3)
    return slope
