"""The built-in functionals: each is a sum of the core, or a formula of such sums, with traits."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from condustat._functionals.statistic import Statistic, compose
from condustat._functionals.terms import BuiltInTerm
from condustat._functionals.traits import Win, proportion_if_two_values, unbounded_if_negative

_POSITIVE: dict[str, Any] = {"link": "log", "bounds": (0.0, math.inf)}
_SIGNED: dict[str, Any] = {"link": "atanh", "tuple_link": "atanh", "bounds": (-1.0, 1.0)}
_SHARE: dict[str, Any] = {"link": "logit", "tuple_link": "logit", "bounds": (0.0, 1.0)}
_RANKS: dict[str, Any] = {"ordinal": True, "invariance": "monotone"}


def _sum(term: BuiltInTerm, **traits: Any) -> Statistic:
    return Statistic(term.name, (term,), n_columns=max(term.columns) + 1, **traits)


def _moment(name: str, order: int, *columns: int, **traits: Any) -> Statistic:
    traits.setdefault("invariance", "shift")
    return _sum(BuiltInTerm(name, order, columns, smooth=True), **traits)


def _derived(func: Callable[..., Any], *parts: Statistic, **traits: Any) -> Statistic:
    traits.setdefault("diagonal_only", True)
    return replace(compose("derived", func, parts), analytic=True, **traits)


def _normalised(product: Statistic, square: Callable[[int], Statistic], **traits: Any) -> Statistic:
    """T(a, b) / √(T(a, a)·T(b, b)), where `square` gives T of one column with itself."""
    if product.ordinal:  # Tied rows say nothing about the order.
        traits |= _RANKS | {"information": lambda t, a, b: np.sqrt(a * b)}
    return _derived(
        lambda t, a, b: t / (np.sqrt(a) * np.sqrt(b)),
        product,
        square(0),
        square(1),
        exchangeable=True,
        **_SIGNED,
        **traits,
    )


def _built_ins() -> dict[str, Statistic]:
    mean = _moment(
        "mean", 1, 0, symmetric=True, invariance=None, special_range=proportion_if_two_values
    )
    variance = _moment("covariance", 2, 0, 0, **_POSITIVE)
    covariance = _moment("covariance", 2, 0, 1, exchangeable=True)
    third = _moment("third_moment", 3, 0)
    fourth = _moment("fourth_moment", 4, 0, bounds=(0.0, math.inf))
    gini = _sum(
        BuiltInTerm("gini", 2, (0,)),
        tuple_link="log",
        symmetric=True,
        invariance="shift",
        **_POSITIVE,
    )
    greater = _sum(BuiltInTerm("greater", 2, (0,)), **_RANKS)
    untied = _sum(BuiltInTerm("untied", 2, (0,)), symmetric=True, **_RANKS)
    kendall = _sum(
        BuiltInTerm("kendall", 2, (0, 1)), symmetric=True, exchangeable=True, **_RANKS, **_SIGNED
    )
    spearman = _sum(BuiltInTerm("spearman", 3, (0, 1)), **_RANKS)
    hoeffding = BuiltInTerm("hoeffding", 5, (0, 1), fast_on_tuples=False)
    comparison = {"comparison": True, "diagonal_only": False, **_RANKS, **_SHARE}
    functionals = {
        "mean": mean,
        "rank_probability": _derived(
            lambda g: 1 - g, greater, complementary="untied", win=Win(tie=1.0), **comparison
        ),
        "probabilistic_index": _derived(
            lambda g, u: (1 + u) / 2 - g,
            greater,
            untied,
            complementary="always",
            win=Win(tie=0.5),
            **comparison,
        ),
        "variance": variance,
        "covariance": covariance,
        "third_moment": third,
        "fourth_moment": fourth,
        "gini_mean_difference": gini,
        "kendall_tau_a": replace(kendall, title="Kendall's tau-a"),
        "hoeffding_d": _sum(
            hoeffding, bounds=(0.0, 1.0), exchangeable=True, title="Hoeffding's D", **_RANKS
        ),
        "kendall_tau": _normalised(kendall, untied.on_columns, title="Kendall's tau"),
        "spearman_rho": _normalised(
            spearman, lambda j: spearman.on_columns(j, j), title="Spearman's rho"
        ),
        "correlation": _normalised(covariance, variance.on_columns, invariance="affine"),
        "std": _derived(
            np.sqrt, variance, invariance="shift", title="Standard deviation", **_POSITIVE
        ),
        "skewness": _derived(
            lambda m3, m2: m3 / m2 / np.sqrt(m2), third, variance, invariance="affine"
        ),
        "kurtosis": _derived(
            lambda m4, m2: m4 / m2 / m2 - 3,
            fourth,
            variance,
            invariance="affine",
            bounds=(-2.0, math.inf),
        ),
        "gini_index": _derived(
            lambda g, m: g / (2 * m),
            gini,
            mean,
            invariance="scale",
            special_range=unbounded_if_negative,
            **_SHARE,
        ),
        # Somers' D of the marker on the status is 2·AUC − 1.
        "auc": _derived(
            lambda t, u: (1 + t / u) / 2,
            kendall,
            untied.on_columns(1),
            binary_columns=(1,),
            invariance=("monotone", None),
            information=lambda t, u: u,
            title="AUC of {0} for {1}",
            **_SHARE,
        ),
    }
    return {
        name: replace(each, name=name, title=each.title or name.replace("_", " ").capitalize())
        for name, each in functionals.items()
    }


BUILT_INS = _built_ins()
