"""Large values. They arrive as uploads, and become blobs when a committed event names them."""

import hashlib
from collections.abc import Iterator, Mapping

from sqlalchemy import Connection, func, select

from tasktrail.adapters.store.tables import BLOBS, UPLOADS
from tasktrail.adapters.store.transactions import EngineTransactions
from tasktrail.domain import limits
from tasktrail.domain.wire import times
from tasktrail.domain.wire.errors import TasktrailError


def parts_of(data: bytes) -> Iterator[tuple[int, bytes]]:
    size = limits.BLOB_PART_BYTES
    return enumerate(data[start : start + size] for start in range(0, len(data), size))


def insert_blob(connection: Connection, digest: str, data: bytes) -> None:
    if connection.execute(select(BLOBS.c.part).filter_by(digest=digest).limit(1)).first() is None:
        rows = [{"digest": digest, "part": part, "data": piece} for part, piece in parts_of(data)]
        connection.execute(BLOBS.insert(), rows)


class Blobs:
    def __init__(self, transactions: EngineTransactions) -> None:
        self._transactions = transactions

    def store(self, blobs: Mapping[str, bytes]) -> None:
        with self._transactions.altering() as connection:
            for digest, data in blobs.items():
                insert_blob(connection, digest, data)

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
        place = {"principal": principal, "digest": digest, "part": part}
        expired = UPLOADS.c.at < now - times.span(limits.UPLOAD_KEPT_S)
        with self._transactions.altering() as connection:
            connection.execute(UPLOADS.delete().where(expired))
            connection.execute(UPLOADS.delete().filter_by(**place))
            connection.execute(UPLOADS.insert().values(**place, at=now, data=data))

    def uploaded(self, principal: str, digest: str, most: int) -> bytes:
        """Only what this principal has sent itself, so that knowing a digest gives no access."""
        parts = select(UPLOADS.c.data).filter_by(principal=principal, digest=digest)
        with self._transactions.reading() as connection:
            size = connection.scalar(parts.with_only_columns(func.sum(func.length(UPLOADS.c.data))))
            if (size or 0) > most:
                message = f"the upload is larger than {most // limits.MIB} MiB"
                raise TasktrailError("too_large", message)
            data = b"".join(connection.scalars(parts.order_by(UPLOADS.c.part)))
        if not data or hashlib.sha256(data).hexdigest() != digest:
            problem = "do not add up to it" if data else "are not there"
            message = f"the parts of upload {digest} {problem}; send each with blob.put"
            raise TasktrailError("invalid", message, reason="upload_missing")
        return data
