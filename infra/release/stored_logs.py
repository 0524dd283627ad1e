"""The log of a release, as that release left it on disk, with its snapshots and projections."""

import asyncio
import gzip
import io
import json
import subprocess
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from infra.release import scenario
from infra.release.app import app
from infra.servers import Postgres, program
from tasktrail.adapters.store.database import Store
from tasktrail.adapters.store.exports.archive import export_log, import_log
from tasktrail.domain.log.events import event_types
from tasktrail.testing import engine

FOLDER = Path(__file__).parent / "logs"
_SQLITE_FILES = ("sqlite", "sqlite-projections")


@dataclass(frozen=True)
class StoredLog:
    folder: Path

    def _read(self, name: str) -> bytes:
        return gzip.decompress((self.folder / f"{name}.gz").read_bytes())

    def notes(self) -> Any:
        """What `scenario.run` returned, and the `event_forms` of that release as `events`."""
        return json.loads((self.folder / "notes.json").read_bytes())

    def export(self) -> list[str]:
        return list(io.StringIO(self._read("export.jsonl").decode()))

    def restore_sqlite(self, folder: Path) -> str:
        for name in _SQLITE_FILES:
            (folder / name).write_bytes(self._read(name))
        return f"sqlite:///{folder / _SQLITE_FILES[0]}"

    def restore_postgres(self, url: str) -> str:
        command = [program("psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--dbname", url]
        subprocess.run(
            command, input=self._read("postgres.sql"), stdout=subprocess.DEVNULL, check=True
        )
        return url


def stored_logs() -> list[StoredLog]:
    return [StoredLog(notes.parent) for notes in sorted(FOLDER.glob("*/notes.json"))]


def event_forms() -> list[list[Any]]:
    """The name, the version and the fields of each event type, as it is written now."""
    return [
        [name, len(body.upcasters) + 1, sorted(body.model_fields)]
        for name, body in sorted(event_types().items())
    ]


def write(folder: Path) -> None:
    """Run the scenario on SQLite, and move that log to PostgreSQL as a user would.

    It replaces what is in the folder. `Releases.write_log` knows whether that is allowed.
    """
    with TemporaryDirectory() as scratch:
        db = f"sqlite:///{scratch}/{_SQLITE_FILES[0]}"
        with _on_no_machine():
            notes = asyncio.run(scenario.run(db))
        export = io.BytesIO()
        with Store(db) as store:
            export_log(store, export)
        assert not list(Path(scratch).glob("*-wal")), "SQLite has not closed its files"
        files = {name: Path(scratch, name).read_bytes() for name in _SQLITE_FILES}
    files["export.jsonl"] = export.getvalue()
    files["postgres.sql"] = _as_postgres_dump(export.getvalue(), notes["now"])
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / f"{name}.gz").write_bytes(gzip.compress(data, mtime=0))
    (folder / "notes.json").write_text(_one_item_a_line(notes | {"events": event_forms()}))


@contextmanager
def _on_no_machine() -> Iterator[None]:
    """A log stays in the project for good, so keep its maker's host name and folder out of it."""
    checkout, format_exception = f"{FOLDER.parents[2]}/", traceback.format_exception

    def with_relative_paths(*arguments: Any) -> list[str]:
        return [line.replace(checkout, "") for line in format_exception(*arguments)]

    with (
        patch("socket.gethostname", return_value="host"),
        patch("traceback.format_exception", with_relative_paths),
    ):
        yield


def _as_postgres_dump(export: bytes, now: str) -> bytes:
    async def serve(db: str) -> None:
        async with engine(app, db=db, now=datetime.fromisoformat(now)) as running:
            await running.client.projections.rebuild()

    with Postgres("fsync=off") as postgres:
        db = postgres.new_database()
        with Store(db, create=True) as store:
            import_log(store, io.StringIO(export.decode()))
        asyncio.run(serve(db))
        return subprocess.check_output([program("pg_dump"), "--no-owner", db])


def _one_item_a_line(notes: dict[str, Any]) -> str:
    """JSON in which each item of a list has a line."""

    def as_json(value: Any) -> str:
        if isinstance(value, list):
            return "[\n" + ",\n".join(map(json.dumps, value)) + "\n]"
        return json.dumps(value)

    members = (f'"{name}": {as_json(value)}' for name, value in notes.items())
    return "{\n" + ",\n".join(members) + "\n}\n"
