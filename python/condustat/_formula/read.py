"""From a formula and a frame to y, the terms, and the arguments that may name columns."""

import sys
from collections import ChainMap
from typing import Any, NamedTuple

from condustat._formula.names import Names
from condustat._formula.parse import parse
from condustat._formula.specification import Formula
from condustat._inputs.tables import split_by_name


class Reading(NamedTuple):
    """`y` holds the outcomes by name, and `terms.read(data)` gives z. Both keep every row."""

    y: dict[str, Any]
    terms: Formula
    intercept: bool
    arguments: dict[str, Any]


def read_formula(formula: str, data: Any, **arguments: Any) -> Reading:
    """Each of the `arguments` that is text, but for time="auto", becomes that column of data, and
    a dot leaves it out. There may be no terms.

    Call it from the public function itself: the formula sees the names of that function's caller.
    """
    parts = split_by_name(data)
    if not parts:
        raise TypeError(f"data must be a data frame or a dict of columns; got {data!r:.60}.")
    columns, caller = dict(parts), sys._getframe(2)
    scope = ChainMap(caller.f_locals, caller.f_globals)
    index = getattr(getattr(data, "index", None), "names", ())
    names = Names(parts, scope, index)
    named = {
        argument: names.column(value, argument)
        for argument, value in arguments.items()
        if isinstance(value, str) and (argument, value) != ("time", "auto")
    }
    arguments |= {argument: columns[name] for argument, name in named.items()}
    outcomes, terms, intercept, derived, absorbed = parse(formula, names, named.values())
    read = Formula(formula, terms, derived, outcomes, (*named.values(),), absorbed)
    return Reading(read.read_outcomes(columns), read, intercept or absorbed is not None, arguments)
