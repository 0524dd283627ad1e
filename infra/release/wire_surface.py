"""The wire's surface: the JSON Schemas of requests, results and events."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, get_origin

from pydantic import BaseModel, TypeAdapter
from pydantic.json_schema import models_json_schema

from infra.release.surface import UNSTATED, Member, Shape, Surface, bounded, union
from tasktrail.domain.wire import messages

Schema = dict[str, Any]
Model = type[BaseModel]

_NAMES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_BOUND = re.compile(r"(min|max|exclusive)\w+|pattern|format")


def describe(calls: Mapping[str, tuple[Model, Model]], sent: Mapping[str, Model]) -> Surface:
    """Each of `calls` has a request and a result. `sent` has what only the server sends."""
    models = dict.fromkeys([*(one for pair in calls.values() for one in pair), *sent.values()])
    references, whole = models_json_schema([(model, "validation") for model in models])
    reader = _Reader(whole["$defs"])
    for name, (request, result) in calls.items():
        members = reader.fields(references[request, "validation"])
        members["return"] = Member(reader.type(references[result, "validation"]))
        reader.surface[name] = Shape("call", members, public=True)
    for name, model in sent.items():
        members = reader.fields(references[model, "validation"])
        reader.surface[name] = Shape("record", members, public=True)
    return reader.surface


def abbreviations() -> dict[str, str]:
    """The bounded field types of `domain.wire.messages`, by their names."""
    types = {
        name: _Reader({}).type(TypeAdapter(hint).json_schema())
        for name, hint in vars(messages).items()
        if get_origin(hint) is Annotated
    }
    return {name: type for name, type in types.items() if re.match(r"\w+\(", type)}


class _Reader:
    def __init__(self, definitions: Mapping[str, Schema]) -> None:
        self.surface: Surface = {}
        self._definitions = definitions

    def fields(self, reference: Schema) -> dict[str, Member]:
        schema = self._definitions[reference["$ref"].rpartition("/")[2]]
        members = {}
        for name, field in schema.get("properties", {}).items():
            default = json.dumps(field["default"]) if "default" in field else UNSTATED
            is_required = name in schema.get("required", ())
            members[name] = Member(self.type(field), None if is_required else default)
        return members

    def type(self, schema: Schema | bool) -> str:
        if isinstance(schema, bool):
            return "Any"
        if "$ref" in schema:
            return self._record(schema)
        if alternatives := schema.get("anyOf") or schema.get("oneOf"):
            return union(map(self.type, alternatives))
        if isinstance(kinds := schema.get("type"), list):
            return union(self.type(schema | {"type": kind}) for kind in kinds)
        if "enum" in schema or "const" in schema:
            return union(map(repr, schema.get("enum") or [schema["const"]]))
        bounds = {key: value for key, value in schema.items() if _BOUND.fullmatch(key)}
        return bounded(self._unbounded(schema), bounds)

    def _record(self, reference: Schema) -> str:
        name = re.sub(r"\W+", "_", reference["$ref"].rpartition("/")[2]).strip("_")
        if name not in self.surface:
            self.surface[name] = record = Shape("record")
            record.members = self.fields(reference)
        return name

    def _unbounded(self, schema: Schema) -> str:
        if schema.get("type") == "array":
            return f"list[{self.type(schema.get('items', True))}]"
        if schema.get("type") == "object":
            key = {"type": "string", **schema.get("propertyNames", {})}
            value = schema.get("additionalProperties", True)
            if patterns := schema.get("patternProperties"):
                [(key["pattern"], value)] = patterns.items()
            return f"dict[{self.type(key)}, {self.type(value)}]"
        return _NAMES[schema["type"]] if "type" in schema else "Any"
