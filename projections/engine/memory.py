"""Answering a query from the server's memory, with no wait for the projections.

An agent reads what it has just written, several times in a turn. Feeding a projection and reading
its tables for each of those would cost more than all else in the turn. So the server keeps some
recent state in memory, and first runs such a query there. If the query turns out to need the
database, it is run again in the usual way.
"""

from collections.abc import Sequence
from typing import NoReturn, Protocol

from tasktrail.domain.log.events import Event


class Memory(Protocol):
    def observe(self, commit: Sequence[Event]) -> None:
        """Called on the event loop, before anyone learns of the commit."""


class NotInMemory(Exception):
    """The query needs the database, or more time than the event loop can give it."""


class NoLog:
    """Stands in for the log on the event loop, which must never wait for the database."""

    def __getattr__(self, name: str) -> NoReturn:
        raise NotInMemory
