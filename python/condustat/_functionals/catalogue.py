"""The built-in functionals, and the two ways to make a new one."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from condustat._checks import flag, integer, one_of
from condustat._functionals.statistic import Statistic
from condustat._functionals.terms import BuiltInTerm, UserTerm

MAX_ORDER = 8


class Functional(Statistic):
    """A conditional U-statistic of your own g.

    Parameters
    ----------
    g : callable
        A function of `order` rows, written with elementwise NumPy operations. With one column in
        `y` each argument is that value; with several, ``a[j]`` is column j. It is called on
        broadcast arrays, from several threads at once. Its values on tuples that carry no weight,
        such as a repeated row, are ignored.
    order : int
        The number of arguments of `g`, from 1 to 8.
    symmetric : bool, default False
        Whether the order of the arguments makes no difference, which saves a factor of ``order!``
        on the diagonal. A `g` that visibly is not symmetric is refused.
    compile : bool, default False
        Run `g` as native code, through Numba (the extra ``compile``).

    Examples
    --------
    >>> import condustat as cs
    >>> spread = cs.Functional(lambda a, b: abs(a - b) ** 0.5, 2, symmetric=True)
    >>> cs.estimate(spread, [0, 0, 0], [0, 1, 1], at=[0], bandwidth=1).value.round(3)
    array([0.667])
    """

    def __init__(
        self, g: Callable[..., Any], order: int, symmetric: bool = False, compile: bool = False
    ) -> None:
        if not callable(g):
            raise TypeError(f"g must be a function of `order` rows; got {g!r}.")
        order = integer("order", order, 1, MAX_ORDER)
        term = UserTerm(g, order, flag("symmetric", symmetric), flag("compile", compile))
        super().__init__(_name_of(g, "g"), (term,), symmetric=term.symmetric)


def combine(func: Callable[..., Any], *functionals: Any) -> Statistic:
    """A smooth function of several functionals, with standard errors.

    The parts share their sorts and weights, and a sum that they have in common is done once.

    Parameters
    ----------
    func : callable
        Takes one array of estimates for each functional, and works elementwise.
    *functionals : str, Functional or tuple
        Built-in names, your own functionals, or results of `combine`. A tuple such as
        ``("variance", 1)`` applies a functional to those columns of `y`.

    Returns
    -------
    functional
        Usable wherever a `Functional` is. It works on tuples of different points only if all
        its parts do, and have one order.

    Examples
    --------
    >>> import condustat as cs
    >>> slope = cs.combine(lambda c, v: c / v, "covariance", ("variance", 0))
    >>> cs.estimate(slope, [0, 0, 0], [[0, 1], [1, 3], [2, 5]], at=[0], bandwidth=1).value
    array([2.])
    """
    if not callable(func):
        raise TypeError(f"func must be a function of the functionals' values; got {func!r}.")
    if not functionals:
        raise ValueError("combine needs at least one functional after func.")
    parts = tuple(map(_resolve_part, functionals))
    widths = {part.n_columns for part in parts} - {None}
    if len(widths) > 1:
        raise ValueError(
            "The functionals need different numbers of columns in y. Say which columns each one "
            "takes, as in ('variance', 0)."
        )
    return Statistic(
        _name_of(func, "combination"),
        parts,
        func,
        n_columns=next(iter(widths), None),
        min_columns=max(part.min_columns for part in parts),
        comparison=all(part.comparison for part in parts),
        diagonal_only=any(part.diagonal_only or part.order != parts[0].order for part in parts),
        symmetric=all(part.symmetric for part in parts),
        ordinal=all(part.ordinal for part in parts),
        binary_columns=tuple({j for part in parts for j in part.binary_columns}),
        analytic=False,
    )


def resolve(functional: object) -> Statistic:
    """The statistic that a `functional` argument stands for."""
    if isinstance(functional, Statistic):
        return functional
    if not isinstance(functional, str):
        raise TypeError(
            "functional must be a built-in name, a Functional(g, order) or the result of combine; "
            f"got {functional!r}."
        )
    return BUILT_INS[one_of("functional", functional, BUILT_INS)]


def _resolve_part(part: object) -> Statistic:
    if isinstance(part, tuple) and len(part) > 1:
        return resolve(part[0]).on_columns(*(integer("a column", j, 0) for j in part[1:]))
    return resolve(part)


def _name_of(function: object, anonymous: str) -> str:
    name: str = getattr(function, "__name__", "")
    return name if name.isidentifier() else anonymous


def _sum(name: str, order: int, *columns: int, **traits: Any) -> Statistic:
    return Statistic(
        name, (BuiltInTerm(name, order, columns),), n_columns=max(columns) + 1, **traits
    )


def _derived(func: Callable[..., Any], *parts: Statistic, **traits: Any) -> Statistic:
    traits.setdefault("diagonal_only", True)
    return replace(combine(func, *parts), analytic=True, **traits)


def _normalised(product: Statistic, square: Callable[[int], Statistic], **traits: Any) -> Statistic:
    """T(a, b) / √(T(a, a)·T(b, b)), where `square` gives T of one column with itself."""
    parts = (product, square(0), square(1))
    return _derived(lambda t, a, b: t / (np.sqrt(a) * np.sqrt(b)), *parts, **_SIGNED, **traits)


def _built_ins() -> dict[str, Statistic]:
    mean = _sum("mean", 1, 0, symmetric=True)
    variance = _sum("covariance", 2, 0, 0, link="log", bounds=_POSITIVE)
    covariance = _sum("covariance", 2, 0, 1)
    third = _sum("third_moment", 3, 0)
    fourth = _sum("fourth_moment", 4, 0, bounds=_POSITIVE)
    gini = _sum("gini", 2, 0, link="log", tuple_link="log", bounds=_POSITIVE, symmetric=True)
    greater = _sum("greater", 2, 0, ordinal=True)
    untied = _sum("untied", 2, 0, ordinal=True, symmetric=True)
    kendall = _sum("kendall", 2, 0, 1, ordinal=True, symmetric=True, **_SIGNED)
    spearman = _sum("spearman", 3, 0, 1, ordinal=True)
    comparison = {"comparison": True, "diagonal_only": False, **_SHARE}
    functionals = {
        "mean": mean,
        "rank_probability": _derived(
            lambda g: 1 - g, greater, complementary="untied", **comparison
        ),
        "probabilistic_index": _derived(
            lambda g, u: (1 + u) / 2 - g, greater, untied, complementary="always", **comparison
        ),
        "variance": variance,
        "covariance": covariance,
        "third_moment": third,
        "fourth_moment": fourth,
        "gini_mean_difference": gini,
        "kendall_tau_a": kendall,
        "hoeffding_d": _sum("hoeffding", 5, 0, 1, ordinal=True, bounds=(0.0, 1.0)),
        "kendall_tau": _normalised(kendall, untied.on_columns),
        "spearman_rho": _normalised(spearman, lambda j: spearman.on_columns(j, j)),
        "correlation": _normalised(covariance, variance.on_columns),
        "std": _derived(np.sqrt, variance, link="log", bounds=_POSITIVE),
        "skewness": _derived(lambda m3, m2: m3 / m2 / np.sqrt(m2), third, variance),
        "kurtosis": _derived(lambda m4, m2: m4 / m2 / m2 - 3, fourth, variance),
        "gini_index": _derived(lambda g, m: g / (2 * m), gini, mean, **_SHARE),
        # Somers' D of the marker on the status is 2·AUC − 1.
        "auc": _derived(
            lambda t, u: (1 + t / u) / 2,
            kendall,
            untied.on_columns(1),
            binary_columns=(1,),
            **_SHARE,
        ),
    }
    return {name: replace(statistic, name=name) for name, statistic in functionals.items()}


_POSITIVE = (0.0, math.inf)
_SIGNED: dict[str, Any] = {"link": "atanh", "tuple_link": "atanh", "bounds": (-1.0, 1.0)}
_SHARE: dict[str, Any] = {"link": "logit", "tuple_link": "logit", "bounds": (0.0, 1.0)}

BUILT_INS = _built_ins()
