"""Signing the certificates of erasures.

Whoever can write to the database could make up an `erasure.finished` there. So the server signs a
stored seal only after it has followed the chain from that seal to one that it has in memory.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import orjson
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tasktrail.adapters.store.database import Store
from tasktrail.adapters.store.exports.certificates import certificate_lines, commit_leading_to
from tasktrail.domain.log import chain
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.heads import SignedHead
from tasktrail.projections.audit.verification import KeptHead

Certificate = list[dict[str, Any]]
_REMEMBERED = 256


class Certifier:
    def __init__(self, store: Store, key: Ed25519PrivateKey) -> None:
        self._store = store
        self._key = key
        # The way from an old erasure is long, and must not hold up the threads that answer queries.
        self._threads = ThreadPoolExecutor(2, "tasktrail-certifier")
        self._asked: dict[int, asyncio.Future[Certificate]] = {}
        self._is_open = True

    async def certify(
        self, finished: Event, newest_seal: Event, now: int, wait_s: float
    ) -> Certificate | None:
        """Gives None if the check takes longer. It then goes on, for whoever asks again."""
        position = finished.position
        if (making := self._asked.get(position)) is None:
            loop = asyncio.get_running_loop()
            making = loop.run_in_executor(self._threads, self._make, finished, newest_seal, now)
            making.add_done_callback(lambda done: done.cancelled() or done.exception())
            self._asked[position] = making
            if len(self._asked) > _REMEMBERED:
                del self._asked[next(iter(self._asked))]
        await asyncio.wait([making], timeout=wait_s)
        if not making.done():
            return None
        if making.exception():
            self._asked.pop(position, None)
        return making.result()

    def _make(self, finished: Event, newest_seal: Event, now: int) -> Certificate:
        trusted = KeptHead.parse(chain.spell_head(newest_seal))
        commit = commit_leading_to(trusted, self._store.log, finished, lambda: self._is_open)
        assert commit.seal
        head = SignedHead.sign(commit.seal, self._store.namespace, self._key, now)
        return [orjson.loads(line) for line in certificate_lines(commit, finished.position, head)]

    def close(self) -> None:
        self._is_open = False
        self._threads.shutdown(cancel_futures=True)
