"""Reading and writing the YAML and JSON files that people keep trees and tasks in."""

import io
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import orjson
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from tasktrail.adapters.cli.input import parsing, yaml_scalars
from tasktrail.adapters.cli.private_files import write_private
from tasktrail.domain import limits
from tasktrail.domain.wire.errors import TasktrailError

_DEEPEST = limits.NESTING + 10


class _JsonConstructor(SafeConstructor):
    """Reads a YAML date as the text that was typed, since JSON has no dates."""


_JsonConstructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def is_yaml(path: str) -> bool:
    return path.lower().endswith((".yaml", ".yml"))


def read(path: str) -> Any:
    """Read a file as YAML if its name says so, and otherwise as JSON. `-` is standard input."""
    if not is_yaml(path):
        return parsing.read_json(path if path == "-" else f"@{path}")
    # The optional C parser gives other positions, and a value's position is needed here.
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _JsonConstructor
    try:
        source = Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise parsing.not_utf8(path) from None
    try:
        root = _only_document(yaml.compose_all(source), path)
        _spelled_out_size(root, {}, 0, path)
        for node in _nodes(root):
            for line, loss in yaml_scalars.losses_in(node, source):
                raise TasktrailError("invalid", f"{path}, line {line}: {loss}")
        return yaml.constructor.construct_document(root)
    except RecursionError:
        raise _too_deep(path) from None
    except (YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        problem = f"{getattr(error, 'problem', None) or error}{yaml_scalars.hidden_cause(source)}"
        raise TasktrailError("invalid", f"{path}{where}: malformed YAML: {problem}") from None


def _only_document(documents: Iterable[Node], path: str) -> Node:
    """A `---` with nothing after it begins an empty document, which does not count."""
    filled = [root for root in documents if root.value != ""]
    if not filled:
        raise TasktrailError("invalid", f"{path} is empty")
    if len(filled) > 1:
        place = f"{path}, line {filled[1].start_mark.line + 1}"
        raise TasktrailError("invalid", f"{place}: a second document begins; put all in one list")
    return filled[0]


def _parts(node: Node) -> list[Node]:
    if isinstance(node, MappingNode):
        return [part for pair in node.value for part in pair]
    return list(node.value) if isinstance(node, SequenceNode) else []


def _nodes(root: Node) -> Iterator[Node]:
    """Every node in the order of the file, and only once even if it has aliases."""
    waiting, seen = [root], set()
    while waiting:
        node = waiting.pop()
        if id(node) not in seen:
            seen.add(id(node))
            waiting += reversed(_parts(node))
            yield node


def _spelled_out_size(node: Node, known: dict[int, int], depth: int, path: str) -> int:
    """Measure the document with its aliases expanded, and refuse one that is too large or deep.

    With aliases, a few lines can stand for gigabytes, or for a value that contains itself.
    """
    if id(node) in known:
        return known[id(node)]
    if depth > _DEEPEST:
        raise _too_deep(path)
    if isinstance(node, ScalarNode):
        size = len(node.value)
    else:
        size = sum(1 + _spelled_out_size(part, known, depth + 1, path) for part in _parts(node))
    if size > limits.DOCUMENT_BYTES:
        message = f"{path} stands for more than {limits.DOCUMENT_BYTES // limits.MIB} MiB"
        raise TasktrailError("too_large", message)
    known[id(node)] = size
    return size


def _too_deep(path: str) -> TasktrailError:
    return TasktrailError("too_large", f"{path} is nested deeper than {limits.NESTING} levels")


def write(path: str, value: Any) -> None:
    if not is_yaml(path):
        text = orjson.dumps(value, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
        write_private(path, text)
        return
    yaml = YAML(typ="safe")
    yaml.default_flow_style, yaml.sort_base_mapping_type_on_output = False, False  # type: ignore[assignment]
    # Never fold lines. A folded text can be read back with different spaces, which would change its
    # node's id.
    yaml.width = sys.maxsize
    written = io.BytesIO()
    yaml.dump(value, written)
    write_private(path, written.getvalue())
