"""Reading a list from the server, page after page."""

from collections.abc import AsyncIterator
from typing import Any

from tasktrail.adapters.sdk.client import Client
from tasktrail.domain import limits


class Listing:
    """Iterates over a list's items, up to `limit`. Afterwards `next` is the cursor for the rest."""

    def __init__(
        self, client: Client, name: str, limit: int | None = None, /, **fields: Any
    ) -> None:
        self._client = client
        self._name = name
        self._left = limit
        self._fields = fields
        self.next: str | None = fields.pop("cursor", None)
        self.position = 0

    async def __aiter__(self) -> AsyncIterator[dict[str, Any]]:
        while self._left != 0:
            size = min(self._left or limits.PAGE_ITEMS, limits.PAGE_ITEMS)
            fields = {**self._fields, "limit": size, "cursor": self.next}
            reply = await self._client._connection.request("query", self._name, fields)
            page, self.position = reply["result"], reply["position"]
            for item in page["items"]:
                yield item
            self._left = self._left and self._left - len(page["items"])
            self.next = page["next"]
            if self.next is None:
                return

    async def page(self) -> dict[str, Any]:
        return {"items": [item async for item in self], "next": self.next}
