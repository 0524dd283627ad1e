"""The reactions, timers and dispatcher that the writer is given. It imports none itself."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from tasktrail.commands.engine.requests import Reply, Request
from tasktrail.commands.engine.staging import Reactions
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.engine.world import World
from tasktrail.domain.log.chores import Chore


class Polls(Protocol):
    """The requests whose handler has answered `Poll`."""

    def add(self, poll: Request) -> Request | None:
        """Add a poll, and return the earlier one that it replaces, if any."""

    def dispatch(self, is_full: Callable[[], bool]) -> Iterator[tuple[Request, Reply]]:
        """Yield the polls that now have an answer. This is called at the end of each batch."""


@dataclass(frozen=True)
class Rules:
    reactions: Reactions
    prepare_timers: Callable[[Unit, Iterable[str]], None]
    """Called with the timers that are about to fire, to load what they need in one round trip."""
    fire_timer: Callable[[Unit, str], None]
    polls: Callable[[World, Reactions], Polls]
    advance_chore: Callable[[Unit, Chore], None]
