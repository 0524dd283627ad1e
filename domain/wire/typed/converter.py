"""The pydantic objects that write and read one annotation's values."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import orjson
from pydantic import TypeAdapter
from pydantic_core import SchemaSerializer, SchemaValidator

from tasktrail.domain.wire.typed import nodes, reading, writing
from tasktrail.domain.wire.typed.nodes import Node
from tasktrail.domain.wire.typed.typed_dicts import admit_typed_dicts

# Without this private option, pydantic-core uses each model's prebuilt validator or serializer, and
# ignores our adjusted schema. No public option reads serialization aliases or sorts sets. The round
# trips in tests/domain/wire/test_annotations.py fail if an upgrade removes the option.
_FROM_THE_SCHEMA: dict[str, Any] = {"_use_prebuilt": False}


class Converter:
    """Converts one annotation's values to JSON and back.

    `untyped` writes the parts that are annotated with `Any`. `names` are the local names that
    annotations in strings may use. The constructor raises `NameError` for a type that is not
    defined yet, and `PydanticUserError` for one that pydantic does not support.
    """

    def __init__(
        self, annotation: Any, untyped: Callable[[Any], Any], names: Mapping[str, Any]
    ) -> None:
        admit_typed_dicts(annotation, names)
        self._adapter = TypeAdapter[Any](annotation)
        self._adapter.rebuild(_types_namespace=names)
        self._untyped = untyped
        self.schema: Node = dict(self._adapter.core_schema)
        every = list(nodes.descendants(self.schema))
        self.has_untyped_parts = any(map(_is_untyped, every))
        self.has_own_spelling = any(map(_has_own_spelling, every))

    @cached_property
    def reader_schema(self) -> Node:
        return reading.lenient(self.schema)

    @cached_property
    def _reader(self) -> Any:
        if self.reader_schema == self.schema:
            return self._adapter.validator
        return SchemaValidator(self.reader_schema, **_FROM_THE_SCHEMA)

    @cached_property
    def _writer(self) -> SchemaSerializer:
        return SchemaSerializer(writing.repeatable(self.schema, self._untyped), **_FROM_THE_SCHEMA)

    def read(self, written: Any) -> Any:
        return self._reader.validate_json(orjson.dumps(written))

    def write(self, value: Any) -> Any:
        """The caller must check the result: pydantic masks secrets, and may turn NaN into null."""
        return self._writer.to_python(
            value, mode="json", by_alias=True, warnings=False, polymorphic_serialization=True
        )


def _is_untyped(node: Node) -> bool:
    extra = node.get("config", {}).get("extra_fields_behavior")
    return bool(node["type"] == "any" or extra == "allow")


def _has_own_spelling(node: Node) -> bool:
    """Whether the annotation may give other JSON than the value's types alone would."""
    return (
        node["type"] in ("json", "computed-field")
        or "serialization" in node
        or "serialization_alias" in node
        or any(setting.startswith("ser_json") for setting in node.get("config", ()))
    )
