"""How one open store connects to PostgreSQL."""

import hashlib
import re
import secrets
from typing import Any

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from tasktrail.domain.wire.errors import TasktrailError

Session = psycopg.Connection[Any]

_PASSWORD = re.compile(r"://.*:.*@|[?&][^=&]*(pass|pwd|secret|_key)", re.IGNORECASE | re.DOTALL)
_STRAY_AT_SIGN = re.compile(r"\w+://[^@/]*[@/][^?]*@")
_ENCODING = "percent-encode the password and the names in it: % is %25, @ is %40 and / is %2F"


def _invalid_url(problem: str) -> TasktrailError:
    return TasktrailError("invalid", f"the database URL is not valid: {problem}", "db")


def schema_of(namespace: str) -> str:
    """PostgreSQL cuts names at 63 bytes, so a long namespace ends in its hash."""
    if len(namespace) <= 53:
        return f"tasktrail_{namespace}"
    return f"tasktrail_{namespace[:36]}${hashlib.sha256(namespace.encode()).hexdigest()[:16]}"


def connection_options(url: str) -> dict[str, Any]:
    """Every libpq option of the URL, `sslmode` and the rest, over our defaults."""
    has_password = bool(_PASSWORD.search(url))
    # libpq would take the rest of such a password for the host or the database, and print it.
    if has_password and _STRAY_AT_SIGN.match(url):
        raise _invalid_url(_ENCODING)
    try:
        given = conninfo_to_dict(url)
    except (psycopg.ProgrammingError, UnicodeError) as error:
        # libpq's message quotes whichever part of the URL it could not read.
        advice = f"check its options, and {_ENCODING}"
        raise _invalid_url(advice if has_password else str(error).strip()) from None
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
