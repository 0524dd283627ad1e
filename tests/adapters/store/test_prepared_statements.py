"""Statements that go to PostgreSQL through libpq, without a cursor."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tasktrail.adapters.store.postgres import prepared
from tasktrail.adapters.store.postgres.sessions import Sessions
from tests.support.expecting import eventually


@pytest.fixture
def session(postgres_db):
    with Sessions(postgres_db, "default").open() as connection:
        yield connection


def test_a_value_larger_than_the_sockets_buffer_goes_and_comes_back(session):
    large = bytes(range(256)) * 100_000
    statement = "SELECT ?::bytea, ?::bigint, ?::text"
    assert prepared.rows(session, statement, [large, 7, "é"]) == [(large, 7, "é")]


def test_an_error_has_its_class_and_leaves_the_session_usable(session):
    statement = "SELECT 6 / ?::int"
    with pytest.raises(psycopg.errors.DivisionByZero):
        prepared.rows(session, statement, [0])
    with pytest.raises(psycopg.DatabaseError, match="made up"):
        prepared.run(session, "DO $$ BEGIN RAISE 'made up' USING ERRCODE = 'ZZ001'; END $$", [])
    assert prepared.rows(session, statement, [3]) == [(2,)]


@pytest.mark.parametrize("ended_by", ["the server", "another thread"])
async def test_a_wait_ends_with_its_session(session, postgres_db, ended_by):
    pid = session.info.backend_pid
    sleeping = "SELECT 1 FROM pg_stat_activity WHERE pid = %s AND wait_event = 'PgSleep'"
    with psycopg.connect(postgres_db, autocommit=True) as admin, ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(prepared.run, session, "SELECT pg_sleep(?)", [150])
        await eventually(lambda: admin.execute(sleeping, [pid]).rowcount)
        if ended_by == "the server":
            admin.execute("SELECT pg_terminate_backend(%s)", [pid])
        else:
            session.close()
        with pytest.raises(psycopg.OperationalError):
            waiting.result()
