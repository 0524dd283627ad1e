import asyncio
import shutil

import pytest

from tasktrail import Retry, testing
from tasktrail.adapters.server.reading import projector_thread
from tasktrail.adapters.server.reading.projector_thread import ProjectorThread
from tasktrail.adapters.store import log
from tasktrail.adapters.store.database import Store
from tasktrail.domain import limits
from tasktrail.projections.catalog import PROJECTIONS
from tasktrail.projections.engine import inspection, projector
from tasktrail.projections.engine.generations import GENERATIONS
from tasktrail.projections.jobs.steps import Steps
from tests.support.bare_writer import BareWriter
from tests.support.database import drop_tables, on_log, on_projections, projection_tables
from tests.support.expecting import eventually, everything, output_of, refused, spawned


@pytest.fixture
async def engine(app, start):
    """With jobs in every status but running, and rows in every table of jobs."""

    @app.job
    async def varied(ctx, n):
        await ctx.step("first", lambda step: {"z": n, "a": "\0"})
        if n == 0:
            await ctx.step("flaky", lambda step: 1 / 0, retry=Retry(2))
        if n == 1:
            await ctx.wait_for_signal("ask", "ok", senders=["bob"], prompt="?\0")
        if n == 2:
            await ctx.spawn_children("b", [{"worker_kind": "nobody"}] * 3, 1)
        return "x" * 300_000 if n == 3 else n

    engine = await start()
    jobs = [
        await spawned(engine.client, "varied", input=n, tags={"n": str(n % 2)}) for n in range(5)
    ]
    await engine.client.jobs.cancel(
        await spawned(engine.client, "varied", dependencies={"it": jobs[1]})
    )
    await engine.advance(10)
    return engine


async def answers(engine):
    client = engine.client
    jobs = await everything(client.jobs.list, limit=4)
    assert {job.status for job in jobs} == {
        "blocked",
        "queued",
        "suspended",
        "succeeded",
        "failed",
        "cancelled",
    }
    return repr(
        [
            jobs,
            [await client.jobs.steps(job.job_id) for job in jobs],
            [await everything(client.audit.log, job_id=job.job_id) for job in jobs],
            await everything(client.jobs.list, tags={"n": "1"}, newest_first=True, limit=1),
            await engine.client_for("bob").jobs.list(waiting_for="signal"),
            await everything(client.audit.log, tags={"n": "0"}),
            await client.jobs.handlers(),
        ]
    )


def drop_everything(db):
    tables = projection_tables(db)
    assert len(tables) == 36
    drop_tables(db, [*tables, "projection_generations"])


async def test_dropping_every_table_and_rebuilding_gives_identical_answers(engine, db):
    before = await answers(engine)
    await engine._running.aclose()
    drop_everything(db)
    with Store(db) as store:
        head = projector.rebuild(store.generations, PROJECTIONS)
        assert {
            (one.position, one.lag) for one in inspection.status(store.generations, PROJECTIONS)
        } == {(head, 0)}
    await engine.restart()
    assert await answers(engine) == before


async def test_a_running_server_notices_dropped_tables_and_rebuilds_them(engine, db):
    before = await answers(engine)
    drop_tables(db, projection_tables(db, "job"))
    assert await answers(engine) == before
    drop_everything(db)
    assert await answers(engine) == before


async def test_commands_and_queries_go_on_during_rebuilds(engine, db):
    client = engine.client
    await answers(engine)
    old = projection_tables(db)

    def rebuild_from_outside():
        with Store(db) as store:
            projector.rebuild(store.generations, PROJECTIONS)

    rebuilds = asyncio.gather(client.projections.rebuild(), asyncio.to_thread(rebuild_from_outside))
    turns = 0
    while not rebuilds.done() or turns < 3:
        job_id = await spawned(client, "varied", input=9)
        assert (await client.jobs.get(job_id)).input == 9
        turns += 1
    await rebuilds
    assert (await client.projections.verify()).ok
    new = projection_tables(db)
    assert len(new) == len(old) and not set(new) & set(old)


async def test_an_interrupted_rebuild_harms_nothing_and_is_resumed(engine, db, monkeypatch):
    before = await answers(engine)
    monkeypatch.setattr(limits, "BATCH_EVENTS", 1)
    monkeypatch.setattr("tasktrail.adapters.store.log._PAGE_ROWS", 10)

    def interrupt(done, total):
        raise InterruptedError

    with Store(db) as store:
        with pytest.raises(InterruptedError):
            projector.rebuild(store.generations, PROJECTIONS, interrupt)
        [reached] = {one.rebuilding for one in await engine.client.projections.status()}
        assert 0 < reached < store.log.size() and await answers(engine) == before
        seen = []
        projector.rebuild(store.generations, PROJECTIONS, lambda done, total: seen.append(done))
    assert seen[0] > reached and await answers(engine) == before
    assert {one.rebuilding for one in await engine.client.projections.status()} == {None}


async def test_verify_reports_each_row_that_differs(engine, db):
    assert (await engine.client.projections.verify()).ok
    job_id = (await engine.client.jobs.list()).items[0].job_id
    [jobs], [events], [tags] = (
        projection_tables(db, name) for name in ("jobs", "audit_events", "job_tags")
    )
    on_projections(
        db,
        f"UPDATE {jobs} SET status = 'succeeded' WHERE job_id = :job_id",
        f"DELETE FROM {events} WHERE position = 2",
        f"INSERT INTO {tags} VALUES ('forged', 1)",
        job_id=job_id,
    )
    report = await engine.client.projections.verify()
    assert [(one.table, one.key, one.problem, one.columns) for one in report.differences] == [
        ("jobs", {"job_id": job_id}, "changed", ["status"]),
        ("job_tags", {"tag": "forged", "position": 1}, "extra", []),
        ("audit_events", {"position": 2}, "missing", []),
    ]
    await engine.client.projections.rebuild(["jobs"])
    assert (await engine.client.projections.verify()).difference_count == 1
    with refused("not_found", "there are jobs, steps"):
        await engine.client.projections.rebuild(["job"])


async def test_a_risen_version_rebuilds_by_itself_and_an_older_server_leaves_it_alone(
    engine, db, monkeypatch
):
    before = await answers(engine)
    old = projection_tables(db, "steps")
    await engine._running.aclose()
    monkeypatch.setattr(Steps, "version", Steps.version + 1)
    await engine.restart()
    assert await answers(engine) == before
    newer = projection_tables(db, "steps")
    assert newer != old

    await engine._running.aclose()
    monkeypatch.undo()
    await engine.restart()
    job_id = await spawned(engine.client, "varied", input=9)
    assert (await engine.client.jobs.get(job_id)).input == 9
    with refused("unavailable", "newer Tasktrail"):
        await engine.client.projections.rebuild(["steps"])
    client = engine.client
    client._connection._retry_for_s = 0
    with refused("unavailable", reason="newer_projection"):
        await client.jobs.steps(job_id)
    assert projection_tables(db, "steps") == newer


async def test_a_failing_projector_shows_its_error_and_lag_and_skips_nothing(engine, monkeypatch):
    await answers(engine)
    client = engine.client
    with monkeypatch.context() as broken:
        broken.setattr(Steps, "apply", lambda *_: 1 / 0)
        job_id = await spawned(client, "varied", input=9)
        await client.jobs.result(job_id)
        assert (await client.jobs.get(job_id)).status == "succeeded"

        async def failing():
            return [one for one in await client.projections.status() if one.error]

        [status] = await eventually(failing)
        assert (status.name, status.lag > 0, "ZeroDivisionError" in status.error) == (
            "steps",
            True,
            True,
        )
        broken.setattr(limits, "PROJECTION_WAIT_S", 0.1)
        broken.setattr(client._connection, "_retry_for_s", 0)
        with refused("unavailable", "the steps projection is", reason="projection_lag"):
            await client.jobs.steps(job_id)
        assert (await client.query("job.steps", job_id=job_id, stale=True))["items"] == []
    assert [step.key for step in (await client.jobs.steps(job_id)).items] == ["first"]
    assert await failing() == []


async def test_a_poll_backs_the_hints(engine, monkeypatch):
    await answers(engine)
    monkeypatch.setattr(ProjectorThread, "hint", lambda *_: None)
    assert await output_of(engine.client, "varied", input=9) == 9
    assert (await engine.client.jobs.list(newest_first=True)).items[0].output == 9


async def test_queries_for_one_projection_do_not_slow_another_that_catches_up(
    app, sqlite_db, monkeypatch
):
    async with testing.engine(app, db=sqlite_db) as engine:
        for _ in range(20):
            await spawned(engine.client, "nobody")
    monkeypatch.setattr(projector_thread, "_GATHER_S", 3600)
    monkeypatch.setattr(log, "_PAGE_ROWS", 2)
    monkeypatch.setattr(limits, "BATCH_EVENTS", 2)
    with Store(sqlite_db) as store:
        with store.generations.transactions.writing() as connection:
            connection.execute(GENERATIONS.delete())
        thread, head = ProjectorThread(store.generations, PROJECTIONS), store.log.size()
        thread.start(head)
        try:
            await thread.reach([Steps], head)
            await eventually(lambda: not thread.lag(PROJECTIONS, head))
        finally:
            thread.stop(60)


async def test_a_query_sees_every_command_acknowledged_before_it(engine):
    async def spawn_and_look(n):
        job_id = await spawned(engine.client, "nobody", tags={"turn": str(n)})
        return [
            job.job_id for job in (await engine.client.jobs.list(tags={"turn": str(n)})).items
        ] == [job_id]

    assert all(await asyncio.gather(*map(spawn_and_look, range(50))))


def test_of_two_projectors_only_one_writes_each_batch(writer):
    generations = writer.store.generations
    one, other = (generations.open(PROJECTIONS[-1]) for _ in range(2))
    events = writer.store.log.commits(0)
    bystander = generations.open(PROJECTIONS[0])
    assert generations.advance([one], events)
    assert not generations.advance([bystander, other], events)
    assert generations.open(PROJECTIONS[0]).position == 0


def test_a_projector_stops_at_a_gap_rather_than_pass_it(writer):
    writer.spawn()
    on_log(writer.db, "DELETE FROM events WHERE notification_id = 4")
    with Store(writer.db) as store, refused("internal", reason="damaged_log"):
        projector.rebuild(store.generations, PROJECTIONS)


def test_projections_of_a_log_that_was_restored_from_a_backup_start_again(tmp_path, sqlite_db):
    def jobs_after(spawning):
        writer = BareWriter(sqlite_db)
        writer.spawn(handler=spawning)
        projector.Projector(writer.store.generations, PROJECTIONS).catch_up()
        writer.close()
        return on_projections(
            sqlite_db,
            f"SELECT handler FROM {projection_tables(sqlite_db, 'jobs')[0]} ORDER BY position",
        )

    jobs_after("kept")
    shutil.copy(tmp_path / "trail.db", tmp_path / "backup")
    jobs_after("lost")
    shutil.copy(tmp_path / "backup", tmp_path / "trail.db")
    assert jobs_after("new") == [("kept",), ("new",)]
