"""Typed answers to queries, with their large values fetched."""

from typing import Any, TypeVar

from pydantic import BaseModel

from tasktrail.adapters.sdk.connection import Source, with_values
from tasktrail.domain.messages import Page

R = TypeVar("R", bound=BaseModel)


async def one(source: Source, model: type[R], name: str, /, **fields: Any) -> R:
    found = await source.query(name, fields)
    return model.model_validate(await with_values(found, source.download))


async def page(source: Source, model: type[Page[R]], name: str, /, **fields: Any) -> Page[R]:
    found = await source.query(name, fields)
    for item in found["items"]:
        await with_values(item, source.download)
    return model.model_validate(found)
