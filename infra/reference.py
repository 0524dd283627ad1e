"""Writes docs/reference.md from the registry: `python -m infra.reference`."""

import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from tasktrail.adapters.server.registry import ENDPOINTS, Endpoint
from tasktrail.domain.log import events

PATH = Path(__file__).parent.parent / "docs" / "reference.md"
Schema = dict[str, Any]

INTRODUCTION = """\
# Reference

Every command, query and event. `python -m infra.reference` writes this page from the code.
[The wire](wire.md) explains subjects, errors and paging. Every command also takes `command_id` and
`traceparent`, and every query takes `stale`. In a request, a field in **bold** is required.
"""


class Page:
    def __init__(self) -> None:
        self._types: dict[str, Schema] = {}

    def _schema(self, model: type[BaseModel]) -> Schema:
        schema = model.model_json_schema()
        self._types |= schema.pop("$defs", {})
        return schema

    def _type(self, schema: Schema) -> str:
        if "$ref" in schema:
            name = schema["$ref"].rpartition("/")[2]
            return f"[{name}](#{name.lower()})"
        if "anyOf" in schema:
            return " or ".join(
                self._type(one) for one in schema["anyOf"] if one != {"type": "null"}
            )
        if values := schema.get("enum") or ("const" in schema and [schema["const"]]):
            return " or ".join(f"`{value}`" for value in values)
        if "prefixItems" in schema:
            return f"[{', '.join(map(self._type, schema['prefixItems']))}]"
        if schema.get("type") == "array":
            return f"list of {self._type(schema['items'])}"
        members = schema.get("additionalProperties") or next(
            iter(schema.get("patternProperties", {}).values()), None
        )
        if isinstance(members, dict):
            return f"map to {self._type(members)}"
        return "time" if schema.get("format") == "date-time" else str(schema.get("type", "JSON"))

    def _fields(self, schema: Schema, *, is_request: bool) -> str:
        described = []
        for name, field in schema.get("properties", {}).items():
            if is_request and name in ("command_id", "traceparent", "stale", "with_journal"):
                continue
            label = (
                f"**`{name}`**"
                if is_request and name in schema.get("required", ())
                else f"`{name}`"
            )
            has_default = is_request and field.get("default") not in (None, {}, [])
            default = f", default `{json.dumps(field['default'])}`" if has_default else ""
            described.append(f"{label} ({self._type(field)}{default})")
        return ", ".join(described) or "none"

    def _endpoint(self, endpoint: Endpoint) -> Iterator[str]:
        yield f"### {endpoint.name}"
        yield inspect.cleandoc(endpoint.message.__doc__ or "")
        request = self._fields(self._schema(endpoint.message), is_request=True)
        result = self._fields(self._schema(endpoint.result), is_request=False)
        yield f"- Who: {endpoint.who.description}\n- Fields: {request}\n- Result: {result}"

    def _events(self) -> Iterator[str]:
        yield "| event | body | |\n|---|---|---|"
        for name, body in sorted(events.event_types().items()):
            about = " ".join((body.__doc__ or "").split())
            fields = self._fields(self._schema(body), is_request=False)
            yield f"| `{name}` | {fields} | {about} |"

    def _blocks(self) -> Iterator[str]:
        yield INTRODUCTION.strip()
        for kind, heading in (("command", "Commands"), ("query", "Queries")):
            yield f"## {heading}"
            for route, endpoint in sorted(ENDPOINTS.items()):
                if route.startswith(kind):
                    yield from self._endpoint(endpoint)
        yield "## Events"
        yield "\n".join(self._events())
        yield "## Types"
        for name, schema in sorted(self._types.items()):
            yield f"### {name}"
            if "description" in schema:
                yield schema["description"]
            yield self._fields(schema, is_request=schema.get("additionalProperties") is False)

    def render(self) -> str:
        return "\n\n".join(self._blocks()) + "\n"


if __name__ == "__main__":
    PATH.write_text(Page().render())
