"""Across a deploy: which version judges new spawns, and moving live jobs to another."""

import pytest

from tasktrail import drafts
from tests.support.expecting import refused
from tests.support.manual_worker import claim_all, claim_one, started


@pytest.fixture
def db(sqlite_db):
    """The writer decides alike on either database, and this one is cheaper."""
    return sqlite_db


def register(writer, version, name="h", **settings):
    writer.send("handler.register", name=name, version=version, **settings)


def move(writer, principal="local", to_version="2", **chosen):
    return writer.send("job.move", principal, to_version=to_version, **chosen)["moved_count"]


def test_an_old_worker_that_restarts_does_not_lift_the_new_versions_callers(writer):
    register(writer, "2", callers=["alice"])
    for description in (None, "Edited, under the old version"):
        register(writer, "1", description=description)
        writer.restart()
        with refused("forbidden"):
            writer.send("job.spawn", "bob", handler="h")
    assert writer.send("job.spawn", "alice", handler="h")["status"] == "queued"


def test_a_rollback_is_for_admins_and_outlasts_the_newer_workers_restart(writer):
    register(writer, "2", input_schema={"type": "integer"})
    writer.send("role.grant", principal="worker", role="worker")
    with refused("forbidden"):
        writer.send("handler.rollback", "worker", name="h", version="1")
    with refused("not_found", field="version"):
        writer.send("handler.rollback", name="h", version="3")

    writer.send("handler.rollback", name="h", version="1")
    writer.restart()
    register(writer, "2", input_schema={"type": "number"})
    assert writer.spawn(input="text")
    register(writer, "3", input_schema={"type": "integer"})
    with refused("invalid"):
        writer.spawn(input="text")


def test_the_current_version_may_change_its_own_settings(writer):
    register(writer, "2")
    register(writer, "2", callers=["alice"])
    with refused("forbidden"):
        writer.send("job.spawn", "bob", handler="h")


def test_the_versions_of_a_tool_follow_the_same_rule(writer):
    def bobs_call_starts():
        before = len(writer.events("job.spawned"))
        writer.send("tree.append", "bob", chains=[[drafts.tool_call("t")]])
        return len(writer.events("job.spawned")) > before

    writer.send("tool.register", name="t", version="1")
    writer.send("tool.register", name="t", version="2", callers=["alice"])
    writer.send("tool.register", name="t", version="1", description="Edited")
    writer.restart()
    assert not bobs_call_starts()
    writer.send("handler.rollback", name="tool:t", version="1")
    assert bobs_call_starts()


def test_queued_suspended_and_running_jobs_go_to_the_new_version_at_their_next_claim(writer):
    register(writer, "2")
    suspended, running, queued, stays = (started(writer) for _ in range(4))
    suspended("sleep", key="nap", seconds=5)
    for lease in (queued, stays):
        lease("release")
    job_ids = [suspended.job_id, running.job_id, queued.job_id]

    assert move(writer, job_ids=[*job_ids, queued.job_id]) == 3
    assert move(writer, job_ids=job_ids) == 0
    assert list(claim_all(writer.send, version="2")) == [queued.job_id]
    writer.restart()
    running.step("its lease goes on")
    running("release")
    writer.advance(5)
    assert list(claim_all(writer.send)) == [stays.job_id]
    assert set(claim_all(writer.send, version="2")) == {suspended.job_id, running.job_id}


def test_a_running_job_that_is_moved_ends_under_the_schema_of_the_code_that_ran_it(writer):
    lease = started(writer)
    register(writer, "2", output_schema={"type": "integer"})
    move(writer, job_ids=[lease.job_id])
    assert lease("succeed", output="text")["status"] == "succeeded"


def test_a_move_by_version_takes_the_live_jobs_of_that_version_that_the_caller_may_change(writer):
    register(writer, "2")
    register(writer, "1", name="other")
    for principal, handler in [("alice", "h"), ("alice", "h"), ("bob", "h"), ("alice", "other")]:
        writer.send("job.spawn", principal, handler=handler)
    ended, alices, bobs = sorted(claim_all(writer.send).values(), key=spawn_order(writer))
    other = claim_one(writer.send, "other")
    ended("succeed")
    unclaimed = writer.send("job.spawn", "alice", handler="h")["job_id"]

    assert move(writer, "alice", handler="h", version="1") == 1
    job_ids = [alices.job_id, bobs.job_id, other.job_id, ended.job_id, unclaimed]
    assert [writer.job(one)["handler_version"] for one in job_ids] == ["2", "1", "1", "1", None]
    assert move(writer, handler="h", version="1") == 1


def spawn_order(writer):
    job_ids = [event.subject for event in writer.events("job.spawned")]
    return lambda lease: job_ids.index(lease.job_id)


def test_a_move_that_is_refused_moves_nothing(writer):
    register(writer, "2", callers=["carol"])
    register(writer, "3")
    writer.send("role.grant", principal="auditor", role="auditor")
    ended = started(writer)
    ended("succeed")
    job_id = writer.send("job.spawn", "alice", handler="h")["job_id"]
    claim_one(writer.send)

    with refused("not_found"):
        move(writer, "bob", "3", job_ids=[job_id])
    with refused("forbidden"):
        move(writer, "auditor", "3", job_ids=[job_id])
    for chosen in ({"job_ids": [job_id]}, {"handler": "h", "version": "1"}):
        with refused("forbidden", "callers"):
            move(writer, "alice", **chosen)
        with refused("not_found", field="to_version"):
            move(writer, to_version="4", **chosen)
    with refused("conflict", "already ended"):
        move(writer, job_ids=[job_id, ended.job_id])
    for chosen in ({}, {"handler": "h"}, {"job_ids": [job_id], "version": "1"}):
        with refused("invalid"):
            move(writer, **chosen)
    assert writer.events("job.moved") == []
