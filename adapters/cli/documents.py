"""Reading and writing the YAML and JSON files that people keep trees and tasks in."""

import io
import sys
from pathlib import Path
from typing import Any

import orjson
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from tasktrail.adapters.cli import options
from tasktrail.adapters.cli.private_files import write_private
from tasktrail.domain import limits
from tasktrail.domain.errors import TasktrailError

_DEEPEST = limits.NESTING + 10


class _JsonConstructor(SafeConstructor):
    """JSON has no dates, so one stays the text that was typed."""


_JsonConstructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def is_yaml(path: str) -> bool:
    return path.lower().endswith((".yaml", ".yml"))


def read(path: str) -> Any:
    """YAML if the name says so, and else JSON. `-` is standard input."""
    if not is_yaml(path):
        return options.read_json(path if path == "-" else f"@{path}")
    yaml = YAML(typ="safe")
    yaml.Constructor = _JsonConstructor
    try:
        root = yaml.compose(Path(path).read_text(encoding="utf-8-sig"))
        if root is None:
            raise TasktrailError("invalid", f"{path} is empty")
        _spelled_out_size(root, {}, 0, path)
        return yaml.constructor.construct_document(root)
    except UnicodeDecodeError:
        raise options.not_utf8(path) from None
    except RecursionError:
        raise _too_deep(path) from None
    except (YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or error
        raise TasktrailError("invalid", f"{path}{where}: malformed YAML: {problem}") from None


def _spelled_out_size(node: Node, known: dict[int, int], depth: int, path: str) -> int:
    """Aliases let a few lines stand for gigabytes, or for a value that holds itself."""
    if id(node) in known:
        return known[id(node)]
    if depth > _DEEPEST:
        raise _too_deep(path)
    if isinstance(node, MappingNode | SequenceNode):
        is_mapping = isinstance(node, MappingNode)
        parts = [part for pair in node.value for part in pair] if is_mapping else node.value
        size = sum(1 + _spelled_out_size(part, known, depth + 1, path) for part in parts)
    else:
        size = len(node.value)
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
    # A folded line can come back with a space more or less, and its node with another id.
    yaml.width = sys.maxsize
    written = io.BytesIO()
    yaml.dump(value, written)
    write_private(path, written.getvalue())
