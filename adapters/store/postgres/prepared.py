"""The log's statements, sent through psycopg's libpq layer.

A cursor adapts, caches and checks for each call, which takes longer than a small commit does.
"""

import re
from collections.abc import Sequence
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

from psycopg import errors, generators
from psycopg.adapt import Transformer
from psycopg.pq import ExecStatus, Format
from psycopg.pq.abc import PGresult

from tasktrail.adapters.store.postgres.sessions import Session

Parameter = int | str | bytes

_FORMATS: dict[type, Format] = {bytes: Format.BINARY, str: Format.TEXT, int: Format.TEXT}
_names: WeakKeyDictionary[Session, dict[str, bytes]] = WeakKeyDictionary()


def run(session: Session, statement: str, parameters: Sequence[Parameter]) -> PGresult:
    """`statement` has a `?` for each parameter. The session is in autocommit, and not shared."""
    names = _names.setdefault(session, {})
    if statement not in names:
        name, numbers = b"tasktrail_%d" % len(names), count(1)
        text = re.sub(r"\?", lambda _: f"${next(numbers)}", statement)
        session.pgconn.send_prepare(name, text.encode())
        _result(session)
        names[statement] = name
    values = [one if type(one) is bytes else str(one).encode() for one in parameters]
    formats = list(map(_FORMATS.__getitem__, map(type, parameters)))
    session.pgconn.send_query_prepared(names[statement], values, formats, Format.BINARY)
    return _result(session)


def rows(session: Session, statement: str, parameters: Sequence[Parameter]) -> list[Any]:
    result = run(session, statement, parameters)
    if not result.ntuples:
        return []
    transformer = Transformer(session)
    transformer.set_pgresult(result)
    return transformer.load_rows(0, result.ntuples, tuple)


def _result(session: Session) -> PGresult:
    result: PGresult = session.wait(generators.execute(session.pgconn))[0]
    if result.status == ExecStatus.FATAL_ERROR:
        raise errors.error_from_result(result)
    return result
