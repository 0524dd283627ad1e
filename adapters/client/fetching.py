"""Fetching the complete answer to a query: its large values, or all of its pages."""

from typing import Any, TypeVar

from pydantic import BaseModel

from tasktrail.adapters.client.connection import Fields, Source, with_values
from tasktrail.domain import limits
from tasktrail.domain.wire.messages import Page

R = TypeVar("R", bound=BaseModel)


async def all_items(source: Source, name: str, fields: Fields) -> list[Fields]:
    items: list[Fields] = []
    cursor = None
    while True:
        found = await source.query(name, {"limit": limits.PAGE_ITEMS, **fields, "cursor": cursor})
        items += found["items"]
        if (cursor := found["next"]) is None:
            return items


async def one(source: Source, model: type[R], name: str, /, **fields: Any) -> R:
    found = await source.query(name, fields)
    return model.model_validate(await with_values(found, source.download))


async def page(source: Source, model: type[Page[R]], name: str, /, **fields: Any) -> Page[R]:
    found = await source.query(name, fields)
    for item in found["items"]:
        await with_values(item, source.download)
    return model.model_validate(found)
