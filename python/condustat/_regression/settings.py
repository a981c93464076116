"""The estimator's parameters, validated before any work starts."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

from condustat._checks import flag, one_of, positive_number, thread_count
from condustat._functionals.catalogue import resolve
from condustat._functionals.recognise import recognised
from condustat._functionals.statistic import Statistic
from condustat._inputs.covariates import Covariates
from condustat._links import Link, resolve_link
from condustat._regression.terms import Specification
from condustat._sums.local import Options
from condustat._types import Floats
from condustat._windows.arguments import Adjust, is_automatic, read_adjust
from condustat._windows.design import Design
from condustat.basis._base import check_basis, is_additive, is_sparse


@dataclass(frozen=True)
class Settings:
    statistic: Statistic
    basis: Any
    link: str | Link
    design: Any
    bandwidth: Any
    on_tuples: bool
    adjust: Adjust
    lam: str | float  # "bic", "cp" or a number
    delta: float | None  # None for the plain Lasso
    fit_intercept: bool
    standardize: bool
    options: Options
    n_jobs: int | None
    marginal: bool = False

    @property
    def has_design(self) -> bool:
        return not (self.design is None or isinstance(self.design, str))

    @property
    def has_formula(self) -> bool:
        return isinstance(self.basis, Specification)

    def absorbed(self, covariates: Covariates) -> int | None:
        """The position of the category after a formula's |."""
        name = self.basis.absorbed if self.has_formula else None
        return None if name is None else covariates.names.index(name)

    @property
    def route(self) -> Literal["rows", "pairs", "windows", "marginal"]:
        if self.marginal:
            return "marginal"
        if self.has_design or not is_automatic(self.bandwidth):
            return "windows"
        if not self.on_tuples:
            return "windows" if self.statistic.comparison else "rows"
        additive = self.basis is None or self.has_formula or is_additive(self.basis)
        return "pairs" if self.statistic.win and additive else "windows"

    @classmethod
    def of(cls, model: Any, y: Floats | None = None) -> "Settings":
        """Only the observations `y` can tell whether a user's g is a comparison."""
        has_formula = isinstance(model.basis, Specification)
        if model.basis is not None and not has_formula:
            check_basis(model.basis)
        resolve_link(model.link)
        statistic, design = resolve(model.functional), model.design
        statistic = statistic if y is None else recognised(statistic, y)
        is_known = y is not None or not statistic.enumerated
        if isinstance(design, str):
            on_tuples = one_of("design", design, ("diagonal", "tuples")) == "tuples"
        elif design is None:
            on_tuples = statistic.comparison
        else:
            on_tuples = isinstance(design, Design) and design.indices is not None
        on_tuples &= statistic.order > 1
        delta = positive_number("delta", model.delta)
        fit_intercept = flag("fit_intercept", model.fit_intercept)
        if model.basis is None and not fit_intercept and is_known and not statistic.comparison:
            raise ValueError(
                "fit_intercept must be True with the default basis, which has no constant term; "
                "got False."
            )
        sparse = has_formula or (model.basis is not None and is_sparse(model.basis))
        settings = cls(
            statistic=statistic,
            basis=model.basis,
            link=model.link,
            design=design,
            bandwidth=model.bandwidth,
            on_tuples=on_tuples,
            adjust=read_adjust(model.adjust, is_automatic(model.bandwidth), on_tuples),
            lam=_read_lam(model.lam, "bic" if sparse else "cp"),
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
            n_jobs=thread_count(model.n_jobs),
            marginal=flag("marginal", model.marginal),
        )
        if settings.marginal:
            _check_marginal(settings, model)
        if has_formula and on_tuples and is_known and settings.route != "pairs":
            raise ValueError(
                "On tuples of points a formula is the probabilistic index model, which needs a "
                "comparison, with g(a, b) + g(b, a) constant, and no design or bandwidth. "
                "Otherwise give UStatRegression a basis."
            )
        if has_formula and model.basis.absorbed and is_known and settings.route == "windows":
            raise ValueError(
                "A formula with | fits the rows themselves, so it takes no design or bandwidth."
            )
        if has_formula and model.basis.absorbed and not (fit_intercept or on_tuples):
            raise ValueError(
                "fit_intercept must be True for a formula with |, which gives each level an "
                "intercept; got False."
            )
        return settings


def _check_marginal(settings: Settings, model: Any) -> None:
    if settings.statistic.comparison:
        raise ValueError(
            f"marginal=True needs a functional of one population, and {settings.statistic.name} "
            "compares two. Use compare."
        )
    given = {
        "link": resolve_link(model.link).name != "identity",
        "adjust": settings.adjust.is_on and not isinstance(model.adjust, str),
        "design": settings.has_design or settings.on_tuples,
        "bandwidth": not is_automatic(model.bandwidth),
        "n_tuples": model.n_tuples is not None,
    }
    if unused := [name for name, is_given in given.items() if is_given]:
        raise ValueError(
            f"marginal=True fits the statistic's influence values on all the rows, so it takes no "
            f"{unused[0]}; got {getattr(model, unused[0])!r:.60}."
        )


def _read_lam(lam: Any, automatic: str) -> str | float:
    if isinstance(lam, str):
        return automatic if one_of("lam", lam, ("auto", "bic", "cp")) == "auto" else lam
    is_number = isinstance(lam, Real) and not isinstance(lam, bool)
    if not is_number or not 0 <= lam < np.inf:
        error = ValueError if is_number else TypeError
        raise error(f"lam must be 'auto', 'bic', 'cp' or a finite number from 0 up; got {lam!r}.")
    return float(lam)
