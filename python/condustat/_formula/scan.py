"""`scan`: a regression on each of many terms, to find those along which θ changes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from condustat._estimator.estimator import UStatRegression
from condustat._formula.parse import Factor, Spline
from condustat._formula.read import read_formula
from condustat._formula.specification import Formula, columns_of
from condustat._functionals.statistic import Statistic
from condustat._inputs.column import is_identifier, is_indicator
from condustat._inputs.data import Data
from condustat._inputs.frames import build_frame, frame_library
from condustat._inputs.tables import read_parts, split_by_name
from condustat._regression.settings import Settings
from condustat._sums.distributed.executors import gather
from condustat._sums.local import Options
from condustat._sums.progress import elapsed_bar
from condustat._types import Floats
from condustat._warnings import collected, warn

Term = tuple[Factor, ...] | Spline


class Finding(NamedTuple):
    low: float = math.nan
    high: float = math.nan
    pvalue: float = math.nan
    warnings: Sequence[str] = ()
    error: Exception | None = None


def scan(
    functional: str | Statistic,
    formula: str,
    data: Any,
    *,
    controls: str | Sequence[str] | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    strata: Any = None,
    time: Any = "auto",
    n_jobs: int | None = None,
    executor: Any = None,
    progress: bool | str = "auto",
    **options: Any,
) -> Any:
    """Fit a regression on each term of a formula in turn, and test whether θ changes along it.

    Parameters
    ----------
    functional : str or Functional
    formula : str
        As in `regress`, with the candidates on the right. A column of numbers or dates enters as
        ``s(x)``; write ``I(x)`` for a straight line. Each fit drops the rows that it lacks.
    data : data frame or dict of columns
    controls : str or list of str, optional
        Terms for every fit, such as ``"age + region"``, or the names of columns. Numbers enter as
        splines here too. Their columns are no candidates.
    sample_weight, groups, strata, time, n_jobs, progress
        As in `regress`.
    executor : distributed.Client or concurrent.futures.Executor, optional
        Workers to spread the candidates over. Each gets only the columns that it needs.
    **options
        Other arguments of `regress`, such as ``link``.

    Returns
    -------
    data frame
        A row for each candidate, by rising ``pvalue``, with its name as ``term``. ``low`` and
        ``high`` are the 5% and 95% quantiles of the fitted θ over the rows, so the controls move
        them, and a rare category doesn't. A comparison sets each row against the median one.
        ``adjusted_pvalue`` is Holm's, which allows for the number of candidates.

    Warns
    -----
    CondustatWarning
        Once, with the reason why any candidate has NaN, and any warnings of the fits.

    Examples
    --------
    >>> import numpy as np, condustat as cs
    >>> a, b, c, noise = np.random.default_rng(0).normal(size=(4, 1000))
    >>> data = {"a": a, "b": b, "c": c, "error": noise * np.exp(b / 2)}
    >>> cs.scan("std", "error ~ .", data)["term"][0]
    'b'
    """
    Options(executor=executor, progress=progress)
    y, candidates, intercept, arguments = read_formula(
        formula, data, sample_weight=sample_weight, groups=groups, strata=strata, time=time
    )
    columns, fixed = dict(split_by_name(data) or ()), list[Term]()
    if controls is not None and len(controls):
        text = controls if isinstance(controls, str) else " + ".join(f"Q({c!r})" for c in controls)
        both = read_formula(f"Q({next(iter(y))!r}) ~ {text}", columns | y).terms
        fixed, candidates = (
            both.terms,
            replace(candidates, derived={**candidates.derived, **both.derived}),
        )
    taken = {*map(_label, fixed), *(name for term in fixed for name in columns_of(term))}
    if not (terms := [term for term in candidates.terms if _label(term) not in taken]):
        raise ValueError(
            f"formula must have a term that is no control, as in 'y ~ .'; got {formula!r}."
        )

    options = {"lam": 0, "nan_policy": "omit", "fit_intercept": intercept, **options}
    n_jobs = 1 if n_jobs is None and executor is not None else n_jobs
    model = UStatRegression(functional, basis=candidates, n_jobs=n_jobs, progress=False, **options)
    Settings.of(model)
    tasks = (
        partial(_examine, model, own, {name: columns[name] for name in own.columns}, y, arguments)
        for own in (replace(candidates, terms=[*fixed, term]) for term in terms)
    )
    with elapsed_bar(progress):
        findings = gather(executor, tasks, len(terms), progress)
    names = np.array([*map(_label, terms)], object)
    _report_trouble(names.tolist(), findings)
    low, high, pvalues = np.array([finding[:3] for finding in findings]).T
    order = np.argsort(pvalues, kind="stable")
    table = {"term": names, "low": low, "high": high, "pvalue": pvalues}
    table = {name: column[order] for name, column in table.items()}
    return build_frame(table | {"adjusted_pvalue": _holm(pvalues[order])}, frame_library(data))


def _examine(
    model: UStatRegression, formula: Formula, data: Any, y: Any, arguments: dict[str, Any]
) -> Finding:
    """The formula's last term is the candidate."""
    *controls, candidate = formula.terms
    own = {*columns_of(candidate)}.difference(*map(columns_of, controls))
    with collected() as warnings:
        try:
            z = formula.read(data)[0]
            formula = replace(formula, terms=[_smoothed(term, z) for term in formula.terms])
            fit = clone(model).set_params(basis=formula).fit(data, y, **arguments)
            test = fit.wald_test((own or _label(candidate)) if controls else None)
            rows = fit._read(data, y, arguments["sample_weight"])
            return Finding(*_extremes(fit, rows), test.pvalue, warnings)
        except (ValueError, TypeError) as error:
            return Finding(error=error)


def _smoothed(term: Term, z: dict[str, Any]) -> Term:
    """A spline in place of a plain column of numbers or dates."""
    if isinstance(term, Spline) or len(term) > 1 or term[0].contrasts is not None:
        return term
    if (name := term[0].column) is None:
        return term
    (column,) = read_parts("data", [(name, z[name])]).columns
    values = column.values[~column.missing]
    if column.levels and is_identifier(values):
        raise ValueError(f"{name!r} has under two rows a label, as an identifier does.")
    if column.levels or (column.kind == "numbers" and is_indicator(values)):
        return term
    return Spline(f"s({name})", (name,), None, None)


def _extremes(fit: UStatRegression, rows: Data) -> tuple[float, float]:
    def quantiles(values: Floats, *shares: float) -> Floats:
        return np.asarray(
            np.quantile(values, shares, weights=rows.sample_weight, method="inverted_cdf")
        )

    decode = rows.covariates.decode
    points = [decode(rows.z)]
    if fit._fitted.n_slots > 1:
        if (j := fit._fitted.hidden) is not None:  # Every level has the same model.
            rows = replace(rows, z=rows.z * (np.arange(rows.z.shape[1]) != j))
            points = [decode(rows.z)]
        order = fit.predict(decode(rows.z[:1]), *points)
        points.insert(0, decode(rows.z[order == quantiles(order, 0.5)][:1]))
    low, high = quantiles(fit.predict(*points), 0.05, 0.95)
    return low, high


def _label(term: Term) -> str:
    return term.label if isinstance(term, Spline) else ":".join(factor.label for factor in term)


def _report_trouble(names: list[str], findings: list[Finding]) -> None:
    errors = [finding.error for finding in findings]
    if errors[0] is not None and len({*map(repr, errors)}) == 1:  # The call itself is at fault.
        raise errors[0]
    lines = [
        f"\n{name}: " + (" ".join(each.warnings) or f"NaN, as it can't be fitted. {each.error}")
        for name, each in zip(names, findings, strict=True)
        if each.error or each.warnings
    ]
    if lines:
        warn(f"{len(lines):,} of {len(names):,} candidates need attention.{''.join(lines)}")


def _holm(pvalues: Floats) -> Floats:
    """For p-values in rising order. NaN comes last, and is no test."""
    remaining = np.count_nonzero(~np.isnan(pvalues)) - np.arange(len(pvalues))
    return np.asarray(np.maximum.accumulate(remaining * pvalues).clip(max=1))
