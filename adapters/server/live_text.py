"""Passing text from a running job, such as a model's tokens, to those who watch it or its tree.

The text is only held in memory for a minute. It never goes in the log.
"""

import asyncio
import time
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count, takewhile
from typing import Any, NamedTuple

from tasktrail.adapters.server.shares import Shares
from tasktrail.adapters.server.waiting import Watchers
from tasktrail.commands.jobs.guards import LeaseCommand
from tasktrail.domain import limits
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.jobs import job
from tasktrail.domain.jobs.events import ENDS, Suspended
from tasktrail.domain.log.events import Event
from tasktrail.domain.trees import tree
from tasktrail.domain.wire.messages import Base64Digest, Count, Name, Query, Text, WaitTimeout

_STOPS = frozenset({Suspended, *ENDS})
_KEPT_S = 60
_PIECE_CHARS = 300
"""The overhead that each piece is charged for, on top of the length of its text."""
_PAGE_CHARS = limits.PAGE_BYTES // 6
"""JSON can take six bytes for a character."""


class SendText(LeaseCommand):
    """Pass text to the watchers of the job, and of a call's tree. It is not recorded in the log.

    Raise `attempt` or `step_attempt` to replace what this `part` has sent before under this lease.
    The watchers of a tree see no parts, and only `attempt` replaces their text.
    """

    text: Text
    part: Name | None = None
    attempt: Count = 1
    step_attempt: Count = 1
    tree_id: Name | None = None
    node_id: Base64Digest | None = None


class WatchJobText(Query):
    """Wait for text from a job after `cursor`. Text is kept for one minute.

    It also answers when the job suspends or ends.
    """

    job_id: Name
    cursor: Count = 0
    timeout_s: WaitTimeout = limits.DEFAULT_WAIT_S


class WatchText(Query):
    """Wait for text from a tree's calls after `cursor`. Text is kept for one minute."""

    tree_id: Name
    cursor: Count = 0
    timeout_s: WaitTimeout = limits.DEFAULT_WAIT_S


class _Piece(NamedTuple):
    number: int
    at: float
    sender: Caller
    views: dict[str, dict[str, str]]
    """What watchers get with the text, by the stream of the job or tree that they watch."""
    text: str

    @property
    def chars(self) -> int:
        labels = sum(len(label) for view in self.views.values() for label in view.values())
        return len(self.text) + labels + _PIECE_CHARS


class LiveText:
    def __init__(self) -> None:
        # Numbers start from the clock, so that a cursor from before a restart still works. They
        # are even, which leaves a job's cursor one bit to spare.
        self._numbers = count(time.time_ns() // 2000 * 2, 2)
        self._pieces: OrderedDict[int, _Piece] = OrderedDict()
        """By number, so the oldest is first, here and in the next two."""
        self._streams: dict[str, deque[_Piece]] = {}
        self._owners: dict[str, deque[_Piece]] = {}
        self._room = Shares(limits.LIVE_TEXT_CHARS)
        self._watchers = Watchers()
        self._is_stopping = False

    def add(self, sender: Caller, sent: SendText) -> None:
        # A new lease runs the handler from its top, so that is a new attempt too.
        attempt = f"{sent.token}.{sent.attempt}"
        of_part = {"part": sent.part or "", "attempt": f"{attempt}.{sent.step_attempt}"}
        views = {job.stream(sent.job_id): of_part}
        if sent.tree_id and sent.node_id:
            views[tree.stream(sent.tree_id)] = {"node_id": sent.node_id, "attempt": attempt}
        number, now = next(self._numbers), time.monotonic()
        piece = _Piece(number, now, sender, views, sent.text)
        while self._pieces and self._oldest().at < now - _KEPT_S:
            self._forget(self._oldest())
        # An owner whose share is full loses its own oldest text.
        chars = piece.chars
        while not self._room.take(sender.name, chars, by_force=not self._pieces):
            own = self._owners.get(sender.name)
            self._forget(own[0] if own else self._oldest())
        self._pieces[number] = piece
        self._owners.setdefault(sender.name, deque()).append(piece)
        for stream in views:
            self._streams.setdefault(stream, deque()).append(piece)
            self._watchers.notify(stream, piece)

    def observe(self, events: Iterable[Event]) -> None:
        """Wake the watchers of jobs that have stopped running."""
        if self._watchers:
            for event in events:
                if type(event.body) in _STOPS:
                    self._watchers.notify(event.stream, event)

    def _oldest(self) -> _Piece:
        return next(iter(self._pieces.values()))

    def _forget(self, piece: _Piece) -> None:
        del self._pieces[piece.number]
        self._room.give_back(piece.sender.name, piece.chars)
        places = [(self._streams, stream) for stream in piece.views]
        for lines, key in [*places, (self._owners, piece.sender.name)]:
            lines[key].remove(piece)
            if not lines[key]:
                del lines[key]

    def answer_now(self) -> None:
        """End every wait, and begin no more, because the server is stopping."""
        self._is_stopping = True
        self._watchers.notify_all()

    @contextmanager
    def watching(self, stream: str) -> Iterator[asyncio.Event]:
        """Yields a flag that is set when there may be something to read."""
        with self._watchers.watching(stream) as news:
            if self._is_stopping:
                news.set()
            yield news

    def read(self, caller: Caller, stream: str, cursor: int) -> tuple[dict[str, Any], bool]:
        """One page, and whether more is waiting."""
        items, room = [], _PAGE_CHARS
        newer = takewhile(lambda one: one.number > cursor, reversed(self._streams.get(stream, ())))
        for piece in reversed(list(newer)):
            if caller.may_read(piece.sender.name, piece.sender.restriction):
                if (room := room - piece.chars) < 0:
                    break
                items.append(piece.views[stream] | {"text": piece.text})
                cursor = piece.number
        return {"items": items, "cursor": cursor}, room < 0
