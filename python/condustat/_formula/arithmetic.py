"""Arithmetic that the grammar of formulas would discard, because its operators act on terms."""

from collections.abc import Collection, Iterator
from typing import Any

from formulaic.parser.types import ASTNode

from condustat._formula.names import Names

_IN_PYTHON = {"^": "**", ":": "*"}


def check_left(side: Any, names: Names) -> None:
    """Raise unless the side only lists distinct outcomes."""
    nodes = list(_walk(side))
    leaves = [node for node in nodes if not isinstance(node, ASTNode)]
    for leaf in leaves:
        _check_name(leaf, names)
    is_list = all(_symbol(node) in ("+", None) and not _is_number(node) for node in nodes)
    if not is_list or len({leaf.token for leaf in leaves}) < len(leaves):
        raise ValueError(
            "formula must join its outcomes with +, and nothing else, as in 'a + b ~ x'. For "
            f"arithmetic, write I({names.as_typed(_as_python(side))})."
        )


def check_right(side: Any, names: Names, left_out: Collection[str]) -> None:
    """Raise for such arithmetic. Removing a column that a dot has `left_out` is harmless."""
    for node in reversed(list(_walk(side))):  # Check a node's arguments before the node.
        if _symbol(node) is None:
            _check_name(node, names)
        elif cause := _why_discarded(node, names, left_out):
            while _symbol(node) == "-" and _symbol(node.args[0]) == "+" and len(node.args) == 2:
                node = ASTNode(node.operator, [node.args[0].args[-1], node.args[1]])
            code = names.as_typed(_as_python(node))
            raise ValueError(f"In formula, {cause}. For arithmetic, write I({code}).")


def _check_name(token: Any, names: Names) -> None:
    if token.kind.value == "name" and token.token.partition(".")[0] not in names.by_alias:
        names.column(names.as_typed(token.token))


def _why_discarded(node: Any, names: Names, left_out: Collection[str]) -> str | None:
    """Why the grammar would discard this operation, or None if it keeps it."""
    symbol, last = node.operator.symbol, node.args[-1]
    if symbol in ("**", "^"):
        is_sound = _is_number(last) and last.token.isdigit() and len(node.args[0].to_terms()) > 1
        return None if is_sound else f"{symbol} gives the interactions of several terms"
    if any(_is_number(a) and (a.token != "1" or symbol not in "+-") for a in node.args):
        return "a number is no term"
    if symbol == "+":
        return None
    *kept, others = [set(each.to_terms()) for each in node.args]
    factors = [
        factor.expr for terms in (*kept, others) for term in terms for factor in term.factors
    ]
    if symbol == "-":
        # The parser starts the side with an intercept, which may be removed more than once.
        is_harmless = _is_number(last) and not [*_walk(node)][-1].source
        is_harmless |= any(f.expr in left_out for term in others for f in term.factors)
        return (
            None if is_harmless or others & set().union(*kept) else "a minus has no term to remove"
        )
    if len(kept[0]) == len(others) == 1 and len({*factors}) < len(factors):
        return "a factor that is repeated counts once"
    if symbol == "/" and all(map(names.is_amount, factors)):
        return "/ nests terms within categories"
    return None


def _walk(root: Any) -> Iterator[Any]:
    """Each node before its arguments. A long sum is too deep for recursion."""
    nodes = [root]
    while nodes:
        yield (node := nodes.pop())
        nodes += getattr(node, "args", ())


def _symbol(node: Any) -> str | None:
    return node.operator.symbol if isinstance(node, ASTNode) else None


def _is_number(node: Any) -> bool:
    return not isinstance(node, ASTNode) and node.kind.value == "value"


def _as_python(node: Any, least_precedence: float = 0) -> str:
    if (symbol := _symbol(node)) is None:
        return str(node.token)
    # Skip the 1s that the parser inserts, for the intercept and in place of a 0.
    args = [
        a for a in node.args if symbol not in "+-" or not _is_number(a) or a.source
    ] or node.args
    own, symbol = node.operator.precedence, _IN_PYTHON.get(symbol, symbol)
    parts = [_as_python(arg, own + place) for place, arg in enumerate(args, 2 - len(args))]
    code = f" {symbol} ".join(parts) if len(parts) == 2 else "-" * (symbol == "-") + parts[0]
    return f"({code})" if own < least_precedence else code
