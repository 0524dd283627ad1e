"""Adjusting a validator so that it accepts a class's JSON as pydantic wrote it.

Pydantic writes a field under its serialization alias, but reads it under its validation alias. It
also writes computed fields that it refuses to read. Stored jobs hold fingerprints of the written
JSON, so the writing cannot change, and the reading is adjusted instead.
"""

from functools import partial
from typing import Any

from pydantic_core import core_schema, to_jsonable_python

from tasktrail.domain.wire.typed import nodes
from tasktrail.domain.wire.typed.nodes import Node

Path = list[str | int]

IGNORED = "ignored:"
"""The prefix of a dummy field, which receives a computed field's value and is then dropped."""


def paths_of(alias: Any) -> list[Path]:
    """Return an alias as a list of paths. Pydantic gives a key, a path, or a list of paths."""
    if isinstance(alias, str):
        return [[alias]]
    return list(alias) if isinstance(alias[0], list) else [alias]


def read_paths(name: str, field: Node, config: Node) -> list[Path]:
    """Return the paths at which pydantic's own validator looks for a field."""
    if "validation_alias" not in field or not config.get("validate_by_alias", True):
        return [[name]]
    by_name: list[Path] = [[name]] if config.get("validate_by_name") else []
    return paths_of(field["validation_alias"]) + by_name


def written_keys(name: str, field: Node) -> list[str]:
    """Return the keys that a field may be written under.

    A dataclass or TypedDict that is written without an annotation uses names, and not aliases.
    """
    alias = field.get("serialization_alias", name)
    return [alias] if field["type"] == "model-field" or alias == name else [alias, name]


def unread_keys(holder: Node, config: Node) -> dict[str, list[str]]:
    """Return, by field, the keys that it is written under but that pydantic does not read."""
    unread = {}
    for name, field in nodes.fields_of(holder).items():
        paths = read_paths(name, field, config)
        if keys := [key for key in written_keys(name, field) if [key] not in paths]:
            unread[name] = keys
    return unread


def lenient(root: Node) -> Node:
    """Return the adjusted schema. It equals `root` if nothing needs adjusting."""
    defined = nodes.definitions(root)

    def change(node: Node) -> Node:
        if node["type"] == "tagged-union" and not callable(node["discriminator"]):
            return _with_written_tags(node, defined)
        if node["type"] in ("model", "dataclass", "typed-dict") and not node.get("root_model"):
            return _with_written_fields(node)
        if "keys_schema" in node:
            return _with_written_choices(node, defined)
        return node

    return nodes.rewritten(root, change)


def _with_written_tags(union: Node, defined: dict[str, Node]) -> Node:
    paths = paths_of(union["discriminator"])
    added: list[Path] = []
    for choice in nodes.children(union, without=("serialization",)):
        holder = nodes.holder_of(choice, defined)
        for name, field in nodes.fields_of(holder).items() if holder else ():
            key = field.get("serialization_alias", name)
            if [name] in paths and [key] not in paths + added:
                added.append([key])
    return union | {"discriminator": paths + added} if added else union


def _with_written_choices(mapping: Node, defined: dict[str, Node]) -> Node:
    """Let a dictionary's keys be numeric enums or literals, although JSON writes them as text."""
    keys: Any = mapping["keys_schema"]
    resolved = defined[keys["schema_ref"]] if "schema_ref" in keys else keys
    if resolved.get("sub_type") or resolved["type"] not in ("enum", "literal"):
        return mapping
    choices = resolved["members" if resolved["type"] == "enum" else "expected"]
    spelled = to_jsonable_python(dict.fromkeys(choices), fallback=str)
    are_text = all(isinstance(getattr(choice, "value", choice), str) for choice in choices)
    if are_text or len(spelled) != len(choices):
        return mapping
    found = partial(_choice, dict(zip(spelled, choices, strict=True)))
    return mapping | {"keys_schema": core_schema.no_info_before_validator_function(found, keys)}


def _choice(by_text: dict[str, Any], key: str) -> Any:
    return by_text.get(key, key)


def _with_written_fields(kind: Node) -> Node:
    config = kind.get("config", {})

    def opened(node: Node) -> Node:
        if node["type"] not in nodes.FIELD_HOLDERS:
            return node | {"schema": opened(node["schema"])} if "schema" in node else node
        return _ignoring_computed(_with_written_keys(node, config), config)

    changed = opened(kind)
    if changed != kind and not config.get("validate_by_alias", True):
        changed["config"] = config | {"validate_by_alias": True}
    return changed


def _with_written_keys(holder: Node, config: Node) -> Node:
    unread = unread_keys(holder, config)
    if not unread:
        return holder
    fields = {}
    for name, field in nodes.fields_of(holder).items():
        # The field's own paths come first, so that what they find is read as it always was.
        paths = read_paths(name, field, config) + [[key] for key in unread.get(name, ())]
        fields[name] = field | {"validation_alias": paths}
    return _with_fields(holder, fields)


def _with_fields(holder: Node, fields: dict[str, Node]) -> Node:
    is_listed = holder["type"] == "dataclass-args"
    return holder | {"fields": list(fields.values()) if is_listed else fields}


def _ignoring_computed(holder: Node, config: Node) -> Node:
    """Read each computed field into a dummy field, and drop that after validation.

    Dropping them before validation would turn the JSON into Python objects first, and a strict
    model would then refuse a date that is spelled as text.
    """
    extra = holder.get("extra_behavior") or config.get("extra_fields_behavior") or "ignore"
    if extra == "ignore" or holder["type"] == "typed-dict":
        return holder
    computed = holder.get("computed_fields", ())
    keys = [field.get("alias", field["property_name"]) for field in computed]
    if not keys:
        return holder
    anything = core_schema.with_default_schema(core_schema.any_schema(), default=None)
    added: dict[str, Any] = {}
    for key in keys:
        name = IGNORED + key
        if holder["type"] == "model-fields":
            added[name] = core_schema.model_field(anything, validation_alias=key)
        else:
            added[name] = core_schema.dataclass_field(name, anything, validation_alias=key)
    widened: Any = _with_fields(holder, nodes.fields_of(holder) | added) | {"computed_fields": []}
    return dict(core_schema.no_info_after_validator_function(partial(_drop, added), widened))


def _drop(names: dict[str, Any], validated: tuple[Any, ...]) -> tuple[Any, ...]:
    """Remove the dummy fields from pydantic's result.

    For a model that result is (values, extra, names set), and for a dataclass (values, …).
    """
    for name in names:
        del validated[0][name]
        if isinstance(validated[-1], set):
            validated[-1].discard(name)
    return validated
