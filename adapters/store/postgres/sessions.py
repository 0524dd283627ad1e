"""Opening and configuring the connections of one store to PostgreSQL."""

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
    defaults = {"application_name": "tasktrail", "connect_timeout": 5, "keepalives_idle": 10}
    return {**defaults, "client_encoding": "utf8", **given}


class Sessions:
    def __init__(self, url: str, namespace: str) -> None:
        self.options = connection_options(url)
        self.schema = _schema_of(namespace)
        self.token = secrets.randbits(62)
        """Every session takes a shared advisory lock on this, so a standby can find them all."""

    def lock_id(self, purpose: str) -> int:
        """The number of an advisory lock, which is the same for all servers of this namespace."""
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
