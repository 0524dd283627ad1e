"""Large values and files, stored in parts under their SHA-256.

A client first sends one as an upload, which only that client can use and which expires. It is
copied to the blobs when the writer commits an event that names it, and stays while one does.

A blob that perhaps no event names is listed as *loose*, and is deleted if that proves true. It gets
a new mark each time, and only whoever has seen that mark can take it off the list. So a verdict
that comes late, as from a server that was frozen, cannot undo what has happened since.
"""

import hashlib
import secrets
from collections.abc import Collection, Mapping

from sqlalchemy import Connection, func, select, tuple_

from tasktrail.adapters.store.tables import BLOBS, EVENTS, LOOSE_BLOBS, UPLOADS
from tasktrail.adapters.store.transactions import EngineTransactions
from tasktrail.domain import limits
from tasktrail.domain.wire.errors import TasktrailError

Marks = dict[str, int]
"""The marks of some loose blobs, by digest."""


def mark_loose(connection: Connection, digests: Collection[str]) -> Marks:
    marks = dict.fromkeys(digests, secrets.randbits(63))
    if marks:
        connection.execute(LOOSE_BLOBS.delete().where(LOOSE_BLOBS.c.digest.in_(marks)))
        rows = [{"digest": digest, "mark": mark} for digest, mark in marks.items()]
        connection.execute(LOOSE_BLOBS.insert(), rows)
    return marks


def insert_blob(connection: Connection, digest: str, data: bytes) -> bool:
    """Store a blob, and return True, unless it is there already."""
    if connection.execute(select(BLOBS.c.part).filter_by(digest=digest).limit(1)).first():
        return False
    size = limits.BLOB_PART_BYTES
    rows = [
        {"digest": digest, "part": part, "data": data[start : start + size]}
        for part, start in enumerate(range(0, len(data), size))
    ]
    connection.execute(BLOBS.insert(), rows)
    return True


class Blobs:
    def __init__(self, transactions: EngineTransactions) -> None:
        self._transactions = transactions

    def store(self, blobs: Mapping[str, bytes], position: int | None = None) -> Marks:
        """Store blobs for an event to come. Returns the marks of those that no event may name.

        A new blob is loose until `keep` is called, so that a crash leaves none that nothing can
        find. Nothing is stored if the log has reached `position`: a writer that has been deposed
        could bring back what its successor has erased.
        """
        loose, newest = LOOSE_BLOBS.c.digest, select(func.max(EVENTS.c.notification_id))
        with self._transactions.altering() as connection:
            if position is not None and (connection.scalar(newest) or 0) >= position:
                return {}
            new = {one for one, data in blobs.items() if insert_blob(connection, one, data)}
            # With a new mark, an erasure that is under way leaves them for the event to come.
            listed = connection.scalars(select(loose).where(loose.in_(blobs)))
            return mark_loose(connection, new.union(listed))

    def keep(self, marks: Marks) -> None:
        """An event names these blobs now."""
        with self._transactions.altering() as connection:
            entries = tuple_(LOOSE_BLOBS.c.digest, LOOSE_BLOBS.c.mark).in_(list(marks.items()))
            connection.execute(LOOSE_BLOBS.delete().where(entries))

    def loosen(self, digests: Collection[str]) -> None:
        """List these blobs for deletion, in case no event names them."""
        for digest in digests:
            with self._transactions.altering() as connection:
                mark_loose(connection, [digest])

    def loose(self) -> Marks:
        with self._transactions.reading() as connection:
            return {row.digest: row.mark for row in connection.execute(LOOSE_BLOBS.select())}

    def settle_loose(self, marks: Marks, named: Collection[str]) -> None:
        """Take blobs off the list, and delete those that no event names."""
        for digest, mark in marks.items():
            with self._transactions.altering() as connection:
                entry = LOOSE_BLOBS.delete().filter_by(digest=digest, mark=mark)
                if connection.execute(entry).rowcount and digest not in named:
                    connection.execute(BLOBS.delete().filter_by(digest=digest))

    def delete_uploads(self, upto: int) -> None:
        """Delete those made up to this time. Nothing says whose data an upload holds."""
        old = select(*UPLOADS.primary_key).where(UPLOADS.c.at <= upto)
        with self._transactions.reading() as connection:
            parts = connection.execute(old).mappings().all()
        for part in parts:
            with self._transactions.altering() as connection:
                connection.execute(UPLOADS.delete().filter_by(**part).where(UPLOADS.c.at <= upto))

    def delete_upload(self, principal: str, digest: str, upto: int) -> None:
        its_parts = UPLOADS.delete().filter_by(principal=principal, digest=digest)
        with self._transactions.altering() as connection:
            connection.execute(its_parts.where(UPLOADS.c.at <= upto))

    def upload_parts(self) -> list[tuple[str, str, int, int, int]]:
        """The principal, digest, number, time and size of every part, oldest first."""
        parts = select(*UPLOADS.primary_key, UPLOADS.c.at, func.length(UPLOADS.c.data))
        with self._transactions.reading() as connection:
            return [tuple(row) for row in connection.execute(parts.order_by(UPLOADS.c.at))]

    def whole(self, digest: str) -> bytes | None:
        parts = select(BLOBS.c.data).filter_by(digest=digest).order_by(BLOBS.c.part)
        with self._transactions.reading() as connection:
            return b"".join(connection.scalars(parts)) or None

    def part(self, digest: str, part: int) -> bytes | None:
        with self._transactions.reading() as connection:
            data: bytes | None = connection.scalar(
                select(BLOBS.c.data).filter_by(digest=digest, part=part)
            )
            return data

    def upload(self, principal: str, digest: str, part: int, data: bytes, now: int) -> None:
        key = {"principal": principal, "digest": digest, "part": part}
        with self._transactions.altering() as connection:
            connection.execute(UPLOADS.delete().filter_by(**key))
            connection.execute(UPLOADS.insert().values(**key, at=now, data=data))

    def uploaded(self, principal: str, digest: str, max_bytes: int) -> bytes:
        """Join and check the parts that this principal has sent.

        Other principals' uploads are never read, so knowing a digest gives no access.
        """
        parts = select(UPLOADS.c.data).filter_by(principal=principal, digest=digest)
        with self._transactions.reading() as connection:
            size = connection.scalar(parts.with_only_columns(func.sum(func.length(UPLOADS.c.data))))
            if (size or 0) > max_bytes:
                message = f"the upload is larger than {max_bytes // limits.MIB} MiB"
                raise TasktrailError("too_large", message)
            data = b"".join(connection.scalars(parts.order_by(UPLOADS.c.part)))
        if not data or hashlib.sha256(data).hexdigest() != digest:
            problem = "do not add up to it" if data else "are not there"
            message = f"the parts of upload {digest} {problem}; send each with blob.put"
            raise TasktrailError("invalid", message, reason="upload_missing")
        return data
