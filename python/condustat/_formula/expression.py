"""The Python code in a formula, such as log(wage), and the names that it refers to."""

import ast
import builtins
import difflib
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from formulaic.transforms import TRANSFORMS
from formulaic.utils.stateful_transforms import stateful_eval

from condustat._pickling import HoldsFunctions

# A string, which stays as it is, or a name in backticks.
_QUOTED = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`([^`]*)`""")


@dataclass(frozen=True)
class Expression(HoldsFunctions):
    """`code` calls its `columns` _0, _1, ... A plain column has none.

    `state` is what transforms such as center() learn the first time that they run.
    """

    label: str
    columns: tuple[str, ...]
    code: str | None = None
    scope: Mapping[str, Any] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)

    def __call__(self, *values: Any) -> Any:
        if self.code is None:
            return values[0]
        names = {**TRANSFORMS, **self.scope, **{f"_{j}": each for j, each in enumerate(values)}}
        try:
            with np.errstate(all="ignore"):
                return stateful_eval(self.code, names, None, self.state, None)
        except Exception as error:
            raise ValueError(
                f"formula can't evaluate {self.label}: {type(error).__name__}: {error}"
            ) from error


class Names:
    """Resolves a formula's names: to a column, or else to the caller's function or constant."""

    def __init__(
        self, columns: Sequence[str], n_rows: int, caller: Mapping[str, Any], index: Collection[Any]
    ) -> None:
        """`index` holds the names of a pandas index's levels."""
        self.columns, self._n_rows, self._caller, self._index = columns, n_rows, caller, index
        self._aliases: dict[str, str] = {}

    def unquote(self, text: str) -> str:
        """Put an identifier in place of each name in backticks, so that no name is parsed."""
        return _QUOTED.sub(lambda match: match[1] or self.alias(match[2]), text)

    def alias(self, name: str) -> str:
        return self._aliases.setdefault(name, f"_quoted_{len(self._aliases)}_")

    def as_typed(self, text: str) -> str:
        names = list(self._aliases)
        return re.sub(r"_quoted_(\d+)_", lambda match: names[int(match[1])], text)

    def column(self, text: str, argument: str = "formula") -> str:
        name = self.as_typed(text)
        if name not in self.columns:
            close = difflib.get_close_matches(name, self.columns, 1)
            listed = ", ".join(map(repr, self.columns[:20])) + ", ..." * (len(self.columns) > 20)
            advice = f"Did you mean {close[0]!r}?" if close else f"Its columns are {listed}."
            if name in self._index:
                advice = "It is in the index: pass data.reset_index()."
            elif close and not close[0].isidentifier() and argument == "formula":
                advice += " Put such a name in backticks."
            raise ValueError(f"{argument} names {name!r}, which is no column of data. {advice}")
        if self.columns.count(name) > 1:
            raise ValueError(f"data must have one column named {name!r}; got several.")
        return name

    def expression(self, node: ast.expr, **extra: Any) -> Expression:
        label, resolver = self.as_typed(ast.unparse(node)), _Resolver(self, node, extra)
        code = ast.unparse(resolver.visit(ast.parse(ast.unparse(node), mode="eval")))
        if code == "_0":
            return Expression(resolver.columns[0], tuple(resolver.columns))
        return Expression(label, tuple(resolver.columns), code, resolver.scope)

    def outside(self, name: str, called: bool) -> dict[str, Any] | None:
        """What the scope needs for a name that is no column; None if it is unknown.

        A variable with a value for each row isn't taken, since new rows wouldn't have it.
        """
        if name in self._caller:
            value = self._caller[name]
            is_column = hasattr(type(value), "__array__") and np.shape(value)[:1] == (self._n_rows,)
            if callable(value) if called else not is_column:
                return {name: value}
        return {} if name in TRANSFORMS or hasattr(builtins, name) else None


class _Resolver(ast.NodeTransformer):
    """Numbers the columns in an expression, and collects the other names that it needs."""

    def __init__(self, names: Names, root: ast.expr, scope: dict[str, Any]) -> None:
        self._names, self.scope, self.columns = names, scope, list[str]()
        self._own: Collection[str] = {
            *scope,
            *(each.arg for each in ast.walk(root) if isinstance(each, ast.arg)),
            *(n.id for n in ast.walk(root) if isinstance(n, ast.Name) and type(n.ctx) is ast.Store),
        }

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
                return self._numbered(name)
            case ast.Call(ast.Name(name)) if name not in self._own:
                if (needed := self._names.outside(name, called=True)) is None:
                    hint = " A spline must be a term of its own." * (name == "s")
                    hint += f" Did you mean np.{name}()?" * hasattr(np, name)
                    raise ValueError(f"formula calls {name}(), which isn't defined.{hint}")
                self.scope |= needed
                node.args = [*map(self.visit, node.args)]
                node.keywords = [*map(self.visit, node.keywords)]
                return node
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        dotted = ast.unparse(node)  # R's names, such as Sepal.Length.
        return self._numbered(dotted) if dotted in self._names.columns else self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self._own:
            return node
        needed = self._names.outside(node.id, called=False)
        if needed is None or node.id in self._names.columns:
            return self._numbered(node.id)
        self.scope |= needed
        return node

    def _numbered(self, text: str) -> ast.Name:
        if (name := self._names.column(text)) not in self.columns:
            self.columns.append(name)
        return ast.Name(f"_{self.columns.index(name)}", ast.Load())
