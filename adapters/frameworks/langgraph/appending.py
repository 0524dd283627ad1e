"""Appending a step's writes and its checkpoint together.

LangGraph saves a task's writes in the background, and asks for the checkpoint a few turns of the
event loop later. So writes wait that long, and the two then share a round trip and a commit.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from tasktrail.adapters.frameworks.copies import Copies
from tasktrail.adapters.frameworks.langgraph.checkpoints import Checkpoints, Entry
from tasktrail.adapters.frameworks.langgraph.values import NewCells
from tasktrail.adapters.frameworks.places import Place
from tasktrail.domain.wire.errors import TasktrailError

MakeEntry = Callable[[Checkpoints, NewCells], Entry]
"""Gives an entry without its cells. It is called again if someone else appends first."""

_TURNS_OF_THE_LOOP = 12


@dataclass
class _Writes:
    make: MakeEntry
    taken_by: asyncio.Future[bool] | None = None
    """Set by a checkpoint that takes them along. It says whether they were stored."""


class Appender:
    def __init__(self) -> None:
        self.copies = Copies(Checkpoints)
        self._waiting: dict[tuple[int, str], list[_Writes]] = {}

    async def add_writes(self, place: Place, name: str, make: MakeEntry) -> None:
        key, writes = _key(place, name), _Writes(make)
        waiting = self._waiting.setdefault(key, [])
        waiting.append(writes)
        try:
            for _ in range(_TURNS_OF_THE_LOOP):
                await asyncio.sleep(0)
                if writes.taken_by:
                    break
        finally:
            if not writes.taken_by:
                waiting[:] = [one for one in waiting if one is not writes]
                if not waiting:
                    del self._waiting[key]
        is_stored = await asyncio.shield(writes.taken_by) if writes.taken_by else False
        if not is_stored:
            await self._append(place, name, [make])

    async def add_checkpoint(self, place: Place, name: str, make: MakeEntry) -> None:
        """If the two cannot be stored together, as when they are too large, each tries alone."""
        await asyncio.sleep(0)  # A run's first writes come just after its first checkpoint.
        taken = self._waiting.pop(_key(place, name), [])
        is_stored, outcome = False, asyncio.get_running_loop().create_future()
        for writes in taken:
            writes.taken_by = outcome
        try:
            await self._append(place, name, [*(one.make for one in taken), make])
            is_stored = True
        except TasktrailError as error:
            if not (taken and error.code == "too_large"):
                raise
        finally:
            outcome.set_result(is_stored)
        if not is_stored:
            await self._append(place, name, [make])

    async def _append(self, place: Place, name: str, makers: list[MakeEntry]) -> None:
        def entries_for(found: Checkpoints) -> list[Entry]:
            cells = NewCells(found.cells)
            return [make(found, cells) | {"cells": cells.take()} for make in makers]

        await self.copies.append(place, name, entries_for)


def _key(place: Place, name: str) -> tuple[int, str]:
    """No job appends for another."""
    return id(place.through), name
