"""The eventsourcing library's own runners, followers and repository read the log."""

import asyncio
import hashlib
import json
import os
import re
import secrets
import signal
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest
from eventsourcing.application import AggregateNotFoundError
from eventsourcing.persistence import ProgrammingError, StoredEvent
from eventsourcing.projection import EventSourcedProjection, EventSourcedProjectionRunner
from eventsourcing.system import Follower

from examples.job_counts import count_jobs
from infra.release import stored_logs
from tasktrail import EventInfo, JobFailed, NonRetryable, embedded
from tasktrail.adapters.store import subscription
from tasktrail.eventlog import TasktrailLog
from tests.support.database import on_log
from tests.support.expecting import eventually, everything, refused, spawned

ROOT = Path(__file__).parents[3]


class Collector(Follower[str]):
    def __init__(self, log, topics=(), env=None):
        super().__init__(env)
        self.topics = topics
        self.seen = []
        self.follow(log.name, log.notification_log)
        self.mappers[log.name] = log.mapper

    def policy(self, event, processing_event):
        self.seen.append(event)


def opened(db):
    return TasktrailLog({"TASKTRAIL_DB": db})


def whole(log):
    follower = Collector(log)
    follower.pull_and_process(log.name)
    return follower.seen


async def test_the_example_follows_a_running_server_and_resumes_where_it_stopped(
    app, db, tmp_path, monkeypatch
):
    monkeypatch.setattr(subscription, "_PAGE_ROWS", 2)
    env = {"TASKTRAIL_DB": db, "SQLITE_DBNAME": str(tmp_path / "counts.db")}
    async with embedded(app, db) as client:
        await asyncio.gather(*(spawned(client, "report") for _ in range(5)))
        with count_jobs(**env) as runner:
            await eventually(lambda: runner.view.by_handler() == {"report": 5})
            await spawned(client, "refund")
            await eventually(lambda: runner.view.by_handler() == {"refund": 1, "report": 5})

        await spawned(client, "report")
        *_, last = await everything(client.audit.log, type="job.spawned")
        with count_jobs(**env) as runner:
            await asyncio.to_thread(runner.wait, last.position, timeout=90)
            assert runner.view.by_handler() == {"refund": 1, "report": 6}
            assert runner.view.max_tracking_id("tasktrail_default") == last.position


async def test_the_example_runs_as_a_program_until_it_is_interrupted(app, sqlite_db, tmp_path):
    async with embedded(app, sqlite_db) as client:
        await spawned(client, "report")
    env = os.environ | {"TASKTRAIL_DB": sqlite_db, "SQLITE_DBNAME": str(tmp_path / "counts.db")}
    command = [sys.executable, "-m", "examples.job_counts"]
    with subprocess.Popen(command, cwd=ROOT, env=env, stdout=subprocess.PIPE) as program:
        assert b"{'report': 1}\n" in program.stdout
        program.send_signal(signal.SIGINT)
        assert program.wait() == 0


async def test_the_guide_starts_with_the_example_and_its_follower_runs(
    app, sqlite_db, monkeypatch, capsys
):
    @app.job
    async def doomed(ctx, input):
        raise NonRetryable("no")

    guide = (ROOT / "docs" / "eventsourcing.md").read_text()
    example, follower = re.findall(r"^```python\n(.*?)^```", guide, re.S | re.M)
    assert (ROOT / "examples" / "job_counts.py").read_text().endswith(example)

    async with embedded(app, sqlite_db) as client:
        job_id = await spawned(client, "doomed")
        with pytest.raises(JobFailed):
            await client.jobs.result(job_id, timeout=90)
    monkeypatch.setenv("TASKTRAIL_DB", sqlite_db)
    exec(follower, {})
    history = ["job.spawned", "job.claimed", "job.failed"]
    assert capsys.readouterr().out == f"job/{job_id} failed after {history}\nclaims: 1\n"


async def test_an_event_sourced_projection_runs_on_the_log(app, db):
    class Spawns(EventSourcedProjection[str]):
        topics = ("job.spawned",)

        def policy(self, event, processing_event):
            seen.append(event.stream)

    seen = []
    async with embedded(app, db) as client:
        with EventSourcedProjectionRunner(
            application_class=TasktrailLog, projection_class=Spawns, env={"TASKTRAIL_DB": db}
        ):
            job_id = await spawned(client, "h")
            await eventually(lambda: seen)
    assert seen == [f"job/{job_id}"]


async def test_a_follower_gets_each_event_once_across_restarts(app, db, tmp_path):
    env = {"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": str(tmp_path / "own.db")}
    async with embedded(app, db) as client:
        with opened(db) as log:
            for _ in range(2):
                job_ids = [await spawned(client, "h") for _ in range(12)]
                with Collector(log, ["job.spawned"], env) as follower:
                    follower.pull_and_process(log.name)
                assert [one.originator_id for one in follower.seen] == [
                    f"job/{job_id}" for job_id in job_ids
                ]

            positions = [event.position for event in whole(log)]
            assert positions == list(range(1, (await client.audit.head()).position + 1))


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
async def test_a_log_of_format_1_is_followed_and_left_as_it_was(app, kind, request, tmp_path):
    stored = stored_logs.StoredLog(stored_logs.FOLDER / "0.1.0")
    if kind == "postgres":
        db = stored.restore_postgres(request.getfixturevalue("postgres_db"))
    else:
        db = stored.restore_sqlite(tmp_path)
    exported = [line for line in map(json.loads, stored.export()) if line["record"] == "event"]
    spawns = [line for line in exported if line["name"] == "job.spawned"]
    handlers = [json.loads(line["body"])["handler"] for line in spawns]
    meta = on_log(db, "SELECT * FROM meta")

    with count_jobs(TASKTRAIL_DB=db, SQLITE_DBNAME=str(tmp_path / "counts.db")) as runner:
        runner.wait(spawns[-1]["position"], timeout=90)
        assert runner.view.by_handler() == {name: handlers.count(name) for name in handlers}
        events = whole(runner.app)

    places = [(one.position, one.stream, one.version, one.type) for one in events]
    assert places[: len(exported)] == [
        (line["position"], line["stream"], line["version"], line["name"]) for line in exported
    ]
    assert all(isinstance(event, EventInfo) and event.body is not None for event in events)
    assert ("format_version", "1") in meta and on_log(db, "SELECT * FROM meta") == meta


async def test_a_stream_is_read_and_folded_by_the_event_store_and_the_repository(app, db):
    @app.job
    async def echo(ctx, input):
        return input

    def types(_, events):
        return [event.type for event in events] or None

    large = "x" * 300_000
    async with embedded(app, db) as client:
        job_id = await spawned(client, "echo", input=large)
        await client.jobs.result(job_id, timeout=90)
    stream = f"job/{job_id}"

    with opened(db) as log:
        first, *_, last = log.events.get(stream)
        assert (first.type, last.type) == ("job.spawned", "job.succeeded")
        assert json.loads(log.blob(first.body["input_blob"]["digest"])) == large
        assert log.blob(hashlib.sha256(b"unknown").hexdigest()) is None
        assert list(log.events.get(stream, desc=True, limit=1)) == [last]
        assert [one.originator_version for one in log.events.get(stream, gt=1, lte=2)] == [2]
        assert [one.id for one in log.notification_log["2,4"].items] == [2, 3, 4]

        then = log.repository.get(stream, version=2, projector_func=types)
        assert then == ["job.spawned", "job.claimed"]
        with pytest.raises(AggregateNotFoundError):
            log.repository.get("job/none", projector_func=types)


async def test_nothing_can_be_written_through_it(app, db):
    async with embedded(app, db) as client:
        await spawned(client, "h")
    with opened(db) as log:
        before = whole(log)
        with pytest.raises(ProgrammingError, match="read-only"):
            log.save(before[-1])
        with pytest.raises(ProgrammingError, match="read-only"):
            log.recorder.insert_events([StoredEvent("job/new", 1, "job.spawned", b"")])
        assert whole(log) == before


async def test_a_role_that_may_only_select_can_follow_through_a_lost_connection(
    app, postgres_db, tmp_path
):
    role = f"reader_{secrets.token_hex(4)}"
    env = {"TASKTRAIL_DB": f"{postgres_db}?user={role}", "SQLITE_DBNAME": str(tmp_path / "own.db")}
    async with embedded(app, postgres_db) as client:
        with psycopg.connect(postgres_db, autocommit=True) as admin:
            admin.execute(f"CREATE ROLE {role} LOGIN")
            admin.execute(f"GRANT USAGE ON SCHEMA tasktrail_default TO {role}")
            tables = ", ".join(f"tasktrail_default.{one}" for one in ("meta", "events", "blobs"))
            admin.execute(f"GRANT SELECT ON {tables} TO {role}")
            with count_jobs(**env) as runner:
                await spawned(client, "h")
                await eventually(lambda: runner.view.by_handler() == {"h": 1})

                end = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s"
                assert admin.execute(end, [role]).rowcount > 0
                await spawned(client, "h")
                await eventually(lambda: runner.view.by_handler() == {"h": 2})


async def test_the_log_is_named_by_tasktrails_own_variables(app, sqlite_db, monkeypatch):
    monkeypatch.delenv("TASKTRAIL_DB", raising=False)
    with refused("invalid", "set TASKTRAIL_DB"):
        TasktrailLog()
    with refused("not_found", "there is no log"):
        opened(sqlite_db)

    async with embedded(app, sqlite_db, namespace="shop"):
        monkeypatch.setenv("TASKTRAIL_DB", sqlite_db)
        monkeypatch.setenv("PERSISTENCE_MODULE", "meant.for.another.application")
        with TasktrailLog({"TASKTRAIL_NAMESPACE": "shop"}) as log:
            assert log.name == "tasktrail_shop" and log.recorder.max_notification_id() > 0
