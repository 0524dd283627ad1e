"""JSON Schemas that agree with what is really written and read."""

import re
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, JsonSchemaValue

from tasktrail.domain.wire.typed import nodes, reading
from tasktrail.domain.wire.typed.nodes import Node

_FOR_READERS = ("title", "description", "default", "examples")


def json_schema(root: Node, mode: JsonSchemaMode) -> dict[str, Any]:
    schema: Any = root
    return _Generator().generate(schema, mode)


class _Generator(GenerateJsonSchema):
    _class_config: Node | None = None

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        """Also accept the type that a serializer writes, such as a number for a time."""
        outer = self._class_config
        self._class_config = config = schema.get("config", outer)
        try:
            usual = super().generate_inner(schema)
        finally:
            self._class_config = outer
        returned = schema.get("serialization", {}).get("return_schema")
        if returned is None and _is_time_as_number(schema["type"], config or {}):
            returned = {"type": "float"}
        if self.mode == "serialization" or returned is None:
            return usual
        written = self.generate_inner(returned)
        if written.get("type") in (None, usual.get("type")):
            return usual
        return {"anyOf": [usual, written]}

    def json_schema(self, schema: Any) -> JsonSchemaValue:
        content = super().json_schema(schema)
        if self.mode == "validation":
            return content
        return {"type": "string", "contentMediaType": "application/json", "contentSchema": content}

    def dict_schema(self, schema: Any) -> JsonSchemaValue:
        """A key is always text, though pydantic describes that of an IntEnum as a number."""
        described = super().dict_schema(schema)
        if (keys := described.get("propertyNames")) and "$ref" in keys:
            defined = self.get_schema_from_definitions(keys["$ref"]) or {}
            if defined.get("type") != "string":
                del described["propertyNames"]
        return described

    def model_fields_schema(self, schema: Any) -> JsonSchemaValue:
        return self._with_other_keys(schema, super().model_fields_schema(schema))

    def dataclass_args_schema(self, schema: Any) -> JsonSchemaValue:
        return self._with_other_keys(schema, super().dataclass_args_schema(schema))

    def typed_dict_schema(self, schema: Any) -> JsonSchemaValue:
        return self._with_other_keys(schema, super().typed_dict_schema(schema))

    def _with_other_keys(self, holder: Node, described: JsonSchemaValue) -> JsonSchemaValue:
        """Describe the other keys under which a field can be given.

        `properties` shows each field once, so that a language model sees one way to give it. The
        other keys go into `patternProperties`. Model providers refuse `anyOf` and `allOf` at the
        top of a tool's parameters, so `if` and `else` demand a required field that has other keys.
        """
        if self.mode == "serialization":
            return described
        properties = described["properties"]
        required = described.get("required", [])
        others: dict[str, Any] = {}
        substitutes, demanded = [], []
        for name, field in nodes.fields_of(holder).items():
            paths = reading.paths_of(field.get("validation_alias", name))
            keys = [*(path[0] for path in paths if len(path) == 1), name]
            shown = next((key for key in keys if key in properties), None)
            if name.startswith(reading.IGNORED):
                others[str(shown)] = {}
                del properties[shown]
                continue
            paths = [path for path in paths if path != [shown]]
            if shown is None or not paths:
                continue
            bare = {
                key: schema for key, schema in properties[shown].items() if key not in _FOR_READERS
            }
            for key, *deeper in paths:
                others[str(key)] = {} if deeper else bare
            if any(path[0] == shown for path in paths):
                properties[shown] = {"anyOf": [properties[shown], {"type": ["object", "array"]}]}
            if shown in required:
                required.remove(shown)
                demanded.append(shown)
                substitutes += [path[0] for path in paths]
        patterns = {_only(key): schema for key, schema in others.items() if key not in properties}
        if patterns:
            described["patternProperties"] = patterns
        if demanded:
            described["if"] = {"anyOf": [{"required": [key]} for key in dict.fromkeys(substitutes)]}
            described["else"] = {"required": demanded}
        if not required:
            described.pop("required", None)
        return described


def _is_time_as_number(kind: str, config: Node) -> bool:
    if kind == "timedelta" and config.get("ser_json_timedelta") == "float":
        return True
    is_time = kind in ("date", "time", "datetime", "timedelta")
    return is_time and config.get("ser_json_temporal", "iso8601") != "iso8601"


def _only(key: str) -> str:
    """A pattern for just this key. `re.escape` escapes more than JSON Schema allows."""
    return "^" + re.sub(r"[\\^$.*+?()[\]{}|]", r"\\\g<0>", key) + "$"
