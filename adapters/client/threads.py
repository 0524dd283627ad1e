"""`client.threads` and `ctx.threads`: the lists in which agent frameworks keep conversations."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tasktrail.adapters.client.connection import Fields, Source, new_command_id, with_values
from tasktrail.domain.threads.thread import ThreadInfo
from tasktrail.domain.wire.messages import Page
from tasktrail.domain.wire.values import checked


@dataclass(frozen=True)
class ThreadEntries:
    """What a thread has after a cursor. Pass `cursor` to the next read or append."""

    thread_id: str | None
    """None if there is no such thread."""
    tags: dict[str, str]
    """Those with which these entries were appended."""
    entries: list[Any]
    cursor: str | None
    from_start: bool
    """True if these are all its entries. Then drop any that you have from an earlier read."""


class Threads:
    def __init__(
        self,
        source: Source,
        append: Callable[[Fields], Awaitable[Any]],
        destination: str | None = None,
    ) -> None:
        self._source = source
        self._append = append
        self._destination = destination

    async def read(
        self, name: str, cursor: str | None = None, *, destination: str | None = None
    ) -> ThreadEntries:
        """All the entries that come after `cursor`."""
        where = {"name": name, "destination": destination or self._destination}
        entries: list[Any] = []
        tags: dict[str, str] = {}
        from_start = False
        while True:
            found = await self._source.query("thread.read", where | {"cursor": cursor})
            if found["from_start"]:
                entries, cursor, from_start = [], None, True
            tags |= found["tags"]
            for item in found["items"]:
                entries += (await with_values(item, self._source.download))["value"]
                cursor = item["cursor"]
            if not found["next"]:
                return ThreadEntries(found["thread_id"], tags, entries, cursor, from_start)

    async def append(
        self,
        name: str,
        entries: Sequence[Any],
        *,
        after: str | None,
        destination: str | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> str:
        """Add entries at the end, which must be `after`, and return the new end.

        It is a `conflict` if someone else has appended since. A job gives no `destination` or
        `tags`, since it appends with its own.
        """
        fields = {"name": name, "append_id": new_command_id(), "after": after}
        options = {"destination": destination, "tags": tags and dict(tags)}
        given = fields | {name: value for name, value in options.items() if value}
        end = await self._append(given | {"entries": checked(entries, "entries")})
        return str(end["cursor"])

    async def list(
        self, *, destination: str | None = None, cursor: str | None = None, limit: int | None = None
    ) -> Page[ThreadInfo]:
        fields = {"destination": destination or self._destination, "cursor": cursor, "limit": limit}
        return Page[ThreadInfo].model_validate(await self._source.query("thread.list", fields))
