"""Turn a g written for NumPy arrays into a Numba function of scalars with the same meaning."""

import functools
import inspect
from collections.abc import Callable, Hashable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

# Division by zero gives inf or NaN, as in NumPy. There is no fastmath: even a fused multiply-add
# turns the exact zero of a tie into a rounding error with a sign.
inlined = numba.njit(error_model="numpy", forceinline=True)


def _where(condition: bool, if_true: float, if_false: float) -> float:
    return if_true if condition else if_false


def _at_least(value: Any, low: Any) -> Any:
    return value if low is None else np.maximum(value, low)


def _at_most(value: Any, high: Any) -> Any:
    return value if high is None else np.minimum(value, high)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, min: Any = None, max: Any = None) -> Any:
    return _at_most(_at_most(_at_least(_at_least(a, a_min), min), a_max), max)


def _heaviside(value: float, at_zero: float) -> float:
    return at_zero if value == 0 else 0.5 + 0.5 * np.sign(value)


# On scalars, Numba's own versions of these allocate an array or don't exist.
_REPLACEMENTS = {id(np.where): _where, id(np.clip): _clip, id(np.heaviside): _heaviside}


def _astype(value: Any, dtype: Any) -> Any:
    if isinstance(dtype, numba.types.StringLiteral):
        named = np.dtype(dtype.literal_value).type
        return lambda value, dtype: named(value * 1)
    return lambda value, dtype: dtype(value * 1)  # Numba has float(1), but not float(True).


def _clip_method(value: Any, min: Any = None, max: Any = None) -> Any:
    clip = _translate(_clip)
    return lambda value, min=None, max=None: clip(value, min, max)


# NumPy's scalars have these methods, and Numba's lack them.
for _kind in (numba.types.Boolean, numba.types.Number):
    numba.extending.overload_method(_kind, "astype", strict=False, prefer_literal=True)(_astype)
    numba.extending.overload_method(_kind, "clip", strict=False)(_clip_method)


def scalar_function(g: Callable[..., Any], order: int) -> Any:
    """Return `g` as a function that compiled code can call on `order` arguments."""
    if not isinstance(g, functools.partial):
        return _translate(g)
    function, before = _translate(g.func), g.args
    bound = inspect.signature(g.func).bind(*before, *[None] * order, **g.keywords)
    bound.apply_defaults()
    after = tuple(bound.arguments.values())[len(before) + order :]
    return inlined(lambda *arguments: function(*(before + arguments + after)))


def fingerprint(value: Any, names: tuple[str, ...] = ()) -> Hashable:
    """Identify a function by its code and by the present value of all that it refers to.

    Numba freezes global variables, so a g must be compiled again after one of them changes.
    Conversely, the copies of one g that a worker unpickles can share their machine code.
    """
    if function := _source_function(value):
        names = _names(function.__code__)
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        used = _used(function.__globals__, names)
        captured = (used, cells, function.__defaults__, function.__kwdefaults__)
        return function.__code__, fingerprint(captured, names)
    if isinstance(value, ModuleType):
        return value.__name__, fingerprint(_used(vars(value), names), names)
    if isinstance(value, functools.partial):
        return fingerprint((value.func, value.args, value.keywords))
    if isinstance(value, dict):
        return fingerprint(list(value.items()), names)
    if isinstance(value, tuple | list):
        return tuple(fingerprint(item, names) for item in value)
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return id(type(value)), value if isinstance(value, Hashable) else id(value)


def _translate(value: Any, names: tuple[str, ...] = ()) -> Any:
    """Copy a function, compiling the helpers that it calls. The user's objects stay untouched."""
    if function := _source_function(_REPLACEMENTS.get(id(value), value)):
        names = _names(function.__code__)
        used = _used(function.__globals__, names)
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        copy = FunctionType(
            function.__code__,
            {name: _translate(item, names) for name, item in used.items()},
            argdefs=function.__defaults__,
            closure=tuple(CellType(_translate(item, names)) for item in cells),
        )
        copy.__kwdefaults__ = function.__kwdefaults__
        return inlined(copy)
    if isinstance(value, ModuleType):
        module = ModuleType(value.__name__)
        for name, item in _used(vars(value), names).items():
            setattr(module, name, _translate(item, names))
        return module
    return value


def _source_function(value: Any) -> FunctionType | None:
    """The Python function to compile, unless `value` is data or Numba has its own version."""
    if numba.extending.is_jitted(value):
        value = value.py_func
    if not isinstance(value, FunctionType):
        return None
    return None if str(value.__module__).partition(".")[0] in ("numpy", "numba") else value


def _names(code: CodeType) -> tuple[str, ...]:
    """The global and attribute names in `code` and in the functions that it defines."""
    inner = [_names(item) for item in code.co_consts if isinstance(item, CodeType)]
    return sum(inner, code.co_names)


def _used(namespace: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: namespace[name] for name in names if name in namespace}
