"""A formula's factors, fitted to the data, and the terms that multiply them."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from formulaic.transforms.contrasts import TreatmentContrasts

from condustat._additive.term import Contrasts, Term, Uses
from condustat._formula.parse import Factor
from condustat._formula.transform import Transform
from condustat._inputs.covariates import Covariates
from condustat._inputs.scales import Categories, Numbers, Scale
from condustat._lazy import lazy
from condustat._types import Columns, Floats
from condustat.basis._base import check_size

_TRIAL_ROWS = 64


@dataclass(frozen=True)
class Source:
    """Gives a factor's values, or its categories' codes, from the encoded covariates."""

    names: Sequence[str]
    scale: Scale
    positions: tuple[int, ...]
    transform: Transform | None = None  # None for a covariate as it is
    jumps: bool = False

    @property
    def spans_intercept(self) -> bool:
        if self.transform is None:
            return isinstance(self.scale, Categories)
        return self.transform.spans_intercept

    def __call__(self, columns: Columns) -> Floats:
        """A row for each name."""
        own = [columns[j] for j in self.positions]
        return own[0][None] if self.transform is None else self.transform(own)


@dataclass(frozen=True)
class Coded:
    """A factor's columns in a term. A category's are the rows of `coding`, at its codes."""

    source: Source
    names: Sequence[str]
    coding: Floats | None = None

    def table(self, columns: Columns) -> Floats:
        values = self.source(columns)
        if self.coding is None:
            return values[len(values) - len(self.names) :]
        return self.coding[:, values[0].astype(np.intp)]


@dataclass(frozen=True)
class Interaction(Term):
    """Every product of one column from each factor."""

    factors: Sequence[Coded]

    @lazy
    def names(self) -> list[str]:
        return [*map(":".join, itertools.product(*(each.names for each in self.factors)))]

    @property
    def uses(self) -> Uses:
        return [{j for each in self.factors for j in each.source.positions}] * len(self.names)

    @property
    def jumps(self) -> set[int]:
        return {j for each in self.factors if each.source.jumps for j in each.source.positions}

    def matrix(self, columns: Columns) -> Floats:
        rows, *others = (each.table(columns) for each in self.factors)
        for table in others:
            rows = (rows[:, None] * table).reshape(len(rows) * len(table), rows.shape[1])
        return rows.T


def learn_source(factor: Factor, covariates: Covariates, columns: Columns) -> Source:
    """Run the factor on all the rows, so that its transforms and categories are settled."""
    label, is_categorical = factor.expression.label, factor.contrasts is not None
    positions = tuple(map(covariates.names.index, factor.expression.columns))
    inputs = [covariates.scales[j] for j in positions]
    if factor.column and (not is_categorical or isinstance(inputs[0], Categories)):
        return Source([label], inputs[0], positions)
    transform, own = (
        Transform(factor.expression, inputs, is_categorical),
        [columns[j] for j in positions],
    )
    table = transform(own)
    transform.check_rowwise(own, table)
    if isinstance(scale := transform.scale, Categories) and len(scale.levels) == 1:
        held = [
            f" {n!r} holds {[*s.levels[:10]]}."
            for n, s in zip(transform.columns, inputs, strict=True)
            if isinstance(s, Categories)
        ]
        raise ValueError(
            f"{label} is {scale.levels[0]!r} in every row, so it has no effect to fit."
            + "".join(held)
        )
    jumps = isinstance(scale, Categories) or _moves_in_steps(transform, own, table)
    return Source(transform.names, scale, positions, transform, jumps)


def _moves_in_steps(transform: Transform, columns: Columns, table: Floats) -> bool:
    """Whether a term is a step function: once its inputs are nudged, it is still an integer, or
    is undefined.
    """
    rows = slice(None, None, -(-table.shape[1] // _TRIAL_ROWS))
    is_whole = isinstance(transform.scale, Numbers) and not (table[:, rows] % 1).any()
    if not is_whole and transform.expression.is_elementwise:
        return False
    between = [
        c[rows] if isinstance(scale, Categories) else c[rows] + (c.mean() - c[rows]) * np.pi * 1e-4
        for c, scale in zip(columns, transform.inputs, strict=True)
    ]
    try:
        return not (transform(between) % 1).any() and is_whole
    except ValueError:
        return True


def terms_of(factors: Sequence[tuple[Factor, Source, bool]]) -> list[Term]:
    """The product of some factors, each perhaps reduced. A column's own categories against its
    first need no dense table, so they may be many.
    """
    factor, source, reduced = factors[0]
    if len(factors) == 1 and source.transform is None and isinstance(source.scale, Categories):
        levels = ordered_levels(factor, source.scale.levels, strict=True)
        if _has_indicators(factor, reduced) and levels == [*source.scale.levels]:
            names = [f"{source.names[0]}={level}" for level in levels]
            first = Interaction([Coded(source, names[:1], np.eye(1, len(names)))])
            return [*[first] * (not reduced), Contrasts(source.positions[0], names[1:])]
    widths = (
        len(s.scale.levels if isinstance(s.scale, Categories) else s.names) - cut
        for _, s, cut in factors
    )
    check_size(math.prod(widths))
    return [Interaction([_code(*each) for each in factors])]


def _has_indicators(factor: Factor, reduced: bool) -> bool:
    return not reduced or factor.contrasts is None or type(factor.contrasts) is TreatmentContrasts


def _code(factor: Factor, source: Source, reduced: bool) -> Coded:
    """A `reduced` factor leaves out the column that other terms stand for."""
    label, scale = source.names[0], source.scale
    if not isinstance(scale, Categories):
        return Coded(source, source.names[reduced:])
    levels = ordered_levels(factor, scale.levels, strict=True)
    order = [scale.levels.index(level) for level in levels]
    if factor.contrasts is None or _has_indicators(factor, reduced):
        names = [f"{label}={level}" for level in levels[reduced:]]
        return Coded(source, names, np.eye(len(order))[order[reduced:]])
    table = factor.contrasts.get_coding_matrix(levels)
    coding = np.asarray(table, np.float64)[np.argsort(order)].T
    return Coded(source, [f"{factor.label}[{name}]" for name in table.columns], coding)


def ordered_levels(factor: Factor, seen: Sequence[Any], strict: bool = False) -> list[Any]:
    """The categories in the order that C() asks for, with the reference first."""
    asked = list(factor.levels or ())
    base, unset = (getattr(each, "base", None) for each in (factor.contrasts, TreatmentContrasts()))
    # Without a reference, formulaic holds a marker of its own there.
    if type(factor.contrasts) is TreatmentContrasts and type(base) is not type(unset):
        asked.insert(0, base)
        if strict and base not in seen:
            raise ValueError(
                f"The reference of {factor.label} must be among {list(seen)[:20]}; got {base!r}."
            )
    if not asked:
        return [*seen]
    rank = {level: place for place, level in enumerate(dict.fromkeys(asked))}
    if strict and factor.levels and (extra := [level for level in seen if level not in rank]):
        raise ValueError(f"The levels of {factor.label} must include {extra[0]!r}.")
    return sorted(seen, key=lambda level: rank.get(level, len(rank)))
