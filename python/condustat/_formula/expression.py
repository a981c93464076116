"""The Python code in a formula, such as log(wage), made ready for formulaic to evaluate."""

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from formulaic.transforms import TRANSFORMS

from condustat._formula.names import Names
from condustat._pickling import HoldsFunctions

# Calls that are about missing values, and so must see the rows that have them.
_PARSERS = {"to_numeric", "to_datetime"}
_ON_GAPS = _PARSERS | {"fillna", "combine_first", "nan_to_num", "isnan", "isfinite"}
_ON_GAPS |= {"isna", "isnull", "notna", "notnull"}
_LOOPS = ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp
_LOGICAL = ast.BitAnd | ast.BitOr | ast.BitXor


@dataclass(frozen=True)
class Expression(HoldsFunctions):
    """`code` calls its `columns` by their `aliases`. A plain column has neither."""

    label: str
    columns: tuple[str, ...]
    code: str | None = None
    aliases: tuple[str, ...] = ()
    scope: Mapping[str, Any] = field(default_factory=dict)
    is_elementwise: bool = True  # known without a trial
    with_gaps: frozenset[str] = frozenset()  # the columns whose missing values it handles
    parses_text: bool = False

    def context(self) -> dict[str, Any]:
        """The names that the code needs, but for its columns."""
        return {
            k: TRANSFORMS[v.name] if type(v) is _Transform else v for k, v in self.scope.items()
        }


class _Transform(NamedTuple):
    """One of formulaic's functions, by name, because some of them can't be pickled."""

    name: str


def read_expression(node: ast.expr, names: Names, derived: dict[str, Expression]) -> Expression:
    """Each part that handles missing values becomes a column of its own, in `derived`."""
    label = names.as_typed(ast.unparse(node))

    def lifted(node: Any) -> Any:
        if not (handled := _handled(node, names)):
            return node
        parts = [_free_names(child) & handled for child in ast.iter_child_nodes(node)]
        is_whole = _called(node) in _ON_GAPS or sum(map(len, parts)) > len(handled)
        if not (is_whole or isinstance(node, ast.Lambda | _LOOPS)):
            for name, value in ast.iter_fields(node):
                if isinstance(value, list | ast.AST):
                    new = [*map(lifted, value)] if isinstance(value, list) else lifted(value)
                    setattr(node, name, new)
            return node
        own = _prepared(node, names.as_typed(ast.unparse(node)), names)
        derived[own.label] = replace(own, with_gaps=frozenset(map(names.as_typed, handled)))
        return ast.Name(names.alias(own.label), ast.Load())

    return _prepared(lifted(node), label, names)


def constant(node: ast.expr, names: Names, **functions: Any) -> Any:
    """The value of code that may use no column, such as an option."""
    label = names.as_typed(ast.unparse(node))
    expression = _prepared(node, label, names, functions)
    if expression.columns:
        raise ValueError(f"formula has the option {label}, which must use no column of data.")
    try:
        return eval(str(expression.code), expression.context())
    except Exception as error:
        raise evaluation_error(label, error) from error


def evaluation_error(label: str, error: BaseException) -> ValueError:
    hint = " A power is written **." * ("^" in label)
    return ValueError(f"formula can't evaluate {label}: {type(error).__name__}: {error}{hint}")


def _prepared(
    node: ast.expr, label: str, names: Names, functions: Mapping[str, Any] | None = None
) -> Expression:
    free = _free_names(node)
    used = [n.id for n in ast.walk(node) if isinstance(n, ast.Name) and n.id in free]
    aliases = tuple(dict.fromkeys(name for name in used if name in names.by_alias))
    columns = tuple(names.by_alias[alias] for alias in aliases)
    if isinstance(node, ast.Name) and columns:
        return Expression(label, columns)
    parses_text = any(_called(each) in _PARSERS for each in ast.walk(node))
    rewriter = _Rewriter(names, free - {*aliases}, functions or {})
    code = ast.unparse(rewriter.visit(node))
    return Expression(
        label,
        columns,
        code,
        aliases,
        rewriter.scope,
        rewriter.is_elementwise,
        parses_text=parses_text,
    )


class _Rewriter(ast.NodeTransformer):
    """Collects the `scope` that some code needs, and guards it against pandas's type rules."""

    def __init__(self, names: Names, outside: set[str], functions: Mapping[str, Any]) -> None:
        self._names, self._outside, self._functions = names, outside, functions
        self.scope: dict[str, Any] = {"_widened": _widened, "_as_labels": _as_labels}
        self.is_elementwise = True

    def visit(self, node: Any) -> Any:
        match node:
            case ast.Call(ast.Name("I"), [argument], []):
                return self.visit(argument)
            case ast.Call(ast.Name(name)) if name in self._outside:
                # formulaic gives a state to only one of several equal calls, so each gets a name.
                function = self._functions.get(name) or self._names.outside(name, called=True)
                is_transform = function is TRANSFORMS.get(name)
                node.func = self._stored(_Transform(name) if is_transform else function)
                self.is_elementwise &= is_transform or _is_ufunc(function)
            case ast.Attribute(ast.Name("np"), name) if _is_ufunc(getattr(np, name, None)):
                return self._stored(getattr(np, name))
            case ast.Name(name) if name in self._outside:
                self.scope[name] = self._names.outside(name, called=False)
            case ast.Call(ast.Attribute(ast.Name("np"))):
                pass
            case (
                ast.Call() | ast.Attribute() | ast.Subscript() | ast.MatMult() | ast.comprehension()
            ):
                self.is_elementwise = False
        self.generic_visit(node)
        match node:
            case ast.BinOp(left, operator, right) if not isinstance(operator, _LOGICAL):
                node.left, node.right = _call("_widened", left), _call("_widened", right)
            case ast.UnaryOp(ast.USub(), operand):
                node.operand = _call("_widened", operand)
            case ast.Attribute(value, "map" | "apply" | "replace"):
                node.value = _call("_as_labels", value)
            case _ if isinstance(node, ast.Lambda | _LOOPS):
                # formulaic passes names as locals, which nested code sees only through a closure.
                free = ", ".join(sorted(_free_names(node)))
                return ast.parse(f"(lambda {free}: {ast.unparse(node)})({free})", mode="eval").body
        return node

    def _stored(self, function: Any) -> ast.Name:
        self.scope[name := f"_function_{len(self.scope)}"] = function
        return ast.Name(name, ast.Load())


def _widened(values: Any) -> Any:
    """Booleans and small integers as int64, so that True + True is 2 and nothing overflows."""
    is_narrow = getattr(getattr(values, "dtype", None), "kind", "f") in "biu"
    return values.astype(np.int64) if is_narrow else values


def _as_labels(values: Any) -> Any:
    """pandas would map categories to categories, even where the new labels are numbers."""
    return values.astype(object) if hasattr(values, "cat") else values


def _is_ufunc(function: Any) -> bool:
    return isinstance(function, np.ufunc) and function.signature is None


def _call(function: str, argument: ast.expr) -> ast.expr:
    if isinstance(argument, ast.Constant):
        return argument
    return ast.Call(ast.Name(function, ast.Load()), [argument], [])


def _called(node: ast.AST) -> str | None:
    match node:
        case ast.Call(ast.Attribute(attr=name) | ast.Name(name)):
            return name
    return None


def _handled(node: Any, names: Names) -> set[str]:
    """The aliases of the columns inside calls that are about missing values."""
    calls: Iterable[ast.AST] = ast.walk(node) if isinstance(node, ast.AST) else ()
    inside = {name for call in calls if _called(call) in _ON_GAPS for name in _free_names(call)}
    return inside & names.by_alias.keys()


def _free_names(node: ast.AST) -> set[str]:
    """The names that some code reads and doesn't bind itself."""
    if isinstance(node, ast.Name):
        return {node.id}
    free = {name for child in ast.iter_child_nodes(node) for name in _free_names(child)}
    if isinstance(node, ast.Lambda):
        return free - {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
    if isinstance(node, _LOOPS):
        bound = {name for loop in node.generators for name in _free_names(loop.target)}
        return free - bound | _free_names(node.generators[0].iter)
    return free
