"""`TasktrailSession`: a conversation of the Agents SDK, in a thread."""

from collections.abc import Mapping
from typing import Any

import orjson
from agents import SessionABC, SessionSettings, TResponseInputItem
from pydantic_core import to_jsonable_python

from tasktrail.adapters.client.connection import new_command_id
from tasktrail.adapters.frameworks.copies import Copies
from tasktrail.adapters.frameworks.openai_agents.keys import next_key
from tasktrail.adapters.frameworks.places import ClientLoop, Place
from tasktrail.adapters.frameworks.steps import run_once, run_step
from tasktrail.adapters.sdk.blocking import BlockingClient
from tasktrail.adapters.sdk.client import Client
from tasktrail.adapters.worker.context.attempts import Step
from tasktrail.adapters.worker.context.context import Context


class _Changes:
    """An entry adds items, takes the last one away, or clears them all."""

    def __init__(self) -> None:
        self._entries: list[tuple[str, list[bytes]]] = []
        self.places: dict[str, int] = {}
        """How many entries came before the one with each id."""

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, entry: Any) -> None:
        self.places[entry["id"]] = len(self._entries)
        self._entries.append((entry["change"], [orjson.dumps(one) for one in entry["items"]]))

    def items(self, entries: int, limit: int | None) -> list[Any]:
        """The last `limit` items, as they were after this many entries."""
        items: list[bytes] = []
        for change, added in self._entries[:entries]:
            del items[{"add": len(items), "pop": -1, "clear": 0}[change] :]
            items += added
        first = 0 if limit is None or limit < 0 else max(0, len(items) - limit)
        return [orjson.loads(one) for one in items[first:]]


_COPIES = Copies(_Changes)


class TasktrailSession(SessionABC):
    """Keeps a conversation in the thread `session_id`.

    Without a client it works inside jobs, for the job's owner and with the job's tags. In a job,
    each entry of the handler sees the same items, and adds its own once.
    """

    def __init__(
        self,
        session_id: str,
        client: Client | BlockingClient | None = None,
        *,
        destination: str | None = None,
        tags: Mapping[str, str] | None = None,
        session_settings: SessionSettings | None = None,
    ) -> None:
        self.session_id = session_id
        self.session_settings = session_settings
        self._loop = ClientLoop(client, "TasktrailSession", destination, tags)
        self._copies = Copies(_Changes) if client else _COPIES

    async def _read(self) -> _Changes:
        return await self._loop.call(self._copies.read, self.session_id)

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        if limit is None and self.session_settings:
            limit = self.session_settings.limit

        async def count() -> int:
            return len(await self._read())

        ctx = Context.current()
        entries = await run_once(ctx, next_key(ctx, "read session"), count) if ctx else None
        changes = await self._read()
        return changes.items(len(changes) if entries is None else entries, limit)

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        if items:
            await self._change("add", to_jsonable_python(items))

    async def pop_item(self) -> TResponseInputItem | None:
        """The item stays in the log, until the thread is erased."""
        entries = await self._change("pop", [])
        return next(iter((await self._read()).items(entries, 1)), None)

    async def clear_session(self) -> None:
        """Start afresh. The items stay in the log; `erase` removes them."""
        await self._change("clear", [])

    async def erase(self) -> None:
        """Erase the conversation for good. That needs a client with the role `eraser`."""
        await self._loop.call(Place.erase, self.session_id)

    async def _change(self, change: str, items: list[Any]) -> int:
        """Returns how many entries came before."""

        async def append(place: Place, entry_id: str) -> int:
            entry = {"id": entry_id, "change": change, "items": items}

            def entries_for(changes: _Changes) -> list[Any]:
                return [] if entry_id in changes.places else [entry]

            return (await self._copies.append(place, self.session_id, entries_for)).places[entry_id]

        async def callback(step: Step) -> int:
            return await self._loop.call(append, step.idempotency_key)

        if (ctx := Context.current()) and not ctx.in_step:
            return int(await run_step(ctx, next_key(ctx, f"{change} session"), callback))
        return await self._loop.call(append, new_command_id())
