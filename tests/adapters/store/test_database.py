import asyncio
import io
import json
import secrets
import sqlite3
from contextlib import closing, suppress

import psycopg
import pytest

from tasktrail import embedded
from tasktrail.adapters.server.direct import DirectTransport
from tasktrail.adapters.server.server import Server
from tasktrail.adapters.store.database import Store
from tasktrail.adapters.store.exports.archive import check_export, export_log, import_log
from tasktrail.projections.catalog import PROJECTIONS
from tasktrail.projections.engine import projector
from tests.support.bare_writer import BareWriter
from tests.support.database import on_log
from tests.support.expecting import eventually, everything, refused, spawned

FORMAT = "SELECT value FROM meta WHERE name = 'format_version'"
SET_FORMAT = "UPDATE meta SET value = :version WHERE name = 'format_version'"


def test_a_newer_format_is_refused_clearly(db):
    Store(db, create=True).close()
    assert on_log(db, FORMAT) == [("2",)]
    on_log(db, SET_FORMAT, version="3")
    with refused("conflict", "format version 3", reason="newer_format"):
        Store(db, create=True)


async def test_a_standby_does_not_take_over_a_store_that_a_newer_release_has_marked(db):
    with Store(db, create=True) as store:
        on_log(db, SET_FORMAT, version="3")
        with refused("conflict", reason="newer_format"):
            async with Server(store):
                pass
        assert store.log.size() == 0


async def test_an_older_format_is_raised_by_a_writer_and_by_nothing_else(app, db):
    BareWriter(db).close()
    on_log(db, SET_FORMAT, version="1")
    with Store(db, create=True) as store:
        await DirectTransport(store, "local").send("query.job.list", b"{}")
        export = io.BytesIO()
        export_log(store, export)
        lines = export.getvalue().decode().splitlines(keepends=True)
        with refused("conflict", "already holds events"):
            import_log(store, lines)
    assert on_log(db, FORMAT) == [("1",)]
    assert json.loads(lines[0])["format_version"] == 1 and check_export(lines).ok

    async with embedded(app, db):
        assert on_log(db, FORMAT) == [("2",)]


async def test_a_new_sqlite_store_is_its_owners_alone_and_an_old_one_keeps_its_mode(
    app, sqlite_db, tmp_path, usual_umask
):
    async def modes():
        async with embedded(app, sqlite_db) as client:
            await client.jobs.list()
            return {file.name: file.stat().st_mode & 0o777 for file in tmp_path.iterdir()}

    databases = ("trail.db", "trail.db-projections")
    names = ["trail.db-writer", *(one + end for one in databases for end in ("", "-wal", "-shm"))]
    assert await modes() == dict.fromkeys(names, 0o600)

    (tmp_path / "trail.db").chmod(0o640)
    for file in tmp_path.glob("trail.db-*"):
        file.unlink()
    assert await modes() == dict.fromkeys(names, 0o640)


def test_every_sqlite_connection_flushes_the_drives_cache(sqlite_db):
    with Store(sqlite_db, create=True) as store:
        assert store.log.recorder.fetch("PRAGMA fullfsync") == [(1,)]
        assert store.log.recorder.fetch("PRAGMA synchronous") == [(2,)]
        for transactions in (store.transactions, store.generations.transactions):
            with transactions.reading() as connection:
                assert connection.exec_driver_sql("PRAGMA fullfsync").scalar() == 1


def test_looking_for_a_log_does_not_make_one(db, tmp_path):
    with refused("not_found", "there is no log"):
        Store(db)
    assert list(tmp_path.iterdir()) == []


def test_what_is_not_a_store_is_refused_and_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("not a database, " * 100)
    with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
        shop.execute("CREATE TABLE events (name)")
    for url, saying in {
        "trail.db": "sqlite:///FILE",
        "mysql://localhost/x": "sqlite:///FILE",
        "sqlite:///:memory:": "must be a file",
        f"sqlite:///{tmp_path}/no/such.db": "does not exist",
        f"sqlite:///{tmp_path}/notes.txt": "not a database",
        f"sqlite:///{tmp_path}/shop.db": "not a Tasktrail store",
        "postgresql://127.0.0.1/x?nonsense=1": "nonsense",
    }.items():
        with refused("invalid", saying):
            Store(url, create=True)
    assert (tmp_path / "notes.txt").read_text() == "not a database, " * 100


def test_namespaces_are_apart(postgres_db, sqlite_db):
    names = ["default", "a-b", "n" * 63 + "1", "n" * 63 + "2"]
    log_ids = set()
    for name in names * 2:
        with Store(postgres_db, name, create=True) as store:
            log_ids.add(store.log.log_id)
    assert len(log_ids) == len(names)
    Store(sqlite_db, "acme", create=True).close()
    with refused("invalid", "holds namespace 'acme'"):
        Store(sqlite_db)


def test_libpq_options_reach_every_connection_and_commits_stay_durable(postgres, postgres_db):
    name = secrets.token_hex(4)
    with closing(
        BareWriter(f"{postgres_db}?application_name={name}&options=-csynchronous_commit%3Doff")
    ) as writer:
        writer.store.generations.transactions.engine.connect().close()
        with psycopg.connect(postgres.url()) as admin:
            listing = (
                "SELECT application_name FROM pg_stat_activity "
                "WHERE datname = %s AND backend_type = 'client backend'"
            )
            names = admin.execute(listing, [postgres_db.rpartition("/")[2]]).fetchall()
        assert len(names) >= 4 and set(names) == {(name,)}
        assert writer.store.log.recorder._connection.execute(
            "SHOW synchronous_commit"
        ).fetchone() == ("on",)
    with refused("unavailable", "SSL"):
        Store(f"{postgres_db}?sslmode=require")


async def test_a_second_writer_is_refused_while_readers_work_beside_the_first(app, db):
    async with embedded(app, db) as client:
        await spawned(client, "h")
        with refused("conflict", "another writer is running", reason="writer_running"):
            async with embedded(app, db):
                pass
        assert on_log(db, "SELECT count(*) FROM events WHERE topic = 'job.spawned'") == [(1,)]
        await spawned(client, "h")
    async with embedded(app, db) as client:
        assert len(await everything(client.jobs.list)) == 2


async def test_a_deposed_server_acknowledges_nothing_more(app, db):
    async with embedded(app, db) as client:
        with closing(await asyncio.to_thread(BareWriter, db)) as usurper:
            with refused("unavailable", "another writer has added to the log"):
                await spawned(client, "late")
            assert usurper.events("job.spawned") == [] and usurper.verify().ok


class CuttingProxy:
    """A proxy for PostgreSQL. Once armed, it breaks the next connection that sends a commit."""

    def __init__(self, port):
        self._port = port
        self.armed = False
        self.deliver = asyncio.Event()
        self.cuts = 0

    async def serve(self, from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
        replies = asyncio.create_task(self._pass_on(from_server, to_client))
        with suppress(ConnectionError):
            while data := await from_client.read(1 << 20):
                is_commit = b"log.sealed" in data
                if is_commit and self.armed:
                    self.armed = False
                    replies.cancel()
                    await asyncio.wait([replies])
                    await self._cut(data, to_client, from_server, to_server)
                    break
                to_server.write(data)
        to_server.close()
        to_client.close()

    async def _cut(self, commit, to_client, from_server, to_server):
        if not self.deliver.is_set():
            to_client.close()
            await self.deliver.wait()
        to_server.write(commit)
        await from_server.read(1)
        self.cuts += 1

    async def _pass_on(self, source, target):
        with suppress(ConnectionError):
            while data := await source.read(1 << 20):
                target.write(data)


@pytest.mark.parametrize("lands", ["before the connection breaks", "after it was sent again"])
async def test_a_commit_cut_off_on_a_real_connection_is_stored_once(
    app, postgres, postgres_db, lands
):
    proxy = CuttingProxy(postgres.port)
    listener = await asyncio.start_server(proxy.serve, "127.0.0.1")
    url = postgres_db.replace(str(postgres.port), str(listener.sockets[0].getsockname()[1]), 1)
    with closing(listener):
        async with embedded(app, url) as client:
            before = await spawned(client, "h")
            proxy.armed = True
            if lands.startswith("before"):
                proxy.deliver.set()
            cut = await spawned(client, "h")
            proxy.deliver.set()
            await eventually(lambda: proxy.cuts)
            after = await spawned(client, "h")
            assert [job.job_id for job in await everything(client.jobs.list)] == [
                before,
                cut,
                after,
            ]
            assert (await client.audit.verify()).ok


def test_a_damaged_projections_file_is_named_as_disposable(sqlite_db, tmp_path):
    (tmp_path / "trail.db-projections").write_text("garbage " * 200)
    with Store(sqlite_db, create=True) as store, refused("invalid", "holds only projections"):
        projector.rebuild(store.generations, PROJECTIONS)
