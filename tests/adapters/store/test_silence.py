"""Telling a silent connection to PostgreSQL from a long statement."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from infra.proxy import Proxy
from infra.servers import free_port
from tasktrail.adapters.store.postgres import prepared, silence
from tasktrail.adapters.store.postgres.sessions import Sessions


@pytest.fixture
def proxy(postgres):
    with Proxy(postgres.port) as proxy:
        yield proxy


@pytest.fixture
def sessions(postgres, postgres_db, proxy):
    return Sessions(postgres_db.replace(f":{postgres.port}/", f":{proxy.port}/"), "default")


def outcomes(sessions, calls, before=lambda: None):
    """Makes the calls side by side, each on a session of its own."""
    opened = [sessions.open() for _ in calls]
    before()
    with ThreadPoolExecutor(len(calls)) as threads:
        made = [threads.submit(call, one) for call, one in zip(calls, opened, strict=True)]
    for session in opened:
        session.close()
    return [one.exception() for one in made]


def copy_in(session):
    with session.cursor().copy("COPY anything FROM STDIN"):
        pass


def test_every_kind_of_call_gives_up_on_a_silent_connection(sessions, proxy):
    calls = [
        lambda session: session.execute("SELECT 1"),
        lambda session: session.cursor().executemany("SELECT %s", [[1], [2]]),
        lambda session: session.execute("SELECT %b", [bytes(20_000_000)]),
        lambda session: prepared.run(session, "SELECT 1", []),
        copy_in,
    ]
    for error in outcomes(sessions, calls, before=proxy.forget):
        assert isinstance(error, psycopg.OperationalError) and "gone silent" in str(error)


def test_a_long_statement_is_waited_for(sessions):
    sleep = f"SELECT pg_sleep({25 * silence.TICK_S})"
    calls = [lambda one: one.execute(sleep), lambda one: prepared.run(one, sleep, [])]
    assert outcomes(sessions, calls) == [None, None]


def test_the_locks_of_an_abandoned_session_are_freed(sessions, proxy):
    with closing(sessions.open()) as abandoned:
        abandoned.execute("SELECT pg_advisory_lock(7)")
        proxy.forget()
    with closing(sessions.open("lock_timeout = '60s'")) as session:
        assert session.execute("SELECT pg_advisory_lock(7)").rowcount == 1


def test_the_host_that_answered_is_tried_first_from_then_on(postgres):
    dead = free_port()
    url = f"postgresql://postgres@127.0.0.1:{dead},127.0.0.1:{postgres.port}/postgres"
    sessions = Sessions(url, "default")
    sessions.open().close()
    assert sessions.options["port"] == f"{postgres.port},{dead}"
