"""The estimator's parameters, validated before any work starts."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from condustat._checks import flag, one_of, positive_number
from condustat._functionals.catalogue import resolve
from condustat._functionals.statistic import Statistic
from condustat._links import Link, resolve_link
from condustat._sums.local import Options
from condustat.basis._base import check_basis


@dataclass(frozen=True)
class Settings:
    statistic: Statistic
    basis: Any
    link: str | Link
    design: Any
    bandwidth: Any
    lam: str | float  # "bic", "cp" or a number
    delta: float | None  # None for the plain Lasso
    fit_intercept: bool
    standardize: bool
    options: Options
    n_jobs: int | None

    @classmethod
    def of(cls, model: Any) -> "Settings":
        if model.basis is not None:
            check_basis(model.basis)
        resolve_link(model.link)
        if isinstance(model.design, str):
            one_of("design", model.design, ("diagonal", "tuples"))
        delta = positive_number("delta", model.delta)
        statistic, fit_intercept = (
            resolve(model.functional),
            flag("fit_intercept", model.fit_intercept),
        )
        if model.basis is None and not fit_intercept and not statistic.comparison:
            raise ValueError(
                "fit_intercept must be True with the default basis, which has no constant term; "
                "got False."
            )
        return cls(
            statistic=statistic,
            basis=model.basis,
            link=model.link,
            design=model.design,
            bandwidth=model.bandwidth,
            lam=_read_lam(model.lam, "cp" if model.basis is None else "bic"),
            delta=delta if flag("adaptive", model.adaptive) else None,
            fit_intercept=fit_intercept,
            standardize=flag("standardize", model.standardize),
            options=Options(
                kernel=model.kernel,
                degree=model.degree,
                method=model.method,
                n_tuples=model.n_tuples,
                rng=model.rng,
                executor=model.executor,
                progress=model.progress,
            ),
            n_jobs=model.n_jobs,
        )


def _read_lam(lam: Any, automatic: str) -> str | float:
    if isinstance(lam, str):
        return automatic if one_of("lam", lam, ("auto", "bic", "cp")) == "auto" else lam
    is_number = isinstance(lam, Real) and not isinstance(lam, bool)
    if not is_number or not 0 <= lam < np.inf:
        error = ValueError if is_number else TypeError
        raise error(f"lam must be 'auto', 'bic', 'cp' or a finite number from 0 up; got {lam!r}.")
    return float(lam)
