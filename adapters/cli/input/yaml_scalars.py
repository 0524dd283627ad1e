"""Refusing an unquoted YAML value that the parser would silently change."""

import re
from collections.abc import Iterator
from decimal import Decimal

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from tasktrail.domain.wire.errors import shorten

_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
# The form in which programs write a very large or small number. `12e3` is more likely to be a code.
_SCIENTIFIC = re.compile(r"-?[1-9](\.[0-9]+)?e[-+][0-9]+")
_NO_BREAK_SPACE = re.compile(r"(^[ -]*|\w:)\N{NO-BREAK SPACE}", re.MULTILINE)
_HASH_WORD = re.compile(r":? (#[^\s#]\S*)")


def losses_in(node: Node, source: str) -> Iterator[tuple[int, str]]:
    """Yield the line and a message for each loss in this node, but not in those nested in it."""
    if isinstance(node, MappingNode):
        # The parser gives a missing value no position of its own, so this looks after its key.
        for key, value in node.value:
            if _kind(value) == "null":
                yield from _dropped_word(key, source)
    elif isinstance(node, ScalarNode) and not node.style:
        text, kind = node.value, _kind(node)
        if kind == "str" and not source.startswith(":", node.end_mark.index):
            yield from _dropped_word(node, source)
        if (kind == "int" and not _INTEGER.fullmatch(text)) or (
            kind == "float" and _is_altered(text)
        ):
            problem = f"{shorten(text)} would be read as a number, and lose characters"
            advice = f'quote it, as "{shorten(text)}", or write the number in its plainest form'
            yield node.end_mark.line + 1, f"{problem}; {advice}"


def hidden_cause(source: str) -> str:
    """A hint to add to a parser's error, if the text has a no-break space from a web page."""
    if found := _NO_BREAK_SPACE.search(source):
        line = source.count("\n", 0, found.start()) + 1
        return f"; line {line} has a no-break space where YAML needs a plain one"
    return ""


def _kind(node: Node) -> str:
    return str(node.tag).rpartition(":")[2]


def _dropped_word(after: Node, source: str) -> Iterator[tuple[int, str]]:
    if found := _HASH_WORD.match(source, after.end_mark.index):
        problem = f"{shorten(found[1])} would be dropped as a comment"
        advice = "quote the whole value, or put a space after the # if it is a comment"
        yield after.end_mark.line + 1, f"{problem}; {advice}"


def _is_altered(text: str) -> bool:
    if text.lstrip("+-").lower() in (".inf", ".nan"):
        return False  # These are refused later, with a better message.
    try:
        read = Decimal(repr(float(text)))
    except ValueError:
        return True
    if _SCIENTIFIC.fullmatch(text):
        return Decimal(text) != read
    # `.5` and `5.` pass this test, since 0.5 and 5.0 contain all their characters.
    return text not in f"{read:f}"
