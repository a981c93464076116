"""The names in a formula: columns of the data, and the functions and constants beside them."""

import ast
import builtins
import difflib
import re
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from formulaic.transforms import TRANSFORMS

from condustat._inputs.column import is_indicator
from condustat._inputs.tables import is_scalar, read_parts
from condustat._inputs.text import composed

DOT = "_dot_"
_STRING = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_WORD = re.compile(
    rf"`(?P<quoted>[^`]*)`|\bQ\(\s*(?P<literal>{_STRING})\s*\)|(?P<text>[rbf]?(?:{_STRING}))"
    r"|%in%|(?<![\w.)\]])(?P<word>[\w.]+)(?=\s*(?P<next>\(|=(?!=))?)"
)
_NUMBER = re.compile(r"[\d.]+(e\d*)?")
# formulaic's own exp10 is the tenth power.
_BUILT_IN = vars(builtins) | TRANSFORMS | {"exp10": partial(np.power, 10.0)}
_ADVICE_FOR_CALL = {
    name: form
    for names, form in {
        "cbind Surv": "Join the outcomes with +, as in 'a + b ~ x'.",
        "factor as.factor": "Write C(x).",
        "relevel": "Write C(x, contr.treatment('reference')).",
        "ns": "Write cr(x, df=4, constraints='center') for a natural spline, or s(x).",
        "te ti": "Write s(x1, x2).",
        "ifelse": "Write np.where(condition, a, b).",
        "is.na": "Write x.isna().",
        "offset": "Put it in the outcome: I(y / exposure) for a rate, or I(y - x).",
        "lag": "Add it to data as a column, such as data['x'].shift(1), and give new rows theirs.",
    }.items()
    for name in names.split()
}


class Names:
    """Gives each column one identifier, so that formulaic and Python can parse any name."""

    def __init__(
        self, parts: Sequence[tuple[str, Any]], caller: Mapping[str, Any], index: Collection[Any]
    ) -> None:
        """`parts` are the unread columns, and `index` the names of a pandas index's levels."""
        self.columns, self._data = [name for name, _ in parts], dict(parts)
        self._n_rows, self._caller, self._index = np.size(parts[0][1]), caller, index
        self._by_spelling = {composed(name): name for name in self.columns}
        self._aliases: dict[str, str] = {}
        self.by_alias: dict[str, str] = {}
        self._texts: list[str] = []

    def aliased(self, formula: str) -> str:
        """With identifiers for the columns, the dot, and strings, whose brackets aren't code."""
        return _WORD.sub(self._replace, composed(formula))

    def alias(self, name: str) -> str:
        alias = self._aliases.setdefault(name, f"_column_{len(self._aliases)}_")
        self.by_alias[alias] = name
        return alias

    def with_strings(self, code: str) -> str:
        return re.sub(r"_text_(\d+)_", lambda match: self._texts[int(match[1])], code)

    def as_typed(self, code: str) -> str:
        code = self.with_strings(code).replace(DOT, ".")
        return re.sub(r"_column_\d+_", lambda match: self.by_alias[match[0]], code)

    def column(self, name: str, argument: str = "formula") -> str:
        name = name if name in self.columns else self._by_spelling.get(composed(name), name)
        if name not in self.columns:
            raise ValueError(
                f"{argument} names {name!r}, which is no column of data. "
                + self._advice(name, argument == "formula")
            )
        if self.columns.count(name) > 1:
            raise ValueError(f"data must have one column named {name!r}; got several.")
        return name

    def is_amount(self, code: str) -> bool:
        """Whether some code is a plain column of numbers other than 0 and 1."""
        if (name := self.by_alias.get(code, "")) not in self._data:
            return False
        (column,) = read_parts("data", [(name, self._data[name])]).columns
        return column.kind == "numbers" and not is_indicator(column.values[~column.missing])

    def outside(self, name: str, called: bool) -> Any:
        """The caller's function or constant, or else a built-in one.

        A variable with a value for each row isn't taken, since new rows wouldn't have it.
        """
        for scope in (self._caller, _BUILT_IN):
            if name in scope:
                value = scope[name]
                is_column = isinstance(value, list) or hasattr(type(value), "__array__")
                is_column = is_column and not is_scalar(value) and len(value) == self._n_rows
                if callable(value) if called else not is_column:
                    return value
        if not called:
            self.column(name)
        hint = " A spline must be a term of its own." * (name == "s")
        hint += f" Did you mean np.{name}()?" * hasattr(np, name)
        raise ValueError(f"formula calls {name}(), which isn't defined.{hint}")

    def _replace(self, match: re.Match[str]) -> str:
        if match["text"]:
            # Equal strings share a name, so that a term can be removed by its spelling.
            text = ast.unparse(ast.parse(match["text"], mode="eval"))
            self._texts.append(text)
            return f"_text_{self._texts.index(text)}_"
        if match["literal"] or match["quoted"] is not None:
            name = ast.literal_eval(match["literal"]) if match["literal"] else match["quoted"]
            return self.alias(self.column(name))
        word, is_call = match["word"], match["next"] == "("
        if word == ".":
            return DOT
        if not word or match["next"] == "=" or _NUMBER.fullmatch(word):
            return match[0]
        if is_call and word in _ADVICE_FOR_CALL and not callable(self._caller.get(word)):
            raise ValueError(
                f"formula calls {word}(), which isn't offered. {_ADVICE_FOR_CALL[word]}"
            )
        # A column's name may have dots of its own, as in Sepal.Length.round().
        parts = word.split(".")
        for count in range(len(parts) - is_call, 0, -1):
            if (name := ".".join(parts[:count])) in self._by_spelling:
                return ".".join([self.alias(self.column(name)), *parts[count:]])
        return word

    def _advice(self, name: str, in_formula: bool) -> str:
        if name in self._index:
            return "It is in the index: pass data.reset_index()."
        if len(self.columns) == 1 and (separator := re.search(r"[;|\t,]| +", self.columns[0])):
            return (
                f"Its only column is {self.columns[0]!r:.60}: read the file with the separator "
                f"{separator[0]!r}."
            )
        folded = {column.strip().casefold(): column for column in self.columns}
        for close in difflib.get_close_matches(name.casefold(), folded, 1):
            needs_quotes = in_formula and not folded[close].isidentifier()
            return f"Did you mean {folded[close]!r}?" + " Put it in backticks." * needs_quotes
        listed = ", ".join(map(repr, self.columns[:20])) + ", ..." * (len(self.columns) > 20)
        return f"Its columns are {listed}."
