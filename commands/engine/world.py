"""The writer's memory, which every unit of a batch works on."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from cachetools import LRUCache

from tasktrail.commands.engine.index.index import Index
from tasktrail.commands.engine.settings import Settings
from tasktrail.commands.engine.state import State
from tasktrail.domain import limits
from tasktrail.domain.access import access
from tasktrail.domain.jobs.downtime import Downtime
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.reader import Log
from tasktrail.domain.usage.lineage import Lineage


@dataclass(slots=True)
class World:
    log: Log
    log_id: str
    entropy: Callable[[int], bytes]
    state: State
    index: Index
    head: Event
    downtime: Downtime
    settings: Settings
    now: int = 0
    staged_bytes: int = 0
    blobs: dict[str, bytes] = field(default_factory=dict)
    forgetting: Collection[str] = ()
    """The streams that lose events in this batch. Nothing more is decided in it."""
    wants_checkpoint: bool = False
    handler_changes: int = 0
    first_seal: str = ""
    """The hash with which this writer began."""
    lineages: LRUCache[str, Lineage] = field(
        default_factory=lambda: LRUCache(limits.CACHED_AGGREGATES)
    )

    @property
    def position(self) -> int:
        """The position of the newest event, whether staged or committed."""
        return self.head.position + len(self.state.staged)

    @property
    def access(self) -> access.Access:
        found = self.state.awake.get(access.STREAM)
        return found if isinstance(found, access.Access) else access.Access()
