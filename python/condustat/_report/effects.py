"""The tables of `average` and `effects`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from condustat._additive.term import Undefined
from condustat._checks import one_of
from condustat._inputs.data import read_weights, usable_rows
from condustat._inputs.scales import Categories
from condustat._inputs.tables import read_table, split_by_name
from condustat._regression.fitted import Fitted
from condustat._report.averages import Averages, Linearised, less_first
from condustat._types import Columns, Floats
from condustat._warnings import warn


def read_rows(
    fitted: Fitted, points: tuple[Any, ...], sample_weight: Any, nan_policy: str
) -> tuple[Columns, Floats]:
    """The encoded rows that are complete, and their weights."""
    sample_weight = named_weights(points[0], sample_weight)
    names = ["z"] if len(points) == 1 else [f"z{slot + 1}" for slot in range(len(points))]
    read = fitted.support.covariates.read_points
    tables = {name: read(each, name) for name, each in zip(names, points, strict=True)}
    sizes = {name: max(map(len, table.columns), default=0) for name, table in tables.items()}
    if not min(sizes.values()):
        raise ValueError("z must have at least one row to average over; got none.")
    # A single point is repeated. Rows are paired by position, as in `predict`.
    full = {n: replace(t, indexes=[]) if len(points) > 1 else t for n, t in tables.items()}
    full = {name: table for name, table in full.items() if sizes[name] == max(sizes.values())}
    if sample_weight is not None:
        full["sample_weight"] = read_table("sample_weight", sample_weight)
        if (width := len(full["sample_weight"].columns)) != 1:
            raise ValueError(f"sample_weight must be one column; got {width}.")
    tables |= usable_rows(full, nan_policy)[0]
    columns = fitted.columns(tuple(tuple(tables[name].columns) for name in names))
    if sample_weight is None:
        return columns, np.full(len(columns[0]), 1 / len(columns[0]))
    weights = read_weights(tables["sample_weight"].columns[0])
    weights = weights / weights.max()
    return columns, weights / weights.sum()


def named_weights(z: Any, sample_weight: Any) -> Any:
    if not isinstance(sample_weight, str):
        return sample_weight
    if sample_weight not in (named := dict(split_by_name(z) or ())):
        raise ValueError(f"sample_weight names {sample_weight!r}, which is no column of z.")
    return named[sample_weight]


def average_table(
    fitted: Fitted, columns: Columns, weights: Floats, by: str | None, confidence_level: float
) -> dict[str, Any]:
    if by is None:
        mean = Averages(fitted, columns, weights).mean()
        return _table(fitted, ["average"], [mean], confidence_level)
    covariates = fitted.support.shown
    j = category_position(fitted, by)
    if not np.isin(columns[j], range(len(covariates.levels(j)))).all():
        raise ValueError(f"Column {by!r} must hold only 0 and 1 to group by, as it did in the fit.")
    order = np.argsort(columns[j], kind="stable")
    names, parts = [], []
    for rows in np.split(order, 1 + np.flatnonzero(np.diff(columns[j][order]))):
        names.append(f"{by}={covariates.levels(j)[int(columns[j][rows[0]])]}")
        own = weights[rows] / weights[rows].sum()
        parts.append(Averages(fitted, [column[rows] for column in columns], own).mean())
    return _table(fitted, names, parts, confidence_level)


def effects_table(
    fitted: Fitted, columns: Columns, weights: Floats, confidence_level: float
) -> dict[str, Any]:
    """On tuples, a covariate changes in the last point alone."""
    covariates, averages = fitted.support.covariates, Averages(fitted, columns, weights)
    names, parts, stepped = [], list[Linearised | None](), []
    for j, (name, scale) in enumerate(zip(covariates.names, covariates.scales, strict=True)):
        *earlier, last = fitted.positions(j)
        if j == fitted.hidden and len(covariates.names) > 1:
            continue
        if isinstance(scale, Categories):
            codes = np.arange(len(scale.levels), dtype=np.float64)
            means = averages.at(dict.fromkeys(earlier, 0 * codes) | {last: codes})
            names += [f"{name}={level}" for level in scale.levels[1:]]
            parts.append(_differences(fitted, means))
        elif last in fitted.model.linear.terms.jumps:
            stepped.append(repr(name))
        else:
            names.append(name)
            try:
                parts.append(averages.slope(last))
            except Undefined as error:
                warn(f"The effect of {name!r} is NaN. {error}")
                parts.append(None)
    if stepped:
        message = (
            f"The fit moves in steps along {', '.join(stepped)}, so there is no slope to average. "
            "Compare average() at two values, or fit a column of categories."
        )
        if not parts:
            raise ValueError(message)
        warn(message)
    return _table(fitted, names, parts, confidence_level)


def category_position(fitted: Fitted, by: str) -> int:
    covariates = fitted.support.shown
    j = covariates.names.index(one_of("by", by, tuple(covariates.names)))
    if not covariates.exact[j]:
        raise ValueError(
            f"by must name a covariate with categories; got {by!r}. To take its values as labels, "
            f"fit them as categories, as C({by}) does in a formula."
        )
    return j


def _differences(fitted: Fitted, means: Linearised) -> Linearised:
    """Each mean less the first, which is known if it compares a point with itself."""
    value, gradient = means.value, means.gradient
    is_known = fitted.n_slots > 1 and not fitted.model.has_level
    baseline = float(value[0]) if is_known else None
    return Linearised(
        value[1:] - value[0],
        gradient[1:] - gradient[0],
        less_first(means.by_level),
        baseline,
        means,
    )


def _table(
    fitted: Fitted, names: list[str], parts: Sequence[Linearised | None], confidence_level: float
) -> dict[str, Any]:
    """A part that is None has no value."""
    linear, terms = fitted.model.linear, np.array(names, object)
    count, results, flags = len(linear.centre), [], []
    for part in parts:
        if part is None:
            results.append(np.full((1, 4), np.nan))
            flags.append(np.zeros((1, count), np.bool_))
        else:
            results.append(np.column_stack([part.value, *part.inference(fitted, confidence_level)]))
            flags.append(linear.unreached(part.gradient[:, 0], part.gradient[:, 1 : 1 + count]))
    (value, stderr, lower, upper), unreached = np.vstack(results).T, np.vstack(flags)
    if fitted.is_ambiguous and (unknown := unreached.any(axis=1)).any():
        value[unknown] = lower[unknown] = upper[unknown] = np.nan
        warn(
            f"The value is NaN for {', '.join(map(repr, terms[unknown][:6]))}, because "
            + linear.blame(unreached)
        )
    return {"term": terms, "value": value, "stderr": stderr, "lower": lower, "upper": upper}
