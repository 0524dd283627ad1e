"""How one open store connects to PostgreSQL."""

import hashlib
import secrets
from typing import Any

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from tasktrail.domain.errors import TasktrailError

Session = psycopg.Connection[Any]


def schema_of(namespace: str) -> str:
    """PostgreSQL cuts names at 63 bytes, so a long namespace ends in its hash."""
    if len(namespace) <= 53:
        return f"tasktrail_{namespace}"
    return f"tasktrail_{namespace[:36]}${hashlib.sha256(namespace.encode()).hexdigest()[:16]}"


def connection_options(url: str) -> dict[str, Any]:
    """Every libpq option of the URL, `sslmode` and the rest, over our defaults."""
    try:
        given = conninfo_to_dict(url)
    except psycopg.ProgrammingError as error:
        # libpq's message may quote the URL, and with it the password.
        cause = str(error).strip().replace(url, "…")
        raise TasktrailError("invalid", f"the database URL is not valid: {cause}", "db") from None
    defaults = {"application_name": "tasktrail", "connect_timeout": 5, "keepalives_idle": 10}
    return {**defaults, "client_encoding": "utf8", **given}


class Sessions:
    def __init__(self, url: str, namespace: str) -> None:
        self.options = connection_options(url)
        self.schema = schema_of(namespace)
        self.token = secrets.randbits(62)
        """Each session holds a shared advisory lock on it, by which a standby finds them all."""

    def lock_id(self, purpose: str) -> int:
        digest = hashlib.sha256(f"{purpose} {self.schema}".encode()).digest()
        return int.from_bytes(digest[:8], signed=True)

    def open(self, *settings: str, **options: Any) -> Session:
        session = psycopg.connect(**self.options, **options)
        self.configure(session, *settings)
        return session

    def configure(self, session: Session, *settings: str) -> None:
        session.autocommit = True
        session.execute(
            sql.SQL("SET search_path = {}; {} SELECT pg_advisory_lock_shared({})").format(
                sql.Identifier(self.schema),
                sql.SQL("".join(f"SET {one}; " for one in ("jit = off", *settings))),
                self.token,
            )
        )
