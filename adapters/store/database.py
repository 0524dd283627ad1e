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
from tasktrail.projections.engine.generations import Generations
from tasktrail.projections.registry import PROJECTIONS

_LOCK_PATIENCE_S = 2


def _invalid(message: str) -> TasktrailError:
    return TasktrailError("invalid", message, "db")


class Store:
    """The log, blobs, snapshots and projections of a namespace. Any number may be open at once."""

    def __init__(self, url: str, namespace: str = "default", *, create: bool = False) -> None:
        """Without `create`, a store that does not exist is an error rather than an empty one."""
        self.namespace = parse(Identity, {"namespace": namespace}).namespace
        self._create = create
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
        if not path.parent.is_dir():
            raise _invalid(f"the folder {path.parent} does not exist")
        if not self._create and not path.exists():
            raise TasktrailError("not_found", f"there is no log at {path}", "db")
        self._open(
            sqlite.transactions(path, durable=True),
            sqlite.transactions(path, durable=False),
            lambda: sqlite.SQLiteLogRecorder(path),
        )

    def _open_postgres(self, url: str) -> None:
        sessions, self.has_standbys = Sessions(url, self.namespace), True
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
        try:
            with transactions.altering() if self._create else transactions.reading() as connection:
                log_id = self._read_or_create(connection, schema)
        except DatabaseError as error:
            raise _invalid(f"cannot open {self.place}: {cause_of(error)}") from error
        recorder = open_recorder()
        self._resources.callback(recorder.close)
        self.blobs = Blobs(transactions)
        self.log = EventLog(recorder, self.blobs, log_id)
        self._load_derived()
        self.snapshots = StoredSnapshots(transactions)
        self._resources.callback(self.snapshots.close)
        self.generations = Generations(projections, self.log)

    def _load_derived(self) -> bool:
        """True if they were saved. That happens only once no older release can add events."""
        with self.transactions.reading() as connection:
            saved = format_1.saved(connection)
            derived = format_1.derive(connection, self.log) if saved is None else saved
        self.log.mapper.derived = derived
        return saved is not None

    def _read_or_create(self, connection: Connection, schema: str | None) -> str:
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
        self._readable_format(connection)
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

    def _readable_format(self, connection: Connection) -> int:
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
        """As it is now: another release may have become the writer since this store was opened."""
        with self.transactions.reading() as connection:
            return self._readable_format(connection)

    def raise_format(self) -> None:
        """Before a writer adds anything, so that an older release refuses the store as too new."""
        if self.format_version() < FORMAT_VERSION:
            with self.transactions.writing() as connection:
                marking = META.update().filter_by(name="format_version")
                connection.execute(marking.values(value=str(FORMAT_VERSION)))
        if not self._load_derived():
            with self.transactions.writing() as connection:
                format_1.save(connection, self.log.mapper.derived)

    def projections_of_older_release(self) -> set[str]:
        """Until a writer raises the format, that release may still be serving from them."""
        if self.format_version() == FORMAT_VERSION:
            return set()
        versions = {kind.name: kind.version for kind in PROJECTIONS}
        with self.generations.transactions.reading() as connection:
            rows = self.generations.rows(connection)
        return {row.name for row in rows if row.version < versions.get(row.name, 0)}

    @cached_property
    def scratch_generations(self) -> Generations:
        """Projections of this process alone, which go when the store is closed."""
        folder = self._resources.enter_context(TemporaryDirectory(prefix="tasktrail-"))
        transactions = sqlite.transactions(Path(folder, "scratch"), durable=False)
        self._resources.callback(transactions.close)
        return Generations(transactions, self.log)

    def become_writer(self) -> None:
        # A writer that was just killed holds its lock until the database notices.
        deadline = time.monotonic() + _LOCK_PATIENCE_S
        while not self.log.recorder.lock_out_other_writers():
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
