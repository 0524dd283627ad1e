"""The disk that uploads take: a share for each account, and their expiry.

The server also notes what each upload will cost to decode, so that a request which names one can
be refused without reading it.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, takewhile
from typing import NamedTuple

from tasktrail.adapters.server import shares, uploads
from tasktrail.adapters.server.shares import Account, Pool, Portion, Turns, give_back
from tasktrail.adapters.store.blobs import Blobs
from tasktrail.domain import limits
from tasktrail.domain.wire import times
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.weights import Weight, weigh

logger = logging.getLogger(__name__)

_EXPIRY_EVERY_S = 60
_LEAST_PART_BYTES = 64 * limits.KIB
"""A smaller part counts as this much, which bounds the number of parts."""
_MOST_MEMORY_FOR_A_BYTE = 64

_Key = tuple[str, str]
"""The principal and the digest."""


class _Part(NamedTuple):
    portion: Portion
    size: int
    weight: Weight


@dataclass(slots=True)
class _Holder:
    """The uploads of one account, oldest first."""

    uploads: dict[_Key, None] = field(default_factory=dict)
    used: dict[_Key, None] = field(default_factory=dict)
    """Those that a command has named."""
    size: int = 0


@dataclass(slots=True)
class _Upload:
    account: str
    at: int
    parts: dict[int, _Part] = field(default_factory=dict)
    users: int = 0
    """How many requests are writing or reading it now."""


class UploadSpace:
    def __init__(self, blobs: Blobs, clock: Callable[[], int]) -> None:
        self._blobs = blobs
        self._clock = clock
        self._pool = Pool("the disk for uploads", limits.UPLOADED_BYTES)
        self._uploads: dict[_Key, _Upload] = {}
        self._holders: defaultdict[str, _Holder] = defaultdict(_Holder)
        self._threads = Turns("tasktrail-uploads", 3, each=2)

    def load(self) -> None:
        """Count what an earlier server has left. Call it before the first request."""
        for principal, digest, number, at, size in self._blobs.upload_parts():
            upload = self._touch((principal, digest), principal, at)
            portion = self._pool.take_by_force(Account(principal), max(size, _LEAST_PART_BYTES))
            weight = Weight(size * _MOST_MEMORY_FOR_A_BYTE, 0)
            self._add(upload, number, _Part(portion, size, weight))

    async def put(self, account: Account, principal: str, command: uploads.PutBlob) -> None:
        size = min(len(command.data) * 3 // 4, limits.BLOB_PART_BYTES)
        portion = await self._make_room(account, max(size, _LEAST_PART_BYTES))
        key, now = (principal, command.digest), self._clock()
        upload = self._touch(key, account.name, now)
        upload.users += 1
        try:
            weight = await self._threads.run(
                lambda: weigh(uploads.put(self._blobs, principal, command, now))
            )
        except BaseException:
            give_back(portion)
            if not upload.parts and upload.users == 1:
                self._forget(key)
            raise
        finally:
            upload.users -= 1
        self._add(upload, command.part, _Part(portion, size, weight))

    def _touch(self, key: _Key, account: str, at: int) -> _Upload:
        """Make it the newest upload of its account, and an unused one."""
        upload = self._uploads.setdefault(key, _Upload(account, at))
        upload.at, holder = max(upload.at, at), self._holders[upload.account]
        holder.used.pop(key, None)
        holder.uploads[key] = holder.uploads.pop(key, None)
        return upload

    def _add(self, upload: _Upload, number: int, part: _Part) -> None:
        holder = self._holders[upload.account]
        if replaced := upload.parts.get(number):
            give_back(replaced.portion)
            holder.size -= replaced.portion[2]
        upload.parts[number] = part
        holder.size += part.portion[2]

    def _forget(self, key: _Key) -> _Upload:
        upload = self._uploads.pop(key)
        holder = self._holders[upload.account]
        for part in upload.parts.values():
            give_back(part.portion)
            holder.size -= part.portion[2]
        holder.used.pop(key, None)
        del holder.uploads[key]
        if not holder.uploads:
            del self._holders[upload.account]
        return upload

    async def _delete(self, key: _Key) -> None:
        """The upload counts until its rows have gone. If it is sent again meanwhile, it stays."""
        upload = self._uploads[key]
        at = upload.at
        upload.users += 1
        try:
            await self._threads.run(partial(self._blobs.delete_upload, *key, at))
        finally:
            upload.users -= 1
        if upload.at == at and not upload.users:
            self._forget(key)

    async def _make_room(self, account: Account, size: int) -> Portion:
        while True:
            try:
                return self._pool.take(account, size)
            except TasktrailError:
                if (key := self._spare(account)) is None:
                    raise
            await self._delete(key)

    def _spare(self, account: Account) -> _Key | None:
        """An upload that has been used or has lain for long. A smaller holder loses none."""
        own_size = own.size if (own := self._holders.get(account.name)) else 0
        long_ago = self._clock() - times.span(limits.UPLOAD_SAFE_S)
        larger = [holder for holder in self._holders.values() if holder.size >= own_size]
        for holder in sorted(larger, key=lambda holder: -holder.size):
            old = takewhile(lambda key: self._uploads[key].at < long_ago, holder.uploads)
            for key in chain(holder.used, old):
                if not self._uploads[key].users:
                    return key
        return None

    def cost(self, principal: str, digest: str) -> tuple[int, Weight]:
        """The upload's size and weight. One that was sent with `--db` is taken to be heavy."""
        upload = self._uploads.get((principal, digest))
        if upload is None:
            return limits.FILE_BYTES, Weight(limits.QUEUED_BYTES, 0)
        parts = upload.parts.values()
        memory = sum(part.weight.memory for part in parts)
        marks = sum(part.weight.marks for part in parts)
        return sum(part.size for part in parts), Weight(memory, marks)

    @contextmanager
    def using(self, principal: str, digests: list[str]) -> Iterator[None]:
        """Keep these uploads during the block. Afterwards they may make room for newer ones."""
        keys = [(principal, digest) for digest in digests]
        found = {key: self._uploads[key] for key in keys if key in self._uploads}
        for upload in found.values():
            upload.users += 1
        is_used = True
        try:
            yield
        except TasktrailError as error:
            is_used = error.reason != shares.REASON  # Otherwise the command will come again.
            raise
        finally:
            for key, upload in found.items():
                upload.users -= 1
                if is_used:
                    self._holders[upload.account].used[key] = None

    async def expire(self) -> None:
        upto = self._clock() - times.span(limits.UPLOAD_KEPT_S)
        for key, upload in list(self._uploads.items()):
            if upload.at < upto and not upload.users and self._uploads.get(key) is upload:
                await self._delete(key)

    async def run(self) -> None:
        while True:
            try:
                await self.expire()
            except Exception as error:
                logger.warning("old uploads stay for now: %s", error)
            await asyncio.sleep(_EXPIRY_EVERY_S)

    def close(self) -> None:
        self._threads.close()
