"""Opening the store of one namespace from a URL."""

import secrets
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from sqlalchemy import Connection, inspect, select
from sqlalchemy.exc import DatabaseError
from sqlalchemy.schema import CreateSchema

from tasktrail.adapters.store import format_1, sqlite
from tasktrail.adapters.store.blobs import Blobs
from tasktrail.adapters.store.failures import cause_of
from tasktrail.adapters.store.log import EventLog
from tasktrail.adapters.store.postgres import recorder as postgres
from tasktrail.adapters.store.postgres.sessions import Sessions
from tasktrail.adapters.store.recorder import LogRecorder
from tasktrail.adapters.store.snapshots import StoredSnapshots
from tasktrail.adapters.store.tables import META, METADATA
from tasktrail.adapters.store.transactions import EngineTransactions
from tasktrail.domain.log.chain import FORMAT_VERSION
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Identity, parse
from tasktrail.domain.wire.paging import chunks
from tasktrail.projections.catalog import PROJECTIONS
from tasktrail.projections.engine.generations import Generations

_LOCK_TIMEOUT_S = 2


def _invalid(message: str) -> TasktrailError:
    return TasktrailError("invalid", message, "db")


class Store:
    """The log, blobs, snapshots and projections of a namespace.

    Many processes may have the same store open. Only one of them can become its writer.
    """

    def __init__(self, url: str, namespace: str = "default", *, create: bool = False) -> None:
        """Without `create`, a store that does not exist is an error rather than an empty one."""
        self.namespace = parse(Identity, {"namespace": namespace}).namespace
        self._create = create
        self.files: list[Path] = []
        """On SQLite, the log's file and that of the projections."""
        self.has_standbys = False
        """Whether a second server may wait for the first to fail."""
        with ExitStack() as resources:
            self._resources = resources
            scheme, _, rest = url.partition("://")
            if scheme == "sqlite" and rest.startswith("/"):
                self._open_sqlite(rest[1:].replace("{namespace}", self.namespace))
            elif scheme in ("postgresql", "postgres", "postgresql+psycopg"):
                self._open_postgres(f"postgresql://{rest}")
            else:
                raise _invalid(
                    "a database URL is sqlite:///FILE or postgresql://USER@HOST/DATABASE"
                )
            self._resources = resources.pop_all()

    def _open_sqlite(self, file: str) -> None:
        if file in ("", ":memory:"):
            raise _invalid("the log must be a file, as in sqlite:///trail.db")
        path = Path(file).expanduser().resolve()
        self.place = str(path)
        self.files = [path, sqlite.projections_file(path)]
        if not path.parent.is_dir():
            raise _invalid(f"the folder {path.parent} does not exist")
        if not self._create and not path.exists():
            message = f"there is no log at {path}; `tasktrail serve` and `run` make a new one"
            raise TasktrailError("not_found", message, "db")
        self._open(
            sqlite.transactions(path, durable=True),
            sqlite.transactions(path, durable=False),
            lambda: sqlite.SQLiteLogRecorder(path),
        )

    def _open_postgres(self, url: str) -> None:
        sessions, self.has_standbys = Sessions(url, self.namespace, writes=self._create), True
        database = sessions.options.get("dbname", "(default)")
        self.place = f"schema {sessions.schema} of database {database}"
        self._open(
            postgres.transactions(sessions, durable=True),
            postgres.transactions(sessions, durable=False),
            lambda: postgres.PostgresLogRecorder(sessions),
            sessions.schema,
        )

    def _open(
        self,
        transactions: EngineTransactions,
        projections: EngineTransactions,
        open_recorder: Callable[[], LogRecorder],
        schema: str | None = None,
    ) -> None:
        self.transactions = transactions
        self._resources.callback(transactions.close)
        self._resources.callback(projections.close)
        opening = transactions.opening if self._create else transactions.reading
        try:
            with opening() as connection:
                log_id = self._read_or_create(connection, schema)
        except DatabaseError as error:
            raise _invalid(f"cannot open {self.place}: {cause_of(error)}") from error
        recorder = open_recorder()
        self._resources.callback(recorder.close)
        self.blobs = Blobs(transactions)
        self.log = EventLog(recorder, self.blobs, transactions, log_id)
        try:
            self.log.find_listings()
        except TasktrailError as error:
            # A damaged store must still open, so that it can be verified. A writer asks again.
            if error.reason != "damaged_log":
                raise
        self._load_format_1_restrictions()
        self.snapshots = StoredSnapshots(transactions, self.log.between_appends)
        self._resources.callback(self.snapshots.close)
        self.generations = Generations(projections, self.log)

    def _load_format_1_restrictions(self) -> bool:
        """Tell the mapper who may read the events of format 1, which did not store that.

        Returns True if a writer has saved the answer, and False if it had to be worked out.
        """
        with self.transactions.reading() as connection:
            saved = format_1.load(connection)
            restrictions = format_1.derive(connection, self.log) if saved is None else saved
        self.log.mapper.format_1_restrictions = restrictions
        return saved is not None

    def _read_or_create(self, connection: Connection, schema: str | None) -> str:
        """Check that the database holds this namespace's store, and return its log's id."""
        existing = set(inspect(connection).get_table_names(schema))
        if META.name not in existing:
            if not self._create:
                raise TasktrailError("not_found", f"there is no log in {self.place}", "db")
            if taken := existing & set(METADATA.tables):
                raise _invalid(
                    f"{self.place} is not a Tasktrail store, and has a table {min(taken)}"
                )
            self._initialise(connection, schema)
        meta = {row.name: row.value for row in connection.execute(META.select())}
        if not meta.get("format_version", "").isdigit():
            raise _invalid(f"{self.place} is not a Tasktrail store")
        self._checked_format_version(connection)
        if meta["namespace"] != self.namespace:
            raise _invalid(
                f"{self.place} holds namespace {meta['namespace']!r}, not {self.namespace!r}; "
                "name that namespace, or use another file"
            )
        if self._create:
            METADATA.create_all(connection)
        return str(meta["log_id"])

    def _initialise(self, connection: Connection, schema: str | None) -> None:
        if schema and not inspect(connection).has_schema(schema):
            connection.execute(CreateSchema(schema))
        META.create(connection)
        meta = {
            "format_version": str(FORMAT_VERSION),
            "log_id": secrets.token_hex(16),
            "namespace": self.namespace,
        }
        connection.execute(META.insert(), [{"name": n, "value": v} for n, v in meta.items()])

    def _checked_format_version(self, connection: Connection) -> int:
        stored = select(META.c.value).filter_by(name="format_version")
        version = int(connection.execute(stored).scalar_one())
        if version > FORMAT_VERSION:
            message = (
                f"{self.place} has format version {version}, and this Tasktrail "
                f"reads up to {FORMAT_VERSION}; upgrade Tasktrail"
            )
            raise TasktrailError("conflict", message, "db", "newer_format")
        return version

    def format_version(self) -> int:
        """Read the version again, since a newer writer may have raised it in the meantime."""
        with self.transactions.reading() as connection:
            return self._checked_format_version(connection)

    def raise_format(self) -> None:
        """Mark the store with this release's format, so that older releases refuse to open it.

        A writer calls this before its first commit.
        """
        if self.format_version() < FORMAT_VERSION:
            with self.transactions.writing() as connection:
                METADATA.create_all(connection)
                update = META.update().filter_by(name="format_version")
                connection.execute(update.values(value=str(FORMAT_VERSION)))
        # No more events of format 1 can be added now, so their restrictions are final.
        if not self._load_format_1_restrictions():
            with self.transactions.writing() as connection:
                format_1.save(connection, self.log.mapper.format_1_restrictions)

    def drop_readers_of_forgotten(self) -> None:
        """Remove the readers that were worked out for events of format 1 that are now gone."""
        known = self.log.mapper.format_1_restrictions
        stored = (
            row for some in chunks(known, 1000) for row in self.log.recorder.rows_by_position(some)
        )
        if len(left := {row[0]: known[row[0]] for row in stored}) < len(known):
            with self.transactions.writing() as connection:
                format_1.save(connection, left)
            self.log.mapper.format_1_restrictions = left

    def projections_of_older_release(self) -> set[str]:
        """Name the projections that an older release built, and may still be serving from.

        There are none once a writer has raised the format, since that locks the older one out.
        """
        if self.format_version() == FORMAT_VERSION:
            return set()
        versions = {kind.name: kind.version for kind in PROJECTIONS}
        with self.generations.transactions.reading() as connection:
            rows = self.generations.rows(connection)
        return {row.name for row in rows if row.version < versions.get(row.name, 0)}

    @cached_property
    def scratch_generations(self) -> Generations:
        """Temporary projections for this process only. Closing the store deletes them."""
        folder = self._resources.enter_context(TemporaryDirectory(prefix="tasktrail-"))
        transactions = sqlite.transactions(Path(folder, "scratch"), durable=False)
        self._resources.callback(transactions.close)
        return Generations(transactions, self.log)

    def become_writer(self) -> None:
        """Take the writer's lock, or raise `conflict` if another process keeps it."""
        # A writer that was just killed holds its lock until the database notices.
        deadline = time.monotonic() + _LOCK_TIMEOUT_S
        while not self.log.recorder.try_writer_lock():
            if time.monotonic() > deadline:
                message = (
                    f"another writer is running on {self.place}; a namespace has one writer, "
                    "so stop that one or connect to it over NATS"
                )
                raise TasktrailError("conflict", message, "db", "writer_running")
            time.sleep(0.05)

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
