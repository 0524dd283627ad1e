"""What the purger and the planner need of the server."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Protocol

from pydantic import BaseModel

from tasktrail.adapters.server.counters import Counters
from tasktrail.adapters.server.writing.writer_thread import Clock
from tasktrail.adapters.store.database import Store
from tasktrail.commands.engine.requests import Decision, Request
from tasktrail.commands.engine.world import World
from tasktrail.projections.engine.projection import Projection


class Surroundings(Protocol):
    store: Store
    clock: Clock
    counters: Counters
    world: World
    projections: list[type[Projection]]
    arriving_files: Counter[str]
    has_feed: bool

    @property
    def position(self) -> int: ...

    async def decide(self, decision: Decision, message: BaseModel) -> Any: ...

    async def submit(self, request: Request) -> Any: ...

    async def projected(self, position: int, kinds: Sequence[type[Projection]]) -> None: ...
