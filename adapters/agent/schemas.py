"""Short ways to write the JSON Schemas of the built-in tools."""

from typing import Any

Schema = dict[str, Any]


def of(kind: str, description: str | None = None, **keywords: Any) -> Schema:
    return {"type": kind, **({"description": description} if description else {}), **keywords}


def one_of(*words: str) -> Schema:
    return of("string", enum=list(words))


def list_of(item: Schema, description: str | None = None, **keywords: Any) -> Schema:
    return of("array", description, items=item, **keywords)


def fields(*required: str, **properties: Schema) -> Schema:
    return of("object", properties=properties, required=list(required), additionalProperties=False)


TEXT, FLAG, OBJECT = of("string"), of("boolean"), of("object")
