"""What the writer has to be told, since it knows no command and no reaction by itself."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from tasktrail.commands.engine.requests import Reply, Request
from tasktrail.commands.engine.staging import Reactions
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.engine.world import World


class Polls(Protocol):
    """The requests whose handler has answered `Poll`."""

    def add(self, poll: Request) -> Request | None:
        """Returns an earlier poll that this one replaces."""

    def dispatch(self, is_full: Callable[[], bool]) -> Iterator[tuple[Request, Reply]]:
        """At the end of a batch, gives the polls that now have an answer."""


@dataclass(frozen=True)
class Rules:
    reactions: Reactions
    prepare_timers: Callable[[Unit, Iterable[str]], None]
    """Is given the timers that are about to fire, so that it can fetch what they need together."""
    fire_timer: Callable[[Unit, str], None]
    polls: Callable[[World, Reactions], Polls]
