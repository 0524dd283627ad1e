"""The table `forgotten`: the digests of forgotten events, and the hashes of forgotten commits.

A row for each would cost more than the hash itself, so a row holds those of 32 positions.
"""

import struct
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from sqlalchemy import Connection

from tasktrail.adapters.store.tables import FORGOTTEN
from tasktrail.domain.log.reader import Remnant
from tasktrail.domain.wire.paging import batched
from tasktrail.projections.engine import bulk

BUCKET = 32
_ENTRY = struct.Struct(">BI32s")
"""The last position's offset in its bucket, how many positions come before it, and the hash."""
_BUCKETS_AT_ONCE = 500


def _unpacked(bucket: int, data: bytes) -> Iterator[Remnant]:
    # Bytes that are no whole entry are left out, so that `verify` reports the position as missing.
    for offset, before, digest in _ENTRY.iter_unpack(data[: len(data) - len(data) % _ENTRY.size]):
        last = bucket * BUCKET + offset
        yield Remnant(last - before, last, digest)


def between(connection: Connection, after: int, upto: int) -> list[Remnant]:
    """The remnants that end after one position, and at or before another."""
    wanted = FORGOTTEN.select().where(FORGOTTEN.c.bucket.between(after // BUCKET, upto // BUCKET))
    rows = connection.execute(wanted.order_by(FORGOTTEN.c.bucket))
    return [one for row in rows for one in _unpacked(*row) if after < one.last <= upto]


class Edit:
    """Changes some remnants within one transaction."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._loaded: set[int] = set()
        self.by_last: dict[int, Remnant] = {}

    def load(self, positions: Iterable[int]) -> None:
        """Call this for each position that is about to be read or changed in `by_last`."""
        buckets = {position // BUCKET for position in positions} - self._loaded
        self._loaded |= buckets
        for some in batched(buckets, _BUCKETS_AT_ONCE):
            for row in self._connection.execute(
                FORGOTTEN.select().where(FORGOTTEN.c.bucket.in_(some))
            ):
                self.by_last |= {one.last: one for one in _unpacked(*row)}

    def add(self, remnants: Collection[Remnant]) -> None:
        self.load(one.last for one in remnants)
        self.by_last |= {one.last: one for one in remnants}

    def save(self) -> None:
        data: dict[int, bytes] = defaultdict(bytes)
        for first, last, digest in sorted(self.by_last.values()):
            data[last // BUCKET] += _ENTRY.pack(last % BUCKET, last - first, digest)
        for some in batched(self._loaded, _BUCKETS_AT_ONCE):
            self._connection.execute(FORGOTTEN.delete().where(FORGOTTEN.c.bucket.in_(some)))
        if data:
            bulk.insert(self._connection, FORGOTTEN, list(data.items()))
