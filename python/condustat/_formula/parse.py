"""From the text of a formula to its outcomes, terms and splines."""

import ast
from collections.abc import Collection
from typing import Any, NamedTuple

import formulaic
from formulaic.errors import FormulaicError
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts

from condustat._formula.expression import Expression, Names

_SPLINES = "s(x), s(x, by=category), s(x, period=...) or s(x1, x2)"


class Factor(NamedTuple):
    """One part of a term. C() gives it `contrasts`, and perhaps an order of its `levels`."""

    label: str
    expression: Expression
    contrasts: Contrasts | None = None
    levels: tuple[Any, ...] | None = None

    @classmethod
    def plain(cls, name: str) -> "Factor":
        return cls(name, Expression(name, (name,)))

    @property
    def column(self) -> str | None:
        """Its name, if it is a plain column."""
        return self.expression.columns[0] if self.expression.code is None else None


class Spline(NamedTuple):
    label: str
    columns: tuple[str, ...]
    by: Factor | None
    period: Any


class Parsed(NamedTuple):
    outcomes: list[Expression]
    terms: list[tuple[Factor, ...] | Spline]
    intercept: bool


def parse(text: str, names: Names, reserved: Collection[str]) -> Parsed:
    """A dot stands for the columns that are neither outcomes nor `reserved`."""
    if not isinstance(text, str):
        raise TypeError(f"formula must be text, such as 'y ~ x'; got {text!r:.60}.")
    plain = names.unquote(text)
    outcomes = [_outcome(term, names) for term in _sides(plain, text, names, ["_"])[0]]
    taken = {*reserved, *(name for each in outcomes for name in each.columns)}
    others = [names.alias(name) for name in names.columns if name not in taken]
    right = _sides(plain, text, names, others)[1]
    terms = [_term(term, names) for term in right if str(term) != "1"]
    if not outcomes or not terms:
        raise ValueError(
            f"formula must have outcomes and covariates, as in 'y ~ x'; got {text!r}. Without "
            "covariates, use estimate(functional, None, y)."
        )
    return Parsed(outcomes, terms, len(terms) < len(right))


def _sides(plain: str, text: str, names: Names, others: list[str]) -> tuple[Any, Any]:
    try:
        whole = formulaic.Formula(plain, _context={"__formulaic_variables_available__": others})
    except (FormulaicError, SyntaxError) as error:
        reason = names.as_typed(str(error).partition("\n")[0])
        raise ValueError(f"formula {text!r} can't be parsed: {reason}") from None
    sides = getattr(whole, "lhs", None), getattr(whole, "rhs", None)
    if not all(isinstance(side, formulaic.SimpleFormula) for side in sides):
        raise ValueError(f"formula must have one ~ and no |, as in 'y ~ x'; got {text!r}.")
    return sides


def _outcome(term: Any, names: Names) -> Expression:
    if len(term.factors) > 1:
        raise ValueError(
            f"formula must join its outcomes with +; got {names.as_typed(str(term))}. For a "
            "product, write I(a * b)."
        )
    return _factor(_node(term.factors[0]), names).expression


def _term(term: Any, names: Names) -> tuple[Factor, ...] | Spline:
    match [*map(_node, term.factors)]:
        case [ast.Call(ast.Name("s")) as call]:
            return _spline(call, names)
        case nodes:
            return tuple(_factor(node, names) for node in nodes)


def _node(factor: Any) -> ast.expr | str:
    """The code of one of formulaic's factors, or the name of a column."""
    is_name = factor.eval_method.value == "lookup"
    return str(factor.expr) if is_name else ast.parse(factor.expr, mode="eval").body


def _factor(node: ast.expr | str, names: Names) -> Factor:
    match node:
        case str():
            return Factor.plain(names.column(node))
        case ast.Call(ast.Name("C"), [values, *options], keywords):
            label = names.as_typed(ast.unparse(node))
            call = ast.Call(ast.Name("C", ast.Load()), options, keywords)
            contrasts, levels = names.expression(call, C=_coding)()
            return Factor(label, _factor(values, names).expression, contrasts, levels)
    expression = names.expression(node)
    if not expression.columns:
        raise ValueError(f"formula has {expression.label}, which uses no column of data.")
    return Factor(expression.label, expression)


def _coding(contrasts: Any = None, *, levels: Any = None) -> tuple[Contrasts, Any]:
    if isinstance(contrasts, str | int):
        raise TypeError(f"for a reference level, write contr.treatment({contrasts!r}).")
    if contrasts is None or isinstance(contrasts, type):
        contrasts = (contrasts or TreatmentContrasts)()
    elif not isinstance(contrasts, Contrasts):
        contrasts = CustomContrasts(contrasts)
    return contrasts, None if levels is None else tuple(levels)


def _spline(call: ast.Call, names: Names) -> Spline:
    label = names.as_typed(ast.unparse(call))
    options = {keyword.arg: keyword.value for keyword in call.keywords}
    if not options.keys() <= {"by", "period"} or len(call.args) not in (1, 2 - bool(options)):
        raise ValueError(f"A spline must be {_SPLINES}; got {label}. The data choose its size.")
    factors = [_factor(node, names) for node in call.args]
    by = _factor(options["by"], names) if "by" in options else None
    for factor in factors + ([by] if by else []):
        if factor.column is None or (factor is not by and factor.contrasts is not None):
            raise ValueError(
                f"A spline takes plain columns; got {label}. Add {factor.label} to data as one."
            )
    columns = tuple(dict.fromkeys(factor.expression.label for factor in factors))
    period = names.expression(options["period"]) if "period" in options else None
    if period is not None and period.columns:
        raise ValueError(f"period must be a number or a time span, and no column; got {label}.")
    return Spline(label, columns, by, period and period())
