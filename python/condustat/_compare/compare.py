"""`compare`: whole groups against a reference, before and after balancing their covariates."""

from dataclasses import replace
from typing import Any

import numpy as np

from condustat._additive.blas import ONE_BLAS_THREAD
from condustat._checks import thread_count
from condustat._compare.balance import balance, obstacle
from condustat._compare.groups import Entry, Groups
from condustat._compare.result import Comparison, Setting
from condustat._compare.terms import Terms, balanced_terms
from condustat._formula.read import Reading, read_formula
from condustat._formula.transform import as_categories
from condustat._functionals.catalogue import resolve
from condustat._functionals.recognise import recognised
from condustat._functionals.statistic import Statistic
from condustat._functionals.traits import UNBOUNDED, Range
from condustat._inference.dependence import Dependence
from condustat._inputs.covariates import Covariates
from condustat._inputs.data import Data, read_data
from condustat._inputs.frames import frame_library
from condustat._inputs.tables import read_parts
from condustat._plots._drawing import quantity
from condustat._sums.local import Options
from condustat._sums.population import Population, sorted_rows
from condustat._sums.progress import elapsed_bar
from condustat._sums.regressors import Regressors
from condustat._types import Floats
from condustat._warnings import warn
from condustat._windows.periodic import wrap


def compare(
    functional: str | Statistic,
    formula: str,
    data: Any,
    by: str,
    *,
    reference: Any = None,
    target: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    strata: Any = None,
    nan_policy: str = "omit",
    n_jobs: int | None = None,
    executor: Any = None,
    progress: bool | str = "auto",
) -> Comparison:
    """Compare whole groups, as they are and after giving them the same covariates.

    Entropy balancing (Hainmueller, 2012) reweights each group until the terms of the formula have
    the target's means. In a trial that gives a more precise effect over all patients. Between
    years or countries, it splits a difference into what the covariates explain and the rest.

    Parameters
    ----------
    functional : str or Functional
        As in `estimate`. A comparison, such as `prioritized` gives, sets the reference as its first
        point against each other group. Any other functional gives differences from the reference.
    formula : str
        As in `regress`. ``s(x)`` balances the columns of a spline, and ``~ 1`` adjusts for nothing.
    data : data frame or dict of columns
    by : str
        The column whose values label the groups.
    reference : optional
        One of those labels. By default, the first.
    target : optional
        The label of the group whose means the others get. By default, all get everyone's.
    sample_weight, groups, strata, nan_policy
        As in `regress`. `groups` are clusters, which may span the groups of `by`.
    n_jobs, executor, progress
        As in `estimate`.

    Returns
    -------
    Comparison

    Raises
    ------
    ValueError
        If no weights give a group the target's means. It names the term that prevents it.

    Examples
    --------
    >>> import condustat as cs
    >>> sample = cs.datasets.spread(2000, rng=0)
    >>> data = {"y": sample.y, "z": sample.z, "half": [0, 1] * 1000}
    >>> list(cs.compare("std", "y ~ z", data, by="half").to_frame()["term"])
    ['raw', 'adjusted', 'explained', 'explained: z', 'explained: rest']
    """
    if not isinstance(by, str):
        raise TypeError(f"by must be the name of a column; got {by!r:.60}.")
    options, n_jobs = Options(executor=executor, progress=progress), thread_count(n_jobs)
    reading = read_formula(
        formula, data, by=by, sample_weight=sample_weight, groups=groups, strata=strata
    )
    if (absorbed := reading.terms.absorbed) is not None:
        raise ValueError(
            f"compare takes no |; got {formula!r}. Balance the category with a term, as in "
            f"C({absorbed}), or use regress to compare rows within its levels."
        )
    statistic = resolve(functional)
    rows = _read(statistic, reading, data, by, nan_policy)
    statistic, covariates = recognised(statistic, rows.y), rows.covariates
    labels = list(covariates.levels(len(covariates.names) - 1))
    alone = Covariates((by,), True, covariates.scales[-1:])
    first, goal = (
        None if label is None else int(alone.encode({by: [label]}, name)[0, 0])
        for name, label in (("reference", reference), ("target", target))
    )
    codes = rows.z[:, -1].astype(np.uint32)
    names, counts = [f"{by} = {label}" for label in labels], np.bincount(codes)
    if len(labels) < 2:
        raise ValueError(f"by must have at least 2 groups with complete rows; got only {names[0]}.")

    with ONE_BLAS_THREAD, elapsed_bar(progress):
        weights = np.ones(len(codes)) if rows.sample_weight is None else rows.sample_weight
        weights = weights / weights.max()
        in_target = weights if goal is None else weights * (codes == goal)
        in_target = in_target / in_target.sum()
        terms = Terms(Regressors.constant(len(codes), n_jobs), {})
        if reading.terms.terms:
            terms = balanced_terms(reading.terms, rows, weights, in_target, counts.min(), n_jobs)
        if counts.min() < (least := max(terms.x.width, statistic.order) + 1):
            raise ValueError(
                f"Each group needs at least {least} complete rows for {statistic.name} and these "
                f"terms; {names[counts.argmin()]} has {counts.min()}."
            )
        order = sorted_rows(rows, codes, n_jobs)
        rows = replace(rows, z=rows.z[:, :0].copy()).take(order)
        observed = Population(statistic, rows, codes[order], weights, options, n_jobs)
        observed = observed.reweighted(weights[order])
        x, projections = [terms.x.take(order[own]) for own in observed.groups], terms.projections
        in_target = in_target[order]
        del terms, codes, weights, order
        balanced = _balanced(observed, x, projections, names) if projections else observed
        found = Groups(observed, balanced, x, projections, in_target, first or 0, goal)
        entries = list(found.comparisons() if statistic.comparison else found.differences())
    _warn_of_gaps(statistic, entries, names)

    sizes = np.array([1 / np.square(balanced.shares[own]).sum() for own in balanced.groups])
    dropped = f" ({rows.n_missing:,} dropped for missing values)" * bool(rows.n_missing)
    facts = {"Formula": formula, "Observations": f"{len(rows.y):,}{dropped}"}
    facts["Errors"] = Dependence.of(rows).description
    if projections:
        facts["Target"] = "all rows" if goal is None else names[goal]
    for name, count, size in zip(names, counts, sizes, strict=True):
        facts[name] = f"{count:,} rows" + f", worth {size:,.0f} once reweighted" * bool(projections)
    setting = Setting(
        f"{statistic.name}({', '.join(rows.y_names)}) by {by}",
        quantity(statistic, rows.y_names),
        facts,
        by,
        labels,
        first or 0,
        sizes,
        _allowed(statistic, rows.y),
        _neutral(observed) if statistic.comparison else None,
        bool(projections),
        frame_library(data),
    )
    return Comparison(entries, setting)


def _read(statistic: Statistic, reading: Reading, data: Any, by: str, nan_policy: str) -> Data:
    """The groups are the last column of z."""
    (z, periods), arguments = reading.terms.read(data), dict(reading.arguments)
    if by in z:
        raise ValueError(f"by gives the groups, so {by!r} can't be in the formula's terms too.")
    z[by] = as_categories(read_parts("by", [(by, arguments.pop("by"))]).columns[0])
    y, ordinal = statistic.outcomes(reading.y), statistic.ordinal_columns
    rows = read_data(z, y, **arguments, nan_policy=nan_policy, ordinal_y=ordinal)
    statistic.check(rows.y, None, rows.y_names)
    return wrap(rows, periods)


def _balanced(
    observed: Population, x: list[Regressors], projections: dict[str, Floats], names: list[str]
) -> Population:
    found = []
    for own, rows, name in zip(x, observed.groups, names, strict=True):
        if (shares := balance(own, observed.shares[rows])) is None:
            terms = obstacle(own, observed.shares[rows], projections)
            raise ValueError(
                f"The groups don't overlap: no weights give {name} the target's means of "
                f"{' together with '.join(terms)}. Keep only the values that all groups have, "
                "merge rare categories, simplify the term, or choose another target."
            )
        found.append(shares)
    return observed.reweighted(np.concatenate(found))


def _allowed(statistic: Statistic, y: Floats) -> Range:
    """A finite range that comes from y itself makes θ a proportion, whatever a model's link."""
    bounds, link = statistic.range_for(y, statistic.comparison)
    return Range(bounds, "logit" if bounds not in (statistic.bounds, UNBOUNDED) else link)


def _neutral(observed: Population) -> float:
    """A comparison's value between groups that don't differ."""
    if (win := observed.statistic.win) is not None and win.tie in (0.5, None):
        return win.theta(0.5)
    return float(replace(observed, codes=0 * observed.codes).value[0])


def _warn_of_gaps(statistic: Statistic, entries: list[Entry], names: list[str]) -> None:
    own = [entry for entry in entries if entry.own] or entries
    if undefined := {names[e.group]: 0 for e in own if np.isnan(e.measured.value)}:
        warn(
            f"{statistic.name} is NaN for {', '.join(undefined)}. It is undefined for some rows "
            f"when {statistic.undefined_when}."
        )
    elif silent := {names[e.group]: 0 for e in own if np.isnan(e.measured.stderr)}:
        warn(
            f"The data can't measure the noise of {statistic.name} for {', '.join(silent)}, as "
            "when a group lies in one cluster, or no row's weight changes the value. Its "
            "stderr is NaN."
        )
