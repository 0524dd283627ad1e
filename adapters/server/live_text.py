"""Text on its way from a running call to those who watch its tree. None of it is stored."""

import asyncio
import time
from collections import OrderedDict, deque
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple

from tasktrail.commands.jobs.guards import LeaseCommand
from tasktrail.domain import limits
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.wire.messages import Base64Digest, Count, Name, Query, Text, WaitTimeout

_KEPT_CHARS = 32_000_000
_KEPT_S = 60
_PIECE_CHARS = 300
"""What a piece costs beyond its text."""
_PAGE_CHARS = limits.PAGE_BYTES // 6
"""JSON can take six bytes for a character."""


class SendText(LeaseCommand):
    """Pass text to the watchers of a call's tree. It is not recorded in the log."""

    tree_id: Name
    node_id: Base64Digest
    text: Text


class WatchText(Query):
    """The text of a tree's calls since `cursor`, as soon as there is any. It is kept a minute."""

    tree_id: Name
    cursor: Count = 0
    timeout_s: WaitTimeout = limits.DEFAULT_WAIT_S


class _Piece(NamedTuple):
    number: int
    at: float
    sender: Caller
    node_id: str
    text: str


class LiveText:
    def __init__(self) -> None:
        # From the clock, so that a cursor of an earlier server is behind every piece of this one.
        self._numbers = count(time.time_ns() // 1000)
        self._trees: OrderedDict[str, deque[_Piece]] = OrderedDict()
        self._chars = 0
        self._watchers: dict[str, set[asyncio.Event]] = {}

    def add(self, sender: Caller, sent: SendText) -> None:
        piece = _Piece(next(self._numbers), time.monotonic(), sender, sent.node_id, sent.text)
        self._trees.setdefault(sent.tree_id, deque()).append(piece)
        self._trees.move_to_end(sent.tree_id)
        self._chars += len(piece.text) + _PIECE_CHARS
        self._forget(sent.tree_id, piece.at)
        while self._forget(next(iter(self._trees)), piece.at):
            pass
        for news in self._watchers.get(sent.tree_id, ()):
            news.set()

    def _forget(self, tree_id: str, now: float) -> bool:
        """True if nothing of the tree is left."""
        pieces = self._trees[tree_id]
        while pieces and (pieces[0].at < now - _KEPT_S or self._chars > _KEPT_CHARS):
            if pieces[0].at == now:
                break
            self._chars -= len(pieces.popleft().text) + _PIECE_CHARS
        if not pieces:
            del self._trees[tree_id]
        return not pieces

    def answer_now(self) -> None:
        for watchers in self._watchers.values():
            for news in watchers:
                news.set()

    async def watch(self, caller: Caller, query: WatchText) -> None:
        """Until there may be something to read."""
        if self.read(caller, query)["items"]:
            return
        news = asyncio.Event()
        self._watchers.setdefault(query.tree_id, set()).add(news)
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(news.wait(), query.timeout_s)
        finally:
            self._watchers[query.tree_id].discard(news)
            if not self._watchers[query.tree_id]:
                del self._watchers[query.tree_id]

    def read(self, caller: Caller, query: WatchText) -> dict[str, Any]:
        items, cursor, room = [], query.cursor, _PAGE_CHARS
        for piece in self._trees.get(query.tree_id, ()):
            sender = piece.sender
            if piece.number > query.cursor and caller.may_read(sender.name, sender.restriction):
                if (room := room - len(piece.text) - _PIECE_CHARS) < 0:
                    break
                items.append({"node_id": piece.node_id, "text": piece.text})
                cursor = piece.number
        return {"items": items, "cursor": cursor}
