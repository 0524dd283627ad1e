"""Parses a member's type into terms, and compares two terms."""

import ast
from dataclasses import dataclass, field, replace
from typing import Any

_WIDER = {
    "int": {"float"},
    "list": {"Sequence", "Collection", "Iterable"},
    "Sequence": {"Collection", "Iterable"},
    "Collection": {"Iterable"},
    "dict": {"Mapping"},
}
_INFINITY = float("inf")


@dataclass(frozen=True)
class Term:
    """One alternative of a union type. For a literal, `name` is the class of its value."""

    text: str
    name: str
    is_literal: bool = False
    arguments: tuple[tuple["Term", ...], ...] = ()
    bounds: dict[str, Any] = field(default_factory=dict)


def parse(type: str) -> tuple[Term, ...]:
    return _alternatives(ast.parse(type, mode="eval").body)


def _alternatives(node: ast.expr) -> tuple[Term, ...]:
    if isinstance(node, ast.BinOp):
        return (*_alternatives(node.left), *_alternatives(node.right))
    return (_term(node),)


def _term(node: ast.expr) -> Term:
    text = ast.unparse(node)
    match node:
        case ast.Call(func=base, keywords=keywords):
            bounds = {str(one.arg): ast.literal_eval(one.value) for one in keywords}
            return replace(_term(base), text=text, bounds=bounds)
        case ast.Subscript(value=base, slice=inside):
            arguments = inside.elts if isinstance(inside, ast.Tuple) else [inside]
            return Term(text, ast.unparse(base), arguments=tuple(map(_alternatives, arguments)))
        case ast.Constant(value=value) if value is not None:
            return Term(text, type(value).__name__, is_literal=True)
    return Term(text, text)


def covers(wide: Term, narrow: Term) -> bool:
    """Whether each value of `narrow` is one of `wide`, apart from arguments and bounds."""
    if wide.is_literal:
        return wide.text == narrow.text
    if narrow.is_literal and wide.bounds:
        return False
    return wide.name in ("Any", narrow.name, *_WIDER.get(narrow.name, ()))


def is_tighter(new: Term, old: Term) -> bool:
    """Whether the new bounds may refuse a value that was valid. Any change of pattern counts."""
    (old_low, old_high), (new_low, new_high) = _range(old), _range(new)
    if new_low > old_low or new_high < old_high:
        return True
    return any(
        new.bounds.get(key) not in (None, old.bounds.get(key)) for key in ("pattern", "format")
    )


def _range(term: Term) -> tuple[tuple[float, int], tuple[float, int]]:
    """The lower and upper bound of the value, or of its length.

    Each is a number and an offset, which sorts an exclusive bound just inside an inclusive one.
    """
    low, high = (-_INFINITY, 0), (_INFINITY, 0)
    for key, number in term.bounds.items():
        if key.startswith("min") or key == "exclusiveMinimum":
            low = (number, 1 if key == "exclusiveMinimum" else 0)
        elif key.startswith("max") or key == "exclusiveMaximum":
            high = (number, -1 if key == "exclusiveMaximum" else 0)
    return low, high
