"""Passing text from a running call, such as a model's tokens, to those who watch its tree.

The text is only held in memory for a minute. It never goes in the log.
"""

import time
from collections import OrderedDict, deque
from itertools import count
from typing import Any, NamedTuple

from tasktrail.adapters.server.shares import Shares
from tasktrail.adapters.server.waiting import Watchers, wait_at_most
from tasktrail.commands.jobs.guards import LeaseCommand
from tasktrail.domain import limits
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.wire.messages import Base64Digest, Count, Name, Query, Text, WaitTimeout

_KEPT_S = 60
_PIECE_CHARS = 300
"""The overhead that each piece is charged for, on top of the length of its text."""
_PAGE_CHARS = limits.PAGE_BYTES // 6
"""JSON can take six bytes for a character."""


class SendText(LeaseCommand):
    """Pass text to the watchers of a call's tree. It is not recorded in the log."""

    tree_id: Name
    node_id: Base64Digest
    text: Text
    attempt: Count = 1
    """Raise this to replace the text that was sent before under this lease."""


class WatchText(Query):
    """Wait for text from a tree's calls after `cursor`. Text is kept for one minute."""

    tree_id: Name
    cursor: Count = 0
    timeout_s: WaitTimeout = limits.DEFAULT_WAIT_S


class _Piece(NamedTuple):
    number: int
    at: float
    sender: Caller
    tree_id: str
    node_id: str
    attempt: str
    text: str


class LiveText:
    def __init__(self) -> None:
        # Numbers start from the clock, so that a cursor from before a restart still works.
        self._numbers = count(time.time_ns() // 1000)
        self._pieces: OrderedDict[int, _Piece] = OrderedDict()
        """By number, so the oldest is first, here and in the next two."""
        self._trees: dict[str, deque[_Piece]] = {}
        self._owners: dict[str, deque[_Piece]] = {}
        self._room = Shares(limits.LIVE_TEXT_CHARS)
        self._watchers = Watchers()
        self._is_stopping = False

    def add(self, sender: Caller, sent: SendText) -> None:
        # A new lease runs the tool from its top, so that is a new attempt too.
        attempt = f"{sent.token}.{sent.attempt}"
        number, now = next(self._numbers), time.monotonic()
        piece = _Piece(number, now, sender, sent.tree_id, sent.node_id, attempt, sent.text)
        while self._pieces and self._oldest().at < now - _KEPT_S:
            self._forget(self._oldest())
        # An owner whose share is full loses its own oldest text.
        chars = len(piece.text) + _PIECE_CHARS
        while not self._room.take(sender.name, chars, by_force=not self._pieces):
            own = self._owners.get(sender.name)
            self._forget(own[0] if own else self._oldest())
        self._pieces[number] = piece
        self._trees.setdefault(piece.tree_id, deque()).append(piece)
        self._owners.setdefault(sender.name, deque()).append(piece)
        self._watchers.notify(sent.tree_id, piece)

    def _oldest(self) -> _Piece:
        return next(iter(self._pieces.values()))

    def _forget(self, piece: _Piece) -> None:
        del self._pieces[piece.number]
        self._room.give_back(piece.sender.name, len(piece.text) + _PIECE_CHARS)
        for lines, key in ((self._trees, piece.tree_id), (self._owners, piece.sender.name)):
            lines[key].remove(piece)
            if not lines[key]:
                del lines[key]

    def answer_now(self) -> None:
        """End every wait, and begin no more, because the server is stopping."""
        self._is_stopping = True
        self._watchers.notify_all()

    async def watch(self, caller: Caller, query: WatchText) -> None:
        """Wait until there may be something to read, or the time is up."""
        if not (self._is_stopping or self.read(caller, query)["items"]):
            with self._watchers.watching(query.tree_id) as news:
                await wait_at_most(news, query.timeout_s)

    def read(self, caller: Caller, query: WatchText) -> dict[str, Any]:
        items, cursor, room = [], query.cursor, _PAGE_CHARS
        for piece in self._trees.get(query.tree_id, ()):
            sender = piece.sender
            if piece.number > query.cursor and caller.may_read(sender.name, sender.restriction):
                if (room := room - len(piece.text) - _PIECE_CHARS) < 0:
                    break
                items.append(
                    {"node_id": piece.node_id, "attempt": piece.attempt, "text": piece.text}
                )
                cursor = piece.number
        return {"items": items, "cursor": cursor}
