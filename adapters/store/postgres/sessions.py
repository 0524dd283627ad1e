"""Opening and configuring the connections of one store to PostgreSQL."""

import hashlib
import re
import secrets
import weakref
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import tuple_row

from tasktrail.adapters.store.postgres.silence import Session
from tasktrail.domain.wire.errors import TasktrailError

END_HOLDERS = """
    SELECT pg_terminate_backend(pid) FROM pg_locks
    WHERE locktype = 'advisory' AND objsubid = 1 AND pid <> pg_backend_pid()
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND (classid::bigint << 32 | objid::bigint) = %s"""
"""Ends the sessions that hold an advisory lock."""
_IS_WORKING = """
    SELECT FROM pg_stat_activity WHERE pid = %s AND wait_event_type IS DISTINCT FROM 'Client'"""
_NO_ROOM = re.compile("too many (clients|connections)|connection slots")

_TIMEOUTS = {
    "statement_timeout": 0,
    "lock_timeout": 0,
    "idle_in_transaction_session_timeout": 0,
    "idle_session_timeout": 140000,
    "transaction_timeout": 170000,
}
"""Each has the first version of PostgreSQL that knows it. They are turned off, since they would
end the session that holds the writer's lock, or fail the same long statement on every try."""

_PASSWORD = re.compile(r"://.*:.*@|[?&][^=&]*(pass|pwd|secret|_key)", re.IGNORECASE | re.DOTALL)
_STRAY_AT_SIGN = re.compile(r"\w+://[^@/]*[@/][^?]*@")
_ENCODING_ADVICE = (
    "percent-encode the password and the names in it: % is %25, @ is %40 and / is %2F"
)


def _invalid_url(problem: str) -> TasktrailError:
    return TasktrailError("invalid", f"the database URL is not valid: {problem}", "db")


def _schema_of(namespace: str) -> str:
    """PostgreSQL cuts names at 63 bytes, so a long namespace ends in its hash."""
    if len(namespace) <= 53:
        return f"tasktrail_{namespace}"
    return f"tasktrail_{namespace[:36]}${hashlib.sha256(namespace.encode()).hexdigest()[:16]}"


def connection_options(url: str) -> dict[str, Any]:
    """Return the URL's libpq options, such as `sslmode`, and our defaults for those it omits."""
    has_password = bool(_PASSWORD.search(url))
    # After a raw @ or / in a password, libpq reads the rest as a host or database, and prints it.
    if has_password and _STRAY_AT_SIGN.match(url):
        raise _invalid_url(_ENCODING_ADVICE)
    try:
        given = conninfo_to_dict(url)
    except (psycopg.ProgrammingError, UnicodeError) as error:
        # libpq's message quotes the part that it could not read, which may be the password.
        advice = f"check its options, and {_ENCODING_ADVICE}"
        raise _invalid_url(advice if has_password else str(error).strip()) from None
    defaults = {"application_name": "tasktrail", "connect_timeout": 3, "keepalives_idle": 10}
    return {**defaults, "client_encoding": "utf8", **given}


class Sessions:
    def __init__(self, url: str, namespace: str, *, writes: bool = False) -> None:
        self.options = connection_options(url)
        # One host may be a replica that someone means to read from.
        if writes or len(_hosts(self.options)) > 1:
            self.options.setdefault("target_session_attrs", "read-write")
        self.schema = _schema_of(namespace)
        self.token = secrets.randbits(62)
        """Every session takes a shared advisory lock on this, so a standby can find them all."""
        self.on_distrust: list[Callable[[], None]] = []
        """Each pool adds a function that closes its idle sessions."""
        self._by_pid: dict[int, weakref.ref[Session]] = {}

    def lock_id(self, purpose: str) -> int:
        """The number of an advisory lock, which is the same for all servers of this namespace."""
        digest = hashlib.sha256(f"{purpose} {self.schema}".encode()).digest()
        return int.from_bytes(digest[:8], signed=True)

    def open(self, *settings: str, **options: Any) -> Session:
        session = Session.connect(**self.options, **options)
        self.configure(session, *settings)
        return session

    def configure(self, session: Session, *settings: str) -> None:
        session.autocommit = True
        version = session.info.server_version
        no_timeouts = [f"{name} = 0" for name, since in _TIMEOUTS.items() if version >= since]
        every = (*no_timeouts, "jit = off", *settings)
        # Behind a pooler, the pid that libpq knows is not the real one.
        statements = sql.SQL(
            "{} SET search_path = {}; SELECT pg_backend_pid(), pg_advisory_lock_shared({})"
        ).format(
            sql.SQL("".join(f"SET {one}; " for one in every)),
            sql.Identifier(self.schema),
            self.token,
        )
        try:
            cursor = session.cursor(row_factory=tuple_row).execute(statements)
            session.pid = cursor.set_result(-1).fetchall()[0][0]
            self._by_pid[session.pid] = weakref.ref(session)
            self._end_abandoned(session)
        except BaseException:
            session.close()
            raise
        session.owner = self
        self.options = _with_host_first(self.options, session.info.host, session.info.port)

    def distrust(self) -> None:
        """What has befallen one session has probably befallen all, and finding out takes time."""
        for close_idle in self.on_distrust:
            close_idle()

    def is_working_on(self, session: Session) -> bool:
        """Ask the session's own host whether its statement is running, or waiting for a lock."""
        info = session.info
        place = {"host": info.host, "hostaddr": info.hostaddr or None, "port": info.port}
        options: dict[str, Any] = {**self.options, **place, "target_session_attrs": "any"}
        try:
            with closing(Session.connect(**options, autocommit=True)) as asking:
                self._end_abandoned(asking)
                return asking.execute(_IS_WORKING, [session.pid]).rowcount > 0
        except psycopg.Error as error:
            # A server that has no room for the question is alive, so the call waits on.
            return bool(_NO_ROOM.search(str(error)))

    def _end_abandoned(self, session: Session) -> None:
        """PostgreSQL may not have heard that we closed a session, and then keeps its locks."""
        known = self._by_pid.copy()
        if pids := [pid for pid, ref in known.items() if (one := ref()) is None or one.closed]:
            with suppress(psycopg.errors.InsufficientPrivilege):
                session.execute(f"{END_HOLDERS} AND pid = ANY(%s)", [self.token, pids])
            for pid in pids:
                self._by_pid.pop(pid, None)


def _hosts(options: dict[str, Any]) -> list[str]:
    return str(options.get("host") or options.get("hostaddr", "")).split(",")


def _with_host_first(options: dict[str, Any], host: str, port: int) -> dict[str, Any]:
    """Hosts are tried in order, so a silent one in front would delay every new session."""
    hosts, ports = _hosts(options), str(options.get("port", "")).split(",")
    if len(ports) == 1:
        ports *= len(hosts)
    for number, (one, its_port) in enumerate(zip(hosts, ports, strict=False)):
        if one == host and its_port in ("", str(port)):
            names = [name for name in ("host", "hostaddr", "port") if name in options]
            lists = {name: str(options[name]).split(",") for name in names}
            return options | {
                name: ",".join(items[number:] + items[:number]) for name, items in lists.items()
            }
    return options
