"""Running the log's prepared statements through `psycopg.pq`, psycopg's interface to libpq.

A cursor takes about twice the processor time for a small commit or a look-up.
"""

import select
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import psycopg
from psycopg.adapt import Transformer
from psycopg.pq import DiagnosticField, ExecStatus, Format
from psycopg.pq.abc import PGresult

from tasktrail.adapters.store.postgres.silence import TICK_S, Session, Silence

Parameter = int | str | bytes

_FORMATS: dict[type, Format] = {bytes: Format.BINARY, str: Format.TEXT, int: Format.TEXT}
_TICK_MS = 1000 * TICK_S

_prepared: WeakKeyDictionary[Session, dict[str, bytes]] = WeakKeyDictionary()
"""For each session, the names of the statements that it has prepared."""


def run(session: Session, statement: str, parameters: Sequence[Parameter]) -> PGresult:
    """Run a statement that has a `?` for each parameter.

    The session must be in autocommit mode, and no other thread may be using it.
    """
    connection = session.pgconn
    names = _prepared.setdefault(session, {})
    if statement not in names:
        name = b"tasktrail_%d" % len(names)
        connection.send_prepare(name, _with_numbered_parameters(statement).encode())
        _wait_for_result(session)
        names[statement] = name
    values = [one if type(one) is bytes else str(one).encode() for one in parameters]
    formats = [_FORMATS[type(one)] for one in parameters]
    connection.send_query_prepared(names[statement], values, formats, Format.BINARY)
    return _wait_for_result(session)


def rows(session: Session, statement: str, parameters: Sequence[Parameter]) -> list[Any]:
    """Like `run`, but return the rows as tuples."""
    result = run(session, statement, parameters)
    if not result.ntuples:
        return []
    transformer = Transformer(session)
    transformer.set_pgresult(result)
    return transformer.load_rows(0, result.ntuples, tuple)


def _with_numbered_parameters(statement: str) -> str:
    first, *rest = statement.split("?")
    return first + "".join(f"${number}{text}" for number, text in enumerate(rest, 1))


def _wait_for_result(session: Session) -> PGresult:
    """Finish sending a statement and read its result, as libpq's asynchronous interface asks.

    libpq's blocking calls would be shorter to write, but Ctrl-C cannot interrupt them.
    """
    connection, poller, silence = session.pgconn, select.poll(), Silence(session)
    while connection.flush():
        poller.register(connection.socket, select.POLLIN | select.POLLOUT)
        silence.note(bool(poller.poll(_TICK_MS)))
        connection.consume_input()

    poller.register(connection.socket, select.POLLIN)
    results = []
    while True:
        while connection.is_busy():
            silence.note(bool(poller.poll(_TICK_MS)))
            connection.consume_input()
        result = connection.get_result()
        if result is None:
            break
        results.append(result)

    if results[0].status == ExecStatus.FATAL_ERROR:
        error = _error_of(results[0])
        if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
            session.give_up(str(error))
        raise error
    return results[0]


def _error_of(result: PGresult) -> psycopg.Error:
    message = result.get_error_message()
    sqlstate = result.error_field(DiagnosticField.SQLSTATE)
    if sqlstate is None:  # The error is libpq's own, such as a lost connection.
        return psycopg.OperationalError(message)
    try:
        return psycopg.errors.lookup(sqlstate.decode())(message)
    except KeyError:
        return psycopg.DatabaseError(message)
