"""A row is added in the app's own transaction, on each kind of connection."""

import json
from contextlib import nullcontext
from datetime import timedelta

import psycopg
import pytest
from sqlalchemy import MetaData, create_engine, event, text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from tasktrail import RateLimit, Retry, outbox
from tests.support.expecting import refused

on_postgres = pytest.mark.parametrize("db", ["postgres"], indirect=True)
on_sqlite = pytest.mark.parametrize("db", ["sqlite"], indirect=True)
ORDER = "INSERT INTO orders VALUES ('{}')"


def stored(shop):
    return shop.run("SELECT id FROM orders"), [row.key for row in outbox.list_rows(shop.url)]


@pytest.mark.parametrize(
    "connect",
    [lambda engine: engine.connect(), Session, lambda engine: scoped_session(sessionmaker(engine))],
    ids=["connection", "session", "scoped"],
)
def test_with_sqlalchemy_both_happen_or_neither(shop, connect):
    connection = connect(shop.engine)
    for name, end in (("undone", connection.rollback), ("kept", connection.commit)):
        outbox.spawn(connection, "ship", key=name)
        connection.execute(text(ORDER.format(name)))
        assert stored(shop) == ([], [])
        end()
    connection.close()
    assert stored(shop) == (["kept"], ["kept"])


@on_postgres
@pytest.mark.parametrize("wrap", [nullcontext, AsyncSession])
async def test_with_async_sqlalchemy_both_happen_or_neither(shop, wrap):
    engine = create_async_engine(shop.engine.url)
    async with engine.connect() as bare, wrap(bare) as connection:
        for name, end in (("undone", connection.rollback), ("kept", connection.commit)):
            await outbox.spawn_async(connection, "ship", key=name)
            await connection.execute(text(ORDER.format(name)))
            await end()
        with refused("invalid", "see also outbox.spawn_async"):
            outbox.spawn(connection, "ship")
    await engine.dispose()
    assert stored(shop) == (["kept"], ["kept"])


@on_postgres
def test_with_psycopg_both_happen_or_neither(shop):
    with psycopg.connect(shop.url, autocommit=True, cursor_factory=psycopg.RawCursor) as connection:
        for name in ("undone", "kept"):
            with connection.transaction(force_rollback=name == "undone"):
                outbox.spawn(connection, "ship", key=name)
                connection.execute(ORDER.format(name))
        with refused("invalid", "autocommit"):
            outbox.spawn(connection, "ship")
    assert stored(shop) == (["kept"], ["kept"])


@on_postgres
async def test_with_async_psycopg_both_happen_or_neither(shop):
    async with await psycopg.AsyncConnection.connect(shop.url) as connection:
        for name, end in (("undone", connection.rollback), ("kept", connection.commit)):
            await outbox.spawn_async(connection, "ship", key=name)
            await connection.execute(ORDER.format(name))
            await end()
        await connection.set_autocommit(True)
        with refused("invalid", "autocommit"):
            await outbox.spawn_async(connection, "ship")
    assert stored(shop) == (["kept"], ["kept"])


async def test_what_cannot_join_a_transaction_is_refused(shop):
    with shop.engine.execution_options(isolation_level="AUTOCOMMIT").begin() as connection:
        with refused("invalid", "autocommit"):
            outbox.spawn(connection, "ship")
        with refused("invalid", "see also outbox.spawn"):
            await outbox.spawn_async(connection, "ship")
    with refused("invalid", "Engine"):
        outbox.spawn(shop.engine, "ship")
    assert shop.is_empty()


@on_sqlite
def test_an_app_may_begin_sqlites_transactions_itself(shop):
    engine = create_engine(shop.url, connect_args={"isolation_level": None})
    event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
    with engine.connect() as connection:
        outbox.spawn(connection, "ship", key="undone")
        connection.rollback()
        outbox.spawn(connection, "ship", key="kept")
        connection.commit()
    engine.dispose()
    assert stored(shop) == ([], ["kept"])


def test_a_bad_option_is_refused_at_once_and_leaves_the_transaction_usable(shop):
    bad = [
        ({"priorty": 1}, "priorty"),
        ({"input": {"x": object()}}, "input.x"),
        ({"key": ""}, "key"),
        ({"timeout_s": -1}, "timeout_s"),
        ({"concurrency_limit": 2}, "concurrency_limit"),
        ({"rate_key": "r"}, "rate_key"),
        ({"debounce_key": "d"}, "debounce_key"),
        ({"delay_s": 1, "start_at": "2040-01-01T00:00:00Z"}, "start_at"),
        ({"condition": "any"}, "dependencies"),
        ({"output_schema": {"type": "nothing"}}, "output_schema"),
        ({"input": "seven", "input_schema": {"type": "integer"}}, "input"),
    ]
    with shop.engine.begin() as connection:
        for options, field in bad:
            with refused("invalid", field=field):
                outbox.spawn(connection, "ship", **options)
        connection.execute(text(ORDER.format("kept")))
    assert stored(shop) == (["kept"], [])


async def test_a_row_is_the_same_request_as_a_clients(shop, engine):
    value = {"text": "\x00 '; DROP TABLE orders; -- %s :name 🦦", "nothing": None}
    options = {"key": "k'%s", "tags": {"a": "b"}, "priority": 3, "retry": Retry(max_attempts=2)}
    shop.spawn(value, **options)
    assert await outbox.relay_once(engine.client, shop.url) == 1

    job = await engine.client.jobs.get(key="k'%s")
    assert (await engine.client.jobs.spawn("ship", input=value, **options)).job_id == job.job_id
    assert await engine.client.jobs.result(job.job_id) == value


@pytest.mark.parametrize("how", ["metadata", "sql"])
def test_the_table_can_come_from_the_apps_migrations(shop, how, processes):
    shop.run("DROP TABLE tasktrail_outbox")
    with refused("not_found", "tasktrail outbox create"):
        outbox.list_rows(shop.url)
    if how == "metadata":
        outbox.define_table(MetaData()).create(shop.engine)
    else:
        printed = processes.run("outbox", "sql", shop.engine.name).stdout
        for statement in printed.split(";")[:-1]:
            shop.run(statement)
    shop.spawn(7)
    outbox.create_table(shop.url)
    [request] = shop.run("SELECT request FROM tasktrail_outbox")
    assert json.loads(request)["input"] == 7


async def test_rows_can_be_delayed_and_debounced_and_a_repeat_changes_nothing(shop, engine):
    limit = {"rate_key": "r", "rate_limit": RateLimit(starts=1, period_s=1)}
    shop.spawn("later", start_at=engine.now + timedelta(hours=1), **limit)
    shop.spawn("draft", "final", debounce_key="doc", delay_s=10)
    shop.prevent_deletes()
    with refused("invalid", "not now"):
        await outbox.relay_once(engine.client, shop.url)
    shop.allow_deletes()
    await engine.advance(11)
    assert await outbox.relay_once(engine.client, shop.url) == 3

    jobs = (await engine.client.jobs.list()).items
    assert {job.input: job.status for job in jobs} == {"later": "blocked", "final": "succeeded"}
    assert len(jobs) == 2
