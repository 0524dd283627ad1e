"""Walking and copying pydantic's core schemas, which are trees of dictionaries."""

from collections.abc import Callable, Iterator
from typing import Any

Node = dict[str, Any]

FIELD_HOLDERS = ("model-fields", "dataclass-args", "typed-dict")

# Other keys, such as `default` and `metadata`, hold users' data, which may look like a node.
_BRANCHES = (
    *("schema", "items_schema", "keys_schema", "values_schema", "extras_schema", "return_schema"),
    *("lax_schema", "strict_schema", "json_schema", "python_schema", "arguments_schema"),
    *("choices", "steps", "fields", "computed_fields", "definitions", "serialization"),
)


def _within(branch: Any) -> Iterator[Node]:
    if isinstance(branch, dict) and isinstance(branch.get("type"), str):
        yield branch
    elif isinstance(branch, dict | list | tuple):
        for item in branch.values() if isinstance(branch, dict) else branch:
            yield from _within(item)


def children(node: Node, without: tuple[str, ...] = ()) -> Iterator[Node]:
    for key in _BRANCHES:
        if key in node and key not in without:
            yield from _within(node[key])


def descendants(node: Node) -> Iterator[Node]:
    """Yield the node and all nodes below it. References are not followed, as they can loop."""
    yield node
    for child in children(node):
        yield from descendants(child)


def definitions(root: Node) -> dict[str, Node]:
    return {node["ref"]: node for node in descendants(root) if "ref" in node}


def rewritten(node: Node, change: Callable[[Node], Node]) -> Node:
    """Copy a schema, passing each node through `change`, from the top down."""

    def copied(branch: Any) -> Any:
        if isinstance(branch, dict) and isinstance(branch.get("type"), str):
            return rewritten(branch, change)
        if isinstance(branch, dict):
            return {key: copied(item) for key, item in branch.items()}
        if isinstance(branch, list | tuple):
            return type(branch)(map(copied, branch))
        return branch

    return {
        key: copied(member) if key in _BRANCHES else member
        for key, member in change(dict(node)).items()
    }


def fields_of(holder: Node) -> dict[str, Node]:
    fields = holder["fields"]
    return fields if isinstance(fields, dict) else {field["name"]: field for field in fields}


def holder_of(node: Node, defined: dict[str, Node]) -> Node | None:
    """Find the node that holds a class's fields, looking through references and validators."""
    while node["type"] not in FIELD_HOLDERS:
        if node["type"] == "definition-ref":
            node = defined[node["schema_ref"]]
        elif "schema" in node and not node.get("root_model"):
            node = node["schema"]
        else:
            return None
    return node
