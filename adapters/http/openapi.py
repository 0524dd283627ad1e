"""The OpenAPI document, from the registry."""

import inspect
from importlib.metadata import version
from typing import Any

from pydantic.json_schema import models_json_schema

from tasktrail.adapters.http.events import FILTERS
from tasktrail.adapters.server.registry import ENDPOINTS
from tasktrail.domain.log.events import event_types
from tasktrail.domain.wire.errors import Code
from tasktrail.domain.wire.messages import SLUG, Refusal
from tasktrail.projections.audit.index import BOOKKEEPING

STATUSES: dict[Code, int] = {
    "invalid": 400,
    "forbidden": 403,
    "not_found": 404,
    "conflict": 409,
    "stale": 409,
    "too_large": 413,
    "overloaded": 429,
    "internal": 500,
    "unavailable": 503,
}
Schema = dict[str, Any]
_TEXT = {"type": "string"}


def _json(schema: Schema) -> Schema:
    return {"application/json": {"schema": schema}}


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _operation(route: str, request: Schema, result: Schema) -> Schema:
    kind, _, name = route.partition(".")
    summary, _, more = inspect.cleandoc(ENDPOINTS[route].message.__doc__ or "").partition("\n\n")
    who = ENDPOINTS[route].who.description
    reply = _object(result=result, position={"type": "integer"})
    return {
        "operationId": route,
        "tags": [name.partition(".")[0]],
        "summary": summary,
        "description": f"{more}\n\nWho may send this {kind}: {who}.".strip(),
        "requestBody": {"required": False, "content": _json(request)},
        "responses": {
            "200": {"description": "The result, and its position", "content": _json(reply)},
            "default": {"$ref": "#/components/responses/Refusal"},
        },
    }


def _events() -> Schema:
    types = sorted(name for name, kind in event_types().items() if kind not in BOOKKEEPING)
    parameters: dict[str, tuple[str, Schema]] = {
        **dict.fromkeys(FILTERS, ("As in `audit.log`", _TEXT)),
        "type": ("Any of these", {"type": "array", "items": _TEXT | {"enum": types}}),
        "tag": ("Each is NAME=VALUE", {"type": "array", "items": _TEXT | {"pattern": "="}}),
        "after": ("A position; by default the newest", {"type": "integer", "minimum": 0}),
        "latest": ("Send only the newest of the events that are due", {"type": "boolean"}),
    }
    about = "Each `data` is an `EventInfo`, and each `id` its position, for `Last-Event-ID`"
    return {
        "operationId": "events",
        "tags": ["audit"],
        "summary": "The events that the caller may read, as they happen.",
        "parameters": [
            {"name": name, "in": "query", "description": description, "schema": schema}
            for name, (description, schema) in parameters.items()
        ],
        "responses": {
            "200": {"description": about, "content": {"text/event-stream": {"schema": _TEXT}}},
            "default": {"$ref": "#/components/responses/Refusal"},
        },
    }


def document() -> Schema:
    models: list[Any] = [Refusal]
    for endpoint in ENDPOINTS.values():
        models += [endpoint.message, endpoint.result]
    refs, found = models_json_schema(
        [(model, "validation") for model in models], ref_template="#/components/schemas/{model}"
    )
    schemas = {model: ref for (model, _), ref in refs.items()}
    slug = _TEXT | {"pattern": f"^{SLUG}$", "default": "default"}
    within = {"parameters": [{"name": "namespace", "in": "path", "required": True, "schema": slug}]}
    paths = {
        f"/v1/{{namespace}}/{route.replace('.', '/', 1)}": within
        | {"post": _operation(route, schemas[one.message], schemas[one.result])}
        for route, one in sorted(ENDPOINTS.items())
    }
    statuses = ", ".join(f"{status} `{code}`" for code, status in STATUSES.items())
    refusal = {
        "description": f"{statuses}; 401 without a valid token",
        "content": _json(_object(error=schemas[Refusal])),
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Tasktrail", "version": version("tasktrail")},
        "security": [{"token": []}],
        "paths": paths | {"/v1/{namespace}/events": within | {"get": _events()}},
        "components": {
            "schemas": found["$defs"],
            "responses": {"Refusal": refusal},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
