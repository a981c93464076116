"""From the text of a formula to its outcomes, terms and splines."""

import ast
from collections.abc import Collection
from typing import Any, NamedTuple

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts

from condustat._formula.arithmetic import check_left, check_right
from condustat._formula.expression import Expression, constant, read_expression
from condustat._formula.names import DOT, Names

_PARSER = DefaultFormulaParser()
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
    """`derived` has the columns, such as x.fillna(0), that are computed before rows are dropped."""

    outcomes: list[Expression]
    terms: list[tuple[Factor, ...] | Spline]
    intercept: bool
    derived: dict[str, Expression]
    absorbed: str | None  # the column after |


def parse(text: str, names: Names, reserved: Collection[str]) -> Parsed:
    """A dot stands for the columns that are neither in the outcomes nor `reserved`."""
    if not isinstance(text, str):
        raise TypeError(f"formula must be text, such as 'y ~ x'; got {text!r:.60}.")
    aliased, derived = names.aliased(text), dict[str, Expression]()
    left, right, category = _sides(aliased, text, names)
    absorbed = None if category is None else _absorbed(category, text, names)
    reserved = [*reserved] if absorbed is None else [*reserved, absorbed]
    check_left(left, names)
    outcomes = [
        _factor(_node(t.factors[0], names), names, derived).expression for t in left.to_terms()
    ]
    taken = {name for each in [*outcomes, *derived.values()] for name in each.columns}
    if DOT in aliased:
        others = [
            names.alias(names.column(n)) for n in names.columns if n not in {*taken, *reserved}
        ]
        right = _sides(aliased.replace(DOT, f"({' + '.join(others) or 1})"), text, names)[1]
    check_right(right, names, [*map(names.alias, [*taken, *reserved])] * (DOT in aliased))
    products = [[f for f in term.factors if f.expr != "1"] for term in right.to_terms()]
    products.sort(key=len)
    terms = [_term([_node(f, names) for f in each], names, derived) for each in products if each]
    return Parsed(outcomes, terms, not all(products), derived, absorbed)


def _sides(aliased: str, text: str, names: Names) -> tuple[Any, Any, Any]:
    """The outcomes, the terms, and what follows any |."""
    try:
        root = _PARSER.get_ast(aliased)
    except (FormulaicError, SyntaxError) as error:
        reason = names.as_typed(str(error).partition("\n")[0])
        raise ValueError(
            f"formula {text!r} can't be parsed: {reason} Python code belongs inside I()."
        ) from None
    if len(getattr(root, "args", ())) != 2 or root.operator.symbol != "~":
        raise ValueError(f"formula must have one ~ between its outcomes and terms; got {text!r}.")
    left, right = root.args
    category: Any = None
    if hasattr(right, "operator") and right.operator.symbol == "|":
        right, category = right.args
    for side in left, right, category:
        if hasattr(side, "operator") and side.operator.structural:
            raise ValueError(
                f"formula must have one ~, and at most one | after it; got {text!r}. Add other "
                "categories as terms, such as C(year); for a logical or, write I(a | b)."
            )
    return left, right, category


def _absorbed(side: Any, text: str, names: Names) -> str:
    factors = [factor for term in side.to_terms() for factor in term.factors if factor.expr != "1"]
    if len(factors) == 1 and factors[0].expr != DOT:
        derived: dict[str, Expression] = {}
        column = _factor(_node(factors[0], names), names, derived).column
        if column is not None and not derived:
            return column
    raise ValueError(
        f"formula must name one column after |; got {text!r}. Add other categories as terms, "
        "such as C(year); for a logical or, write I(a | b)."
    )


def _node(factor: Any, names: Names) -> ast.expr:
    """The code of one of formulaic's factors."""
    return ast.parse(names.with_strings(factor.expr), mode="eval").body


def _term(
    nodes: list[ast.expr], names: Names, derived: dict[str, Expression]
) -> tuple[Factor, ...] | Spline:
    match nodes:
        case [ast.Call(ast.Name("s")) as call]:
            return _spline(call, names, derived)
    return tuple(_factor(node, names, derived) for node in nodes)


def _factor(node: ast.expr, names: Names, derived: dict[str, Expression]) -> Factor:
    match node:
        case ast.Call(ast.Name("C"), [values, *options], keywords):
            label = names.as_typed(ast.unparse(node))
            coding = constant(ast.Call(node.func, options, keywords), names, C=_coding)
            return Factor(label, _factor(values, names, derived).expression, *coding)
    expression = read_expression(node, names, derived)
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


def _spline(call: ast.Call, names: Names, derived: dict[str, Expression]) -> Spline:
    label = names.as_typed(ast.unparse(call))
    options = {keyword.arg: keyword.value for keyword in call.keywords}
    if not options.keys() <= {"by", "period"} or len(call.args) not in (1, 2 - bool(options)):
        raise ValueError(f"A spline must be {_SPLINES}; got {label}. The data choose its size.")
    factors = [_factor(node, names, derived) for node in call.args]
    by = _factor(options["by"], names, derived) if "by" in options else None
    for factor in factors + ([by] if by else []):
        if factor.column is None or (factor is not by and factor.contrasts is not None):
            raise ValueError(
                f"A spline takes plain columns; got {label}. Add {factor.label} to data as one."
            )
    columns = tuple(dict.fromkeys(factor.expression.label for factor in factors))
    period = constant(options["period"], names) if "period" in options else None
    return Spline(label, columns, by, period)
