"""Finding the parts of an annotation that keep its values from being read back equal."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

from tasktrail.domain.wire.typed import nodes, reading
from tasktrail.domain.wire.typed.nodes import Node

_SECRET = (
    "is a secret, which is written as asterisks. The log keeps every value for good, so pass the "
    "secret's name, and look it up in the handler"
)
_CODE = "is a function or a class, which JSON cannot hold. Pass a name, as a Literal or an Enum"
_ITERATOR = "is an iterator, which can be read only once. Use a list"
_EXCLUDED = "has exclude=True, so it would be lost on the way. Remove that, or the field"
_EXCLUDED_IF = "has an exclude_if that leaves out other values than its default. Remove that"
_COMPOUND = ("tuple", "named-tuple", "frozenset", "model", "dataclass")
_COMPOUND_KEYS = "has keys with several parts, and a key in JSON is text. Use a list of pairs"
_NOT_FOR_JSON = ("python_schema", "serialization", "computed_fields", "definitions")


def find_problems(root: Node, *, is_read: bool) -> Iterator[str]:
    """Yield a sentence with advice for each problem. Some matter only if the value `is_read`."""
    return _ProblemFinder(root, is_read).below(root, "it")


class _ProblemFinder:
    def __init__(self, root: Node, is_read: bool) -> None:
        self._defined = nodes.definitions(root)
        self._is_read = is_read
        self._followed: set[str] = set()

    def below(self, node: Node, place: str) -> Iterator[str]:
        kind = node["type"]
        serializer = node.get("serialization", {}).get("function")
        if serializer and not _is_pydantics(serializer) and kind != "model":
            # A custom serializer cannot be judged here. Each value is checked when it is written.
            return
        if serializer and "secret" in getattr(serializer, "__name__", ""):
            yield f"{place} {_SECRET}"
        elif kind in ("callable", "is-subclass"):
            yield f"{place} {_CODE}"
        elif kind == "is-instance":
            yield f"{place} {no_json_form(node['cls'])}"
        elif kind == "generator" and self._is_read:
            yield f"{place} {_ITERATOR}"
        elif kind == "definition-ref" and node["schema_ref"] not in self._followed:
            self._followed.add(node["schema_ref"])
            yield from self.below(self._defined[node["schema_ref"]], place)
        elif kind in ("model", "dataclass", "typed-dict") and not node.get("root_model"):
            yield from self._in_class(node)
        else:
            keys: Node = node.get("keys_schema", {"type": "any"})
            if self._defined.get(keys.get("schema_ref", ""), keys)["type"] in _COMPOUND:
                yield f"{place} {_COMPOUND_KEYS}"
            if kind == "union" and self._is_read:
                yield from self._in_union(node, place)
            for child in nodes.children(node, without=_NOT_FOR_JSON):
                yield from self.below(child, place)

    def _in_class(self, node: Node) -> Iterator[str]:
        holder = nodes.holder_of(node, self._defined)
        if holder is None or (node.get("serialization") and not self._is_read):
            return
        owner = getattr(node.get("cls"), "__name__", "TypedDict")
        for name, field in nodes.fields_of(holder).items():
            place = f"{owner}.{field.get('serialization_alias', name)}"
            if self._is_read and _may_be_lost(field):
                yield f"{place} {_EXCLUDED_IF}"
            elif not field.get("serialization_exclude"):
                yield from self.below(field["schema"], place)
            elif self._is_read:
                yield f"{place} {_EXCLUDED}"
        if self._is_read:
            yield from _crossed_aliases(owner, holder, node.get("config", {}))
        if self._is_read and node.get("custom_init") and self._needs_leniency(node):
            yield (
                f"{owner} has its own __init__, which cannot read fields as they are written. Use "
                "model_post_init in its place"
            )

    def _needs_leniency(self, node: Node) -> bool:
        reached, pending = {}, [node]
        while pending:
            for part in nodes.descendants(pending.pop()):
                if (ref := part.get("schema_ref")) and ref not in reached:
                    reached[ref] = self._defined[ref]
                    pending.append(reached[ref])
        whole = {"type": "definitions", "schema": node, "definitions": list(reached.values())}
        return reading.lenient(whole) != whole

    def _in_union(self, union: Node, place: str) -> Iterator[str]:
        choices = [
            self._defined.get(choice.get("schema_ref", ""), choice)
            for choice in nodes.children(union, without=_NOT_FOR_JSON)
        ]
        classes = [choice for choice in choices if choice["type"] in ("model", "dataclass")]
        for first, second in combinations(classes, 2):
            if first["cls"] is not second["cls"] and _outline(first) == _outline(second):
                names = first["cls"].__name__, second["cls"].__name__
                yield (
                    f"{place} may be a {names[0]} or a {names[1]}, which look the same in JSON. "
                    f'Give each a field such as kind: Literal["{names[0].lower()}"]'
                )


def no_json_form(kind: Any) -> str:
    name = getattr(kind, "__name__", kind)
    return f"is a {name}, which has no JSON form. Use a pydantic model or a dataclass"


def _is_pydantics(function: Any) -> bool:
    return (getattr(function, "__module__", None) or "").partition(".")[0] == "pydantic"


def _may_be_lost(field: Node) -> bool:
    """Whether `exclude_if` may drop a value other than the default, which is what comes back."""
    is_left_out = field.get("serialization_exclude_if")
    inner = field["schema"]
    if is_left_out is None or inner.get("default_factory_takes_data"):
        return False
    if "default_factory" in inner:
        return not is_left_out(inner["default_factory"]())
    return "default" not in inner or not is_left_out(inner["default"])


def _outline(kind: Node) -> Any:
    inner = kind["schema"]
    if inner["type"] not in nodes.FIELD_HOLDERS:
        return inner
    return {
        field.get("serialization_alias", name): field["schema"]
        for name, field in nodes.fields_of(inner).items()
    }


def _crossed_aliases(owner: str, holder: Node, config: Node) -> Iterator[str]:
    for name, keys in reading.unread_keys(holder, config).items():
        for other, field in nodes.fields_of(holder).items():
            read = [path[0] for path in reading.read_paths(other, field, config)]
            if other != name and (shared := [key for key in keys if key in read]):
                yield (
                    f"{owner}.{name} is written as {shared[0]!r}, which is read as {other}. Give "
                    "each field one name in JSON, with Field(alias=…)"
                )
