"""The table `tombstones`: a keyed hash of the name of each forgotten job, tree, task and so on.

A name can hold a person's name, or follow from a key that does. The hash lets the writer refuse the
name later, and tells nothing to whoever lacks the store's own key.
"""

import hmac
import secrets
from collections.abc import Collection

from sqlalchemy import Connection, select

from tasktrail.adapters.store.tables import META, TOMBSTONES
from tasktrail.projections.engine import bulk

KEY_NAME = "tombstone_key"


def stored_key(connection: Connection) -> bytes | None:
    text = connection.scalar(select(META.c.value).filter_by(name=KEY_NAME))
    return bytes.fromhex(text) if text else None


def store_key(connection: Connection, key: bytes) -> bytes:
    connection.execute(META.insert().values(name=KEY_NAME, value=key.hex()))
    return key


def hash_of(key: bytes, stream: str) -> int:
    return int.from_bytes(hmac.digest(key, stream.encode(), "sha256")[:8], signed=True)


def add(connection: Connection, streams: Collection[str], listing: int) -> None:
    """`listing` is the version of the `data.forgotten` that has the streams' first events."""
    if streams:
        key = stored_key(connection) or store_key(connection, secrets.token_bytes(32))
        hashes = {hash_of(key, stream) for stream in streams}
        connection.execute(TOMBSTONES.delete().where(TOMBSTONES.c.hash.in_(hashes)))
        bulk.insert(connection, TOMBSTONES, [(one, listing) for one in hashes])
