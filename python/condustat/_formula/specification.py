"""A formula as the `basis` of a regression."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from formulaic import FactorValues
from formulaic.transforms.contrasts import TreatmentContrasts

from condustat._additive.axes import Axis, CategoryAxis, NumberAxis
from condustat._additive.plan import Plan, starting_intervals
from condustat._additive.term import Joined, Term
from condustat._formula.expression import Expression
from condustat._formula.factors import (
    Source,
    learn_source,
    ordered_levels,
    terms_of,
)
from condustat._formula.parse import Factor, Spline
from condustat._formula.transform import NO_DATA, as_categories, compute_columns, model_spec
from condustat._inputs.column import Column, is_indicator
from condustat._inputs.covariates import Covariates
from condustat._inputs.data import Data
from condustat._inputs.scales import Categories
from condustat._inputs.tables import read_parts, split_by_name
from condustat._regression.terms import Expansion, FormulaTerm, Specification, trends
from condustat._windows.periodic import UNFOLDED
from condustat.basis._variables import Variable


@dataclass(frozen=True, repr=False)
class Formula(Specification):
    """Until `learn`, it has no `parts`. An integer among those is the trend of that covariate."""

    text: str
    terms: list[tuple[Factor, ...] | Spline]
    derived: Mapping[str, Expression]
    outcomes: list[Expression]
    reserved: tuple[str, ...]  # the columns that weights, groups and the like named
    absorbed: str | None = None
    parts: tuple[Term | int, ...] = ()
    names: tuple[str, ...] = ()
    cycles: tuple[float, ...] = ()
    linear_names: Mapping[str, set[str]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Formula({self.text!r})"

    @property
    def splines(self) -> list[Spline]:
        return [term for term in self.terms if isinstance(term, Spline)]

    @property
    def factors(self) -> list[Factor]:
        return [factor for term in self.terms for part in _implied(term) for factor in part]

    @property
    def periods(self) -> dict[str, Any]:
        return {s.columns[0]: s.period for s in self.splines if s.period is not None}

    @property
    def columns(self) -> list[str]:
        """Those of the user's data that the terms need."""
        return self._sources(self._covariates)

    @property
    def _covariates(self) -> list[str]:
        used = [name for term in self.terms for name in columns_of(term)]
        return [*dict.fromkeys(used if self.absorbed is None else [*used, self.absorbed])]

    def _sources(self, used: list[str]) -> list[str]:
        sources = (self.derived[name].columns if name in self.derived else [name] for name in used)
        return [*dict.fromkeys(name for each in sources for name in each)]

    def every_covariate(self, data: Any, weights: str | None) -> dict[str, Any]:
        """The columns that a dot would stand for, and any others that the terms need."""
        taken = self._sources([name for outcome in self.outcomes for name in outcome.columns])
        left_out = {*taken, *self.reserved, weights} - {*self.columns}
        return {name: part for name, part in split_by_name(data) or () if name not in left_out}

    def read_outcomes(self, data: Any) -> dict[str, Any]:
        columns, y = dict(split_by_name(data) or ()), dict[str, Any]()
        for outcome in self.outcomes:
            if lacking := {*outcome.columns} - {*columns, *self.derived}:
                raise ValueError(f"z must have the formula's outcomes; it lacks {min(lacking)!r}.")
            for name in self.derived.keys() & outcome.columns:
                columns |= compute_columns(self.derived[name], columns)
            is_plain = outcome.code is None
            y |= (
                {outcome.label: columns[outcome.label]}
                if is_plain
                else compute_columns(outcome, columns)
            )
        return y

    def read(self, z: Any) -> tuple[dict[str, Any], dict[str, Any] | None]:
        given, used = dict(split_by_name(z) or ()), self._covariates
        derived = [self.derived[name] for name in used if name in self.derived]
        if lacking := [name for name in self.columns if name not in given]:
            raise ValueError(f"z must have the columns of the formula; it lacks {lacking[0]!r}.")
        for expression in derived:
            given |= compute_columns(expression, given, for_new_rows=True)
            if expression.label not in given:
                raise ValueError(f"{expression.label} handles gaps, so it must give one column.")
        columns = {name: given[name] for name in used}
        coded = {f.column: f for f in self.factors[::-1] if f.column and f.contrasts is not None}
        uncoded = [f for f in self.factors if not f.column or f.contrasts is None]
        numbers = {*self.periods, *columns_of(tuple(uncoded))}
        if self.absorbed is not None:
            coded.setdefault(self.absorbed, Factor.plain(self.absorbed))
        for name, factor in coded.items():
            (column,) = read_parts("data", [(name, given[name])]).columns
            if column.kind == "categories" or name not in numbers:
                columns[name] = _reordered(as_categories(column), factor)
        for name in {s.by.column for s in self.splines if s.by and s.by.column} - {*coded}:
            (column,) = read_parts("data", [(name, given[name])]).columns
            if column.kind == "numbers" and is_indicator(column.values[~column.missing]):
                columns[name] = as_categories(column)
        # A covariate that also has a trend can't be reduced to its place in the cycle.
        others = columns_of(tuple(self.factors))
        periods = {n: UNFOLDED if n in others else each for n, each in self.periods.items()}
        return columns, periods or None

    def learn(self, data: Data, intercept: bool) -> Self:
        covariates, columns = data.covariates, list(data.z.T)
        self._check_absorbed(covariates)
        self._check_splines(data)
        self._check_codings(covariates)
        coded_last = sorted(self.factors, key=lambda factor: factor.contrasts is not None)
        factors = {_key(factor, covariates): factor for factor in coded_last}
        sources = {label: learn_source(f, covariates, columns) for label, f in factors.items()}
        explicit = {t[0].label for t in self.terms if not isinstance(t, Spline) and len(t) == 1}
        smoothed = {name for spline in self.splines for name in spline.columns} - explicit
        products = [part for term in self.terms for part in _implied(term)]
        terms = [tuple(dict.fromkeys(_key(f, covariates) for f in part)) for part in products]
        parts: list[Term | int] = []
        linear_names: dict[str, set[str]] = {}
        for term in _full_rank(terms, sources, intercept):
            if len(term) == 1 and term[0][0] in smoothed:
                parts.append(covariates.names.index(term[0][0]))
            else:
                own = terms_of([(factors[label], sources[label], cut) for label, cut in term])
                parts += own
                label = ":".join(label for label, _ in term)
                linear_names.setdefault(label, set()).update(Joined(own).names)
        labels = [label for label, _ in {(f.label, f.expression.code) for f in self.factors}]
        for names in labels, [n for part in parts if isinstance(part, Term) for n in part.names]:
            if len({*names}) < len(names):
                raise ValueError(
                    f"formula has two terms named {max(names, key=names.count)!r}. Rename the "
                    "column that has this name."
                )
        cycles = covariates.encode_period(self.periods)
        cycles = np.where(cycles > 0, cycles, covariates.periods)
        return replace(
            self,
            parts=tuple(parts),
            names=covariates.names,
            cycles=tuple(cycles),
            linear_names=linear_names,
        )

    def expand(self, variables: list[Variable], axes: Mapping[int, Axis], n: float) -> Expansion:
        own: dict[int, Axis] = {}
        for j in sorted({j for spline in self.splines for j in self._positions(spline)}):
            scale, values, period = variables[j].scale, variables[j].values, self.cycles[j] or None
            if j in axes and getattr(axes[j], "period", None) == period:
                own[j] = axes[j]
            elif isinstance(scale, Categories):
                own[j] = CategoryAxis(j, values, len(scale.levels))
            else:
                own[j] = NumberAxis(j, values, period)
        numbers = {j: axis for j, axis in own.items() if isinstance(axis, NumberAxis)}
        plan = Plan(own, self.names, dict.fromkeys(numbers, starting_intervals(n, len(numbers))))
        pairs = [(at[0], at[1]) for at in map(self._positions, self.splines) if len(at) == 2]
        plan = replace(plan, degrees={pair: plan.starting_degree(pair, n) for pair in pairs})
        if crowded := [pair for pair in pairs if pair not in [s.key for s in plan.smooths]]:
            raise ValueError(
                f"A spline needs from 2 to about 100 categories of {self.names[crowded[0][1]]!r}."
            )
        # A spline's trend is centred, so that the intercept is no extrapolation.
        linear = Joined(
            [
                trends({part: self._trend_name(part)}, numbers, centred=True)
                if isinstance(part, int)
                else part
                for part in self.parts
                if not (isinstance(part, int) and self.cycles[part])
            ]
        )
        return Expansion(linear, plan)

    def formula_terms(self) -> dict[str, FormulaTerm]:
        parts, taken = {}, set[int]()
        # The curve in one covariate belongs to s(x) if there is one, or else to the first to ask.
        for spline in sorted(self.splines, key=lambda each: len(self._positions(each))):
            positions = self._positions(spline)
            mains = set(positions[: len(spline.columns)]) - taken
            taken |= mains
            keys = {positions, *((j,) for j in mains)}
            parts[spline.label] = FormulaTerm({*map(self._trend_name, mains)}, keys)
        linear = {label: FormulaTerm(names, set()) for label, names in self.linear_names.items()}
        return linear | {spline.label: parts[spline.label] for spline in self.splines}

    def _positions(self, spline: Spline) -> tuple[int, ...]:
        return tuple(map(self.names.index, columns_of(spline)))

    def _trend_name(self, position: int) -> str:
        return f"s({self.names[position]})[trend]"

    def _check_absorbed(self, covariates: Covariates) -> None:
        name = self.absorbed
        if name is not None and not covariates.exact[covariates.names.index(name)]:
            raise ValueError(
                f"formula takes {name!r} as numbers in a term, and as categories after |. Leave "
                "one out, or give the term a copy of the column."
            )

    def _check_codings(self, covariates: Covariates) -> None:
        seen: dict[str, Factor] = {}
        for factor in self.factors:
            if factor.levels or factor.contrasts not in (None, TreatmentContrasts()):
                other = seen.setdefault(_key(factor, covariates), factor)
                if (other.contrasts, other.levels) != (factor.contrasts, factor.levels):
                    raise ValueError(
                        f"formula has {other.label} and {factor.label}, but a column has one "
                        "reference. Give it once, and it holds in every term."
                    )

    def _check_splines(self, data: Data) -> None:
        exact = dict(zip(data.covariates.names, data.covariates.exact, strict=True))
        for spline in self.splines:
            for name in spline.columns:
                if exact[name]:
                    raise ValueError(
                        f"{spline.label} needs numbers or dates, and {name!r} holds categories. "
                        f"For a curve in each category, write s(x, by={name})."
                    )
                if not np.ptp(data.z[:, data.covariates.names.index(name)]):
                    raise ValueError(f"{spline.label} needs {name!r} to vary; got a constant.")
                if spline.period != self.periods.get(name):
                    raise ValueError(
                        f"The splines of {name!r} must share one period. For a trend beside a "
                        f"cycle, add {name} as a plain term, or a spline of a copy of the column."
                    )
            if spline.by is not None and not exact[by := spline.by.expression.label]:
                raise ValueError(
                    f"by must name categories; got {spline.label}. Write by=C({by}) to take its "
                    f"values as labels, or s({spline.columns[0]}, {by}) for a surface."
                )


def columns_of(term: tuple[Factor, ...] | Spline) -> list[str]:
    if isinstance(term, Spline):
        return [*term.columns, *(term.by.expression.columns if term.by else ())]
    return [name for factor in term for name in factor.expression.columns]


def _key(factor: Factor, covariates: Covariates) -> str:
    """A column of categories is one factor, however its reference level is spelt."""
    is_treatment = type(factor.contrasts) is TreatmentContrasts
    if is_treatment and factor.column and covariates.exact[covariates.names.index(factor.column)]:
        return factor.column
    return factor.label


def _implied(term: tuple[Factor, ...] | Spline) -> list[tuple[Factor, ...]]:
    """The unpenalised terms. A spline has its trends, and an intercept for each category."""
    if not isinstance(term, Spline):
        return [term]
    slopes = [(Factor.plain(name),) for name in term.columns if term.period is None]
    return slopes + ([(term.by,)] if term.by else [])


def _reordered(column: Column, factor: Factor) -> Column:
    levels = tuple(ordered_levels(factor, column.levels))
    if levels == column.levels:
        return column
    code_of = {level: code for code, level in enumerate(levels)}
    codes = np.array([code_of[level] for level in column.levels])[column.values]
    return replace(column, values=codes, levels=levels, order=column.levels)


def _full_rank(
    terms: list[tuple[str, ...]], sources: dict[str, Source], intercept: bool
) -> list[list[tuple[str, bool]]]:
    """Ask formulaic which factors lose a column in which terms. That takes no rows."""
    terms = [*dict.fromkeys(terms)]
    spanning = [term for term in terms if any(sources[key].spans_intercept for key in term)]
    if not spanning or (intercept and all(len(term) == 1 for term in spanning)):
        return [[(key, term in spanning) for key in term] for term in sorted(terms, key=len)]
    names = {key: f"_{j}" for j, key in enumerate(sources)}
    keys = dict(zip(names.values(), names, strict=True))
    context = {
        names[key]: FactorValues(np.empty(0), kind="numerical", spans_intercept=s.spans_intercept)
        for key, s in sources.items()
    }
    spec = model_spec([[]] * intercept + [[names[key] for key in term] for term in terms])
    return [
        [(keys[each.factor.expr], each.reduced) for each in scoped.factors]
        for term in spec.get_model_matrix(NO_DATA, context=context).model_spec.structure
        for scoped in term.scoped_terms
        if scoped.factors
    ]
