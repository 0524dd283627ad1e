"""Looks at a store from outside: its bytes, and its rows."""

import subprocess
from pathlib import Path

from infra.servers import program
from tasktrail.adapters.store.database import Store


def all_bytes(db):
    """Each file of a SQLite store, or a dump of a PostgreSQL database, by name."""
    if db.startswith("sqlite"):
        path = Path(db.removeprefix("sqlite:///"))
        # Another process reads them, since closing a file would drop this one's locks on it.
        files = path.parent.glob(f"{path.name}*")
        return {one.name: subprocess.run(["cat", one], capture_output=True).stdout for one in files}
    return {
        "dump": subprocess.run([program("pg_dump"), db], capture_output=True, check=True).stdout
    }


def holding(db, text):
    """The names of the files that hold this text. A dump has the log's events in hex."""
    spellings = (text.encode(), text.encode().hex().encode())
    return [name for name, data in all_bytes(db).items() if any(one in data for one in spellings)]


def rows_of(db):
    with Store(db) as store:
        return {row[0]: row for row in store.log.recorder.rows(None, 10**9)}


async def assert_sound(client):
    """The chain verifies, and the live projections equal rebuilt ones."""
    report = await client.audit.verify()
    assert report.ok, report.fault
    assert (await client.projections.verify()).differences == []


async def erased(client, **selector):
    """Erases, and waits until the erasure has finished."""
    erasure = await client.data.erase(reason="request 7", **selector)
    await client.data.wait(erasure.erasure_id)
    return erasure
